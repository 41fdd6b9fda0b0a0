//! Checks the replay's results for a whole run (the ideal network, the critical path and delay costs).

use popmeter_tests::{Case, MpiFamily, assert_near, build_output};

#[test]
fn a_chain_of_four_ranks_is_all_serialisation_and_its_first_rank_costs_most() {
    Case::on_both(|case| {
        let profile = case.build("analysis/replayed.c", &[]).measured(4, &["./app", "chain"]).profile();
        assert_near(profile.number("/standard/serialisation"), 0.25, 0.01);
        assert_near(profile.number("/standard/transfer"), 1.0, 0.02);
        let work = "link_of_chain/work/[blocked]";
        for time in profile.at("critical_path", work) {
            assert_near(time, 0.4, 0.02);
        }
        // Rank 0 keeps rank 1 waiting, which is its short-term cost. Ranks 2 and 3 wait in turn, which is its long-term
        // cost.
        assert_near(profile.at("delay_latesender", work)[0], 0.4, 0.02);
        assert!(profile.at("delay_latesender_longterm", work)[0] > 0.76);
        assert_eq!(profile.summary["causes"][0]["path"][2], "link_of_chain");
        let worst = &profile.summary["wait_states"]
            .as_array()
            .unwrap()
            .iter()
            .find(|state| state["metric"] == "mpi_latesender")
            .unwrap()["worst"][0];
        assert_eq!((&worst["rank"], &worst["partner"], &worst["path"][3]), (&3.into(), &2.into(), &"MPI_Recv".into()));

        let text = case.popmeter(&["report", "--waits", "out"]).run().stdout;
        assert!(
            text.contains("rank 3 for 2  main > chain > link_of_chain > MPI_Recv")
                && text.contains("on the critical path")
        );
        let pairs = case.popmeter(&["report", "--pairs", "out"]).run().stdout;
        assert!(pairs.starts_with("rank,partner,messages_sent,bytes_sent,seconds_waited\n0,1,1,4,0.000000000\n"));
    });
}

#[test]
fn a_balanced_bulk_exchange_loses_transfer_only() {
    Case::on_both(|case| {
        let profile = case.build("analysis/replayed.c", &[]).measured(2, &["./app", "bulk"]).profile();
        assert_near(profile.number("/standard/load_balance"), 1.0, 0.02);
        assert_near(profile.number("/standard/serialisation"), 1.0, 0.02);
        assert!(profile.number("/standard/transfer") < 0.95);
    });
}

#[test]
fn the_critical_path_and_the_costs_lead_through_openmp_to_a_worker_and_a_task() {
    for compiler in ["gcc", "clang"] {
        let case = Case::new(MpiFamily::OpenMpi);
        let build = ["mpicc.openmpi", "-O2", "-g", "-fopenmp", &Case::source("analysis/replayed.c"), "-o", "app"];
        case.command(&build).env("OMPI_CC", compiler).run();
        let profile = case.measured(2, &["./app", "slow_worker"]).env("OMP_WAIT_POLICY", "passive").profile();
        let computing = |metric, in_task| {
            profile.select(metric, |path| path.ends_with("work/[blocked]") && path.contains("!$omp task") == in_task)
        };
        assert_near(computing("critical_path", false)[1], 0.4, 0.02);
        assert_near(computing("critical_path", true)[..2].iter().sum(), 0.3, 0.02);
        assert_near(computing("delay_ompbarrier", false)[1], 0.3, 0.02);
        // Rank 0's threads keep each other waiting twice for 0.3 s, and both threads of rank 1 for 0.5 s.
        assert_near(profile.select("delay", |path| path.contains("!$omp parallel"))[..2].iter().sum(), 1.6, 0.08);
        assert_near(profile.number("/additive/process_serialisation"), 1.0, 0.02);
    }
}

#[test]
fn empty_polls_are_not_logged_but_take_no_time_on_the_ideal_network() {
    let case = Case::new(MpiFamily::OpenMpi);
    let profile = case.build("analysis/replayed.c", &[]).measured(1, &["./app", "polls"]).profile();
    assert!(profile.number("/replay/log_bytes") < 100.0);
    // Finding the call path of the first poll is overhead, which no network would shorten.
    let outside_mpi = profile.number("/time/useful") + profile.number("/time/overhead");
    assert_near(profile.number("/replay/transfer"), outside_mpi / profile.number("/runtime"), 0.0001);
}

#[test]
fn a_message_that_is_never_received_is_reported() {
    let case = Case::new(MpiFamily::OpenMpi);
    let profile = case.build("analysis/replayed.c", &[]).measured(2, &["./app", "never_received"]).profile();
    assert!(profile.has_note("1 operation had no counterpart"));
    assert_eq!([profile.number("/replay/left_out"), profile.number("/replay/coverage")], [1.0; 2]);
}

#[test]
fn one_rank_without_the_replay_turns_it_off_for_all() {
    let case = Case::new(MpiFamily::Mpich);
    let popmeter = build_output("popmeter");
    let second = [":", "-n", "1", &popmeter, "run", "--replay", "off", "./app"];
    let profile = case.build("analysis/replayed.c", &[]).measured(1, &["./app"]).args(&second).profile();
    assert!(profile.summary["replay"].is_null() && profile.has_note("Not measured: wait states"));
    assert_eq!(case.popmeter(&["report", "--waits", "out"]).attempt().count_in_stderr("POPMETER_REPLAY=on"), 1);
}
