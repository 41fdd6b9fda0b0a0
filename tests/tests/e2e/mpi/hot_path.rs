//! Guards the number of instructions that popmeter adds to an MPI call. Unlike a time, it is the same in every run.

use popmeter_tests::{Case, MpiFamily, build_output, in_repository, skip};

/// A little above the count that `docs/performance.md` gives, since that differs between versions of Rust.
const MOST_INSTRUCTIONS: f64 = 405.0;

#[test]
fn a_call_in_a_loop_takes_no_more_instructions_than_it_did() {
    let clock = std::fs::read_to_string("/sys/devices/system/clocksource/clocksource0/current_clocksource");
    if Case::is_arm() || !clock.is_ok_and(|clock| clock.trim() == "tsc") {
        return skip("the instructions of a call were not counted, since the limit is for x86-64's time-stamp counter");
    }
    let case = Case::new(MpiFamily::Mpich);
    let (bench, target) = (in_repository("scripts/bench.py"), build_output(".."));
    // The benchmark's status tells whether its own target is met, which is lower.
    let output =
        case.command(&["python3", "-B", &bench, "--target", &target, "--only", "instructions"]).attempt().stdout;
    let (count, _) = output.lines().find_map(|line| line.split_once(" instructions")).unwrap();
    assert!((100.0..=MOST_INSTRUCTIONS).contains(&count.parse().unwrap()), "{count}");
}
