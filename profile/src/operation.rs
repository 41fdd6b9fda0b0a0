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
}
