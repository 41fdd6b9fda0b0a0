//! The metric tree, the call tree and the system tree of a profile, as JSON for the page. `explorer/data/types.js`
//! describes each field.

use std::collections::HashMap;

use popmeter_cube::{Anchor, Topology, ValueType};
use popmeter_metrics::Metric;
use serde_json::{Value, json};

/// The regions that occur in the call tree, numbered anew. Those with the same name and file count as one, as in
/// `popmeter tree --flat`.
pub struct MergedRegions {
    /// For each cnode, the number of its region.
    pub of_cnode: Vec<usize>,
    /// For each region, its cnodes.
    pub cnodes: Vec<Vec<usize>>,
}

impl MergedRegions {
    pub fn new(anchor: &Anchor) -> Self {
        let mut regions = Self { of_cnode: Vec::new(), cnodes: Vec::new() };
        let mut numbers = HashMap::new();
        for cnode in 0..anchor.cnodes.len() {
            let region = anchor.region_of(cnode);
            let unused = numbers.len();
            let number = *numbers.entry((&region.name, &region.mangled_name, &region.file)).or_insert(unused);
            regions.cnodes.resize(numbers.len(), Vec::new());
            regions.cnodes[number].push(cnode);
            regions.of_cnode.push(number);
        }
        regions
    }
}

/// The indices of the metrics that show where a location has been: it has visited a call path if one of them has a
/// value there or below. Visits alone would miss sampled functions, and Time would include idle threads, which have
/// time at call paths that they never ran.
pub fn presence_metrics(anchor: &Anchor) -> Vec<usize> {
    let find = |metric: Metric| anchor.metric(metric.name());
    find(Metric::Visits).into_iter().chain(find(Metric::Execution).or(find(Metric::Time))).collect()
}

fn metric(metric: &popmeter_cube::MetricDefinition) -> Value {
    let popmeter_cube::MetricDefinition { parent, name, title, unit, description, value_type, .. } = metric;
    let combine = match value_type {
        ValueType::MinDouble => "min",
        ValueType::MaxDouble => "max",
        _ => "sum",
    };
    let title = if title.is_empty() { name } else { title };
    // The metrics that are derived from another tool's profile may come without a description.
    let known = Metric::from_name(name).filter(|_| description.trim().is_empty());
    json!({
        "parent": parent,
        "name": name,
        "title": title,
        "unit": unit,
        "description": description,
        "standardDescription": known.map(Metric::description),
        "combine": combine,
    })
}

fn topology(Topology { name, dimensions, coordinates }: &Topology) -> Value {
    let dimensions = Value::from_iter(dimensions.iter().map(|of| json!({"name": of.name, "size": of.size})));
    json!({"name": name, "dimensions": dimensions, "coordinates": coordinates})
}

/// The part of a run's description that holds its trees.
pub fn describe(anchor: &Anchor, regions: &MergedRegions) -> Value {
    let region = |cnodes: &Vec<usize>| {
        let of = anchor.region_of(cnodes[0]);
        json!({"name": of.name, "description": of.description, "file": of.file, "line": of.line})
    };
    let calls = anchor.cnodes.iter().zip(&regions.of_cnode);
    let calls = calls.map(|(of, region)| json!({"parent": of.parent, "region": region, "site": of.site}));
    let groups = anchor.groups.iter().map(|of| json!({"node": of.node, "name": of.name, "rank": of.rank}));
    json!({
        "metrics": Value::from_iter(anchor.metrics.iter().map(metric)),
        "presence": presence_metrics(anchor),
        "regions": Value::from_iter(regions.cnodes.iter().map(region)),
        "calls": Value::from_iter(calls),
        "nodes": Value::from_iter(anchor.system.iter().map(|of| json!({"parent": of.parent, "name": of.name}))),
        "groups": Value::from_iter(groups),
        "locations": Value::from_iter(anchor.locations.iter().map(|of| json!({"group": of.group, "name": of.name}))),
        "topologies": Value::from_iter(anchor.topologies.iter().map(topology)),
    })
}
