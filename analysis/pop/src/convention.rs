//! The names of what popmeter's profiles hold beyond Cube's own conventions: artificial regions, hardware events, extra
//! files in the archive, and attributes. Released profiles depend on these names, so no value here may change.
//!
//! The *measured window* is the part of a run that a report covers by default: for an MPI program, from the end of
//! `MPI_Init` to `MPI_Finalize`. The names of metrics are in [`popmeter_metrics::Metric`].

use popmeter_cube::Anchor;

/// Whether the profile was measured by popmeter, and not by Score-P or Scalasca.
pub fn is_own(anchor: &Anchor) -> bool {
    anchor.attributes.contains_key(attribute::FORMAT)
}

/// The values of the attributes whose keys start with `prefix`, in the order of their keys.
pub(crate) fn attribute_texts<'a>(anchor: &'a Anchor, prefix: &'a str) -> impl Iterator<Item = String> + 'a {
    anchor.attributes.iter().filter(move |(key, _)| key.starts_with(prefix)).map(|(_, text)| text.clone())
}

/// The name of the Cube profile in a run's output directory.
pub const PROFILE_FILE: &str = "profile.cubex";
/// The name of the report, as JSON, in a run's output directory.
pub const SUMMARY_FILE: &str = "summary.json";

/// The artificial region that holds all call paths from before the measured window.
pub const START_UP: &str = "[start-up]";
/// The artificial region that holds all that the program did while it had the measurement stopped.
pub const MEASUREMENT_OFF: &str = "[measurement off]";
/// The artificial region for computation that no sample has hit. Such time is taken to lie somewhere below the
/// region's parent.
pub const UNSAMPLED: &str = "[unsampled computation]";
/// The artificial region for the time that its parent has spent in a call that blocks, such as a sleep or a join.
pub const BLOCKED: &str = "[blocked]";
/// The start of the name of an artificial region for the time that its parent has waited for one kernel. The kernel's name
/// and a closing bracket follow.
pub const WAITING_FOR: &str = "[waiting for ";
/// The library of the functions that a JIT compiler has generated.
pub const GENERATED_CODE: &str = "[generated code]";

/// The metric names of the hardware events that reports interpret. All events are counted in useful time only.
pub mod counter {
    pub const INSTRUCTIONS: &str = "PAPI_TOT_INS";
    pub const CYCLES: &str = "PAPI_TOT_CYC";
    /// Cycles in which the core was stalled on any resource.
    pub const STALLS: &str = "PAPI_RES_STL";
    /// Cycles in which nothing was executed while a load was under way.
    pub const MEMORY_STALLS: &str = "memory_stall_cycles";
    /// Misses in the last-level cache. Each stands for a line of 64 bytes from memory.
    pub const CACHE_MISSES: &str = "cache_misses";
    pub const FLOPS: &str = "PAPI_FP_OPS";
    /// The events that count floating-point instructions, each with the number of operations in one such instruction. A
    /// fused multiply-add counts as two instructions.
    pub const ARITHMETIC: [(&str, u32); 5] =
        [("fp_scalar", 1), ("fp_vector_2", 2), ("fp_vector_4", 4), ("fp_vector_8", 8), ("fp_vector_16", 16)];
    /// The start of the description of each event's metric. Users choose the events, so a reader of the profile
    /// recognises them by this and not by their names.
    pub const DESCRIPTION: &str = "Counted in useful time: ";
}

/// The file in the `.cubex` archive that holds the time slices. It has a line for each slice and each time class with
/// time in that slice: the slice's number, the class's key, and the nanoseconds of each location.
pub const SLICES_MEMBER: &str = "popmeter.slices.csv";
pub const SLICES_HEADER: &str = "slice,class,nanoseconds of each location\n";

/// The file in the archive that holds a [`crate::ReplayRecord`].
pub const REPLAY_MEMBER: &str = "popmeter.replay.json";
/// The file in the archive with a line for each pair of ranks in which one has sent to or waited for the other.
pub const PAIRS_MEMBER: &str = "popmeter.pairs.csv";
pub const PAIRS_HEADER: &str = "rank,partner,messages_sent,bytes_sent,seconds_waited\n";

/// The file in the archive that holds a [`crate::LineTable`].
pub const LINES_MEMBER: &str = "popmeter.lines.json";

