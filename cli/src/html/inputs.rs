//! The runs that the user has named, each with its report.

use std::path::{Path, PathBuf};

use popmeter_pop::scaling::Run;
use popmeter_pop::{Error, Profile, Report, Selection};

use crate::profiles::pieces;
use crate::scaling::{Options, runs_of, unusable};
use crate::{Failure, say};

pub struct Input {
    pub name: String,
    pub file: PathBuf,
    configuration: usize,
    /// Or why there is none. Such a profile still has its trees.
    pub report: Result<Report, String>,
}

impl Input {
    pub fn as_run(&self) -> Option<Run> {
        Some(Run { name: self.name.clone(), configuration: self.configuration, report: self.report.clone().ok()? })
    }
}

pub fn failure_of(file: &Path) -> impl Fn(Error) -> Failure {
    move |error| unusable(&pieces::origin(file), &error)
}

/// Without the directories above it, which those who get the page have no use for.
pub fn short_name(path: &Path) -> String {
    let whole = if path.file_name().is_some() { path.to_owned() } else { path.canonicalize().unwrap_or_default() };
    whole.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}

/// Runs of one name keep the paths that tell them apart.
fn names(paths: &[&Path]) -> Vec<String> {
    let short: Vec<_> = paths.iter().map(|path| short_name(path)).collect();
    let is_unique = |name: &String| short.iter().filter(|other| *other == name).count() == 1;
    let name =
        |(name, path): (&String, &&Path)| if is_unique(name) { name.clone() } else { path.display().to_string() };
    short.iter().zip(paths).map(name).collect()
}

pub fn read(paths: &[PathBuf], options: Options) -> Result<(Vec<Input>, Options), Failure> {
    let (runs, options) = runs_of(paths, options)?;
    if runs.is_empty() {
        return Err(Failure::new(1, "no run has finished, so there is nothing to show. Resume the study.".to_owned()));
    }
    let names = names(&Vec::from_iter(runs.iter().map(|(path, _)| &**path)));
    let input = |((path, configuration), name): ((PathBuf, usize), String)| {
        let file = pieces::locate(&path)?;
        let profile = Profile::open(&file).map_err(failure_of(&file))?;
        let report = match profile.report(&Selection::default()) {
            Err(error @ Error::Cube(_)) => return Err(failure_of(&file)(error)),
            report => report.map_err(|error| error.to_string()),
        };
        if let Err(why) = &report {
            say(&format!("{name:?} is shown without efficiencies: {why}."));
        }
        Ok(Input { name, file, configuration, report })
    };
    Ok((runs.into_iter().zip(names).map(input).collect::<Result<_, _>>()?, options))
}
