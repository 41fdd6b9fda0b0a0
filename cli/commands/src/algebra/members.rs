//! The extra members of a new profile. A `.cubex` file is a tar archive, and besides Cube's own files popmeter keeps
//! the replay's record, the source lines, the pairs of ranks and the time slices in it. Each is carried over as far as it stays true.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::ops::Range;

use popmeter_cube::Error;
use popmeter_cube::algebra::{AlgebraOperation, AlgebraPlan, is_difference};
use popmeter_pop::convention::{LINES_MEMBER, PAIRS_HEADER, PAIRS_MEMBER, REPLAY_MEMBER, SLICES_MEMBER};
use popmeter_pop::{LineTable, RecordedWait, ReplayRecord, ReplayStatistics};

use super::inputs::InputProfiles;
use crate::common::error::CommandError;
use crate::common::input::profile::unreadable;

/// Score-P's rules for deriving metrics. With them, Cube's own tools can remap a result that was made from raw
/// profiles.
const REMAPPING_MEMBER: &str = "remapping.spec";

/// The text of each member, by its name in the archive.
pub type ExtraMembers = BTreeMap<&'static str, String>;

/// The indices of the inputs that the result takes its times from: the first in a merge, and otherwise all.
pub fn timed_inputs(inputs: &InputProfiles, plan: &AlgebraPlan) -> Range<usize> {
    0..if plan.operation() == AlgebraOperation::Merge { 1 } else { inputs.operands.len() }
}

/// Whether the result has all of its inputs' time, which it has unless a cut has dropped call paths.
pub fn is_whole_run(plan: &AlgebraPlan) -> bool {
    plan.cnodes_of(0).iter().all(Option::is_some)
}

/// The members that the result of `plan` gets.
pub fn carried(inputs: &mut InputProfiles, plan: &AlgebraPlan) -> Result<ExtraMembers, CommandError> {
    let mut members = ExtraMembers::new();
    if let Some(all) = of_all(inputs, plan, REMAPPING_MEMBER, |text| Ok(text.to_owned()))?
        && let [first, others @ ..] = &all[..]
        && others.iter().all(|other| other == first)
    {
        members.insert(REMAPPING_MEMBER, first.clone());
    }
    if is_difference(&plan.anchor) {
        return Ok(members);
    }
    let parse_record = |json: &str| serde_json::from_str(json).map_err(|error| error.to_string());
    if let Some(records) = of_all(inputs, plan, REPLAY_MEMBER, parse_record)? {
        members.insert(REPLAY_MEMBER, record(records, plan).json());
    }
    let cnodes = (0..inputs.operands.len()).map(|input| plan.cnodes_of(input).len()).max().unwrap_or(0);
    if let Some(tables) = of_all(inputs, plan, LINES_MEMBER, |json| LineTable::parse(json.as_bytes(), cnodes))? {
        let moved = |(input, table): (usize, LineTable)| {
            table.moved(|cnode| Some((*plan.cnodes_of(input).get(cnode as usize)?)? as u32))
        };
        members.insert(LINES_MEMBER, LineTable::mean(tables.into_iter().enumerate().map(moved).collect()).json());
    }
    // Pairs and slices are not kept by call path, so they cannot follow a cut.
    if !is_whole_run(plan) {
        return Ok(members);
    }
    if let Some(runs) = of_all(inputs, plan, PAIRS_MEMBER, parse_pairs)? {
        members.insert(PAIRS_MEMBER, mean_pairs(&runs));
    }
    // Slices follow one run's clock and have a column for each of its locations, so they are kept only if the times are
    // from a single run whose locations stay as they were.
    if timed_inputs(inputs, plan).len() == 1
        && plan.locations_of(0).iter().copied().eq(0..plan.anchor.locations.len())
        && let Some(mut slices) = of_all(inputs, plan, SLICES_MEMBER, |text| Ok(text.to_owned()))?
    {
        members.insert(SLICES_MEMBER, slices.remove(0));
    }
    Ok(members)
}

