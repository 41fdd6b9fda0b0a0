//! Rank 0's end of the stream: assembles rows from cells, and hands each row to the Cube file and to the report.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter};
use std::path::PathBuf;
use std::time::Duration;

use popmeter_cube::{Anchor, Row, Writer};
use popmeter_metrics::{LocationKind, Metric, TimeClass, Unit};
use popmeter_pop::convention::{self, attribute};
use popmeter_pop::{Fold, LineTable, ReplayRecord, Report, Selection};
use popmeter_recording::SLICES;
use popmeter_transport::Outcome;

use super::destination::{Destination, ReservedDirectory, short_program_name};
use super::metric_tree::DeclaredMetrics;
use super::{attributes, imbalance, replay_record, system_tree};
use crate::definitions::job::Definitions;
use crate::input::ReductionScope;
use crate::metric_id::MetricId;
use crate::paths::tree::CubeCallTree;
use crate::stream::cell::{CellPosition, PairField, ProfileCell, RowKey};

const FILE_BUFFER_BYTES: usize = 1 << 20;

/// The result of a reduction, on rank 0.
pub struct Finished {
    pub report: Report,
    /// The directory with the profile and the summary. The report is valid even if those could not be written.
    pub files: io::Result<PathBuf>,
    /// Whether a trace has been kept, or else sentences on why not. `None` if none was tried.
    pub trace: Option<Result<(), String>>,
    /// The [`convention::identity`] of the profile.
    pub(crate) identity: String,
}

