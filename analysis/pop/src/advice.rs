//! What to change, by the ProPE process: an overview picks the aspects, and each aspect's metrics pick its patterns.

mod blame;
mod io;
mod mean;
mod mpi;
mod node;
mod openmp;
mod patterns;

use popmeter_cube::Anchor;
use serde::Serialize;

pub use self::blame::Blame;
pub use self::patterns::Pattern;
use crate::Report;
use crate::convention::attribute;
use crate::efficiency::ratio;
use crate::focus::Focus;
use crate::hybrid::RankSums;
use crate::machine::{Crowding, MOST_CORE_WAIT};
use crate::path_sums::PathSums;
use crate::sums::{Input, Sums};
use crate::teams::{Team, Teams};
use crate::waits::WaitFold;

/// An aspect is looked into if it takes more than this share of all time.
const MOST_SHARE: f64 = 0.2;
/// A fix that saves a smaller share of the runtime is not worth a finding.
const LEAST_SAVING: f64 = 0.02;
/// In seconds. In less, one page fault or interrupt can make a finding.
const SHORTEST_RUN: f64 = 1e-3;
/// POP regards lower efficiencies as worth investigating.
pub(crate) const GOOD_EFFICIENCY: f64 = 0.8;

/// What the machine can do at best.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Peaks {
    /// Of one node, in bytes and in operations per second.
    pub memory_bandwidth: Option<f64>,
    pub flops: Option<f64>,
    /// Of one core.
    pub ipc: Option<f64>,
    /// Of the file system for this job, in bytes per second.
    pub io_bandwidth: Option<f64>,
}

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
pub enum Aspect {
    Machine,
    Mpi,
    OpenMp,
    Node,
    Io,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Below,
    Above,
}

/// A measured value beside its threshold.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Check {
    pub metric: &'static str,
    pub value: f64,
    pub threshold: f64,
    /// The side of the threshold that is bad.
    pub bad: Side,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Overview {
    pub aspect: Aspect,
    #[serde(flatten)]
    pub check: Check,
    pub flagged: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub pattern: Pattern,
    pub aspect: Aspect,
    pub title: &'static str,
    /// These four are a [`Check`]'s. A warning that the run has stored has none.
    pub metric: Option<&'static str>,
    pub value: Option<f64>,
    pub threshold: Option<f64>,
    pub bad: Option<Side>,
    /// The most seconds of the runtime that a fix could save.
    pub saving: Option<f64>,
    /// The most responsible first.
    pub call_paths: Vec<Blame>,
    /// Likewise. Empty if no rank stands out.
    pub ranks: Vec<u32>,
    pub cure: String,
}

/// A check that lacks its data.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Unchecked {
    pub check: &'static str,
    /// What to run to get that.
    pub needs: String,
}

impl Check {
    fn at_least(threshold: f64, metric: &'static str, value: Option<f64>) -> Option<Self> {
        Some(Self { metric, value: value?, threshold, bad: Side::Below })
    }

    fn at_most(threshold: f64, metric: &'static str, value: Option<f64>) -> Option<Self> {
        Some(Self { metric, value: value?, threshold, bad: Side::Above })
    }

    fn fails(&self) -> bool {
        // A value that is the threshold but for rounding meets it.
        const ROUNDING: f64 = 1e-12;
        match self.bad {
            Side::Below => self.value < self.threshold - ROUNDING,
            Side::Above => self.value > self.threshold + ROUNDING,
        }
    }
}

impl Finding {
    fn new(pattern: Pattern, check: Option<Check>, saving: Option<f64>) -> Self {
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
    fn looks_into<const N: usize>(&mut self, aspect: Aspect, checks: [Option<Check>; N]) -> bool {
        self.overview.extend(checks.iter().flatten().map(|&check| Overview { aspect, check, flagged: check.fails() }));
        checks.iter().flatten().any(Check::fails)
    }

    /// Adds a finding if the check fails, for the caller to say who is responsible.
    fn find(&mut self, pattern: Pattern, check: Option<Check>, saving: f64) -> Option<&mut Finding> {
        self.findings.push(Finding::new(pattern, Some(check.filter(Check::fails)?), Some(saving.max(0.0))));
        self.findings.last_mut()
    }

    fn lacks(&mut self, check: &'static str, needs: impl Into<String>) {
        self.unchecked.push(Unchecked { check, needs: needs.into() });
    }
}

/// All that the advice is drawn from.
pub(crate) struct Evidence<'a> {
    pub anchor: &'a Anchor,
    pub report: &'a Report,
    pub focus: &'a Focus,
    pub teams: &'a Teams,
    /// Beside the teams.
    pub ranks: &'a [RankSums],
    pub sums: &'a Sums,
    pub paths: &'a PathSums,
    pub waits: &'a WaitFold,
    pub peaks: Peaks,
    pub crowding: Option<Crowding>,
    /// Whether the job has ranks that are left out.
    pub lacks_ranks: bool,
}

