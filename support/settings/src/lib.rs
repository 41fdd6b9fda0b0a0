//! Every setting of popmeter, declared once.
//!
//! A setting is an environment variable `POPMETER_*`, and also a flag of `popmeter run`. To add one, add a row to the
//! `settings!` list below. That list yields both the typed [`Settings`] and the [`DECLARATIONS`], from which come the
//! environment parser, the flags and the output of `popmeter settings`.
//!
//! `value` has the parsers for the kinds of value, and `filter` reads the file that `POPMETER_FILTER` names.
#![forbid(unsafe_code)]

mod filter;
mod value;

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

pub use filter::{Filter, FilterSubject};
pub use value::SampleRate;

/// The prefix of all of popmeter's environment variables.
pub const PREFIX: &str = "POPMETER_";

/// The description of one setting.
#[derive(Debug)]
pub struct Declaration {
    /// The name of the environment variable.
    pub variable: &'static str,
    /// The default value, as a user would write it.
    pub default: &'static str,
    /// What stands for the value in help texts, such as `SIZE`.
    pub placeholder: &'static str,
    /// A phrase that says which values are valid.
    pub accepts: &'static str,
    /// The help text.
    pub meaning: &'static str,
    /// Parses a value into this setting's field, or returns `None` if it is not valid.
    assign: fn(&mut Settings, &OsStr) -> Option<()>,
}

/// Declares [`Settings`] and [`DECLARATIONS`]. A row is `field: Type = (variable, kind, default, help text);`, where
/// the kind is one of the constants in `value`.
macro_rules! settings {
    ($($field:ident: $type:ty = ($variable:literal, $kind:ident, $default:literal, $meaning:literal);)*) => {
        /// The value of every setting.
        #[derive(Clone, Debug, PartialEq)]
        pub struct Settings {
            $(#[doc = $meaning] pub $field: $type,)*
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($field: (value::$kind.parse)($default.as_ref()).expect("every default parses"),)* }
            }
        }

        /// Every setting, in the order of the manual.
        pub static DECLARATIONS: &[Declaration] = &[$(Declaration {
            variable: $variable,
            default: $default,
            placeholder: value::$kind.placeholder,
            accepts: value::$kind.accepts,
            meaning: $meaning,
            assign: |settings, text| (value::$kind.parse)(text).map(|value| settings.$field = value),
        },)*];
    };
}

