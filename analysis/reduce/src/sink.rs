//! Rank 0's end of the stream: makes rows from cells, and hands each to the Cube writer and to the report.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, BufWriter};
use std::path::PathBuf;
use std::time::Duration;

use popmeter_cube::{Anchor, Row, Writer, storable};
use popmeter_metrics::TimeClass;
use popmeter_pop::convention::{self, attribute};
use popmeter_pop::{Fold, Instance, Ranks, Replay, ReplayRecord, Report, Selection};
use popmeter_recording::SLICES;

use popmeter_transport::Outcome;

use crate::calltree::PathId;
use crate::definitions::Definitions;
use crate::metrics::{self, MetricId, Source};
use crate::output::Claim;
use crate::replaying::{PAIRS, Replayed, WORK};
use crate::slices::{self, SLICED};
use crate::stream::Cell;
use crate::{Destination, Scope, imbalance, notes, system, wait_metrics};

pub struct Finished {
    pub report: Report,
    /// The directory with the files. The report stands even if they could not be written.
    pub files: io::Result<PathBuf>,
}

impl Finished {
    /// The result with the replay, unless only this one has got its files.
    pub(crate) fn replaced_by(mut self, second: Outcome<Self>) -> Self {
        let why = match second {
            Ok(Self { files: Err(error), report }) if self.files.is_ok() => {
                self.report = report;
                error.to_string()
            }
            Ok(second) => return second,
            Err(failure) => failure.to_string(),
        };
        self.report.notes.insert(0, format!("The files lack the replay's results, which could not be written: {why}."));
        self
    }
}

pub struct Sink {
    anchor: Anchor,
    first_columns: HashMap<u32, usize>,
    /// Who shares the work of a call path: the masters outside parallel regions, all teams' threads inside.
    peers: [Vec<bool>; 2],
    is_parallel: Vec<bool>,
    metric_indexes: Vec<Option<usize>>,
    fold: Fold,
    file: io::Result<(Claim, Writer<BufWriter<File>>)>,
    /// The row that is being filled.
    row: Option<(MetricId, PathId)>,
    values: Vec<u64>,
    /// What all threads have worked in its call path, if it is of the critical path's imbalance.
    work: u64,
    record: Option<ReplayRecord>,
    has_pairs: bool,
    has_slices: bool,
}

fn attributes(job: &Definitions, scope: Scope) -> impl Iterator<Item = (String, String)> {
    let incomplete = scope == Scope::Fragment || !job.missing.is_empty() || !job.endings.is_empty();
    let plain = [
        ("Creator", Some(concat!("popmeter ", env!("CARGO_PKG_VERSION")).to_owned())),
        (attribute::FORMAT, Some(convention::FORMAT.to_string())),
        (attribute::INCOMPLETE, incomplete.then(|| "true".to_owned())),
        (attribute::UNMEASURED_THREADS, job.unmeasured_threads.is_some().then(|| "true".to_owned())),
        (attribute::LONGEST_UNKNOWN, job.longest_unknown.then(|| "true".to_owned())),
        (attribute::SAMPLING_SECONDS, job.is_sampled.then(|| format!("{:.6}", seconds(job.sampling_nanos)))),
        (attribute::SLICE_NANOS, Some(job.terms.slice_nanos.to_string())),
        (
            attribute::COUNTS_BY_TIME,
            (job.has_counts_by_time && !job.terms.events.shared.is_empty()).then(|| "true".to_owned()),
        ),
        (attribute::NANOS_PER_CALL, job.nanos_per_call.map(|nanos| nanos.to_string())),
    ];
    let numbered = |start, texts: Vec<String>| {
        texts.into_iter().enumerate().map(move |(index, text)| (format!("{start}{index:03}"), storable(&text)))
    };
    let mut programs = BTreeMap::<_, Vec<_>>::new();
    job.ranks.iter().for_each(|rank| programs.entry(storable(&rank.program)).or_default().push(rank.rank));
    let executables = programs
        .into_iter()
        .map(|(name, ranks)| (format!("{}{name}", attribute::EXECUTABLE), Ranks::from_iter(ranks).to_string()));
    (plain.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))))
        .chain(executables)
        .chain(numbered(attribute::NOTE, notes::notes(job, scope)))
        .chain(numbered(attribute::WARNING, notes::of_ranks(job, &job.warnings).collect()))
}

