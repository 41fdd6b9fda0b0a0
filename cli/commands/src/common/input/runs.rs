//! Reads the runs of the commands that compare several: `scaling`, `study` and `html`.
//!
//! Each run comes with the number of its configuration, which is the set of variables that it had in a study or in a
//! multi-run experiment of Scalasca. A run that is named by itself has configuration 0.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use popmeter_pop::{Analysis, Profile, Report};

use super::pieces;
use crate::common::error::CommandError;
use crate::common::scaling_table::ScalingOptions;
use crate::common::study::directory::StudyDirectory;
use crate::common::terminal::say;

/// The error for a run whose profile cannot be read or analysed.
pub fn unusable(file: &Path, error: &popmeter_pop::Error) -> CommandError {
    let cure = if file.exists() { "" } else { " Give the directory of a run or a study, or a .cubex file." };
    CommandError::new(1, format!("cannot use {file:?}: {error}.{cure}"))
}

/// The report on a run, and the number of locations in its profile, of which the report may cover only some.
pub fn analyse(path: &Path, analysis: &Analysis) -> Result<(Report, usize), CommandError> {
    let file = Profile::locate(path);
    if !file.is_file() && pieces::are_in(path) {
        let cure = "If its ranks have all finished, \"popmeter merge\" makes a profile of them.";
        return Err(CommandError::new(1, format!("cannot use {path:?}: it holds only the pieces of a run. {cure}")));
    }
    pieces::refuse_special(&file)?;
    let analyse = |profile: Profile| Ok((profile.analyse(analysis)?, profile.anchor().locations.len()));
    Profile::open(&file).and_then(analyse).map_err(|error| unusable(&file, &error))
}

/// The report on all of a run.
pub fn read(path: &Path) -> Result<Report, CommandError> {
    Ok(analyse(path, &Analysis::default())?.0)
}

/// The runs in a multi-run experiment of Scalasca, each with the configuration that its name gives, as in `_c2_r1`.
/// `None` if `directory` is no such experiment.
fn scalasca_runs(directory: &Path) -> Option<Vec<(PathBuf, usize)>> {
    directory.join("scalasca_run.cfg").metadata().ok()?;
    let configuration = |run: &Path| {
        run.file_name()?.to_str()?.rsplit('_').take(2).find_map(|part| part.strip_prefix('c')?.parse().ok())
    };
    let inner = std::fs::read_dir(directory).ok()?.flatten().map(|entry| entry.path());
    let inner = inner.filter(|run| run.is_dir() && Profile::locate(run).is_file());
    let mut runs: Vec<_> = inner.map(|run| (run.clone(), configuration(&run).unwrap_or(0))).collect();
    runs.sort();
    (!runs.is_empty()).then_some(runs)
}

/// The runs that `paths` stand for, each once and with its configuration. Also returns `options`, completed by those
/// that a study among the paths has saved.
pub fn runs_of(
    paths: &[PathBuf],
    mut options: ScalingOptions,
) -> Result<(Vec<(PathBuf, usize)>, ScalingOptions), CommandError> {
    let mut runs = Vec::new();
    let mut seen = HashSet::new();
    for path in paths {
        pieces::mention_other_results(path);
        runs.extend(match StudyDirectory::open(path)? {
            Some(study) => {
                options = options.or(&study.plan.table);
                study.finished()?
            }
            None => scalasca_runs(path).unwrap_or_else(|| vec![(path.clone(), 0)]),
        });
    }
    // A run that is given twice would count as a repeat of itself, and so would seem to have no spread.
    runs.retain(|(path, _)| {
        let is_new = seen.insert(Profile::locate(path).canonicalize().unwrap_or_else(|_| path.clone()));
        if !is_new {
            say(&format!("{path:?} is given twice, and counts once."));
        }
        is_new
    });
    Ok((runs, options))
}
