//! Each rank's time in allocating memory and in formatting text. POP's efficiencies count both as useful.

use crate::input::libraries::HiddenLoss;
use crate::models::teams::RankTeams;

/// The time in one kind of [`HiddenLoss`].
#[derive(Clone)]
pub(crate) struct HiddenTime {
    /// The seconds of each rank's runtime, in the order of the teams.
    pub by_rank: Vec<f64>,
    /// The seconds summed over all masters and workers.
    pub total: f64,
}

pub(crate) struct HiddenLossFold {
    pub allocation: HiddenTime,
    pub formatting: HiddenTime,
}

impl HiddenLossFold {
    pub fn new(teams: &RankTeams) -> Self {
        let none = HiddenTime { by_rank: vec![0.0; teams.by_rank.len()], total: 0.0 };
        Self { allocation: none.clone(), formatting: none }
    }

    /// Takes the useful time of each location at a call path of this kind.
    pub fn add(&mut self, kind: HiddenLoss, values: &[f64], is_in_region: bool, teams: &RankTeams) {
        let time = match kind {
            HiddenLoss::Allocation => &mut self.allocation,
            HiddenLoss::Formatting => &mut self.formatting,
        };
        time.total += teams.total(values);
        for (sum, team) in time.by_rank.iter_mut().zip(&teams.by_rank) {
            *sum += team.share_of_runtime(values, is_in_region);
        }
    }
}
