//! All that decides a study's runs, and the runs that follow from it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::num::NonZeroU32;
use std::path::PathBuf;

use popmeter_pop::units::count;
use popmeter_settings::{Filter, PREFIX, Settings};
use serde::{Deserialize, Serialize};

use super::multi_run::{MultiRun, Setting};
use super::{Arguments, OUTPUT, scorep};
use crate::{launcher, scaling};

const THREADS: &str = "OMP_NUM_THREADS";
/// More is a slip of the hand.
const MOST_RUNS: usize = 100_000;

pub type Configuration = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub command: Vec<String>,
    pub working_directory: PathBuf,
    /// The file that each run gets as its standard input.
    pub input: Option<PathBuf>,
    /// Empty if they are left to the command and the configurations.
    pub ranks: BTreeSet<u32>,
    pub threads: BTreeSet<u32>,
    pub repeats: u32,
    pub configurations: Vec<Configuration>,
    pub table: scaling::Options,
}

/// One run.
pub struct Step {
    pub name: String,
    pub ranks: Option<u32>,
    pub threads: Option<u32>,
    pub configuration: usize,
    pub variables: Configuration,
    pub command: Vec<String>,
}

fn settings(variables: impl IntoIterator<Item = (OsString, OsString)>, place: &str) -> Result<Vec<Setting>, String> {
    let setting = |(name, value): (OsString, OsString)| {
        let name = name.to_string_lossy().into_owned();
        let value = value.into_string().map_err(|_| format!("{name} is not UTF-8, so the study cannot save it."))?;
        Ok(Setting { name, value, place: place.to_owned() })
    };
    variables.into_iter().map(setting).collect()
}

/// From the weakest to the strongest: the environment, the global section, flags, and a run's own section.
fn configurations(file: &mut MultiRun, flags: Vec<Setting>) -> Result<Vec<Vec<Setting>>, String> {
    let MultiRun { global, runs, notes } = file;
    if runs.is_empty() {
        runs.push(Vec::new());
    }
    let merged = |run: &Vec<Setting>| scorep::translate(&[&global[..], &flags, run].concat(), notes);
    let configurations: Vec<_> = runs.iter().map(merged).collect();
    // As in Scalasca, a variable that any run sets is not inherited by the others.
    let is_inherited = |(name, _): &(OsString, OsString)| {
        let name = name.to_string_lossy();
        (name.starts_with(PREFIX) && name != OUTPUT || name == THREADS)
            && configurations.iter().flatten().all(|setting| setting.name != name)
    };
    let inherited = settings(std::env::vars_os().filter(is_inherited), "the environment")?;
    Ok(configurations.into_iter().map(|own| [inherited.clone(), own].concat()).collect())
}

/// Why `run` would refuse this variable.
fn problem(name: &str, value: &str) -> Option<String> {
    if name == OUTPUT {
        return Some("each run has its own directory. Name the study's with --output.".to_owned());
    }
    let (settings, problems) = Settings::read([(name.into(), value.into())]);
    problems.first().map(ToString::to_string).or_else(|| Filter::load(&settings.filter?).err())
}

impl Plan {
    /// Also gives what the user should know of the multi-run file.
    pub fn new(
        arguments: &Arguments,
        mut file: MultiRun,
        flags: Vec<(OsString, OsString)>,
    ) -> Result<(Self, Vec<String>), String> {
        let own_threads = file.runs.iter().flatten().find(|setting| setting.name == THREADS);
        if let Some(Setting { place, .. }) = own_threads.filter(|_| !arguments.threads.is_empty()) {
            return Err(format!("{place}: --threads sets {THREADS} too. Leave one of them out."));
        }
        let given = configurations(&mut file, settings(flags, "the command line")?)?;
        let numbers = |given: &[NonZeroU32]| given.iter().map(|number| number.get()).collect();
        let values =
            |settings: &Vec<Setting>| settings.iter().map(|set| (set.name.clone(), set.value.clone())).collect();
        let mut plan = Self {
            command: arguments.command.clone(),
            working_directory: std::env::current_dir().map_err(|error| format!("no working directory: {error}."))?,
            input: std::fs::read_link("/proc/self/fd/0").ok().filter(|input| input.is_file()),
            ranks: numbers(&arguments.ranks),
            threads: numbers(&arguments.threads),
            repeats: arguments.repeat.map_or(1, u32::from),
            configurations: given.iter().map(values).collect(),
            table: arguments.table.clone(),
        };
        plan.settle_sizes()?;
        plan.check_length()?;
        for step in plan.steps() {
            for (name, value) in &step.variables {
                let setting = given[step.configuration].iter().rfind(|setting| setting.name == *name);
                if let Some((problem, Setting { place, .. })) = problem(name, value).zip(setting) {
                    return Err(format!("{place}: {problem}"));
                }
            }
        }
        Ok((plan, file.notes))
    }