settings! {
    output: Option<PathBuf> = ("POPMETER_OUTPUT", DIRECTORY, "",
        "Where to write the profile, the summary and the trace. If unset, a new directory in the working directory, named \
         after the program, ranks x threads and the time. If it already holds a result, such a directory inside it.");
    summary: bool = ("POPMETER_SUMMARY", SWITCH, "on",
        "Print the summary on rank 0's standard error.");
    min_runtime: Option<Duration> = ("POPMETER_MIN_RUNTIME", PERIOD, "off",
        "The shortest run that is worth a result. A shorter one leaves no files and prints no summary.");
    start: bool = ("POPMETER_START", SWITCH, "on",
        "If off, reports leave out all until the program calls popmeter_start, MPI_Pcontrol(1) or omp_control_tool.");
    sample: SampleRate = ("POPMETER_SAMPLE", RATE, "auto",
        "How often to sample each thread's stack, per second of its CPU time; auto is 100, unless that could \
         interrupt system calls.");
    threads: Option<bool> = ("POPMETER_OTHER_THREADS", SWITCH_OR_AUTO, "auto",
        "Sample threads outside OpenMP, and count those that work in the efficiencies. If on, a program that has only \
         such threads is measured too.");
    counters: Vec<String> = ("POPMETER_COUNTERS", EVENTS, "auto",
        "Events to count in useful time: auto (instructions and cycles), the sets flops and memory, perf's names and \
         raw codes, and PAPI's presets and native names. With off, the node's energy and memory traffic are not read either.");
    io: bool = ("POPMETER_IO", SWITCH, "on",
        "Measure POSIX and stdio calls on files. If off, their time counts as useful.");
    gpu: Option<bool> = ("POPMETER_GPU", SWITCH_OR_AUTO, "auto",
        "Measure CUDA and OpenCL. auto prepares for CUDA only on a node that has NVIDIA's driver. If off, waiting for a \
         GPU counts as useful.");
    cupti: Option<PathBuf> = ("POPMETER_CUPTI", FILE, "",
        "NVIDIA's libcupti.so, through which CUDA is measured. If unset, it is looked for beside the program's CUDA \
         runtime, on the loader's path, and in the CUDA toolkit.");
    filter: Option<PathBuf> = ("POPMETER_FILTER", FILE, "",
        "A file in Score-P's filter syntax that says which instrumented functions and marked regions to leave out.");
    mute: bool = ("POPMETER_MUTE", SWITCH, "on",
        "Stop timing instrumented functions that turn out to be tiny and very frequent.");
    overhead: Option<u32> = ("POPMETER_OVERHEAD", SHARE, "3%",
        "The share of a thread's time that timing locks, tasks and buffered I/O may take, and also finding new call \
         paths. Beyond it, only some of those calls are timed, and new paths are pooled.");
    replay: bool = ("POPMETER_REPLAY", SWITCH, "on",
        "Log events, and replay them at the end to find wait states, their causes, Serialisation and Transfer.");
    memory: u64 = ("POPMETER_MEMORY", SIZE, "32MiB",
        "Memory for each rank's event log. A log that needs more keeps windows of the run, for estimates.");
    disk: Option<u64> = ("POPMETER_DISK", SIZE_OR_AUTO, "auto",
        "Disk space for each rank: a quarter for its log beyond its memory, and the rest for the replay. auto is none, \
         or 4GiB if POPMETER_SPILL is set.");
    spill: Option<PathBuf> = ("POPMETER_SPILL", DIRECTORY, "",
        "Where to spill. If unset, the first of TMPDIR, /tmp and /var/tmp that is on a local disk.");
    replay_time: Option<Duration> = ("POPMETER_REPLAY_TIME", LIMIT, "auto",
        "How long the replay may take; auto lets the end of a run take 1% of it, but 2 s at least and 20 s at most.");
    trace: Option<bool> = ("POPMETER_TRACE", SWITCH_OR_AUTO, "auto",
        "Keep a trace for popmeter whatif and timeline. auto keeps at most 32 MB for the whole job, and on all that was \
         logged. It needs the replay.");
    rendezvous: u64 = ("POPMETER_RENDEZVOUS", SIZE, "32KiB",
        "The size from which a standard send waits for its receive on the ideal network.");
    path_memory: u64 = ("POPMETER_PATH_MEMORY", SIZE, "16MiB",
        "Memory for each rank's call tree. Call paths that no longer fit are pooled, and totals are kept.");
    check_paths: bool = ("POPMETER_CHECK_PATHS", SWITCH, "off",
        "Compare the cached call path of every call with a fresh unwind, and report the differences. Slow.");
    portable: bool = ("POPMETER_PORTABLE", SWITCH, "off",
        "Use the system's clock and the C runtime's unwinder in place of the processor's own. Slow, and takes no samples.");
    start_warning: Option<Duration> = ("POPMETER_START_WARNING", PERIOD, "30s",
        "How long MPI_Init waits for the other ranks before it prints the likely cause.");
    snapshot: Option<Duration> = ("POPMETER_SNAPSHOT", PERIOD, "10min",
        "How often each rank saves its state, in case the run is killed or hangs. A complete run removes these pieces.");
    communicate: bool = ("POPMETER_COMMUNICATE", SWITCH, "on",
        "If off, popmeter sends no message: each rank saves a piece, and report puts them together. There is no replay.");
}

impl Declaration {
    /// The name of the setting's flag of `popmeter run`, without the leading dashes.
    pub fn flag(&self) -> String {
        self.variable[PREFIX.len()..].to_ascii_lowercase().replace('_', "-")
    }
}

/// An environment variable that cannot be used. Its text says what is wrong and what would be right. The caller adds
/// what happens next, since the command stops where the library carries on.
#[derive(Debug)]
pub enum SettingProblem {
    BadValue { setting: &'static Declaration, value: String },
    UnknownName { name: String, nearest: &'static Declaration },
}

impl fmt::Display for SettingProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BadValue { setting, value } => {
                write!(f, "{} is {value:?}, but it takes {}.", setting.variable, setting.accepts)
            }
            Self::UnknownName { name, nearest } => {
                write!(f, "{} is not a setting; the nearest name is {}.", name.escape_debug(), nearest.variable)
            }
        }
    }
}

