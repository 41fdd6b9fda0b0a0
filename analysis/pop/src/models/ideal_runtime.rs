//! The runtime on an ideal network, which has no latency and unlimited bandwidth. It splits Communication Efficiency
//! into Serialisation and Transfer.
//!
//! For popmeter's profiles it comes from the replay. For Scalasca's it is estimated from the wait states, as Cube does.

use popmeter_metrics::{IdealNetwork, TimeClass};
use serde::Serialize;

use super::location_sums::{LocationSums, Quantity};
use super::teams::RankTeams;
use crate::numeric::{max, ratio};

/// The largest share of the MPI time that threads other than the masters may hold. The replay re-times only the
/// masters, so with more its result would not speak for the run.
const MAX_MPI_OFF_MASTERS: f64 = 0.05;

/// The runtime on an ideal network by each method, in seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct IdealRuntime {
    /// By the replay on [`IdealNetwork::Rendezvous`]. The standard and the multiplicative model use this.
    pub replay: Option<f64>,
    /// By the replay in which MPI calls inside parallel regions keep their length. The additive model and Cube's use
    /// this.
    pub outside_regions: Option<f64>,
    /// By the replay in which no send waits for its receive. It is only for comparing with other tools.
    pub all_eager: Option<f64>,
    /// By the formula of Cube's advisor, which takes all MPI time that is neither waiting nor file I/O for transfer.
    pub cube_formula: Option<f64>,
    /// If the replay's figures are estimates from windows: one standard deviation of them. For a part of the run, it is
    /// an upper bound of that.
    pub error: Option<f64>,
}

/// The method that has given the ideal runtime behind a report's Serialisation and Transfer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum IdealMethod {
    Replay,
    CubeFormula,
}

impl RankTeams {
    /// The share of the MPI time on threads other than the masters, if the run was replayed by popmeter and that share
    /// is too large for the replay to speak for it.
    pub fn mpi_off_masters(&self, sums: &LocationSums) -> Option<f64> {
        if !self.is_own || !self.has(Quantity::CubeWaits) {
            return None;
        }
        let all = self.total(sums.of(Quantity::MPI)) + self.of_helpers(sums.of(Quantity::MPI));
        let of_masters: f64 = self.by_rank.iter().map(|team| sums.at(Quantity::MPI, team.master())).sum();
        ratio(all - of_masters, all).filter(|&share| share > MAX_MPI_OFF_MASTERS)
    }

    /// Cube's estimate: the largest `execution - (mpi - wait states - mpi_io)` of any thread. So every class of the
    /// program's time other than MPI keeps its length. `None` if the profile has no wait states.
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

    /// The ideal runtime of the focus by each method that is available. Those from the replay are capped at `limit`
    /// seconds.
    pub(super) fn ideal_runtime(&self, sums: &LocationSums, limit: f64) -> IdealRuntime {
        if !self.is_own {
            return IdealRuntime { cube_formula: self.by_cubes_formula(sums), ..IdealRuntime::default() };
        }
        if !self.has(Quantity::Ideal(IdealNetwork::Rendezvous)) || self.mpi_off_masters(sums).is_some() {
            return IdealRuntime::default();
        }
        let on = |network| {
            let of_masters = self.by_rank.iter().map(|team| sums.at(Quantity::Ideal(network), team.master()));
            // A pool may compute while its master communicates, and no network shortens that.
            let of_pools =
                self.by_rank.iter().flat_map(|team| team.pool_threads()).map(|at| sums.at(Quantity::USEFUL, at));
            Some(max(of_masters.chain(of_pools)).min(limit))
        };
        IdealRuntime {
            replay: on(IdealNetwork::Rendezvous),
            outside_regions: on(IdealNetwork::OutsideRegions),
            all_eager: on(IdealNetwork::Eager),
            cube_formula: self.by_cubes_formula(sums),
            // Without MPI calls, nothing has been estimated.
            error: Some(max(self.by_rank.iter().map(|team| sums.at(Quantity::IdealError, team.master()))))
                .filter(|&error| error > 0.0),
        }
    }
}
