//! The plan of a study: all that decides its runs, and the list of runs that follows from it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use popmeter_pop::units::count;
use serde::{Deserialize, Serialize};

use crate::common::scaling_table::ScalingOptions;

/// A study with more runs than this is taken for a typing mistake.
const MAX_RUNS: usize = 100_000;

/// The environment variables of a run, by name. A study makes a run with each configuration at each size.
pub type RunConfiguration = BTreeMap<String, String>;

/// The content of `study.json`. Released studies depend on the names of the fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StudyPlan {
    /// The launcher and the program. The words may have placeholders such as `{ranks}`, as may the configurations.
    pub command: Vec<String>,
    pub working_directory: PathBuf,
    /// The file that each run gets as its standard input.
    pub input: Option<PathBuf>,
    /// The numbers of ranks. This is empty if they are left to the command and the configurations.
    pub ranks: BTreeSet<u32>,
    /// The numbers of threads in a rank, or empty in the same way.
    pub threads: BTreeSet<u32>,
    pub repeats: u32,
    pub configurations: Vec<RunConfiguration>,
    pub table: ScalingOptions,
}

/// One run of a study, with all placeholders filled in.
pub struct PlannedRun {
    /// The name of the run's directory, such as `n4_t2_c1_r3` for ranks, threads, configuration and repeat.
    pub name: String,
    pub ranks: Option<u32>,
    pub threads: Option<u32>,
    /// An index into [`StudyPlan::configurations`].
    pub configuration: usize,
    pub variables: RunConfiguration,
    pub command: Vec<String>,
}

impl StudyPlan {
    /// Checks that the study has a command and a sensible number of runs.
    pub fn check_length(&self) -> Result<(), String> {
        let factors =
            [self.ranks.len().max(1), self.threads.len().max(1), self.repeats as usize, self.configurations.len()];
        match factors.into_iter().fold(1, usize::saturating_mul) {
            1..=MAX_RUNS if !self.command.is_empty() => Ok(()),
            runs => Err(format!("a study has a command and from 1 to {MAX_RUNS} runs, and this one has {runs}.")),
        }
    }

    /// Checks that `--work` has one number for each size. If several configurations may each set their own number of
    /// threads, the sizes are known only after the runs, and any count passes.
    pub fn check_work(&self) -> Result<(), String> {
        let numbers = self.table.work.len();
        let sizes = self.ranks.len().max(1) * self.threads.len().max(1);
        let may_have_more = self.threads.is_empty() && self.configurations.len() > 1;
        match numbers == 0 || numbers == sizes || may_have_more {
            true => Ok(()),
            false => {
                Err(format!("--work has {} for {}.", count(numbers as u64, "number"), count(sizes as u64, "size")))
            }
        }
    }

    /// All runs, in the order in which they are made. Repeats are the outermost loop, so that a drift of the machine
    /// shows in their spread, and a study that ends early still has every size.
    pub fn runs(&self) -> Vec<PlannedRun> {
        let each = |numbers: &BTreeSet<u32>| -> Vec<_> {
            if numbers.is_empty() { vec![None] } else { numbers.iter().copied().map(Some).collect() }
        };
        let mut runs = Vec::new();
        for repeat in 1..=self.repeats {
            for ranks in each(&self.ranks) {
                for threads in each(&self.threads) {
                    runs.extend((0..self.configurations.len()).map(|index| self.run(ranks, threads, index, repeat)));
                }
            }
        }
        runs
    }

    fn run(&self, ranks: Option<u32>, threads: Option<u32>, configuration: usize, repeat: u32) -> PlannedRun {
        let [n, t] = [ranks, threads].map(|number| u64::from(number.unwrap_or(1)));
        let values = [("{ranks}", n), ("{threads}", t), ("{cores}", n * t), ("{repeat}", repeat.into())];
        let filled = |word: &String| {
            values.iter().fold(word.clone(), |word, (name, value)| word.replace(name, &value.to_string()))
        };
        let parts = [
            ranks.map(|ranks| format!("n{ranks}")),
            threads.map(|threads| format!("t{threads}")),
            (self.configurations.len() > 1).then(|| format!("c{}", configuration + 1)),
            Some(format!("r{repeat}")),
        ];
        PlannedRun {
            name: parts.into_iter().flatten().collect::<Vec<_>>().join("_"),
            ranks,
            threads,
            configuration,
            variables: self.configurations[configuration]
                .iter()
                .map(|(name, value)| (name.clone(), filled(value)))
                .collect(),
            command: self.command.iter().map(filled).collect(),
        }
    }

    /// This plan, extended by the sizes and repeats of the `saved` one. The error says in a few words what keeps the
    /// two from being one study.
    pub fn joined(mut self, saved: Self) -> Result<Self, &'static str> {
        let sizes = |plan: &Self| (plan.ranks.is_empty(), plan.threads.is_empty());
        let differences = [
            (self.command != saved.command || self.input != saved.input, "another command"),
            (self.working_directory != saved.working_directory, "another working directory"),
            (self.configurations != saved.configurations || sizes(&self) != sizes(&saved), "other settings"),
        ];
        if let Some((_, what)) = differences.into_iter().find(|(differs, _)| *differs) {
            return Err(what);
        }
        self.ranks.extend(saved.ranks);
        self.threads.extend(saved.threads);
        Ok(Self { repeats: self.repeats.max(saved.repeats), table: self.table.or(&saved.table), ..self })
    }
}
