//! Checks that a node's energy reaches the report, with a planted directory in place of the kernel's.

use popmeter_tests::{Case, MpiFamily, build_output, skip};

#[test]
fn a_node_counts_once_however_many_ranks_it_has() {
    let case = Case::new(MpiFamily::Mpich);
    if case.command(&["unshare", "-rm", "true"]).attempt().status != Some(0) {
        return skip("this system allows no mount namespace");
    }
    case.build("computation/uses_energy.c", &[]);
    // Without the hidden devices, a real node's RAPL would be read through perf.
    let script = format!(
        "mount -t tmpfs none /sys/class && mount -t tmpfs none /sys/bus && mkdir -p /sys/class/powercap/intel-rapl:0 && \
         (cd /sys/class/powercap/intel-rapl:0 && echo package-0 >name && echo 99000000000 >energy_uj && \
         echo 100000000000 >max_energy_range_uj) && mpiexec.mpich -n 2 {} run --output out ./app",
        build_output("popmeter")
    );
    let output = case.command(&["unshare", "-rm", "sh", "-c", &script]).run();
    assert!(output.stderr.contains("Energy: 1.50 kJ"));
    let summary = case.profile().summary;
    assert_eq!((summary["energy"]["joules"].as_f64(), summary["memory_traffic"].is_null()), (Some(1500.0), true));
    assert!(summary["unchecked"].as_array().unwrap().iter().any(|it| it["check"] == "Memory traffic"));
    assert!(case.report(&["--ranks", "1"])["energy"].is_null());
}
