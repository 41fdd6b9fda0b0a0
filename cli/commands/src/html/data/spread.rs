//! The spread of values over single locations (extremes, quartiles, mean and deviation), for a page that has room only
//! for columns of several locations and so cannot compute it.
//!
//! There are statistics for all that one click can select: a metric with or without its children, in any *scope*. With
//! `n` cnodes, the scopes are numbered thus: from 0 each cnode alone, from `n` each cnode with its callees, and from
//! `2n` each region wherever it was called. `CallSelection.scope` in the explorer uses the same numbers.

use std::collections::HashMap;

use popmeter_cube::ValueType;
use popmeter_pop::{Error, Profile};

use super::number_store::{NumberStore, fingerprint};
use super::trees::{MergedRegions, presence_metrics};

/// A difference of two sums that is smaller than this share of them is only their rounding error, and counts as zero.
const ROUNDING: f64 = 1e-12;

/// The statistics of one scope: the scope's number, where its [`figures`] over all locations start in the run's
/// numbers, and where those over the locations that have visited it start. The page reads this as an array.
type ScopeSpread = [usize; 3];

/// For each metric, its scopes with the metric's children and then without them. Scopes with only zeros are left out,
/// and so are subtrees and regions that consist of a single cnode.
pub type Spreads = Vec<[Vec<ScopeSpread>; 2]>;

/// The statistics of these `locations` in `row`, in the order that `explorer/data/spread.js` expects: count, minimum,
/// three quartiles, maximum, mean, standard deviation, and the locations of the minimum and the maximum.
fn figures(row: &[f64], locations: impl Iterator<Item = usize>) -> [f64; 10] {
    let mut values = Vec::with_capacity(row.len());
    let mut ends = None;
    for location in locations {
        let (least, most) = ends.get_or_insert((location, location));
        *least = if row[location] < row[*least] { location } else { *least };
        *most = if row[location] > row[*most] { location } else { *most };
        values.push(row[location]);
    }
    let Some((least, most)) = ends else { return [0.0; 10] };
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let deviation = (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt();
    let [lower, median, upper] = [0.25, 0.5, 0.75].map(|share| {
        let position = share * (count - 1.0);
        let (_, &mut value, above) = values.select_nth_unstable_by(position as usize, f64::total_cmp);
        value + position.fract() * (above.iter().copied().reduce(f64::min).unwrap_or(value) - value)
    });
    [count, row[least], lower, median, upper, row[most], mean, deviation, least as f64, most as f64]
}

/// The set of locations that have visited a call path or a region, with one bit for each location.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Visitors(Vec<u64>);

impl Visitors {
    fn add(&mut self, location: usize) {
        self.0.resize(self.0.len().max(location / 64 + 1), 0);
        self.0[location / 64] |= 1 << (location % 64);
    }

    fn join(&mut self, others: &Self) {
        self.0.resize(self.0.len().max(others.0.len()), 0);
        for (own, other) in self.0.iter_mut().zip(&others.0) {
            *own |= other;
        }
    }

    fn has(&self, location: usize) -> bool {
        self.0.get(location / 64).is_some_and(|word| word >> (location % 64) & 1 == 1)
    }

    /// The visitors of each cnode or of anything that it calls, followed by those of each region.
    fn all(profile: &Profile, regions: &MergedRegions) -> Result<Vec<Self>, Error> {
        let cnodes = &profile.anchor().cnodes;
        let mut all = vec![Self::default(); cnodes.len() + regions.cnodes.len()];
        for metric in presence_metrics(profile.anchor()) {
            profile.rows(metric, |cnode, row| {
                for (location, _) in row.reals().enumerate().filter(|&(_, value)| value != 0.0) {
                    all[cnode].add(location);
                }
            })?;
        }
        for cnode in (0..cnodes.len()).rev() {
            let visitors = all[cnode].clone();
            if let Some(parent) = cnodes[cnode].parent {
                all[parent].join(&visitors);
            }
            all[cnodes.len() + regions.of_cnode[cnode]].join(&visitors);
        }
        Ok(all)
    }
}

/// Combines `row` into `sum`, location by location. An empty row stands for one of zeros, in both.
fn add(sum: &mut Vec<f64>, row: &[f64], value_type: ValueType) {
    sum.resize(sum.len().max(row.len()), 0.0);
    for (sum, &value) in sum.iter_mut().zip(row) {
        *sum = value_type.combine(*sum, value);
    }
}

/// Computes the statistics of one metric after another, and adds them to the run's numbers.
struct SpreadBuilder<'a> {
    profile: &'a Profile,
    regions: &'a MergedRegions,
    visitors: &'a [Visitors],
    store: &'a mut NumberStore,
    /// The starts of the statistics that have been computed, by the row's fingerprint and its visitors. Many rows
    /// repeat.
    known: HashMap<(u64, &'a Visitors), [usize; 2]>,
}

impl SpreadBuilder<'_> {
    /// The row of `metric` at `cnode`, minus those of the metrics in `less`.
    fn row(&self, metric: usize, less: &[usize], cnode: usize) -> Result<Vec<f64>, Error> {
        let read =
            |metric| Ok::<_, Error>(self.profile.row(metric, cnode)?.map_or(Vec::new(), |row| row.reals().collect()));
        let mut row = read(metric)?;
        let mut parts = Vec::new();
        for &child in less {
            add(&mut parts, &read(child)?, ValueType::Double);
        }
        row.resize(row.len().max(parts.len()), 0.0);
        for (value, part) in row.iter_mut().zip(parts) {
            *value = if (*value - part).abs() > ROUNDING * value.abs() { *value - part } else { 0.0 };
        }
        Ok(row)
    }

    /// Stores the statistics of a scope whose values are `row`. Gives `None` if all are zero.
    fn entry(&mut self, scope: usize, row: &[f64]) -> Option<ScopeSpread> {
        if row.iter().all(|&value| value == 0.0) {
            return None;
        }
        let cnodes = self.profile.anchor().cnodes.len();
        let visitors = &self.visitors[if scope < cnodes { scope } else { scope - cnodes }];
        let [all, visited] = *self.known.entry((fingerprint(row), visitors)).or_insert_with(|| {
            let present = || (0..row.len()).filter(|&location| visitors.has(location));
            let all = self.store.add(&figures(row, 0..row.len()));
            [all, if present().count() == row.len() { all } else { self.store.add(&figures(row, present())) }]
        });
        Some([scope, all, visited])
    }

    /// The statistics of all scopes for `metric`, minus the metrics in `less`.
    fn list(&mut self, metric: usize, less: &[usize]) -> Result<Vec<ScopeSpread>, Error> {
        let anchor = self.profile.anchor();
        let regions = self.regions;
        let cnodes = anchor.cnodes.len();
        let value_type = anchor.metrics[metric].value_type;
        let mut list = Vec::new();
        let mut has_values = vec![false; cnodes];
        // The cnodes from the root to the present one, each with the sum of its subtree so far. Cnodes are in
        // pre-order, and the loop goes one past the last so that all subtrees are closed.
        let mut open = Vec::<(usize, Vec<f64>)>::new();
        for next in 0..=cnodes {
            let parent = anchor.cnodes.get(next).and_then(|cnode| cnode.parent);
            while let Some((cnode, sum)) = open.pop_if(|(cnode, _)| Some(*cnode) != parent) {
                if cnode + 1 < next {
                    list.extend(self.entry(cnodes + cnode, &sum));
                }
                if let Some((_, above)) = open.last_mut() {
                    add(above, &sum, value_type);
                }
            }
            if let Some(has_values) = has_values.get_mut(next) {
                let row = self.row(metric, less, next)?;
                let entry = self.entry(next, &row);
                *has_values = entry.is_some();
                list.extend(entry);
                open.push((next, row));
            }
        }
        for (region, members) in regions.cnodes.iter().enumerate().filter(|(_, members)| members.len() > 1) {
            let mut sum = Vec::new();
            for &cnode in members.iter().filter(|&&cnode| has_values[cnode]) {
                add(&mut sum, &self.row(metric, less, cnode)?, value_type);
            }
            list.extend(self.entry(2 * cnodes + region, &sum));
        }
        Ok(list)
    }
}

