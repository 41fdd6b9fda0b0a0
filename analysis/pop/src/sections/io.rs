//! File I/O, through POSIX or stdio and through MPI-IO.

use popmeter_cube::Anchor;
use popmeter_metrics::Metric;
use serde::Serialize;

use crate::input::call_tree::path_names;
use crate::input::metrics::KnownMetrics;
use crate::models::teams::RankTeams;
use crate::numeric::{accumulate, largest, max, ratio, total};

/// The file I/O of the masters and workers in the focus.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct IoSummary {
    /// I/O Efficiency: useful time / (useful time + time in both kinds of I/O). `None` if POSIX I/O was not measured.
    pub efficiency: Option<f64>,
    /// All bytes read and written, per second of the thread that has spent longest in I/O.
    pub bandwidth: Option<f64>,
    /// POSIX and stdio calls outside MPI. `None` if they were not measured.
    pub posix: Option<IoTotals>,
    pub mpi: IoTotals,
    /// The call paths with the most time in I/O of either kind, the largest first.
    pub call_paths: Vec<IoCallPath>,
}

/// The seconds, calls and bytes of some file I/O, summed over threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct IoTotals {
    pub time: f64,
    pub operations: u64,
    pub bytes_read: u64,
    pub bytes_written: u64,
}

/// The file I/O of one call path.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct IoCallPath {
    pub path: Vec<String>,
    #[serde(flatten)]
    pub transfers: IoTotals,
}

impl IoTotals {
    /// The bytes read plus the bytes written.
    pub fn bytes(&self) -> u64 {
        self.bytes_read.saturating_add(self.bytes_written)
    }
}

#[derive(Clone, Copy)]
enum IoInterface {
    Posix,
    Mpi,
}

#[derive(Clone, Copy, PartialEq)]
enum IoQuantity {
    Time,
    Operations,
    BytesRead,
    BytesWritten,
}

/// The interface and the quantity that a metric adds to, if it is one of file I/O.
fn meaning_of(metric: Metric) -> Option<(IoInterface, IoQuantity)> {
    use IoInterface::{Mpi, Posix};
    Some(match metric {
        Metric::Io => (Posix, IoQuantity::Time),
        Metric::IoOperations => (Posix, IoQuantity::Operations),
        Metric::IoBytesRead => (Posix, IoQuantity::BytesRead),
        Metric::IoBytesWritten => (Posix, IoQuantity::BytesWritten),
        Metric::MpiIo => (Mpi, IoQuantity::Time),
        Metric::MpiFileOperations => (Mpi, IoQuantity::Operations),
        Metric::MpiFileIndividualBytesRead | Metric::MpiFileCollectiveBytesRead => (Mpi, IoQuantity::BytesRead),
        Metric::MpiFileIndividualBytesWritten | Metric::MpiFileCollectiveBytesWritten => {
            (Mpi, IoQuantity::BytesWritten)
        }
        _ => return None,
    })
}

/// An [`IoTotals`] while it is being summed. Counts are floating-point numbers, as the values of rows are.
#[derive(Clone, Copy, Default)]
struct IoSums {
    time: f64,
    operations: f64,
    bytes_read: f64,
    bytes_written: f64,
}

impl IoSums {
    fn add(&mut self, quantity: IoQuantity, value: f64) {
        match quantity {
            IoQuantity::Time => self.time += value,
            IoQuantity::Operations => self.operations += value,
            IoQuantity::BytesRead => self.bytes_read += value,
            IoQuantity::BytesWritten => self.bytes_written += value,
        }
    }

    fn totals(&self) -> IoTotals {
        IoTotals {
            time: self.time,
            operations: self.operations as u64,
            bytes_read: self.bytes_read as u64,
            bytes_written: self.bytes_written as u64,
        }
    }
}

/// Sums rows into an [`IoSummary`].
pub(crate) struct IoFold {
    /// For each metric of the profile, what [`meaning_of`] says of it.
    meanings: Vec<Option<(IoInterface, IoQuantity)>>,
    /// Whether POSIX and stdio calls were measured.
    has_posix: bool,
    posix: IoSums,
    mpi: IoSums,
    by_cnode: Vec<IoSums>,
    /// For each location, its seconds in both kinds of I/O. Those of helper threads are kept at zero.
    time_by_location: Vec<f64>,
}

impl IoFold {
    pub fn new(anchor: &Anchor, metrics: &KnownMetrics) -> Self {
        Self {
            meanings: metrics.classify(meaning_of),
            has_posix: metrics.has(Metric::Io),
            posix: IoSums::default(),
            mpi: IoSums::default(),
            by_cnode: vec![IoSums::default(); anchor.cnodes.len()],
            time_by_location: vec![0.0; anchor.locations.len()],
        }
    }

    pub fn uses(&self, metric: usize) -> bool {
        self.meanings[metric].is_some()
    }

    pub fn add(&mut self, metric: usize, cnode: usize, values: &[f64], teams: &RankTeams) {
        let Some((interface, quantity)) = self.meanings[metric] else { return };
        let sum = teams.total(values);
        match interface {
            IoInterface::Posix => self.posix.add(quantity, sum),
            IoInterface::Mpi => self.mpi.add(quantity, sum),
        }
        self.by_cnode[cnode].add(quantity, sum);
        if quantity == IoQuantity::Time {
            accumulate(&mut self.time_by_location, values);
            for &helper in &teams.helpers {
                self.time_by_location[helper] = 0.0;
            }
        }
    }

    /// `useful` is the useful time of all masters and workers in the focus.
    pub fn finish(&self, anchor: &Anchor, useful: f64) -> IoSummary {
        let (posix, mpi) = (self.posix.totals(), self.mpi.totals());
        let bytes = Some(posix.bytes() as f64 + mpi.bytes() as f64).filter(|&bytes| bytes > 0.0);
        let describe =
            |cnode: usize| IoCallPath { path: path_names(anchor, cnode), transfers: self.by_cnode[cnode].totals() };
        IoSummary {
            efficiency: ratio(useful, useful + total(&self.time_by_location)).filter(|_| self.has_posix),
            bandwidth: bytes.and_then(|bytes| ratio(bytes, max(self.time_by_location.iter().copied()))),
            posix: self.has_posix.then_some(posix),
            mpi,
            call_paths: largest(self.by_cnode.iter().map(|sums| sums.time)).map(describe).collect(),
        }
    }
}
