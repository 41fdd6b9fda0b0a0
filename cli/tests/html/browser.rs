//! Makes the profiles that the browser tests open, and runs those.

use std::process::{Command, Stdio};

use popmeter_cube::{Cnode, Dimension, Group, Location, Metric, Region, Row, SystemNode, Topology, ValueType};
use popmeter_pop::convention::{IDEAL_METRICS, PAIRS_MEMBER};

use crate::support::{Directory, Run, needed};

fn call(run: &mut Run, parent: usize, name: &str) -> usize {
    let regions = &mut run.anchor.regions;
    regions.push(Region { name: name.into(), role: "function".into(), ..Region::default() });
    run.anchor.cnodes.push(Cnode { parent: Some(parent), region: regions.len() - 1, site: None });
    run.anchor.cnodes.len() - 1
}

/// With names that look like markup, a region that calls itself, metrics of extremes and a topology.
fn awkward() -> Run {
    let mut run =
        Run::new(1.0).renamed("app", "</title><script>alert(1)</script>").renamed("output", "</script><img src=x>");
    let outer = call(&mut run, 3, "std::ostream& ns::Grid<double>::operator<<(int) const");
    let inner = call(&mut run, outer, "std::ostream& ns::Grid<double>::operator<<(int) const");
    for name in ["time", "comp"] {
        run.add(name, outer, [0.5, 0.0, 0.5, 0.0]);
        run.add(name, inner, [0.25, 0.0, 0.25, 0.0]);
    }
    for (name, value_type) in [("max_time", ValueType::MaxDouble), ("min_time", ValueType::MinDouble)] {
        run.anchor.metrics.push(Metric { name: name.into(), unit: "sec".into(), value_type, ..Metric::default() });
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

/// Both ranks compute alike but wait in turn, for which `solve`'s own time is to blame.
fn serialised() -> Run {
    let mut run = Run::new(1.0);
    for (name, cnode, seconds) in [
        ("comp", 5, [3.0, 0.0, 0.0, 0.0]),
        ("omp_idle_threads", 5, [0.0, 3.0, 0.0, 0.0]),
        ("mpi", 8, [0.0, 0.0, 3.0, 0.0]),
        ("omp_idle_threads", 8, [0.0, 0.0, 0.0, 3.0]),
        // Neither useful nor in MPI, so the models differ.
        ("omp_time", 7, [0.5; 4]),
    ] {
        [name, "time"].into_iter().for_each(|name| run.add(name, cnode, seconds));
    }
    IDEAL_METRICS.into_iter().step_by(2).for_each(|name| run.add(name, 8, [3.0, 0.0, 3.0, 0.0]));
    run.add("delay", 5, [3.0, 0.0, 0.0, 0.0]);
    run.add("delay", 6, [0.0, 0.0, 1.0, 0.0]);
    run
}

/// 1,000 ranks of two threads, with 80 more functions, and values that do not compress.
fn wide() -> Run {
    let mut run = Run::new(1.0);
    for function in 0..80 {
        let cnode = call(&mut run, 3, &format!("step_{}", function % 40));
        ["time", "comp"].into_iter().for_each(|name| run.add(name, cnode, [0.25, 0.0, 0.5, 0.0]));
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
    let Some(modules) = needed("cli/node_modules/playwright-core", "the browser's driver, which scripts/test installs")
    else {
        return;
    };
    let directory = Directory::with([
        ("small", Run::new(1.0)),
        ("slow", Run::new(2.0)),
        ("unreplayed", Run::new(1.0).without_replay()),
        ("awkward", awkward()),
        ("serialised", serialised()),
        ("wide", wide()),
    ]);
    let files = std::fs::read_dir(modules.join("../../tests/explorer")).unwrap().map(|entry| entry.unwrap().path());
    let samples = needed("../shared/data", "real profiles");
    // Side by side, which Node's own runner does not do on two cores.
    let start = |file| {
        Command::new("node")
            .arg(file)
            .env("EXPLORER_TEST_COMMAND", env!("CARGO_BIN_EXE_popmeter"))
            .envs(samples.as_ref().map(|samples| ("EXPLORER_TEST_SAMPLES", samples)))
            .current_dir(directory.join(""))
            .stdout(Stdio::piped())
            .spawn()
            .expect("scripts/test installs Node.js")
    };
    let running: Vec<_> = files.filter(|file| file.to_string_lossy().ends_with(".test.js")).map(start).collect();
    let outputs: Vec<_> = running.into_iter().map(|node| node.wait_with_output().unwrap()).collect();
    outputs.iter().for_each(|output| println!("{}", String::from_utf8_lossy(&output.stdout)));
    assert!(!outputs.is_empty() && outputs.iter().all(|output| output.status.success()));
}
