//! Measures Debian's own builds of LAMMPS and of the HPC Challenge benchmark, without changing them.

use popmeter_tests::{Case, MpiFamily, assert_pycubexr_agrees};

/// The input of LAMMPS's melt example.
const MELT: &str = "/usr/share/lammps/examples/melt/in.melt";

#[test]
fn lammps_gives_its_bare_results_and_its_mpi_time_is_under_verlet_run() {
    let case = Case::new(MpiFamily::OpenMpi);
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
    assert_pycubexr_agrees(&case, &case.path("out/profile.cubex"), &[]);
}

#[test]
fn lammps_on_one_rank_gets_no_finding_on_its_code() {
    let case = Case::new(MpiFamily::OpenMpi);
    let profile = case.measured(1, &["lmp", "-in", MELT, "-log", "none", "-screen", "none"]).profile();
    let findings = profile.summary["findings"].as_array().unwrap();
    assert!(findings.iter().all(|finding| finding["aspect"] == "machine"), "{findings:?}");
}

/// The lines of hpcc's summary that are the same in every bare run. `HPL_RnormI` is not among them: that residual is
/// pure rounding error, and on some machines it differs from run to run. HPL's own verdict on it stands in its place.
const HPCC_INVARIANTS: [&str; 10] = [
    "Success=",
    "HPL_Anorm1=",
    "HPL_AnormI=",
    "HPL_Xnorm1=",
    "HPL_XnormI=",
    "HPL_BnormI=",
    "PTRANS_residual=",
    "MPIRandomAccess_LCG_Errors=",
    "MPIRandomAccess_Errors=",
    "MPIFFT_N=",
];

/// Requires that the last run of hpcc has passed its own checks, and returns its invariant results.
fn take_hpcc_results(case: &Case) -> Vec<String> {
    let output = std::fs::read_to_string(case.path("hpccoutf.txt")).unwrap();
    // The next run would append to this file.
    std::fs::remove_file(case.path("hpccoutf.txt")).unwrap();
    let hpl_verdicts: Vec<_> = output.lines().filter(|line| line.starts_with("||Ax-b||")).collect();
    assert!(hpl_verdicts.len() == 1 && hpl_verdicts[0].ends_with("PASSED"), "{hpl_verdicts:?}");
    assert!(output.contains("\nSuccess=1\n") && !output.contains("FAILED"), "{output}");
    let is_invariant = |line: &&str| HPCC_INVARIANTS.iter().any(|key| line.starts_with(key));
    let results: Vec<_> = output.lines().filter(is_invariant).map(str::to_owned).collect();
    assert_eq!(results.len(), HPCC_INVARIANTS.len(), "{results:?}");
    results
}

#[test]
fn hpcc_gives_its_bare_results() {
    let case = Case::new(MpiFamily::OpenMpi);
    let example = std::fs::read_to_string("/usr/share/doc/hpcc/examples/_hpccinf.txt").unwrap();
    std::fs::write(case.path("hpccinf.txt"), example.replace("2            Ps", "1            Ps")).unwrap();
    case.bare(2, &["hpcc"]).run();
    let bare = take_hpcc_results(&case);
    let profile = case.measured(2, &["--replay-time", "1min", "hpcc"]).profile();
    assert_eq!(take_hpcc_results(&case), bare);
    assert_eq!(profile.total("comms_send"), profile.total("comms_recv"));
    assert_eq!(profile.total("bytes_sent"), profile.total("bytes_rcvd"));
    profile.assert_all_matched();
}
