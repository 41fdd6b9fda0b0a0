//! The reasons for which the store can refuse a block, as the user reads them.

use std::{fmt, io};

/// Why a block found no room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoreFull {
    /// Both the memory budget and the disk budget are used up.
    Budget,
    /// The user has named no directory to spill to, and no temporary directory is on a local disk.
    NoLocalDisk,
    /// Less than half of the space that was free when the spill file was created would remain.
    LowOnSpace,
    /// The program has closed the spill file's descriptor.
    FileTaken,
    /// The spill file could not be created or written.
    Failed(io::ErrorKind),
}

/// The text completes a sentence such as "the log had no room, as ...", and names the setting that helps.
impl fmt::Display for StoreFull {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const ELSEWHERE: &str = "set POPMETER_SPILL to a directory with room, or raise POPMETER_MEMORY";
        match self {
            Self::Budget => write!(f, "its budget was used up; raise POPMETER_MEMORY or POPMETER_DISK"),
            Self::NoLocalDisk => write!(f, "its memory was used up and there is no local disk; {ELSEWHERE}"),
            Self::LowOnSpace => write!(f, "half of the disk's free space had gone; {ELSEWHERE}"),
            Self::FileTaken => write!(f, "the program closed its file; raise POPMETER_MEMORY"),
            Self::Failed(error) => write!(f, "it could not be spilled ({error}); {ELSEWHERE}"),
        }
    }
}
