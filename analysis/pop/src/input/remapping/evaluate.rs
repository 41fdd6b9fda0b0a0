//! Computes the row of a [`RowFormula`] at a cnode. Throughout, a row of `None` stands for zeros.

use std::collections::HashMap;
use std::io::{Read, Seek};

use popmeter_cube::{Anchor, Row};
use popmeter_metrics::{LocationKind, Metric};

use super::classes::{class_on_cpu, class_on_device, is_counted};
use super::formula::RowFormula;
use crate::input::call_tree::{inside_regions, subtree_ends};
use crate::input::locations::{is_cpu_thread, location_kind};
use crate::input::stored_rows::StoredRows;
use crate::numeric::total;

/// A count of this size or more is a negative number that has wrapped around, and is taken as zero.
const WRAPPED: u64 = 1 << 63;

/// What formulas need to know of a file's cnodes and locations, worked out once.
pub(crate) struct FormulaEvaluator {
    cnodes: Vec<CnodeTraits>,
    /// For each cnode, the first cnode after its subtree.
    subtree_ends: Vec<usize>,
    /// For each location, what it runs on. `None` for one that is neither a thread nor on an accelerator.
    processors: Vec<Option<Processor>>,
    /// For each OpenMP worker, its column and that of its master.
    workers: Vec<(usize, usize)>,
}

/// What `classes.rs` says of a cnode's region, and where the cnode lies.
struct CnodeTraits {
    class_on_cpu: Metric,
    class_on_device: Option<Metric>,
    is_counted: bool,
    /// Whether the cnode is an OpenMP parallel region or lies inside one.
    is_in_region: bool,
    is_outermost_region: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Processor {
    Cpu,
    Device,
}

/// The kinds of location whose values a formula keeps.
#[derive(Clone, Copy)]
struct KeptColumns {
    on_cpus: bool,
    on_devices: bool,
}

impl KeptColumns {
    const CPUS: Self = Self { on_cpus: true, on_devices: false };
}

/// `first + sign * second`, where `sign` is 1 or -1. Nothing is subtracted from a missing row, and counts stop at zero.
fn combined(first: Option<Row>, second: Option<Row>, sign: f64) -> Option<Row> {
    let Some(second) = second else { return first };
    Some(match (first, second) {
        (None, second) => return (sign > 0.0).then_some(second),
        (Some(Row::Count(mut counts)), Row::Count(others)) => {
            let combine = if sign > 0.0 { u64::saturating_add } else { u64::saturating_sub };
            for (count, other) in counts.iter_mut().zip(others) {
                *count = combine(*count, other);
            }
            Row::Count(counts)
        }
        (Some(first), second) => Row::Real(first.reals().zip(second.reals()).map(|(a, b)| a + sign * b).collect()),
    })
}

impl FormulaEvaluator {
    pub fn new(anchor: &Anchor) -> Self {
        let inside = inside_regions(anchor);
        let traits = |cnode: usize| {
            let region = anchor.region_of(cnode);
            CnodeTraits {
                class_on_cpu: class_on_cpu(region),
                class_on_device: class_on_device(region),
                is_counted: is_counted(region),
                is_in_region: inside[cnode],
                is_outermost_region: inside[cnode] && !anchor.cnodes[cnode].parent.is_some_and(|parent| inside[parent]),
            }
        };
        let processor = |location| {
            location_kind(anchor, location).map(|kind| match kind {
                LocationKind::Master | LocationKind::Worker | LocationKind::Pool | LocationKind::Helper => {
                    Processor::Cpu
                }
                LocationKind::Device => Processor::Device,
            })
        };
        let threads = || anchor.locations.iter().zip(0..).filter(|(location, _)| is_cpu_thread(anchor, location));
        let masters: HashMap<_, _> =
            threads().filter(|(thread, _)| thread.rank == 0).map(|(thread, column)| (thread.group, column)).collect();
        // Score-P also lists POSIX threads. They belong to no OpenMP team, so they have no idle time.
        let workers =
            threads().filter(|(thread, _)| thread.rank > 0 && !thread.name.to_lowercase().contains("pthread"));
        Self {
            cnodes: (0..anchor.cnodes.len()).map(traits).collect(),
            subtree_ends: subtree_ends(anchor),
            processors: anchor.locations.iter().map(processor).collect(),
            workers: workers.filter_map(|(thread, column)| Some((column, *masters.get(&thread.group)?))).collect(),
        }
    }

