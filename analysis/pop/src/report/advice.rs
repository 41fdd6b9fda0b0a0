//! What to change, by the ProPE process: an overview picks the aspects, and each aspect's metrics pick its patterns.

use serde::Serialize;

use super::issue_patterns::{Aspect, IssuePattern};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Advice {
    /// `None` if the run has no Parallel Efficiency to judge it by.
    pub healthy: Option<bool>,
    pub overview: Vec<Overview>,
    /// Those about the machine first, and then by their saving.
    pub findings: Vec<Finding>,
    pub unchecked: Vec<Unchecked>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum BadSide {
    Below,
    Above,
}

/// A measured value beside its threshold.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct ThresholdCheck {
    pub metric: &'static str,
    pub value: f64,
    pub threshold: f64,
    /// The side of the threshold that is bad.
    pub bad: BadSide,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Overview {
    pub aspect: Aspect,
    #[serde(flatten)]
    pub check: ThresholdCheck,
    pub flagged: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub pattern: IssuePattern,
    pub aspect: Aspect,
    pub title: &'static str,
    /// These four are a [`Check`]'s. A warning that the run has stored has none.
    pub metric: Option<&'static str>,
    pub value: Option<f64>,
    pub threshold: Option<f64>,
    pub bad: Option<BadSide>,
    /// The most seconds of the runtime that a fix could save.
    pub saving: Option<f64>,
    /// The most responsible first.
    pub call_paths: Vec<CallPathLoss>,
    /// Likewise. Empty if no rank stands out.
    pub ranks: Vec<u32>,
    pub cure: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CallPathLoss {
    pub path: Vec<String>,
    /// What is lost there, in seconds of the runtime.
    pub time: f64,
    /// How many samples that rests on. `None` if it is timed directly.
    pub samples: Option<u64>,
}

/// A check that lacks its data.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Unchecked {
    pub check: &'static str,
    /// What to run to get that.
    pub needs: String,
}

impl ThresholdCheck {
    pub(crate) fn at_least(threshold: f64, metric: &'static str, value: Option<f64>) -> Option<Self> {
        Some(Self { metric, value: value?, threshold, bad: BadSide::Below })
    }

    pub(crate) fn at_most(threshold: f64, metric: &'static str, value: Option<f64>) -> Option<Self> {
        Some(Self { metric, value: value?, threshold, bad: BadSide::Above })
    }

    pub(crate) fn fails(&self) -> bool {
        // A value that is the threshold but for rounding meets it.
        const ROUNDING: f64 = 1e-12;
        match self.bad {
            BadSide::Below => self.value < self.threshold - ROUNDING,
            BadSide::Above => self.value > self.threshold + ROUNDING,
        }
    }
}

impl Finding {
    pub(crate) fn new(pattern: IssuePattern, check: Option<ThresholdCheck>, saving: Option<f64>) -> Self {
        let text = pattern.text();
        Self {
            pattern,
            aspect: text.aspect,
            title: text.title,
            metric: check.map(|check| check.metric),
            value: check.map(|check| check.value),
            threshold: check.map(|check| check.threshold),
            bad: check.map(|check| check.bad),
            saving,
            call_paths: Vec::new(),
            ranks: Vec::new(),
            cure: format!("{} {}", text.first_step, text.more),
        }
    }
}

impl Advice {
    /// Whether any of the checks calls for a closer look at the aspect.
    pub(crate) fn add_overview<const N: usize>(&mut self, aspect: Aspect, checks: [Option<ThresholdCheck>; N]) -> bool {
        self.overview.extend(checks.iter().flatten().map(|&check| Overview { aspect, check, flagged: check.fails() }));
        checks.iter().flatten().any(ThresholdCheck::fails)
    }

    /// Adds a finding if the check fails, for the caller to say who is responsible.
    pub(crate) fn add_if_failed(
        &mut self,
        pattern: IssuePattern,
        check: Option<ThresholdCheck>,
        saving: f64,
    ) -> Option<&mut Finding> {
        let failed = check.filter(ThresholdCheck::fails)?;
        self.findings.push(Finding::new(pattern, Some(failed), Some(saving.max(0.0))));
        self.findings.last_mut()
    }

    pub(crate) fn add_unchecked(&mut self, check: &'static str, needs: impl Into<String>) {
        self.unchecked.push(Unchecked { check, needs: needs.into() });
    }
}