    fn uses(&self, placeholder: &str) -> bool {
        let values = self.configurations.iter().flat_map(Configuration::values);
        self.command.iter().chain(values).any(|word| word.contains(placeholder))
    }

    /// Makes sure that the sizes reach the runs, and that every placeholder has a value.
    fn settle_sizes(&mut self) -> Result<(), String> {
        if !self.ranks.is_empty() {
            launcher::set_ranks(&mut self.command, "{ranks}")?;
            if !self.uses("{ranks}") && !self.uses("{cores}") {
                return Err("the command does not say where the number of ranks goes. Write {ranks} there.".to_owned());
            }
        }
        if !self.threads.is_empty() {
            self.configurations
                .iter_mut()
                .for_each(|variables| _ = variables.insert(THREADS.into(), "{threads}".into()));
        }
        let (no_ranks, no_threads) = (self.ranks.is_empty(), self.threads.is_empty());
        let needs = [
            ("{ranks}", no_ranks, "--ranks"),
            ("{threads}", no_threads, "--threads"),
            ("{cores}", no_ranks && no_threads, "--ranks or --threads"),
        ];
        match needs.iter().find(|(placeholder, is_missing, _)| *is_missing && self.uses(placeholder)) {
            Some((placeholder, _, flag)) => Err(format!("{placeholder} has no value. Give {flag}.")),
            None => Ok(()),
        }
    }

    pub fn check_length(&self) -> Result<(), String> {
        let factors =
            [self.ranks.len().max(1), self.threads.len().max(1), self.repeats as usize, self.configurations.len()];
        match factors.into_iter().fold(1, usize::saturating_mul) {
            1..=MOST_RUNS if !self.command.is_empty() => Ok(()),
            runs => Err(format!("a study has a command and from 1 to {MOST_RUNS} runs, and this one has {runs}.")),
        }
    }

    /// Sizes that only the runs will tell cannot be counted yet.
    pub fn check_work(&self) -> Result<(), String> {
        let (numbers, sizes) = (self.table.work.len(), self.ranks.len().max(1) * self.threads.len().max(1));
        let may_have_more = self.threads.is_empty() && self.configurations.len() > 1;
        match numbers == 0 || numbers == sizes || may_have_more {
            true => Ok(()),
            false => {
                Err(format!("--work has {} for {}.", count(numbers as u64, "number"), count(sizes as u64, "size")))
            }
        }
    }

    /// Repeats come last, so that a change in the machine shows in their spread and an early end leaves every size.
    pub fn steps(&self) -> Vec<Step> {
        let each = |numbers: &BTreeSet<u32>| -> Vec<_> {
            if numbers.is_empty() { vec![None] } else { numbers.iter().copied().map(Some).collect() }
        };
        let mut steps = Vec::new();
        for repeat in 1..=self.repeats {
            for ranks in each(&self.ranks) {
                for threads in each(&self.threads) {
                    steps.extend((0..self.configurations.len()).map(|index| self.step(ranks, threads, index, repeat)));
                }
            }
        }
        steps
    }

    fn step(&self, ranks: Option<u32>, threads: Option<u32>, configuration: usize, repeat: u32) -> Step {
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
        Step {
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

    /// With the sizes and repeats of `saved` too, or else what keeps the two from being one study.
    pub fn joined(mut self, saved: Self) -> Result<Self, &'static str> {
        let sizes = |plan: &Self| (plan.ranks.is_empty(), plan.threads.is_empty());
        let differences = [
            (self.command != saved.command || self.input != saved.input, "another command"),
            (self.working_directory != saved.working_directory, "another working directory"),
            (self.configurations != saved.configurations || sizes(&self) != sizes(&saved), "other settings"),
        ];
        differences.into_iter().find(|(differs, _)| *differs).map_or(Ok(()), |(_, what)| Err(what))?;
        self.ranks.extend(saved.ranks);
        self.threads.extend(saved.threads);
        Ok(Self { repeats: self.repeats.max(saved.repeats), table: self.table.or(&saved.table), ..self })
    }
}