fn record(
    Replayed { summary, seconds: taken, clock_uncertainty, worst }: &Replayed,
    cnodes: &[PathId],
) -> ReplayRecord {
    let ratio = |part: u64, whole: u64| (whole > 0).then(|| (part as f64 / whole as f64).min(1.0));
    let (doubts, ideal) = (summary.doubts, summary.ideal[0].min(summary.covered));
    let replay = Replay {
        coverage: if summary.cut.is_none() { 1.0 } else { ratio(summary.covered, summary.span).unwrap_or(0.0) },
        seconds: *taken,
        events: summary.events,
        log_bytes: summary.log_bytes,
        serialisation: ratio(summary.most_outside_mpi, ideal),
        transfer: ratio(ideal, summary.covered),
        unmatched: summary.cut.is_none().then_some(doubts.unmatched),
        left_out: doubts.left_out,
        foreign: doubts.foreign,
        ambiguous: doubts.ambiguous,
        clock_violations: doubts.violations,
        clock_uncertainty: seconds(*clock_uncertainty),
    };
    let describe = |&(rank, popmeter_replay::Instance { length, start, location, partner, activity }): &(u32, _)| {
        let path = cnodes[activity as usize] as usize;
        Instance { length: seconds(length), start: seconds(start), rank, thread: location, partner, path }
    };
    let name = |&state| wait_metrics::name_of(state).to_owned();
    ReplayRecord {
        replay,
        instances: summary.instances.iter().map(|(state, &count)| (name(state), count)).collect(),
        worst: worst.iter().map(|(state, worst)| (name(state), worst.iter().map(describe).collect())).collect(),
    }
}

fn seconds(nanos: u64) -> f64 {
    nanos as f64 / 1e9
}

impl Sink {
    /// `earlier` is the directory with this run's first profile, which is to be replaced.
    pub fn new(job: Definitions, scope: Scope, destination: &Destination, earlier: Option<PathBuf>) -> Self {
        let (regions, cnodes, cnode_of) = job.tree.to_cube();
        let attributes = attributes(&job, scope).collect();
        let (metrics, metric_indexes) = metrics::to_cube(&job);
        let mut anchor = Anchor { attributes, metrics, regions, cnodes, ..Anchor::default() };
        let first_columns = system::describe(&job.ranks, scope, &mut anchor);
        let program: String = anchor.region_of(0).name.chars().take(100).collect();
        let label = match scope {
            Scope::World | Scope::Alone => {
                let threads = 1 + job.ranks.iter().map(|rank| rank.workers).max().unwrap_or(0);
                format!("{program}_{}x{threads}", job.ranks.len() + job.missing.len())
            }
            Scope::Fragment => format!("{program}_process{}", std::process::id()),
        };
        Self {
            first_columns,
            peers: [
                anchor.locations.iter().map(|thread| thread.rank == 0).collect(),
                anchor.locations.iter().map(|thread| !thread.name.starts_with(convention::HELPER_THREAD)).collect(),
            ],
            is_parallel: popmeter_pop::inside_regions(&anchor),
            metric_indexes,
            fold: Fold::new(&anchor, &Selection::default()).expect("the default focus fits any profile of ours"),
            file: earlier
                .map_or_else(|| destination.claim(&label), Claim::renew)
                .map(|(claim, file)| (claim, Writer::new(BufWriter::with_capacity(1 << 20, file)))),
            row: None,
            values: vec![0; anchor.locations.len()],
            work: 0,
            has_pairs: false,
            has_slices: false,
            record: job.replayed.as_ref().map(|replayed| record(replayed, &cnode_of)),
            anchor,
        }
    }

    pub fn add(&mut self, cells: &[Cell]) {
        for run in cells.chunk_by(|a, b| a.row == b.row) {
            if self.row != Some(run[0].row) {
                self.end_row();
                self.row = Some(run[0].row);
            }
            for cell in run {
                match cell.thread {
                    _ if cell.row.0 == PAIRS => self.add_to_pairs(cell),
                    WORK => self.work += cell.value,
                    thread => self.values[self.first_columns[&cell.rank] + thread as usize] = cell.value,
                }
            }
        }
    }

