//! The advice as a report holds it. The checks that produce it are in the crate's `advice` folder.

use serde::Serialize;

use super::budget::{BudgetEntry, BudgetItem};
use super::issue_patterns::{Aspect, IssuePattern};
use crate::focus::request::Period;

/// What the checks have found in a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Advice {
    /// Whether there is no finding, Parallel Efficiency is good, and the counters show nothing wrong. `None` if the run
    /// cannot be judged: it has no Parallel Efficiency, is too short, or its losses are within the sampling noise.
    pub healthy: Option<bool>,
    /// The work first, and then the losses that have any time, the largest first.
    pub budget: Vec<BudgetEntry>,
    /// ProPE's first look at each aspect.
    pub overview: Vec<Overview>,
    /// The findings about the machine come first, then the measured losses, and last those that have only a bound. Each
    /// kind has the largest first.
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
    /// Whether the check has failed.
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
    /// The seconds of the runtime that are lost in this way, if that is known.
    pub loss: Option<f64>,
    /// The most of `loss` that a fix could save. That is no more than the time of `call_paths`, unless the loss is spread
    /// out.
    pub saving: Option<f64>,
    /// Whether `loss` is no measured loss, but only an upper bound on what a change can gain.
    pub is_bound: bool,
    /// The command adds this where there is a trace. It is not in `summary.json`, which follows from the profile alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub predicted: Option<PredictedGain>,
    /// What was measured, in a sentence.
    pub evidence: String,
    /// The call paths that are responsible, the one with the largest loss first. None lies inside another.
    pub call_paths: Vec<CallPathLoss>,
    /// Whether no few parts of the program hold half of the loss. `call_paths` then has the largest parts, if any.
    pub spread_out: bool,
    /// The ranks that are responsible, the worst first. Empty if no rank stands out.
    pub ranks: Vec<u32>,
    /// Whether the job has several ranks, and the loss is known to be on all of them alike.
    pub all_ranks: bool,
    /// The part of the run that has most of the loss, in seconds. `None` if that is not known.
    pub when: Option<Period<f64>>,
    /// What is usually done about it, in a few sentences.
    pub cure: String,
}

/// The seconds that a replay of the trace saves with a finding's cure.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PredictedGain {
    /// The change that was replayed, in words that follow "if".
    pub change: &'static str,
    /// It is negative if the run would take longer.
    pub gain: f64,
    pub error: f64,
    /// Whether `popmeter whatif` has warnings for this change.
    pub is_uncertain: bool,
}

/// A call path's part in a finding.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CallPathLoss {
    /// It ends at a function of the program, or at a measured call.
    pub path: Vec<String>,
    /// The innermost name in `path` that is the program's own, and not a library's.
    pub function: String,
    /// The number of call paths that this stands for. If they are several, `path` is the inner end that they share.
    pub merged: usize,
    /// What is lost there and in all that is called from there, in seconds of the runtime (not summed over threads).
    pub time: f64,
    /// The number of samples that `time` rests on. `None` if it is timed directly.
    pub samples: Option<u64>,
    /// All time that is spent there, summed over threads.
    pub total_time: f64,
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
    pub(crate) fn new(pattern: IssuePattern, check: Option<ThresholdCheck>, loss: Option<f64>) -> Self {
        let text = pattern.text();
        Self {
            pattern,
            aspect: text.aspect,
            title: text.title,
            metric: check.map(|check| check.metric),
            value: check.map(|check| check.value),
            threshold: check.map(|check| check.threshold),
            bad: check.map(|check| check.bad),
            loss,
            saving: loss,
            is_bound: false,
            predicted: None,
            evidence: String::new(),
            call_paths: Vec::new(),
            spread_out: false,
            ranks: Vec::new(),
            all_ranks: false,
            when: None,
            cure: format!("{} {}", text.first_step, text.more),
        }
    }
}

impl Advice {
    /// The seconds of one item of the budget, summed over all threads.
    pub fn budgeted(&self, item: BudgetItem) -> f64 {
        self.budget.iter().find(|entry| entry.name == item).map_or(0.0, |entry| entry.time)
    }

    /// Adds an aspect's checks to the overview. Returns whether any has failed.
    pub(crate) fn add_overview<const N: usize>(&mut self, aspect: Aspect, checks: [Option<ThresholdCheck>; N]) -> bool {
        self.overview.extend(checks.iter().flatten().map(|&check| Overview { aspect, check, flagged: check.fails() }));
        checks.iter().flatten().any(ThresholdCheck::fails)
    }

    pub(crate) fn add_unchecked(&mut self, check: &'static str, needs: impl Into<String>) {
        self.unchecked.push(Unchecked { check, needs: needs.into() });
    }
}
