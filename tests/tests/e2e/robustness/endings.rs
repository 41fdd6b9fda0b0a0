//! Checks runs that do not reach `MPI_Finalize`, or whose ranks do not communicate. Each rank then saves what it has
//! measured as a *piece*, and the command merges those (see `docs/troubleshooting.md`).

use std::path::Path;

use popmeter_tests::{Case, CheckedProfile, MpiFamily, build_output, skip};

/// Runs `test` on both MPI families, with `endings.c` as `./app`.
fn on_both(test: impl Fn(&Case)) {
    Case::on_both(|case| test(case.build("robustness/endings.c", &[])));
}

/// Requires an incomplete profile that has `note`, no efficiencies or wait states, and the program's first three
/// barriers.
fn assert_cut_short(profile: &CheckedProfile, note: &str) {
    assert!(profile.summary["complete"] == false && profile.summary["standard"]["parallel"].is_null());
    assert!(profile.has_note(note) && profile.summary["wait_states"].is_null(), "{}", profile.summary["notes"]);
    assert!(profile.at("visits", "step/MPI_Barrier").iter().all(|&visits| visits == 3.0));
}

/// `MPI_Abort` runs no `atexit` handler, so the piece must be saved before the call goes on.
#[test]
fn an_abort_saves_the_rank_and_a_peer_is_saved_or_named() {
    on_both(|case| {
        let output = case.measured(2, &["./app", "aborts"]).attempt();
        assert_eq!((output.status, output.count_in_stderr("popmeter: ")), (Some(7), 1));
        let profile = case.merged_profile();
        assert_cut_short(&profile, "rank 1 called MPI_Abort");
        // Open MPI sends SIGTERM to the other ranks, which lets them save a piece. MPICH kills them at once.
        let about_peer = match case.mpi {
            MpiFamily::OpenMpi => "Last seen in main > aborts > wait_for_rank_1 > MPI_Recv",
            MpiFamily::Mpich => "There is no measurement from 1 rank (0)",
        };
        assert!(profile.has_note(about_peer) && profile.has_note("Last seen in main > aborts > MPI_Abort"));
    });
}

/// popmeter's handler for SIGTERM must be invisible to the program, and must give way to one of the program's own.
#[test]
fn exit_and_sigterm_save_a_piece_and_end_as_they_would_have() {
    on_both(|case| {
        for (scenario, ending, note) in [
            ("exits", "exit 5", "rank 0 exited without finalising MPI"),
            ("terminated", "signal 15", "rank 0 got SIGTERM"),
        ] {
            assert_eq!(case.wait_status(&["./app", scenario]).0, ending, "without popmeter");
            let (status, output) =
                case.wait_status(&[&build_output("popmeter"), "run", "-o", "out", "./app", scenario]);
            assert_eq!(
                (&*status, output.count_in_stderr("popmeter: "), output.stdout.contains("alive")),
                (ending, 1, false)
            );
            assert_cut_short(&case.merged_profile(), note);
        }
        assert_eq!(case.measured(1, &["./app", "handles_term"]).profile().summary["complete"], true);
    });
}

/// A rank that gets SIGKILL runs no handler, so only its periodic snapshots remain.
#[test]
fn snapshots_show_where_a_hang_is_and_a_complete_run_removes_them() {
    let case = Case::new(MpiFamily::Mpich);
    let job = format!("mpiexec.mpich -n 2 {} run -o out --snapshot 100ms $PWD/app hangs", build_output("popmeter"));
    let wait = "until [ $(ls out/*/*.json | wc -l) = 2 ]; do sleep 0.1; done; sleep 0.5";
    let script = format!("{job} & {wait}; pkill -KILL -f \"^$PWD/app\"; wait");
    case.build("robustness/endings.c", &[]).command(&["sh", "-c", &script]).run();
    let profile = case.merged_profile();
    assert_cut_short(&profile, "2 ranks, of which the lowest is rank 0, left only a snapshot");
    assert!(
        profile.has_note("Last seen computing in main > hangs > spin, for")
            && profile.at("popmeter_last_seen", "MPI_Recv")[0] > 0.2
    );

    // A truncated piece loses only the measurement of its own rank.
    let piece = case.path("out").join(&case.list("out")[0]).join("1.piece.json");
    std::fs::write(&piece, &std::fs::read(&piece).unwrap()[..500]).unwrap();
    assert!(case.merged_profile().has_note("The cause on rank 1: \"1.piece.json\" cannot be read: EOF"));

    case.measured(2, &["--snapshot", "50ms", "./app", "lingers"]).run();
    assert_eq!(case.list("out"), ["profile.cubex", "summary.json", "trace.popmeter"]);
}

#[test]
fn a_directory_with_several_results_says_which_is_read() {
    let case = Case::new(MpiFamily::Mpich);
    case.build("analysis/imbalance.c", &[]);
    let measure = |communicate| {
        case.bare(1, &[&build_output("popmeter"), "run", "-o", "out", "--communicate", communicate, "./app"]).run();
    };
    // Returns how often each of four commands says `text` about the directory.
    let mentions = |text: &str| {
        let commands = [&["report"][..], &["tree"], &["scaling"], &["html", "-o", "page.html"]];
        commands.map(|command| case.popmeter(command).args(&["out"]).attempt().count_in_stderr(text))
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
        assert_eq!(case.measured(2, &["--communicate", "off", "./app", "sums"]).run().count_in_stderr("popmeter: "), 1);
        let profile = case.merged_profile();
        assert!(profile.summary["complete"] == true && profile.summary["replay"].is_null());
        assert!(profile.number("/standard/parallel") > 0.0 && profile.at("visits", "sums/MPI_Allreduce") == [1.0; 2]);
    });
}

