//! A profile's values within the room that the page has: all of them if they fit, and else a summary.

use std::collections::{BTreeMap, HashSet};

use popmeter_pop::{Error, Profile};
use serde::Serialize;

use super::columns::{Column, columns};
use super::page::packed_json;
use super::pool::{NUMBER_BYTES, Pool, fingerprint};
use super::spread::{Spreads, spreads};
use super::trees::Regions;

/// More would take the page too long to unpack and to add up, even if they compress well.
const MOST_UNPACKED_BYTES: usize = 32 << 20;
/// What a row's entry in the list takes at most, when that is compressed.
const ENTRY_BYTES: usize = 8;

#[derive(Serialize)]
pub struct Values {
    /// By metric: each cnode that has values, and where its row starts.
    rows: Vec<Vec<[usize; 2]>>,
    pub summary: Option<Summary>,
}

/// With this, a row has a value for each column, and not for each location.
#[derive(Serialize)]
pub struct Summary {
    pub columns: Vec<Column>,
    /// By metric, where each location's value over all call paths starts. `None` if there was no room for these.
    whole: Option<Vec<usize>>,
    spreads: Spreads,
}

/// Calls `visit` with the metric, the cnode and the values of each row that is not all zeros.
fn each_row(profile: &Profile, mut visit: impl FnMut(usize, usize, &[f64])) -> Result<(), Error> {
    let mut values = Vec::new();
    (0..profile.anchor().metrics.len()).try_for_each(|metric| {
        profile.rows(metric, |cnode, row| {
            values.clear();
            values.extend(row.reals());
            if values.iter().any(|&value| value != 0.0) {
                visit(metric, cnode, &values);
            }
        })
    })
}

/// What one pass over all rows shows.
pub struct Census {
    /// By metric and location, over all call paths. Empty for a metric without values.
    whole: Vec<Vec<f64>>,
    rows: usize,
    distinct: HashSet<u64>,
    /// All rows, unless they are too many.
    complete: Option<(Values, Pool)>,
}

impl Census {
    /// The rows are added to `pool`, up to `most_bytes` of it.
    fn take(profile: &Profile, pool: &Pool, most_bytes: usize) -> Result<Self, Error> {
        let metrics = &profile.anchor().metrics;
        let complete = Some((Values { rows: vec![Vec::new(); metrics.len()], summary: None }, pool.clone()));
        let mut census = Self { whole: vec![Vec::new(); metrics.len()], rows: 0, distinct: HashSet::new(), complete };
        each_row(profile, |metric, cnode, row| {
            let (whole, value_type) = (&mut census.whole[metric], metrics[metric].value_type);
            whole.resize(row.len(), 0.0);
            whole.iter_mut().zip(row).for_each(|(sum, &value)| *sum = value_type.combine(*sum, value));
            census.rows += 1;
            census.distinct.insert(fingerprint(row));
            census.complete.take_if(|(values, pool)| {
                values.rows[metric].push([cnode, pool.add(row)]);
                pool.size() > most_bytes
            });
        })?;
        Ok(census)
    }

    fn totals(&self, profile: &Profile) -> Totals {
        let total = |(metric, whole): (&popmeter_cube::Metric, &Vec<f64>)| {
            (metric.name.clone(), whole.iter().fold(0.0, |sum, &value| metric.value_type.combine(sum, value)))
        };
        profile.anchor().metrics.iter().zip(&self.whole).map(total).collect()
    }
}

/// By the metric's name.
pub type Totals = BTreeMap<String, f64>;

pub fn totals(profile: &Profile) -> Result<Totals, Error> {
    Ok(Census::take(profile, &Pool::default(), 0)?.totals(profile))
}

/// Also gives the compressed numbers: those that `pool` has already, and the values. All is to fit in `room` bytes.
pub fn pack(
    profile: &Profile,
    regions: &Regions,
    mut pool: Pool,
    room: usize,
) -> Result<(Values, Vec<u8>, Totals), Error> {
    let anchor = profile.anchor();
    let mut census = Census::take(profile, &pool, pool.size() + MOST_UNPACKED_BYTES.max(room))?;
    let totals = census.totals(profile);
    let complete = census.complete.take().map(|(values, pool)| (values, pool.packed()));
    let size = |(values, numbers): &(Values, Vec<u8>)| packed_json(values).len() + numbers.len();
    let complete = match complete {
        Some(complete) if size(&complete) <= room => return Ok((complete.0, complete.1, totals)),
        too_large => too_large,
    };

    let spreads = spreads(profile, regions, &mut pool)?;
    let lists = packed_json(&spreads).len() + ENTRY_BYTES * (census.rows + anchor.locations.len());
    let mut left = room.saturating_sub(pool.packed().len() + lists);
    census.whole.iter_mut().for_each(|whole| whole.resize(anchor.locations.len(), 0.0));
    let whole_rows = HashSet::<u64>::from_iter(census.whole.iter().map(|whole| fingerprint(whole))).len();
    let whole_bytes = whole_rows * anchor.locations.len() * NUMBER_BYTES;
    let whole = (whole_bytes <= left / 2).then(|| {
        left -= whole_bytes;
        census.whole.iter().map(|whole| pool.add(whole)).collect()
    });
    // Numbers that do not compress grow a little, and each column has a name.
    let columns = columns(anchor, (left - left / 100) / (NUMBER_BYTES * (census.distinct.len() + 2)));
    let mut rows = vec![Vec::new(); anchor.metrics.len()];
    each_row(profile, |metric, cnode, row| {
        let value = |column: &Column| column.value(row, |a, b| anchor.metrics[metric].value_type.combine(a, b));
        rows[metric].push([cnode, pool.add(&Vec::from_iter(columns.iter().map(value)))]);
    })?;
    let summary = (Values { rows, summary: Some(Summary { columns, whole, spreads }) }, pool.packed());
    // With few locations, the figures of a summary take more room than the values.
    let (values, numbers) = complete.filter(|complete| size(complete) <= size(&summary)).unwrap_or(summary);
    Ok((values, numbers, totals))
}
