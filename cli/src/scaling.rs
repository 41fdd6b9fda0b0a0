//! `popmeter scaling`.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use clap::builder::PossibleValuesParser;
use popmeter_pop::scaling::{Problem, Run, Table, label};
use popmeter_pop::{Analysis, Model, Profile, Ranks, Report, Selection};
use serde::{Deserialize, Serialize};

use crate::profiles::pieces;
use crate::{Failure, print, say, study};

const EXAMPLES: &str = "\
Examples:
  popmeter scaling run_8 run_32 run_128        strong scaling against the smallest run
  popmeter scaling --weak popmeter_app_*       runs of one size count as repeats
  popmeter scaling --focus solve --csv STUDY   one function, over all runs of a study";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    form: Form,
    /// Count only this name, glob or path, with all it calls; may be repeated
    #[arg(long, value_name = "NAME")]
    focus: Vec<String>,
    /// Leave out this name, glob or path, with all it calls; may be repeated
    #[arg(long, value_name = "NAME")]
    exclude: Vec<String>,
    /// Count only these ranks of each run, as in 1- for all but the first
    #[arg(long, value_name = "LIST")]
    ranks: Option<Ranks>,
    /// Include start-up and the time with the measurement stopped
    #[arg(long)]
    whole: bool,
    /// Output directories, .cubex files, experiment directories, or the directory of a study
    #[arg(required = true, value_name = "RUN")]
    paths: Vec<PathBuf>,
}

/// What the table holds. A study saves these.
#[derive(clap::Args, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Options {
    /// The problem is the same at every size [default]
    #[arg(long, group = "problem")]
    strong: bool,
    /// The problem grows with the number of threads
    #[arg(long, group = "problem")]
    weak: bool,
    /// The size of the problem in any unit, for each size of run, smallest first
    #[arg(long, group = "problem", value_name = "W,W...", value_delimiter = ',', value_parser = positive)]
    pub work: Vec<f64>,
    /// The tree under Parallel Efficiency [default: additive with threads, else standard]
    #[arg(long, value_parser = PossibleValuesParser::new(Model::NAMES.map(|(name, _)| name)))]
    model: Option<String>,
}

#[derive(clap::Args, Clone, Copy)]
#[group(multiple = false)]
pub struct Form {
    /// Print Markdown
    #[arg(long)]
    markdown: bool,
    /// Print CSV, with a line for each size
    #[arg(long)]
    csv: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.trim().parse().ok().filter(|&work: &f64| work.is_normal() && work > 0.0).ok_or("it is not a positive number")
}

impl Options {
    /// With those of `saved` where none are given.
    pub fn or(self, saved: &Self) -> Self {
        let model = self.model.clone().or(saved.model.clone());
        Self { model, ..if self.strong || self.weak || !self.work.is_empty() { self } else { saved.clone() } }
    }

    pub fn table(&self, runs: &[Run]) -> Result<Table, Failure> {
        let problem = match self {
            Self { weak: true, .. } => Problem::Weak,
            Self { work, .. } if !work.is_empty() => Problem::Stated(work.clone()),
            _ => Problem::Strong,
        };
        let model = Model::NAMES.into_iter().find(|(name, _)| self.model.as_deref() == Some(name));
        Table::new(runs, &problem, model.map(|(_, model)| model))
            .map_err(|error| Failure::new(Failure::USAGE, format!("cannot make the table: {error}.")))
    }
}

impl Form {
    pub fn print(self, table: &Table) -> Result<(), Failure> {
        print(&match self {
            Self { markdown: true, .. } => table.markdown(),
            Self { json: true, .. } => table.json(),
            Self { csv: true, .. } => {
                table.warnings.iter().for_each(|warning| say(&popmeter_cube::storable(warning)));
                table.csv()
            }
            _ => table.text(),
        })
    }
}

pub fn unusable(file: &Path, error: &popmeter_pop::Error) -> Failure {
    let cure = if file.exists() { "" } else { " Give the directory of a run or a study, or a .cubex file." };
    Failure::new(1, format!("cannot use {file:?}: {error}.{cure}"))
}

/// Also gives the number of the profile's locations, of which the report may cover only some.
fn analyse(path: &Path, analysis: &Analysis) -> Result<(Report, usize), Failure> {
    let file = Profile::locate(path);
    if !file.is_file() && pieces::are_in(path) {
        let cure = "If its ranks have all finished, \"popmeter merge\" makes a profile of them.";
        return Err(Failure::new(1, format!("cannot use {path:?}: it holds only the pieces of a run. {cure}")));
    }
    let analyse = |profile: Profile| Ok((profile.analyse(analysis)?, profile.anchor().locations.len()));
    Profile::open(&file).and_then(analyse).map_err(|error| unusable(&file, &error))
}

pub fn read(path: &Path) -> Result<Report, Failure> {
    Ok(analyse(path, &Analysis::default())?.0)
}

/// The runs in a multi-run experiment of Scalasca, each with the configuration that its name gives, as in `_c2_r1`.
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

/// The runs that `paths` stand for, each once and with its configuration. A study's options count where the user has
/// given none.
pub fn runs_of(paths: &[PathBuf], mut options: Options) -> Result<(Vec<(PathBuf, usize)>, Options), Failure> {
    let (mut runs, mut seen) = (Vec::new(), HashSet::new());
    for path in paths {
        pieces::mention_other_results(path);
        runs.extend(match study::Archive::open(path)? {
            Some(archive) => {
                options = options.or(&archive.plan.table);
                archive.finished()?
            }
            None => scalasca_runs(path).unwrap_or_else(|| vec![(path.clone(), 0)]),
        });
    }
    // As a repeat of itself, a run would seem to have no spread.
    runs.retain(|(path, _)| {
        let is_new = seen.insert(Profile::locate(path).canonicalize().unwrap_or_else(|_| path.clone()));
        if !is_new {
            say(&format!("{path:?} is given twice, and counts once."));
        }
        is_new
    });
    Ok((runs, options))
}

pub fn scaling(Arguments { options, form, focus, exclude, ranks, whole, paths }: Arguments) -> Result<(), Failure> {
    let analysis = Analysis { selection: Selection { focus, whole }, exclude, ranks, ..Analysis::default() };
    let (members, options) = runs_of(&paths, options)?;
    let (mut runs, mut full_sizes) = (Vec::new(), HashMap::new());
    for (path, configuration) in members {
        let (report, full_size) = analyse(&path, &analysis)?;
        let (size, other) = full_sizes.entry(label(&report)).or_insert((full_size, path.clone()));
        if analysis.ranks.is_some() && *size != full_size {
            let message = format!(
                "--ranks leaves as much of {other:?} as of {path:?}, so they would pass for repeats. Give a range \
                     that grows with the run, such as 1-."
            );
            return Err(Failure::new(Failure::USAGE, message));
        }
        runs.push(Run { name: path.display().to_string(), configuration, report });
    }
    form.print(&options.table(&runs)?)
}
