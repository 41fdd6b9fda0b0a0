//! `popmeter whatif` and `popmeter timeline` on a stored trace, and on files that are no such trace.

use serde_json::Value;

use crate::support::{FixtureRun, ProfileDirectory};

const TRACE: &str = "traced/trace.popmeter";

fn directory() -> ProfileDirectory {
    ProfileDirectory::with([("untraced", FixtureRun::new(1.0))]).and_traced()
}

fn whatif(directory: &ProfileDirectory, changes: &str) -> Value {
    serde_json::from_str(&directory.run(&format!("whatif --json {changes}traced"))).unwrap()
}

fn number(json: &Value) -> f64 {
    json.as_f64().unwrap()
}

#[test]
fn with_no_change_the_run_is_the_measured_one() {
    let directory = directory();
    let (report, survey) = (directory.report("traced"), whatif(&directory, ""));
    assert!(
        survey["measured"] == report["runtime"] && survey["predicted"] == report["runtime"] && survey["error"] == 0.0
    );
    assert!((number(&survey["replayed"]) - number(&report["runtime"])).abs() < 1e-4);
    for key in ["parallel", "load_balance", "communication"] {
        assert!(
            (number(&survey["measured_efficiencies"][key]) - number(&report["standard"][key])).abs() < 1e-6,
            "{key}"
        );
    }
    let functions = survey["functions"].as_array().unwrap().iter();
    let gains =
        functions.map(|function| (function["name"].as_str().unwrap(), (number(&function["gain"]) * 100.0).round()));
    assert_eq!(Vec::from_iter(gains), [("solve", 16.0), ("assemble", 8.0)]);
}

/// A step takes 60 ms, so these are the milliseconds that it takes after each change.
#[test]
fn each_option_gives_what_the_program_would() {
    let directory = directory();
    for (changes, step) in [
        ("--faster solve=50%", 40.0),
        ("--faster assemble=-50%", 70.0),
        ("--remove assemble", 40.0),
        ("--balance solve", 42.5),
        ("--balance-threads solve", 45.0),
        ("--balance-ranks solve", 56.0),
        ("--faster-io 50%", 60.0),
        ("--latency +15ms", 70.0),
        ("--bandwidth 400B/s", 75.0),
        ("--balance-threads hybrid/**/solve --faster assemble=50%", 35.0),
    ] {
        let prediction = whatif(&directory, &format!("{changes} "));
        assert!((number(&prediction["predicted"]) * 50.0 - step).abs() < 0.9, "{changes}: {prediction}");
    }
    let text = directory.run("whatif --faster solve=50% --bandwidth 1GB/s traced");
    assert!(text.contains("If solve takes 50.0% less time and the bandwidth is 1.00 GB/s"), "{text}");
    assert!(text.contains("Warning: The present bandwidth is not known"), "{text}");
    assert!(directory.fails("whatif --faster slove=10% traced").contains("solve"));
}

#[test]
fn findings_get_a_predicted_gain_only_for_the_whole_run() {
    let directory = directory();
    let has_prediction =
        |options: &str| directory.run(&format!("report {options}traced")).contains("Predicted from the");
    assert_eq!(["", "--markdown ", "--focus solve ", "--ranks 1 "].map(has_prediction), [true, true, false, false]);
    assert!(!directory.run("report --json traced").contains("predicted"));
}

#[test]
fn a_missing_damaged_or_foreign_trace_is_named_with_its_cause() {
    let directory = directory();
    let whole = std::fs::read(directory.join(TRACE)).unwrap();
    let altered =
        |at: usize| Vec::from_iter(whole.iter().zip(0..).map(|(&byte, index)| byte ^ (2 * u8::from(index == at))));
    for command in ["whatif", "timeline"] {
        assert!(
            directory
                .fails(&format!("{command} untraced"))
                .contains("has no trace, which predictions and timelines need")
        );
        for (bytes, cause) in [
            (whole[..whole.len() / 2].to_vec(), "cut short"),
            (Vec::new(), "cut short"),
            (altered(100), "a checksum is wrong"),
            (altered(12), "version 3 of the format"),
            (b"#Paraver (01/01/2026 at 00:00)".to_vec(), "not a trace of popmeter"),
        ] {
            std::fs::write(directory.join(TRACE), bytes).unwrap();
            let message = directory.fails(&format!("{command} traced"));
            assert!(message.contains(TRACE) && message.contains(cause), "{message}");
        }
    }
    let [report, message] = directory.ends_with(0, "report traced");
    assert!(report.contains("Thread imbalance") && message.contains("No gain is predicted"), "{message}");

    std::fs::write(directory.join("untraced/trace.popmeter"), &whole).unwrap();
    assert!(directory.fails("whatif untraced").contains("belongs to another profile"));
    std::fs::write(directory.join(TRACE), &whole).unwrap();
    std::fs::File::options().write(true).open(directory.join(TRACE)).unwrap().set_len(5_000_000_000).unwrap();
    assert!(directory.fails("whatif traced").contains("larger than the limit of 4.00 GB"));
    assert_eq!(directory.files(), ["traced", "untraced"]);
}

#[test]
fn a_timeline_replaces_only_another_and_says_what_it_cannot_show() {
    let directory = directory();
    for options in ["", "--wait 2 ", "--from 10% --to 0.5s --ranks 1 "] {
        directory.run(&format!("timeline {options}{TRACE}"));
    }
    assert_eq!(directory.files(), ["timeline.pftrace", "traced", "untraced"]);
    for (options, cause) in [
        ("-o traced/profile.cubex", "is no timeline of popmeter's"),
        ("--wait 99", "the profile lists only"),
        ("--from 5s", "The nearest that it has is 0.000000 s to 1.2"),
        ("--from 1s --to 0.5s", "--from must come before --to"),
        ("--ranks 2-3", "names none of the run's 2 ranks"),
    ] {
        let message = directory.fails(&format!("timeline {options} traced"));
        assert!(message.contains(cause), "{message}");
    }
}
