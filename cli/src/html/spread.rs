//! How values spread over the single locations, for a page that has room only for columns of them.
//!
//! There are figures for all that one click can select: a metric with or without its children, at a call path with or
//! without its callees, or in a region wherever it was called.

use std::collections::HashMap;

use popmeter_cube::{Anchor, ValueType};
use popmeter_pop::{Error, Profile};

use super::pool::{Pool, fingerprint};
use super::trees::Regions;

/// What the rounding of sums leaves of their difference is no value.
const ROUNDING: f64 = 1e-12;

/// For each metric, the lists with and without its children. An entry is a place, and where the figures over all
/// locations and over its visitors start. With `n` cnodes, the places are each cnode, from `n` on each subtree, and
/// from `2n` on each region. Left out are places with only zeros, and subtrees and regions that are a single cnode.
pub type Spreads = Vec<[Vec<[usize; 3]>; 2]>;

/// A location has visited a call path if one of these has a value there or below. Sampled functions have no visits, and
/// idle threads have `time` where they never were.
pub fn signs_of_presence(anchor: &Anchor) -> Vec<usize> {
    anchor.metric("visits").into_iter().chain(anchor.metric("execution").or(anchor.metric("time"))).collect()
}

/// Count, least, three quartiles, most, mean, standard deviation, and the locations of the least and the most.
fn figures(row: &[f64], locations: impl Iterator<Item = usize>) -> [f64; 10] {
    let (mut values, mut ends) = (Vec::with_capacity(row.len()), None);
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
        let place = share * (count - 1.0);
        let (_, &mut value, above) = values.select_nth_unstable_by(place as usize, f64::total_cmp);
        value + place.fract() * (above.iter().copied().reduce(f64::min).unwrap_or(value) - value)
    });
    [count, row[least], lower, median, upper, row[most], mean, deviation, least as f64, most as f64]
}

/// A bit for each location.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Visitors(Vec<u64>);

impl Visitors {
    fn add(&mut self, location: usize) {
        self.0.resize(self.0.len().max(location / 64 + 1), 0);
        self.0[location / 64] |= 1 << (location % 64);
    }

    fn join(&mut self, others: &Self) {
        self.0.resize(self.0.len().max(others.0.len()), 0);
        self.0.iter_mut().zip(&others.0).for_each(|(own, other)| *own |= other);
    }

    fn has(&self, location: usize) -> bool {
        self.0.get(location / 64).is_some_and(|word| word >> (location % 64) & 1 == 1)
    }

    /// By cnode, and then by region.
    fn all(profile: &Profile, regions: &Regions) -> Result<Vec<Self>, Error> {
        let cnodes = &profile.anchor().cnodes;
        let mut all = vec![Self::default(); cnodes.len() + regions.cnodes.len()];
        for metric in signs_of_presence(profile.anchor()) {
            profile.rows(metric, |cnode, row| {
                row.reals().enumerate().filter(|&(_, value)| value != 0.0).for_each(|(at, _)| all[cnode].add(at));
            })?;
        }
        for cnode in (0..cnodes.len()).rev() {
            let visitors = all[cnode].clone();
            cnodes[cnode].parent.inspect(|&parent| all[parent].join(&visitors));
            all[cnodes.len() + regions.of_cnode[cnode]].join(&visitors);
        }
        Ok(all)
    }
}

/// A row that is summed up from others. It is empty while it has only zeros.
fn add(sum: &mut Vec<f64>, row: &[f64], value_type: ValueType) {
    sum.resize(sum.len().max(row.len()), 0.0);
    sum.iter_mut().zip(row).for_each(|(sum, &value)| *sum = value_type.combine(*sum, value));
}

struct Survey<'a> {
    profile: &'a Profile,
    regions: &'a Regions,
    visitors: &'a [Visitors],
    pool: &'a mut Pool,
    /// By a row's fingerprint and its visitors.
    known: HashMap<(u64, &'a Visitors), [usize; 2]>,
}

impl Survey<'_> {
    fn row(&self, metric: usize, less: &[usize], cnode: usize) -> Result<Vec<f64>, Error> {
        let read =
            |metric| Ok::<_, Error>(self.profile.row(metric, cnode)?.map_or(Vec::new(), |row| row.reals().collect()));
        let (mut row, mut parts) = (read(metric)?, Vec::new());
        for &child in less {
            add(&mut parts, &read(child)?, ValueType::Double);
        }
        row.resize(row.len().max(parts.len()), 0.0);
        for (value, part) in row.iter_mut().zip(parts) {
            *value = if (*value - part).abs() > ROUNDING * value.abs() { *value - part } else { 0.0 };
        }
        Ok(row)
    }

    fn entry(&mut self, place: usize, row: &[f64]) -> Option<[usize; 3]> {
        row.iter().find(|&&value| value != 0.0)?;
        let cnodes = self.profile.anchor().cnodes.len();
        let visitors = &self.visitors[if place < cnodes { place } else { place - cnodes }];
        let [all, visited] = *self.known.entry((fingerprint(row), visitors)).or_insert_with(|| {
            let present = || (0..row.len()).filter(|&location| visitors.has(location));
            let all = self.pool.add(&figures(row, 0..row.len()));
            [all, if present().count() == row.len() { all } else { self.pool.add(&figures(row, present())) }]
        });
        Some([place, all, visited])
    }

    fn list(&mut self, metric: usize, less: &[usize]) -> Result<Vec<[usize; 3]>, Error> {
        let (anchor, regions) = (self.profile.anchor(), self.regions);
        let (cnodes, value_type) = (anchor.cnodes.len(), anchor.metrics[metric].value_type);
        let (mut list, mut has_values) = (Vec::new(), vec![false; cnodes]);
        // The path to the present cnode, with each subtree's sum so far.
        let mut open = Vec::<(usize, Vec<f64>)>::new();
        for next in 0..=cnodes {
            let parent = anchor.cnodes.get(next).and_then(|cnode| cnode.parent);
            while let Some((cnode, sum)) = open.pop_if(|(cnode, _)| Some(*cnode) != parent) {
                if cnode + 1 < next {
                    list.extend(self.entry(cnodes + cnode, &sum));
                }
                open.last_mut().into_iter().for_each(|(_, above)| add(above, &sum, value_type));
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

pub fn spreads(profile: &Profile, regions: &Regions, pool: &mut Pool) -> Result<Spreads, Error> {
    let (metrics, visitors) = (&profile.anchor().metrics, &Visitors::all(profile, regions)?);
    let mut survey = Survey { profile, regions, visitors, pool, known: HashMap::new() };
    let both = |metric: usize| {
        let children: Vec<_> = (0..metrics.len()).filter(|&child| metrics[child].parent == Some(metric)).collect();
        let has_rest = !children.is_empty() && metrics[metric].value_type.is_additive();
        Ok([survey.list(metric, &[])?, if has_rest { survey.list(metric, &children)? } else { Vec::new() }])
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
