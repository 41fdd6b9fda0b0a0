//! Checks counters against known counts. All tests but the last use software events, such as page faults, which a
//! machine without a performance monitoring unit (PMU) has too.

use popmeter_tests::{Case, CheckedProfile, MpiFamily, TestJob, assert_near, build_output, skip};

/// popmeter's note when PAPI does not know the processor.
const PAPI_IS_OFF: &str = "PAPI's part for this processor is off (\"Error libpfm4 no default PMU found\")";

/// Makes a case in which `./app` is `counted.c`. If the system does not let this user count anything, it reports the
/// skip and returns `None`.
fn case_with_counters(flags: &[&str]) -> Option<Case> {
    let case = Case::new(MpiFamily::Mpich);
    case.build("computation/counted.c", &[&["-fopenmp"], flags].concat());
    if counting(&case, 1, "page-faults", "nothing").run().count_in_stderr("perf_event_open is refused") > 0 {
        skip("perf_event_open is refused here");
        return None;
    }
    Some(case)
}

/// Prepares a measured run of a scenario that counts `events`.
fn counting<'a>(case: &'a Case, ranks: u32, events: &str, scenario: &str) -> TestJob<'a> {
    case.measured(ranks, &["--counters", events, "./app", scenario])
}

/// Returns each location's total of a metric.
fn by_thread(profile: &CheckedProfile, metric: &str) -> Vec<f64> {
    profile.select(metric, |_| true)
}

/// A rank that spins in MPI, or faults there, must not add to the counts of its computation.
#[test]
fn perf_and_papi_count_useful_time_only_on_each_thread() {
    let Some(case) = case_with_counters(&[]) else { return };
    let ways = [
        ("page-faults,task-clock", "page_faults", "task_clock"),
        ("perf::PAGE-FAULTS,perf::TASK-CLOCK", "perf_PAGE_FAULTS", "perf_TASK_CLOCK"),
    ];
    for (events, faults, clock) in ways {
        let profile = counting(&case, 2, events, "planted").profile();
        if profile.has_note(PAPI_IS_OFF) {
            skip("only perf was checked, since this PAPI does not know the processor");
            return;
        }
        // The counts are a little higher than planted, since loading the program's code and starting popmeter cause
        // page faults too.
        for (counted, planted) in by_thread(&profile, faults).into_iter().zip([5000.0, 2000.0, 8000.0, 2000.0]) {
            assert!((planted..planted + 300.0).contains(&counted), "{counted} {faults} for {planted}");
        }
        let nanos = by_thread(&profile, clock);
        assert!(nanos[0] < 1e8 && nanos[2] > 2.9e8, "{nanos:?}");
        assert!(profile.summary["ipc"].is_null() && profile.number("/counters/estimated") < 0.01);
        assert_eq!(profile.number(&format!("/counters/events/{faults}")), profile.total(faults));
    }
}

#[test]
fn samples_give_each_function_its_own_counts_and_dense_calls_get_an_estimate() {
    let Some(case) = case_with_counters(&[]) else { return };
    let profile = counting(&case, 1, "page-faults", "two_functions").profile();
    let below = |function: &str| profile.select("page_faults", |path| path.contains(function))[0];
    assert!(below("faulting") > 0.95 * profile.total("page_faults") && profile.at("comp", "quiet")[0] > 0.3);

    let profile = counting(&case, 1, "page-faults", "dense").profile();
    assert!(profile.number("/counters/estimated") > 0.5 && profile.has_note("Counts are estimates"));
    assert_near(profile.total("page_faults"), 40_000.0, 2000.0);
}

/// Each counter takes a file descriptor. A thread must give it back as it exits, a child must not inherit it, and
/// popmeter must not read from a file that the program has put under its number.
#[test]
fn descriptors_are_released_and_not_inherited_and_may_be_taken_away() {
    let Some(case) = case_with_counters(&[]) else { return };
    let profile = counting(&case, 1, "page-faults", "descriptors").profile();
    assert!(profile.number("/counters/coverage") < 0.5 && profile.has_note("Counts cover only"));
}

