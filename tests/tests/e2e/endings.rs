//! Runs that do not reach `MPI_Finalize`, or whose ranks do not communicate, and the pieces that they leave.

use popmeter_tests::{Case, Mpi, Profile, assert_near, release};

fn on_both(test: impl Fn(&Case)) {
    Case::on_both(|case| test(case.build("endings.c", &[])));
}

/// What `merge` makes of the pieces, which `report` must agree with.
pub fn merged(case: &Case) -> Profile {
    std::fs::remove_dir_all(case.path("merged")).ok();
    std::fs::create_dir(case.path("merged")).unwrap();
    case.popmeter(&["merge", "-o", "merged/profile.cubex", "out"]).run();
    std::fs::write(case.path("merged/summary.json"), case.popmeter(&["report", "--json", "out"]).run().stdout).unwrap();
    let profile = Profile::read(&case.path("merged"));
    assert_near(
        profile.select("mpi", |path| !path.contains("[start-up]")).iter().sum(),
        profile.number("/time/mpi"),
        1e-9,
    );
    profile
}

fn assert_cut_short(profile: &Profile, note: &str) {
    assert!(profile.summary["complete"] == false && profile.summary["standard"]["parallel"].is_null());
    assert!(profile.has_note(note) && profile.summary["wait_states"].is_null(), "{}", profile.summary["notes"]);
    assert!(profile.at("visits", "step/MPI_Barrier").iter().all(|&visits| visits == 3.0));
}

/// E1, E2.
#[test]
fn an_abort_saves_the_rank_and_a_peer_is_saved_or_named() {
    on_both(|case| {
        let ran = case.measured(2, &["./app", "aborts"]).attempt();
        assert_eq!((ran.status, ran.said("popmeter: ")), (Some(7), 1));
        let profile = merged(case);
        assert_cut_short(&profile, "rank 1 called MPI_Abort");
        // Open MPI warns the peers with SIGTERM, and MPICH kills them.
        let about_peer = match case.mpi {
            Mpi::OpenMpi => "Last seen in main > aborts > wait_for_rank_1 > MPI_Recv",
            Mpi::Mpich => "There is no measurement from 1 rank (0)",
        };
        assert!(profile.has_note(about_peer) && profile.has_note("Last seen in main > aborts > MPI_Abort"));
    });
}

/// E1, E3.
#[test]
fn exit_and_sigterm_save_a_piece_and_end_as_they_would_have() {
    on_both(|case| {
        for (scenario, ending, note) in [
            ("exits", "exit 5", "rank 0 exited without finalising MPI"),
            ("terminated", "signal 15", "rank 0 got SIGTERM"),
        ] {
            assert_eq!(case.wait_status(&["./app", scenario]).0, ending, "without popmeter");
            let (status, ran) = case.wait_status(&[&release("popmeter"), "run", "-o", "out", "./app", scenario]);
            assert_eq!((&*status, ran.said("popmeter: "), ran.stdout.contains("alive")), (ending, 1, false));
            assert_cut_short(&merged(case), note);
        }
        assert_eq!(case.measured(1, &["./app", "handles_term"]).profile().summary["complete"], true);
    });
}

/// E2.
#[test]
fn snapshots_show_where_a_hang_is_and_a_complete_run_removes_them() {
    let case = Case::new(Mpi::Mpich);
    let job = format!("mpiexec.mpich -n 2 {} run -o out --snapshot 100ms $PWD/app hangs", release("popmeter"));
    let wait = "until [ $(ls out/*/*.json | wc -l) = 2 ]; do sleep 0.1; done; sleep 0.5";
    let script = format!("{job} & {wait}; pkill -KILL -f \"^$PWD/app\"; wait");
    case.build("endings.c", &[]).command(&["sh", "-c", &script]).run();
    let profile = merged(&case);
    assert_cut_short(&profile, "2 ranks from rank 0 on left only a snapshot");
    assert!(
        profile.has_note("Last seen computing in main > hangs > spin, for")
            && profile.at("popmeter_last_seen", "MPI_Recv")[0] > 0.2
    );

    // A piece that is cut costs only its rank.
    let piece = case.path("out").join(&case.list("out")[0]).join("1.piece.json");
    std::fs::write(&piece, &std::fs::read(&piece).unwrap()[..500]).unwrap();
    assert!(merged(&case).has_note("The cause on rank 1: \"1.piece.json\" cannot be read: EOF"));

    case.measured(2, &["--snapshot", "50ms", "./app", "lingers"]).run();
    assert_eq!(case.list("out"), ["profile.cubex", "summary.json"]);
}

