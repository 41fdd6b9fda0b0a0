//! Packs a profile's values into the room that the page has: each location's if they fit, and otherwise a summary.

use std::collections::{BTreeMap, HashSet};

use popmeter_pop::{Error, Profile};
use serde::Serialize;

use super::columns::{SummaryColumn, columns};
use super::number_store::{NUMBER_BYTES, NumberStore, fingerprint};
use super::spread::{Spreads, spreads};
use super::trees::MergedRegions;
use crate::html::compression::packed_json;

/// More bytes of values than this would take the page too long to unpack and to add up, even if they compress well. A
/// larger `--max-size` raises the limit.
const MAX_UNPACKED_BYTES: usize = 32 << 20;
/// An upper estimate of the compressed bytes that one row's entry in [`ValueIndex::rows`] takes.
const ENTRY_BYTES: usize = 8;

/// Says where a profile's values are in the run's numbers.
#[derive(Serialize)]
pub struct ValueIndex {
    /// For each metric, the cnodes that have values, each as the cnode and the start of its row.
    rows: Vec<Vec<[usize; 2]>>,
    /// If there is a summary, a row has a value for each of its columns rather than for each location.
    pub summary: Option<LocationSummary>,
}

/// What the page has in place of the values of single locations.
#[derive(Serialize)]
pub struct LocationSummary {
    pub columns: Vec<SummaryColumn>,
    /// For each metric, the start of a row with each location's value over all call paths. It is `None` if there was no
    /// room for those rows.
    whole: Option<Vec<usize>>,
    spreads: Spreads,
}

/// Calls `visit` with the metric, the cnode and the values of each row that is not all zeros.
fn each_row(profile: &Profile, mut visit: impl FnMut(usize, usize, &[f64])) -> Result<(), Error> {
    let mut values = Vec::new();
    for metric in 0..profile.anchor().metrics.len() {
        profile.rows(metric, |cnode, row| {
            values.clear();
            values.extend(row.reals());
            if values.iter().any(|&value| value != 0.0) {
                visit(metric, cnode, &values);
            }
        })?;
    }
    Ok(())
}

/// What one pass over all rows of a profile finds.
pub struct RowScan {
    /// For each metric, each location's value over all call paths. It is empty for a metric without values.
    whole: Vec<Vec<f64>>,
    /// The number of rows that are not all zeros.
    rows: usize,
    /// The fingerprints of those rows, which tell how many of them differ.
    distinct: HashSet<u64>,
    /// All rows, without a summary. It is `None` if they take too many bytes.
    complete: Option<(ValueIndex, NumberStore)>,
}

impl RowScan {
    /// Reads all rows. They are added to a copy of `store`, which is given up if it grows beyond `most_bytes`.
    fn take(profile: &Profile, store: &NumberStore, most_bytes: usize) -> Result<Self, Error> {
        let metrics = &profile.anchor().metrics;
        let complete = Some((ValueIndex { rows: vec![Vec::new(); metrics.len()], summary: None }, store.clone()));
        let mut scan = Self { whole: vec![Vec::new(); metrics.len()], rows: 0, distinct: HashSet::new(), complete };
        each_row(profile, |metric, cnode, row| {
            let whole = &mut scan.whole[metric];
            let value_type = metrics[metric].value_type;
            whole.resize(row.len(), 0.0);
            for (sum, &value) in whole.iter_mut().zip(row) {
                *sum = value_type.combine(*sum, value);
            }
            scan.rows += 1;
            scan.distinct.insert(fingerprint(row));
            if let Some((values, store)) = &mut scan.complete {
                values.rows[metric].push([cnode, store.add(row)]);
                if store.size() > most_bytes {
                    scan.complete = None;
                }
            }
        })?;
        Ok(scan)
    }

    fn totals(&self, profile: &Profile) -> MetricTotals {
        let total = |(metric, whole): (&popmeter_cube::MetricDefinition, &Vec<f64>)| {
            (metric.name.clone(), whole.iter().fold(0.0, |sum, &value| metric.value_type.combine(sum, value)))
        };
        profile.anchor().metrics.iter().zip(&self.whole).map(total).collect()
    }
}

/// Each metric's value over all call paths and locations, by the metric's unique name.
pub type MetricTotals = BTreeMap<String, f64>;

pub fn totals(profile: &Profile) -> Result<MetricTotals, Error> {
    Ok(RowScan::take(profile, &NumberStore::default(), 0)?.totals(profile))
}

/// One way to store a profile's values.
pub struct PackedValues {
    pub index: ValueIndex,
    /// All of the run's numbers, gzipped.
    pub numbers: Vec<u8>,
}

impl PackedValues {
    /// The bytes that both take in the page, before Base64.
    fn size(&self) -> usize {
        packed_json(&self.index).len() + self.numbers.len()
    }
}

/// Adds the profile's values to the numbers that `store` has already, such that all fit in `room` bytes if that can be
/// done. Also returns the totals.
pub fn pack(
    profile: &Profile,
    regions: &MergedRegions,
    mut store: NumberStore,
    room: usize,
) -> Result<(PackedValues, MetricTotals), Error> {
    let anchor = profile.anchor();
    let mut scan = RowScan::take(profile, &store, store.size() + MAX_UNPACKED_BYTES.max(room))?;
    let totals = scan.totals(profile);
    let complete = match scan.complete.take().map(|(index, store)| PackedValues { index, numbers: store.packed() }) {
        Some(complete) if complete.size() <= room => return Ok((complete, totals)),
        too_large => too_large,
    };

    let spreads = spreads(profile, regions, &mut store)?;
    let lists = packed_json(&spreads).len() + ENTRY_BYTES * (scan.rows + anchor.locations.len());
    let mut left = room.saturating_sub(store.packed().len() + lists);
    for whole in &mut scan.whole {
        whole.resize(anchor.locations.len(), 0.0);
    }
    let whole_rows = HashSet::<u64>::from_iter(scan.whole.iter().map(|whole| fingerprint(whole))).len();
    let whole_bytes = whole_rows * anchor.locations.len() * NUMBER_BYTES;
    // Each location's totals are kept if they take at most half of the room that is left.
    let mut whole = None;
    if whole_bytes <= left / 2 {
        left -= whole_bytes;
        whole = Some(scan.whole.iter().map(|whole| store.add(whole)).collect());
    }
    // One percent is held back, as gzip makes random numbers a little larger. A column costs one number in each
    // distinct row, and two more are allowed for its name.
    let columns = columns(anchor, (left - left / 100) / (NUMBER_BYTES * (scan.distinct.len() + 2)));
    let mut rows = vec![Vec::new(); anchor.metrics.len()];
    each_row(profile, |metric, cnode, row| {
        let value = |column: &SummaryColumn| column.value(row, |a, b| anchor.metrics[metric].value_type.combine(a, b));
        rows[metric].push([cnode, store.add(&Vec::from_iter(columns.iter().map(value)))]);
    })?;
    let index = ValueIndex { rows, summary: Some(LocationSummary { columns, whole, spreads }) };
    let summary = PackedValues { index, numbers: store.packed() };
    // If there are few locations, the statistics of a summary take more room than the values themselves.
    Ok((complete.filter(|complete| complete.size() <= summary.size()).unwrap_or(summary), totals))
}
