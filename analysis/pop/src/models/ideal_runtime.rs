use popmeter_metrics::{IdealNetwork, TimeClass};
use serde::Serialize;

use super::location_sums::{LocationSums, Quantity};
use super::teams::RankTeams;
use crate::numeric::{max, ratio};

/// Only masters are replayed on the ideal network, so other threads may hold this share of MPI time at most.
const MAX_MPI_OFF_MASTERS: f64 = 0.05;

/// The runtime on an ideal network, by each method.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct IdealRuntime {
    /// Behind the standard and the multiplicative model.
    pub replay: Option<f64>,
    /// Behind the additive model and Cube's: MPI calls in parallel regions keep their length.
    pub outside_regions: Option<f64>,
    /// For comparing with other tools.
    pub all_eager: Option<f64>,
    pub cube_formula: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum IdealMethod {
    Replay,
    CubeFormula,
}

impl RankTeams {
    /// The share of MPI time off the masters, if that is too much for the replay to speak for the run.
    pub fn mpi_off_masters(&self, sums: &LocationSums) -> Option<f64> {
        if !self.is_own || !self.has(Quantity::CubeWaits) {
            return None;
        }
        let all = self.total(sums.of(Quantity::MPI)) + self.of_helpers(sums.of(Quantity::MPI));
        let of_masters: f64 = self.by_rank.iter().map(|team| sums.at(Quantity::MPI, team.master())).sum();
        ratio(all - of_masters, all).filter(|&share| share > MAX_MPI_OFF_MASTERS)
    }

    fn by_cubes_formula(&self, sums: &LocationSums) -> Option<f64> {
        if !self.has(Quantity::CubeWaits) {
            return None;
        }
        // Idle time and overhead are no part of `execution`. Other runtimes are added further down, since the order of
        // the terms decides the last digit of the sum in `summary.json`.
        let is_kept = |class: &TimeClass| {
            !matches!(class, TimeClass::Mpi | TimeClass::Idle | TimeClass::Overhead | TimeClass::OtherRuntimes)
        };
        let classes = TimeClass::reported().map(|(class, _)| class).filter(is_kept).map(Quantity::Class);
        let kept = Vec::from_iter(classes.chain([
            Quantity::MpiIo,
            Quantity::Class(TimeClass::OtherRuntimes),
            Quantity::CubeWaits,
        ]));
        Some(max(self.threads().map(|thread| kept.iter().map(|&quantity| sums.at(quantity, thread)).sum())))
    }

    pub(super) fn ideal_runtime(&self, sums: &LocationSums, limit: f64) -> IdealRuntime {
        if !self.is_own {
            return IdealRuntime { cube_formula: self.by_cubes_formula(sums), ..IdealRuntime::default() };
        }
        if !self.has(Quantity::Ideal(IdealNetwork::Rendezvous)) || self.mpi_off_masters(sums).is_some() {
            return IdealRuntime::default();
        }
        let on = |network| {
            Some(max(self.by_rank.iter().map(|team| sums.at(Quantity::Ideal(network), team.master()))).min(limit))
        };
        IdealRuntime {
            replay: on(IdealNetwork::Rendezvous),
            outside_regions: on(IdealNetwork::OutsideRegions),
            all_eager: on(IdealNetwork::Eager),
            cube_formula: self.by_cubes_formula(sums),
        }
    }
}
