//! What popmeter's profiles hold beyond Cube's own conventions. Released profiles depend on these names.

pub const PROFILE_FILE: &str = "profile.cubex";
pub const SUMMARY_FILE: &str = "summary.json";

/// The paradigm of regions that are no part of the program.
pub const ARTIFICIAL_PARADIGM: &str = "measurement";
/// The region above all that precedes the measured window.
pub const START_UP: &str = "[start-up]";
/// The region above all that the program did while it had the measurement stopped.
pub const MEASUREMENT_OFF: &str = "[measurement off]";
/// The region of computation that is known only to lie somewhere below its parent.
pub const UNSAMPLED: &str = "[unsampled computation]";

/// How the name of a location starts if it is left out of the efficiencies.
pub const HELPER_THREAD: &str = "Helper thread";

pub const EMPTY_POLLS_METRIC: &str = "popmeter_empty_polls";
pub const TASK_MANAGEMENT_METRIC: &str = "popmeter_omp_task_management";
/// On each outermost parallel region and master: the sum over executions of the most that any thread computed.
pub const LONGEST_COMPUTATION_METRIC: &str = "popmeter_omp_longest_computation";

pub const SAMPLES_METRIC: &str = "popmeter_samples";
pub const WAITS_METRIC: &str = "popmeter_waits";
/// A master's time on an ideal network: with rendezvous sends, with all sends eager, and outside parallel regions only.
pub const IDEAL_METRICS: [&str; 3] =
    ["popmeter_ideal_time", "popmeter_ideal_time_eager", "popmeter_ideal_time_outside_regions"];

/// The metrics of what the operating system has counted.
pub mod usage {
    pub const CPU_TIME: &str = "popmeter_cpu_time";
    pub const CORE_WAIT: &str = "popmeter_core_wait";
    pub const SWITCHES: &str = "popmeter_context_switches";
    pub const FORCED_SWITCHES: &str = "popmeter_forced_context_switches";
    pub const PAGE_FAULTS: &str = "popmeter_page_faults";
    pub const CORES: &str = "popmeter_allowed_cores";
    pub const PEAK_MEMORY: &str = "popmeter_peak_memory";
}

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
    /// The CPU time of all threads in the sampler.
    pub const SAMPLING_SECONDS: &str = "popmeter.sampling_seconds";
    pub const NANOS_PER_CALL: &str = "popmeter.nanoseconds_per_call";
    pub const REDUCTION_SECONDS: &str = "popmeter.reduction_seconds";
}

pub const FORMAT: u32 = 1;
