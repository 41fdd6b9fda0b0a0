//! Paradigms, as Score-P calls them: the programming models and other sources that the regions of a profile come from.

use crate::TimeClass;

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
    }
}

/// One row of the table in [`Paradigm::definition`].
struct Definition {
    name: &'static str,
    module: &'static str,
    time_class: TimeClass,
}

impl Paradigm {
    const fn definition(self) -> Definition {
        let (name, module, time_class) = match self {
            Self::Mpi => ("mpi", "MPI", TimeClass::Mpi),
            Self::OpenMp => ("openmp", "OpenMP", TimeClass::OpenMp),
            Self::Io => ("io", "POSIX", TimeClass::Io),
            Self::Function => ("sampling", "", TimeClass::Useful),
            Self::User => ("user", "", TimeClass::Useful),
            Self::Measurement => ("measurement", "", TimeClass::Useful),
        };
        Definition { name, module, time_class }
    }

    /// Score-P's name for it, which a profile stores with each region.
    pub const fn name(self) -> &'static str {
        self.definition().name
    }

    /// `None` for a paradigm that only other tools measure, such as `cuda`.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|paradigm| paradigm.name() == name)
    }

    /// What a profile gives in place of a source file for this paradigm's calls.
    pub const fn module(self) -> &'static str {
        self.definition().module
    }

    /// The class of the time inside this paradigm's calls.
    pub const fn time_class(self) -> TimeClass {
        self.definition().time_class
    }
}
