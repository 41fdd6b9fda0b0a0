//! Works out the row of a [`Source`] at a cnode.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{Read, Seek};

use popmeter_cube::{Anchor, Error, Row};

use super::classes::{class, class_on_device, is_counted};
use super::remapping::Source;
use super::stored::Stored;
use super::tree::is_within;
use crate::sums::total;
use crate::threads::{is_accelerator, is_cpu_thread};

/// A count from here on is a negative number that has wrapped.
const WRAPPED: u64 = 1 << 63;

pub struct Values {
    /// By cnode: its class on CPU threads and on accelerators.
    classes: Vec<[Option<&'static str>; 2]>,
    is_counted: Vec<bool>,
    /// By cnode: the first after its subtree, and whether it and its parent are in a parallel region.
    ends: Vec<usize>,
    in_region: Vec<[bool; 2]>,
    /// By location: its place in `classes`, if it is a thread or an accelerator.
    kinds: Vec<Option<usize>>,
    /// Each OpenMP worker's column, and its master's.
    workers: Vec<(usize, usize)>,
    /// Whether a class lies within a metric.
    nesting: RefCell<HashMap<(&'static str, &'static str), bool>>,
}

fn combined(first: Option<Row>, second: Option<Row>, sign: f64) -> Option<Row> {
    let Some(second) = second else { return first };
    Some(match (first, second) {
        (None, second) => return (sign > 0.0).then_some(second),
        (Some(Row::Count(mut counts)), Row::Count(others)) => {
            let combine = if sign > 0.0 { u64::saturating_add } else { u64::saturating_sub };
            counts.iter_mut().zip(others).for_each(|(count, other)| *count = combine(*count, other));
            Row::Count(counts)
        }
        (Some(first), second) => Row::Real(first.reals().zip(second.reals()).map(|(a, b)| a + sign * b).collect()),
    })
}

impl Values {
    pub fn new(anchor: &Anchor) -> Self {
        let by_region: Vec<_> = anchor.regions.iter().map(|of| [Some(class(of)), class_on_device(of)]).collect();
        let inside = crate::inside_regions(anchor);
        let threads = || anchor.locations.iter().zip(0..).filter(|(location, _)| is_cpu_thread(anchor, location));
        let masters: HashMap<_, _> =
            threads().filter(|(thread, _)| thread.rank == 0).map(|(thread, column)| (thread.group, column)).collect();
        let workers =
            threads().filter(|(thread, _)| thread.rank > 0 && !thread.name.to_lowercase().contains("pthread"));
        let kind = |location| [is_cpu_thread(anchor, location), is_accelerator(anchor, location)];
        Self {
            classes: anchor.cnodes.iter().map(|cnode| by_region[cnode.region]).collect(),
            is_counted: (0..anchor.cnodes.len()).map(|cnode| is_counted(anchor.region_of(cnode))).collect(),
            ends: crate::focus::subtree_ends(anchor),
            in_region: (anchor.cnodes.iter().zip(&inside))
                .map(|(cnode, &is_inside)| [is_inside, cnode.parent.is_some_and(|parent| inside[parent])])
                .collect(),
            kinds: anchor.locations.iter().map(|location| kind(location).iter().position(|&is| is)).collect(),
            workers: workers.filter_map(|(thread, column)| Some((column, *masters.get(&thread.group)?))).collect(),
            nesting: RefCell::default(),
        }
    }

    pub fn of<R: Read + Seek>(
        &self,
        source: &Source,
        cnode: usize,
        file: &mut Stored<R>,
    ) -> Result<Option<Row>, Error> {
        Ok(match source {
            Source::Stored(metric) => file.row(*metric, cnode)?,
            Source::Sum(parts) => {
                let mut sum = None;
                for part in parts {
                    sum = combined(sum, self.of(part, cnode, file)?, 1.0);
                }
                sum
            }
            Source::Less(both) => combined(self.of(&both[0], cnode, file)?, self.of(&both[1], cnode, file)?, -1.0),
            Source::Within(metric, source) => {
                let is_within = |class| {
                    *self.nesting.borrow_mut().entry((class, metric)).or_insert_with(|| is_within(class, metric))
                };
                self.only(self.classes[cnode].map(|class| class.is_some_and(is_within)), source, cnode, file)?
            }
            Source::Counted(source) => self.only([self.is_counted[cnode], false], source, cnode, file)?,
            Source::OnCpus(source) => self.only([true, false], source, cnode, file)?,
            Source::Idle(time) if !self.in_region[cnode][0] => {
                self.of(time, cnode, file)?.map(|time| self.of_workers(&time, |of_master, _| of_master))
            }
            Source::Idle(time) | Source::Limited(time) if self.in_region[cnode] == [true, false] => {
                let mut inclusive = None;
                for below in cnode..self.ends[cnode] {
                    inclusive = combined(inclusive, self.of(time, below, file)?, 1.0);
                }
                inclusive.map(|time| self.of_workers(&time, |of_master, own| of_master - own))
            }
            Source::Idle(_) | Source::Limited(_) => None,
            Source::CriticalImbalance(both) => {
                let Some(critical) = self.of(&both[0], cnode, file)? else { return Ok(None) };
                let work = self.only([true, false], &both[1], cnode, file)?.map_or(0.0, |work| work.reals().sum());
                let threads = self.kinds.iter().filter(|&&kind| kind == Some(0)).count();
                let critical: Vec<_> = critical.reals().collect();
                let (whole, mean) = (total(&critical), work / threads as f64);
                (whole > mean.max(0.0))
                    .then(|| Row::Real(critical.iter().map(|own| own * (1.0 - mean / whole)).collect()))
            }
        })
    }

    /// `kept` is for CPU threads and for accelerators.
    fn only<R: Read + Seek>(
        &self,
        kept: [bool; 2],
        source: &Source,
        cnode: usize,
        file: &mut Stored<R>,
    ) -> Result<Option<Row>, Error> {
        let mut row = if kept.contains(&true) { self.of(source, cnode, file)? } else { None };
        let is_dropped = self.kinds.iter().map(|kind| !kind.is_some_and(|kind| kept[kind]));
        match &mut row {
            Some(Row::Real(values)) => {
                values.iter_mut().zip(is_dropped).filter(|(_, is)| *is).for_each(|(v, _)| *v = 0.0)
            }
            Some(Row::Count(counts)) => {
                counts.iter_mut().zip(is_dropped).filter(|(n, is)| *is || **n >= WRAPPED).for_each(|(n, _)| *n = 0);
            }
            None => {}
        }
        Ok(row)
    }

    /// `idle` takes the master's time and the worker's.
    fn of_workers(&self, time: &Row, idle: impl Fn(f64, f64) -> f64) -> Row {
        let time: Vec<_> = time.reals().collect();
        let mut row = vec![0.0; time.len()];
        self.workers.iter().for_each(|&(worker, master)| row[worker] = idle(time[master], time[worker]).max(0.0));
        Row::Real(row)
    }
}
