//! `popmeter scaling`.

use std::path::{Path, PathBuf};

use clap::builder::PossibleValuesParser;
use popmeter_pop::scaling::{Problem, Run, Table};
use popmeter_pop::{Model, Profile, Report, Selection};
use serde::{Deserialize, Serialize};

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
    /// Count only this function and all it calls; may be repeated
    #[arg(long, value_name = "NAME")]
    focus: Vec<String>,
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

pub fn read(path: &Path, selection: &Selection) -> Result<Report, Failure> {
    let file = Profile::locate(path);
    Profile::open(&file).and_then(|profile| profile.report(selection)).map_err(|error| unusable(&file, &error))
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

pub fn scaling(Arguments { options, form, focus, whole, paths }: Arguments) -> Result<(), Failure> {
    let selection = Selection { focus, whole };
    let (mut options, mut runs, mut seen) = (options, Vec::new(), std::collections::HashSet::new());
    for path in paths {
        let members = match study::Archive::open(&path)? {
            Some(archive) => {
                options = options.or(&archive.plan.table);
                archive.finished()?
            }
            None => scalasca_runs(&path).unwrap_or_else(|| vec![(path, 0)]),
        };
        for (path, configuration) in members {
            // As a repeat of itself, a run would seem to have no spread.
            if !seen.insert(Profile::locate(&path).canonicalize().unwrap_or_else(|_| path.clone())) {
                say(&format!("{path:?} is given twice, and counts once."));
                continue;
            }
            runs.push(Run { name: path.display().to_string(), configuration, report: read(&path, &selection)? });
        }
    }
    form.print(&options.table(&runs)?)
}
