//! Compares popmeter's reader of Cube files with pycubexr, an independent one.

use std::fs::File;
use std::path::Path;

use popmeter_cube::Reader;
use serde_json::Value;

use crate::case::Case;
use crate::workspace::{in_repository, python_tool};

/// Requires that both readers find the same call paths and locations in `file`, and the same values of `metrics`.
/// An empty list stands for all metrics.
pub fn assert_pycubexr_agrees(case: &Case, file: &Path, metrics: &[&str]) {
    let job = case.command(&[&python_tool("python"), &in_repository("tests/tools/read_cubex.py")]);
    let theirs: Value = serde_json::from_str(&job.args(&[file]).args(metrics).run().stdout).unwrap();
    let (anchor, mut reader) = Reader::open(File::open(file).unwrap()).unwrap();
    assert_eq!(theirs["names"], Value::from_iter((0..anchor.cnodes.len()).map(|cnode| &*anchor.region_of(cnode).name)));
    assert_eq!(theirs["locations"], Value::from_iter(anchor.locations.iter().map(|location| &*location.name)));
    let mut nonzero_values = 0;
    for (index, metric) in anchor.metrics.iter().enumerate() {
        if !metrics.is_empty() && !metrics.contains(&&*metric.name) {
            continue;
        }
        let mut rows = vec![vec![0.0; anchor.locations.len()]; anchor.cnodes.len()];
        reader.rows(&anchor, index, |cnode, row| rows[cnode] = row.reals().collect()).unwrap();
        for (cnode, row) in rows.iter().enumerate() {
            for (location, ours) in row.iter().enumerate() {
                let theirs = theirs["values"][&metric.name][cnode][location].as_f64().unwrap_or(0.0);
                let agrees = (ours - theirs).abs() <= 1e-12 * ours.abs().max(1.0);
                assert!(agrees, "{} at {cnode}, {location}: {ours} and {theirs}", metric.name);
                nonzero_values += usize::from(theirs != 0.0);
            }
        }
    }
    assert!(nonzero_values >= anchor.locations.len());
}
