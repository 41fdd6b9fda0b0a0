//! Makes a study's runs one after another, each through `popmeter run`.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use popmeter_pop::Report;
use popmeter_pop::convention::PROFILE_FILE;
use popmeter_pop::units::{count, seconds};
use popmeter_settings::PREFIX;

use super::shell::shell_line;
use super::{run_log, setup};
use crate::common::error::CommandError;
use crate::common::input::runs;
use crate::common::launch::launcher::{self, EnvironmentVariables};
use crate::common::launch::program;
use crate::common::special_files;
use crate::common::study::directory::{StudyDirectory, cannot_write};
use crate::common::study::plan::{PlannedRun, StudyPlan};
use crate::common::terminal::say;

/// A run's standard output and standard error, in its directory. The file is locked while the run goes on.
const LOG_FILE: &str = "output.log";

/// The file of the run's launcher or program.
fn locate(plan: &StudyPlan, run: &PlannedRun) -> Option<std::path::PathBuf> {
    program::locate(run.command[0].as_ref()).map(|file| plan.working_directory.join(file))
}

/// The run's variables and its command, changed so that the variables reach other hosts. `popmeter run` does that
/// itself for the `POPMETER_*` variables, so only the others are handled here.
fn forwarded(plan: &StudyPlan, run: &PlannedRun) -> (EnvironmentVariables, Vec<OsString>) {
    let all = run.variables.iter().map(|(name, value)| (OsString::from(name), OsString::from(value)));
    let (settings, mut variables): (EnvironmentVariables, EnvironmentVariables) =
        all.partition(|(name, _)| name.as_encoded_bytes().starts_with(PREFIX.as_bytes()));
    let mut command = run.command.iter().map(OsString::from).collect();
    if let Some(file) = locate(plan, run).filter(|file| !variables.is_empty() && launcher::is_open_mpi(file)) {
        launcher::forward(&file, &mut command, &mut variables);
    }
    variables.extend(settings);
    (variables, command)
}

/// The shell command that would make this run by hand.
fn command_line(study: &StudyDirectory, run: &PlannedRun) -> String {
    let (variables, command) = forwarded(&study.plan, run);
    let word = |word: &std::ffi::OsStr| shell_line(&[word.to_string_lossy().into_owned()]);
    let mut words: Vec<_> = variables.iter().map(|(name, value)| format!("{}={}", word(name), word(value))).collect();
    words.push(format!("popmeter run -o {} --", word(study.run_directory(run).as_os_str())));
    words.extend(command.iter().map(|part| word(part)));
    if let Some(input) = &study.plan.input {
        words.push(format!("< {}", word(input.as_os_str())));
    }
    words.join(" ")
}

/// The text of `--dry-run`: a shell command for each run that has not finished.
pub fn dry_run(study: &StudyDirectory) -> String {
    let line = |run: &PlannedRun| match study.is_finished(run) {
        true => format!("# {} has finished.\n", run.name),
        false => command_line(study, run) + "\n",
    };
    study.plan.runs().iter().map(line).collect()
}

/// Refuses to start if a run of an earlier attempt is still going, or if every run would fail to start.
pub fn check(study: &StudyDirectory) -> Result<(), String> {
    let plan = &study.plan;
    let missing: Vec<_> = plan.runs().into_iter().filter(|run| !study.is_finished(run)).collect();
    let can_start =
        |run: &PlannedRun| run.variables.contains_key("PATH") || locate(plan, run).is_some_and(|file| file.is_file());
    let is_running = |run: &&PlannedRun| {
        let log = special_files::open(&study.run_directory(run).join(LOG_FILE));
        log.is_ok_and(|log| matches!(log.try_lock_shared(), Err(TryLockError::WouldBlock)))
    };
    if let Some(run) = missing.iter().find(is_running) {
        return Err(format!(
            "the run in {:?} is still going. Wait for it, or end its processes.",
            study.run_directory(run)
        ));
    }
    match missing.first() {
        Some(_) if !plan.working_directory.is_dir() => Err(format!(
            "the study was run in {:?}, which is gone. Correct that in its study.json.",
            plan.working_directory
        )),
        Some(first) if !missing.iter().any(can_start) => Err(format!("cannot find {:?}.", first.command[0])),
        _ => Ok(()),
    }
}