impl SettingProblem {
    /// A sentence that says what becomes of the variable if the job runs regardless.
    pub fn fallback(&self) -> String {
        match self {
            Self::BadValue { setting, .. } => format!("The job runs with the default, {}.", setting.default),
            Self::UnknownName { .. } => "It is ignored.".to_owned(),
        }
    }
}

impl Settings {
    /// Reads the `POPMETER_*` variables among `variables`. One that is empty or unusable leaves its default in place.
    pub fn read(variables: impl IntoIterator<Item = (OsString, OsString)>) -> (Self, Vec<SettingProblem>) {
        let mut settings = Self::default();
        let mut problems = Vec::new();
        for (name, value) in variables {
            let name = name.to_string_lossy();
            if !name.starts_with(PREFIX) {
                continue;
            }
            match DECLARATIONS.iter().find(|setting| setting.variable == name) {
                None => problems.push(SettingProblem::UnknownName { nearest: nearest(&name), name: name.into_owned() }),
                Some(_) if value.to_string_lossy().trim().is_empty() => {}
                Some(setting) => {
                    if (setting.assign)(&mut settings, &value).is_none() {
                        problems
                            .push(SettingProblem::BadValue { setting, value: value.to_string_lossy().into_owned() });
                    }
                }
            }
        }
        (settings, problems)
    }
}

/// Whether the launcher's environment variables say that this process is rank 0, or there is no launcher. This works
/// before `MPI_Init`, and lets a job print a message only once.
pub fn is_first_rank() -> bool {
    let rank = ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"].into_iter().find_map(std::env::var_os);
    rank.is_none_or(|rank| rank == "0")
}

/// Whether the launcher's environment variables say that this process is the first on its node, or say nothing of that.
pub fn is_first_on_node() -> bool {
    // Slurm's comes last, since a launcher that Slurm has started passes its own on to all of its ranks.
    let names = [
        "OMPI_COMM_WORLD_LOCAL_RANK",
        "MPI_LOCALRANKID",
        "MV2_COMM_WORLD_LOCAL_RANK",
        "PALS_LOCAL_RANKID",
        "SLURM_LOCALID",
    ];
    names.into_iter().find_map(std::env::var_os).is_none_or(|rank| rank == "0")
}

/// The setting whose name is most like the unknown `name`.
fn nearest(name: &str) -> &'static Declaration {
    let name = name.to_ascii_uppercase();
    // A difference in length counts half, so that POPMETER_OUTPUT_DIRECTORY and POPMETER_OUT both find POPMETER_OUTPUT.
    let distance = |setting: &&Declaration| {
        2 * strsim::damerau_levenshtein(&name, setting.variable) - name.chars().count().abs_diff(setting.variable.len())
    };
    DECLARATIONS.iter().min_by_key(distance).expect("there are settings")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> (Settings, Vec<String>) {
        let (settings, problems) = Settings::read(variables.iter().map(|&(name, value)| (name.into(), value.into())));
        (settings, problems.iter().map(SettingProblem::to_string).collect())
    }

    #[test]
    fn values_replace_defaults() {
        let (settings, problems) = read(&[("POPMETER_CHECK_PATHS", "YES"), ("POPMETER_SUMMARY", ""), ("HOME", "/")]);
        assert_eq!(settings, Settings { check_paths: true, ..Settings::default() });
        assert!(problems.is_empty());
    }

    #[test]
    fn a_bad_value_keeps_the_default_and_lists_what_is_accepted() {
        let (settings, problems) = read(&[("POPMETER_MEMORY", "lots")]);
        assert_eq!(settings, Settings::default());
        assert_eq!(problems, [r#"POPMETER_MEMORY is "lots", but it takes a size such as 512K, 64MiB or 1.5GB."#]);
    }

    #[test]
    fn an_unknown_name_gets_the_nearest_one() {
        for name in ["POPMETER_OUTPTU", "POPMETER_OUT", "POPMETER_output", "POPMETER_OUTPUT_DIRECTORY"] {
            let (_, problems) = read(&[(name, "x")]);
            assert_eq!(problems, [format!("{name} is not a setting; the nearest name is POPMETER_OUTPUT.")]);
        }
    }
}
