//! The classes of measured calls: for each, its paradigm, the metric that gets its time, and its role in a profile.

use crate::metric::Metric;
use crate::paradigm::Paradigm;
use crate::time_class::TimeClass;

declare_enum! {
    /// What kind of call or construct an operation is.
    ///
    /// Pieces (the snapshots of a rank on disk) store the variants' names, so none may be renamed.
    pub enum CallClass {
        InitExit,
        CommManagement,
        /// MPI-IO calls that move no data.
        FileManagement,
        WindowManagement,
        Barrier,
        RmaActive,
        RmaPassive,
        PointToPoint,
        /// Starting, testing and waiting for MPI requests of any kind.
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
        /// POSIX and stdio calls that move no data, such as `open` and `fflush`.
        FileMetadata,
        FileRead,
        FileWrite,
        /// A function that the compiler has instrumented.
        Function,
        /// A region that the program has marked and named.
        Region,
        /// The region in which the program has the measurement stopped.
        Stopped,
        /// The point at which a marked region has ended. It has no time, and no node in a profile.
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
        /// All that a thread outside OpenMP does. It hangs under the call path that has started the thread.
        Thread,
        /// A call that launches a kernel or a graph.
        CudaLaunch,
        /// A call that copies or fills device memory, or has that done later.
        CudaCopy,
        /// A call that waits for the device, or asks whether it has finished.
        CudaSync,
        /// A call that allocates, frees or registers memory.
        CudaMemory,
        /// Any other call, such as one that creates a stream or loads a module.
        CudaSetup,
        /// This and the next four are the same for OpenCL.
        OpenClLaunch,
        OpenClCopy,
        OpenClSync,
        OpenClMemory,
        OpenClSetup,
    }
}

/// One row of the table in [`CallClass::row`].
struct CallClassRow {
    paradigm: Paradigm,
    metric: Metric,
    role: &'static str,
}

impl CallClass {
    #[inline]
    const fn row(self) -> CallClassRow {
        use Paradigm::{Cuda, Function, Io, Measurement, Mpi, OpenCl, OpenMp, User};
        let (paradigm, metric, role) = match self {
            Self::InitExit => (Mpi, Metric::MpiInitExit, "function"),
            Self::CommManagement => (Mpi, Metric::MpiCommunicatorManagement, "function"),
            Self::FileManagement => (Mpi, Metric::MpiFileManagement, "file io metadata"),
            Self::WindowManagement => (Mpi, Metric::MpiWindowManagement, "function"),
            Self::Barrier => (Mpi, Metric::MpiBarrier, "barrier"),
            Self::RmaActive => (Mpi, Metric::MpiRmaActive, "function"),
            Self::RmaPassive => (Mpi, Metric::MpiRmaPassive, "function"),
            Self::PointToPoint => (Mpi, Metric::MpiPointToPoint, "point2point"),
            Self::Request => (Mpi, Metric::MpiPointToPoint, "function"),
            Self::OneToAll => (Mpi, Metric::MpiCollective, "one2all"),
            Self::AllToOne => (Mpi, Metric::MpiCollective, "all2one"),
            Self::AllToAll => (Mpi, Metric::MpiCollective, "all2all"),
            Self::OtherCollective => (Mpi, Metric::MpiCollective, "other collective"),
            Self::RmaTransfer => (Mpi, Metric::MpiRmaCommunication, "rma"),
            Self::RmaAtomic => (Mpi, Metric::MpiRmaCommunication, "atomic"),
            Self::FileIndividual => (Mpi, Metric::MpiIoIndividual, "file io"),
            Self::FileCollective => (Mpi, Metric::MpiIoCollective, "file io"),
            Self::OtherMpi => (Mpi, Metric::Mpi, "function"),
            Self::FileMetadata => (Io, Metric::IoMetadata, "file io metadata"),
            Self::FileRead => (Io, Metric::IoReading, "file io"),
            Self::FileWrite => (Io, Metric::IoWriting, "file io"),
            Self::Function => (Function, Metric::Computation, "function"),
            Self::Region | Self::Stopped | Self::Mark => (User, Metric::Computation, "code"),
            Self::Parallel | Self::Body => (OpenMp, Metric::OmpFork, "parallel"),
            Self::Task => (OpenMp, Metric::Computation, "task"),
            Self::TaskCreation => (OpenMp, Metric::OmpTaskManagement, "task create"),
            Self::Worksharing => (OpenMp, Metric::OmpManagement, "workshare"),
            Self::ExplicitBarrier => (OpenMp, Metric::OmpExplicitBarrier, "barrier"),
            Self::ImplicitBarrier => (OpenMp, Metric::OmpImplicitBarrier, "implicit barrier"),
            Self::Critical => (OpenMp, Metric::OmpCritical, "critical"),
            Self::Lock => (OpenMp, Metric::OmpLockApi, "wrapper"),
            Self::Ordered => (OpenMp, Metric::OmpOrdered, "ordered"),
            Self::Taskwait => (OpenMp, Metric::OmpTaskwait, "taskwait"),
            Self::Thread => (Measurement, Metric::Computation, "artificial"),
            Self::CudaLaunch => (Cuda, Metric::CudaLaunches, "wrapper"),
            Self::CudaCopy => (Cuda, Metric::CudaCopies, "wrapper"),
            Self::CudaSync => (Cuda, Metric::CudaSynchronization, "wrapper"),
            Self::CudaMemory => (Cuda, Metric::CudaMemory, "wrapper"),
            Self::CudaSetup => (Cuda, Metric::CudaSetup, "wrapper"),
            Self::OpenClLaunch => (OpenCl, Metric::OpenClLaunches, "wrapper"),
            Self::OpenClCopy => (OpenCl, Metric::OpenClCopies, "wrapper"),
            Self::OpenClSync => (OpenCl, Metric::OpenClSynchronization, "wrapper"),
            Self::OpenClMemory => (OpenCl, Metric::OpenClMemory, "wrapper"),
            Self::OpenClSetup => (OpenCl, Metric::OpenClSetup, "wrapper"),
        };
        CallClassRow { paradigm, metric, role }
    }

