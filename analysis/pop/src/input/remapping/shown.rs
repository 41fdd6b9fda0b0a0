//! The metrics with which the profiles of other tools are shown. Their names, units and nesting come from [`Metric`].

use popmeter_metrics::Metric;

/// How a metric is derived if the file does not store it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Derivation {
    /// It is the time of the regions whose class (see `classes.rs`) is this metric or lies below it.
    ByRegion,
    /// It is the sum of its children in [`SHOWN`].
    SumOfChildren,
    /// It cannot be derived, so it is shown only if the file stores it.
    StoredOnly,
    /// It has a rule of its own in `plan.rs`.
    Special,
}

/// The metrics to show, with siblings in the order in which they are listed. A file's other metrics follow these.
pub(super) const SHOWN: &[(Metric, Derivation)] = {
    use Derivation::{ByRegion, Special, StoredOnly, SumOfChildren};
    &[
        (Metric::Time, Special),
        (Metric::Execution, ByRegion),
        (Metric::Computation, ByRegion),
        (Metric::Io, ByRegion),
        (Metric::GpuComputation, ByRegion),
        (Metric::Mpi, ByRegion),
        (Metric::MpiManagement, ByRegion),
        (Metric::MpiInitExit, ByRegion),
        (Metric::InitCompletion, StoredOnly),
        (Metric::WaitAtFinalize, StoredOnly),
        (Metric::MpiCommunicatorManagement, ByRegion),
        (Metric::MpiFileManagement, ByRegion),
        (Metric::MpiWindowManagement, ByRegion),
        (Metric::WaitAtWindowCreate, StoredOnly),
        (Metric::WaitAtWindowFree, StoredOnly),
        (Metric::MpiSynchronization, ByRegion),
        (Metric::MpiBarrier, ByRegion),
        (Metric::WaitAtBarrier, StoredOnly),
        (Metric::BarrierCompletion, StoredOnly),
        (Metric::MpiRmaSynchronization, ByRegion),
        (Metric::MpiRmaActive, ByRegion),
        (Metric::LatePost, StoredOnly),
        (Metric::EarlyWait, StoredOnly),
        (Metric::LateComplete, StoredOnly),
        (Metric::WaitAtFence, StoredOnly),
        (Metric::EarlyFence, StoredOnly),
        (Metric::MpiRmaPassive, ByRegion),
        (Metric::LockContention, StoredOnly),
        (Metric::WaitForProgress, StoredOnly),
        (Metric::MpiCommunication, ByRegion),
        (Metric::MpiPointToPoint, ByRegion),
        (Metric::LateSender, StoredOnly),
        (Metric::WrongOrder, StoredOnly),
        (Metric::WrongOrderDifferentSource, StoredOnly),
        (Metric::WrongOrderSameSource, StoredOnly),
        (Metric::LateReceiver, StoredOnly),
        (Metric::MpiCollective, ByRegion),
        (Metric::EarlyReduce, StoredOnly),
        (Metric::EarlyScan, StoredOnly),
        (Metric::LateBroadcast, StoredOnly),
        (Metric::WaitAtNxN, StoredOnly),
        (Metric::NxNCompletion, StoredOnly),
        (Metric::MpiRmaCommunication, ByRegion),
        (Metric::EarlyTransfer, StoredOnly),
        (Metric::LockContentionInTransfer, StoredOnly),
        (Metric::WaitForProgressInTransfer, StoredOnly),
        (Metric::MpiIo, ByRegion),
        (Metric::MpiIoIndividual, ByRegion),
        (Metric::MpiIoCollective, ByRegion),
        (Metric::Omp, ByRegion),
        (Metric::OmpManagement, StoredOnly),
        (Metric::OmpFork, StoredOnly),
        (Metric::OmpSynchronization, ByRegion),
        (Metric::OmpBarrier, ByRegion),
        (Metric::OmpExplicitBarrier, ByRegion),
        (Metric::OmpExplicitBarrierWait, StoredOnly),
        (Metric::OmpImplicitBarrier, ByRegion),
        (Metric::OmpImplicitBarrierWait, StoredOnly),
        (Metric::OmpCritical, ByRegion),
        (Metric::OmpCriticalContention, StoredOnly),
        (Metric::OmpLockApi, ByRegion),
        (Metric::OmpLockApiContention, StoredOnly),
        (Metric::OmpOrdered, ByRegion),
        (Metric::OmpTaskwait, ByRegion),
        (Metric::OmpFlush, ByRegion),
        (Metric::OmpTarget, ByRegion),
        (Metric::Pthread, ByRegion),
        (Metric::Shmem, ByRegion),
        (Metric::Cuda, ByRegion),
        (Metric::Hip, ByRegion),
        (Metric::OpenCl, ByRegion),
        (Metric::OpenAcc, ByRegion),
        (Metric::Overhead, ByRegion),
        (Metric::OmpIdleThreads, Special),
        (Metric::OmpLimitedParallelism, Special),
        (Metric::Visits, StoredOnly),
        (Metric::IoOperations, Special),
        (Metric::MpiFileOperations, Special),
        (Metric::IoBytesRead, Special),
        (Metric::IoBytesWritten, Special),
        (Metric::MpiFileBytes, SumOfChildren),
        (Metric::MpiFileIndividualBytesRead, Special),
        (Metric::MpiFileIndividualBytesWritten, Special),
        (Metric::MpiFileCollectiveBytesRead, Special),
        (Metric::MpiFileCollectiveBytesWritten, Special),
        (Metric::Bytes, SumOfChildren),
        (Metric::BytesSent, StoredOnly),
        (Metric::ScorepBytesReceived, StoredOnly),
        (Metric::BytesReceived, StoredOnly),
        (Metric::BytesCollectiveOut, StoredOnly),
        (Metric::BytesCollectiveIn, StoredOnly),
        (Metric::BytesPut, StoredOnly),
        (Metric::BytesGet, StoredOnly),
        (Metric::CriticalPath, StoredOnly),
        (Metric::CriticalPathImbalance, Special),
        (Metric::Delay, SumOfChildren),
        (Metric::DelayLateSenderShortTerm, StoredOnly),
        (Metric::DelayLateSenderLongTerm, StoredOnly),
        (Metric::DelayLateReceiverShortTerm, StoredOnly),
        (Metric::DelayLateReceiverLongTerm, StoredOnly),
        (Metric::DelayBarrierShortTerm, StoredOnly),
        (Metric::DelayBarrierLongTerm, StoredOnly),
        (Metric::DelayNxNShortTerm, StoredOnly),
        (Metric::DelayNxNLongTerm, StoredOnly),
        (Metric::DelayLateBroadcastShortTerm, StoredOnly),
        (Metric::DelayLateBroadcastLongTerm, StoredOnly),
        (Metric::DelayEarlyReduceShortTerm, StoredOnly),
        (Metric::DelayEarlyReduceLongTerm, StoredOnly),
        (Metric::DelayOmpBarrierShortTerm, StoredOnly),
        (Metric::DelayOmpBarrierLongTerm, StoredOnly),
        (Metric::DelayOmpIdleThreadsShortTerm, StoredOnly),
        (Metric::DelayOmpIdleThreadsLongTerm, StoredOnly),
    ]
};

pub(super) fn is_shown(metric: Metric) -> bool {
    SHOWN.iter().any(|&(shown, _)| shown == metric)
}

/// The nearest ancestor that is in [`SHOWN`], which leaves out some levels of the full metric tree.
pub(super) fn shown_parent(metric: Metric) -> Option<Metric> {
    metric.ancestry().skip(1).find(|&ancestor| is_shown(ancestor))
}

/// The title of a derived metric. It differs from the usual one where that would mislead in the flatter tree of
/// [`SHOWN`].
pub(super) fn shown_title(metric: Metric) -> &'static str {
    match metric {
        Metric::MpiFileIndividualBytesRead => "Read individually",
        Metric::MpiFileIndividualBytesWritten => "Written individually",
        Metric::MpiFileCollectiveBytesRead => "Read collectively",
        Metric::MpiFileCollectiveBytesWritten => "Written collectively",
        Metric::Bytes => "Bytes transferred",
        _ => metric.title(),
    }
}