/// Makes one run with its output in `run_directory`, and waits for it.
fn execute(plan: &StudyPlan, run: &PlannedRun, run_directory: &Path) -> io::Result<ExitStatus> {
    let (variables, words) = forwarded(plan, run);
    let mut command = Command::new(program::own_file()?);
    // Inherited settings are dropped. The plan has them all, so a resumed study measures as it did at first.
    let inherited = std::env::vars_os().map(|(name, _)| name);
    let settings = inherited.filter(|name| name.as_encoded_bytes().starts_with(PREFIX.as_bytes()));
    for name in settings.chain(plan.configurations.iter().flat_map(|other| other.keys()).map(OsString::from)) {
        command.env_remove(name);
    }
    if let Some(filter) = run.variables.get("POPMETER_FILTER").filter(|file| !file.is_empty()) {
        // The filter is kept for the record. If the file cannot be read, `popmeter run` says so.
        let filter = plan.working_directory.join(filter);
        special_files::refuse(&filter).and_then(|()| fs::copy(filter, run_directory.join("filter"))).ok();
    }
    let log = File::create(run_directory.join(LOG_FILE))?;
    // The run inherits the lock and keeps it if the study is killed, which lets `check` find it. Some file systems have
    // no locks.
    log.try_lock().ok();
    command
        .args(["run", "--output"])
        .arg(run_directory)
        .arg("--")
        .args(words)
        .envs(variables)
        .current_dir(&plan.working_directory);
    let input = plan.input.as_ref().map_or(Ok(Stdio::null()), |input| special_files::open(input).map(Stdio::from))?;
    command.stdin(input).stdout(log.try_clone()?).stderr(log).status()
}

/// Makes one run, and returns its report. The error is the reason why the run does not count.
fn attempt(plan: &StudyPlan, run: &PlannedRun, run_directory: &Path) -> Result<Report, String> {
    let status = execute(plan, run, run_directory).map_err(|error| format!("it could not be started ({error})"))?;
    if !status.success() {
        return Err(status.to_string());
    }
    if !run_directory.join(PROFILE_FILE).is_file() {
        return Err("it left no profile (\"popmeter doctor PROGRAM\" may say why)".to_owned());
    }
    let report = runs::read(run_directory);
    let report = report.map_err(|error| error.message.trim_end_matches('.').to_owned())?;
    if report.complete { Ok(report) } else { Err("its profile lacks some ranks".to_owned()) }
}

/// A warning if the run had other numbers of ranks or threads than were asked for. It counts at its real size.
fn size_warning(run: &PlannedRun, report: &Report) -> Option<String> {
    let Report { ranks, locations, .. } = *report;
    match (run.ranks, run.threads) {
        (Some(wanted), _) if wanted as usize != ranks => Some(format!(
            "It had {}, not {wanted}, and counts as such. Check the command, and that the launcher is of the program's MPI.",
            count(ranks as u64, "rank")
        )),
        (_, Some(wanted)) if wanted as usize * ranks != locations => Some(format!(
            "It had {} in all, not {}, and counts as such. Check that the program follows OMP_NUM_THREADS.",
            count(locations as u64, "thread"),
            wanted as usize * ranks
        )),
        _ => None,
    }
}

/// Makes the runs that have not finished, and returns the names of those that fail.
pub fn all(study: &StudyDirectory) -> Result<Vec<String>, CommandError> {
    let runs = study.plan.runs();
    let missing: Vec<_> = runs.iter().filter(|run| !study.is_finished(run)).collect();
    say(&match runs.len() - missing.len() {
        0 => {
            format!("{} to make. If that is cut short: {}", count(runs.len() as u64, "run"), setup::resume_line(study))
        }
        done => format!("{done} of {} runs have finished before.", runs.len()),
    });
    // The bar is drawn only on a terminal, and only once a second, as the runs may need every core.
    let style = ProgressStyle::with_template("[{bar:24}] {pos}/{len} done in {elapsed}; running {msg}");
    let bar =
        ProgressBar::new(missing.len() as u64).with_style(style.expect("the template is valid").progress_chars("=> "));
    bar.enable_steady_tick(Duration::from_secs(1));
    let mut failed = Vec::new();
    for (index, run) in missing.iter().enumerate() {
        bar.set_message(run.name.clone());
        let unwritable = |error| cannot_write(&study.run_directory(run), error);
        let start = Instant::now();
        let run_directory = study.begin(run).map_err(unwritable)?;
        fs::write(run_directory.join("command"), command_line(study, run) + "\n").map_err(unwritable)?;
        let outcome = match attempt(&study.plan, run, &run_directory) {
            Ok(report) => {
                study.finish(run).map_err(unwritable)?;
                let mut outcome = format!("took {}", seconds(start.elapsed().as_secs_f64()));
                if let Some(value) = report.standard.parallel {
                    outcome += &format!(", Parallel Efficiency {value:.3}");
                }
                if let Some(warning) = size_warning(run, &report) {
                    outcome += &format!(". {warning}");
                }
                outcome
            }
            Err(why) => {
                failed.push(run.name.clone());
                let log = study.run_directory(run).join(LOG_FILE);
                format!("failed: {why}. Its output is in {log:?}.{}", run_log::quoted_end(&log).unwrap_or_default())
            }
        };
        bar.suspend(|| say(&format!("[{}/{}] {} {outcome}", index + 1, missing.len(), run.name)));
        bar.inc(1);
    }
    bar.finish_and_clear();
    Ok(failed)
}