impl Finished {
    /// Combines this result, from before the replay, with the `second` one from after it.
    ///
    /// That is normally just the second. If the second has failed, or has no files where the first has, the first's
    /// files remain, with the latest report that there is and a note on what they lack.
    pub(crate) fn replaced_by(mut self, second: Outcome<Self>) -> Self {
        let why = match second {
            Ok(Self { files: Err(error), report, .. }) if self.files.is_ok() => {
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

/// The profile's file while it is being written.
struct OpenProfile {
    directory: ReservedDirectory,
    cube: Writer<BufWriter<File>>,
}

pub struct ProfileWriter {
    /// Cube's definitions of the profile: its metrics, call tree, system tree and attributes.
    anchor: Anchor,
    metrics: DeclaredMetrics,
    /// For each rank, the column of its master thread. Its other threads follow that.
    first_columns: HashMap<u32, usize>,
    /// For each column, whether it is a master thread. These share the work of call paths outside parallel regions.
    is_master: Vec<bool>,
    /// For each column, whether it is a master or a worker. These share the work inside parallel regions.
    is_in_team: Vec<bool>,
    /// For each call path, whether it is an OpenMP parallel region or lies in one.
    is_parallel: Vec<bool>,
    replay_record: Option<ReplayRecord>,
    /// `None` if no rank was sampled.
    lines: Option<LineTable>,

    /// Computes the report from the rows.
    fold: Fold,
    /// The file, or the first error in writing it. After an error, the rows still go to `fold`.
    file: io::Result<OpenProfile>,
    has_pairs_header: bool,
    has_slices_header: bool,

    /// The row whose cells are arriving.
    row: Option<RowKey>,
    /// The values of that row so far, by column.
    values: Vec<u64>,
    /// In a row of the critical path's imbalance: the nanoseconds that all threads have worked in the row's call path.
    work_nanos: u64,
}

impl ProfileWriter {
    /// If `earlier` is given, it is the directory of this run's first profile, which the new one is to replace.
    pub fn new(job: Definitions, scope: ReductionScope, destination: &Destination, earlier: Option<PathBuf>) -> Self {
        let CubeCallTree { regions, cnodes, cnode_of } = job.tree.to_cube();
        let metrics = DeclaredMetrics::of(&job);
        let mut anchor = Anchor {
            attributes: attributes::of_job(&job, scope).into_iter().collect(),
            metrics: metrics.to_cube(&job),
            regions,
            cnodes,
            ..Anchor::default()
        };
        let first_columns = system_tree::describe(&job.ranks, scope, &mut anchor);
        let kinds = || anchor.locations.iter().map(|location| popmeter_pop::location_kind(&anchor, location));
        let fold = Fold::new(&anchor, &Selection::default()).expect("the default focus fits any profile of ours");
        let reserved = match earlier {
            Some(directory) => ReservedDirectory::for_replacement(directory),
            None => destination.reserve(&directory_label(&job, scope, &anchor.region_of(0).name)),
        };
        Self {
            metrics,
            first_columns,
            is_master: kinds().map(|kind| kind == Some(LocationKind::Master)).collect(),
            is_in_team: kinds().map(|kind| kind.is_some_and(LocationKind::counts_in_efficiencies)).collect(),
            is_parallel: popmeter_pop::inside_regions(&anchor),
            replay_record: job.replay.as_ref().map(|overview| replay_record::of(overview, &cnode_of)),
            lines: job.measured.has_samples.then(|| job.lines.moved(|path| Some(cnode_of[path as usize]))),
            fold,
            file: reserved.map(|(directory, file)| OpenProfile {
                directory,
                cube: Writer::new(BufWriter::with_capacity(FILE_BUFFER_BYTES, file)),
            }),
            has_pairs_header: false,
            has_slices_header: false,
            row: None,
            values: vec![0; anchor.locations.len()],
            work_nanos: 0,
            anchor,
        }
    }

    /// Takes the next cells of the stream. A row is complete when a cell of another row arrives.
    pub fn add(&mut self, cells: &[ProfileCell]) {
        for cell in cells {
            if self.row != Some(cell.row()) {
                self.end_row();
                self.row = Some(cell.row());
            }
            match cell.position {
                CellPosition::Metric { rank, thread, .. } | CellPosition::Slice { rank, thread, .. } => {
                    self.values[self.first_columns[&rank] + thread as usize] = cell.value;
                }
                CellPosition::Work { .. } => self.work_nanos += cell.value,
                CellPosition::Pair { rank, partner, field } => self.write_to_pairs(&match field {
                    PairField::MessagesSent => format!("{rank},{partner},{}", cell.value),
                    PairField::BytesSent => format!(",{}", cell.value),
                    PairField::NanosWaited => format!(",{:.9}\n", seconds(cell.value)),
                }),
            }
        }
    }

    /// Completes the report and the files. `reduction_time` tells how long the reduction has taken up to its call.
    pub fn finish(mut self, reduction_time: impl FnOnce() -> Duration) -> Finished {
        self.end_row();
        if let Some(json) = self.replay_record.as_ref().map(ReplayRecord::json) {
            // A profile with a replay always has the table of pairs, even if that is only its header.
            self.write_to_pairs("");
            self.write(|cube, _| cube.text(convention::REPLAY_MEMBER, json.len() as u64, &json));
        }
        if let Some(lines) = self.lines.take() {
            let json = lines.json();
            self.write(|cube, _| cube.text(convention::LINES_MEMBER, json.len() as u64, &json));
            self.fold.add_lines(lines);
        }
        let seconds = format!("{:.6}", reduction_time().as_secs_f64());
        self.anchor.attributes.insert(attribute::REDUCTION_SECONDS.to_owned(), seconds);
        let report = self.fold.finish(&self.anchor, self.replay_record);
        let files = self.file.and_then(|OpenProfile { directory, cube }| {
            let profile = cube.finish(&self.anchor)?.into_inner()?;
            directory.publish(profile, &report.json())
        });
        Finished { report, files, trace: None, identity: convention::identity(&self.anchor) }
    }

    /// Calls `write` unless an earlier write has failed. An error drops the file, which removes it from the disk.
    fn write(&mut self, write: impl FnOnce(&mut Writer<BufWriter<File>>, &Anchor) -> io::Result<()>) {
        if let Ok(file) = &mut self.file
            && let Err(error) = write(&mut file.cube, &self.anchor)
        {
            self.file = Err(error);
        }
    }

    fn end_row(&mut self) {
        match self.row.take() {
            Some(RowKey::Metric { metric, cnode }) => self.end_metric_row(metric, cnode as usize),
            Some(RowKey::Slice { slice, class }) => self.end_slice_row(slice.into(), class),
            // The cells of pairs have been written as they arrived.
            Some(RowKey::Pairs { .. }) | None => return,
        }
        self.values.fill(0);
        self.work_nanos = 0;
    }

    fn end_metric_row(&mut self, metric: MetricId, cnode: usize) {
        let Some(index) = self.metrics.index_of(metric) else { return };
        let row = self.metric_row(metric, cnode);
        // The profile is sparse: it has no rows that are all zero.
        if row.reals().any(|value| value != 0.0) {
            self.fold.add(index, cnode, &row);
            self.write(|cube, anchor| cube.row(anchor, index, cnode, &row));
        }
    }

    /// The finished row of `metric`. For an imbalance metric, `self.values` holds the times from which it is derived.
    fn metric_row(&self, metric: MetricId, cnode: usize) -> Row {
        if metric.unit() != Unit::Seconds {
            return Row::Count(self.values.clone());
        }
        let times: Vec<_> = self.values.iter().copied().map(seconds).collect();
        Row::Real(match metric {
            MetricId::Fixed(metric) if metric.is_within(Metric::Imbalance) => {
                let peers = if self.is_parallel[cnode] { &self.is_in_team } else { &self.is_master };
                imbalance::computational(metric, &times, peers)
            }
            MetricId::Fixed(Metric::CriticalPathImbalance) => {
                let threads = self.is_in_team.iter().filter(|&&is_in_team| is_in_team).count();
                imbalance::on_critical_path(&times, seconds(self.work_nanos) / threads as f64)
            }
            _ => times,
        })
    }

    /// Appends a line to the table of time slices, which is a CSV file inside the profile.
    fn end_slice_row(&mut self, slice: usize, class: TimeClass) {
        /// The digits of the largest `u64`, and a comma.
        const MAX_FIELD_BYTES: u64 = 21;
        self.fold.add_slice(slice, class, &self.values);
        let header = if self.has_slices_header { "" } else { convention::SLICES_HEADER };
        self.has_slices_header = true;
        let values: Vec<_> = self.values.iter().map(u64::to_string).collect();
        let text = format!("{header}{slice},{},{}\n", class.key(), values.join(","));
        // The size of the file's header in the archive depends on a bound on the file's size.
        let max_lines = (SLICES * TimeClass::COUNT + 1) as u64;
        let max_bytes = max_lines * MAX_FIELD_BYTES * (values.len() as u64 + 2);
        self.write(|cube, _| cube.text(convention::SLICES_MEMBER, max_bytes, &text));
    }

    /// Appends `text` to the table of pairs of ranks, which is a CSV file inside the profile.
    fn write_to_pairs(&mut self, text: &str) {
        const MAX_LINE_BYTES: u64 = 90;
        let header = if self.has_pairs_header { "" } else { convention::PAIRS_HEADER };
        self.has_pairs_header = true;
        // The size of the file's header in the archive depends on a bound on the file's size.
        let max_bytes = MAX_LINE_BYTES.saturating_mul((self.first_columns.len() as u64 + 1).pow(2));
        self.write(|cube, _| cube.text(convention::PAIRS_MEMBER, max_bytes, &[header, text].concat()));
    }
}

/// The part of a new directory's name that describes the run, such as `solver_64x4` for 64 ranks of 4 threads.
fn directory_label(job: &Definitions, scope: ReductionScope, program: &str) -> String {
    let program = short_program_name(program);
    match scope {
        ReductionScope::World | ReductionScope::Alone => {
            let threads = 1 + job.ranks.iter().map(|rank| rank.workers).max().unwrap_or(0);
            format!("{program}_{}x{threads}", job.size())
        }
        ReductionScope::Fragment => format!("{program}_process{}", std::process::id()),
    }
}

fn seconds(nanos: u64) -> f64 {
    nanos as f64 / 1e9
}
