//! The commands that compare runs: the text of `popmeter diff`, and file I/O in `popmeter scaling`.

use popmeter_cube::Cnode;
use popmeter_metrics::Metric;
use serde_json::Value;

use crate::support::{FixtureRun, ProfileDirectory};

/// The lines of a text, with single spaces between their words.
fn lines(text: &str) -> Vec<String> {
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[track_caller]
fn assert_has(text: &str, expected: &[&str]) {
    for &line in expected {
        assert!(lines(text).contains(&line.into()), "no {line:?} in\n{text}");
    }
}

/// The rows of the table of call paths.
fn call_paths(text: &str) -> Vec<String> {
    let rows = lines(text).into_iter().skip_while(|line| !line.contains("call path's own time")).skip(1);
    rows.take_while(|line| !line.is_empty()).collect()
}

#[test]
fn a_focus_narrows_every_table() {
    let directory = ProfileDirectory::with([("a", FixtureRun::new(1.0)), ("b", FixtureRun::new(2.0))]);
    let text = directory.run("diff --focus main/sol* a b");
    assert_has(
        &text,
        &[
            "Before: app, 2 ranks, 4 threads, in main/sol*, from \"a\"",
            "Runtime 7.00 s 14.0 s +7.00 s +100.0%",
            "Parallel Efficiency 0.536 0.536 +0.000",
            "Useful 3.75 s 7.50 s +3.75 s +100.0%",
            "! The computation in the focus is estimated from samples, so a small change in it may be chance.",
            "The file has all call paths, and not only the focus.",
        ],
    );
    assert_eq!(
        call_paths(&text),
        [
            "3.75 s 7.50 s +3.75 s main > solve > parallel",
            "2.50 s 5.00 s +2.50 s main > solve > MPI_Recv",
            "750 ms 1.50 s +750 ms main > solve > parallel > barrier"
        ]
    );
    assert_eq!(directory.columns("diff.cubex", &["inclusive"])[0], "-36");
    let start_up = directory.run("diff --focus MPI_Init a b");
    assert_eq!(call_paths(&start_up), ["1.00 s 2.00 s +1.00 s [start-up] > MPI_Init"]);
    assert!(!start_up.contains("estimated from samples"), "{start_up}");
}

#[test]
fn a_focus_may_have_another_name_in_each_run() {
    let renamed = FixtureRun::new(2.0).renamed("output", "print");
    let directory = ProfileDirectory::with([("a", FixtureRun::new(1.0)), ("b", renamed)]);
    assert!(directory.fails("diff --focus output a b").contains("the focus is not in \"b\""));
    assert!(directory.fails("diff -f output -f print -f slove a b").contains("the nearest names are \"solve\""));
    assert_eq!(directory.files(), ["a", "b"]);
    assert_has(&directory.run("diff -f output -f print a b"), &["Runtime 1.00 s 2.00 s +1.00 s +100.0%"]);
}

/// A run in which each master spends these seconds more in `output`, on POSIX calls if those are measured and on
/// MPI-IO.
fn writer(posix: Option<f64>, mpi: f64) -> FixtureRun {
    let mut run = FixtureRun::new(1.0);
    let through_mpi = ["time", "mpi", Metric::MpiIo.name()].map(|name| (name, mpi));
    let direct = posix.into_iter().flat_map(|posix| [("time", posix), (Metric::Io.name(), posix)]);
    for (name, seconds) in direct.chain(through_mpi) {
        run.add(name, 4, [seconds, 0.0, seconds, 0.0]);
    }
    let all = posix.unwrap_or(0.0) + mpi;
    for name in ["time", "omp_idle_threads"] {
        run.add(name, 4, [0.0, all, 0.0, all]);
    }
    for ideal in [Metric::IdealTime, Metric::IdealTimeOutsideRegions] {
        run.add(ideal.name(), 4, [all, 0.0, all, 0.0]);
    }
    run
}

#[test]
fn the_tree_has_the_factors_of_both_runs() {
    let directory = ProfileDirectory::with([("a", FixtureRun::new(1.0)), ("b", writer(Some(8.0), 0.0))]);
    let text = directory.run("diff a b");
    let tree = text.lines().skip(5).take_while(|line| !line.is_empty()).map(|line| line[2..32].trim_end());
    let expected = [
        "Parallel Efficiency",
        "|- Process Efficiency",
        "|  |- Load Balance",
        "|  `- Communication",
        "|     |- Serialisation",
        "|     `- Transfer",
        "|- File I/O",
        "`- Thread Efficiency",
        "   |- Serial Region",
        "   `- OpenMP Parallel",
    ];
    assert_eq!(Vec::from_iter(tree), expected);
    assert_has(&text, &["|- File I/O 1.000 0.500 -0.500"]);
}

#[test]
fn scaling_names_file_io_and_keeps_the_rows_of_pop() {
    let directory = ProfileDirectory::with([("a", writer(Some(7.0), 1.0)), ("b", writer(Some(24.0), 0.0))]);
    for model in ["standard", "multiplicative", "additive", "cube"] {
        let table: Value =
            serde_json::from_str(&directory.run(&format!("scaling --json --model {model} a b"))).unwrap();
        let rows = |key: &str| table[key].as_array().unwrap().clone();
        let value = |row: &Value| row["cells"][0]["value"].as_f64().unwrap();
        assert!(rows("rows").iter().all(|row| row["key"] != "io"));
        // The repeats spend 8 and 24 s on files, in runs of 16 and 32 s.
        let first = &table["losses"][0];
        assert_eq!(first["metric"], "io", "{model}");
        assert!((first["lost"].as_f64().unwrap() - 16.0).abs() < 1e-9, "{model}: {first}");
        let rows = rows("rows_io_apart");
        let factors =
            rows.iter().skip(5).take_while(|row| row["depth"] != 1).filter(|row| row["depth"] == 2).map(value);
        let parallel: f64 = if model == "additive" { factors.sum::<f64>() - 2.0 } else { factors.product() };
        assert!((parallel - 17.0 / 96.0).abs() < 1e-12, "{model}: {parallel}");
    }
    assert!(directory.run("scaling a b").contains("1. File I/O is 0.333 at 2x2: time goes into reading and writing"));
    let csv = directory.run("scaling --csv a b");
    let columns = csv.lines().next().unwrap();
    assert!(columns.contains(",io_apart_io,") && !columns.contains("io_apart_ipc"), "{columns}");
}

#[test]
fn file_io_is_one_figure_for_both_interfaces() {
    let directory = ProfileDirectory::with([
        ("a", writer(Some(1.0), 7.0)),
        ("b", writer(Some(3.0), 1.0)),
        ("c", writer(None, 1.0)),
    ]);
    let mpi = "MPI 1.25 s 1.25 s 0 s";
    let text = directory.run("diff a b");
    assert_has(&text, &[mpi, "File I/O 4.00 s 2.00 s -2.00 s -50.0%"]);
    // Each rank's two threads lose 8 of 16 s to files before, and 4 of 12 s after.
    assert_has(&text, &["|- File I/O 0.500 0.667 +0.167"]);
    assert!(!text.contains("alone"), "{text}");
    assert_has(
        &directory.run("diff a c"),
        &[mpi, "File I/O 4.00 s n/a", "File I/O through MPI alone 3.50 s 500 ms -3.00 s -85.7%"],
    );
}

/// A run in which two chains of callers end alike, and the second chain makes its last call from two places.
fn with_deep_calls(seconds: f64) -> FixtureRun {
    let mut run = FixtureRun::new(1.0);
    for (caller, calls) in [("fe::smooth<double>", 1), ("fe::scale<double>", 2)] {
        let mut parent = 3;
        for (depth, name) in
            [caller, "fe::update_interfaces", "fe::sum"].into_iter().chain(["reduce"].repeat(calls)).enumerate()
        {
            let region = popmeter_cube::Region { name: name.into(), ..run.anchor.regions[3].clone() };
            run.anchor.cnodes.push(Cnode { parent: Some(parent), region: run.anchor.regions.len(), site: None });
            run.anchor.regions.push(region);
            let cnode = run.anchor.cnodes.len() - 1;
            if depth < 3 {
                parent = cnode;
            } else {
                run.add("time", cnode, [seconds; 4]);
            }
        }
    }
    run
}

#[test]
fn rows_differ_at_any_width() {
    let directory = ProfileDirectory::with([("a", with_deep_calls(2.0)), ("b", with_deep_calls(1.0))]);
    let rows = |options: &str, columns: &str| {
        let output = directory.command(&format!("diff {options} a b")).env("COLUMNS", columns).output().unwrap();
        call_paths(&String::from_utf8(output.stdout).unwrap())
    };
    let expected = |[first, second]: [&str; 2]| {
        [format!("4.00 s 2.00 s -2.00 s {first}"), format!("2.00 s 1.00 s -1.00 s {second}")]
    };
    assert_eq!(rows("--no-output", "62"), expected(["... scale > ... > reduce", "... smooth > ... > reduce"]));
    assert_eq!(
        rows("--no-output", "100"),
        expected([
            "main > scale > update_interfaces > sum > reduce",
            "main > smooth > update_interfaces > sum > reduce"
        ])
    );
    assert_eq!(
        rows("--full-paths", "62"),
        expected([
            "main > fe::scale<double> > fe::update_interfaces > fe::sum > reduce",
            "main > fe::smooth<double> > fe::update_interfaces > fe::sum > reduce"
        ])
    );
}
