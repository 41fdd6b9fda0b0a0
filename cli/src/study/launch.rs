//! Makes a study's runs, one after another, each through `popmeter run`.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use popmeter_cube::storable;
use popmeter_pop::Report;
use popmeter_pop::convention::PROFILE_FILE;
use popmeter_pop::units::{count, seconds};
use popmeter_settings::PREFIX;

use super::archive::{Archive, cannot_write};
use super::plan::{Plan, Step};
use crate::run::Variables;
use crate::{Failure, launcher, program, say, scaling};

const LOG_FILE: &str = "output.log";
const SHOWN_LINES: usize = 3;
const LONGEST_LINE: usize = 300;
/// In bytes. It has room for the run's summary, and for lines on both sides.
const READ_OF_LOG: u64 = 64 << 10;

/// As one would type it.
pub fn shell_line(words: &[String]) -> String {
    let quoted = |word: &String| {
        let is_plain = !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "_-+=/.,:@%".contains(c));
        if is_plain { word.clone() } else { format!("'{}'", storable(word).replace('\'', r"'\''")) }
    };
    words.iter().map(quoted).collect::<Vec<_>>().join(" ")
}

fn locate(plan: &Plan, step: &Step) -> Option<std::path::PathBuf> {
    program::locate(step.command[0].as_ref()).map(|file| plan.working_directory.join(file))
}

/// The run's variables and command, such that the variables reach other hosts. `run` sees to popmeter's own.
fn forwarded(plan: &Plan, step: &Step) -> (Variables, Vec<OsString>) {
    let all = step.variables.iter().map(|(name, value)| (OsString::from(name), OsString::from(value)));
    let (settings, mut variables): (Variables, Variables) =
        all.partition(|(name, _)| name.as_encoded_bytes().starts_with(PREFIX.as_bytes()));
    let mut command = step.command.iter().map(OsString::from).collect();
    if let Some(file) = locate(plan, step).filter(|file| !variables.is_empty() && launcher::is_open_mpi(file)) {
        launcher::forward(&file, &mut command, &mut variables);
    }
    variables.extend(settings);
    (variables, command)
}

/// The shell's line for a run.
fn described(archive: &Archive, step: &Step) -> String {
    let (variables, command) = forwarded(&archive.plan, step);
    let word = |word: &std::ffi::OsStr| shell_line(&[word.to_string_lossy().into_owned()]);
    let mut words: Vec<_> = variables.iter().map(|(name, value)| format!("{}={}", word(name), word(value))).collect();
    words.push(format!("popmeter run -o {} --", word(archive.place(step).as_os_str())));
    words.extend(command.iter().map(|part| word(part)));
    words.extend(archive.plan.input.iter().map(|input| format!("< {}", word(input.as_os_str()))));
    words.join(" ")
}

pub fn dry_run(archive: &Archive) -> String {
    let line = |step: &Step| match archive.is_finished(step) {
        true => format!("# {} has finished.\n", step.name),
        false => described(archive, step) + "\n",
    };
    archive.plan.steps().iter().map(line).collect()
}

