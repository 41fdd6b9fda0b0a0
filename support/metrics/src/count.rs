//! What the recorder counts for each call path, besides the time of the call.

use crate::metric::Metric;

declare_enum! {
    /// One of the recorder's counters. Those below one root of the metric tree do not overlap: a message is in `Sends`
    /// or in `EmptySends`, never in both, and totals come from summing up the tree.
    ///
    /// Pieces (the snapshots of a rank on disk) store the variants' names, so none may be renamed.
    #[repr(u8)]
    pub enum Count {
        Visits,
        /// Tests and probes that found nothing.
        EmptyPolls,
        Sends,
        BytesSent,
        Receives,
        BytesReceived,
        EmptySends,
        EmptyReceives,
        EmptyCollectives,
        CollectiveExchanges,
        CollectivesAsSource,
        CollectivesAsDestination,
        CollectiveBytesOut,
        CollectiveBytesIn,
        RmaActiveSyncs,
        RmaPassiveSyncs,
        RmaPairSyncs,
        Puts,
        Gets,
        Atomics,
        BytesPut,
        BytesGot,
        IndividualFileManagement,
        IndividualReads,
        IndividualWrites,
        IndividualBytesRead,
        IndividualBytesWritten,
        CollectiveFileManagement,
        CollectiveReads,
        CollectiveWrites,
        CollectiveBytesRead,
        CollectiveBytesWritten,
        /// This and the next four count POSIX and stdio calls. The file counts above are of MPI-IO.
        FileMetadataOperations,
        FileReads,
        FileWrites,
        FileBytesRead,
        FileBytesWritten,
        /// A time: the part of an OpenMP construct that was spent waiting for another thread.
        Waiting,
        /// This and the next ten count MPI's messages once more, by [`crate::SizeClass`]. At this place in the list,
        /// all that are under 2 MiB share one cache line in the recorder.
        EmptyMessages,
        MessagesFrom1,
        MessagesFrom8,
        MessagesFrom64,
        MessagesFrom512,
        MessagesFrom4K,
        MessagesFrom32K,
        MessagesFrom256K,
        MessagesFrom2M,
        MessagesFrom16M,
        MessagesFrom128M,
        /// A time: what popmeter took after the call to hand full pages of the event log to their store.
        Overhead,
        /// A time: for each execution of an outermost parallel region, the most that any thread computed.
        LongestComputation,
        /// The empty polls of loops that only wait. They are not in `EmptyPolls`.
        WaitingPolls,
    }
}

/// A value for each [`Count`], indexed by it.
pub type Counts = [u64; Count::COUNT];

impl Count {
    /// The counts that are times, and so are converted from clock ticks to nanoseconds at the end.
    pub const TIMES: [Self; 3] = [Self::Waiting, Self::Overhead, Self::LongestComputation];

    /// The metric that shows this count. That of `Waiting` depends on the call: see
    /// [`crate::CallClass::waiting_metric`].
    pub const fn metric(self) -> Option<Metric> {
        Some(match self {
            Self::Visits => Metric::Visits,
            Self::EmptyPolls => Metric::EmptyPolls,
            Self::WaitingPolls => Metric::WaitingPolls,
            Self::Sends => Metric::CommsSend,
            Self::BytesSent => Metric::BytesSent,
            Self::Receives => Metric::CommsReceive,
            Self::BytesReceived => Metric::BytesReceived,
            Self::EmptySends => Metric::SyncsSend,
            Self::EmptyReceives => Metric::SyncsReceive,
            Self::EmptyCollectives => Metric::SyncsCollective,
            Self::CollectiveExchanges => Metric::CommsCollectiveExchange,
            Self::CollectivesAsSource => Metric::CommsCollectiveAsSource,
            Self::CollectivesAsDestination => Metric::CommsCollectiveAsDestination,
            Self::CollectiveBytesOut => Metric::BytesCollectiveOut,
            Self::CollectiveBytesIn => Metric::BytesCollectiveIn,
            Self::RmaActiveSyncs => Metric::SyncsRmaActive,
            Self::RmaPassiveSyncs => Metric::SyncsRmaPassive,
            Self::RmaPairSyncs => Metric::RmaPairSyncs,
            Self::Puts => Metric::CommsRmaPuts,
            Self::Gets => Metric::CommsRmaGets,
            Self::Atomics => Metric::CommsRmaAtomics,
            Self::BytesPut => Metric::BytesPut,
            Self::BytesGot => Metric::BytesGet,
            Self::IndividualFileManagement => Metric::MpiFileIndividualOperations,
            Self::IndividualReads => Metric::MpiFileIndividualReads,
            Self::IndividualWrites => Metric::MpiFileIndividualWrites,
            Self::IndividualBytesRead => Metric::MpiFileIndividualBytesRead,
            Self::IndividualBytesWritten => Metric::MpiFileIndividualBytesWritten,
            Self::CollectiveFileManagement => Metric::MpiFileCollectiveOperations,
            Self::CollectiveReads => Metric::MpiFileCollectiveReads,
            Self::CollectiveWrites => Metric::MpiFileCollectiveWrites,
            Self::CollectiveBytesRead => Metric::MpiFileCollectiveBytesRead,
            Self::CollectiveBytesWritten => Metric::MpiFileCollectiveBytesWritten,
            Self::FileMetadataOperations => Metric::IoMetadataOperations,
            Self::FileReads => Metric::IoReads,
            Self::FileWrites => Metric::IoWrites,
            Self::FileBytesRead => Metric::IoBytesRead,
            Self::FileBytesWritten => Metric::IoBytesWritten,
            Self::EmptyMessages => Metric::EmptyMessages,
            Self::MessagesFrom1 => Metric::MessagesFrom1,
            Self::MessagesFrom8 => Metric::MessagesFrom8,
            Self::MessagesFrom64 => Metric::MessagesFrom64,
            Self::MessagesFrom512 => Metric::MessagesFrom512,
            Self::MessagesFrom4K => Metric::MessagesFrom4K,
            Self::MessagesFrom32K => Metric::MessagesFrom32K,
            Self::MessagesFrom256K => Metric::MessagesFrom256K,
            Self::MessagesFrom2M => Metric::MessagesFrom2M,
            Self::MessagesFrom16M => Metric::MessagesFrom16M,
            Self::MessagesFrom128M => Metric::MessagesFrom128M,
            Self::Waiting => return None,
            Self::Overhead => Metric::Overhead,
            Self::LongestComputation => Metric::OmpLongestComputation,
        })
    }
}
