//! What the OpenMP tests share: building `teams.c` for each runtime, running it, and reading its results.

use popmeter_tests::{Case, CheckedProfile, MpiFamily, TestJob, assert_near};
use serde_json::Value;

const LIBOMP: &str = "/usr/lib/x86_64-linux-gnu/libomp.so.5";

/// A compiler together with an OpenMP runtime.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OpenMpBuild {
    /// GCC with libgomp, which popmeter measures by wrapping its `GOMP_` functions.
    Gcc,
    /// Clang with libomp, which popmeter measures through OMPT.
    Clang,
    /// GCC with libomp, which also implements the `GOMP_` functions.
    GccOnLibomp,
}

impl OpenMpBuild {
    pub const ALL: [Self; 3] = [Self::Gcc, Self::Clang, Self::GccOnLibomp];

    /// Makes a case in which `./app` is `teams.c`, built this way with `flags`.
    pub fn case(self, flags: &[&str]) -> Case {
        self.case_of("threads/teams.c", flags)
    }

    /// Like [`Self::case`], for another file in `tests/programs`.
    pub fn case_of(self, source: &str, flags: &[&str]) -> Case {
        let case = Case::new(MpiFamily::OpenMpi);
        println!("built with {self:?}");
        let runtime: &[&str] = if self == Self::GccOnLibomp { &[LIBOMP] } else { &[] };
        let compiler = if self == Self::Clang { "clang" } else { "gcc" };
        let source = Case::source(source);
        let job = case.command(&["mpicc.openmpi", "-O2", "-g", "-fopenmp", &source, "-o", "app", "-Wl,--as-needed"]);
        job.args(runtime).args(flags).env("OMPI_CC", compiler).run();
        case
    }
}

/// Makes waiting threads sleep, since spinning ones would take the cores from those that are due to wake. It also
/// enables cancellation, which one scenario uses.
pub fn passive(job: TestJob<'_>) -> TestJob<'_> {
    job.env("OMP_WAIT_POLICY", "passive").env("OMP_CANCELLATION", "true")
}

/// Runs a scenario without a launcher, and requires that all its call paths are sound.
pub fn run_alone(case: &Case, scenario: &str) -> CheckedProfile {
    std::fs::remove_dir_all(case.path("out")).ok();
    let profile = passive(case.popmeter(&["run", "-o", "out", "--check-paths=on", "./app", scenario])).profile();
    assert!(profile.has_note(": 0 differed") && !profile.has_note("jump") && !profile.has_note("[unknown"));
    profile
}

/// Returns each thread's sum of a metric over the call paths whose last name starts with `construct`.
pub fn at_construct(profile: &CheckedProfile, metric: &str, construct: &str) -> Vec<f64> {
    profile.select(metric, |path| path.rsplit('/').next().unwrap().starts_with(construct))
}

/// A tolerance for times. On the emulated machine, starting a process takes some ten times as long.
fn tolerance(native: f64) -> f64 {
    if std::env::var_os("MATRIX_RUNNER").is_some() { 3.0 * native } else { native }
}

/// Requires each thread's time within 30 ms.
#[track_caller]
pub fn assert_times(actual: &[f64], expected: &[f64]) {
    assert_eq!(actual.len(), expected.len());
    for (&actual, &expected) in actual.iter().zip(expected) {
        assert_near(actual, expected, tolerance(0.03));
    }
}

/// Requires the value at each JSON pointer of a summary within 0.02.
#[track_caller]
pub fn assert_efficiencies(summary: &Value, expected: &[(&str, f64)]) {
    for (pointer, value) in expected {
        assert_near(summary.pointer(pointer).and_then(Value::as_f64).expect(pointer), *value, tolerance(0.02));
    }
}
