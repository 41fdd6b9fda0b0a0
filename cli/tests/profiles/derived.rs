//! Metrics that `popmeter tree` derives by a formula.

use crate::support::{FixtureRun, ProfileDirectory};

/// A run with 2 visits of `output`, 6 of `parallel` and 10 of `MPI_Recv`.
fn directory() -> ProfileDirectory {
    let run = FixtureRun::new(1.0).with_count("visits", 4, 1).with_count("visits", 6, 3);
    ProfileDirectory::with([("a", run.with_count("cache-misses", 6, 30).with_count("popmeter_page_faults", 0, 8))])
}

#[test]
fn a_ratio_is_one_of_sums() {
    let expected = "\
app, 4 locations: comp / visits, 944 ms overall
The formula is applied to sums over all threads.

  inclusive  call path
     944 ms  app  [+2]
     944 ms  `- main
     1.00 s     |- output
     938 ms     `- solve
     2.50 s        |- parallel  [+1]
        0 s        `- MPI_Recv

  Folded 3 call paths below 1% of each metric's total; --threshold 0 shows all.
";
    let output = directory().command("tree --metrics").args(["comp / visits", "a"]).output().unwrap();
    assert_eq!(String::from_utf8(output.stdout).unwrap(), expected);
}

#[test]
fn every_view_evaluates_the_formula_on_its_own_sums() {
    let directory = directory();
    let values = |arguments| directory.columns(arguments, &["name", "inclusive", "exclusive"]);
    assert_eq!(
        values("--metrics comp/visits --focus solve a")[2..],
        ["solve|0.9375|", "parallel|2.5|2.5", "barrier||", "MPI_Recv|0|0"]
    );
    assert_eq!(values("-m comp/visits -f solve --depth 2 a")[2], "solve|0.9375|0.9375");
    assert_eq!(
        values("--metrics comp/visits --flat -t 20 a"),
        ["parallel|2.5|2.5", "MPI_Recv|0|0", "[other regions]||1"]
    );
    assert_eq!(
        values("--metrics comp/visits --system -f solve a")[..4],
        ["host|0.9375|", "MPI Rank 0|0.625|", "Master thread|0.375|0.375", "OMP thread 1||"]
    );
    assert_eq!(values("-m cache-misses/(time-mpi-5) a")[0], "app|2.5|0");
    assert_eq!(directory.columns("-m visits/TIME a", &["metric", "unit", "inclusive"])[0], "visits/TIME|1/sec|0.5");
    let text = directory.run("tree -m comp/visits -t 0 a");
    assert!(
        text.contains("n/a  `- [start-up]") && text.ends_with("n/a: the formula divides by zero there.\n"),
        "{text}"
    );
}

#[test]
fn the_list_of_metrics_takes_the_profile_on_either_side() {
    let directory = directory();
    let list = directory.run("tree --metrics a");
    assert!(list.contains("|- comp  (comp)"), "{list}");
    assert_eq!([directory.run("tree a --metrics"), directory.run("tree --metrics -i a")], [list.clone(), list]);
    directory.ends_with(2, "tree --metrics");
    assert!(directory.ends_with(2, "tree --metrics --flat a")[1].contains("give both a formula and a profile"));
}

#[test]
fn a_formula_without_meaning_is_refused() {
    let directory = directory();
    for (status, formula, expected) in [
        (1, "comp/vists", r#"no metric named "vists"; the nearest names are "visits""#),
        (1, "cache-mises", r#"no metric named "cache-mises"; the nearest names are "cache-misses""#),
        (2, "comp//visits", r#"makes no sense from "/visits" on, so it cannot be evaluated. Join metric names"#),
        (2, "comp+visits", r#"adds or subtracts a value in "sec" and a plain number"#),
        (1, "popmeter_page_faults/time", "so a function has no value for it. Give --system"),
    ] {
        let [_, message] = directory.ends_with(status, &format!("tree --metrics {formula} a"));
        assert!(message.contains(expected), "{message}");
    }
    assert_eq!(directory.columns("-m time/popmeter_page_faults --system a", &["inclusive"])[0], "2.25");
}
