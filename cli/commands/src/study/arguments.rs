//! The options of `popmeter study`.

use std::num::NonZeroU32;
use std::path::PathBuf;

use super::presets;
use crate::common::launch::flags::SettingFlags;
use crate::common::scaling_table::{ScalingOptions, TableFormat};

/// The variable of the `--output` setting, which is also the id of that flag in clap.
pub const OUTPUT: &str = "POPMETER_OUTPUT";

const EXAMPLES: &str = "\
In COMMAND and in a multi-run file's values, {ranks}, {threads}, {cores} and {repeat} stand for each
run's own. Without {ranks}, the -n of mpirun, mpiexec, srun or aprun is set.

Examples:
  popmeter study --ranks 4,16,64 --repeat 3 mpirun ./app
  popmeter study --ranks 2,4 --threads 1,8 srun -n {ranks} -c {threads} ./app
  popmeter study --ranks 1,8 --weak mpirun ./app input.{ranks}
  popmeter study --config runs.cfg --dry-run mpirun -n 8 ./app
  popmeter study --resume DIR";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg(OUTPUT, |output| output.help_heading(None).help(
    "The study's directory [default: popmeter_study_TIME]. If it holds the same study, that is continued"
)))]
pub struct StudyArgs {
    /// The numbers of ranks
    #[arg(short = 'n', long, value_name = "N,N...", value_delimiter = ',', value_parser = number)]
    pub ranks: Vec<NonZeroU32>,
    /// The numbers of threads in a rank, each with every number of ranks; sets OMP_NUM_THREADS
    #[arg(short, long, value_name = "N,N...", value_delimiter = ',', value_parser = number)]
    pub threads: Vec<NonZeroU32>,
    /// How often to make each run [default: 1]
    #[arg(short = 'R', long, alias = "repeats", value_name = "N", value_parser = number)]
    pub repeat: Option<NonZeroU32>,
    /// A multi-run file in Scalasca's syntax, with the configurations to run at each size
    #[arg(short = 'M', long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// A built-in multi-run file
    #[arg(short = 'P', long, value_name = "NAME", value_parser = presets::names())]
    pub preset: Option<String>,
    /// Show the presets
    #[arg(short = 'L', long, exclusive = true)]
    pub list_presets: bool,
    /// Print the runs that would be made, and make none
    #[arg(long)]
    pub dry_run: bool,
    /// Make the runs that this study lacks; a larger --repeat adds more
    #[arg(long, value_name = "DIR", conflicts_with_all = ["ranks", "threads", "config", "preset", "command"])]
    pub resume: Option<PathBuf>,
    /// The launcher and the program, with their arguments
    #[arg(required_unless_present_any = ["resume", "list_presets"], trailing_var_arg = true)]
    pub command: Vec<String>,
    #[command(flatten)]
    pub table: ScalingOptions,
    #[command(flatten)]
    pub format: TableFormat,
    #[command(flatten, next_help_heading = "Settings for every run")]
    pub flags: SettingFlags,
}

fn number(text: &str) -> Result<NonZeroU32, &'static str> {
    text.trim().parse().map_err(|_| "it is not a whole number from 1 up")
}
