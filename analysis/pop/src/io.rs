//! File I/O, through POSIX or stdio and through MPI.

use popmeter_cube::Anchor;
use serde::Serialize;

use crate::convention::io;
use crate::efficiency::{max, ratio};
use crate::fold::names;
use crate::sums::{accumulate, total};
use crate::teams::Teams;
use crate::waits::largest;

/// For each of the two ways: time, operations, and then the metrics of bytes read and of bytes written.
const METRICS: [[&[&str]; 4]; 2] = [
    [&[io::TIME], &[io::OPERATIONS], &[io::BYTES_READ], &[io::BYTES_WRITTEN]],
    [
        &["mpi_io"],
        &["mpi_file_ops"],
        &["mpi_file_irbytes", "mpi_file_crbytes"],
        &["mpi_file_iwbytes", "mpi_file_cwbytes"],
    ],
];

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Io {
    /// Useful time against that and the time of both kinds of I/O.
    pub efficiency: Option<f64>,
    /// All bytes, per second of the thread that spent longest in I/O.
    pub bandwidth: Option<f64>,
    pub posix: Option<Transfers>,
    pub mpi: Transfers,
    /// Those with the most time in either kind.
    pub call_paths: Vec<IoCallPath>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Transfers {
    pub time: f64,
    pub operations: u64,
    pub bytes_read: u64,
    pub bytes_written: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct IoCallPath {
    pub path: Vec<String>,
    #[serde(flatten)]
    pub transfers: Transfers,
}

impl Transfers {
    fn new([time, operations, read, written]: [f64; 4]) -> Self {
        Self { time, operations: operations as u64, bytes_read: read as u64, bytes_written: written as u64 }
    }

    pub fn bytes(&self) -> u64 {
        self.bytes_read.saturating_add(self.bytes_written)
    }
}

pub(crate) struct IoFold {
    /// By metric: its way and its quantity.
    places: Vec<Option<(usize, usize)>>,
    by_way: [[f64; 4]; 2],
    by_cnode: Vec<[f64; 4]>,
    time_by_location: Vec<f64>,
}

impl IoFold {
    pub fn new(anchor: &Anchor) -> Self {
        let place = |name: &str| {
            (0..2).find_map(|way| Some((way, METRICS[way].iter().position(|names| names.contains(&name))?)))
        };
        Self {
            places: anchor.metrics.iter().map(|metric| place(&metric.name)).collect(),
            by_way: Default::default(),
            by_cnode: vec![[0.0; 4]; anchor.cnodes.len()],
            time_by_location: vec![0.0; anchor.locations.len()],
        }
    }

    pub fn uses(&self, metric: usize) -> bool {
        self.places[metric].is_some()
    }

    pub fn add(&mut self, metric: usize, cnode: usize, values: &[f64], teams: &Teams) {
        let Some((way, quantity)) = self.places[metric] else { return };
        let sum = teams.total(values);
        self.by_way[way][quantity] += sum;
        self.by_cnode[cnode][quantity] += sum;
        if quantity == 0 {
            accumulate(&mut self.time_by_location, values);
            teams.helpers.iter().for_each(|&helper| self.time_by_location[helper] = 0.0);
        }
    }

    pub fn finish(&self, anchor: &Anchor, useful: f64) -> Io {
        let [posix, mpi] = self.by_way.map(Transfers::new);
        let is_whole = anchor.metric(io::TIME).is_some();
        let bytes = Some(posix.bytes() as f64 + mpi.bytes() as f64).filter(|&bytes| bytes > 0.0);
        let describe =
            |cnode: usize| IoCallPath { path: names(anchor, cnode), transfers: Transfers::new(self.by_cnode[cnode]) };
        Io {
            efficiency: ratio(useful, useful + total(&self.time_by_location)).filter(|_| is_whole),
            bandwidth: bytes.and_then(|bytes| ratio(bytes, max(self.time_by_location.iter().copied()))),
            posix: is_whole.then_some(posix),
            mpi,
            call_paths: largest(self.by_cnode.iter().map(|[time, ..]| *time)).map(describe).collect(),
        }
    }
}
