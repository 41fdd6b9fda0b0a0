//! The two families of MPI library that the tests run on.

/// A family of MPI libraries. Debian installs one library of each, with the family's suffix on all its commands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MpiFamily {
    OpenMpi,
    Mpich,
}

impl MpiFamily {
    pub const BOTH: [Self; 2] = [Self::OpenMpi, Self::Mpich];

    /// Returns Debian's name for one of this family's commands, such as `mpicc.mpich`.
    pub fn command(self, name: &str) -> String {
        format!("{name}.{}", self.suffix())
    }

    fn suffix(self) -> &'static str {
        match self {
            Self::OpenMpi => "openmpi",
            Self::Mpich => "mpich",
        }
    }

    /// Returns both families, unless `scripts/matrix` has chosen one.
    pub fn under_test() -> Vec<Self> {
        let Ok(chosen) = std::env::var("MATRIX_MPI") else { return Self::BOTH.into() };
        vec![Self::BOTH.into_iter().find(|mpi| mpi.suffix() == chosen).expect("MATRIX_MPI is openmpi or mpich")]
    }
}
