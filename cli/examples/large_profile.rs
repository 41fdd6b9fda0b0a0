//! Writes a synthetic profile for the benchmark of `popmeter report`. Usage: `large_profile LOCATIONS CALL_PATHS FILE`.
//!
//! The profile is that of a replayed and sampled MPI run with time slices, and as dense as one can be: every rank is in
//! every call path. Half of the call paths are functions that compute, and half are receives that wait.

use std::error::Error;
use std::fs::File;
use std::io::BufWriter;

use popmeter_cube::{Anchor, Cnode, Group, Location, Region, Row, SystemNode, ValueType, Writer};
use popmeter_metrics::{LocationKind, Metric, TimeClass, Unit};
use popmeter_pop::convention::{self, attribute};
use popmeter_pop::{ReplayRecord, ReplayStatistics};
use popmeter_recording::SLICES;

const RANKS_PER_HOST: usize = 100;
/// How many functions each function calls.
const FAN_OUT: usize = 4;
/// The seconds that a function and its receive take together.
const STEP: f64 = 0.1;

/// The profile's metrics in pre-order, each with its value per second in a function and in a receive.
const METRICS: [(Metric, [f64; 2]); 18] = [
    (Metric::Time, [1.0, 1.0]),
    (Metric::Execution, [1.0, 1.0]),
    (Metric::Computation, [1.0, 0.0]),
    (Metric::Mpi, [0.0, 1.0]),
    (Metric::MpiPointToPoint, [0.0, 1.0]),
    (Metric::LateSender, [0.0, 0.8]),
    (Metric::Overhead, [0.0, 0.0]),
    (Metric::Visits, [0.0, 1e4]),
    (Metric::Samples, [100.0, 0.0]),
    (Metric::Bytes, [0.0, 1e8]),
    (Metric::IdealTime, [1.0, 0.8]),
    (Metric::IdealTimeEager, [1.0, 0.8]),
    (Metric::IdealTimeOutsideRegions, [1.0, 0.8]),
    (Metric::CriticalPath, [1e-4, 0.0]),
    (Metric::CriticalPathImbalance, [2e-5, 0.0]),
    (Metric::Delay, [0.2, 0.0]),
    (Metric::DelayLateSenderShortTerm, [0.15, 0.0]),
    (Metric::DelayLateSenderLongTerm, [0.05, 0.0]),
];

/// Declares [`METRICS`], each below its nearest ancestor that is among them.
fn metrics() -> Vec<popmeter_cube::MetricDefinition> {
    let index_of = |wanted| METRICS.iter().position(|&(metric, _)| metric == wanted);
    let define = |(metric, _): (Metric, _)| {
        let (unit, value_type) = match metric.unit() {
            Unit::Seconds => ("sec", ValueType::Double),
            Unit::Occurrences => ("occ", ValueType::COUNT),
            Unit::Bytes => ("bytes", ValueType::COUNT),
        };
        popmeter_cube::MetricDefinition {
            parent: metric.ancestry().skip(1).find_map(index_of),
            name: metric.name().into(),
            title: metric.name().into(),
            unit: unit.into(),
            value_type,
            ..Default::default()
        }
    };
    METRICS.map(define).into()
}

/// Adds a tree of functions. Each function has an even cnode, and its receive the odd one after that.
fn add_calls(anchor: &mut Anchor, functions: usize) {
    let region = |name: String, paradigm: &str, role: &str| Region {
        name,
        paradigm: paradigm.into(),
        role: role.into(),
        ..Region::default()
    };
    anchor.regions.push(region("MPI_Recv".into(), "mpi", "point2point"));
    let mut pending = vec![(0, None)];
    while let Some((function, parent)) = pending.pop() {
        let cnode = anchor.cnodes.len();
        anchor.cnodes.push(Cnode { parent, region: anchor.regions.len(), site: None });
        anchor.cnodes.push(Cnode { parent: Some(cnode), region: 0, site: None });
        anchor.regions.push(region(format!("function_{function}"), "sampling", "function"));
        let callees = (1..=FAN_OUT).map(|callee| FAN_OUT * function + callee).filter(|&callee| callee < functions);
        pending.extend(callees.map(|callee| (callee, Some(cnode))));
    }
}

fn add_ranks(anchor: &mut Anchor, ranks: usize) {
    anchor.system.push(SystemNode { parent: None, name: "machine".into(), class: "machine".into() });
    for group in 0..ranks {
        let (node, rank) = (1 + group / RANKS_PER_HOST, group as u32);
        if node == anchor.system.len() {
            anchor.system.push(SystemNode { parent: Some(0), name: format!("host{node}"), class: "node".into() });
        }
        anchor.groups.push(Group { node, name: format!("MPI Rank {rank}"), rank, kind: "process".into() });
        anchor.locations.push(Location {
            group,
            name: LocationKind::Master.location_name(1),
            rank: 0,
            kind: "thread".into(),
        });
    }
}

/// The share of a step in which a rank computes, and that in which it receives.
fn shares(rank: usize, step: usize) -> [f64; 2] {
    let useful = 0.5 + 0.03 * (rank % 11) as f64 + 0.001 * ((rank * 31 + step * 17) % 97) as f64;
    [useful, 1.0 - useful]
}

/// The text of the member with the time slices, each of which is `width` nanoseconds long.
fn slices(ranks: usize, width: f64) -> String {
    let mut text = convention::SLICES_HEADER.to_owned();
    for slice in 0..SLICES {
        for (kind, class) in [TimeClass::Useful, TimeClass::Mpi].map(TimeClass::key).iter().enumerate() {
            text += &format!("{slice},{class}");
            text.extend((0..ranks).map(|rank| format!(",{:.0}", width * shares(rank, slice)[kind])));
            text += "\n";
        }
    }
    text
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [ranks, call_paths, file] = &arguments[..] else { return Err("give LOCATIONS CALL_PATHS FILE".into()) };
    let ranks = ranks.parse()?;
    let functions = call_paths.parse::<usize>()? / 2;
    let width = (1e9 * STEP * functions as f64 / SLICES as f64).round();
    let attributes = [(attribute::FORMAT, convention::FORMAT.to_string()), (attribute::SLICE_NANOS, width.to_string())];
    let mut anchor = Anchor {
        attributes: attributes.map(|(key, value)| (key.into(), value)).into(),
        metrics: metrics(),
        ..Anchor::default()
    };
    add_calls(&mut anchor, functions);
    add_ranks(&mut anchor, ranks);

    let mut writer = Writer::new(BufWriter::new(File::create_new(file)?));
    for (index, (metric, rates)) in METRICS.into_iter().enumerate() {
        for cnode in (0..anchor.cnodes.len()).filter(|cnode| rates[cnode % 2] > 0.0) {
            let values = (0..ranks).map(|rank| rates[cnode % 2] * STEP * shares(rank, cnode / 2)[cnode % 2]);
            let row = if metric.unit() == Unit::Seconds {
                Row::Real(values.collect())
            } else {
                Row::Count(values.map(|value| value as u64).collect())
            };
            writer.row(&anchor, index, cnode, &row)?;
        }
    }
    let record = ReplayRecord {
        replay: ReplayStatistics { coverage: 1.0, ..ReplayStatistics::default() },
        ..ReplayRecord::default()
    };
    for (name, text) in [(convention::REPLAY_MEMBER, record.json()), (convention::SLICES_MEMBER, slices(ranks, width))]
    {
        writer.text(name, text.len() as u64, &text)?;
    }
    writer.finish(&anchor)?;
    Ok(())
}
