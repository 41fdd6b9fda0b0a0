//! Estimates the job's runtime on an ideal network from the estimates of its masters' times.
//!
//! That runtime is the longest of those times. But the largest of many estimates is too large, by up to three of their
//! errors, and in a program whose ranks wait for each other all the times are nearly equal. So the masters that cannot
//! be told from the slowest are averaged, each with the inverse of its variance as its weight.

use popmeter_metrics::IdealNetwork;
use popmeter_transport::Outcome;

use crate::exchange::rounds::Exchange;
use crate::model::per_network::PerNetwork;

/// Two estimates are told apart if they still differ with so many of their errors taken off the one and added to the other.
const ERRORS_APART: f64 = 3.0;

/// One master's nanoseconds on an ideal network, up to its closing call.
#[derive(Clone, Copy, Default)]
pub struct MasterEstimate {
    /// The time that keeps its length, which is known exactly.
    pub unchanged: f64,
    /// The estimate of what is left of its MPI calls, and the error of that.
    pub in_mpi: f64,
    pub error: f64,
}

#[derive(Clone, Copy)]
pub struct IdealRuntime {
    pub nanos: f64,
    pub error: f64,
}

/// Gives all ranks the job's runtime on each ideal network.
pub async fn agree_on_ideal_runtime(
    exchange: &Exchange<'_>,
    own: PerNetwork<MasterEstimate>,
) -> Outcome<PerNetwork<IdealRuntime>> {
    let mut runtimes = PerNetwork::from_fn(|_| IdealRuntime { nanos: 0.0, error: 0.0 });
    for network in IdealNetwork::ALL {
        let MasterEstimate { unchanged, in_mpi, error } = own[network];
        let (time, margin) = (unchanged + in_mpi, ERRORS_APART * error);
        let larger = |all: &mut f64, other: f64| *all = all.max(other);
        let at_least = exchange.allreduce((time - margin).max(unchanged), larger).await?;
        let weight = if time + margin >= at_least { error.max(1.0).powi(-2) } else { 0.0 };
        let add = |all: &mut [f64; 3], other: [f64; 3]| *all = std::array::from_fn(|index| all[index] + other[index]);
        let [weights, times, errors] = exchange.allreduce([weight, weight * time, weight * error], add).await?;
        let nanos = (times / weights).max(at_least);
        // All masters' estimates come from the same windows, so averaging them does not average their errors away. And
        // the one that seems slowest may really be so.
        let longest = exchange.allreduce(time, larger).await?;
        runtimes[network] = IdealRuntime { nanos, error: (errors / weights).max((longest - nanos) / 2.0) };
    }
    Ok(runtimes)
}
