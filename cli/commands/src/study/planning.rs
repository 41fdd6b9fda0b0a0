//! Makes the plan of a new study from its command line, its multi-run file and the environment, and checks it before
//! anything is started.

use std::ffi::OsString;
use std::num::NonZeroU32;
use std::path::PathBuf;

use popmeter_settings::{PREFIX, Settings};
use rustix::fs::FileType;

use super::arguments::{OUTPUT, StudyArgs};
use super::multi_run::{MultiRun, VariableAssignment};
use super::scorep;
use crate::common::launch::flags::check_filter;
use crate::common::launch::launcher;
use crate::common::study::plan::{RunConfiguration, StudyPlan};

/// The variable that `--threads` sets.
const THREADS: &str = "OMP_NUM_THREADS";

/// Turns variables into assignments. `origin` says where they come from, for messages.
fn settings(
    variables: impl IntoIterator<Item = (OsString, OsString)>,
    origin: &str,
) -> Result<Vec<VariableAssignment>, String> {
    let setting = |(name, value): (OsString, OsString)| {
        let name = name.to_string_lossy().into_owned();
        let value = value.into_string().map_err(|_| format!("{name} is not UTF-8, so the study cannot save it."))?;
        Ok(VariableAssignment { name, value, origin: origin.to_owned() })
    };
    variables.into_iter().map(setting).collect()
}

/// The assignments of each configuration, from the weakest to the strongest: the environment, the file's global
/// section, the flags, and the run's own section. Score-P's variables are translated.
fn configurations(file: &mut MultiRun, flags: Vec<VariableAssignment>) -> Result<Vec<Vec<VariableAssignment>>, String> {
    let MultiRun { global, runs, notes } = file;
    if runs.is_empty() {
        runs.push(Vec::new());
    }
    let merged = |run: &Vec<VariableAssignment>| scorep::translate(&[&global[..], &flags, run].concat(), notes);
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

/// Why `popmeter run` would refuse this variable, if it would.
fn problem(name: &str, value: &str) -> Option<String> {
    if name == OUTPUT {
        return Some("each run has its own directory. Name the study's with --output.".to_owned());
    }
    let (settings, problems) = Settings::read([(name.into(), value.into())]);
    problems.first().map(ToString::to_string).or_else(|| check_filter(&settings.filter?).err())
}

/// The regular file that is this command's standard input, if it is one.
fn input_file() -> Result<Option<PathBuf>, String> {
    let is_file =
        rustix::fs::fstat(std::io::stdin()).is_ok_and(|status| FileType::from_raw_mode(status.st_mode).is_file());
    match std::fs::read_link("/proc/self/fd/0") {
        Err(_) if is_file => {
            Err("without /proc, the file that is standard input cannot be opened for each run. Redirect \
                                  it in the command, as in sh -c \"./app < input\"."
                .to_owned())
        }
        link => Ok(link.ok().filter(|input| input.is_file())),
    }
}

/// Returns the plan, and notes for the user on what became of lines in the multi-run file.
pub fn new_plan(
    arguments: &StudyArgs,
    mut file: MultiRun,
    flags: Vec<(OsString, OsString)>,
) -> Result<(StudyPlan, Vec<String>), String> {
    let own_threads = file.runs.iter().flatten().find(|setting| setting.name == THREADS);
    if let Some(VariableAssignment { origin, .. }) = own_threads.filter(|_| !arguments.threads.is_empty()) {
        return Err(format!("{origin}: --threads sets {THREADS} too. Leave one of them out."));
    }
    let given = configurations(&mut file, settings(flags, "the command line")?)?;
    let numbers = |given: &[NonZeroU32]| given.iter().map(|number| number.get()).collect();
    let values =
        |settings: &Vec<VariableAssignment>| settings.iter().map(|set| (set.name.clone(), set.value.clone())).collect();
    let mut plan = StudyPlan {
        command: arguments.command.clone(),
        working_directory: std::env::current_dir().map_err(|error| format!("no working directory: {error}."))?,
        input: input_file()?,
        ranks: numbers(&arguments.ranks),
        threads: numbers(&arguments.threads),
        repeats: arguments.repeat.map_or(1, u32::from),
        configurations: given.iter().map(values).collect(),
        table: arguments.table.clone(),
    };
    apply_sizes(&mut plan)?;
    plan.check_length()?;
    for run in plan.runs() {
        for (name, value) in &run.variables {
            let setting = given[run.configuration].iter().rfind(|setting| setting.name == *name);
            if let Some((problem, VariableAssignment { origin, .. })) = problem(name, value).zip(setting) {
                return Err(format!("{origin}: {problem}"));
            }
        }
    }
    Ok((plan, file.notes))
}

/// Whether the command or the value of any variable has this placeholder.
fn uses_placeholder(plan: &StudyPlan, placeholder: &str) -> bool {
    let values = plan.configurations.iter().flat_map(RunConfiguration::values);
    plan.command.iter().chain(values).any(|word| word.contains(placeholder))
}

/// Makes sure that the numbers of ranks and threads reach the runs, and that every placeholder has a value.
fn apply_sizes(plan: &mut StudyPlan) -> Result<(), String> {
    if !plan.ranks.is_empty() {
        launcher::set_ranks(&mut plan.command, "{ranks}")?;
        if !uses_placeholder(plan, "{ranks}") && !uses_placeholder(plan, "{cores}") {
            return Err("the command does not say where the number of ranks goes. Write {ranks} there.".to_owned());
        }
    }
    if !plan.threads.is_empty() {
        for variables in &mut plan.configurations {
            variables.insert(THREADS.into(), "{threads}".into());
        }
    }
    let (no_ranks, no_threads) = (plan.ranks.is_empty(), plan.threads.is_empty());
    let needs = [
        ("{ranks}", no_ranks, "--ranks"),
        ("{threads}", no_threads, "--threads"),
        ("{cores}", no_ranks && no_threads, "--ranks or --threads"),
    ];
    match needs.iter().find(|(placeholder, is_missing, _)| *is_missing && uses_placeholder(plan, placeholder)) {
        Some((placeholder, _, flag)) => Err(format!("{placeholder} has no value. Give {flag}.")),
        None => Ok(()),
    }
}
