//! Checks the call paths of Julia, whose functions are generated code. Debian has no Julia, so `scripts/matrix` brings one.

use popmeter_tests::{Case, MpiFamily, assert_near, skip};

#[test]
fn julias_functions_have_names_callers_and_samples() {
    let Ok(julia) = std::env::var("MATRIX_JULIA") else {
        return skip("Julia was not run, since only scripts/matrix installs it");
    };
    let case = Case::new(MpiFamily::Mpich);
    let job = case.measured(1, &[&julia, &Case::source("languages/steps.jl")]);
    let profile = job.env("ENABLE_JITPROFILING", "1").env("JITDUMPDIR", case.path("")).profile();
    assert_eq!(profile.at("visits", "simulate/MPI_Barrier"), [10.0]);
    assert_near(profile.select("comp", |path| path.contains("simulate/relax"))[0], 1.0, 0.1);
    assert!(profile.has_note("guessed from its frame pointers") && !profile.has_note("[unknown callers]"));
}
