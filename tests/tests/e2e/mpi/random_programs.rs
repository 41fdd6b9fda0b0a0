//! Checks that random valid programs give their bare results, and the counts and bytes of their own tally.
//!
//! `RANDOM_SEEDS=0..1000` runs those seeds on each MPI, in place of the first ten.

use std::ops::Range;

use popmeter_tests::{Case, MpiFamily};

use super::tally;

/// The number of seeds that one job runs in a row, since starting a job takes longer than a seed does.
const SEEDS_PER_JOB: u32 = 10;

fn seeds() -> Range<u32> {
    let Ok(text) = std::env::var("RANDOM_SEEDS") else { return 0..SEEDS_PER_JOB };
    let bounds = text.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    bounds.filter(|seeds| !seeds.is_empty()).expect("RANDOM_SEEDS is a range such as 0..1000")
}

/// Builds `random.c` into a program that is named after its compiler.
pub fn build(case: &Case, compiler: &str) {
    let sources = ["mpi/random.c", "common/yielding.c"].map(Case::source);
    let job = case.command(&[&case.mpi.command("mpicc"), "-fopenmp", "-rdynamic", "-o", compiler]).args(&sources);
    job.envs([("OMPI_CC", compiler), ("MPICH_CC", compiler)]).run();
}

/// Runs one job of seeds bare and measured, and compares results and counts.
fn check(case: &Case, seeds: Range<u32>) {
    // Twelve jobs in a row cover all combinations of 2 to 4 ranks, two compilers and two levels of thread support.
    let job = seeds.start / SEEDS_PER_JOB + if case.mpi == MpiFamily::Mpich { 1 } else { 0 };
    let ranks = [4, 3, 2][job as usize % 3];
    let compiler = ["gcc", "clang"][job as usize % 2];
    if !case.path(compiler).exists() {
        build(case, compiler);
    }
    let (program, first, end) = (format!("./{compiler}"), seeds.start.to_string(), seeds.end.to_string());
    let mut words = vec![&*program, &first, &end];
    if job.div_ceil(2) % 2 == 1 {
        words.push("multiple");
    }
    let results = || (0..ranks).map(|rank| std::fs::read_to_string(case.path(&format!("results.{rank}"))).unwrap());

    case.bare(ranks, &words).yielding().run();
    let bare: Vec<_> = results().collect();
    assert_eq!(bare[0].lines().count(), seeds.len());
    let profile = case.measured(ranks, &["--check-paths=on", "--replay-time=1min"]).yielding().args(&words).profile();
    assert_eq!(results().collect::<Vec<_>>(), bare);
    tally::assert_same(&tally::without_life_cycle(tally::measured(&profile)), &tally::stated(case, "expected", ranks));
    profile.assert_all_matched();
    assert!(profile.has_note(": 0 differed"));
}

#[test]
fn results_are_the_bare_ones_and_counts_are_the_programs_own() {
    let seeds = seeds();
    Case::on_both(|case| {
        for first in seeds.clone().step_by(SEEDS_PER_JOB as usize) {
            check(case, first..seeds.end.min(first + SEEDS_PER_JOB));
        }
    });
}