/// Computes the statistics of every metric in every scope, and adds their numbers to `store`.
pub fn spreads(profile: &Profile, regions: &MergedRegions, store: &mut NumberStore) -> Result<Spreads, Error> {
    let metrics = &profile.anchor().metrics;
    let visitors = &Visitors::all(profile, regions)?;
    let mut builder = SpreadBuilder { profile, regions, visitors, store, known: HashMap::new() };
    let both = |metric: usize| {
        let children: Vec<_> = (0..metrics.len()).filter(|&child| metrics[child].parent == Some(metric)).collect();
        let has_rest = !children.is_empty() && metrics[metric].value_type.is_additive();
        Ok([builder.list(metric, &[])?, if has_rest { builder.list(metric, &children)? } else { Vec::new() }])
    };
    (0..metrics.len()).map(both).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_of_all_locations_and_of_some() {
        let row = [4.0, 9.0, 2.0, 4.0, 5.0, 7.0, 4.0, 5.0];
        assert_eq!(figures(&row, 0..8), [8.0, 2.0, 4.0, 4.5, 5.5, 9.0, 5.0, 2.0, 2.0, 1.0]);
        assert_eq!(figures(&row, 5..6), [1.0, 7.0, 7.0, 7.0, 7.0, 7.0, 7.0, 0.0, 5.0, 5.0]);
        assert_eq!(figures(&row, 0..0), [0.0; 10]);
    }
}
