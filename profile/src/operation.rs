//! The calls that are measured.

use std::collections::HashMap;
use std::sync::LazyLock;

use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, Serialize};

/// One measured function, such as `MPI_Send`.
#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Operation {
    pub name: &'static str,
    pub class: Class,
}

impl Operation {
    /// Reads one back. Each different one stays in memory for good.
    pub fn stored<'de, D: Deserializer<'de>>(input: D) -> Result<&'static Self, D::Error> {
        #[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
        struct Stored {
            name: String,
            class: Class,
        }
        static KNOWN: LazyLock<Mutex<HashMap<Stored, &Operation>>> = LazyLock::new(Mutex::default);
        let leak =
            |stored: &Stored| &*Box::leak(Box::new(Self { name: stored.name.clone().leak(), class: stored.class }));
        Ok(KNOWN.lock().entry(Stored::deserialize(input)?).or_insert_with_key(leak))
    }
}

/// What a call's time counts as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Class {
    InitExit,
    CommManagement,
    FileManagement,
    WindowManagement,
    Barrier,
    RmaActive,
    RmaPassive,
    PointToPoint,
    /// Starting, testing and waiting for requests of any kind.
    Request,
    OneToAll,
    AllToOne,
    AllToAll,
    OtherCollective,
    RmaTransfer,
    RmaAtomic,
    FileIndividual,
    FileCollective,
    OtherMpi,
    /// POSIX and stdio calls on files.
    FileMetadata,
    FileRead,
    FileWrite,
    /// One that the compiler has instrumented.
    Function,
    /// A region that the program has named.
    Region,
    /// The time in which the program has stopped the measurement.
    Stopped,
    /// The place where such a region has ended. It has no time, and no node in a profile.
    Mark,
    /// An OpenMP parallel region. Its own time is that from the fork until a thread starts on the body.
    Parallel,
    /// The body of a parallel region. It has no time of its own, and no node in a profile.
    Body,
    /// The body of an explicit task.
    Task,
    TaskCreation,
    /// The start of a loop, sections or single construct.
    Worksharing,
    ExplicitBarrier,
    ImplicitBarrier,
    Critical,
    Lock,
    Ordered,
    Taskwait,
}

impl Class {
    /// Whether the program has begun and ended it itself.
    pub fn is_marked(self) -> bool {
        matches!(self, Self::Region | Self::Stopped)
    }

    /// Whether computation goes on inside it, and other paths hang under it.
    pub fn is_container(self) -> bool {
        self.is_marked() || matches!(self, Self::Function | Self::Body | Self::Task)
    }

    pub fn is_posix(self) -> bool {
        matches!(self, Self::FileMetadata | Self::FileRead | Self::FileWrite)
    }

    pub fn is_openmp(self) -> bool {
        self as u8 >= Self::Parallel as u8
    }
}
