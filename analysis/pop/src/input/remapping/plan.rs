//! Decides which metrics another tool's profile is shown with, and the formula for each.

use std::collections::{BTreeSet, HashMap};

use popmeter_cube::{Anchor, Storage, ValueType};
use popmeter_metrics::{Metric, Paradigm, Unit, WaitState};

use super::classes::{class_on_cpu, class_on_device};
use super::formula::RowFormula;
use super::shown::{Derivation, SHOWN, is_shown, shown_parent, shown_title};
use crate::convention::counter;
use crate::input::call_tree::paradigm_of;
use crate::input::locations::is_accelerator;
use crate::input::metrics::{KnownMetrics, ordered_wait_states};

/// The names that Score-P gives to events of Linux perf, each with the PAPI name by which reports know the event.
const PERF_EVENTS: [(&str, &str); 3] =
    [("instructions", counter::INSTRUCTIONS), ("cycles", counter::CYCLES), ("cpu-cycles", counter::CYCLES)];

/// A metric that the profile will show.
struct PlannedMetric {
    definition: popmeter_cube::MetricDefinition,
    /// The parent's unique name. Indexes are not known until all metrics have been put in pre-order.
    parent: Option<String>,
    formula: RowFormula,
}

/// What a file has, as far as that decides the formulas.
struct Remapper<'a> {
    anchor: &'a Anchor,
    known: &'a KnownMetrics,
    /// The index of each of the file's metrics whose values can be used, by its name.
    readable: HashMap<&'a str, usize>,
    /// The classes of all regions in the call tree.
    classes: BTreeSet<Metric>,
    /// Whether the call tree has OpenMP regions, so that there may be workers with idle time.
    has_workers: bool,
}

/// The metrics to show for a file, in pre-order, and the formula for each.
///
/// `has_idle` says whether the file's `time` already includes the idle time of OpenMP workers. If not, the file's
/// metrics of idle time are ignored, and that time is derived.
pub(crate) fn remapped(
    anchor: &Anchor,
    known: &KnownMetrics,
    has_idle: bool,
) -> (Vec<popmeter_cube::MetricDefinition>, Vec<RowFormula>) {
    let mut readable = HashMap::new();
    for (index, metric) in anchor.metrics.iter().enumerate() {
        let is_idle_time = known.at(index).is_some_and(|metric| metric.is_within(Metric::OmpIdleThreads));
        if metric.storage != Storage::Absent && (has_idle || !is_idle_time) {
            readable.insert(&*metric.name, index);
        }
    }
    let called = || anchor.cnodes.iter().map(|cnode| &anchor.regions[cnode.region]);
    let has_device = anchor.locations.iter().any(|location| is_accelerator(anchor, location));
    let remapper = Remapper {
        anchor,
        known,
        readable,
        classes: called()
            .map(class_on_cpu)
            .chain(called().filter_map(class_on_device).filter(|_| has_device))
            .collect(),
        has_workers: called().any(|region| paradigm_of(region) == Some(Paradigm::OpenMp)),
    };
    let mut planned: Vec<_> =
        SHOWN.iter().filter_map(|&(metric, derivation)| remapper.plan_shown(metric, derivation)).collect();
    let mut others: Vec<_> = remapper.readable.values().copied().collect();
    others.retain(|&index| !known.at(index).is_some_and(is_shown));
    others.sort_unstable();
    planned.extend(others.into_iter().map(|index| remapper.plan_other(index)));
    in_pre_order(planned)
}

