//! The metrics that a profile declares. A metric that the job has not measured is left out, so that no reader takes it
//! for zero.

use popmeter_cube::{Storage, ValueType};
use popmeter_metrics::{Metric, Unit};
use popmeter_pop::convention::counter;

use crate::definitions::job::Definitions;
use crate::metric_id::MetricId;

/// The declared metrics, in the order of the profile. The ids are sorted, since that is the order of [`MetricId`].
pub struct DeclaredMetrics(Vec<MetricId>);

impl DeclaredMetrics {
    /// Selects the fixed metrics whose requirements the job meets, and then the events that all its ranks have counted.
    pub fn of(job: &Definitions) -> Self {
        let fixed = Metric::ALL.into_iter().filter(|metric| metric.requirements().all(|needed| job.meets(needed)));
        let events = (0..job.parameters.events.shared.len() as u8).map(MetricId::Event);
        Self(fixed.map(MetricId::Fixed).chain(events).collect())
    }

    /// The index of `metric` in the profile, or `None` if it is not declared.
    pub fn index_of(&self, metric: MetricId) -> Option<usize> {
        self.0.binary_search(&metric).ok()
    }

    /// The definitions as Cube stores them.
    pub fn to_cube(&self, job: &Definitions) -> Vec<popmeter_cube::MetricDefinition> {
        let define = |&id: &MetricId| {
            let (name, title, description) = match id {
                MetricId::Fixed(metric) => (metric.name(), metric.title(), metric.description().to_owned()),
                MetricId::Event(index) => {
                    let event = &job.parameters.events.shared[usize::from(index)];
                    (&*event.metric, &*event.title, format!("{}{}.", counter::DESCRIPTION, event.title))
                }
            };
            let (unit, value_type) = match id.unit() {
                Unit::Seconds => ("sec", ValueType::Double),
                Unit::Occurrences => ("occ", ValueType::COUNT),
                Unit::Bytes => ("bytes", ValueType::COUNT),
            };
            popmeter_cube::MetricDefinition {
                parent: id.parent().and_then(|parent| self.index_of(parent)),
                name: name.into(),
                title: title.into(),
                unit: unit.into(),
                description,
                value_type,
                storage: Storage::Exclusive,
            }
        };
        self.0.iter().map(define).collect()
    }
}
