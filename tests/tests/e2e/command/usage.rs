//! Checks `popmeter run`, `settings` and `report` as a user calls them, and bad input to them and to the library.

use popmeter_tests::{Case, MpiFamily, build_output, in_repository};

#[test]
fn the_library_reports_bad_settings_once_and_runs_on() {
    Case::on_both(|case| {
        let preload = format!("LD_PRELOAD={}", build_output("libpopmeter.so"));
        let job = case.build("robustness/transparency.c", &["-lm"]).bare(3, &["env", &preload, "./app", "plain"]);
        let job = job.env("POPMETER_SUMMARY", "perhaps").env("POPMETER_OUTPTU", "x").env("POPMETER_REPLAY", "0");
        let output = job
            .env("POPMETER_OUTPUT", "out\r")
            .env("POPMETER_CHECK_PATHS", "Yes")
            .env("POPMETER_MEMORY", "1.5 GB")
            .run();
        assert_eq!(
            [
                output.count_in_stderr("it takes on or off"),
                output.count_in_stderr("the nearest name is POPMETER_OUTPUT"),
                output.count_in_stderr("popmeter:")
            ],
            [1, 1, 3]
        );
        assert!(case.profile().has_note("Checked"));
    });
}

#[test]
fn run_refuses_bad_settings_and_otherwise_becomes_the_command() {
    let case = Case::new(MpiFamily::Mpich);
    let output = case.popmeter(&["run", "--memory", "lots", "echo", "started"]).env("POPMETER_SAMPEL", "1").attempt();
    assert_eq!((output.status, &*output.stdout), (Some(2), ""));
    assert_eq!(
        [output.count_in_stderr("a size such as"), output.count_in_stderr("the nearest name is POPMETER_SAMPLE")],
        [1, 1]
    );
    assert_eq!(case.popmeter(&["run", "./missing"]).attempt().status, Some(127));

    let script = "echo $LD_PRELOAD $POPMETER_SUMMARY \"$@\"; exit 5";
    let job = case.popmeter(&["run", "--summary=no", "sh", "-c", script, "sh", "--output", "--", "--help"]);
    let output = job.env("LD_PRELOAD", "libm.so.6").env("POPMETER_SUMMARY", "overridden").attempt();
    assert_eq!(
        (output.status, output.stdout),
        (Some(5), format!("{}:libm.so.6 no --output -- --help\n", build_output("libpopmeter.so")))
    );
}

#[test]
fn run_works_around_both_launchers_and_from_a_path_with_spaces() {
    Case::on_both(|case| {
        std::fs::create_dir(case.path("my tools")).unwrap();
        case.command(&["cp", &build_output("popmeter"), &build_output("libpopmeter.so"), "my tools"]).run();
        let words = [
            "my tools/popmeter",
            "run",
            "-o",
            "out",
            "--summary",
            "off",
            "--",
            &case.mpi.command("mpiexec"),
            "-n",
            "2",
            "./app",
            "plain",
        ];
        assert_eq!(case.build("robustness/transparency.c", &["-lm"]).command(&words).run().stderr, "");
        assert_eq!(case.profile().number("/ranks"), 2.0);
    });
}

#[test]
fn settings_and_the_manual_list_the_same_variables() {
    let listing = Case::new(MpiFamily::Mpich).popmeter(&["settings"]).run().stdout;
    let manual = std::fs::read_to_string(in_repository("docs/usage.md")).unwrap();
    let names = |text: &str, start: &str| -> Vec<String> {
        let name = |line: &str| Some(line.strip_prefix(start)?.split([' ', '`']).next()?.to_owned());
        text.lines().filter_map(name).collect()
    };
    assert_eq!(names(&listing, "POPMETER_"), names(&manual, "| `POPMETER_"));
    assert!(listing.contains("POPMETER_OUTPUT  (--output DIR)") && listing.contains("Default: 32MiB."));
}

#[test]
fn report_names_the_file_and_the_cause() {
    let case = Case::new(MpiFamily::Mpich);
    case.build("robustness/transparency.c", &["-lm"]).measured(1, &["./app", "plain"]).run();
    let whole = std::fs::read(case.path("out/profile.cubex")).unwrap();
    std::fs::write(case.path("cut.cubex"), &whole[..whole.len() / 2]).unwrap();
    std::fs::write(case.path("empty.cubex"), "").unwrap();
    case.command(&["tar", "cf", "other.tar", "app"]).run();
    for (path, cause) in [
        ("missing.cubex", "No such file"),
        ("cut.cubex", "cut short"),
        ("empty.cubex", "it is empty"),
        ("app", "not a Cube 4 profile"),
        ("other.tar", "without an anchor.xml"),
        ("out/summary.json", "looks like JSON"),
        (".", "There is a profile in \"./out\""),
    ] {
        let output = case.popmeter(&["report", path]).attempt();
        assert_eq!(
            (
                output.status,
                &*output.stdout,
                output.count_in_stderr(cause),
                output.count_in_stderr(&format!("report on \"{path}"))
            ),
            (Some(1), "", 1, 1)
        );
    }
    let output = case.popmeter(&["report", "--focus", "barier", "out"]).attempt();
    assert_eq!((output.status, output.count_in_stderr("the nearest names are \"barrier\"")), (Some(1), 1));
    let text = case.popmeter(&["report", "out/profile.cubex"]).run().stdout;
    assert!(text.contains("main > plain > barrier > MPI_Barrier (transparency.c:") && !text.contains('\x1b'));
}

#[test]
fn run_around_open_mpi_adds_to_the_users_own_preload_and_list_of_variables() {
    let case = Case::new(MpiFamily::OpenMpi);
    let around = |options: &[&str]| {
        let job = case.popmeter(&["run", "mpiexec.openmpi", "-n", "1"]).args(options).args(&["./app", "plain"]);
        assert_eq!(job.env("HOME", case.path("")).run().count_in_stderr("Parallel Efficiency"), 1);
    };
    case.build("robustness/transparency.c", &["-lm"]);
    around(&["-x", "LD_PRELOAD=libm.so.6"]);
    std::fs::create_dir(case.path(".openmpi")).unwrap();
    std::fs::write(case.path(".openmpi/mca-params.conf"), "# mine\r\nmca_base_env_list = HOME\r\n").unwrap();
    around(&[]);
}
