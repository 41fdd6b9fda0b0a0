//! The data that the advice is drawn from, and the arithmetic on it that the aspects share.

use popmeter_cube::Anchor;

use crate::focus::mask::Focus;
use crate::focus::request::Peaks;
use crate::models::hybrid::RankSums;
use crate::models::location_sums::{LocationSums, Quantity};
use crate::models::teams::{RankTeam, RankTeams};
use crate::numeric::ratio;
use crate::report::Report;
use crate::sections::machine::CoreContention;
use crate::sections::path_sums::PathSums;
use crate::sections::waits::WaitFold;

/// An aspect gets a closer look if it takes more than this share of all time.
pub(super) const MAX_ASPECT_SHARE: f64 = 0.2;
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
    pub peaks: Peaks,
    /// The thread that has waited too long for a core, if there is one.
    pub core_contention: Option<CoreContention>,
    /// Whether the profile has ranks that the report leaves out.
    pub lacks_ranks: bool,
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

    /// The master's time in a class outside parallel regions. Each of its workers is idle for that long.
    pub(super) fn serial_time_in(&self, quantity: Quantity, team: &RankTeam) -> f64 {
        self.of_master(quantity, team) - self.sums.in_regions(quantity, team.master())
    }

    /// The seconds as a share of the runtime.
    pub(super) fn share(&self, seconds: f64) -> Option<f64> {
        ratio(seconds.max(0.0), self.report.runtime)
    }

    /// Picks the instructions for getting missing data that suit the tool which has measured the run.
    pub(super) fn by_tool(&self, with_popmeter: &'static str, with_score_p: &'static str) -> &'static str {
        if self.report.measured_by.is_some() { with_score_p } else { with_popmeter }
    }
}
