//! Paradigms, as Score-P calls them: the programming models and other sources that the regions of a profile come from.

declare_enum! {
    pub enum Paradigm {
        Mpi,
        OpenMp,
        /// POSIX and stdio calls on files.
        Io,
        /// The program's functions, whether they were found on the stack or instrumented by the compiler.
        Function,
        /// Regions that the program marks through `popmeter.h`, `popmeter.f90` or `MPI_Pcontrol`.
        User,
        /// Regions that popmeter adds and that are no part of the program, such as `[start-up]`.
        Measurement,
        Cuda,
        OpenCl,
    }
}

/// One row of the table in [`Paradigm::row`].
struct ParadigmRow {
    name: &'static str,
    module: &'static str,
}

impl Paradigm {
    const fn row(self) -> ParadigmRow {
        let (name, module) = match self {
            Self::Mpi => ("mpi", "MPI"),
            Self::OpenMp => ("openmp", "OpenMP"),
            Self::Io => ("io", "POSIX"),
            Self::Function => ("sampling", ""),
            Self::User => ("user", ""),
            Self::Measurement => ("measurement", ""),
            Self::Cuda => ("cuda", "CUDA"),
            Self::OpenCl => ("opencl", "OpenCL"),
        };
        ParadigmRow { name, module }
    }

    /// Score-P's name for it, which a profile stores with each region.
    pub const fn name(self) -> &'static str {
        self.row().name
    }

    /// `None` for a paradigm that only other tools measure, such as `shmem`.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|paradigm| paradigm.name() == name)
    }

    /// What a profile gives in place of a source file for this paradigm's calls.
    pub const fn module(self) -> &'static str {
        self.row().module
    }
}
