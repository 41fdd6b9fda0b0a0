//! Source lines follow a profile through `mean` and `cut`, and the peaks that `popmeter peaks` stores reach the reports.

use popmeter_pop::convention::setup;
use serde_json::{Value, json};

use crate::support::{FixtureRun, ProfileDirectory};

#[test]
fn lines_are_averaged_and_cut_with_their_call_paths() {
    let sampled = |slowness, file| FixtureRun::new(slowness).with_lines(file);
    let directory =
        ProfileDirectory::with([("a", sampled(1.0, "a.c")), ("b", sampled(3.0, "a.c")), ("old", FixtureRun::new(1.0))]);
    let lines = |profile| {
        let report = directory.report(profile);
        json!(Vec::from_iter(report["hot_lines"].as_array().unwrap().iter().map(|at| json!([at["line"], at["time"]]))))
    };
    directory.run("mean a b");
    assert_eq!(lines("mean.cubex"), json!([[3, 30.0], [30, 4.0]]));
    directory.run("cut --root solve a");
    assert_eq!(lines("cut.cubex"), json!([[3, 15.0]]));
    directory.run("mean -o mixed.cubex a old");
    assert!(directory.fails("report --lines mixed.cubex").contains("it has no source lines"));
}

#[test]
fn stored_peaks_serve_the_profiles_of_that_kind_of_node_unless_others_are_given() {
    let cpus = popmeter_counters::topology::online_cpus("/sys".as_ref()).len();
    let on = |cpus: usize| {
        let run = FixtureRun::new(1.0).with_attribute(setup::CPUS, &cpus.to_string());
        run.with_attribute(setup::PROCESSOR, &popmeter_arch::model_name().unwrap())
    };
    let directory = ProfileDirectory::with([("here", on(cpus)), ("elsewhere", on(2 * cpus))]);
    let run = |line| {
        let output = directory.command(line).env("XDG_DATA_HOME", directory.join("data")).output().unwrap();
        assert!(output.status.success());
        (serde_json::from_slice::<Value>(&output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
    };
    let (measured, message) = run("peaks --json");
    let rate = |key: &str| measured[key].as_f64().unwrap();
    assert!(rate("flops") > 0.0 && rate("memory_bandwidth") > 0.0 && !measured["domains"][0].is_null());
    let used = |line| ["flops", "memory_bandwidth"].map(|key| run(line).0["peaks"][key].as_f64());
    if message.contains("only some of the node's cores") {
        return assert_eq!(used("report --json here"), [None; 2]);
    }
    assert_eq!(used("report --json here"), [Some(rate("flops")), Some(rate("memory_bandwidth"))]);
    assert_eq!(used("report --json --peak-flops 2Gflop/s here"), [Some(2e9), Some(rate("memory_bandwidth"))]);
    assert_eq!(used("report --json elsewhere"), [None; 2]);

    let file = std::fs::read_dir(directory.join("data/popmeter/peaks")).unwrap().next().unwrap().unwrap().path();
    std::fs::write(&file, format!("\u{feff}{measured:#}").replace('\n', "\r\n")).unwrap();
    assert_eq!(used("report --json here")[0], Some(rate("flops")));
    std::fs::write(&file, "{").unwrap();
    let (report, message) = run("report --json here");
    assert!(report["peaks"]["flops"].is_null() && message.contains("Run popmeter peaks again"));
}
