//! `popmeter study`: a series of runs, their scaling table, and one profile for each size.
//!
//! A study goes through these files in turn:
//!
//! - `multi_run`, `presets` and `scorep` read the configurations, which are sets of environment variables.
//! - `planning` joins those with the `arguments` into a plan, and `setup` saves that in the study's directory.
//! - `launch` makes the runs that have not finished yet, so the same code starts a study and resumes it.
//! - `results` averages the repeats, merges the configurations and writes the table.
//!
//! The plan and the directory themselves are in `common::study`, since other commands read them.

mod arguments;
mod launch;
mod multi_run;
mod planning;
mod presets;
mod results;
mod run_log;
mod scorep;
mod setup;
mod shell;

use std::path::PathBuf;

use self::arguments::OUTPUT;
pub use self::arguments::StudyArgs;
use self::multi_run::MultiRun;
use crate::common::error::CommandError;
use crate::common::special_files;
use crate::common::study::directory::StudyDirectory;
use crate::common::terminal::{print, say};

fn usage(problem: String) -> CommandError {
    CommandError::new(CommandError::USAGE, format!("{problem} Nothing was started."))
}

/// The configurations of `--preset` and `--config` together.
fn multi_run(arguments: &StudyArgs) -> Result<MultiRun, String> {
    let preset = arguments.preset.as_deref().map(presets::named).unwrap_or_default();
    let Some(path) = &arguments.config else { return Ok(preset) };
    let checked = if special_files::is_unnamed_pipe(path) { Ok(()) } else { special_files::refuse_unless_null(path) };
    let bytes =
        checked.and_then(|()| std::fs::read(path)).map_err(|error| format!("cannot read {path:?}: {error}."))?;
    preset.joined_with(MultiRun::parse(&format!("{path:?}"), &bytes)?)
}

/// The study that the command line describes. `--output` names its directory, and is not passed on to the runs.
fn new_study(arguments: &StudyArgs) -> Result<StudyDirectory, String> {
    let (outputs, flags): (Vec<_>, Vec<_>) = arguments.flags.0.iter().cloned().partition(|(name, _)| name == OUTPUT);
    let output =
        outputs.into_iter().map(|(_, path)| path).chain(std::env::var_os(OUTPUT)).find(|path| !path.is_empty());
    let (plan, notes) = planning::new_plan(arguments, multi_run(arguments)?, flags)?;
    for note in &notes {
        say(note);
    }
    setup::directory_for(plan, output.map(PathBuf::from))
}

/// The study that `--resume` names, with the repeats and the table's options that the command line adds.
fn saved_study(directory: &std::path::Path, arguments: &StudyArgs) -> Result<StudyDirectory, CommandError> {
    if !arguments.flags.0.is_empty() {
        return Err(usage("a resumed study keeps its directory and settings, so give none.".to_owned()));
    }
    let missing = || usage(format!("{directory:?} holds no study. Give the directory that has its study.json."));
    let mut study = StudyDirectory::open(directory)?.ok_or_else(missing)?;
    study.plan.repeats = study.plan.repeats.max(arguments.repeat.map_or(1, u32::from));
    study.plan.table = arguments.table.clone().or(&study.plan.table);
    Ok(study)
}

pub fn study(arguments: StudyArgs) -> Result<(), CommandError> {
    if arguments.list_presets {
        return print(&presets::listing());
    }
    let study = match &arguments.resume {
        Some(directory) => saved_study(directory, &arguments)?,
        None => new_study(&arguments).map_err(usage)?,
    };
    study.plan.check_length().and_then(|()| study.plan.check_work()).map_err(usage)?;
    if arguments.dry_run {
        return print(&launch::dry_run(&study));
    }
    launch::check(&study).map_err(usage)?;
    let _lock = setup::save(&study)?;
    let failed = launch::all(&study)?;
    let combined = results::finish(&study, arguments.format);
    if failed.is_empty() {
        return combined;
    }
    if let Err(error) = combined {
        say(&error.message);
    }
    let all = study.plan.runs().len();
    let resume = setup::resume_line(&study);
    Err(CommandError::new(
        1,
        format!("{} of {all} runs failed: {}. To try those again: {resume}", failed.len(), failed.join(", ")),
    ))
}
