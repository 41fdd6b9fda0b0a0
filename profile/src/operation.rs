//! The calls that are measured.

/// One measured function, such as `MPI_Send`.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Operation {
    pub name: &'static str,
    pub class: Class,
}

/// What a call's time counts as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
    pub fn is_openmp(self) -> bool {
        self as u8 >= Self::Parallel as u8
    }
}
