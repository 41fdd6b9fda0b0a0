//! Finds the way in the metric tree, and from what was measured to its metric.

use std::collections::HashMap;
use std::sync::LazyLock;

use popmeter_cube::{Metric, Storage, ValueType};
use popmeter_metrics::{CallClass, Count};
use popmeter_pop::convention::{TASK_MANAGEMENT_METRIC, counter};
use popmeter_recording::MAX_EVENTS;

use crate::definitions::Definitions;
pub use crate::metric_table::{Definition, Source};
use crate::metric_table::{EVENT, Needs, TABLE};

/// A place in [`TABLE`], or after it among the events.
pub type MetricId = u16;

fn definitions() -> impl Iterator<Item = (MetricId, &'static Definition)> {
    (0..).zip(TABLE.iter().chain([&EVENT; MAX_EVENTS]))
}

pub fn definition(id: MetricId) -> &'static Definition {
    TABLE.get(id as usize).unwrap_or(&EVENT)
}

pub fn of_event(number: usize) -> MetricId {
    (TABLE.len() + number) as MetricId
}

pub fn named(name: &str) -> MetricId {
    static IDS: LazyLock<HashMap<&str, MetricId>> =
        LazyLock::new(|| definitions().map(|(id, metric)| (metric.name, id)).collect());
    IDS[name]
}

fn parent(id: MetricId) -> Option<MetricId> {
    (0..id).rfind(|&earlier| definition(earlier).depth < definition(id).depth)
}

/// Every metric whose row needs a value measured for `id`: itself, its ancestors, and those derived from it.
pub fn fed_by(id: MetricId) -> &'static [MetricId] {
    static FED: LazyLock<Vec<Vec<MetricId>>> = LazyLock::new(|| {
        let derived_from = |id| {
            let is_derived = move |(_, metric): &(MetricId, &Definition)| match metric.source {
                Source::Derived(_) => id == named("comp"),
                Source::CriticalImbalance => id == named("critical_path"),
                _ => false,
            };
            definitions().filter(is_derived).map(|(id, _)| id)
        };
        // What is placed on the critical path's imbalance is work, and no part of that path.
        let above = |&id: &MetricId| parent(id).filter(|_| !matches!(definition(id).source, Source::CriticalImbalance));
        let fed = |id| std::iter::successors(Some(id), above).chain(derived_from(id));
        definitions().map(|(id, _)| fed(id).collect()).collect()
    });
    &FED[id as usize]
}

pub fn of_counts() -> impl Iterator<Item = (MetricId, Count)> {
    definitions().filter_map(|(id, metric)| match metric.source {
        Source::Time(count) | Source::Occurrences(count) | Source::Bytes(count) => Some((id, count?)),
        Source::Derived(_) | Source::CriticalImbalance => None,
    })
}

/// The metric for a call's time, and the role that Score-P gives such a call.
fn classify(class: CallClass) -> (&'static str, &'static str) {
    match class {
        CallClass::InitExit => ("mpi_init_exit", "function"),
        CallClass::CommManagement => ("mpi_mgmt_comm", "function"),
        CallClass::FileManagement => ("mpi_mgmt_file", "file io metadata"),
        CallClass::WindowManagement => ("mpi_mgmt_win", "function"),
        CallClass::Barrier => ("mpi_sync_collective", "barrier"),
        CallClass::RmaActive => ("mpi_rma_sync_active", "function"),
        CallClass::RmaPassive => ("mpi_rma_sync_passive", "function"),
        CallClass::PointToPoint => ("mpi_point2point", "point2point"),
        CallClass::Request => ("mpi_point2point", "function"),
        CallClass::OneToAll => ("mpi_collective", "one2all"),
        CallClass::AllToOne => ("mpi_collective", "all2one"),
        CallClass::AllToAll => ("mpi_collective", "all2all"),
        CallClass::OtherCollective => ("mpi_collective", "other collective"),
        CallClass::RmaTransfer => ("mpi_rma_communication", "rma"),
        CallClass::RmaAtomic => ("mpi_rma_communication", "atomic"),
        CallClass::FileIndividual => ("mpi_io_individual", "file io"),
        CallClass::FileCollective => ("mpi_io_collective", "file io"),
        CallClass::OtherMpi => ("mpi", "function"),
        CallClass::FileMetadata => ("io_meta_time", "file io metadata"),
        CallClass::FileRead => ("io_reading_time", "file io"),
        CallClass::FileWrite => ("io_writing_time", "file io"),
        CallClass::Function => ("comp", "function"),
        CallClass::Region | CallClass::Stopped | CallClass::Mark => ("comp", "code"),
        CallClass::Parallel | CallClass::Body => ("omp_fork", "parallel"),
        CallClass::Task => ("comp", "task"),
        CallClass::TaskCreation => (TASK_MANAGEMENT_METRIC, "task create"),
        CallClass::Worksharing => ("omp_management", "workshare"),
        CallClass::ExplicitBarrier => ("omp_ebarrier", "barrier"),
        CallClass::ImplicitBarrier => ("omp_ibarrier", "implicit barrier"),
        CallClass::Critical => ("omp_critical", "critical"),
        CallClass::Lock => ("omp_lock_api", "wrapper"),
        CallClass::Ordered => ("omp_ordered", "ordered"),
        CallClass::Taskwait => ("omp_taskwait", "taskwait"),
    }
}

