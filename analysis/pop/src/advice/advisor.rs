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

/// An aspect is looked into if it takes more than this share of all time.
pub(super) const MAX_ASPECT_SHARE: f64 = 0.2;
/// All that the advice is drawn from.
pub(crate) struct Advisor<'a> {
    pub anchor: &'a Anchor,
    pub report: &'a Report,
    pub focus: &'a Focus,
    pub teams: &'a RankTeams,
    /// Beside the teams.
    pub ranks: &'a [RankSums],
    pub sums: &'a LocationSums,
    pub paths: &'a PathSums,
    pub waits: &'a WaitFold,
    pub peaks: Peaks,
    pub core_contention: Option<CoreContention>,
    /// Whether the job has ranks that are left out.
    pub lacks_ranks: bool,
}

impl Advisor<'_> {
    /// A value for each rank.
    pub(super) fn by_rank(&self, value: impl Fn(&RankTeam, &RankSums) -> f64) -> Vec<f64> {
        self.teams.by_rank.iter().zip(self.ranks).map(|(team, rank)| value(team, rank)).collect()
    }

    /// Over ranks, weighted by their threads.
    pub(super) fn mean(&self, by_rank: &[f64]) -> f64 {
        let weighted = self.ranks.iter().zip(by_rank).map(|(rank, value)| rank.threads * value);
        weighted.sum::<f64>() / self.report.locations as f64
    }

    pub(super) fn of_master(&self, quantity: Quantity, team: &RankTeam) -> f64 {
        self.sums.at(quantity, team.master())
    }

    /// The mean over the team's threads.
    pub(super) fn of_team(&self, quantity: Quantity, team: &RankTeam) -> f64 {
        team.threads.clone().map(|thread| self.sums.at(quantity, thread)).sum::<f64>() / team.size()
    }

    /// What each worker spends idle because its master is in this class, outside parallel regions.
    pub(super) fn serial_time_in(&self, quantity: Quantity, team: &RankTeam) -> f64 {
        self.of_master(quantity, team) - self.sums.in_regions(quantity, team.master())
    }

    pub(super) fn share(&self, seconds: f64) -> Option<f64> {
        ratio(seconds.max(0.0), self.report.runtime)
    }

    /// What to do for data that popmeter, or else the other tool, can measure.
    pub(super) fn by_tool(&self, with_popmeter: &'static str, with_score_p: &'static str) -> &'static str {
        if self.report.measured_by.is_some() { with_score_p } else { with_popmeter }
    }
}
