//! MPI file access (MPI 5.0, chapter 14). A read can be short, so its bytes come from its status.

use popmeter_metrics::Count;

use crate::adapters::mpi::library::handle::Data;
use crate::adapters::mpi::library::instance::MpiLibrary;
use crate::adapters::mpi::traffic::counts::{AtCompletion, AtStart, Traffic};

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

pub fn end_of_split_read() -> Traffic {
    Traffic::finishing(AtCompletion::CollectiveRead)
}

pub fn write(mpi: &MpiLibrary, access: FileAccessKind, data: Data) -> Traffic {
    let (kind, unit) = match access {
        FileAccessKind::Individual => (Count::IndividualWrites, Count::IndividualBytesWritten),
        FileAccessKind::Collective => (Count::CollectiveWrites, Count::CollectiveBytesWritten),
    };
    Traffic::starting(AtStart::FileWrite { kind, unit, bytes: mpi.bytes(data) })
}