pub fn of_time(class: CallClass) -> MetricId {
    named(classify(class).0)
}

/// The metric for the part of a construct's time that was spent waiting for another thread.
pub fn of_waiting(class: CallClass) -> Option<MetricId> {
    Some(named(match class {
        CallClass::ExplicitBarrier => "omp_ebarrier_wait",
        CallClass::ImplicitBarrier => "omp_ibarrier_wait",
        CallClass::Critical => "omp_lock_contention_critical",
        CallClass::Lock => "omp_lock_contention_api",
        _ => return None,
    }))
}

pub fn role(class: CallClass) -> &'static str {
    classify(class).1
}

/// The metrics as Cube defines them, and the index that each has there if it was measured and so is declared.
pub fn to_cube(job: &Definitions) -> (Vec<Metric>, Vec<Option<usize>>) {
    let events = &job.terms.events.shared;
    let replay = job.replayed.as_ref().map(|replayed| &replayed.summary);
    let is_measured = |metric: &Definition| match metric.needs {
        _ if is_openmp(metric) && !job.has_openmp => false,
        Needs::Nothing => true,
        Needs::Samples => job.is_sampled,
        Needs::Usage => job.has_usage,
        Needs::Ending => !job.endings.is_empty(),
        Needs::Io => job.has_io[0],
        Needs::Counters => !events.is_empty(),
        Needs::Replay => replay.is_some(),
        Needs::WholeRun => replay.is_some_and(|replay| replay.cut.is_none()),
        Needs::Path => replay.is_some_and(|replay| replay.no_path.is_none()),
    };
    let declared: Vec<_> =
        definitions().filter(|&(id, metric)| id < of_event(events.len()) && is_measured(metric)).collect();
    let indexes: Vec<_> = definitions().map(|(id, _)| declared.binary_search_by_key(&id, |&(id, _)| id).ok()).collect();
    let define = |(id, metric): (MetricId, &Definition)| {
        let (unit, value_type) = match metric.source {
            Source::Time(_) | Source::Derived(_) | Source::CriticalImbalance => ("sec", ValueType::Double),
            Source::Occurrences(_) => ("occ", ValueType::COUNT),
            Source::Bytes(_) => ("bytes", ValueType::COUNT),
        };
        let event = (id as usize).checked_sub(TABLE.len()).map(|number| &events[number]);
        Metric {
            parent: parent(id).and_then(|parent| indexes[parent as usize]),
            name: event.map_or(metric.name, |(name, _)| name).into(),
            title: event.map_or(metric.title, |(_, title)| title).into(),
            unit: unit.into(),
            description: event
                .map_or(metric.description.into(), |(_, title)| format!("{}{title}.", counter::DESCRIPTION)),
            value_type,
            storage: Storage::Exclusive,
        }
    };
    (declared.into_iter().map(define).collect(), indexes)
}

pub fn is_openmp(metric: &Definition) -> bool {
    metric.name.trim_start_matches("popmeter_").starts_with("omp_") || metric.name.starts_with("delay_omp")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_count_has_exactly_one_metric() {
        let mut counts: Vec<_> =
            of_counts().map(|(_, count)| count as usize).chain([Count::Waiting as usize]).collect();
        counts.sort();
        assert_eq!(counts, (0..Count::COUNT).collect::<Vec<_>>());
    }
}