/// M12.
#[test]
fn a_directory_with_several_results_says_which_is_read() {
    let case = Case::new(Mpi::Mpich);
    case.build("imbalance.c", &[]);
    let measure = |communicate| {
        case.bare(1, &[&release("popmeter"), "run", "-o", "out", "--communicate", communicate, "./app"]).run();
    };
    let mentions = |text: &str| {
        let commands = [&["report"][..], &["tree"], &["scaling"], &["html", "-o", "page.html"]];
        commands.map(|command| case.popmeter(command).args(&["out"]).attempt().said(text))
    };
    measure("off");
    assert_eq!(mentions("it holds only the pieces of a run"), [0, 0, 1, 0]);
    std::fs::remove_dir_all(case.path("out")).unwrap();
    measure("on");
    assert_eq!(mentions(" results, "), [0; 4]);
    measure("on");
    assert_eq!(mentions("holds 2 results, and only \"out/profile.cubex\" is read"), [1; 4]);
    measure("off");
    assert_eq!((mentions("holds 3 results"), mentions(".pieces\".")), ([1; 4], [1; 4]));
}

#[test]
fn without_communication_the_pieces_give_a_whole_profile() {
    on_both(|case| {
        assert_eq!(case.measured(2, &["--communicate", "off", "./app", "sums"]).run().said("popmeter: "), 1);
        let profile = merged(case);
        assert!(profile.summary["complete"] == true && profile.summary["replay"].is_null());
        assert!(profile.number("/standard/parallel") > 0.0 && profile.at("visits", "sums/MPI_Allreduce") == [1.0; 2]);
    });
}

/// M12.
#[test]
fn the_launcher_tells_who_lacks_the_preload_and_the_job_goes_on() {
    on_both(|case| {
        let popmeter = release("popmeter");
        let (with, without) = ([&popmeter, "run", "-o", "out", "./app", "sums"], ["./app", "sums"]);
        for missing in [0, 2] {
            std::fs::remove_dir_all(case.path("out")).ok();
            let parts = (0..4).map(|rank| if rank == missing { &without[..] } else { &with[..] });
            let ran = case.bare(1, &Vec::from_iter(parts).join(&[":", "-n", "1"][..])).run();
            let profile = merged(case);
            assert!(
                ran.said("popmeter: ") == 1 && profile.has_note(&format!("no measurement from 1 rank ({missing})"))
            );
            assert_eq!(profile.at("visits", "sums/MPI_Allreduce"), [1.0; 3]);
        }
    });
}

/// M13, W2.
#[test]
fn spawned_worlds_and_jobs_that_share_a_directory_have_results_of_their_own() {
    let case = Case::new(Mpi::OpenMpi);
    case.build("endings.c", &[]).popmeter(&["run", "mpiexec.openmpi", "-n", "2", "./app", "spawns"]).run();
    let results = case.list("").into_iter().filter(|name| name != "app").map(|name| Profile::read(&case.path(&name)));
    let sizes = results.map(|profile| (profile.at("visits", "step/MPI_Barrier"), profile.summary["complete"] == true));
    assert_eq!(Vec::from_iter(sizes), [(vec![3.0], true), (vec![3.0; 2], true)]);

    let job = format!("mpiexec.openmpi -n 2 {} run -o out --communicate off ./app", release("popmeter"));
    case.command(&["sh", "-c", &format!("{job} && {job}")]).run();
    let refused = case.popmeter(&["report", "out"]).attempt();
    assert_eq!((case.list("out").len(), refused.status, refused.said("pieces of 2 runs")), (2, Some(1), 1));
}

#[test]
fn threads_and_communicators_without_end_leak_nothing() {
    let case = Case::new(Mpi::Mpich);
    let ran = case
        .build("endings.c", &[])
        .measured(1, &["--memory", "1M", "--replay-time", "100ms", "./app", "churns"])
        .run();
    let batches = Vec::from_iter(
        ran.stdout.lines().map(|line| Vec::from_iter(line.split(' ').map(|word| word.parse::<u64>().unwrap()))),
    );
    let (third, last) = (&batches[2], &batches[9]);
    assert!(last[0] < third[0] + 500 && last[1..] == third[1..], "{batches:?}");
    assert_eq!(case.profile().at("visits", "MPI_Sendrecv").iter().sum::<f64>(), 600_000.0);
}

#[test]
fn popmeters_threads_disturb_neither_descriptors_nor_forks_nor_a_constructor() {
    let case = Case::new(Mpi::Mpich);
    case.build("endings.c", &[]).build_as("whole.so", "endings.c", &["-shared", "-fPIC", "-DIN_CONSTRUCTOR"]);
    assert_eq!(case.measured(1, &["--snapshot", "1ms", "./app", "meddles"]).profile().summary["complete"], true);
    assert_eq!(case.measured(2, &["./app", "loads", "./whole.so"]).profile().at("visits", "MPI_Barrier"), [1.0; 2]);
}

#[test]
fn a_session_on_one_rank_does_not_hide_it_and_a_like_named_job_overwrites_nothing() {
    let case = Case::new(Mpi::Mpich);
    let other = [":", "-n", "1", "env", "WITH_SESSION=1", &release("popmeter"), "run", "./app"];
    assert_eq!(case.build("endings.c", &[]).measured(1, &["./app"]).args(&other).profile().number("/ranks"), 2.0);
    let alone = format!("{} run -o twice --communicate off ./app", release("popmeter"));
    assert_eq!(case.command(&["sh", "-c", &format!("{alone} && {alone} && :")]).run().said("popmeter report"), 2);
    assert_eq!(case.list("twice").len(), 2);
}