/// Finds what would spoil every run.
pub fn check(archive: &Archive) -> Result<(), String> {
    let plan = &archive.plan;
    let missing: Vec<_> = plan.steps().into_iter().filter(|step| !archive.is_finished(step)).collect();
    let can_start =
        |step: &Step| step.variables.contains_key("PATH") || locate(plan, step).is_some_and(|file| file.is_file());
    let is_running = |step: &&Step| {
        let log = File::open(archive.place(step).join(LOG_FILE));
        log.is_ok_and(|log| matches!(log.try_lock_shared(), Err(TryLockError::WouldBlock)))
    };
    if let Some(step) = missing.iter().find(is_running) {
        return Err(format!("the run in {:?} is still going. Wait for it, or end its processes.", archive.place(step)));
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

fn execute(plan: &Plan, step: &Step, place: &Path) -> io::Result<ExitStatus> {
    let (variables, words) = forwarded(plan, step);
    let mut command = Command::new(std::env::current_exe()?);
    // The plan has all settings, so that a resumed study measures as it did.
    let inherited = std::env::vars_os().map(|(name, _)| name);
    let settings = inherited.filter(|name| name.as_encoded_bytes().starts_with(PREFIX.as_bytes()));
    for name in settings.chain(plan.configurations.iter().flat_map(|other| other.keys()).map(OsString::from)) {
        command.env_remove(name);
    }
    if let Some(filter) = step.variables.get("POPMETER_FILTER").filter(|file| !file.is_empty()) {
        // If it is missing, `run` says so.
        fs::copy(plan.working_directory.join(filter), place.join("filter")).ok();
    }
    let log = File::create(place.join(LOG_FILE))?;
    // The run inherits the lock, and keeps it if the study is killed. Some file systems have none.
    log.try_lock().ok();
    command
        .args(["run", "--output"])
        .arg(place)
        .arg("--")
        .args(words)
        .envs(variables)
        .current_dir(&plan.working_directory);
    let input = plan.input.as_ref().map_or(Ok(Stdio::null()), |input| File::open(input).map(Stdio::from))?;
    command.stdin(input).stdout(log.try_clone()?).stderr(log).status()
}

/// The last lines that say something, each after a line end.
fn ending(log: &Path) -> io::Result<String> {
    let (mut file, mut bytes) = (File::open(log)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(READ_OF_LOG)))?;
    file.take(READ_OF_LOG).read_to_end(&mut bytes)?;
    let quoted = |line: &str| {
        format!("\n    | {}", storable(&String::from_iter(line.chars().take(LONGEST_LINE)).replace('\t', " ")))
    };
    Ok(last_lines(&String::from_utf8_lossy(&bytes)).into_iter().map(quoted).collect())
}

/// Those before popmeter's summary and those after it, as a program may fail on either side of `MPI_Finalize`.
fn last_lines(log: &str) -> Vec<&str> {
    let lines: Vec<_> = log.lines().filter(|line| line.contains(char::is_alphanumeric)).collect();
    let is_title =
        |pair: &[&str]| pair[0].starts_with("popmeter: ") && pair[0].contains(" rank") && pair[1].starts_with("  ");
    let (before, after) = match lines.windows(2).rposition(is_title) {
        Some(title) => {
            let rest = &lines[title + 1..];
            let body = rest.iter().take_while(|line| line.starts_with("  ")).count();
            let last = rest[..body].iter().position(|line| line.starts_with(&format!("  Wrote {PROFILE_FILE}")));
            (&lines[..title], &rest[last.map_or(body, |last| last + 1)..])
        }
        None => (&lines[..], &[][..]),
    };
    [before, after].map(|part| &part[part.len().saturating_sub(SHOWN_LINES)..]).concat()
}

fn attempt(plan: &Plan, step: &Step, place: &Path) -> Result<Report, String> {
    let status = execute(plan, step, place).map_err(|error| format!("it could not be started ({error})"))?;
    if !status.success() {
        return Err(status.to_string());
    }
    if !place.join(PROFILE_FILE).is_file() {
        return Err("it left no profile (\"popmeter doctor PROGRAM\" may say why)".to_owned());
    }
    let report = scaling::read(place);
    let report = report.map_err(|failure| failure.message.trim_end_matches('.').to_owned())?;
    if report.complete { Ok(report) } else { Err("its profile lacks some ranks".to_owned()) }
}

/// A run counts at the size that it had.
fn surprise(step: &Step, report: &Report) -> Option<String> {
    let Report { ranks, locations, .. } = *report;
    match (step.ranks, step.threads) {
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

/// Makes the runs that have not finished, and gives the names of those that fail.
pub fn all(archive: &Archive) -> Result<Vec<String>, Failure> {
    let steps = archive.plan.steps();
    let missing: Vec<_> = steps.iter().filter(|step| !archive.is_finished(step)).collect();
    say(&match steps.len() - missing.len() {
        0 => format!("{} to make. If that is cut short: {}", count(steps.len() as u64, "run"), archive.resume_line()),
        done => format!("{done} of {} runs have finished before.", steps.len()),
    });
    // It is drawn only on a terminal, and seldom, as the runs may need every core.
    let style = ProgressStyle::with_template("[{bar:24}] {pos}/{len} done in {elapsed}; running {msg}");
    let bar =
        ProgressBar::new(missing.len() as u64).with_style(style.expect("the template is valid").progress_chars("=> "));
    bar.enable_steady_tick(Duration::from_secs(1));
    let mut failed = Vec::new();
    for (index, step) in missing.iter().enumerate() {
        bar.set_message(step.name.clone());
        let (unwritable, start) = (|error| cannot_write(&archive.place(step), error), Instant::now());
        let place = archive.begin(step).map_err(unwritable)?;
        fs::write(place.join("command"), described(archive, step) + "\n").map_err(unwritable)?;
        let outcome = match attempt(&archive.plan, step, &place) {
            Ok(report) => {
                archive.finish(step).map_err(unwritable)?;
                let mut outcome = format!("took {}", seconds(start.elapsed().as_secs_f64()));
                outcome.extend(report.standard.parallel.map(|value| format!(", Parallel Efficiency {value:.3}")));
                outcome.extend(surprise(step, &report).map(|surprise| format!(". {surprise}")));
                outcome
            }
            Err(why) => {
                failed.push(step.name.clone());
                let log = archive.place(step).join(LOG_FILE);
                format!("failed: {why}. Its output is in {log:?}.{}", ending(&log).unwrap_or_default())
            }
        };
        bar.suspend(|| say(&format!("[{}/{}] {} {outcome}", index + 1, missing.len(), step.name)));
        bar.inc(1);
    }
    bar.finish_and_clear();
    Ok(failed)
}

#[cfg(test)]
mod tests {
    use super::last_lines;

    #[test]
    fn the_programs_last_lines_are_not_those_of_the_summary() {
        let summary =
            "\npopmeter: app, 2 ranks, 1.00 s\n\n  Parallel Efficiency 0.8\n  Wrote profile.cubex and summary.json\n";
        assert_eq!(last_lines(&format!("a\nb\nc\ndiverged\n{summary}")), ["b", "c", "diverged"]);
        assert_eq!(last_lines(&format!("a\n{summary}  no result\n---\n")), ["a", "  no result"]);
        assert_eq!(last_lines("a\npopmeter: cannot start it.\n"), ["a", "popmeter: cannot start it."]);
    }
}
