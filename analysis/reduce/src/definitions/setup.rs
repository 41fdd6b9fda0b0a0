//! What a rank adds to the attributes that say how the run was set up. Their number and their lengths are bounded,
//! whatever the size of the job.
//!
//! Their keys and meanings are in [`popmeter_pop::convention::setup`].

use std::collections::BTreeMap;

use popmeter_cube::storable;
use popmeter_pop::RankSet;
use popmeter_pop::convention::setup;
use popmeter_recording::{Recording, ThreadRecording};

use crate::input::{ProcessMeasurement, RunSetup};

/// The most characters of a value. A command line is shorter than this already.
const MAX_CHARACTERS: usize = 2048;

/// This rank's attributes, by their keys.
pub fn attributes(rank: u32, measurement: &ProcessMeasurement) -> BTreeMap<String, String> {
    let mut attributes = measurement.setup.as_ref().map(of_process).unwrap_or_default();
    if rank < setup::BINDING_RANKS {
        attributes.push((format!("{}{rank}", setup::BINDING), binding(&measurement.recording)));
    }
    attributes.into_iter().filter_map(|(key, value)| Some((key, bounded(&value?)))).collect()
}

fn of_process(process: &RunSetup) -> Vec<(String, Option<String>)> {
    let start = process.start.and_then(|seconds| jiff::Timestamp::from_second(seconds).ok());
    let texts = [
        (setup::COMMAND, process.command.clone()),
        (setup::START, start.map(|start| start.to_string())),
        (setup::MPI, process.mpi_version.as_deref().and_then(mpi_name)),
        (setup::OPENMP, Some(process.openmp_runtimes.join(", ")).filter(|names| !names.is_empty())),
        (setup::PROCESSOR, process.processor.clone()),
        (setup::CPUS, process.cpus.map(|cpus| cpus.to_string())),
        (setup::VECTOR_BITS, process.vector_bits.map(|bits| bits.to_string())),
    ];
    let variable = |name| (format!("{}{name}", setup::VARIABLE), process.variables.get(name).cloned());
    texts.into_iter().map(|(key, text)| (key.to_owned(), text)).chain(setup::VARIABLES.map(variable)).collect()
}

/// The name and the version in the text of `MPI_Get_library_version`, without what that says of the library's build.
fn mpi_name(version: &str) -> Option<String> {
    let line = version.trim_start().lines().next()?.split(", package:").next()?;
    // MPICH and most of its relatives lay their text out as a table.
    let line = line.strip_prefix("MPI VERSION").unwrap_or(line);
    Some(Vec::from_iter(line.split_whitespace().filter(|word| !["Version:", "Version", ":"].contains(word))).join(" "))
}

/// The allowed cores of the master and of each worker. `None` if they are known for no thread.
fn binding(recording: &Recording) -> Option<String> {
    let cores = |thread: &ThreadRecording| {
        let cores = thread.usage.as_ref().map(|usage| &usage.cores).filter(|cores| !cores.is_empty())?;
        Some(RankSet::from_iter(cores.iter().copied()).to_string())
    };
    let team = recording.threads.iter().filter(|thread| thread.kind.counts_in_efficiencies());
    let threads = Vec::from_iter(team.map(cores));
    let entry = |alike: &[Option<String>]| {
        let cores = alike[0].as_deref().unwrap_or("unknown");
        if alike.len() == 1 { cores.to_owned() } else { format!("{cores} ({} threads)", alike.len()) }
    };
    threads.iter().any(Option::is_some).then(|| Vec::from_iter(threads.chunk_by(PartialEq::eq).map(entry)).join("; "))
}

/// `text` as the profile stores it. If it is too long, it ends with `...` in place of the number or word that is cut.
fn bounded(text: &str) -> String {
    storable(&match text.char_indices().nth(MAX_CHARACTERS) {
        Some((end, _)) => format!("{}...", text[..end].trim_end_matches(char::is_alphanumeric)),
        None => text.to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use popmeter_metrics::LocationKind::{self, Helper, Master, Worker};
    use popmeter_recording::Usage;

    use super::*;

    #[test]
    fn an_mpi_library_is_named_without_the_details_of_its_build() {
        let names = [
            ("Open MPI v4.1.4, package: Debian OpenMPI, ident: 4.1.4, repo rev: v4.1.4", "Open MPI v4.1.4"),
            ("MPICH Version:\t4.0.2\nMPICH Release date:\tThu Apr  7 12:34:45 CDT 2022\n", "MPICH 4.0.2"),
            ("MVAPICH2 Version      :\t2.3.7\nMVAPICH2 Device       :\tch3:mrail\n", "MVAPICH2 2.3.7"),
            (
                "MPI VERSION    : CRAY MPICH version 8.1.4 (ANL base 3.4a2)\n",
                "CRAY MPICH version 8.1.4 (ANL base 3.4a2)",
            ),
            ("Intel(R) MPI Library 2021.10 for Linux* OS\n", "Intel(R) MPI Library 2021.10 for Linux* OS"),
        ];
        for (version, name) in names {
            assert_eq!(mpi_name(version).as_deref(), Some(name));
        }
        assert_eq!(mpi_name(""), None);
    }

    fn binding_of(threads: impl IntoIterator<Item = (LocationKind, Vec<u32>)>) -> Option<String> {
        let thread = |(kind, cores): (_, Vec<_>)| ThreadRecording {
            kind,
            usage: Some(Usage { cores: cores.into_iter().collect(), ..Usage::default() }),
            ..ThreadRecording::default()
        };
        let recording = Recording { threads: threads.into_iter().map(thread).collect(), ..Recording::default() };
        attributes(3, &ProcessMeasurement { recording, ..ProcessMeasurement::default() })
            .remove("popmeter.setup.binding.3")
    }

    #[test]
    fn the_binding_lists_the_team_in_order_and_is_bounded() {
        let threads =
            [(Master, vec![0, 8]), (Worker, vec![2, 3]), (Worker, vec![2, 3]), (Worker, vec![]), (Helper, vec![9])];
        assert_eq!(binding_of(threads).as_deref(), Some("0,8; 2-3 (2 threads); unknown"));
        assert_eq!(binding_of([(Master, vec![])]), None);
        let long = binding_of((1000..9000).map(|core| (Worker, vec![core]))).unwrap();
        assert!(long.starts_with("1000; 1001; ") && long.ends_with("; 1340; ..."), "{long}");
    }
}
