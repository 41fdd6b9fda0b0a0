//! The runs that the user has named, each with its report.

use std::path::{Path, PathBuf};

use popmeter_cube::Anchor;
use popmeter_pop::scaling::ScalingRun;
use popmeter_pop::{Error, Profile, Report, Selection, matches, outside_window, subtrees};

use super::trace::{PageTrace, describe};
use crate::common::error::CommandError;
use crate::common::input::runs::{runs_of, unusable};
use crate::common::input::{pieces, trace};
use crate::common::scaling_table::ScalingOptions;
use crate::common::stored_peaks;
use crate::common::terminal::say;

/// One run that the page shows.
pub struct PageRun {
    /// What the page calls the run.
    pub name: String,
    pub file: PathBuf,
    /// The number of the run's configuration in a study.
    configuration: usize,
    /// The report, or the reason why the profile has none. Such a profile is still shown with its trees.
    pub report: Result<Report, String>,
    /// For each cnode, whether it is in the focus. Without `--focus` that is the measured window.
    pub covered: Vec<bool>,
    pub trace: Option<PageTrace>,
}

impl PageRun {
    /// The run as a scaling table takes it, if it has a report.
    pub fn as_run(&self) -> Option<ScalingRun> {
        Some(ScalingRun {
            name: self.name.clone(),
            configuration: self.configuration,
            report: self.report.clone().ok()?,
        })
    }
}

/// A function for `map_err` that words an error in reading `file`.
pub fn error_for(file: &Path) -> impl Fn(Error) -> CommandError {
    move |error| unusable(&pieces::origin(file), &error)
}

/// The last part of `path`. The directories above it mean nothing to those who are sent the page.
pub fn short_name(path: &Path) -> String {
    let whole = if path.file_name().is_some() { path.to_owned() } else { path.canonicalize().unwrap_or_default() };
    whole.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}

/// The short name of each path, except that paths with the same short name are kept whole to tell them apart.
fn names(paths: &[&Path]) -> Vec<String> {
    let short: Vec<_> = paths.iter().map(|path| short_name(path)).collect();
    let is_unique = |name: &String| short.iter().filter(|other| *other == name).count() == 1;
    let name =
        |(name, path): (&String, &&Path)| if is_unique(name) { name.clone() } else { path.display().to_string() };
    short.iter().zip(paths).map(name).collect()
}

/// For each cnode, whether a report with these patterns as its focus covers it.
fn covered(anchor: &Anchor, focus: &[String]) -> Result<Vec<bool>, Error> {
    let outside = outside_window(anchor);
    let mut covered = Vec::from_iter(outside.iter().map(|&outside| focus.is_empty() && !outside));
    for pattern in focus {
        let ends = matches(anchor, pattern)?;
        let named = subtrees(anchor, |cnode| ends[cnode]);
        // As in a report, start-up counts only for a pattern that matches nothing else.
        let is_only_outside = named.iter().zip(&outside).all(|(&named, &outside)| !named || outside);
        for (cnode, covered) in covered.iter_mut().enumerate() {
            *covered |= named[cnode] && (is_only_outside || !outside[cnode]);
        }
    }
    Ok(covered)
}

/// Reads the runs that `paths` stand for, and reports on the call paths of `focus` in each. Also returns `options`,
/// completed by those that a study has saved.
pub fn read(
    paths: &[PathBuf],
    focus: &[String],
    options: ScalingOptions,
) -> Result<(Vec<PageRun>, ScalingOptions), CommandError> {
    let (runs, options) = runs_of(paths, options)?;
    if runs.is_empty() {
        return Err(CommandError::new(
            1,
            "no run has finished, so there is nothing to show. Resume the study.".to_owned(),
        ));
    }
    let names = names(&Vec::from_iter(runs.iter().map(|(path, _)| &**path)));
    let input = |((path, configuration), name): ((PathBuf, usize), String)| {
        let file = pieces::locate(&path)?;
        let profile = Profile::open(&file).map_err(error_for(&file))?;
        let covered = covered(profile.anchor(), focus).map_err(error_for(&file))?;
        let mut report = match stored_peaks::analyse(&profile, Selection { focus: focus.to_vec(), whole: false }.into())
        {
            Err(error @ Error::Cube(_)) => return Err(error_for(&file)(error)),
            report => report.map_err(|error| error.to_string()),
        };
        if let Err(why) = &report {
            say(&format!("{name:?} is shown without efficiencies: {why}."));
        }
        let trace =
            report.as_mut().ok().and_then(|report| trace::with_optional(&file, profile.anchor(), report, describe));
        Ok(PageRun { name, file, configuration, report, covered, trace })
    };
    Ok((runs.into_iter().zip(names).map(input).collect::<Result<_, _>>()?, options))
}
