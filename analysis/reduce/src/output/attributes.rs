//! The profile's top-level attributes: flags, figures about the measurement itself, the run's set-up, and the notes and
//! warnings.
//!
//! Their keys and meanings are in [`popmeter_pop::convention::attribute`].

use std::collections::BTreeMap;

use popmeter_cube::storable;
use popmeter_pop::RankSet;
use popmeter_pop::convention::{self, attribute};

use super::{node_record, notes};
use crate::definitions::job::Definitions;
use crate::input::ReductionScope;

/// Fewer samples in popmeter's own code would give its time with an error of more than a third.
const FEWEST_OWN_SAMPLES: u64 = 9;

/// All attributes as pairs of key and value, except the time of the reduction, which is known only at its end.
pub fn of_job(job: &Definitions, scope: ReductionScope) -> Vec<(String, String)> {
    let mut attributes = Vec::new();
    let mut set = |key: &str, value: String| attributes.push((key.to_owned(), value));

    set("Creator", concat!("popmeter ", env!("CARGO_PKG_VERSION")).to_owned());
    set(attribute::FORMAT, convention::FORMAT.to_string());
    set(attribute::SLICE_NANOS, job.parameters.slice_nanos.to_string());
    set(attribute::LIBRARIES, "true".to_owned());
    if job.measured.has_samples {
        set(attribute::SAMPLING_SECONDS, format!("{:.6}", job.sampling_nanos as f64 / 1e9));
    }
    if job.counter_nanos > 0 {
        set(attribute::COUNTER_SECONDS, format!("{:.6}", job.counter_nanos as f64 / 1e9));
    }
    if job.own_code_samples >= FEWEST_OWN_SAMPLES {
        set(attribute::OWN_CODE_SECONDS, format!("{:.6}", job.own_code_nanos as f64 / 1e9));
    }
    if job.untimed.calls > 0 {
        set(attribute::UNTIMED_CALLS, job.untimed.calls.to_string());
        set(attribute::UNTIMED_SECONDS, format!("{:.6}", job.untimed.nanos as f64 / 1e9));
        set(attribute::UNTIMED_ERROR, format!("{:.6}", job.untimed.variance.isqrt() as f64 / 1e6));
    }
    if let Some(nanos) = job.nanos_per_call {
        set(attribute::NANOS_PER_CALL, nanos.to_string());
    }

    if let Some(record) = node_record::of(&job.ranks) {
        set(attribute::NODES, storable(&record.json()));
    }

    if !job.gpus.models.is_empty() {
        set(convention::setup::GPU, storable(&Vec::from_iter(job.gpus.models.iter().cloned()).join(", ")));
    }
    if job.gpus.error_nanos > 0 {
        set(attribute::SHARED_DEVICE_ERROR, format!("{:.9}", job.gpus.error_nanos as f64 / 1e9));
    }

    let is_incomplete = scope == ReductionScope::Fragment || !job.missing.is_empty() || !job.endings.is_empty();
    let flags = [
        (attribute::INCOMPLETE, is_incomplete),
        (attribute::UNMEASURED_THREADS, job.limits.unmeasured_threads.is_some()),
        (attribute::UNMEASURED_GPU, job.gpus.is_incomplete()),
        (attribute::LONGEST_UNKNOWN, job.limits.longest_unknown),
        (attribute::COUNTS_BY_TIME, job.measured.has_counts_by_time && !job.parameters.events.shared.is_empty()),
    ];
    for (key, is_set) in flags {
        if is_set {
            set(key, "true".to_owned());
        }
    }

    for (key, value) in &job.setup {
        set(key, value.clone());
    }

    let mut ranks_by_program = BTreeMap::<_, Vec<_>>::new();
    for rank in &job.ranks {
        ranks_by_program.entry(storable(&rank.program)).or_default().push(rank.rank);
    }
    for (program, ranks) in ranks_by_program {
        set(&format!("{}{program}", attribute::EXECUTABLE), RankSet::from_iter(ranks).to_string());
    }

    for (prefix, texts) in [(attribute::NOTE, notes::notes(job, scope)), (attribute::WARNING, notes::warnings(job))] {
        for (index, text) in texts.iter().enumerate() {
            set(&format!("{prefix}{index:03}"), storable(text));
        }
    }
    attributes
}
