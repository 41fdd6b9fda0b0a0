//! Checks that sanitizers, valgrind, other preloaded libraries, and the program's own allocator and unwinder work as they
//! do without popmeter.

use popmeter_tests::{Case, MpiFamily, assert_near, build_output};

/// Runs a scenario of `checked.c` under a tool, and requires its verdict, popmeter's one message and no result.
#[track_caller]
fn assert_verdict(case: &Case, words: &[&str], verdict: Option<&str>) {
    let output = case.same_as_bare(words);
    assert_eq!(output.status == Some(0), verdict.is_none());
    assert!(verdict.is_none_or(|verdict| output.stderr.contains(verdict)));
    assert_eq!((output.count_in_stderr("so nothing is measured"), case.path("out").exists()), (1, false));
}

#[test]
fn sanitizers_give_their_own_verdicts() {
    let case = Case::new(MpiFamily::Mpich);
    let address = ("overflows", "heap-buffer-overflow");
    for (compiler, flags, (scenario, verdict)) in [
        ("gcc", &["-fsanitize=address"][..], address),
        ("gcc", &["-fsanitize=address", "-static-libasan"], address),
        ("gcc", &["-fsanitize=thread"], ("races", "data race")),
        ("gcc", &["-fsanitize=thread", "-static-libtsan"], ("races", "data race")),
        ("clang", &["-fsanitize=address"], address),
    ] {
        case.compile(compiler, "app", "robustness/checked.c", &[&["-fopenmp"], flags].concat());
        // These versions of the sanitizers do not start with all the layouts that a newer kernel can choose.
        assert_verdict(&case, &["setarch", "-R", "./app", "is_clean"], None);
        assert_verdict(&case, &["setarch", "-R", "./app", scenario], Some(verdict));
    }
}

#[test]
fn valgrind_gives_its_own_verdicts() {
    let case = Case::new(MpiFamily::Mpich);
    case.compile("gcc", "app", "robustness/checked.c", &["-fopenmp"]);
    let valgrind = ["valgrind", "-q", "--error-exitcode=9", "--leak-check=full", "./app"];
    assert_verdict(&case, &[&valgrind[..], &["is_clean"]].concat(), None);
    assert_verdict(&case, &[&valgrind[..], &["overflows"]].concat(), Some("Invalid write of size 1"));
}

#[test]
fn a_rank_under_a_sanitizer_steps_aside_and_the_others_do_not_wait_for_it() {
    Case::on_both(|case| {
        let flags = ["-fopenmp", "-DWITH_MPI"];
        case.build("robustness/checked.c", &flags);
        case.build_as("checked", "robustness/checked.c", &[&flags[..], &["-fsanitize=address"]].concat());
        let other = [":", "-n", "1", &build_output("popmeter"), "run", "-o", "out", "./app"];
        let job = case.measured(1, &["setarch", "-R", "./checked"]).args(&other);
        let output = job.env("ASAN_OPTIONS", "detect_leaks=0").run();
        assert_eq!(output.count_in_stderr("runs under AddressSanitizer"), 1);
        assert_eq!((output.count_in_stderr("without passing"), &*output.stdout), (0, "0\n0\n"));
        assert!(case.merged_profile().has_note("no measurement from 1 rank (0)"));
    });
}

/// libfaketime replaces `stat` and the clocks, and cannot serve calls after its destructor.
#[test]
fn libfaketime_neither_breaks_the_exit_nor_changes_the_measured_time() {
    let case = Case::new(MpiFamily::Mpich);
    case.compile("gcc", "app", "robustness/departures.c", &["-fopenmp"]);
    let (ours, theirs) = (build_output("libpopmeter.so"), "/usr/lib/x86_64-linux-gnu/faketime/libfaketime.so.1");
    for preload in [format!("LD_PRELOAD={ours}:{theirs}"), format!("LD_PRELOAD={theirs}:{ours}")] {
        // The program's time passes twice as fast, so its sleep of 0.7 s takes half of that.
        let job = case.preloaded(&["env", &preload, "FAKETIME=+1d x2", "./app", "long_run"]);
        assert_near(job.profile().number("/runtime"), 0.35, 0.1);
    }
}

#[test]
fn samples_do_not_call_an_mmap_that_is_being_patched() {
    let case = Case::new(MpiFamily::Mpich);
    case.compile("gcc", "app", "robustness/patched_mmap.c", &["-fopenmp"]);
    assert_eq!(case.same_as_bare(&["./app"]).stdout, "done\n");
    assert!(case.profile().select("popmeter_samples", |path| path.contains("descend"))[0] > 20.0);
}

#[test]
fn popmeter_does_not_call_an_allocator_that_may_hold_its_lock() {
    let case = Case::new(MpiFamily::Mpich);
    case.compile("gcc", "app", "robustness/locked_allocator.c", &["-finstrument-functions", "-fno-builtin"]);
    assert_eq!(case.same_as_bare(&["./app"]).stdout, "1\n");
    assert!(case.profile().at("visits", "count")[1] > 0.0);
}

#[test]
fn a_large_team_in_a_librarys_constructor_never_waits_for_the_loader() {
    let case = Case::new(MpiFamily::Mpich);
    case.compile("gcc", "app", "loading/loader.c", &[]);
    case.compile(
        "gcc",
        "team.so",
        "robustness/locked_allocator.c",
        &["-fopenmp", "-shared", "-fPIC", "-DIN_CONSTRUCTOR"],
    );
    assert_eq!(case.same_as_bare(&["./app", "local", "./team.so", "report"]).stdout, "9600\n");
    assert_eq!(case.profile().select("visits", |path| path.contains("!$omp critical")), [300.0; 32]);
}

/// The program throws with LLVM's unwinder, whose data structures popmeter's own copy of libgcc's cannot read.
#[test]
fn an_exception_from_another_unwinder_passes_through_a_wrapper() {
    let case = Case::new(MpiFamily::OpenMpi);
    case.build("languages/classes.cpp", &["-Wl,--no-as-needed", "-l:libunwind.so.1"]);
    let profile = case.measured(2, &["./app"]).profile();
    assert!(profile.at("mpi", "fail/MPI_Send").iter().all(|&seconds| seconds < 0.1) && !profile.has_note("jump"));
}
