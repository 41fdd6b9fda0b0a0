//! What the machine and the installation allow.

use std::path::Path;
use std::process::Command;

use popmeter_settings::{Rate, Settings};

use super::{Line, State};
use crate::{launcher, program};

pub const OPEN_MPI: &str = "Open MPI";
pub const MPICH: &str = "the MPICH family";

pub fn launcher_family(file: &Path) -> Option<&'static str> {
    let is_hydra = || file.canonicalize().is_ok_and(|file| file.ends_with("mpiexec.hydra"));
    if launcher::is_open_mpi(file) { Some(OPEN_MPI) } else { is_hydra().then_some(MPICH) }
}

/// Starts this command under `run`, which tries the settings, the library's place and the loader.
fn library() -> Line {
    let tried =
        std::env::current_exe().and_then(|own| Command::new(&own).arg("run").arg(&own).arg("--version").output());
    let said = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().trim_start_matches("popmeter: ").replace('\n', " ");
    let cure = "Build and install popmeter on this machine.";
    let (state, fact) = match tried {
        Err(error) => (State::Stop, format!("popmeter cannot start itself: {error}. {cure}")),
        Ok(output) if output.stderr.starts_with(b"popmeter: ") && !output.status.success() => {
            (State::Stop, said(&output.stderr))
        }
        Ok(output) if !output.status.success() || said(&output.stderr).contains("libpopmeter.so") => {
            (State::Stop, format!("It cannot be preloaded ({}). {cure}", said(&output.stderr)))
        }
        Ok(_) => (State::Fine, "libpopmeter.so can be preloaded, and the settings are valid.".to_owned()),
    };
    Line("Library", state, fact)
}

fn launchers() -> Line {
    let describe = |name: &str| {
        let family = launcher_family(&program::locate(name.as_ref())?);
        Some(family.map_or(name.to_owned(), |family| format!("{name} ({family})")))
    };
    let found: Vec<_> = ["mpirun", "mpiexec", "srun", "aprun"].into_iter().filter_map(describe).collect();
    let none = "No launcher is on the PATH. For an MPI program, load its MPI's module; others need none.";
    match found.is_empty() {
        true => Line("MPI", State::Gap, none.to_owned()),
        false => Line("MPI", State::Fine, format!("Launchers: {}.", found.join(", "))),
    }
}

fn sampling(rate: Rate, is_safe: bool) -> Line {
    let lost = "so computation is not shared out over functions";
    let (state, fact) = match rate {
        Rate::Off => (State::Gap, format!("POPMETER_SAMPLE is off, {lost}. Unset it.")),
        Rate::Auto if !is_safe => (
            State::Gap,
            format!(
                "Before Linux 5.10 a sample can interrupt a system call. It is off, {lost}. If the program retries \
                 after EINTR, set POPMETER_SAMPLE=on."
            ),
        ),
        Rate::Auto => (State::Fine, format!("{} samples a second place computation in functions.", Rate::USUAL)),
        Rate::Hertz(rate) => (State::Fine, format!("{rate} samples a second, as POPMETER_SAMPLE says.")),
    };
    Line("Sampling", state, fact)
}

/// `counted` and `gaps` are what opening the `wanted` events has shown.
fn counters(wanted: &[String], (counted, gaps): (Vec<String>, Vec<String>)) -> Vec<Line> {
    let off = wanted.is_empty().then(|| "POPMETER_COUNTERS is off, so there is no IPC. Unset it.".to_owned());
    let fine = (!counted.is_empty()).then(|| Line("Counters", State::Fine, format!("Counts {}.", counted.join(", "))));
    fine.into_iter().chain(gaps.into_iter().chain(off).map(|gap| Line("Counters", State::Gap, gap))).collect()
}

pub fn examine() -> Vec<Line> {
    let settings = Settings::read(std::env::vars_os()).0;
    let mut lines =
        vec![library(), launchers(), sampling(settings.sample, popmeter_counters::timers_never_interrupt())];
    lines.extend(counters(&settings.counters, popmeter_counters::diagnose(&settings.counters)));
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_that_count_are_listed_before_the_gaps() {
        let lines =
            counters(&["flops".into()], (vec!["instructions".into(), "cycles".into()], vec!["No flops.".into()]));
        let found: Vec<_> = lines.iter().map(|line| (line.1 == State::Fine, &*line.2)).collect();
        assert_eq!(found, [(true, "Counts instructions, cycles."), (false, "No flops.")]);
    }

    #[test]
    fn sampling_on_an_old_kernel_is_a_gap_unless_it_is_asked_for() {
        let is_gap = |(rate, is_safe)| sampling(rate, is_safe).1 == State::Gap;
        let cases = [(Rate::Auto, true), (Rate::Auto, false), (Rate::Hertz(50), false), (Rate::Off, true)];
        assert_eq!(cases.map(is_gap), [false, true, false, true]);
    }
}
