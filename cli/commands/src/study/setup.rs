//! Chooses the directory of a study, locks it, and saves the plan in it.

use std::fs::{self, File, TryLockError};
use std::path::PathBuf;

use super::multi_run;
use super::shell::shell_line;
use crate::common::error::CommandError;
use crate::common::special_files;
use crate::common::study::directory::{PLAN_FILE, StudyDirectory, cannot_write};
use crate::common::study::plan::StudyPlan;

/// The study's configurations as a multi-run file, which `--config` can read for another study.
const CONFIGURATION_FILE: &str = "study.cfg";
const LOCK_FILE: &str = ".lock";

/// `path` if nothing has that name, or else the first of `path_2`, `path_3` and so on that is free.
fn unused(path: &str) -> PathBuf {
    let names = [path.to_owned()].into_iter().chain((2u64..).map(|number| format!("{path}_{number}")));
    names.map(PathBuf::from).find(|name| !name.exists()).expect("some name is free")
}

/// Gives `plan` the `chosen` directory, or a new one that is named after the time. If the directory holds the same
/// study already, the two plans are joined. Nothing is written yet.
pub fn directory_for(plan: StudyPlan, chosen: Option<PathBuf>) -> Result<StudyDirectory, String> {
    let Some(directory) = chosen else {
        let name = format!("popmeter_study_{}", popmeter_reduce::timestamp());
        return Ok(StudyDirectory { directory: unused(&name), plan });
    };
    let has_files =
        || fs::read_dir(&directory).into_iter().flatten().flatten().any(|file| file.file_name() != LOCK_FILE);
    let plan = match StudyDirectory::open(&directory).map_err(|error| error.message)? {
        Some(saved) => plan.joined(saved.plan).map_err(|what| {
            format!("{directory:?} holds a study with {what}. Choose another directory, or --resume that one.")
        })?,
        None if has_files() => return Err(format!("{directory:?} holds other files. Choose a new directory.")),
        None => plan,
    };
    Ok(StudyDirectory { directory, plan })
}

/// Creates the directory and writes the plan. No other study can use the directory while the returned file is open.
pub fn save(study: &StudyDirectory) -> Result<File, CommandError> {
    let file = study.directory.join(LOCK_FILE);
    special_files::refuse(&file)
        .map_err(|error| CommandError::new(1, format!("cannot lock {file:?}: {error}. Remove it.")))?;
    let lock = fs::create_dir_all(&study.directory).and_then(|()| File::create(file));
    let lock = lock.map_err(|error| {
        CommandError::new(1, format!("cannot write in {:?}: {error}. Nothing was started.", study.directory))
    })?;
    // Other errors are ignored, as some parallel file systems have no locks.
    if let Err(TryLockError::WouldBlock) = lock.try_lock() {
        return Err(CommandError::new(1, format!("a study is running in {:?}. Wait for it to end.", study.directory)));
    }
    let json = serde_json::to_string_pretty(&study.plan);
    study.write(PLAN_FILE, &(json.map_err(|error| cannot_write(&study.directory, error.into()))? + "\n"))?;
    study.write(CONFIGURATION_FILE, &multi_run_text(study))?;
    Ok(lock)
}

/// The text of [`CONFIGURATION_FILE`]. Variables that are the same in all configurations go in the global section.
fn multi_run_text(study: &StudyDirectory) -> String {
    let mut text = format!("# The configurations of: {}\n", shell_line(&study.plan.command));
    let all = &study.plan.configurations;
    let is_global = |name, value| all.iter().all(|other| other.get(name) == Some(value));
    for (index, variables) in [&all[0]].into_iter().chain(all).enumerate() {
        text += &if index == 0 { "--\n".to_owned() } else { format!("- c{index}\n") };
        let here = variables.iter().filter(|&(name, value)| is_global(name, value) == (index == 0));
        text.extend(here.map(|(name, value)| multi_run::line(name, value)));
    }
    text
}

/// The command that continues this study.
pub fn resume_line(study: &StudyDirectory) -> String {
    format!("popmeter study --resume {}", shell_line(&[study.directory.display().to_string()]))
}
