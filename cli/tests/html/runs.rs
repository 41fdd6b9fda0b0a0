//! The profiles that the browser tests open, besides the plain [`FixtureRun`].

use popmeter_cube::{
    Cnode, Dimension, Group, Location, MetricDefinition, Region, Row, SystemNode, Topology, ValueType,
};
use popmeter_metrics::Metric::{IdealTime, IdealTimeOutsideRegions};
use popmeter_pop::convention::{PAIRS_HEADER, PAIRS_MEMBER, attribute, counter, setup};

use crate::support::FixtureRun;

/// Adds a function below the cnode `parent`, and returns its cnode.
fn call(run: &mut FixtureRun, parent: usize, name: &str) -> usize {
    let regions = &mut run.anchor.regions;
    regions.push(Region { name: name.into(), role: "function".into(), ..Region::default() });
    run.anchor.cnodes.push(Cnode { parent: Some(parent), region: regions.len() - 1, site: None });
    run.anchor.cnodes.len() - 1
}

/// A run with names that look like markup, a recursive function, metrics of a minimum and a maximum, and a topology.
pub fn awkward() -> FixtureRun {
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

/// A run with source lines in `/gone/src/solver.c`, and with counted operations and cache misses.
pub fn sampled() -> FixtureRun {
    let mut run = FixtureRun::new(1.0)
        .with_lines("/gone/src/solver.c")
        .with_counter(counter::FLOPS, 32_000_000_000)
        .with_counter(counter::CACHE_MISSES, 1_000_000_000)
        .with_attribute(attribute::LIBRARIES, "true")
        .with_attribute(setup::CPUS, "4")
        .with_attribute(setup::PROCESSOR, "Test CPU");
    run.anchor.metrics.last_mut().unwrap().description = counter::DESCRIPTION.into();
    run
}

/// A run whose ranks compute equally long but wait for each other in turn. Most of the delay cost is in `solve` itself.
pub fn serialised() -> FixtureRun {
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
pub fn wide() -> FixtureRun {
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

/// A C++ program with file I/O, whose table of pairs has no messages. `halo` is called on three paths, which end alike
/// and together have more MPI time than the one `MPI_Recv`. `kernel` lies deep in the tree, and its threads differ by
/// nanoseconds.
///
/// With `is_shifted`, a further function and a further metric come first, so that the ids of the others change.
pub fn branched(is_shifted: bool) -> FixtureRun {
    let mut run = FixtureRun::new(1.0);
    if is_shifted {
        let first = call(&mut run, 3, "first");
        run = run.with_count("earlier", first, 1);
    }
    let solver = call(&mut run, 3, "void app::cg_solve<app::Matrix<double, int> >(app::Matrix<double, int>&)");
    let callers = ["void app::waxpby<app::Vector<double> >(int)", "void app::waxpby<app::Vector<float> >(int)", "dot"];
    for (name, factor) in callers.into_iter().zip([0.25, 0.5, 0.75]) {
        let caller = call(&mut run, solver, name);
        let halo = call(&mut run, caller, "app::comm::Exchanger::halo(int)");
        let collective = call(&mut run, halo, "MPI_Allreduce");
        run.anchor.cnodes[collective].region =
            run.anchor.regions.iter().position(|region| region.name == "MPI_Allreduce").unwrap();
        run.anchor.regions.last_mut().unwrap().paradigm = "mpi".into();
        for (name, cnode, seconds) in [
            ("comp", halo, [factor, 0.0, 1.0, 0.0]),
            ("mpi", collective, [2.0 - factor, 0.0, 1.0, 0.0]),
            ("omp_idle_threads", collective, [0.0, 2.0, 0.0, 2.0]),
        ] {
            run.add(name, cnode, seconds);
            run.add("time", cnode, seconds);
        }
        run = run.with_count("visits", collective, (8.0 * factor) as u64);
    }
    let deepest = (0..20).fold(3, |parent, level| call(&mut run, parent, &format!("level_{level}")));
    let kernel = call(&mut run, deepest, "kernel");
    for name in ["time", "comp"] {
        run.add(name, kernel, [0.5, 0.500_000_004, 0.5, 0.500_000_002]);
    }
    run.members.insert(PAIRS_MEMBER, format!("{PAIRS_HEADER}0,1,0,0,1.5\n"));
    let writer = call(&mut run, 3, "checkpoint");
    for name in ["time", "io_time"] {
        run.add(name, writer, [1.0, 0.0, 1.0, 0.0]);
    }
    let counts = [("popmeter_messages", 5), ("popmeter_messages_8", 1), ("popmeter_messages_4k", 4), ("bytes", 20_000)];
    counts.into_iter().fold(run, |run, (name, count)| run.with_count(name, 8, count)).with_count(
        "popmeter_page_faults",
        kernel,
        70,
    )
}
