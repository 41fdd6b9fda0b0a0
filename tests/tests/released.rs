//! Checks that today's build stays compatible with what released builds have written and exported.
//!
//! Each folder in `tests/released` holds the files of one release; its README says how they were made. These tests need
//! no MPI.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use popmeter_tests::{build_output, in_repository};

/// Returns the folder of each release.
fn releases() -> Vec<PathBuf> {
    let entries = fs::read_dir(in_repository("tests/released")).unwrap();
    let folders: Vec<_> = entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
    assert!(!folders.is_empty());
    folders
}

/// Runs a command that must succeed, and returns its standard output.
fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Compares today's `report --json` with the release's, line by line.
fn assert_same_report(folder: &Path, expected_file: &str, arguments: &str) {
    let mut report = Command::new(build_output("popmeter"));
    report.args(["report", "--json"]).args(arguments.split(' ')).current_dir(folder).env_clear();
    let actual = output_of(&mut report);
    let expected_file = folder.join(expected_file);
    let expected = fs::read_to_string(&expected_file).unwrap();
    // A report on pieces merges them first, and says how long that took.
    let is_merge_time = |line: &str| arguments.ends_with(".pieces") && line.contains("\"reduction_seconds\":");
    for (index, (actual, expected)) in actual.lines().zip(expected.lines()).enumerate() {
        if !(is_merge_time(actual) && is_merge_time(expected)) {
            assert_eq!(actual, expected, "at line {} of {expected_file:?}", index + 1);
        }
    }
    assert_eq!(actual.lines().count(), expected.lines().count(), "the length of {expected_file:?}");
}

#[test]
fn released_profiles_and_pieces_give_the_same_reports() {
    let reports = fs::read_to_string(in_repository("tests/released/reports.txt")).unwrap();
    assert!(reports.contains(".cubex\n") && reports.contains(".pieces\n"));
    for folder in releases() {
        for line in reports.lines() {
            let (expected_file, arguments) = line.split_once(' ').unwrap();
            assert_same_report(&folder, expected_file, arguments);
        }
    }
}

/// A program that is linked with the library would not start without one of its symbols, and a preloaded library would
/// silently stop measuring that call.
#[test]
fn every_released_export_is_still_exported() {
    let mut nm = Command::new("nm");
    let listing =
        output_of(nm.args(["--dynamic", "--defined-only", "--format=just-symbols", &build_output("libpopmeter.so")]));
    let exports: BTreeSet<_> = listing.lines().collect();
    for folder in releases() {
        let released = fs::read_to_string(folder.join("exports.txt")).unwrap();
        let missing: Vec<_> = released.lines().filter(|name| !exports.contains(name)).collect();
        assert!(released.contains("\nMPI_Send\n") && missing.is_empty(), "{folder:?} exports {missing:?}");
    }
}