/// The causes are a seccomp filter, unknown events, a broken PAPI, and ranks with different lists of events. What is
/// not counted must be missing from the profile, not zero.
#[test]
fn what_cannot_be_counted_gets_one_message_and_the_timing_goes_on() {
    let Some(case) = case_with_counters(&[]) else { return };
    let says_once = |job: TestJob<'_>, cause: &str| {
        assert_eq!(
            job.run().stderr.split_whitespace().collect::<Vec<_>>().join(" ").matches(cause).count(),
            1,
            "{cause}"
        );
        let profile = case.profile();
        assert!(profile.summary["ipc"].is_null() && profile.number("/runtime") > 0.0 && profile.has_note(cause));
        profile
    };
    let refused =
        says_once(counting(&case, 2, "auto", "refuse_perf"), "It needs kernel.perf_event_paranoid at 2 or less");
    assert!(refused.summary["counters"].is_null() && refused.anchor.metric("PAPI_TOT_INS").is_none());
    let unknown =
        says_once(counting(&case, 2, "page-fault,faults", "nothing"), "Cannot count page-fault: neither perf nor PAPI");
    assert!(unknown.anchor.metric("faults").is_some());
    // `LIBPFM_FORCE_PMU=perf` hides the processor from PAPI, and `skl` makes it assume one that it knows.
    says_once(counting(&case, 2, "PAPI_L2_DCM", "nothing").env("LIBPFM_FORCE_PMU", "perf"), PAPI_IS_OFF);
    says_once(counting(&case, 2, "rubbish", "nothing").env("LIBPFM_FORCE_PMU", "skl"), "papi_native_avail list theirs");

    // Any library without PAPI's functions will do for a broken one.
    case.compile(
        "gcc",
        "libpapi.so",
        "loading/plugin.c",
        &["-shared", "-fPIC", "-I/usr/include/x86_64-linux-gnu/mpich"],
    );
    says_once(
        counting(&case, 2, "PAPI_L2_DCM", "nothing").env("LD_LIBRARY_PATH", case.path("")),
        "libpapi.so does not start",
    );

    let other = [":", "-n", "1", &build_output("popmeter"), "run", "--counters", "faults", "./app"];
    let mixed = says_once(
        counting(&case, 1, "task-clock,faults", "nothing").args(&other),
        "some rank has no counts for them: task-clock.",
    );
    assert!(mixed.anchor.metric("task_clock").is_none() && mixed.anchor.metric("faults").is_some());
}

/// Two users of PAPI in one process would conflict, so popmeter gives way.
#[test]
fn a_program_with_its_own_papi_keeps_it() {
    let Some(case) = case_with_counters(&["-Wl,--no-as-needed", "-lpapi"]) else { return };
    assert!(counting(&case, 1, "auto", "nothing").profile().has_note("left to the program, which uses PAPI"));
    assert!(counting(&case, 1, "perf::PAGE-FAULTS", "nothing").profile().has_note("the program uses PAPI itself"));
}

/// Many virtual machines have no PMU. There the instructions per cycle (IPC) must be left out with a reason, not shown
/// as 0.
#[test]
fn the_default_gives_ipc_where_there_is_a_pmu_and_says_why_not_elsewhere() {
    let Some(case) = case_with_counters(&[]) else { return };
    let profile = case.measured(1, &["./app", "two_functions"]).profile();
    let devices = std::fs::read_dir("/sys/bus/event_source/devices").into_iter().flatten();
    let mut names = devices.map(|device| device.unwrap().file_name().into_string().unwrap());
    if !names.any(|name| name.starts_with("cpu") || name.starts_with("armv")) && !Case::is_arm() {
        assert!(profile.summary["ipc"].is_null() && profile.has_note("No hardware counters: this machine has no PMU."));
        skip("hardware counters were not checked, since this machine has no PMU");
        return;
    }
    let spots = profile.summary["computation"].as_array().unwrap();
    let quiet = spots.iter().find(|spot| spot["path"].as_array().unwrap().last().unwrap() == "quiet").unwrap();
    assert!((0.5..8.0).contains(&quiet["ipc"].as_f64().unwrap()) && profile.number("/ipc") > 0.1, "{quiet}");
    assert!((2e8..7e9).contains(&profile.number("/counters/frequency")));
}