/// The keys of the profile's top-level attributes.
pub mod attribute {
    /// Holds the version of these conventions, [`super::FORMAT`]. Only popmeter's profiles have it.
    pub const FORMAT: &str = "popmeter.format";
    /// Present if the profile lacks some of the job's processes.
    pub const INCOMPLETE: &str = "popmeter.incomplete";
    /// Present if the program may have had OpenMP threads that are not in the profile.
    pub const UNMEASURED_THREADS: &str = "popmeter.unmeasured_threads";
    /// Present if the program has had work on a GPU that is not in the profile.
    pub const UNMEASURED_GPU: &str = "popmeter.unmeasured_gpu";
    /// If the busy time of a device that ranks share is an estimate: its largest standard deviation, in seconds.
    pub const SHARED_DEVICE_ERROR: &str = "popmeter.shared_device_error";
    /// Present if the metric `OmpLongestComputation` is incomplete, because teams were nested or a parallel region had
    /// not ended.
    pub const LONGEST_UNKNOWN: &str = "popmeter.longest_unknown";
    /// Present if each function's region names its library, so that a function without one lies in the executable.
    pub const LIBRARIES: &str = "popmeter.libraries";
    /// The prefix of the keys of the run's notes. A number follows it, which keeps the notes in order.
    pub const NOTE: &str = "popmeter.note.";
    /// The prefix of the keys of warnings, which are numbered like the notes. A warning says that the figures may
    /// mislead.
    pub const WARNING: &str = "popmeter.warning.";
    /// Present if the profile is a *cut*: `popmeter cut` has taken call paths out of it.
    pub const PARTIAL: &str = "popmeter.partial";
    /// Present in a cut that neither begins nor ends at a sampled function, so that its totals are exact.
    pub const EXACT_CUT: &str = "popmeter.exact_cut";
    /// Present if `popmeter cut --prune` has given the values of some call paths to their callers.
    pub const PRUNED: &str = "popmeter.pruned";
    /// Present in a cut that has code inside a parallel region, without that region's own time.
    pub const CUT_INSIDE_REGION: &str = "popmeter.cut_inside_region";
    /// Present in a cut that has a parallel region, but not all that is inside it.
    pub const CUT_PART_OF_REGION: &str = "popmeter.cut_part_of_region";
    /// In a profile made from others, such as a mean or a cut: the rank that has waited longest for a core in any of
    /// them, then a space, then that wait as a share of its run.
    pub const CROWDING: &str = "popmeter.crowding";
    /// In a mean of runs: the seconds that each run's own busiest rank has spent outside MPI, averaged over the runs.
    pub const BUSIEST_OF_RUNS: &str = "popmeter.busiest_of_runs";
    /// The prefix of a key that ends in an executable's name. The value is the ranks that ran it, as a
    /// [`crate::RankSet`] prints them.
    pub const EXECUTABLE: &str = "popmeter.executable.";
    /// The CPU seconds that all threads together have spent taking samples.
    pub const SAMPLING_SECONDS: &str = "popmeter.sampling_seconds";
    /// The seconds that all threads together have spent reading hardware counters.
    pub const COUNTER_SECONDS: &str = "popmeter.counter_seconds";
    /// The CPU seconds of the samples that have interrupted popmeter's own code. It is absent if those were too few.
    pub const OWN_CODE_SECONDS: &str = "popmeter.own_code_seconds";
    /// How many calls and tasks were counted but not timed, since they were too frequent. It is absent if there were none.
    pub const UNTIMED_CALLS: &str = "popmeter.untimed_calls";
    /// The seconds that those calls have got from samples, and one standard deviation of that.
    pub const UNTIMED_SECONDS: &str = "popmeter.untimed_seconds";
    pub const UNTIMED_ERROR: &str = "popmeter.untimed_error";
    /// The nodes' energy and memory traffic, as a [`crate::NodeRecord`] in JSON.
    pub const NODES: &str = "popmeter.nodes";
    /// The width of a time slice, in nanoseconds.
    pub const SLICE_NANOS: &str = "popmeter.slice_nanoseconds";
    /// Present if the counters were not read at samples, so that counts were spread over functions in proportion to
    /// their time.
    pub const COUNTS_BY_TIME: &str = "popmeter.counts_by_time";
    /// What measuring an empty call has cost when it was timed at the start of the run.
    pub const NANOS_PER_CALL: &str = "popmeter.nanoseconds_per_call";
    /// How long it has taken to merge the ranks' recordings into this profile.
    pub const REDUCTION_SECONDS: &str = "popmeter.reduction_seconds";
}

/// The keys of the attributes that say how the run was set up. Each holds a text for people, and is absent if that is
/// not known. All but the binding and the GPUs are those of rank 0.
pub mod setup {
    /// The start of all these keys.
    pub const PREFIX: &str = "popmeter.setup.";
    /// The command line, quoted for a shell. If it is too long, it ends with the comment `# and more`.
    pub const COMMAND: &str = "popmeter.setup.command";
    /// When the process started, in UTC, as in `2026-01-31T23:59:59Z`.
    pub const START: &str = "popmeter.setup.start";
    /// The MPI library's name and version, as in `Open MPI v4.1.4`.
    pub const MPI: &str = "popmeter.setup.mpi";
    /// The file names of the OpenMP runtimes that were loaded, as in `libgomp.so.1`, with commas between them.
    pub const OPENMP: &str = "popmeter.setup.openmp";
    /// The model of the processor.
    pub const PROCESSOR: &str = "popmeter.setup.processor";
    /// The models of the GPUs of all ranks, with commas between them.
    pub const GPU: &str = "popmeter.setup.gpu";
    /// The number of logical CPUs of the node.
    pub const CPUS: &str = "popmeter.setup.cpus";
    /// The width in bits of the processor's widest floating-point vectors.
    pub const VECTOR_BITS: &str = "popmeter.setup.vector_bits";
    /// The prefix of a key that ends in the name of one of the [`VARIABLES`], and holds its value.
    pub const VARIABLE: &str = "popmeter.setup.variable.";
    /// The only environment variables that a profile holds.
    pub const VARIABLES: [&str; 5] =
        ["OMP_NUM_THREADS", "OMP_PROC_BIND", "OMP_PLACES", "OMP_SCHEDULE", "OMP_WAIT_POLICY"];
    /// The prefix of a key that ends in a rank below [`BINDING_RANKS`]. The value has the logical CPUs that the master
    /// and each worker may use, in the order of the threads, as in `0; 2-3 (2 threads); unknown`.
    pub const BINDING: &str = "popmeter.setup.binding.";
    pub const BINDING_RANKS: u32 = 8;
}

/// The version of these conventions.
pub const FORMAT: u32 = 1;

/// A text that tells a profile of popmeter's from those of other runs, and from any that is made from it. A trace stores this,
/// since it refers to its profile's call paths by their numbers.
pub fn identity(anchor: &Anchor) -> String {
    let [start, seconds] =
        [setup::START, attribute::REDUCTION_SECONDS].map(|key| anchor.attributes.get(key).map_or("", String::as_str));
    format!("{start} {seconds} {} {}", anchor.cnodes.len(), anchor.locations.len())
}
