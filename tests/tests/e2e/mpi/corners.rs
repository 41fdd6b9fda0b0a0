//! Checks the kinds of call in which mpi4py's test suite has found faults in popmeter.

use popmeter_tests::Case;

use super::tally;

#[test]
fn odd_but_working_calls_leave_counts_and_the_replay_whole() {
    Case::on_both(|case| {
        case.build("mpi/corners.c", &["-O0", "-rdynamic", &Case::source("common/yielding.c")]);
        for level in [&[][..], &["multiple"]] {
            let profile = case.measured(3, &["./app"]).yielding().args(level).profile();
            let measured = tally::without_life_cycle(tally::measured(&profile));
            tally::assert_same(&measured, &tally::stated(case, "expected", 3));
            profile.assert_all_matched();
        }
    });
}