    /// The exclusive values of `formula` at a cnode.
    pub fn row<R: Read + Seek>(
        &self,
        formula: &RowFormula,
        cnode: usize,
        file: &mut StoredRows<R>,
    ) -> Result<Option<Row>, popmeter_cube::Error> {
        let traits = &self.cnodes[cnode];
        Ok(match formula {
            RowFormula::Stored(metric) => file.row(*metric, cnode)?,
            RowFormula::Sum(parts) => {
                let mut sum = None;
                for part in parts {
                    sum = combined(sum, self.row(part, cnode, file)?, 1.0);
                }
                sum
            }
            RowFormula::Difference { whole, part } => {
                combined(self.row(whole, cnode, file)?, self.row(part, cnode, file)?, -1.0)
            }
            RowFormula::Within(metric, formula) => {
                let kept = KeptColumns {
                    on_cpus: traits.class_on_cpu.is_within(*metric),
                    on_devices: traits.class_on_device.is_some_and(|class| class.is_within(*metric)),
                };
                self.only(kept, formula, cnode, file)?
            }
            RowFormula::InUsefulTime(formula) if traits.is_counted => {
                self.only(KeptColumns::CPUS, formula, cnode, file)?
            }
            RowFormula::OnCpus(formula) => self.only(KeptColumns::CPUS, formula, cnode, file)?,
            // Outside parallel regions, each worker is idle for as long as its master runs.
            RowFormula::IdleThreads(time) if !traits.is_in_region => {
                self.row(time, cnode, file)?.map(|time| self.idle_time(&time, |of_master, _| of_master))
            }
            // In a region, it is idle for the part of the master's inclusive time that it does not have itself.
            RowFormula::IdleThreads(time) | RowFormula::LimitedParallelism(time) if traits.is_outermost_region => {
                let mut inclusive = None;
                for below in cnode..self.subtree_ends[cnode] {
                    inclusive = combined(inclusive, self.row(time, below, file)?, 1.0);
                }
                inclusive.map(|time| self.idle_time(&time, |of_master, own| of_master - own))
            }
            RowFormula::InUsefulTime(_) | RowFormula::IdleThreads(_) | RowFormula::LimitedParallelism(_) => None,
            RowFormula::CriticalImbalance { critical_path, work } => {
                let Some(critical) = self.row(critical_path, cnode, file)? else { return Ok(None) };
                let work = self.only(KeptColumns::CPUS, work, cnode, file)?.map_or(0.0, |work| work.reals().sum());
                let threads = self.processors.iter().filter(|&&processor| processor == Some(Processor::Cpu)).count();
                let critical: Vec<_> = critical.reals().collect();
                let (whole, mean) = (total(&critical), work / threads as f64);
                (whole > mean.max(0.0))
                    .then(|| Row::Real(critical.iter().map(|own| own * (1.0 - mean / whole)).collect()))
            }
        })
    }

    /// The row of `formula`, with zeros in the columns that are not `kept` and in place of wrapped counts.
    fn only<R: Read + Seek>(
        &self,
        kept: KeptColumns,
        formula: &RowFormula,
        cnode: usize,
        file: &mut StoredRows<R>,
    ) -> Result<Option<Row>, popmeter_cube::Error> {
        if !kept.on_cpus && !kept.on_devices {
            return Ok(None);
        }
        let mut row = self.row(formula, cnode, file)?;
        let is_kept = self.processors.iter().map(|processor| match processor {
            Some(Processor::Cpu) => kept.on_cpus,
            Some(Processor::Device) => kept.on_devices,
            None => false,
        });
        match &mut row {
            Some(Row::Real(values)) => {
                for (value, is_kept) in values.iter_mut().zip(is_kept) {
                    if !is_kept {
                        *value = 0.0;
                    }
                }
            }
            Some(Row::Count(counts)) => {
                for (count, is_kept) in counts.iter_mut().zip(is_kept) {
                    if !is_kept || *count >= WRAPPED {
                        *count = 0;
                    }
                }
            }
            None => {}
        }
        Ok(row)
    }

    /// A row with each worker's idle time, which `idle` computes from the master's `time` and the worker's own.
    fn idle_time(&self, time: &Row, idle: impl Fn(f64, f64) -> f64) -> Row {
        let time: Vec<_> = time.reals().collect();
        let mut row = vec![0.0; time.len()];
        for &(worker, master) in &self.workers {
            row[worker] = idle(time[master], time[worker]).max(0.0);
        }
        Row::Real(row)
    }
}
