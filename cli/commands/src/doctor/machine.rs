//! The checks of the machine and of popmeter's installation.

use std::path::Path;
use std::process::Command;

use popmeter_counters::{TimerKind, timer_kind};
use popmeter_settings::{SampleRate, Settings};

use super::diagnosis::{CheckStatus, Diagnosis};
use crate::common::launch::{launcher, program};

/// The two families of MPI libraries, as messages name them.
pub const OPEN_MPI: &str = "Open MPI";
pub const MPICH: &str = "the MPICH family";

/// The MPI family that a launcher belongs to. `None` for one that serves any, such as `srun`, or is unknown.
pub fn launcher_family(file: &Path) -> Option<&'static str> {
    let is_hydra = || file.canonicalize().is_ok_and(|file| file.ends_with("mpiexec.hydra"));
    if launcher::is_open_mpi(file) { Some(OPEN_MPI) } else { is_hydra().then_some(MPICH) }
}

/// Starts `popmeter run popmeter --version`, which tests that the settings are valid, that the library is found and
/// that the loader accepts it.
fn library() -> Diagnosis {
    let tried = program::own_file().and_then(|own| Command::new(&own).arg("run").arg(&own).arg("--version").output());
    let said = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().trim_start_matches("popmeter: ").replace('\n', " ");
    let cure = "Build and install popmeter on this machine.";
    let (status, fact) = match tried {
        Err(error) => (CheckStatus::Stop, format!("popmeter cannot start itself: {error}. {cure}")),
        Ok(output) if output.stderr.starts_with(b"popmeter: ") && !output.status.success() => {
            (CheckStatus::Stop, said(&output.stderr))
        }
        Ok(output) if !output.status.success() || said(&output.stderr).contains("libpopmeter.so") => {
            (CheckStatus::Stop, format!("It cannot be preloaded ({}). {cure}", said(&output.stderr)))
        }
        Ok(_) => (CheckStatus::Fine, "libpopmeter.so can be preloaded, and the settings are valid.".to_owned()),
    };
    Diagnosis::new("Library", status, fact)
}

fn launchers() -> Diagnosis {
    let describe = |name: &str| {
        let family = launcher_family(&program::locate(name.as_ref())?);
        Some(family.map_or(name.to_owned(), |family| format!("{name} ({family})")))
    };
    let found: Vec<_> = ["mpirun", "mpiexec", "srun", "aprun"].into_iter().filter_map(describe).collect();
    let none = "No launcher is on the PATH. For an MPI program, load its MPI's module; others need none.";
    match found.is_empty() {
        true => Diagnosis::new("MPI", CheckStatus::Gap, none.to_owned()),
        false => Diagnosis::new("MPI", CheckStatus::Fine, format!("Launchers: {}.", found.join(", "))),
    }
}

/// `is_safe` says whether this kernel's CPU timers never interrupt a system call.
fn sampling(rate: SampleRate, is_safe: bool) -> Diagnosis {
    let lost = "so computation is not shared out over functions";
    let [major, minor] = popmeter_arch::KERNEL_WITH_SAFE_TIMERS;
    let (status, fact) = match rate {
        SampleRate::Off => (CheckStatus::Gap, format!("POPMETER_SAMPLE is off, {lost}. Unset it.")),
        SampleRate::Auto if !is_safe => (
            CheckStatus::Gap,
            format!(
                "Before Linux {major}.{minor}, samples need perf events, which are forbidden here. It is off, {lost}. \
                 Ask for kernel.perf_event_paranoid=2, or if the program retries after EINTR, set POPMETER_SAMPLE=on."
            ),
        ),
        SampleRate::Auto => {
            (CheckStatus::Fine, format!("{} samples a second place computation in functions.", SampleRate::USUAL))
        }
        SampleRate::Hertz(rate) => (CheckStatus::Fine, format!("{rate} samples a second, as POPMETER_SAMPLE says.")),
    };
    Diagnosis::new("Sampling", status, fact)
}

/// `wanted` are the events of `POPMETER_COUNTERS`. Trying to open them has given the names of those that can be
/// `counted`, and in `gaps` a message on each problem.
fn counters(wanted: &[String], (counted, gaps): (Vec<String>, Vec<String>)) -> Vec<Diagnosis> {
    let mut lines = Vec::new();
    if !counted.is_empty() {
        lines.push(Diagnosis::new("Counters", CheckStatus::Fine, format!("Counts {}.", counted.join(", "))));
    }
    lines.extend(gaps.into_iter().map(|gap| Diagnosis::new("Counters", CheckStatus::Gap, gap)));
    if wanted.is_empty() {
        let fact = "POPMETER_COUNTERS is off, so there is no IPC. Unset it.";
        lines.push(Diagnosis::new("Counters", CheckStatus::Gap, fact.to_owned()));
    }
    lines
}

pub fn examine() -> Vec<Diagnosis> {
    let settings = Settings::read(std::env::vars_os()).0;
    let mut lines = vec![library(), launchers(), sampling(settings.sample, timer_kind() != TimerKind::Interrupting)];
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
        let found: Vec<_> = lines.iter().map(|line| (line.status == CheckStatus::Fine, &*line.text)).collect();
        assert_eq!(found, [(true, "Counts instructions, cycles."), (false, "No flops.")]);
    }

    #[test]
    fn sampling_on_an_old_kernel_is_a_gap_unless_it_is_asked_for() {
        let is_gap = |(rate, is_safe)| sampling(rate, is_safe).status == CheckStatus::Gap;
        let cases = [
            (SampleRate::Auto, true),
            (SampleRate::Auto, false),
            (SampleRate::Hertz(50), false),
            (SampleRate::Off, true),
        ];
        assert_eq!(cases.map(is_gap), [false, true, false, true]);
    }
}
