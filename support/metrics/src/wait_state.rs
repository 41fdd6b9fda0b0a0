//! The MPI wait states that the replay finds. Most are Scalasca's; `docs/waits.md` defines them all.

use crate::metric::Metric;

declare_enum! {
    /// What the replay says of an interval inside an MPI call. Each is described with its metric, in `metric/tree.rs`.
    ///
    /// The replay gives each instant to one of these only. Where one is a part of another, as Early Fence is of Wait at
    /// Fence, the whole is summed up later along the metric tree.
    pub enum WaitState {
        LateSender,
        WrongOrderDifferentSource,
        WrongOrderSameSource,
        LateReceiver,
        Probe,
        Polling,
        Barrier,
        BarrierCompletion,
        AllToAll,
        AllToAllCompletion,
        LateBroadcast,
        EarlyReduce,
        EarlyScan,
        Irregular,
        Neighbours,
        NonBlocking,
        NewCommunicator,
        Finalize,
        NewWindow,
        FreeWindow,
        Fence,
        EarlyFence,
        LatePost,
        EarlyTransfer,
        EarlyWait,
        LateComplete,
        LockInSynchronisation,
        LockInTransfer,
        ProgressInSynchronisation,
        ProgressInTransfer,
    }
}

impl WaitState {
    pub const fn metric(self) -> Metric {
        match self {
            Self::LateSender => Metric::LateSender,
            Self::WrongOrderDifferentSource => Metric::WrongOrderDifferentSource,
            Self::WrongOrderSameSource => Metric::WrongOrderSameSource,
            Self::LateReceiver => Metric::LateReceiver,
            Self::Probe => Metric::WaitAtProbe,
            Self::Polling => Metric::WaitInPollingLoop,
            Self::Barrier => Metric::WaitAtBarrier,
            Self::BarrierCompletion => Metric::BarrierCompletion,
            Self::AllToAll => Metric::WaitAtNxN,
            Self::AllToAllCompletion => Metric::NxNCompletion,
            Self::LateBroadcast => Metric::LateBroadcast,
            Self::EarlyReduce => Metric::EarlyReduce,
            Self::EarlyScan => Metric::EarlyScan,
            Self::Irregular => Metric::WaitAtAlltoallv,
            Self::Neighbours => Metric::WaitForNeighbours,
            Self::NonBlocking => Metric::WaitForNonBlockingCollective,
            Self::NewCommunicator => Metric::WaitForNewCommunicator,
            Self::Finalize => Metric::WaitAtFinalize,
            Self::NewWindow => Metric::WaitAtWindowCreate,
            Self::FreeWindow => Metric::WaitAtWindowFree,
            Self::Fence => Metric::WaitAtFence,
            Self::EarlyFence => Metric::EarlyFence,
            Self::LatePost => Metric::LatePost,
            Self::EarlyTransfer => Metric::EarlyTransfer,
            Self::EarlyWait => Metric::EarlyWait,
            Self::LateComplete => Metric::LateComplete,
            Self::LockInSynchronisation => Metric::LockContention,
            Self::LockInTransfer => Metric::LockContentionInTransfer,
            Self::ProgressInSynchronisation => Metric::WaitForProgress,
            Self::ProgressInTransfer => Metric::WaitForProgressInTransfer,
        }
    }

    /// The wait states whose metrics add up to all waiting in MPI, without overlap.
    ///
    /// That leaves out those that are a part of another, and the completion of a collective, which is the operation's
    /// own work after the first member has left it.
    pub fn disjoint() -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(|&state| {
            let is_part = Self::ALL.iter().any(|&whole| whole != state && state.metric().is_within(whole.metric()));
            !is_part && !matches!(state, Self::BarrierCompletion | Self::AllToAllCompletion)
        })
    }

    /// Whether Cube's advisor subtracts it from MPI time to estimate the runtime on an ideal network.
    pub const fn is_in_cubes_formula(self) -> bool {
        matches!(
            self,
            Self::LateSender
                | Self::LateReceiver
                | Self::EarlyReduce
                | Self::EarlyScan
                | Self::LateBroadcast
                | Self::AllToAll
                | Self::Barrier
                | Self::Finalize
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_and_completions_do_not_count_as_further_waiting() {
        use WaitState::*;
        let left_out = WaitState::ALL.into_iter().filter(|state| !WaitState::disjoint().any(|kept| kept == *state));
        assert_eq!(
            Vec::from_iter(left_out),
            [
                WrongOrderDifferentSource,
                WrongOrderSameSource,
                BarrierCompletion,
                AllToAllCompletion,
                EarlyFence,
                LateComplete
            ]
        );
    }
}
