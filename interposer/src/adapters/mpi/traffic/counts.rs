//! What an operation transfers, and when that is counted: what goes out when the operation starts, and what comes in
//! when it completes.
//!
//! Wherever bytes are counted, one *message* is counted too, in the class of its size.

use popmeter_eventlog::{Collective, CollectivePattern};
use popmeter_metrics::{Count, SizeClass};
use popmeter_profile::NodeMetrics;

use crate::adapters::mpi::library::arguments::StatusFields;
use crate::adapters::mpi::library::handle::Handle;
use crate::adapters::mpi::traffic::partners::Partners;

/// All that is counted and logged for one MPI operation.
#[derive(Clone, Copy)]
pub struct Traffic {
    pub start: AtStart,
    pub finish: AtCompletion,
    pub partners: Partners,
}

/// One rank's bytes in a collective operation.
#[derive(Clone, Copy)]
pub struct CollectiveBytes {
    pub sent: u64,
    pub received: u64,
    /// The larger of the rank's two buffers, which is the size of its message. A block that goes to many ranks, or that
    /// is combined from many, is in this only once.
    pub buffer: u64,
}

impl CollectiveBytes {
    pub const NONE: Self = Self::of_blocks(0, 0);

    /// For an operation in which each block has a place of its own in the buffers, as in `MPI_Alltoall`.
    #[inline(always)]
    pub const fn of_blocks(sent: u64, received: u64) -> Self {
        Self { sent, received, buffer: if sent > received { sent } else { received } }
    }
}

/// What to count when an operation starts. Amounts are in bytes.
#[derive(Clone, Copy)]
pub enum AtStart {
    Nothing,
    Send(u64),
    Collective {
        sent: u64,
        received: u64,
        /// The class of this rank's buffer.
        size: SizeClass,
    },
    /// A one-sided operation, which adds one to the count `kind`.
    Rma {
        kind: Count,
        put: u64,
        got: u64,
    },
    /// Adds one to this count.
    Event(Count),
    /// Adds one to the count `kind`, and the bytes to the count `unit`.
    FileWrite {
        kind: Count,
        unit: Count,
        bytes: u64,
    },
}

/// What to count when an operation completes. The bytes come from its status.
#[derive(Clone, Copy)]
pub enum AtCompletion {
    Nothing,
    Receive,
    /// A receive whose status will not tell its size, with the bytes that were posted.
    ReceiveOf(u64),
    IndividualRead,
    CollectiveRead,
}

impl Traffic {
    pub const NONE: Self = Self::starting(AtStart::Nothing);

    pub const fn starting(start: AtStart) -> Self {
        Self { start, finish: AtCompletion::Nothing, partners: Partners::None }
    }

    pub const fn finishing(finish: AtCompletion) -> Self {
        Self { start: AtStart::Nothing, finish, partners: Partners::None }
    }

    /// An operation that only adds one to `count`.
    pub const fn event(count: Count) -> Self {
        Self::starting(AtStart::Event(count))
    }

    /// A collective operation on `comm` that is logged but not counted as a transfer, such as making a window.
    pub fn without_data(comm: Handle, pattern: CollectivePattern) -> Self {
        Self::NONE.with_partners(Partners::Collective(comm, Collective::without_data(pattern)))
    }

    #[inline(always)]
    pub fn collective(comm: Handle, pattern: CollectivePattern, bytes: CollectiveBytes) -> Self {
        Self::rooted(comm, pattern, false, bytes)
    }

    /// A collective operation in which this rank sends and receives so many bytes, and may be the root.
    #[inline(always)]
    pub fn rooted(comm: Handle, pattern: CollectivePattern, is_root: bool, bytes: CollectiveBytes) -> Self {
        let CollectiveBytes { sent, received, buffer } = bytes;
        let what = Collective { pattern, is_root, sends: sent > 0, receives: received > 0, bytes: buffer };
        Self::starting(AtStart::Collective { sent, received, size: SizeClass::of(buffer) })
            .with_partners(Partners::Collective(comm, what))
    }