/// If popmeter waited for a rank that lacks the preload, the job would hang. If it sent to that rank, the program's
/// wildcard receive would take the message.
#[test]
fn the_launcher_tells_who_lacks_the_preload_and_the_job_goes_on() {
    on_both(|case| {
        let popmeter = build_output("popmeter");
        let (with, without) = ([&popmeter, "run", "-o", "out", "./app", "sums"], ["./app", "sums"]);
        for missing in [0, 2] {
            std::fs::remove_dir_all(case.path("out")).ok();
            let parts = (0..4).map(|rank| if rank == missing { &without[..] } else { &with[..] });
            let output = case.bare(1, &Vec::from_iter(parts).join(&[":", "-n", "1"][..])).run();
            let profile = case.merged_profile();
            assert!(
                output.count_in_stderr("popmeter: ") == 1
                    && profile.has_note(&format!("no measurement from 1 rank ({missing})"))
            );
            assert_eq!(profile.at("visits", "sums/MPI_Allreduce"), [1.0; 3]);
        }
    });
}

/// A spawned world has its own rank 0 and inherits the settings, so it could overwrite its parent's result. So could a
/// second job.
#[test]
fn spawned_worlds_and_jobs_that_share_a_directory_have_results_of_their_own() {
    let case = Case::new(MpiFamily::OpenMpi);
    case.build("robustness/endings.c", &[]).popmeter(&["run", "mpiexec.openmpi", "-n", "2", "./app", "spawns"]).run();
    let results =
        case.list("").into_iter().filter(|name| name != "app").map(|name| CheckedProfile::read(&case.path(&name)));
    let sizes = results.map(|profile| (profile.at("visits", "step/MPI_Barrier"), profile.summary["complete"] == true));
    assert_eq!(Vec::from_iter(sizes), [(vec![3.0], true), (vec![3.0; 2], true)]);

    let job = format!("mpiexec.openmpi -n 2 {} run -o out --communicate off ./app", build_output("popmeter"));
    case.command(&["sh", "-c", &format!("{job} && {job}")]).run();
    let refused = case.popmeter(&["report", "out"]).attempt();
    assert_eq!((case.list("out").len(), refused.status, refused.count_in_stderr("pieces of 2 runs")), (2, Some(1), 1));
}

#[test]
fn threads_and_communicators_without_end_leak_nothing() {
    let case = Case::new(MpiFamily::Mpich);
    let output = case
        .build("robustness/endings.c", &[])
        // The log goes to disk. In memory, it would grow and shrink by more than is allowed below as it is thinned.
        .measured(1, &["--memory", "1M", "--spill", ".", "--replay-time", "100ms", "./app", "churns"])
        .run();
    let batches = Vec::from_iter(
        output.stdout.lines().map(|line| Vec::from_iter(line.split(' ').map(|word| word.parse::<u64>().unwrap()))),
    );
    if !Path::new("/proc/self/timers").exists() {
        skip("timers were not checked, since this kernel has no /proc/self/timers");
    }
    // Each batch has the resident kilobytes, which may grow a little, and then the numbers of descriptors and timers.
    let (third, last) = (&batches[2], &batches[9]);
    assert!(last[0] < third[0] + 500 && last[1..] == third[1..], "{batches:?}");
    assert_eq!(case.profile().at("visits", "MPI_Sendrecv").iter().sum::<f64>(), 600_000.0);
}

#[test]
fn popmeters_threads_disturb_neither_descriptors_nor_forks_nor_a_constructor() {
    let case = Case::new(MpiFamily::Mpich);
    case.build("robustness/endings.c", &[]).build_as(
        "whole.so",
        "robustness/endings.c",
        &["-shared", "-fPIC", "-DIN_CONSTRUCTOR"],
    );
    assert_eq!(case.measured(1, &["--snapshot", "1ms", "./app", "meddles"]).profile().summary["complete"], true);
    assert_eq!(case.measured(2, &["./app", "loads", "./whole.so"]).profile().at("visits", "MPI_Barrier"), [1.0; 2]);
}

#[test]
fn a_session_on_one_rank_does_not_hide_it_and_a_like_named_job_overwrites_nothing() {
    let case = Case::new(MpiFamily::Mpich);
    let other = [":", "-n", "1", "env", "WITH_SESSION=1", &build_output("popmeter"), "run", "./app"];
    assert_eq!(
        case.build("robustness/endings.c", &[]).measured(1, &["./app"]).args(&other).profile().number("/ranks"),
        2.0
    );
    let alone = format!("{} run -o twice --communicate off ./app", build_output("popmeter"));
    assert_eq!(
        case.command(&["sh", "-c", &format!("{alone} && {alone} && :")]).run().count_in_stderr("popmeter report"),
        2
    );
    assert_eq!(case.list("twice").len(), 2);
}
