//! Writes a made-up profile for the benchmark of `popmeter report`: large_profile LOCATIONS CALL_PATHS FILE.
//!
//! It is that of a replayed and sampled MPI run with time slices, and as dense as one can be: every rank is in every
//! call path. Half of those are functions that compute, and half are receives that wait.

use std::error::Error;
use std::fs::File;
use std::io::BufWriter;

use popmeter_cube::{Anchor, Cnode, Group, Location, Metric, Region, Row, SystemNode, ValueType, Writer};
use popmeter_metrics::TimeClass;
use popmeter_pop::convention::{self, IDEAL_METRICS, SAMPLES_METRIC, attribute};
use popmeter_pop::{Replay, ReplayRecord};
use popmeter_recording::SLICES;

const RANKS_PER_HOST: usize = 100;
/// The functions that each one calls.
const FAN_OUT: usize = 4;
/// In seconds, of a function and its receive together.
const STEP: f64 = 0.1;

/// Depth, name, unit, and the value per second of a function and of a receive.
const METRICS: [(usize, &str, &str, [f64; 2]); 18] = [
    (0, "time", "sec", [1.0, 1.0]),
    (1, "execution", "sec", [1.0, 1.0]),
    (2, "comp", "sec", [1.0, 0.0]),
    (2, "mpi", "sec", [0.0, 1.0]),
    (3, "mpi_point2point", "sec", [0.0, 1.0]),
    (4, "mpi_latesender", "sec", [0.0, 0.8]),
    (1, "overhead", "sec", [0.0, 0.0]),
    (0, "visits", "occ", [0.0, 1e4]),
    (0, SAMPLES_METRIC, "occ", [100.0, 0.0]),
    (0, "bytes", "bytes", [0.0, 1e8]),
    (0, IDEAL_METRICS[0], "sec", [1.0, 0.8]),
    (0, IDEAL_METRICS[1], "sec", [1.0, 0.8]),
    (0, IDEAL_METRICS[2], "sec", [1.0, 0.8]),
    (0, "critical_path", "sec", [1e-4, 0.0]),
    (1, "critical_path_imbalance", "sec", [2e-5, 0.0]),
    (0, "delay", "sec", [0.2, 0.0]),
    (1, "delay_latesender", "sec", [0.15, 0.0]),
    (1, "delay_latesender_longterm", "sec", [0.05, 0.0]),
];

fn metrics() -> Vec<Metric> {
    let define = |(index, &(depth, name, unit, _)): (usize, &(usize, &str, &str, _))| Metric {
        parent: METRICS[..index].iter().rposition(|&(outer, ..)| outer < depth),
        name: name.into(),
        title: name.into(),
        unit: unit.into(),
        value_type: if unit == "sec" { ValueType::Double } else { ValueType::COUNT },
        ..Metric::default()
    };
    METRICS.iter().enumerate().map(define).collect()
}

/// Each function is followed by its receive.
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
        anchor.locations.push(Location { group, name: "Master thread".into(), rank: 0, kind: "thread".into() });
    }
}

/// The share of a step in which a rank computes, and that in which it receives.
fn shares(rank: usize, step: usize) -> [f64; 2] {
    let useful = 0.5 + 0.03 * (rank % 11) as f64 + 0.001 * ((rank * 31 + step * 17) % 97) as f64;
    [useful, 1.0 - useful]
}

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
    let (ranks, functions) = (ranks.parse()?, call_paths.parse::<usize>()? / 2);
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
    for (metric, (_, _, unit, rates)) in METRICS.into_iter().enumerate() {
        for cnode in (0..anchor.cnodes.len()).filter(|cnode| rates[cnode % 2] > 0.0) {
            let values = (0..ranks).map(|rank| rates[cnode % 2] * STEP * shares(rank, cnode / 2)[cnode % 2]);
            let row = if unit == "sec" {
                Row::Real(values.collect())
            } else {
                Row::Count(values.map(|value| value as u64).collect())
            };
            writer.row(&anchor, metric, cnode, &row)?;
        }
    }
    let record = ReplayRecord { replay: Replay { coverage: 1.0, ..Replay::default() }, ..ReplayRecord::default() };
    for (name, text) in [(convention::REPLAY_MEMBER, record.json()), (convention::SLICES_MEMBER, slices(ranks, width))]
    {
        writer.text(name, text.len() as u64, &text)?;
    }
    writer.finish(&anchor)?;
    Ok(())
}
