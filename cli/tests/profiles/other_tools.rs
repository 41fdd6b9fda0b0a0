//! An independent reader (pycubexr) reads the commands' results, and the commands take a real profile of Score-P.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;
use std::process::Command;

use popmeter_cube::Reader;
use serde_json::Value;

use crate::support::{FixtureRun, ProfileDirectory, needed};

/// All values of a profile, by the metric's name, the cnode and the location.
type ValuesByMetric = BTreeMap<String, Vec<Vec<f64>>>;

fn own_reading(file: &Path) -> ValuesByMetric {
    let (anchor, mut reader) = Reader::open(File::open(file).unwrap()).unwrap();
    let mut values = ValuesByMetric::new();
    for (index, metric) in anchor.metrics.iter().enumerate() {
        let zeros = || vec![vec![0.0; anchor.locations.len()]; anchor.cnodes.len()];
        let keep = |cnode: usize, row: &popmeter_cube::Row| {
            values.entry(metric.name.clone()).or_insert_with(zeros)[cnode] = row.reals().collect();
        };
        reader.rows(&anchor, index, keep).unwrap();
    }
    values
}

#[test]
fn pycubexr_reads_each_result_as_it_was_written() {
    let test = "pycubexr_reads_each_result_as_it_was_written";
    let Some(python) = needed(test, "target/python/bin/python", "the Python with pycubexr that scripts/test installs")
    else {
        return;
    };
    let mut other = FixtureRun::new(1.0 / 3.0).renamed("output", "a<b> & c").with_counter("PAPI_TOT_INS", 7);
    other.anchor.groups[1].rank = 2;
    let directory = ProfileDirectory::with([("a", FixtureRun::new(1.0)), ("b", other)]);
    for line in ["diff a b", "mean a b", "merge a b", "cut --root solve --prune parallel b"] {
        directory.run(line);
        let file = directory.join(&format!("{}.cubex", line.split(' ').next().unwrap()));
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/tools/read_cubex.py");
        let output = Command::new(&python).arg(script).arg(&file).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        let theirs: Value = serde_json::from_slice(&output.stdout).unwrap();
        let ours = own_reading(&file);
        assert!(ours.contains_key("time"));
        assert_eq!(serde_json::from_value::<ValuesByMetric>(theirs["values"].clone()).unwrap(), ours, "{line}");
    }
}

#[test]
fn a_raw_score_p_experiment_keeps_its_figures() {
    let test = "a_raw_score_p_experiment_keeps_its_figures";
    let Some(file) = needed(test, "../shared/data/bt-mz_2x4.cubex", "a sample file of Score-P") else { return };
    let directory = ProfileDirectory::with([]);
    std::fs::create_dir(directory.join("scorep")).unwrap();
    std::fs::copy(file, directory.join("scorep/profile.cubex")).unwrap();
    let useful: f64 = directory.columns("-m comp scorep", &["inclusive"])[0].parse().unwrap();
    assert_eq!(format!("{useful:.6}"), "263.438432");

    let figures = |arguments: &str| {
        let report = directory.report(arguments);
        let figures = ["/runtime", "/time/mpi", "/time/idle", "/standard/parallel", "/additive/serial_region"];
        figures.map(|pointer| format!("{:.9}", report.pointer(pointer).unwrap().as_f64().unwrap()))
    };
    for (line, selection) in [
        ("mean scorep", "scorep"),
        ("merge scorep", "scorep"),
        ("cut --prune bt_mz", "scorep"),
        ("cut --root adi", "--focus adi scorep"),
    ] {
        directory.run(&format!("{line} -o new.cubex scorep"));
        assert_eq!(figures("new.cubex"), figures(selection), "{line}");
        std::fs::remove_file(directory.join("new.cubex")).unwrap();
    }
    directory.run("mean scorep scorep");
    assert_eq!(
        own_reading(&directory.join("mean.cubex"))["time"],
        own_reading(&directory.join("scorep/profile.cubex"))["time"]
    );
}
