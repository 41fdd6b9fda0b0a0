//! The kinds of location. A location is Cube's word for one column of a profile: a thread, or a stream of a device.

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
        /// Any other thread that has made a measured call, or a member of such a thread's teams.
        Helper,
        /// A stream of an accelerator. Only the profiles of other tools have these.
        Device,
    }
}

impl LocationKind {
    /// Whether the locations of this kind count in POP's efficiencies.
    pub const fn counts_in_efficiencies(self) -> bool {
        match self {
            Self::Master | Self::Worker => true,
            Self::Helper | Self::Device => false,
        }
    }

    /// The name in a profile of the location that has this number, from 1, among those of its kind in a process.
    pub fn location_name(self, number: u32) -> String {
        match self {
            Self::Master => "Master thread".to_owned(),
            Self::Worker => format!("OMP thread {number}"),
            Self::Helper => format!("{HELPER_NAME} {number}"),
            Self::Device => format!("Device stream {number}"),
        }
    }

    /// The kind of a CPU thread in a profile. Cube has no field for that, so helpers are known by their name.
    pub fn of_thread(name: &str, is_first_in_process: bool) -> Self {
        match (name.starts_with(HELPER_NAME), is_first_in_process) {
            (true, _) => Self::Helper,
            (false, true) => Self::Master,
            (false, false) => Self::Worker,
        }
    }
}

/// Released profiles depend on this.
const HELPER_NAME: &str = "Helper thread";
