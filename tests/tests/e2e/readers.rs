//! Our reader and writer against other people's (W4, W5).

use std::fs::File;

use std::path::Path;

use popmeter_cube::Reader;
use popmeter_tests::{Case, Mpi, root, tool};
use serde_json::Value;

/// Compares every name, and every value of the metrics that both read.
fn compare(case: &Case, file: &Path, metrics: Option<&[&str]>) {
    let script = root().join("tests/tools/read_cubex.py");
    let theirs: Value = serde_json::from_str(
        &case.command(&[&tool("python")]).args(&[&script, file]).args(metrics.unwrap_or_default()).run().stdout,
    )
    .unwrap();
    let (anchor, mut reader) = Reader::open(File::open(file).unwrap()).unwrap();
    assert_eq!(theirs["names"], Value::from_iter((0..anchor.cnodes.len()).map(|cnode| &*anchor.region_of(cnode).name)));
    assert_eq!(theirs["locations"], Value::from_iter(anchor.locations.iter().map(|location| &*location.name)));
    let mut compared = 0;
    for (index, metric) in
        anchor.metrics.iter().enumerate().filter(|(_, metric)| metrics.is_none_or(|only| only.contains(&&*metric.name)))
    {
        let mut ours = vec![vec![0.0; anchor.locations.len()]; anchor.cnodes.len()];
        reader.rows(&anchor, index, |cnode, row| ours[cnode] = row.reals().collect()).unwrap();
        for (cnode, location, ours) in ours
            .iter()
            .enumerate()
            .flat_map(|(cnode, row)| row.iter().enumerate().map(move |(at, value)| (cnode, at, value)))
        {
            let theirs = theirs["values"][&metric.name][cnode][location].as_f64().unwrap_or(0.0);
            assert!(
                (ours - theirs).abs() <= 1e-12 * ours.abs().max(1.0),
                "{} at {cnode}, {location}: {ours} and {theirs}",
                metric.name
            );
            compared += usize::from(theirs != 0.0);
        }
    }
    assert!(compared >= anchor.locations.len());
}

pub fn assert_pycubexr_agrees(case: &Case, file: &Path) {
    compare(case, file, None);
}

#[test]
fn pycubexr_and_tar_read_every_value_of_an_uneven_tree() {
    let case = Case::new(Mpi::OpenMpi);
    let profile = case.build("windows_and_files.c", &[]).measured(3, &["./app"]).profile();
    assert!(profile.paths.iter().any(|path| path.matches('/').count() >= 3));
    assert_pycubexr_agrees(&case, &case.path("out/profile.cubex"));
    let members = case.command(&["tar", "tf", "out/profile.cubex"]).run().stdout;
    let stored: std::collections::BTreeSet<_> = profile.rows.keys().map(|(metric, _)| metric).collect();
    assert_eq!(
        members.lines().skip(2 * stored.len()).collect::<Vec<_>>(),
        ["popmeter.slices.csv", "popmeter.pairs.csv", "popmeter.replay.json", "anchor.xml"]
    );
}

#[test]
fn other_tools_files_read_as_pycubexr_reads_them() {
    let data = root().join("../shared/data");
    if !data.is_dir() {
        return popmeter_tests::skip(&format!("there are no sample files of other tools in {data:?}"));
    }
    let case = Case::new(Mpi::OpenMpi);
    for name in ["bt-mz_2x4", "kripke_8", "serial_call_tree", "scalasca_scout", "scalasca_trace"] {
        compare(&case, &data.join(format!("{name}.cubex")), Some(&["time", "visits", "mpi_latesender", "bytes_sent"]));
    }
}