/// Reads and parses the member `name` of each input that the result takes its times from. `None` if any lacks it.
fn of_all<T>(
    inputs: &mut InputProfiles,
    plan: &AlgebraPlan,
    name: &str,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<Option<Vec<T>>, CommandError> {
    let timed = timed_inputs(inputs, plan);
    let read = |input| {
        let parsed = inputs.member(input, name)?.map(|bytes| parse(&String::from_utf8_lossy(&bytes))).transpose();
        parsed.map_err(|why| unreadable(&inputs.paths[input], &Error::Damaged(format!("{name}: {why}"))))
    };

    timed.map(read).collect()
}

/// The replay's record for the result. That of a single input keeps its longest waits, moved to the result's cnodes. A
/// cut loses the figures that hold only for the whole run.
fn record(mut records: Vec<ReplayRecord>, plan: &AlgebraPlan) -> ReplayRecord {
    if records.len() > 1 {
        return mean_record(&records);
    }
    let mut record = records.remove(0);
    for worst in record.worst.values_mut() {
        let moved = |instance: RecordedWait<usize>| {
            Some(RecordedWait { path: (*plan.cnodes_of(0).get(instance.path)?)?, ..instance })
        };
        *worst = std::mem::take(worst).into_iter().filter_map(moved).collect();
    }
    if !is_whole_run(plan) {
        record.instances.clear();
        record.errors.clear();
        record.replay.error = 0.0;
        record.replay.serialisation = None;
        record.replay.transfer = None;
    }
    record
}

/// The mean of several replays' records. It lists no single waits, as each belongs to one run. Counts are rounded up,
/// so that a problem in one run, such as an unmatched message, still shows.
fn mean_record(records: &[ReplayRecord]) -> ReplayRecord {
    let runs = records.len();
    let mean = |value: &dyn Fn(&ReplayRecord) -> u64| {
        records.iter().map(|record| u128::from(value(record))).sum::<u128>().div_ceil(runs as u128) as u64
    };
    let replays = || records.iter().map(|record| &record.replay);
    // The runs are independent, so their variances add up.
    let error_of_mean =
        |error: &dyn Fn(&ReplayRecord) -> f64| records.iter().map(error).fold(0.0, f64::hypot) / runs as f64;
    let replay = ReplayStatistics {
        sampled: replays().any(|replay| replay.sampled),
        windows: replays().map(|replay| replay.windows).sum(),
        error: error_of_mean(&|record| record.replay.error),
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
        ..ReplayStatistics::default()
    };
    let states = records.iter().flat_map(|record| record.instances.keys());
    let instances =
        states.map(|state| (state.clone(), mean(&|record| record.instances.get(state).copied().unwrap_or(0))));
    let estimated = records.iter().flat_map(|record| record.errors.keys());
    let errors = estimated
        .map(|state| (state.clone(), error_of_mean(&|record| record.errors.get(state).copied().unwrap_or(0.0))));
    let runtime = records.iter().filter_map(|record| record.runtime).reduce(f64::max);
    ReplayRecord {
        replay,
        instances: instances.collect(),
        errors: errors.collect(),
        runtime,
        ..ReplayRecord::default()
    }
}

/// A line of the table of pairs: the rank, its partner, the messages and bytes sent, and the seconds waited.
type PairColumns = (u32, u32, u64, u64, f64);

fn parse_pairs(text: &str) -> Result<Vec<PairColumns>, String> {
    csv::Reader::from_reader(text.as_bytes()).deserialize().collect::<Result<_, _>>().map_err(|error| error.to_string())
}

/// The table of pairs with the mean over the runs. A pair that a run lacks counts as zero there.
fn mean_pairs(runs: &[Vec<PairColumns>]) -> String {
    let mut sums = BTreeMap::<_, [f64; 3]>::new();
    for &(rank, partner, messages, bytes, seconds) in runs.iter().flatten() {
        let [all_messages, all_bytes, all_seconds] = sums.entry((rank, partner)).or_default();
        *all_messages += messages as f64;
        *all_bytes += bytes as f64;
        *all_seconds += seconds;
    }
    let mut text = PAIRS_HEADER.to_owned();
    for ((rank, partner), sum) in sums {
        let [messages, bytes, seconds] = sum.map(|sum| sum / runs.len() as f64);
        writeln!(text, "{rank},{partner},{messages:.0},{bytes:.0},{seconds:.9}").expect("a string takes any text");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mean_of_estimates_is_an_estimate_with_a_smaller_error() {
        let sampled = |error| ReplayRecord {
            replay: ReplayStatistics { sampled: true, windows: 50, error, ..ReplayStatistics::default() },
            errors: [("mpi_latesender".to_owned(), 2.0 * error)].into(),
            ..ReplayRecord::default()
        };
        let mean = mean_record(&[sampled(3.0), sampled(4.0), ReplayRecord::default(), ReplayRecord::default()]);
        assert_eq!((mean.replay.sampled, mean.replay.windows, mean.replay.error), (true, 100, 1.25));
        assert_eq!(mean.errors["mpi_latesender"], 2.5);
    }
}