impl Remapper<'_> {
    fn index_of(&self, metric: Metric) -> Option<usize> {
        self.readable.get(metric.name()).copied()
    }

    /// The formula that reads a metric from the file, if the file has it.
    fn stored(&self, metric: Metric) -> Option<RowFormula> {
        self.index_of(metric).map(RowFormula::Stored)
    }

    /// The file's `time`, minus the idle time of workers if it includes that.
    fn time_without_idle(&self) -> Option<RowFormula> {
        Some(self.stored(Metric::Time)?.minus(self.stored(Metric::OmpIdleThreads)))
    }

    /// Whether the file has the metric as a part of computation, as a remapped Score-P profile has file I/O.
    fn is_stored_below_computation(&self, metric: Metric) -> bool {
        let parent = self.index_of(metric).and_then(|index| self.anchor.metrics[index].parent);
        parent.is_some_and(|parent| self.known.at(parent) == Some(Metric::Computation))
    }

    /// Whether any region's time belongs to this metric.
    fn has_class_within(&self, metric: Metric) -> bool {
        self.classes.iter().any(|class| class.is_within(metric))
    }

    /// The formula for a metric of [`Derivation::ByRegion`]. A run with any MPI or OpenMP gets all metrics of that
    /// paradigm, even those that are zero.
    fn by_region(&self, metric: Metric) -> Option<RowFormula> {
        let is_measured = match metric {
            Metric::Execution | Metric::Computation | Metric::Overhead => true,
            _ if metric.is_within(Metric::Mpi) => self.has_class_within(Metric::Mpi),
            _ if metric.is_within(Metric::Omp) && metric != Metric::OmpTarget => {
                self.has_workers || self.has_class_within(metric)
            }
            _ => self.has_class_within(metric),
        };
        if !is_measured {
            return None;
        }
        let time = self.time_without_idle()?.within(metric);
        // Scalasca finds OpenMP's management time inside regions that otherwise count as computation.
        let management = self.stored(Metric::OmpManagement);
        Some(match metric {
            Metric::Computation => time.minus(management),
            Metric::Omp => RowFormula::Sum([Some(time), management].into_iter().flatten().collect()),
            _ => time,
        })
    }

    /// The formula for a metric of [`SHOWN`], or `None` if the file lacks what it needs.
    fn formula(&self, metric: Metric, derivation: Derivation) -> Option<RowFormula> {
        let in_class =
            |metric, class| Some(self.stored(metric).filter(|_| self.has_class_within(class))?.within(class));
        let time_of_teams = || self.time_without_idle().filter(|_| self.has_workers).map(Box::new);
        match (metric, self.stored(metric)) {
            (Metric::Time, Some(time)) if self.has_workers && self.stored(Metric::OmpIdleThreads).is_none() => {
                Some(RowFormula::Sum(vec![time, RowFormula::IdleThreads(time_of_teams()?)]))
            }
            (Metric::Computation, Some(computation)) => {
                let io = self.stored(Metric::Io).filter(|_| self.is_stored_below_computation(Metric::Io));
                Some(RowFormula::OnCpus(Box::new(computation.minus(io))))
            }
            // Score-P counts the bytes of MPI-IO in these metrics too, whereas popmeter has only POSIX and stdio there.
            (Metric::IoBytesRead | Metric::IoBytesWritten, Some(bytes)) => {
                let has_io = self.has_class_within(Metric::Io) || self.stored(Metric::Io).is_some();
                has_io.then(|| bytes.minus(in_class(metric, Metric::Mpi)))
            }
            (_, Some(stored)) => Some(stored),
            (Metric::OmpIdleThreads, _) => time_of_teams().map(RowFormula::IdleThreads),
            (Metric::OmpLimitedParallelism, _) => time_of_teams().map(RowFormula::LimitedParallelism),
            (Metric::IoOperations, _) => in_class(Metric::Visits, Metric::Io),
            (Metric::MpiFileOperations, _) => {
                let classes = [Metric::MpiIo, Metric::MpiFileManagement];
                sum_of(classes.into_iter().filter_map(|class| in_class(Metric::Visits, class)))
            }
            (Metric::MpiFileIndividualBytesRead, _) => in_class(Metric::IoBytesRead, Metric::MpiIoIndividual),
            (Metric::MpiFileIndividualBytesWritten, _) => in_class(Metric::IoBytesWritten, Metric::MpiIoIndividual),
            (Metric::MpiFileCollectiveBytesRead, _) => in_class(Metric::IoBytesRead, Metric::MpiIoCollective),
            (Metric::MpiFileCollectiveBytesWritten, _) => in_class(Metric::IoBytesWritten, Metric::MpiIoCollective),
            (Metric::CriticalPathImbalance, _) => self.critical_path_imbalance(),
            _ => match derivation {
                Derivation::ByRegion => self.by_region(metric),
                Derivation::SumOfChildren => {
                    let children = SHOWN.iter().filter(|&&(child, _)| shown_parent(child) == Some(metric));
                    sum_of(children.filter_map(|&(child, derivation)| self.formula(child, derivation)))
                }
                Derivation::StoredOnly | Derivation::Special => None,
            },
        }
    }

    /// The formula for Critical-Path Imbalance. A thread's work is its time without waiting and OpenMP management.
    fn critical_path_imbalance(&self) -> Option<RowFormula> {
        let in_mpi = ordered_wait_states().into_iter().map(WaitState::metric);
        let not_work =
            in_mpi.chain([Metric::OmpManagement, Metric::OmpExplicitBarrierWait, Metric::OmpImplicitBarrierWait]);
        let work = self.time_without_idle()?.minus(sum_of(not_work.filter_map(|metric| self.stored(metric))));
        let critical_path = Box::new(self.stored(Metric::CriticalPath)?);
        Some(RowFormula::CriticalImbalance { critical_path, work: Box::new(work) })
    }

    /// The name of the nearest ancestor, in the file's own tree, that is readable or is in [`SHOWN`].
    fn stored_parent(&self, index: usize) -> Option<String> {
        let metrics = &self.anchor.metrics;
        let mut ancestors = std::iter::successors(metrics[index].parent, |&index| metrics[index].parent);
        let is_kept = |&index: &usize| {
            self.readable.contains_key(&*metrics[index].name) || self.known.at(index).is_some_and(is_shown)
        };
        ancestors.find(is_kept).map(|parent| metrics[parent].name.clone())
    }

    /// Plans a metric of [`SHOWN`]. One that the file stores keeps the file's title, unit and description.
    fn plan_shown(&self, metric: Metric, derivation: Derivation) -> Option<PlannedMetric> {
        let formula = self.formula(metric, derivation)?;
        let index = self.index_of(metric);
        // A file that Cube has remapped (it stores `execution`) has more levels than `SHOWN`, and keeps them.
        let keeps_parent = self.stored(Metric::Execution).is_some() && !self.is_stored_below_computation(metric);
        let parent = match index {
            Some(index) if keeps_parent => self.stored_parent(index),
            _ => shown_parent(metric).map(|parent| parent.name().to_owned()),
        };
        let definition = index.map_or_else(|| derived_definition(metric), |index| self.anchor.metrics[index].clone());
        Some(PlannedMetric { definition, parent, formula })
    }

    /// Plans a metric of the file that is not in [`SHOWN`], such as a hardware event.
    fn plan_other(&self, index: usize) -> PlannedMetric {
        let mut definition = self.anchor.metrics[index].clone();
        let is_renamed = |(perf, papi): &(&str, &str)| *perf == definition.name && !self.readable.contains_key(papi);
        if let Some((_, papi)) = PERF_EVENTS.into_iter().find(is_renamed) {
            definition.name = papi.into();
        }
        let formula = match definition.name.starts_with("PAPI_") {
            true => RowFormula::InUsefulTime(Box::new(RowFormula::Stored(index))),
            false => RowFormula::Stored(index),
        };
        let is_kernel_time =
            definition.name.ends_with("_kernel_executions") && self.has_class_within(Metric::GpuComputation);
        let parent =
            if is_kernel_time { Some(Metric::GpuComputation.name().into()) } else { self.stored_parent(index) };
        PlannedMetric { definition, parent, formula }
    }
}