    #[inline(always)]
    pub const fn with_partners(self, partners: Partners) -> Self {
        Self { partners, ..self }
    }

    /// Combines this send with the receive `other`, as for `MPI_Sendrecv`.
    #[inline(always)]
    pub const fn and(self, other: Self) -> Self {
        let partners = match (self.partners, other.partners) {
            (Partners::Messages(outgoing, _), Partners::Messages(_, incoming)) => {
                Partners::Messages(outgoing, incoming)
            }
            (Partners::None, partners) | (partners, _) => partners,
        };
        Self { start: self.start, finish: other.finish, partners }
    }
}

/// Counts `times` point-to-point messages of `bytes` each: as `empty`, or else as `kind` with their bytes as `unit`.
#[inline(always)]
fn count_point_to_point(metrics: &NodeMetrics, [empty, kind, unit]: [Count; 3], bytes: u64, times: u64) {
    if bytes == 0 {
        // A branch takes fewer instructions than choosing between the two counts without one.
        popmeter_arch::cold_path();
        metrics.add(empty, times);
        metrics.add(Count::EmptyMessages, times);
    } else {
        metrics.add(kind, times);
        metrics.add(unit, bytes.wrapping_mul(times));
        metrics.add_messages(SizeClass::of(bytes), times);
    }
}

/// Counts the bytes of one read or write of a file as `unit`.
#[inline(always)]
fn count_file_bytes(metrics: &NodeMetrics, unit: Count, bytes: u64) {
    metrics.add(unit, bytes);
    metrics.add_messages(SizeClass::of(bytes), 1);
}

/// Counts `times` messages of `bytes` each. With -1, it takes back a send that was cancelled.
#[inline(always)]
pub fn count_sends(metrics: &NodeMetrics, bytes: u64, times: i64) {
    count_point_to_point(metrics, [Count::EmptySends, Count::Sends, Count::BytesSent], bytes, times as u64);
}

impl AtStart {
    #[inline(always)]
    pub fn count(self, metrics: &NodeMetrics) {
        match self {
            Self::Nothing => {}
            Self::Send(bytes) => count_sends(metrics, bytes, 1),
            Self::Collective { sent, received, size } => {
                let kind = match (sent, received) {
                    (0, 0) => Count::EmptyCollectives,
                    (_, 0) => Count::CollectivesAsSource,
                    (0, _) => Count::CollectivesAsDestination,
                    _ => Count::CollectiveExchanges,
                };
                metrics.add(kind, 1);
                metrics.add(Count::CollectiveBytesOut, sent);
                metrics.add(Count::CollectiveBytesIn, received);
                metrics.add_messages(size, 1);
            }
            Self::Rma { kind, put, got } => {
                metrics.add(kind, 1);
                metrics.add(Count::BytesPut, put);
                metrics.add(Count::BytesGot, got);
                metrics.add_messages(SizeClass::of(put.max(got)), 1);
            }
            Self::Event(kind) => metrics.add(kind, 1),
            Self::FileWrite { kind, unit, bytes } => {
                metrics.add(kind, 1);
                count_file_bytes(metrics, unit, bytes);
            }
        }
    }
}

impl AtCompletion {
    #[inline(always)]
    pub fn count(self, metrics: &NodeMetrics, status: StatusFields) {
        const RECEIVES: [Count; 3] = [Count::EmptyReceives, Count::Receives, Count::BytesReceived];
        match self {
            Self::Nothing => {}
            Self::Receive if status.cancelled => {}
            Self::Receive => count_point_to_point(metrics, RECEIVES, status.bytes, 1),
            Self::ReceiveOf(bytes) => count_point_to_point(metrics, RECEIVES, bytes, 1),
            // Open MPI and MPICH leave the other fields of a file operation's status unset, so only the size is read.
            Self::IndividualRead => count_file_bytes(metrics, Count::IndividualBytesRead, status.bytes),
            Self::CollectiveRead => count_file_bytes(metrics, Count::CollectiveBytesRead, status.bytes),
        }
    }
}
