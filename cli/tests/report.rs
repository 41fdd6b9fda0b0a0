//! `popmeter report` on a generated profile.

use std::process::Command;

use popmeter_cube::{Anchor, Cnode, Group, Location, MetricDefinition, Region, Row, SystemNode, Writer};
use serde_json::{Value, json};

/// A Score-P experiment of two ranks. They compute for 4 s and 10 s in `solve`, and the first then waits for the
/// second.
struct ScorepExperiment(tempfile::TempDir);

struct ReportOutput {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

impl ScorepExperiment {
    fn new() -> Self {
        let region = |(name, paradigm): (&str, &str)| Region {
            name: name.into(),
            paradigm: paradigm.into(),
            ..Region::default()
        };
        let anchor = Anchor {
            metrics: vec![MetricDefinition { name: "time".into(), ..MetricDefinition::default() }],
            regions: [("main", "compiler"), ("solve@@@", "compiler"), ("MPI_Barrier", "mpi")].map(region).into(),
            cnodes: (0..3).map(|region| Cnode { parent: (region > 0).then_some(0), region, site: None }).collect(),
            system: vec![SystemNode::default()],
            groups: (0..2).map(|rank| Group { rank, kind: "process".into(), ..Group::default() }).collect(),
            locations: (0..2).map(|group| Location { group, kind: "thread".into(), ..Location::default() }).collect(),
            ..Anchor::default()
        };
        let mut writer = Writer::new(std::io::Cursor::new(Vec::new()));
        writer.row(&anchor, 0, 1, &Row::Real(vec![4.0, 10.0])).unwrap();
        writer.row(&anchor, 0, 2, &Row::Real(vec![6.0, 0.0])).unwrap();
        // The name of `solve` gets a terminal's escape sequence. Our writer would not store one, but another tool may.
        let mut bytes = writer.finish(&anchor).unwrap().into_inner();
        let at = bytes.windows(3).position(|bytes| bytes == b"@@@").unwrap();
        bytes[at..at + 3].copy_from_slice(b"\x1b[H");
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join("profile.cubex"), bytes).unwrap();
        Self(directory)
    }

    fn report(&self, options: &[&str]) -> ReportOutput {
        let mut command = Command::new(env!("CARGO_BIN_EXE_popmeter"));
        let output =
            command.arg("report").args(options).arg(self.0.path()).env_remove("CLICOLOR_FORCE").output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        ReportOutput { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    fn json(&self, options: &[&str]) -> Value {
        serde_json::from_str(&self.report(&[options, &["--json"]].concat()).stdout).unwrap()
    }
}

#[test]
fn a_finding_has_its_fields_in_json_and_in_words() {
    let experiment = ScorepExperiment::new();
    let report = experiment.json(&[]);
    let expected = json!({
        "pattern": "load_imbalance", "aspect": "mpi", "value": 0.7, "threshold": 0.85, "bad": "below", "saving": 3.0,
        "loss": 3.0, "ranks": [1], "all_ranks": false, "spread_out": false, "when": null,
        "call_paths": [{
            "path": ["main", "solve\x1b[H"], "function": "solve\x1b[H", "merged": 1, "time": 3.0, "samples": null,
            "total_time": 14.0,
        }],
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&report["findings"][0][key], value, "{key}");
    }
    let text = experiment.report(&[]).stdout;
    assert!(text.contains("1. Load imbalance costs up to 3.00 s (30.0%) of the runtime\n"), "{text}");
    assert!(text.contains("The busiest rank works for 10.0 s, and the mean rank for 7.00 s. It arises on rank 1.\n"));
    assert!(text.lines().all(|line| line.chars().count() <= 100 || line.starts_with("  From ")));
}

#[test]
fn a_name_cannot_steer_the_terminal() {
    let experiment = ScorepExperiment::new();
    for options in [&[][..], &["--by-region", "--by-executable"], &["--focus", "slove"]] {
        let ReportOutput { stdout, stderr, .. } = experiment.report(options);
        let text = stdout + &stderr;
        // The rest of the sequence must remain. If it were gone, the sequence would only have been stripped because the
        // output is a pipe, and would still reach a terminal.
        assert!(text.contains("[H") && !text.contains('\x1b'), "{text}");
    }
}

#[test]
fn the_options_narrow_the_focus() {
    let experiment = ScorepExperiment::new();
    assert_eq!(experiment.json(&["--ranks", "0"])["standard"]["parallel"], 0.4);
    assert_eq!(experiment.json(&["--ranks", "0-9"])["selected_ranks"], "0-1");
    assert_eq!(experiment.json(&["--exclude", "sol*"])["runtime"], 6.0);
    assert_eq!(experiment.json(&["--by-region"])["by_region"][1]["standard"]["load_balance"], 0.7);
    assert_eq!(experiment.json(&["--by-executable"])["by_executable"][0]["ranks"], "0-1");
}

#[test]
fn requirements_set_the_exit_status() {
    let experiment = ScorepExperiment::new();
    for (conditions, status, said) in [
        (&["parallel>=0.7", "Load-Balance > 60%", "additive.thread==1", "runtime<=10", "findings<2"][..], 0, ""),
        (&["parallel>=0.8", "runtime<20"], 3, "popmeter: \"parallel>=0.8\" is not met: parallel is 0.7.\n"),
        (&["transfer>0.5"], 3, "transfer is not available"),
        (&["counters.frequency>1"], 3, "is not available"),
        (&["healthy==true"], 3, "healthy is false."),
        (&["paralel>=0.8"], 2, "names no figure"),
        (&["parallel"], 2, "in quotes"),
    ] {
        let output =
            experiment.report(&Vec::from_iter(conditions.iter().flat_map(|condition| ["--require", condition])));
        assert_eq!(
            (output.status, output.stdout.contains("Parallel Efficiency")),
            (Some(status), status != 2),
            "{conditions:?}"
        );
        assert!(output.stderr.contains(said) && output.stderr.is_empty() == said.is_empty(), "{}", output.stderr);
    }
}

#[test]
fn what_the_profile_cannot_answer_is_an_error() {
    let experiment = ScorepExperiment::new();
    for (options, status, said) in [
        (&["--from", "1s"][..], 1, "Score-P and Scalasca have no time slices"),
        (&["--over-time"], 1, "Score-P and Scalasca have no time slices"),
        (&["--waits"], 1, "scalasca -analyze -t"),
        (&["--ranks", "2"], 1, "its ranks are 0-1"),
        (&["--from", "1s", "--focus", "main"], 2, "cannot be used with"),
        (&["--peak-io", "5"], 2, "such as 800MB/s"),
    ] {
        let output = experiment.report(options);
        assert!(
            output.status == Some(status) && output.stdout.is_empty() && output.stderr.contains(said),
            "{}",
            output.stderr
        );
    }
}
