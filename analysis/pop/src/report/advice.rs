//! The advice as a report holds it. The checks that produce it are in the crate's `advice` folder.

use serde::Serialize;

use super::issue_patterns::{Aspect, IssuePattern};

/// What the checks have found in a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Advice {
    /// Whether there is no finding, no aspect is flagged, and Parallel Efficiency is good. `None` if the run cannot be
    /// judged: it has no Parallel Efficiency, is too short, or its losses are within the sampling noise.
    pub healthy: Option<bool>,
    /// The checks that decide which aspects get a closer look.
    pub overview: Vec<Overview>,
    /// The findings about the machine come first, and then the others by their saving, the largest first.
    pub findings: Vec<Finding>,
    pub unchecked: Vec<Unchecked>,
}

/// The side of a threshold on which a value fails its check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum BadSide {
    Below,
    Above,
}

/// A measured value, with the threshold that it is held against.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct ThresholdCheck {
    /// The name of the figure, as the text prints it. A name that starts with "Share" is printed as a percentage.
    pub metric: &'static str,
    pub value: f64,
    pub threshold: f64,
    pub bad: BadSide,
}

/// One check of the overview.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Overview {
    pub aspect: Aspect,
    #[serde(flatten)]
    pub check: ThresholdCheck,
    /// Whether the check has failed, so that the aspect gets a closer look.
    pub flagged: bool,
}

/// An issue pattern that was found in the run, with where it lies and what to do about it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub pattern: IssuePattern,
    pub aspect: Aspect,
    pub title: &'static str,
    /// This and the next three fields are those of the [`ThresholdCheck`] that has failed. A finding that only repeats
    /// a warning stored in the profile has no check.
    pub metric: Option<&'static str>,
    pub value: Option<f64>,
    pub threshold: Option<f64>,
    pub bad: Option<BadSide>,
    /// The most seconds of the runtime that a fix could save, if that is known.
    pub saving: Option<f64>,
    /// The call paths that are responsible, the one with the largest loss first.
    pub call_paths: Vec<CallPathLoss>,
    /// The ranks that are responsible, the worst first. Empty if no rank stands out.
    pub ranks: Vec<u32>,
    /// What is usually done about it, in a few sentences.
    pub cure: String,
}

/// A call path's part in a finding.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CallPathLoss {
    pub path: Vec<String>,
    /// What is lost there, in seconds of the runtime (not summed over threads).
    pub time: f64,
    /// The number of samples that `time` rests on. `None` if it is timed directly.
    pub samples: Option<u64>,
}

/// A check that could not be made for lack of data.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Unchecked {
    pub check: &'static str,
    /// What the user must run or give to get the data. It completes the sentence "The check needs ...".
    pub needs: String,
}

impl ThresholdCheck {
    /// A check that fails if the value is below the threshold. `None` if the value was not measured.
    pub(crate) fn at_least(threshold: f64, metric: &'static str, value: Option<f64>) -> Option<Self> {
        Some(Self { metric, value: value?, threshold, bad: BadSide::Below })
    }

    /// A check that fails if the value is above the threshold. `None` if the value was not measured.
    pub(crate) fn at_most(threshold: f64, metric: &'static str, value: Option<f64>) -> Option<Self> {
        Some(Self { metric, value: value?, threshold, bad: BadSide::Above })
    }

    pub(crate) fn fails(&self) -> bool {
        // A value that misses the threshold only by floating-point rounding passes.
        const ROUNDING: f64 = 1e-12;
        match self.bad {
            BadSide::Below => self.value < self.threshold - ROUNDING,
            BadSide::Above => self.value > self.threshold + ROUNDING,
        }
    }
}

impl Finding {
    /// A finding with the pattern's usual cure, and with no call paths or ranks yet.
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
    /// Adds an aspect's checks to the overview. Returns whether any has failed, so that the aspect needs a closer look.
    pub(crate) fn add_overview<const N: usize>(&mut self, aspect: Aspect, checks: [Option<ThresholdCheck>; N]) -> bool {
        self.overview.extend(checks.iter().flatten().map(|&check| Overview { aspect, check, flagged: check.fails() }));
        checks.iter().flatten().any(ThresholdCheck::fails)
    }

    /// Adds a finding if the check was made and has failed. Returns the finding, so that the caller can fill in the
    /// call paths and ranks that are responsible.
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
