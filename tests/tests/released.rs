//! Checks that today's build stays compatible with what released builds have written and exported.
//!
//! Each folder in `tests/released` holds the files of one release; its README says how they were made. These tests need
//! no MPI.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use popmeter_tests::{build_output, in_repository};
use serde_json::{Value, json};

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

/// Lists the places, as JSON pointers below `pointer`, at which `actual` lacks or changes a value of `released`. A
/// later release may add keys to an object, so those are no difference.
fn differences(pointer: &str, released: &Value, actual: Option<&Value>) -> Vec<String> {
    match (released, actual) {
        (Value::Object(released), Some(Value::Object(actual))) => released
            .iter()
            .flat_map(|(key, value)| differences(&format!("{pointer}/{key}"), value, actual.get(key)))
            .collect(),
        (Value::Array(released), Some(Value::Array(actual))) if released.len() == actual.len() => (0..released.len())
            .flat_map(|index| differences(&format!("{pointer}/{index}"), &released[index], actual.get(index)))
            .collect(),
        _ if actual == Some(released) => Vec::new(),
        _ => vec![pointer.to_owned()],
    }
}

/// A release's report, with the values that have been corrected since in place of those that it had wrong.
fn corrected_report(folder: &Path, file: &str) -> Value {
    let read = |path: &Path| serde_json::from_slice::<Value>(&fs::read(path).unwrap()).unwrap();
    let mut report = read(&folder.join(file));
    let corrections = read(Path::new(&format!("{}-corrections.json", folder.display())));
    for correction in corrections.as_array().unwrap() {
        for (pointer, value) in correction["values"][file].as_object().into_iter().flatten() {
            *report.pointer_mut(pointer).unwrap() = value.clone();
        }
    }
    report
}

/// Compares today's `report --json` with the release's.
fn assert_same_report(folder: &Path, released_file: &str, arguments: &str) {
    let mut report = Command::new(build_output("popmeter"));
    report.args(["report", "--json"]).args(arguments.split(' ')).current_dir(folder).env_clear();
    let actual: Value = serde_json::from_str(&output_of(&mut report)).unwrap();
    let released = corrected_report(folder, released_file);
    let mut changed = differences("", &released, Some(&actual));
    if arguments.ends_with(".pieces") {
        // A report on pieces merges them first, and says how long that took.
        changed.retain(|pointer| pointer != "/measurement/reduction_seconds");
    }
    if let Some(first) = changed.first() {
        let [before, now] = [&released, &actual].map(|report| report.pointer(first));
        panic!("{released_file:?} differs at {changed:?}. The first was {before:?}, and is now {now:?}");
    }
}

#[test]
fn the_comparison_accepts_new_keys_and_nothing_else() {
    let released = json!({"a": [{"b": 0.1}], "c": null, "d": [1], "e": {"f": 1}});
    let extended = json!({"a": [{"b": 0.1, "new": 2}], "c": null, "d": [1], "e": {"f": 1}, "new": null});
    assert_eq!(differences("", &released, Some(&extended)), [""; 0]);
    let changed = json!({"a": [{"b": 0.10000000000000002}], "d": [1, 2], "e": {"f": 1.0}});
    assert_eq!(differences("", &released, Some(&changed)), ["/a/0/b", "/c", "/d", "/e/f"]);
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
