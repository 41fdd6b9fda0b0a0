//! Rank 0's end of the stream: makes rows from cells, and hands each to the Cube writer and to the report.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter};
use std::path::PathBuf;
use std::time::Instant;

use popmeter_cube::{Anchor, Row, Writer, storable};
use popmeter_pop::convention::{self, attribute};
use popmeter_pop::{Fold, Report, Selection};

use crate::calltree::PathId;
use crate::definitions::Definitions;
use crate::metrics::{self, MetricId, Source};
use crate::output::Claim;
use crate::stream::Cell;
use crate::{Destination, Scope, notes, system};

pub struct Finished {
    pub report: Report,
    /// The directory with the files. The report stands even if they could not be written.
    pub files: io::Result<PathBuf>,
}

pub struct Sink {
    anchor: Anchor,
    first_columns: HashMap<u32, usize>,
    /// Who shares the work of a call path: the masters outside parallel regions, all teams' threads inside.
    peers: [Vec<bool>; 2],
    is_parallel: Vec<bool>,
    metric_indexes: Vec<usize>,
    fold: Fold,
    file: io::Result<(Claim, Writer<BufWriter<File>>)>,
    /// The row that is being filled.
    row: Option<(MetricId, PathId)>,
    values: Vec<u64>,
}

fn attributes(job: &Definitions, scope: Scope) -> impl Iterator<Item = (String, String)> {
    let incomplete = scope == Scope::Fragment || !job.missing.is_empty();
    let plain = [
        ("Creator", Some(concat!("popmeter ", env!("CARGO_PKG_VERSION")).to_owned())),
        (attribute::FORMAT, Some(convention::FORMAT.to_string())),
        (attribute::INCOMPLETE, incomplete.then(|| "true".to_owned())),
        (attribute::UNMEASURED_THREADS, job.unmeasured_threads.is_some().then(|| "true".to_owned())),
        (attribute::LONGEST_UNKNOWN, job.longest_unknown.then(|| "true".to_owned())),
        (attribute::NANOS_PER_CALL, job.nanos_per_call.map(|nanos| nanos.to_string())),
    ];
    let notes = notes::notes(job, scope).into_iter().enumerate();
    (plain.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))))
        .chain(notes.map(|(index, note)| (format!("{}{index:03}", attribute::NOTE), storable(&note))))
}

impl Sink {
    pub fn new(job: Definitions, scope: Scope, destination: &Destination) -> Self {
        let (regions, cnodes, _) = job.tree.to_cube();
        let attributes = attributes(&job, scope).collect();
        let (metrics, metric_indexes) = metrics::to_cube(job.has_openmp);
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
            file: destination
                .claim(&label)
                .map(|(claim, file)| (claim, Writer::new(BufWriter::with_capacity(1 << 20, file)))),
            row: None,
            values: vec![0; anchor.locations.len()],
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
                self.values[self.first_columns[&cell.rank] + cell.thread as usize] = cell.value;
            }
        }
    }

    fn end_row(&mut self) {
        let Some((metric, cnode)) = self.row.take().map(|(metric, cnode)| (metric as usize, cnode as usize)) else {
            return;
        };
        let seconds = || self.values.iter().map(|&nanos| nanos as f64 / 1e9).collect::<Vec<_>>();
        let row = match metrics::TABLE[metric].source {
            Source::Time(_) => Row::Real(seconds()),
            Source::Derived(imbalance) => {
                Row::Real(imbalance.row(&seconds(), &self.peers[usize::from(self.is_parallel[cnode])]))
            }
            Source::Occurrences(_) | Source::Bytes(_) => Row::Count(self.values.clone()),
        };
        self.values.fill(0);
        if row.reals().all(|value| value == 0.0) {
            return;
        }
        let metric = self.metric_indexes[metric];
        self.fold.add(metric, cnode, &row);
        if let Ok(Err(error)) = self.file.as_mut().map(|(_, writer)| writer.row(&self.anchor, metric, cnode, &row)) {
            self.file = Err(error);
        }
    }

    pub fn finish(mut self, started: Instant) -> Finished {
        self.end_row();
        let seconds = format!("{:.6}", started.elapsed().as_secs_f64());
        self.anchor.attributes.insert(attribute::REDUCTION_SECONDS.to_owned(), seconds);
        let report = self.fold.finish(&self.anchor);
        let files = self
            .file
            .and_then(|(claim, writer)| claim.publish(writer.finish(&self.anchor)?.into_inner()?, &report.json()));
        Finished { report, files }
    }
}
