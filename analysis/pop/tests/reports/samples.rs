//! Reports on real profiles of Score-P and Scalasca, checked against the values of Cube's advisor. The profiles are not
//! in the repository, so these tests say that they are skipped unless there is a `shared/data` directory beside it.

use std::io::Write;
use std::path::{Path, PathBuf};

use popmeter_pop::{Error, IdealMethod, Layout, Profile, Report, Selection};

use crate::assert_within;

/// The tolerance for expected values that are rounded to six decimals.
const ROUNDING: f64 = 5.1e-7;

/// The directory of the sample profiles. If it is absent, this reports the calling test as skipped and returns `None`.
fn sample_directory() -> Option<PathBuf> {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data");
    if directory.is_dir() {
        return Some(directory);
    }
    // The harness names each test's thread after the test. It captures `eprintln!`, but not a direct write to stderr.
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("a test in samples.rs");
    let line = format!("SKIPPED: {test}: there are no sample profiles of other tools in {}\n", directory.display());
    std::io::stderr().write_all(line.as_bytes()).unwrap();
    None
}

fn sample(directory: &Path, name: &str) -> Profile {
    Profile::open(directory.join(format!("{name}.cubex"))).unwrap()
}

/// The report on all of a sample, start-up included, which is what Cube's advisor gives for the root.
fn whole(directory: &Path, name: &str) -> Report {
    sample(directory, name).report(&Selection { whole: true, ..Selection::default() }).unwrap()
}

/// The useful time, Parallel Efficiency, Load Balance and Communication Efficiency.
fn overall(Report { time, standard, .. }: &Report) -> [Option<f64>; 4] {
    [Some(time.useful()), standard.parallel, standard.load_balance, standard.communication]
}

#[test]
fn a_raw_hybrid_profile_of_score_p() {
    let Some(samples) = sample_directory() else { return };
    let report = whole(&samples, "bt-mz_2x4");
    assert_within(ROUNDING, overall(&report), [263.438432, 0.530442, 0.741648, 0.715220]);
    assert_eq!((report.ranks, report.locations), (2, 8));
    assert_eq!((report.standard.transfer, report.additive.openmp_load_balance, report.ipc), (None, None, None));
}

#[test]
fn a_big_endian_profile_with_counters() {
    let Some(samples) = sample_directory() else { return };
    let report = whole(&samples, "kripke_8");
    assert_within(ROUNDING, overall(&report), [139.232579, 0.935671, 0.996984, 0.938502]);
    assert_eq!(report.counters.unwrap().events["PAPI_TOT_INS"], 41_536_762_069);
}

#[test]
fn a_trace_analysis_of_scalasca_raw_and_remapped() {
    let Some(samples) = sample_directory() else { return };
    for report in ["scalasca_scout", "scalasca_trace"].map(|name| whole(&samples, name)) {
        let late_sender = report.wait_states.iter().flatten().find(|state| state.metric == "mpi_latesender");
        let standard = report.standard;
        assert_within(ROUNDING, [report.time.useful(), late_sender.unwrap().time], [0.003050, 0.000581]);
        assert_within(
            ROUNDING,
            [standard.load_balance, standard.serialisation, standard.transfer],
            [0.876029, 0.575082, 0.013006],
        );
        assert_eq!((report.ideal_method, report.ideal_runtime.replay), (Some(IdealMethod::CubeFormula), None));
        assert!(report.text(report.usual_model(), Layout::default()).to_string().contains("by Cube's formula"));
    }
}

#[test]
fn a_raw_file_has_the_rows_that_cubes_remapper_gives() {
    let Some(samples) = sample_directory() else { return };
    let (raw, remapped) = (sample(&samples, "scalasca_scout"), sample(&samples, "scalasca_trace"));
    let values = |profile: &Profile, name: &str| {
        let (anchor, width) = (profile.anchor(), profile.anchor().locations.len());
        let mut values = vec![0.0; anchor.cnodes.len() * width];
        let keep = |cnode: usize, row: &popmeter_cube::Row| {
            values.splice(cnode * width..(cnode + 1) * width, row.reals());
        };
        profile.rows(anchor.metric(name).unwrap_or_else(|| panic!("there is no {name}")), keep).unwrap();
        values
    };
    for name in raw.anchor().metrics.iter().map(|metric| &*metric.name).filter(|name| !name.starts_with("delay_omp")) {
        let (ours, theirs) = (values(&raw, name), values(&remapped, name));
        // Cube's remapper computes this metric from inclusive values, so the two files agree only below the root.
        let skipped = if name == "critical_path_imbalance" { raw.anchor().locations.len() } else { 0 };
        assert!(
            ours.iter().zip(&theirs).skip(skipped).all(|(a, b)| (a - b).abs() < 1e-12),
            "{name}: {ours:?} and {theirs:?}"
        );
    }
}

#[test]
fn mpi_start_up_is_left_out_unless_the_whole_run_is_asked_for() {
    let Some(samples) = sample_directory() else { return };
    let profile = sample(&samples, "scalasca_scout");
    let calls = |whole| {
        let report = profile.report(&Selection { whole, ..Selection::default() }).unwrap();
        report.mpi_call_paths.iter().any(|call| call.path == ["MPI_Init"])
    };
    assert_eq!([calls(false), calls(true)], [false, true]);
}

#[test]
fn a_serial_profile_is_all_useful_and_one_without_time_is_refused() {
    let Some(samples) = sample_directory() else { return };
    let (serial, timeless) = (whole(&samples, "serial_call_tree"), sample(&samples, "all_dtypes"));
    assert_within(1e-12, [serial.standard.parallel], [1.0]);
    assert!(matches!(timeless.report(&Selection::default()), Err(Error::NoTime)));
}
