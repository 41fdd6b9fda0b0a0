//! The kinds of location. A location is Cube's word for one column of a profile: a thread, or a device.

declare_enum! {
    /// A process lists its locations in this order.
    ///
    /// Pieces (the snapshots of a rank on disk) store the variants' names, so none may be renamed.
    #[derive(Default)]
    pub enum LocationKind {
        /// The thread that calls `MPI_Finalize`, or in a snapshot the one that started MPI. Without MPI, the first to
        /// fork an OpenMP team or to mark a region.
        #[default]
        Master,
        /// A thread number in the master's OpenMP teams, whichever threads of the operating system have had it.
        Worker,
        /// A thread outside OpenMP that does a real share of the work, or several that have done so one after another.
        Pool,
        /// Any other thread that has made a measured call or has computed, or a member of such a thread's teams.
        Helper,
        /// One process's work on one accelerator. Other tools have such a location for each stream.
        Device,
    }
}

impl LocationKind {
    /// Whether the locations of this kind count in POP's efficiencies.
    pub const fn counts_in_efficiencies(self) -> bool {
        match self {
            Self::Master | Self::Worker | Self::Pool => true,
            Self::Helper | Self::Device => false,
        }
    }

    /// The name in a profile of the location that has this number, from 1, among those of its kind in a process.
    /// Devices are numbered within their host instead, so a device that ranks share has one name.
    pub fn location_name(self, number: u32) -> String {
        match self {
            Self::Master => "Master thread".to_owned(),
            Self::Worker => format!("OMP thread {number}"),
            Self::Pool => format!("{POOL_NAME} {number}"),
            Self::Helper => format!("{HELPER_NAME} {number}"),
            Self::Device => format!("GPU {}", number - 1),
        }
    }

    /// The kind of a CPU thread in a profile. Cube has no field for that, so some kinds are known by their name.
    pub fn of_thread(name: &str, is_first_in_process: bool) -> Self {
        match is_first_in_process {
            _ if name.starts_with(HELPER_NAME) => Self::Helper,
            _ if name.starts_with(POOL_NAME) => Self::Pool,
            true => Self::Master,
            false => Self::Worker,
        }
    }
}

/// Released profiles depend on these.
const HELPER_NAME: &str = "Helper thread";
const POOL_NAME: &str = "Pool thread";
