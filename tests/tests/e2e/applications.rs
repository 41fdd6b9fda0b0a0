//! Debian's own builds of real programs, untouched.

use popmeter_tests::{Case, Mpi};

const MELT: &str = "/usr/share/lammps/examples/melt/in.melt";

#[test]
fn lammps_gives_its_bare_results_and_its_mpi_time_is_under_verlet_run() {
    let case = Case::new(Mpi::OpenMpi);
    let command = ["lmp", "-in", MELT, "-log", "none"];
    let thermodynamics = |output: &str| -> Vec<String> {
        let table =
            output.lines().skip_while(|line| !line.contains("Step")).take_while(|line| !line.starts_with("Loop time"));
        table.map(str::to_owned).collect()
    };
    let bare = thermodynamics(&case.bare(2, &command).run().stdout);
    assert_eq!(bare.len(), 7);
    assert_eq!(thermodynamics(&case.measured(2, &["--check-paths", "on"]).args(&command).run().stdout), bare);

    let profile = case.profile();
    assert!(profile.has_note(": 0 differed") && !profile.paths.iter().any(|path| path.contains("[unknown")));
    let in_run = |metric| profile.select(metric, |path| path.contains("/LAMMPS_NS::Verlet::run/")).iter().sum::<f64>();
    assert!(in_run("mpi") > 0.0 && in_run("visits") > 0.8 * profile.total("visits"));
    assert_eq!(profile.total("bytes_sent"), profile.total("bytes_rcvd"));
    profile.assert_all_matched();
    assert!(profile.summary["computation"][0]["path"].to_string().contains("LAMMPS_NS::PairLJCut::compute"));
    assert_eq!(profile.anchor.topologies[0].coordinates.len(), 2);
    crate::readers::assert_pycubexr_agrees(&case, &case.path("out/profile.cubex"));
}

#[test]
fn hpcc_gives_its_bare_results() {
    let case = Case::new(Mpi::OpenMpi);
    let example = std::fs::read_to_string("/usr/share/doc/hpcc/examples/_hpccinf.txt").unwrap();
    std::fs::write(case.path("hpccinf.txt"), example.replace("2            Ps", "1            Ps")).unwrap();
    let results = || {
        let output = std::fs::read_to_string(case.path("hpccoutf.txt")).unwrap();
        std::fs::remove_file(case.path("hpccoutf.txt")).unwrap();
        let keys =
            ["Success=", "HPL_RnormI=", "HPL_Xnorm1=", "PTRANS_residual=", "MPIRandomAccess_Errors=", "MPIFFT_N="];
        output
            .lines()
            .filter(|line| keys.iter().any(|key| line.starts_with(key)))
            .map(str::to_owned)
            .collect::<Vec<_>>()
    };
    case.bare(2, &["hpcc"]).run();
    let bare = results();
    let profile = case.measured(2, &["--replay-time", "1min", "hpcc"]).profile();
    assert_eq!((results(), bare.len(), &*bare[0]), (bare.clone(), 6, "Success=1"));
    assert_eq!(profile.total("comms_send"), profile.total("comms_recv"));
    assert_eq!(profile.total("bytes_sent"), profile.total("bytes_rcvd"));
    profile.assert_all_matched();
}
