//! The three trees of a profile, as the page takes them. `explorer/data/types.js` describes each field.

use std::collections::HashMap;

use popmeter_cube::{Anchor, Metric, Topology, ValueType};
use serde_json::{Value, json};

use super::spread::signs_of_presence;

/// The regions that are called. Those of one name and file are one, as in `popmeter tree --flat`.
pub struct Regions {
    pub of_cnode: Vec<usize>,
    pub cnodes: Vec<Vec<usize>>,
}

impl Regions {
    pub fn new(anchor: &Anchor) -> Self {
        let (mut regions, mut numbers) = (Self { of_cnode: Vec::new(), cnodes: Vec::new() }, HashMap::new());
        for cnode in 0..anchor.cnodes.len() {
            let (region, unused) = (anchor.region_of(cnode), numbers.len());
            let number = *numbers.entry((&region.name, &region.mangled_name, &region.file)).or_insert(unused);
            regions.cnodes.resize(numbers.len(), Vec::new());
            regions.cnodes[number].push(cnode);
            regions.of_cnode.push(number);
        }
        regions
    }
}

fn metric(Metric { parent, name, title, unit, description, value_type, .. }: &Metric) -> Value {
    let combine = match value_type {
        ValueType::MinDouble => "min",
        ValueType::MaxDouble => "max",
        _ => "sum",
    };
    let title = if title.is_empty() { name } else { title };
    json!({"parent": parent, "name": name, "title": title, "unit": unit, "description": description, "combine": combine})
}

fn topology(Topology { name, dimensions, coordinates }: &Topology) -> Value {
    let dimensions = Value::from_iter(dimensions.iter().map(|of| json!({"name": of.name, "size": of.size})));
    json!({"name": name, "dimensions": dimensions, "coordinates": coordinates})
}

pub fn describe(anchor: &Anchor, regions: &Regions) -> Value {
    let region = |cnodes: &Vec<usize>| {
        let of = anchor.region_of(cnodes[0]);
        json!({"name": of.name, "description": of.description, "file": of.file, "line": of.line})
    };
    let calls = anchor.cnodes.iter().zip(&regions.of_cnode);
    json!({
        "metrics": Value::from_iter(anchor.metrics.iter().map(metric)),
        "presence": signs_of_presence(anchor),
        "regions": Value::from_iter(regions.cnodes.iter().map(region)),
        "calls": Value::from_iter(calls.map(|(of, region)| json!({"parent": of.parent, "region": region, "site": of.site}))),
        "nodes": Value::from_iter(anchor.system.iter().map(|of| json!({"parent": of.parent, "name": of.name}))),
        "groups": Value::from_iter(anchor.groups.iter().map(|of| json!({"node": of.node, "name": of.name, "rank": of.rank}))),
        "locations": Value::from_iter(anchor.locations.iter().map(|of| json!({"group": of.group, "name": of.name}))),
        "topologies": Value::from_iter(anchor.topologies.iter().map(topology)),
    })
}
