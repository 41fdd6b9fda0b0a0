//! What is counted per call path, besides time. No event is in two counts of one unit: sums come later.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::VariantArray)]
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
    /// Through POSIX or stdio.
    FileMetadataOperations,
    FileReads,
    FileWrites,
    FileBytesRead,
    FileBytesWritten,
    /// A time: the part of an OpenMP construct's that was spent waiting for another thread.
    Waiting,
    /// A time: what handing over full pages of the log has taken after the call.
    Overhead,
    /// A time: for each execution of an outermost parallel region, the most that any thread computed.
    LongestComputation,
}

impl Count {
    pub const LEN: usize = Self::LongestComputation as usize + 1;
    pub(crate) const TIMES: [Self; 3] = [Self::Waiting, Self::Overhead, Self::LongestComputation];
}

/// A value for each [`Count`].
pub type Counts = [u64; Count::LEN];

/// Stores only those that are not zero, so that counts can be added without breaking old files.
pub(crate) mod by_name {
    use serde::{Deserialize, Deserializer, Serializer};
    use strum::VariantArray;

    use super::{Count, Counts};

    pub fn serialize<S: Serializer>(counts: &Counts, output: S) -> Result<S::Ok, S::Error> {
        output.collect_seq(Count::VARIANTS.iter().zip(counts).filter(|&(_, &value)| value > 0))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Counts, D::Error> {
        let mut counts = [0; Count::LEN];
        Vec::<(Count, u64)>::deserialize(input)?.into_iter().for_each(|(count, value)| counts[count as usize] = value);
        Ok(counts)
    }
}
