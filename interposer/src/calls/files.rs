//! MPI file access (MPI 5.0, chapter 14). A read can be short, so its bytes come from its status.

use popmeter_metrics::Count;

use crate::arguments::Data;
use crate::library::Mpi;
use crate::traffic::{Finish, Start, Traffic};

#[derive(Clone, Copy)]
pub enum Access {
    Individual,
    Collective,
}

pub fn read(access: Access) -> Traffic {
    match access {
        Access::Individual => {
            Traffic { start: Start::Event(Count::IndividualReads), ..Traffic::finishing(Finish::IndividualRead) }
        }
        Access::Collective => {
            Traffic { start: Start::Event(Count::CollectiveReads), ..Traffic::finishing(Finish::CollectiveRead) }
        }
    }
}

pub fn end_of_split_read() -> Traffic {
    Traffic::finishing(Finish::CollectiveRead)
}

pub fn write(mpi: &Mpi, access: Access, data: Data) -> Traffic {
    let (kind, unit) = match access {
        Access::Individual => (Count::IndividualWrites, Count::IndividualBytesWritten),
        Access::Collective => (Count::CollectiveWrites, Count::CollectiveBytesWritten),
    };
    Traffic::starting(Start::FileWrite { kind, unit, bytes: mpi.bytes(data) })
}
