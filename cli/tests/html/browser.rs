//! Makes the profiles that the browser tests open, and runs those tests with Node.js.

use std::process::{Command, Stdio};

use popmeter_cube::{
    Cnode, Dimension, Group, Location, MetricDefinition, Region, Row, SystemNode, Topology, ValueType,
};
use popmeter_metrics::Metric::{IdealTime, IdealTimeOutsideRegions};
use popmeter_pop::convention::PAIRS_MEMBER;

use crate::support::{FixtureRun, ProfileDirectory, needed};

/// The browser that `cli/tests/explorer/support.js` starts.
const BROWSER: &str = "/usr/bin/chromium-headless-shell";
/// Real profiles of Score-P and Scalasca, which are too large for the repository.
const SAMPLES: [&str; 3] = ["bt-mz_2x4", "scalasca_scout", "kripke_8"];

/// Adds a function below the cnode `parent`, and returns its cnode.
fn call(run: &mut FixtureRun, parent: usize, name: &str) -> usize {
    let regions = &mut run.anchor.regions;
    regions.push(Region { name: name.into(), role: "function".into(), ..Region::default() });
    run.anchor.cnodes.push(Cnode { parent: Some(parent), region: regions.len() - 1, site: None });
    run.anchor.cnodes.len() - 1
}

/// A run with names that look like markup, a recursive function, metrics of a minimum and a maximum, and a topology.
fn awkward() -> FixtureRun {
    let mut run = FixtureRun::new(1.0)
        .renamed("app", "</title><script>alert(1)</script>")
        .renamed("output", "</script><img src=x>");
    let outer = call(&mut run, 3, "std::ostream& ns::Grid<double>::operator<<(int) const");
    let inner = call(&mut run, outer, "std::ostream& ns::Grid<double>::operator<<(int) const");
    for name in ["time", "comp"] {
        run.add(name, outer, [0.5, 0.0, 0.5, 0.0]);
        run.add(name, inner, [0.25, 0.0, 0.25, 0.0]);
    }
    for (name, value_type) in [("max_time", ValueType::MaxDouble), ("min_time", ValueType::MinDouble)] {
        run.anchor.metrics.push(MetricDefinition {
            name: name.into(),
            unit: "sec".into(),
            value_type,
            ..MetricDefinition::default()
        });
        run.add(name, 4, [0.5, 0.0, 0.75, 0.0]);
        run.add(name, 8, [2.0, 0.0, 0.25, 0.0]);
    }
    run.anchor.topologies.push(Topology {
        name: "Ring".into(),
        dimensions: vec![Dimension { name: "x".into(), size: 2, periodic: true }],
        coordinates: vec![(0, vec![1]), (2, vec![0])],
    });
    run
}

/// A run whose ranks compute equally long but wait for each other in turn. Most of the delay cost is in `solve` itself.
fn serialised() -> FixtureRun {
    let mut run = FixtureRun::new(1.0);
    for (name, cnode, seconds) in [
        ("comp", 5, [3.0, 0.0, 0.0, 0.0]),
        ("omp_idle_threads", 5, [0.0, 3.0, 0.0, 0.0]),
        ("mpi", 8, [0.0, 0.0, 3.0, 0.0]),
        ("omp_idle_threads", 8, [0.0, 0.0, 0.0, 3.0]),
        // This time is neither useful nor in MPI, which makes the standard and the multiplicative model differ.
        ("omp_time", 7, [0.5; 4]),
    ] {
        run.add(name, cnode, seconds);
        run.add("time", cnode, seconds);
    }
    for metric in [IdealTime, IdealTimeOutsideRegions] {
        run.add(metric.name(), 8, [3.0, 0.0, 3.0, 0.0]);
    }
    run.add("delay", 5, [3.0, 0.0, 0.0, 0.0]);
    run.add("delay", 6, [0.0, 0.0, 1.0, 0.0]);
    run
}

/// A run of 1,000 ranks with two threads each, 80 more call paths, and values that do not compress.
fn wide() -> FixtureRun {
    let mut run = FixtureRun::new(1.0);
    for function in 0..80 {
        let cnode = call(&mut run, 3, &format!("step_{}", function % 40));
        for name in ["time", "comp"] {
            run.add(name, cnode, [0.25, 0.0, 0.5, 0.0]);
        }
    }
    run.members.retain(|&name, _| name == PAIRS_MEMBER);
    let anchor = &mut run.anchor;
    anchor.system.extend((0..10).map(|host| SystemNode {
        parent: Some(0),
        name: format!("n{host}"),
        class: "node".into(),
    }));
    let process = |rank: u32| Group {
        node: 1 + rank as usize / 100,
        name: format!("MPI Rank {rank}"),
        rank,
        kind: "process".into(),
    };
    anchor.groups = (0..1000).map(process).collect();
    anchor.locations = (0..2000).map(|at| Location { group: at / 2, ..anchor.locations[at % 2].clone() }).collect();
    for (&(_, cnode), row) in &mut run.rows {
        *row = match &*row {
            Row::Count(counts) => Row::Count(counts.repeat(500)),
            Row::Real(values) => {
                Row::Real((0..2000).map(|at| values[at % 4] * (1.5 + ((at + 2000 * cnode) as f64).sin())).collect())
            }
        };
    }
    run
}

#[test]
fn the_page_shows_in_a_browser_what_the_commands_print() {
    let test = "the_page_shows_in_a_browser_what_the_commands_print";
    if needed(test, "cli/node_modules/playwright-core", "the browser's driver that scripts/test installs").is_none()
        || needed(test, BROWSER, "the browser that scripts/test installs").is_none()
    {
        return;
    }
    let directory = ProfileDirectory::with([
        ("small", FixtureRun::new(1.0)),
        ("slow", FixtureRun::new(2.0)),
        ("unreplayed", FixtureRun::new(1.0).without_replay()),
        ("awkward", awkward()),
        ("serialised", serialised()),
        ("wide", wide()),
    ]);
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/explorer")).unwrap();
    let files = files.map(|entry| entry.unwrap().path());
    let sample = |name| needed(&format!("{test} ({name})"), &format!("../shared/data/{name}.cubex"), "a real profile");
    let samples = std::env::join_paths(SAMPLES.into_iter().filter_map(sample)).unwrap();
    // The test files run side by side, which Node's own runner does not do on a machine with two cores.
    let start = |file| {
        Command::new("node")
            .arg(file)
            .env("EXPLORER_TEST_COMMAND", env!("CARGO_BIN_EXE_popmeter"))
            .env("EXPLORER_TEST_SAMPLES", &samples)
            .current_dir(directory.join(""))
            .stdout(Stdio::piped())
            .spawn()
            .expect("scripts/test installs Node.js")
    };
    let running: Vec<_> = files.filter(|file| file.to_string_lossy().ends_with(".test.js")).map(start).collect();
    let outputs: Vec<_> = running.into_iter().map(|node| node.wait_with_output().unwrap()).collect();
    for output in &outputs {
        println!("{}", String::from_utf8_lossy(&output.stdout));
    }
    assert!(!outputs.is_empty() && outputs.iter().all(|output| output.status.success()));
}
