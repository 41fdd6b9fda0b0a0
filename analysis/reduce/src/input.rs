//! What each process hands to the reduction.
//!
//! A piece (the snapshot of one rank on disk) stores [`ProcessInput`] and all that it holds by the names of their
//! fields and variants. A missing field may read as its default, so renaming one would silently drop the data of older
//! pieces. Keep the stored name with `#[serde(rename)]`.

use std::collections::BTreeMap;
use std::time::Duration;

use popmeter_eventlog::RecordedLog;
use popmeter_recording::{Address, Module, ModuleId, NodeId, NodeReadings, Operation, Recording};
use popmeter_replay::Timebase;
use popmeter_symbols::NamedFunction;
use serde::{Deserialize, Serialize};

/// All that one process contributes to the profile, apart from its event log.
#[derive(Clone, Serialize, Deserialize)]
pub struct ProcessInput {
    pub host: String,
    /// The name of the executable.
    pub program: String,
    /// The measurement, or the reason why there is none. The profile is then written without this process.
    pub measurement: Result<ProcessMeasurement, String>,
    /// Sentences for the user about how this process was measured. The profile stores each distinct one once.
    pub notes: Vec<String>,
}

/// A process's recording, with what the interposer knows about it besides.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ProcessMeasurement {
    pub recording: Recording,
    /// `None` in a program without MPI, whose window opens when the process starts.
    pub start_up: Option<StartUp>,
    /// The call that ended the master thread's recording, usually `MPI_Finalize`. The time from there until the last
    /// rank has made that call is added to it.
    pub closing_call: Option<NodeId>,
    /// If the process may have OpenMP threads that are not in the recording, the reason for that.
    pub unmeasured_threads: Option<String>,
    /// The modules that are known to belong to MPI or to popmeter. Their frames are left out of call paths.
    #[serde(rename = "plumbing")]
    pub runtime_modules: Vec<ModuleId>,
    pub grids: Vec<Grid>,
    /// What measuring one call costs, as calibrated at the start of the run.
    pub nanos_per_call: Option<u64>,
    /// Whether POSIX and stdio calls were measured.
    pub has_io: bool,
    /// `None` if the process was measured up to its regular end.
    pub ending: Option<Ending>,
    /// Only rank 0 has this.
    pub setup: Option<RunSetup>,
    /// Reads the node's meters, if this process has them. It is called when all ranks have come to their end.
    #[serde(skip)]
    pub read_node: Option<fn() -> Option<NodeReadings>>,
}

/// How a process was started, and with which libraries on which processor. What is not known is `None`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunSetup {
    /// The command line, as [`crate::shell_command`] gives it.
    pub command: Option<String>,
    /// When the process started, in seconds since 1970.
    pub start: Option<i64>,
    /// The text of `MPI_Get_library_version`.
    pub mpi_version: Option<String>,
    /// The file names of the OpenMP runtimes that are loaded.
    pub openmp_runtimes: Vec<String>,
    pub processor: Option<String>,
    /// The width of the processor's widest floating-point vectors.
    pub vector_bits: Option<u16>,
    /// The number of logical CPUs of the node.
    pub cpus: Option<usize>,
    /// Those of [`popmeter_pop::convention::setup::VARIABLES`] that are set, with their values.
    pub variables: BTreeMap<String, String>,
}

/// How the master thread spent the time before the measured window. All times are nanoseconds.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct StartUp {
    /// The time from the start of the process to the entry into `call`.
    pub computation: u64,
    /// The call that started MPI, such as `MPI_Init`.
    #[serde(deserialize_with = "Operation::stored")]
    pub call: &'static Operation,
    pub in_call: u64,
    /// The time that popmeter took to set itself up after `call` had returned.
    pub overhead: u64,
}

/// A rank's position in a Cartesian communicator. The profile shows these as Cube topologies.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grid {
    /// The world ranks of a few members, which tell this communicator from others of the same shape.
    pub members: Vec<i32>,
    /// For each dimension, its size and whether it is periodic.
    pub dimensions: Vec<(u32, bool)>,
    /// This rank's coordinate in each dimension.
    pub position: Vec<u32>,
}

/// Why a measurement stops before the regular end of the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Ending {
    /// The process called `MPI_Abort`.
    Abort,
    /// The process exited without finalising MPI.
    Exit,
    /// The process got SIGTERM.
    Terminated,
    /// The measurement is a periodic snapshot, and nothing is known of what came after it.
    Snapshot,
    /// The process replaced itself with another program.
    Exec,
    /// popmeter got no more memory and stopped measuring, while the process went on.
    OutOfMemory,
}

/// Which processes take part in a reduction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReductionScope {
    /// All ranks of the job.
    World,
    /// One process of a job that uses MPI sessions without `MPI_Init`, so that the others cannot be reached.
    Fragment,
    /// The only process of a program without MPI.
    Alone,
}

/// For each of some addresses in one module, gives the function there and those inlined into it, outermost first.
///
/// This is [`popmeter_symbols::name_addresses`], except in tests.
pub type Namer = fn(&Module, &[Address]) -> Vec<Vec<NamedFunction>>;

/// A process's event log, with what the replay needs to interpret it. Pieces do not store this.
pub struct ProcessLog {
    pub log: RecordedLog,
    /// A number that is the same for the processes that read the same clock.
    pub clock_domain: u64,
    /// Converts the log's clock ticks to the job's time, which is nanoseconds on rank 0's clock.
    pub timebase: Timebase,
    /// By how many nanoseconds this process's idea of the job's time may be off.
    pub clock_uncertainty: u64,
    /// For how many nanoseconds the window had been open when the recorder started.
    pub lead: u64,
    /// The entry into `MPI_Init` and the return from it, in the job's time.
    pub opening: [u64; 2],
    /// The master thread's empty polls (tests and probes that found nothing) since its last logged call: the call path
    /// of the last one, and the clock ticks of all together.
    pub last_polls: (NodeId, u64),
    /// The message size, in bytes, from which a standard send waits for its receive on the ideal network.
    pub rendezvous: u64,
    /// How long the replay may take. `None` selects the replay's default.
    pub time_limit: Option<Duration>,
    /// How much of the log to keep as a trace, if any. Rank 0's value holds for the job.
    pub trace: Option<TraceExtent>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TraceExtent {
    /// The whole run if that fits a fixed size, and otherwise a sample.
    Bounded,
    All,
}
