//! The extra members of a new profile: what stays true of those of its inputs.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::ops::Range;

use popmeter_cube::Error;
use popmeter_cube::algebra::{Operation, Plan, is_difference};
use popmeter_pop::convention::{PAIRS_HEADER, PAIRS_MEMBER, REPLAY_MEMBER, SLICES_MEMBER};
use popmeter_pop::{Instance, Replay, ReplayRecord};

use super::input::{Inputs, unreadable};
use crate::Failure;

/// With it, Cube's own tools can remap the result of raw files.
const REMAPPING_MEMBER: &str = "remapping.spec";

pub type Members = BTreeMap<&'static str, String>;

/// The inputs whose times the result has.
pub fn timed_inputs(inputs: &Inputs, plan: &Plan) -> Range<usize> {
    0..if plan.operation() == Operation::Merge { 1 } else { inputs.operands.len() }
}

/// Whether the result has all of its inputs' time.
pub fn is_whole_run(plan: &Plan) -> bool {
    plan.cnodes_of(0).iter().all(Option::is_some)
}

pub fn carried(inputs: &mut Inputs, plan: &Plan) -> Result<Members, Failure> {
    let mut members = Members::new();
    let mut keep = |name, text: Option<String>| members.extend(text.map(|text| (name, text)));
    let specifications = of_all(inputs, plan, REMAPPING_MEMBER, |text| Ok(text.to_owned()))?;
    keep(
        REMAPPING_MEMBER,
        specifications.and_then(|mut all| all.pop().filter(|last| all.iter().all(|other| other == last))),
    );
    if is_difference(&plan.anchor) {
        return Ok(members);
    }
    let records =
        of_all(inputs, plan, REPLAY_MEMBER, |json| serde_json::from_str(json).map_err(|error| error.to_string()))?;
    keep(REPLAY_MEMBER, records.map(|records| record(records, plan).json()));
    if is_whole_run(plan) {
        keep(PAIRS_MEMBER, of_all(inputs, plan, PAIRS_MEMBER, parse_pairs)?.map(|runs| mean_pairs(&runs)));
        // Slices are of one run's clock, and have a column for each of its locations.
        if timed_inputs(inputs, plan).len() == 1
            && plan.locations_of(0).iter().copied().eq(0..plan.anchor.locations.len())
        {
            keep(
                SLICES_MEMBER,
                of_all(inputs, plan, SLICES_MEMBER, |text| Ok(text.to_owned()))?.and_then(|mut all| all.pop()),
            );
        }
    }
    Ok(members)
}

/// A member of each input whose times the result has, if all have it.
fn of_all<T>(
    inputs: &mut Inputs,
    plan: &Plan,
    name: &str,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<Option<Vec<T>>, Failure> {
    let timed = timed_inputs(inputs, plan);
    let read = |input| {
        let parsed = inputs.member(input, name)?.map(|bytes| parse(&String::from_utf8_lossy(&bytes))).transpose();
        parsed.map_err(|why| unreadable(&inputs.paths[input], &Error::Damaged(format!("{name}: {why}"))))
    };

    timed.map(read).collect()
}

fn record(mut records: Vec<ReplayRecord>, plan: &Plan) -> ReplayRecord {
    if records.len() > 1 {
        return mean_record(&records);
    }
    let mut record = records.remove(0);
    for worst in record.worst.values_mut() {
        let moved =
            |instance: Instance<usize>| Some(Instance { path: (*plan.cnodes_of(0).get(instance.path)?)?, ..instance });
        *worst = std::mem::take(worst).into_iter().filter_map(moved).collect();
    }
    if !is_whole_run(plan) {
        record.instances.clear();
        (record.replay.serialisation, record.replay.transfer) = (None, None);
    }
    record
}

/// Single waits belong to single runs, so a mean has none. Counts are rounded up, so that no doubt vanishes.
fn mean_record(records: &[ReplayRecord]) -> ReplayRecord {
    let runs = records.len();
    let mean = |value: &dyn Fn(&ReplayRecord) -> u64| {
        records.iter().map(|record| u128::from(value(record))).sum::<u128>().div_ceil(runs as u128) as u64
    };
    let replays = || records.iter().map(|record| &record.replay);
    let replay = Replay {
        coverage: replays().map(|replay| replay.coverage).fold(1.0, f64::min),
        seconds: replays().map(|replay| replay.seconds / runs as f64).sum(),
        events: mean(&|record| record.replay.events),
        log_bytes: mean(&|record| record.replay.log_bytes),
        unmatched: replays()
            .all(|replay| replay.unmatched.is_some())
            .then(|| mean(&|record| record.replay.unmatched.unwrap_or(0))),
        left_out: mean(&|record| record.replay.left_out),
        foreign: mean(&|record| record.replay.foreign),
        ambiguous: mean(&|record| record.replay.ambiguous),
        clock_violations: mean(&|record| record.replay.clock_violations),
        clock_uncertainty: replays().map(|replay| replay.clock_uncertainty).fold(0.0, f64::max),
        ..Replay::default()
    };
    let states = records.iter().flat_map(|record| record.instances.keys());
    let instances =
        states.map(|state| (state.clone(), mean(&|record| record.instances.get(state).copied().unwrap_or(0))));
    ReplayRecord { replay, instances: instances.collect(), ..ReplayRecord::default() }
}

/// A rank and its partner, with messages, bytes and seconds.
type Pair = (u32, u32, u64, u64, f64);

fn parse_pairs(text: &str) -> Result<Vec<Pair>, String> {
    csv::Reader::from_reader(text.as_bytes()).deserialize().collect::<Result<_, _>>().map_err(|error| error.to_string())
}

fn mean_pairs(runs: &[Vec<Pair>]) -> String {
    let mut sums = BTreeMap::<_, [f64; 3]>::new();
    for &(rank, partner, messages, bytes, seconds) in runs.iter().flatten() {
        let sum = sums.entry((rank, partner)).or_default();
        *sum = [sum[0] + messages as f64, sum[1] + bytes as f64, sum[2] + seconds];
    }
    let mut text = PAIRS_HEADER.to_owned();
    for ((rank, partner), sum) in sums {
        let [messages, bytes, seconds] = sum.map(|sum| sum / runs.len() as f64);
        writeln!(text, "{rank},{partner},{messages:.0},{bytes:.0},{seconds:.9}").expect("a string takes any text");
    }
    text
}
