//! Checks where results go, what happens if they cannot be written, and what a profile says of hosts and topologies.

use popmeter_tests::{Case, CheckedProfile, MpiFamily, assert_pycubexr_agrees, build_output, in_repository};

/// Makes a case in which `./app` is `transparency.c`.
fn built(mpi: MpiFamily) -> Case {
    let case = Case::new(mpi);
    case.build("robustness/transparency.c", &["-lm"]);
    case
}

/// The program changes its working directory during the run.
#[test]
fn the_default_directory_is_fixed_at_the_start_and_no_result_is_overwritten() {
    let case = built(MpiFamily::Mpich);
    let run = |options: &[&str]| {
        case.bare(2, &[&build_output("popmeter"), "run"]).args(options).args(&["./app", "changes_directory"]).run()
    };
    let output = run(&[]);
    let [_, directory] = &case.list("")[..] else { panic!("{:?}", case.list("")) };
    assert!(directory.starts_with("popmeter_app_2x1_20") && output.count_in_stderr(directory) == 1);

    run(&["-o", "deep/er"]);
    let first = std::fs::read(case.path("deep/er/profile.cubex")).unwrap();
    run(&["-o", "deep/er"]);
    assert!(first == std::fs::read(case.path("deep/er/profile.cubex")).unwrap());
    assert_eq!(CheckedProfile::read(&case.path(&format!("deep/er/{}", case.list("deep/er")[0]))).number("/ranks"), 2.0);
}

#[test]
fn an_output_that_cannot_be_written_costs_only_the_files() {
    Case::on_both(|case| {
        let output = case
            .build("robustness/transparency.c", &["-lm"])
            .bare(2, &[&build_output("popmeter"), "run", "-o", "app/out", "./app", "plain"])
            .run();
        assert_eq!(
            [
                output.count_in_stderr("cannot write to"),
                output.count_in_stderr("Parallel Efficiency"),
                output.count_in_stderr("No files were written")
            ],
            [1; 3]
        );
        assert!(output.stderr.starts_with("popmeter: cannot write to"));

        let output = case.measured(2, &["./app", "limits_file_size"]).run();
        assert_eq!(
            [
                output.count_in_stderr("Parallel Efficiency"),
                output.count_in_stderr("File too large"),
                case.list("out").len()
            ],
            [1, 1, 0]
        );
    });
}

/// The program's name has XML's special characters, a terminal escape sequence, a byte that is not UTF-8 and a newline.
#[test]
fn odd_names_stay_text_in_every_output() {
    use std::os::unix::ffi::OsStrExt;
    let case = built(MpiFamily::Mpich);
    let name = std::ffi::OsStr::from_bytes(b"./a <&\"',\x1b[2J\xff\n");
    std::fs::rename(case.path("app"), case.path("").join(name)).unwrap();
    let output =
        case.popmeter(&["run", "-o", "out"]).args(&[name, "plain".as_ref()]).env("LC_ALL", "de_DE.UTF-8").run();
    let expected = "a <&\"',\u{fffd}[2J\u{fffd}\u{fffd}";
    assert_eq!((output.count_in_stderr(expected), output.count_in_stderr("\x1b")), (1, 0));
    assert_eq!(case.profile().summary["program"], expected);
    assert_pycubexr_agrees(&case, &case.path("out/profile.cubex"), &[]);
}

#[test]
fn cartesian_communicators_become_topologies() {
    Case::on_both(|case| {
        let anchor =
            case.build("robustness/transparency.c", &["-lm"]).measured(5, &["./app", "grids"]).profile().anchor;
        let coordinates: Vec<_> = anchor.topologies.iter().map(|topology| topology.coordinates.clone()).collect();
        let grid = vec![(0, vec![0, 0]), (1, vec![0, 1]), (2, vec![1, 0]), (3, vec![1, 1])];
        assert_eq!(coordinates, [grid, vec![(0, vec![0]), (1, vec![1])], vec![(2, vec![0]), (3, vec![1])]]);
        assert_eq!(
            anchor.topologies[0].dimensions.iter().map(|dimension| dimension.periodic).collect::<Vec<_>>(),
            [true, false]
        );
        assert_eq!(anchor.system[1].name, case.command(&["uname", "-n"]).run().stdout.trim());
    });
}

/// Open MPI passes on to other hosts only the variables that it is told to, so `popmeter run` must add the preload and
/// its settings to whichever list the user gives.
#[test]
fn run_around_open_mpi_reaches_other_hosts() {
    let case = built(MpiFamily::OpenMpi);
    let shell = in_repository("tests/tools/remote_shell");
    let ranks = "-n 1 --host alpha ./app plain : -n 1 --host beta ./app plain";
    let checks = "test \"$POPMETER_CHECK_PATHS$MINE\" = on1 && exec ./app plain";
    let variants: [(&[&str], Vec<&str>); 3] = [
        (&[], ranks.split(' ').collect()),
        (&["-x", "MINE"], vec!["--host", "alpha,beta", "sh", "-c", checks]),
        (&["--mca", "mca_base_env_list", "MINE"], vec!["--host", "alpha,beta", "sh", "-c", checks]),
    ];
    for (options, ranks) in variants {
        std::fs::remove_dir_all(case.path("out")).ok();
        let job =
            case.popmeter(&["run", "-o", "out", "--check-paths", "on", "mpiexec.openmpi"]).args(options).args(&ranks);
        // Both "hosts" are this one, so all traffic stays on the loopback interface.
        let local = [
            ("btl", "self,tcp"),
            ("btl_tcp_if_include", "lo"),
            ("oob_tcp_if_include", "lo"),
            ("if_base_do_not_resolve", "1"),
            ("rtc", "^hwloc"),
        ];
        let job = local.iter().fold(job, |job, (name, value)| job.env(&format!("OMPI_MCA_{name}"), value));
        let profile = job.env("OMPI_MCA_plm_rsh_agent", &shell).env("MINE", "1").profile();
        assert_eq!(profile.at("visits", "MPI_Barrier"), [1.0; 2]);
        assert!(case.path("alpha").is_dir() && case.path("beta").is_dir(), "the remote shell was used");
    }
}
