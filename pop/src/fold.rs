//! Sums the rows of a profile into what a report needs: a few values per location and a few per call path.

use popmeter_cube::{Anchor, Row};

use crate::convention::{self, attribute};
use crate::efficiency::{max, ratio};
use crate::units::{count, percent, seconds};
use crate::{CallPath, Error, Helpers, MeasurementCost, Report, Selection, Standard, TimeSplit};

const LISTED_CALL_PATHS: usize = 10;

/// The metrics that are read, in the order of [`INPUTS`].
#[derive(Clone, Copy)]
enum Input {
    Time,
    Useful,
    Mpi,
    Overhead,
    Visits,
    Bytes,
    EmptyPolls,
}

const INPUTS: [&str; 7] = ["time", "comp", "mpi", "overhead", "visits", "bytes", convention::EMPTY_POLLS_METRIC];

struct Totals {
    by_location: Vec<f64>,
    by_cnode: Vec<f64>,
}

pub struct Fold {
    selection: Selection,
    mask: Vec<bool>,
    /// By metric, its place in `totals`.
    inputs: Vec<Option<usize>>,
    totals: [Totals; INPUTS.len()],
}

impl Fold {
    pub fn new(anchor: &Anchor, selection: &Selection) -> Result<Self, Error> {
        if !anchor.attributes.contains_key(attribute::FORMAT) {
            let creator = anchor.attributes.get("Creator").map_or("another tool", String::as_str);
            return Err(Error::OtherTool(creator.escape_debug().to_string()));
        }
        let totals =
            |_| Totals { by_location: vec![0.0; anchor.locations.len()], by_cnode: vec![0.0; anchor.cnodes.len()] };
        Ok(Self {
            selection: selection.clone(),
            mask: selection.mask(anchor)?,
            inputs: anchor.metrics.iter().map(|metric| INPUTS.iter().position(|&name| name == metric.name)).collect(),
            totals: INPUTS.map(totals),
        })
    }

    pub fn uses(&self, metric: usize) -> bool {
        self.inputs[metric].is_some()
    }

    /// Takes a cnode's own values for a metric.
    pub fn add(&mut self, metric: usize, cnode: usize, row: &Row) {
        let Some(input) = self.inputs[metric].filter(|_| self.mask[cnode]) else { return };
        let totals = &mut self.totals[input];
        for (total, value) in totals.by_location.iter_mut().zip(row.reals()) {
            *total += value;
            totals.by_cnode[cnode] += value;
        }
    }

    fn of(&self, input: Input) -> &Totals {
        &self.totals[input as usize]
    }

    fn at(&self, input: Input, locations: &[usize]) -> Vec<f64> {
        locations.iter().map(|&location| self.of(input).by_location[location]).collect()
    }

    pub fn finish(self, anchor: &Anchor) -> Report {
        let (helpers, peers): (Vec<_>, Vec<_>) = (0..anchor.locations.len())
            .partition(|&location| anchor.locations[location].name.starts_with(convention::HELPER_THREAD));
        let sum = |input, locations| total(&self.at(input, locations));
        let complete = !anchor.attributes.contains_key(attribute::INCOMPLETE);
        let runtime = max(self.at(Input::Time, &peers));
        let mut report = Report {
            format: 1,
            complete,
            program: anchor.region_of(0).name.clone(),
            ranks: anchor.groups.len(),
            locations: peers.len(),
            focus: self.selection.focus.clone(),
            whole: self.selection.whole,
            runtime,
            time: TimeSplit {
                useful: sum(Input::Useful, &peers),
                mpi: sum(Input::Mpi, &peers),
                openmp: None,
                idle: None,
                io: None,
                overhead: sum(Input::Overhead, &peers),
            },
            standard: if complete {
                Standard::new(&self.at(Input::Useful, &peers), runtime)
            } else {
                Standard::default()
            },
            ipc: None,
            helpers: Helpers { threads: helpers.len(), mpi: sum(Input::Mpi, &helpers) },
            mpi_call_paths: self.mpi_call_paths(anchor),
            measurement: self.measurement_cost(anchor),
            notes: Vec::new(),
        };
        let stored = anchor.attributes.iter().filter(|(key, _)| key.starts_with(attribute::NOTE));
        report.notes = stored.map(|(_, note)| note.clone()).chain(caveats(&report)).collect();
        report
    }

    fn mpi_call_paths(&self, anchor: &Anchor) -> Vec<CallPath> {
        let time = &self.of(Input::Mpi).by_cnode;
        let mut cnodes: Vec<_> = (0..time.len()).filter(|&cnode| time[cnode] > 0.0).collect();
        cnodes.sort_by(|&a, &b| time[b].total_cmp(&time[a]));
        let describe = |cnode: usize| CallPath {
            path: anchor.path(cnode)[1..].iter().map(|&cnode| anchor.region_of(cnode).name.clone()).collect(),
            file: anchor.cnodes[cnode].site.as_ref().map(|site| site.file.clone()),
            line: anchor.cnodes[cnode].site.as_ref().map(|site| site.line),
            time: time[cnode],
            calls: self.of(Input::Visits).by_cnode[cnode] as u64,
            bytes: self.of(Input::Bytes).by_cnode[cnode] as u64,
        };
        cnodes.into_iter().take(LISTED_CALL_PATHS).map(describe).collect()
    }

    fn measurement_cost(&self, anchor: &Anchor) -> MeasurementCost {
        let number = |key| anchor.attributes.get(key).and_then(|text| text.parse::<f64>().ok());
        let [calls, polls, time] =
            [Input::Visits, Input::EmptyPolls, Input::Time].map(|input| total(&self.of(input).by_location));
        MeasurementCost {
            calls: calls as u64,
            empty_polls: polls as u64,
            calls_per_second: ratio(calls, time),
            estimated_overhead: number(attribute::NANOS_PER_CALL).and_then(|nanos| ratio(calls * nanos / 1e9, time)),
            reduction_seconds: number(attribute::REDUCTION_SECONDS),
        }
    }
}

/// Unlike `sum`, this gives 0 for no values, not -0.
fn total(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |total, value| total + value)
}

/// What the figures of this particular report leave out or bend.
fn caveats(report: &Report) -> Vec<String> {
    let mut notes = Vec::new();
    let MeasurementCost { calls, empty_polls, estimated_overhead, .. } = report.measurement;
    if report.helpers.threads > 0 {
        notes.push(format!(
            "The efficiencies leave out {} that spent {} in MPI: a thread outside any team may share its core.",
            count(report.helpers.threads as u64, "helper thread"),
            seconds(report.helpers.mpi),
        ));
    }
    if let Some(overhead) = estimated_overhead.filter(|&overhead| overhead > 0.05) {
        notes.push(format!(
            "Calls are so dense that measuring took about {} of the time, which lowers the efficiencies.",
            percent(overhead)
        ));
    }
    if empty_polls >= 10_000 && 2 * empty_polls > calls {
        notes.push(format!(
            "{} found nothing. The time between polls counts as useful, even in a loop that only waits.",
            count(empty_polls, "poll")
        ));
    }
    if !report.focus.is_empty() {
        notes.push("Computation is in the focus only if the measured calls before and after it both are.".to_owned());
    }
    notes.push(
        "Not measured: Serialisation, Transfer, IPC, and file I/O outside MPI, which counts as useful.".to_owned(),
    );
    notes
}