impl Evidence<'_> {
    pub fn advice(&self) -> Advice {
        let mut advice = Advice::default();
        let is_too_short = self.report.runtime < SHORTEST_RUN;
        if is_too_short {
            advice.lacks("Everything", "a run or a focus that lasts a millisecond at least");
        } else if self.report.complete {
            self.mpi(&mut advice);
            self.openmp(&mut advice);
            self.node(&mut advice);
            self.io(&mut advice);
            advice.lacks("Scaling", "popmeter scaling, with a second run of four times the ranks or threads");
        } else {
            advice.lacks("Everything", "a profile that has all of the job's processes");
        }
        advice.findings.retain(|finding| finding.saving >= Some(LEAST_SAVING * self.report.runtime));
        let (noise, found) = (self.noise_in_focus(), advice.findings.len());
        advice.findings.retain(|finding| finding.saving > Some(noise));
        let is_noisy = advice.findings.len() < found;
        if is_noisy {
            let needs =
                "more samples in the focus: a longer run, a higher POPMETER_SAMPLE, or a marked region as the focus";
            advice.lacks("Losses within the sampling noise", needs);
        }
        advice.findings.sort_by(|a, b| b.saving.partial_cmp(&a.saving).unwrap_or(std::cmp::Ordering::Equal));
        advice.findings.splice(0..0, self.about_the_machine());
        let is_clean = advice.findings.is_empty() && !advice.overview.iter().any(|overview| overview.flagged);
        advice.healthy = match self.report.standard.parallel {
            _ if !advice.findings.is_empty() => Some(false),
            _ if is_noisy || is_too_short => None,
            parallel => parallel.map(|parallel| is_clean && parallel >= GOOD_EFFICIENCY),
        };
        advice
    }

    fn about_the_machine(&self) -> impl Iterator<Item = Finding> {
        let placement = crate::fold::stored(self.anchor, attribute::WARNING)
            .map(|cure| Finding { cure, ..Finding::new(Pattern::Placement, None, None) });
        placement.chain(self.crowding.map(|Crowding { rank, waited, share }| {
            let check = Check::at_most(MOST_CORE_WAIT, "Share of the run without a core", Some(share));
            // Nothing tells in which part of the run the thread has waited.
            let waited = waited.filter(|_| self.focus.has_all_time && self.report.period.is_none());
            let saving = waited.map(|waited| waited.min(self.report.runtime));
            Finding { ranks: vec![rank], ..Finding::new(Pattern::Interference, check, saving) }
        }))
    }

    /// A value for each rank.
    fn each(&self, value: impl Fn(&Team, &RankSums) -> f64) -> Vec<f64> {
        self.teams.teams.iter().zip(self.ranks).map(|(team, rank)| value(team, rank)).collect()
    }

    /// Over ranks, weighted by their threads.
    fn mean(&self, by_rank: &[f64]) -> f64 {
        let weighted = self.ranks.iter().zip(by_rank).map(|(rank, value)| rank.threads * value);
        weighted.sum::<f64>() / self.report.locations as f64
    }

    fn of_master(&self, input: Input, team: &Team) -> f64 {
        self.sums.at(input, team.master())
    }

    /// The mean over the team's threads.
    fn of_team(&self, input: Input, team: &Team) -> f64 {
        team.threads.clone().map(|thread| self.sums.at(input, thread)).sum::<f64>() / team.size()
    }

    /// What each worker spends idle because its master is in this class, outside parallel regions.
    fn stall(&self, input: Input, team: &Team) -> f64 {
        self.of_master(input, team) - self.sums.in_regions(input, team.master())
    }

    fn share(&self, seconds: f64) -> Option<f64> {
        ratio(seconds.max(0.0), self.report.runtime)
    }

    /// What to do for data that popmeter, or else the other tool, can measure.
    fn measure(&self, with_popmeter: &'static str, with_score_p: &'static str) -> &'static str {
        if self.report.measured_by.is_some() { with_score_p } else { with_popmeter }
    }
}
