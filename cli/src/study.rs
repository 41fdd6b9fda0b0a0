//! `popmeter study`: a series of runs, their scaling table, and one profile for each size.

mod archive;
mod launch;
mod multi_run;
mod plan;
mod presets;
mod results;
mod scorep;

use std::num::NonZeroU32;
use std::path::PathBuf;

pub use self::results::profiles_in;
pub use archive::Archive;
use multi_run::MultiRun;
use plan::Plan;

use crate::settings::Flags;
use crate::{Failure, print, say, scaling};

const OUTPUT: &str = "POPMETER_OUTPUT";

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
pub struct Arguments {
    /// The numbers of ranks
    #[arg(short = 'n', long, value_name = "N,N...", value_delimiter = ',', value_parser = number)]
    ranks: Vec<NonZeroU32>,
    /// The numbers of threads in a rank, each with every number of ranks; sets OMP_NUM_THREADS
    #[arg(short, long, value_name = "N,N...", value_delimiter = ',', value_parser = number)]
    threads: Vec<NonZeroU32>,
    /// How often to make each run [default: 1]
    #[arg(short = 'R', long, alias = "repeats", value_name = "N", value_parser = number)]
    repeat: Option<NonZeroU32>,
    /// A multi-run file in Scalasca's syntax, with the configurations to run at each size
    #[arg(short = 'M', long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A built-in multi-run file
    #[arg(short = 'P', long, value_name = "NAME", value_parser = presets::names())]
    preset: Option<String>,
    /// Show the presets
    #[arg(short = 'L', long, exclusive = true)]
    list_presets: bool,
    /// Print the runs that would be made, and make none
    #[arg(long)]
    dry_run: bool,
    /// Make the runs that this study lacks; a larger --repeat adds more
    #[arg(long, value_name = "DIR", conflicts_with_all = ["ranks", "threads", "config", "preset", "command"])]
    resume: Option<PathBuf>,
    /// The launcher and the program, with their arguments
    #[arg(required_unless_present_any = ["resume", "list_presets"], trailing_var_arg = true)]
    command: Vec<String>,
    #[command(flatten)]
    table: scaling::Options,
    #[command(flatten)]
    form: scaling::Form,
    #[command(flatten, next_help_heading = "Settings for every run")]
    flags: Flags,
}

fn number(text: &str) -> Result<NonZeroU32, &'static str> {
    text.trim().parse().map_err(|_| "it is not a whole number from 1 up")
}

fn usage(problem: String) -> Failure {
    Failure::new(Failure::USAGE, format!("{problem} Nothing was started."))
}

fn multi_run(arguments: &Arguments) -> Result<MultiRun, String> {
    let preset = arguments.preset.as_deref().map(presets::named).unwrap_or_default();
    let Some(path) = &arguments.config else { return Ok(preset) };
    let bytes = std::fs::read(path).map_err(|error| format!("cannot read {path:?}: {error}."))?;
    preset.under(MultiRun::parse(&format!("{path:?}"), &bytes)?)
}

fn new_study(arguments: &Arguments) -> Result<Archive, String> {
    let (outputs, flags): (Vec<_>, Vec<_>) = arguments.flags.0.iter().cloned().partition(|(name, _)| name == OUTPUT);
    let output =
        outputs.into_iter().map(|(_, path)| path).chain(std::env::var_os(OUTPUT)).find(|path| !path.is_empty());
    let (plan, notes) = Plan::new(arguments, multi_run(arguments)?, flags)?;
    notes.iter().for_each(|note| say(note));
    Archive::for_plan(plan, output.map(PathBuf::from))
}

fn saved_study(directory: &std::path::Path, arguments: &Arguments) -> Result<Archive, Failure> {
    if !arguments.flags.0.is_empty() {
        return Err(usage("a resumed study keeps its directory and settings, so give none.".to_owned()));
    }
    let missing = || usage(format!("{directory:?} holds no study. Give the directory that has its study.json."));
    let mut archive = Archive::open(directory)?.ok_or_else(missing)?;
    archive.plan.repeats = archive.plan.repeats.max(arguments.repeat.map_or(1, u32::from));
    archive.plan.table = arguments.table.clone().or(&archive.plan.table);
    Ok(archive)
}

pub fn study(arguments: Arguments) -> Result<(), Failure> {
    if arguments.list_presets {
        return print(&presets::listing());
    }
    let archive = match &arguments.resume {
        Some(directory) => saved_study(directory, &arguments)?,
        None => new_study(&arguments).map_err(usage)?,
    };
    archive.plan.check_length().and_then(|()| archive.plan.check_work()).map_err(usage)?;
    if arguments.dry_run {
        return print(&launch::dry_run(&archive));
    }
    launch::check(&archive).map_err(usage)?;
    let _lock = archive.save()?;
    let failed = launch::all(&archive)?;
    let combined = results::finish(&archive, arguments.form);
    if failed.is_empty() {
        return combined;
    }
    combined.unwrap_or_else(|failure| say(&failure.message));
    let (all, resume) = (archive.plan.steps().len(), archive.resume_line());
    Err(Failure::new(
        1,
        format!("{} of {all} runs failed: {}. To try those again: {resume}", failed.len(), failed.join(", ")),
    ))
}
