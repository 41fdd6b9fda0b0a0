//! Checks popmeter's Cube files with other people's readers, and its reader with other tools' files.
//!
//! A file whose rows are in the wrong order, or whose tar headers are faulty, would still satisfy popmeter's own
//! reader.

use std::path::PathBuf;

use popmeter_tests::{Case, MpiFamily, assert_pycubexr_agrees, in_repository, skip};

#[test]
fn pycubexr_and_tar_read_every_value_of_an_uneven_tree() {
    let case = Case::new(MpiFamily::OpenMpi);
    let profile = case.build("mpi/windows_and_files.c", &[]).measured(3, &["./app"]).profile();
    assert!(profile.paths.iter().any(|path| path.matches('/').count() >= 3));
    assert_pycubexr_agrees(&case, &case.path("out/profile.cubex"), &[]);
    let members = case.command(&["tar", "tf", "out/profile.cubex"]).run().stdout;
    // Each stored metric has an index and a data member, and those come first.
    let stored: std::collections::BTreeSet<_> = profile.rows.keys().map(|(metric, _)| metric).collect();
    assert_eq!(
        members.lines().skip(2 * stored.len()).collect::<Vec<_>>(),
        ["popmeter.slices.csv", "popmeter.pairs.csv", "popmeter.replay.json", "popmeter.lines.json", "anchor.xml"]
    );
}

/// The sample files were written by Score-P and Scalasca, and are not part of the repository.
#[test]
fn other_tools_files_read_as_pycubexr_reads_them() {
    let data = PathBuf::from(in_repository("../shared/data"));
    if !data.is_dir() {
        skip(&format!("there are no sample files of other tools in {data:?}"));
        return;
    }
    let case = Case::new(MpiFamily::OpenMpi);
    for name in ["bt-mz_2x4", "kripke_8", "serial_call_tree", "scalasca_scout", "scalasca_trace"] {
        assert_pycubexr_agrees(
            &case,
            &data.join(format!("{name}.cubex")),
            &["time", "visits", "mpi_latesender", "bytes_sent"],
        );
    }
}
