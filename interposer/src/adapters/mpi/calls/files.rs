//! MPI file access (MPI 5.0, chapter 14). A read can be short, so its bytes come from its status.

use popmeter_metrics::Count;

use crate::adapters::mpi::library::datatypes::Data;
use crate::adapters::mpi::library::instance::MpiLibrary;
use crate::adapters::mpi::traffic::counts::{AtCompletion, AtStart, Traffic};

/// Whether a file is accessed by one process, or by all that have opened it together.
#[derive(Clone, Copy)]
pub enum FileAccessKind {
    Individual,
    Collective,
}

pub fn read(access: FileAccessKind) -> Traffic {
    match access {
        FileAccessKind::Individual => Traffic {
            start: AtStart::Event(Count::IndividualReads),
            ..Traffic::finishing(AtCompletion::IndividualRead)
        },
        FileAccessKind::Collective => Traffic {
            start: AtStart::Event(Count::CollectiveReads),
            ..Traffic::finishing(AtCompletion::CollectiveRead)
        },
    }
}

/// The end of a split collective read, such as `MPI_File_read_all_end`. Its beginning has counted the operation, and
/// this counts the bytes.
pub fn end_of_split_read() -> Traffic {
    Traffic::finishing(AtCompletion::CollectiveRead)
}

pub fn write(mpi: &MpiLibrary, access: FileAccessKind, data: Data) -> Traffic {
    let (kind, unit) = match access {
        FileAccessKind::Individual => (Count::IndividualWrites, Count::IndividualBytesWritten),
        FileAccessKind::Collective => (Count::CollectiveWrites, Count::CollectiveBytesWritten),
    };
    Traffic::starting(AtStart::FileWrite { kind, unit, bytes: data.bytes(mpi) })
}