    #[inline]
    pub const fn paradigm(self) -> Paradigm {
        self.row().paradigm
    }

    /// The class of the time inside such a call.
    #[inline]
    pub const fn time_class(self) -> TimeClass {
        self.paradigm().time_class()
    }

    /// The metric that gets the time inside such a call.
    pub const fn metric(self) -> Metric {
        self.row().metric
    }

    /// The role that Score-P gives the region of such a call, and that Cube's tools go by.
    pub const fn role(self) -> &'static str {
        self.row().role
    }

    /// The metric for the part of an OpenMP construct's time that was spent waiting for another thread, if the recorder
    /// measures that. Waiting in MPI comes from the replay instead: see [`crate::WaitState`].
    pub const fn waiting_metric(self) -> Option<Metric> {
        match self {
            Self::ExplicitBarrier => Some(Metric::OmpExplicitBarrierWait),
            Self::ImplicitBarrier => Some(Metric::OmpImplicitBarrierWait),
            Self::Critical => Some(Metric::OmpCriticalContention),
            Self::Lock => Some(Metric::OmpLockApiContention),
            _ => None,
        }
    }

    /// Whether such a call gives a device work to do.
    pub const fn submits_device_work(self) -> bool {
        matches!(self, Self::CudaLaunch | Self::CudaCopy | Self::OpenClLaunch | Self::OpenClCopy)
    }

    /// Whether such a call may wait for kernels to end.
    pub const fn may_wait_for_device(self) -> bool {
        matches!(self, Self::CudaSync | Self::CudaCopy | Self::CudaMemory | Self::OpenClSync | Self::OpenClCopy)
    }

    /// Whether it is a region that the program itself begins and ends.
    #[inline]
    pub const fn is_marked(self) -> bool {
        matches!(self, Self::Region | Self::Stopped)
    }

    /// Whether the program's own code runs inside it, so that other call paths hang under it.
    #[inline]
    pub const fn is_container(self) -> bool {
        self.is_marked() || matches!(self, Self::Function | Self::Body | Self::Task | Self::Thread)
    }
}

// The metric tree and the time classes are two views of the same time, so a mistake in these tables would make a
// profile contradict its own time slices. They are checked against each other at compile time.
const _: () = {
    let mut has_calls = [false; TimeClass::COUNT];
    let mut index = 0;
    while index < CallClass::COUNT {
        let class = CallClass::ALL[index];
        let (mut totals, mut is_within) = (class.time_class().metrics(), class.is_container());
        while let [total, others @ ..] = totals {
            is_within |= class.metric().is_within(*total);
            totals = others;
        }
        assert!(is_within, "a call's metric must lie within a metric of its paradigm's time class");
        has_calls[class.time_class() as usize] = true;
        index += 1;
    }
    let mut index = 0;
    while index < TimeClass::COUNT {
        let class = TimeClass::ALL[index];
        let needs_no_call =
            !class.is_recorded() || matches!(class, TimeClass::ThreadWait | TimeClass::Overhead | TimeClass::Stopped);
        assert!(has_calls[index] || needs_no_call, "a time class needs a paradigm and a class of calls that feed it");
        index += 1;
    }
};
