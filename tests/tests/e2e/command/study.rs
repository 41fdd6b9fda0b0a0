//! Runs `popmeter study` and `popmeter doctor` with real launchers and MPI libraries.

use popmeter_tests::{Case, MpiFamily};
use serde_json::Value;

#[test]
fn a_study_measures_each_size_under_both_mpis() {
    Case::on_both(|case| {
        case.build("../../examples/halo.c", &[]);
        let launcher = case.mpi.command("mpiexec");
        let output =
            case.popmeter(&["study", "-o", "out", "-n", "1,2", "-t", "1", "--json", &launcher, "./app", "40"]).run();
        let table: Value = serde_json::from_str(&output.stdout).unwrap();
        let row = |key: &str| table["rows"].as_array().unwrap().iter().find(|row| row["key"] == key).unwrap();
        for (column, file) in ["out/1x1.cubex", "out/2x1.cubex"].into_iter().enumerate() {
            let report: Value = serde_json::from_str(&case.popmeter(&["report", "--json", file]).run().stdout).unwrap();
            assert_eq!(report["locations"], column + 1);
            assert_eq!(row("runtime")["cells"][column]["value"], report["runtime"]);
            assert_eq!(row("transfer")["cells"][column]["value"].as_f64().unwrap(), report["standard"]["transfer"]);
        }
        let family = match case.mpi {
            MpiFamily::OpenMpi => "of Open MPI",
            MpiFamily::Mpich if case.command(&["ldd", "./app"]).run().stdout.contains("libmpi_abi") => {
                "of the MPI 5 standard ABI"
            }
            MpiFamily::Mpich => "of the MPICH family",
        };
        assert!(case.popmeter(&["doctor", "./app"]).run().stdout.contains(family));
    });
}