    fn write(&mut self, write: impl FnOnce(&mut Writer<BufWriter<File>>, &Anchor) -> io::Result<()>) {
        if let Ok(Err(error)) = self.file.as_mut().map(|(_, writer)| write(writer, &self.anchor)) {
            self.file = Err(error);
        }
    }

    fn write_pairs(&mut self, text: &str) {
        const LONGEST_LINE: u64 = 90;
        let header = if std::mem::replace(&mut self.has_pairs, true) { "" } else { convention::PAIRS_HEADER };
        let largest = LONGEST_LINE.saturating_mul((self.first_columns.len() as u64 + 1).pow(2));
        self.write(|writer, _| writer.text(convention::PAIRS_MEMBER, largest, &[header, text].concat()));
    }

    /// A pair's three values come in a row, with their place in the line as the thread.
    fn add_to_pairs(&mut self, &Cell { row: (_, rank), rank: partner, thread, value }: &Cell) {
        self.write_pairs(&match thread {
            0 => format!("{rank},{partner},{value}"),
            1 => format!(",{value}"),
            _ => format!(",{:.9}\n", seconds(value)),
        });
    }

    fn end_slice(&mut self, row: PathId) {
        const LONGEST_FIELD: u64 = 21;
        let (slice, class) = slices::of_row(row);
        self.fold.add_slice(slice, class, &self.values);
        let header = if std::mem::replace(&mut self.has_slices, true) { "" } else { convention::SLICES_HEADER };
        let values: Vec<_> = self.values.iter().map(u64::to_string).collect();
        let text = format!("{header}{slice},{},{}\n", class.key(), values.join(","));
        let lines = (SLICES * TimeClass::COUNT + 1) as u64;
        self.write(|writer, _| {
            writer.text(convention::SLICES_MEMBER, lines * LONGEST_FIELD * (values.len() as u64 + 2), &text)
        });
    }

    fn end_row(&mut self) {
        match self.row.take() {
            None | Some((PAIRS, _)) => return,
            Some((SLICED, row)) => self.end_slice(row),
            Some((metric, cnode)) => self.end_metric_row(metric, cnode as usize),
        }
        self.values.fill(0);
    }

    fn end_metric_row(&mut self, metric: MetricId, cnode: usize) {
        let seconds = || self.values.iter().copied().map(seconds).collect::<Vec<_>>();
        let row = match metrics::definition(metric).source {
            Source::Time(_) => Row::Real(seconds()),
            Source::Derived(kind) => Row::Real(kind.row(&seconds(), &self.peers[usize::from(self.is_parallel[cnode])])),
            Source::CriticalImbalance => {
                let threads = self.peers[1].iter().filter(|&&is_peer| is_peer).count();
                Row::Real(imbalance::on_critical_path(
                    &seconds(),
                    std::mem::take(&mut self.work) as f64 / 1e9 / threads as f64,
                ))
            }
            Source::Occurrences(_) | Source::Bytes(_) => Row::Count(self.values.clone()),
        };
        let Some(metric) = self.metric_indexes[metric as usize].filter(|_| row.reals().any(|value| value != 0.0))
        else {
            return;
        };
        self.fold.add(metric, cnode, &row);
        self.write(|writer, anchor| writer.row(anchor, metric, cnode, &row));
    }

    /// `taken` tells how long the reduction has taken so far.
    pub fn finish(mut self, taken: impl FnOnce() -> Duration) -> Finished {
        self.end_row();
        if let Some(json) = self.record.as_ref().map(ReplayRecord::json) {
            self.write_pairs("");
            self.write(|writer, _| writer.text(convention::REPLAY_MEMBER, json.len() as u64, &json));
        }
        let seconds = format!("{:.6}", taken().as_secs_f64());
        self.anchor.attributes.insert(attribute::REDUCTION_SECONDS.to_owned(), seconds);
        let report = self.fold.finish(&self.anchor, self.record);
        let files = self
            .file
            .and_then(|(claim, writer)| claim.publish(writer.finish(&self.anchor)?.into_inner()?, &report.json()));
        Finished { report, files }
    }
}
