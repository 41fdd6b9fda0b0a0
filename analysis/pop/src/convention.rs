//! What popmeter's profiles hold beyond Cube's own conventions. Released profiles depend on these names.

use popmeter_cube::Anchor;

/// Whether popmeter has measured the profile.
pub fn is_own(anchor: &Anchor) -> bool {
    anchor.attributes.contains_key(attribute::FORMAT)
}

/// The texts of the attributes whose keys start in this way.
pub(crate) fn attribute_texts<'a>(anchor: &'a Anchor, prefix: &'a str) -> impl Iterator<Item = String> + 'a {
    anchor.attributes.iter().filter(move |(key, _)| key.starts_with(prefix)).map(|(_, text)| text.clone())
}

pub const PROFILE_FILE: &str = "profile.cubex";
pub const SUMMARY_FILE: &str = "summary.json";

/// The region above all that precedes the measured window.
pub const START_UP: &str = "[start-up]";
/// The region above all that the program did while it had the measurement stopped.
pub const MEASUREMENT_OFF: &str = "[measurement off]";
/// The region of computation that is known only to lie somewhere below its parent.
pub const UNSAMPLED: &str = "[unsampled computation]";

/// Events that are counted in useful time.
pub mod counter {
    pub const INSTRUCTIONS: &str = "PAPI_TOT_INS";
    pub const CYCLES: &str = "PAPI_TOT_CYC";
    pub const STALLS: &str = "PAPI_RES_STL";
    /// Cycles in which nothing ran while a load was under way.
    pub const MEMORY_STALLS: &str = "memory_stall_cycles";
    /// Of the last level. Each stands for a line of 64 bytes.
    pub const CACHE_MISSES: &str = "cache_misses";
    pub const FLOPS: &str = "PAPI_FP_OPS";
    /// Floating-point instructions, by the operations in each. A fused multiply-add counts as two instructions.
    pub const ARITHMETIC: [(&str, u32); 5] =
        [("fp_scalar", 1), ("fp_vector_2", 2), ("fp_vector_4", 4), ("fp_vector_8", 8), ("fp_vector_16", 16)];
    /// How the description of each event's metric starts.
    pub const DESCRIPTION: &str = "Counted in useful time: ";

    // Superseded by `popmeter_metrics::Metric`.
    pub const COVERED_TIME: &str = "popmeter_counted_time";
    pub const ESTIMATED_TIME: &str = "popmeter_estimated_time";
}

/// An extra member with a line for each slice of the run and each class that has time in it: the slice's number, the
/// class, and the nanoseconds of each location.
pub const SLICES_MEMBER: &str = "popmeter.slices.csv";
pub const SLICES_HEADER: &str = "slice,class,nanoseconds of each location\n";

/// Extra members of the archive: a [`crate::ReplayRecord`], and a line for each pair of ranks that have had dealings.
pub const REPLAY_MEMBER: &str = "popmeter.replay.json";
pub const PAIRS_MEMBER: &str = "popmeter.pairs.csv";
pub const PAIRS_HEADER: &str = "rank,partner,messages_sent,bytes_sent,seconds_waited\n";

/// Top-level attributes.
pub mod attribute {
    /// The version of these conventions.
    pub const FORMAT: &str = "popmeter.format";
    /// Present if the profile lacks some of the job's processes.
    pub const INCOMPLETE: &str = "popmeter.incomplete";
    /// Present if the program may have had OpenMP threads that are not in the profile.
    pub const UNMEASURED_THREADS: &str = "popmeter.unmeasured_threads";
    /// Present if the longest computation of regions is incomplete: teams were nested, or a region had not ended.
    pub const LONGEST_UNKNOWN: &str = "popmeter.longest_unknown";
    /// Followed by a number that keeps the notes in order.
    pub const NOTE: &str = "popmeter.note.";
    /// The same, for what spoils the figures.
    pub const WARNING: &str = "popmeter.warning.";
    /// Present if call paths have been cut out of the profile.
    pub const PARTIAL: &str = "popmeter.partial";
    /// Present beside that if no cut was at a sampled function, so that the totals are exact.
    pub const EXACT_CUT: &str = "popmeter.exact_cut";
    /// In a profile made from others: the rank that waited longest for a core in any, a space, and that share of its run.
    pub const CROWDING: &str = "popmeter.crowding";
    /// In a mean: the seconds outside MPI of each whole run's own busiest rank, as a mean over the runs.
    pub const BUSIEST_OF_RUNS: &str = "popmeter.busiest_of_runs";
    /// Followed by an executable's name. Holds its ranks, as a [`crate::Ranks`] prints them.
    pub const EXECUTABLE: &str = "popmeter.executable.";
    /// The CPU time of all threads in the sampler.
    pub const SAMPLING_SECONDS: &str = "popmeter.sampling_seconds";
    /// The width of a slice.
    pub const SLICE_NANOS: &str = "popmeter.slice_nanoseconds";
    /// Present if counters were not read at samples, so that functions have their counts only by their time.
    pub const COUNTS_BY_TIME: &str = "popmeter.counts_by_time";
    pub const NANOS_PER_CALL: &str = "popmeter.nanoseconds_per_call";
    pub const REDUCTION_SECONDS: &str = "popmeter.reduction_seconds";
}

pub const FORMAT: u32 = 1;

// The rest of this file is superseded by `Metric`, `Paradigm` and `LocationKind` of `popmeter_metrics`.

pub const ARTIFICIAL_PARADIGM: &str = "measurement";
pub const HELPER_THREAD: &str = "Helper thread";

pub const EMPTY_POLLS_METRIC: &str = "popmeter_empty_polls";
pub const TASK_MANAGEMENT_METRIC: &str = "popmeter_omp_task_management";
pub const LONGEST_COMPUTATION_METRIC: &str = "popmeter_omp_longest_computation";

pub const OTHER_RUNTIME_METRICS: [&str; 6] =
    ["pthread_time", "shmem_time", "cuda_time", "hip_time", "opencl_time", "openacc_time"];

pub const SAMPLES_METRIC: &str = "popmeter_samples";
pub const WAITS_METRIC: &str = "popmeter_waits";
pub const IDEAL_METRICS: [&str; 3] =
    ["popmeter_ideal_time", "popmeter_ideal_time_eager", "popmeter_ideal_time_outside_regions"];

pub mod usage {
    pub const CPU_TIME: &str = "popmeter_cpu_time";
    pub const CORE_WAIT: &str = "popmeter_core_wait";
    pub const SWITCHES: &str = "popmeter_context_switches";
    pub const FORCED_SWITCHES: &str = "popmeter_forced_context_switches";
    pub const PAGE_FAULTS: &str = "popmeter_page_faults";
    pub const CORES: &str = "popmeter_allowed_cores";
    pub const PEAK_MEMORY: &str = "popmeter_peak_memory";
    pub const ALL: [&str; 7] = [CPU_TIME, CORE_WAIT, SWITCHES, FORCED_SWITCHES, PAGE_FAULTS, CORES, PEAK_MEMORY];
}

pub mod io {
    pub const TIME: &str = "io_time";
    pub const BYTES_READ: &str = "io_bytes_read";
    pub const BYTES_WRITTEN: &str = "io_bytes_written";
    pub const OPERATIONS: &str = "popmeter_io_operations";
}
