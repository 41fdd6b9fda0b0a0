//! The unit of a metric, and what a run must have for the metric to be measured.

use crate::paradigm::Paradigm;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Seconds,
    Occurrences,
    Bytes,
}

/// What a run must have for a metric to be declared in its profile. A metric that was not measured is left out, so that
/// no reader takes it for zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Requirement {
    /// The calls of this paradigm were measured.
    Paradigm(Paradigm),
    /// The threads were sampled.
    Samples,
    /// The operating system's counts, such as page faults, were read on all ranks.
    OsUsage,
    /// The part of the CPU time that was spent in the kernel was read on all ranks.
    KernelTime,
    /// Loops that only poll were told from computation on all ranks.
    PollingLoops,
    /// MPI's messages were counted by their sizes on all ranks.
    MessageSizes,
    /// Some rank has a pool of threads outside OpenMP.
    ThreadPool,
    /// Work on a GPU was measured.
    Devices,
    /// The run did not reach its end, so the profile is made from snapshots.
    CutShort,
    /// Hardware or software events were counted.
    Counters,
    /// The event logs were replayed.
    Replay,
    /// The results of the replay are estimates from windows.
    SampledReplay,
    /// The replay has made its backward pass, which gives the critical path and long-term delay costs.
    BackwardPass,
    /// popmeter does not measure this. It is shown for profiles of Score-P and Scalasca.
    OtherTool,
}
