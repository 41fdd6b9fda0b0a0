//! The data that the advice is drawn from, and the arithmetic on it that the aspects share.

use popmeter_cube::Anchor;

use crate::focus::mask::Focus;
use crate::focus::request::Peaks;
use crate::format::units::percent;
use crate::input::libraries::CodeOwners;
use crate::models::hybrid::RankSums;
use crate::models::location_sums::{LocationSums, Quantity};
use crate::models::teams::{RankTeam, RankTeams};
use crate::numeric::ratio;
use crate::report::Report;
use crate::report::advice::{Advice, Finding, ThresholdCheck};
use crate::report::budget::BudgetItem;
use crate::report::issue_patterns::IssuePattern;
use crate::sections::computation::hidden_losses::HiddenLossFold;
use crate::sections::computation::source_lines::CoveredLines;
use crate::sections::devices::DeviceFold;
use crate::sections::machine::{CoreContention, MachineFold};
use crate::sections::mpi::waits::WaitFold;
use crate::sections::path_sums::PathSums;

/// The overview flags an aspect that takes more than this share of all time.
pub(super) const MAX_ASPECT_SHARE: f64 = 0.2;
/// A loss of this share of the run is a finding.
pub(crate) const FINDING_SHARE: f64 = 0.05;
/// What a check needs that cannot be made from time slices.
pub(crate) const NEEDS_CALL_PATHS: &str = "a marked region or a function as the focus, in place of a period";

/// A report that lacks only its advice, with the sums from which it was made.
pub(crate) struct Advisor<'a> {
    pub anchor: &'a Anchor,
    pub report: &'a Report,
    pub focus: &'a Focus,
    pub teams: &'a RankTeams,
    /// The times of each rank, in the order of `teams`.
    pub ranks: &'a [RankSums],
    pub sums: &'a LocationSums,
    pub paths: &'a PathSums,
    pub waits: &'a WaitFold,
    pub code: &'a CodeOwners,
    pub hidden: &'a HiddenLossFold,
    pub machine: &'a MachineFold,
    pub devices: &'a DeviceFold,
    pub lines: Option<CoveredLines<'a>>,
    pub peaks: Peaks,
    /// The thread that has waited too long for a core, if there is one.
    pub core_contention: Option<CoreContention>,
    /// Whether the profile has ranks that the report leaves out.
    pub lacks_ranks: bool,
    /// The samples of all threads at call paths that are not in the focus.
    pub samples_outside: f64,
}

impl Advisor<'_> {
    /// Computes a value for each rank, in the order of `teams`.
    pub(super) fn by_rank(&self, value: impl Fn(&RankTeam, &RankSums) -> f64) -> Vec<f64> {
        self.teams.by_rank.iter().zip(self.ranks).map(|(team, rank)| value(team, rank)).collect()
    }

    /// The mean of a value for each rank, in which each rank is weighted by its number of threads.
    pub(super) fn mean(&self, by_rank: &[f64]) -> f64 {
        let weighted = self.ranks.iter().zip(by_rank).map(|(rank, value)| rank.threads * value);
        weighted.sum::<f64>() / self.report.locations as f64
    }

    /// The sum of a quantity on a rank's master thread.
    pub(super) fn of_master(&self, quantity: Quantity, team: &RankTeam) -> f64 {
        self.sums.at(quantity, team.master())
    }

    /// The mean of a quantity over a rank's master and workers.
    pub(super) fn of_team(&self, quantity: Quantity, team: &RankTeam) -> f64 {
        team.threads.clone().map(|thread| self.sums.at(quantity, thread)).sum::<f64>() / team.size()
    }

    /// The master's time in MPI without its file calls.
    pub(super) fn communication_of(&self, team: &RankTeam, rank: &RankSums) -> f64 {
        (self.of_master(Quantity::MPI, team) - rank.io.master_through_mpi).max(0.0)
    }

    /// Converts a time that is summed over all threads into seconds of the runtime.
    pub(super) fn per_thread(&self, time: f64) -> f64 {
        time / self.report.locations as f64
    }

    /// Converts a cnode's time, summed over all threads, into seconds of the runtime. Outside parallel regions, the
    /// workers lose as much as their master.
    pub(super) fn of_runtime(&self, cnode: usize, time: f64) -> f64 {
        if self.focus.is_in_region(cnode) { self.per_thread(time) } else { time / self.ranks.len() as f64 }
    }

    /// An item of the budget in seconds of the runtime.
    pub(super) fn loss(&self, advice: &Advice, item: BudgetItem) -> f64 {
        self.per_thread(advice.budgeted(item))
    }

    /// Whether so many seconds of the runtime are worth a finding.
    pub(super) fn is_large(&self, loss: f64) -> bool {
        // The tolerance is for rounding.
        loss >= (FINDING_SHARE - 1e-12) * self.report.runtime
    }

    /// A finding for a `loss` in seconds of the runtime, if that is large. It has ProPE's `check` if that has failed too.
    pub(super) fn finding(&self, pattern: IssuePattern, check: Option<ThresholdCheck>, loss: f64) -> Option<Finding> {
        let share = ThresholdCheck::at_most(FINDING_SHARE, "Share of the run", self.share(loss));
        self.is_large(loss).then(|| Finding::new(pattern, check.filter(ThresholdCheck::fails).or(share), Some(loss)))
    }

    /// The seconds as a percentage of the runtime.
    pub(super) fn percent(&self, seconds: f64) -> String {
        percent(self.share(seconds).unwrap_or(0.0))
    }

    /// The seconds as a share of the runtime.
    pub(super) fn share(&self, seconds: f64) -> Option<f64> {
        ratio(seconds.max(0.0), self.report.runtime)
    }

    /// What the user must do for a check that `needs` something by call path, which a period never has.
    pub(super) fn needs_call_paths(&self, needs: &'static str) -> &'static str {
        if self.report.period.is_some() { NEEDS_CALL_PATHS } else { needs }
    }

    /// Picks the instructions for getting missing data that suit the tool which has measured the run.
    pub(super) fn by_tool(&self, with_popmeter: &'static str, with_score_p: &'static str) -> &'static str {
        if self.report.measured_by.is_some() { with_score_p } else { with_popmeter }
    }
}