/// The sum of the parts, or `None` if there are none.
fn sum_of(parts: impl Iterator<Item = RowFormula>) -> Option<RowFormula> {
    let parts = Vec::from_iter(parts);
    (!parts.is_empty()).then_some(RowFormula::Sum(parts))
}

/// Cube's definition of a metric that the file does not store.
fn derived_definition(metric: Metric) -> popmeter_cube::MetricDefinition {
    let (unit, value_type) = match metric.unit() {
        Unit::Seconds => ("sec", ValueType::Double),
        Unit::Occurrences => ("occ", ValueType::COUNT),
        Unit::Bytes => ("bytes", ValueType::COUNT),
    };
    let (name, title) = (metric.name().into(), shown_title(metric).into());
    popmeter_cube::MetricDefinition { name, title, unit: unit.into(), value_type, ..Default::default() }
}

/// Links the metrics to their parents and sorts them into pre-order, as Cube numbers them. A metric whose parent is not
/// shown becomes a root.
fn in_pre_order(planned: Vec<PlannedMetric>) -> (Vec<popmeter_cube::MetricDefinition>, Vec<RowFormula>) {
    let positions: HashMap<_, _> =
        planned.iter().zip(0..).map(|(planned, position)| (&*planned.definition.name, position)).collect();
    let mut roots = Vec::new();
    let mut children = vec![Vec::new(); planned.len()];
    // The lists are built in reverse, because the walk below takes them from the end of a stack.
    for (position, metric) in planned.iter().enumerate().rev() {
        let parent = metric.parent.as_deref().and_then(|parent| positions.get(parent));
        parent.map_or(&mut roots, |&parent: &usize| &mut children[parent]).push(position);
    }
    let mut metrics = Vec::new();
    let mut formulas = Vec::new();
    let mut pending: Vec<_> = roots.into_iter().map(|position| (position, None)).collect();
    while let Some((position, parent)) = pending.pop() {
        pending.extend(children[position].iter().map(|&child| (child, Some(metrics.len()))));
        metrics.push(popmeter_cube::MetricDefinition {
            parent,
            storage: Storage::Exclusive,
            ..planned[position].definition.clone()
        });
        formulas.push(planned[position].formula.clone());
    }
    (metrics, formulas)
}
