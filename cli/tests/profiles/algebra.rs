//! The report on the result of `mean`, `merge`, `cut` or `diff` has what stays true of the inputs, and no more.

use popmeter_pop::convention::{attribute, counter, setup};
use serde_json::{Value, json};

use crate::support::{FixtureRun, ProfileDirectory};

/// The keys of `report --json` that hold the times and the efficiencies.
const FIGURES: [&str; 7] = ["runtime", "time", "standard", "multiplicative", "additive", "cube", "ideal_runtime"];

#[track_caller]
fn assert_same(actual: &Value, expected: &Value, keys: &[&str]) {
    for &key in keys {
        assert!(!expected[key].is_null(), "{key}");
        assert_eq!(actual[key], expected[key], "{key}");
    }
}

#[test]
fn a_mean_reports_as_the_run_between() {
    let noted =
        FixtureRun::new(3.0).renamed("output", "print").with_attribute("popmeter.warning.000", "It was crowded.");
    let directory =
        ProfileDirectory::with([("a", FixtureRun::new(1.0)), ("b", noted), ("between", FixtureRun::new(2.0))]);
    assert_eq!(directory.run("mean a b"), "Wrote \"mean.cubex\": the mean of 2 profiles.\n");
    let mean = directory.report("mean.cubex");
    assert_same(
        &mean,
        &directory.report("between"),
        &[&FIGURES[..], &["machine", "mpi_call_paths", "replay"]].concat(),
    );
    assert_eq!(mean["standard"]["parallel"], 17.0 / 32.0);
    assert_eq!([&mean["over_time"], &mean["wait_states"][0]["worst"]], [&Value::Null, &json!([])]);
    assert_eq!(mean["wait_states"][0]["instances"], 5);
    assert_eq!(mean["warnings"], json!(["Of \"b\": It was crowded."]));
    assert_eq!(directory.run("report --pairs mean.cubex"), directory.run("report --pairs between"));
    let paths = directory.columns("-m comp mean.cubex", &["name", "exclusive"]);
    assert!(paths.contains(&"output|1".into()) && paths.contains(&"print|3".into()), "{paths:?}");
}

#[test]
fn a_mean_has_no_waits_unless_all_runs_have() {
    let directory = ProfileDirectory::with([("a", FixtureRun::new(1.0)), ("b", FixtureRun::new(3.0).without_replay())]);
    assert!(
        directory.ends_with(0, "mean a b")[1]
            .contains(r#"Left out 3 metrics that not every profile has: "mpi_latesender""#)
    );
    let mean = directory.report("mean.cubex");
    assert_eq!([&mean["wait_states"], &mean["replay"], &mean["standard"]["transfer"]], [&Value::Null; 3]);
    assert_eq!(mean["runtime"], 16.0);
}

#[test]
fn runs_on_other_ranks_or_with_gaps_give_no_efficiencies() {
    let mut elsewhere = FixtureRun::new(1.0);
    elsewhere.anchor.groups[1].rank = 2;
    let broken = FixtureRun::new(1.0).with_attribute(attribute::INCOMPLETE, "true");
    let directory = ProfileDirectory::with([("a", FixtureRun::new(1.0)), ("elsewhere", elsewhere), ("broken", broken)]);
    assert!(directory.ends_with(0, "mean a elsewhere")[1].contains("only the second has 2 locations"));
    directory.run("merge a elsewhere");
    directory.run("mean a broken");
    for file in ["mean.cubex", "merge.cubex", "mean_2.cubex"] {
        let report = directory.report(file);
        assert_eq!([&report["complete"], &report["standard"]["parallel"]], [&json!(false), &Value::Null], "{file}");
        assert_eq!(report["time"]["useful"], 17.0, "{file}");
    }
}

#[test]
fn a_merger_has_the_counters_of_all_and_the_times_of_the_replayed_run() {
    let counted =
        FixtureRun::new(3.0).without_replay().renamed("output", "print").with_counter(counter::INSTRUCTIONS, 300);
    let directory =
        ProfileDirectory::with([("a", counted), ("b", FixtureRun::new(1.0).with_counter(counter::CYCLES, 200))]);
    assert!(directory.run("merge a b").contains(r#"with the times of "b""#));
    let merged = directory.report("merge.cubex");
    assert_same(
        &merged,
        &directory.report("b"),
        &[&FIGURES[..], &["wait_states", "over_time", "replay", "machine"]].concat(),
    );
    assert_eq!(merged["ipc"], 1.5);
    assert!(merged["notes"].to_string().contains("Some counters are not from the same runs as the times"));
}

#[test]
fn a_new_root_reports_as_that_focus() {
    let directory = ProfileDirectory::with([("a", FixtureRun::new(1.0))]);
    for name in ["solve", "barrier", "MPI_Init"] {
        directory.run(&format!("cut --root {name} -o {name}.cubex a"));
        let cut = directory.report(&format!("{name}.cubex"));
        assert_same(&cut, &directory.report(&format!("--focus {name} a")), &FIGURES);
        assert_eq!([&cut["over_time"], &cut["machine"]], [&Value::Null; 2]);
    }
    let waits = &directory.report("solve.cubex")["wait_states"][0];
    assert_eq!([&waits["instances"], &waits["worst"][0]["path"]], [&Value::Null, &json!(["solve", "MPI_Recv"])]);
    assert_eq!(
        directory.columns("barrier.cubex", &["path", "exclusive"]),
        ["app|0", "app > parallel|0", "app > parallel > barrier|3"]
    );
}

#[test]
fn pruning_changes_no_figure_of_the_whole_run() {
    let directory = ProfileDirectory::with([("a", FixtureRun::new(1.0))]);
    directory.run("cut --prune app a");
    assert_eq!(
        directory.columns("cut.cubex", &["path", "exclusive"]),
        ["app|14", "app > [start-up]|4", "app > parallel|18"]
    );
    let profile = popmeter_pop::Profile::open(directory.join("cut.cubex")).unwrap();
    assert!(profile.anchor().attributes.contains_key(popmeter_pop::convention::attribute::PRUNED));
    assert_same(
        &directory.report("cut.cubex"),
        &directory.report("a"),
        &[&FIGURES[..], &["over_time", "machine"]].concat(),
    );
}

#[test]
fn a_result_says_that_it_has_libraries_only_if_all_its_inputs_do() {
    let new = FixtureRun::new(1.0).with_attribute(attribute::LIBRARIES, "true");
    let directory = ProfileDirectory::with([("new", new), ("old", FixtureRun::new(1.0))]);
    let lines = [
        ("mean new new", true),
        ("diff new new", true),
        ("cut --root solve new", true),
        ("diff new old", false),
        ("merge new old", false),
    ];
    for (number, (line, expected)) in lines.into_iter().enumerate() {
        directory.run(&format!("{line} -o {number}.cubex"));
        let profile = popmeter_pop::Profile::open(directory.join(&format!("{number}.cubex"))).unwrap();
        assert_eq!(profile.anchor().attributes.contains_key(attribute::LIBRARIES), expected, "{line}");
    }
}

#[test]
fn a_mean_keeps_the_part_of_the_set_up_that_all_runs_share() {
    let run = |start| FixtureRun::new(1.0).with_attribute(setup::COMMAND, "./app").with_attribute(setup::START, start);
    let directory = ProfileDirectory::with([("a", run("2026-01-01T00:00:00Z")), ("b", run("2026-01-02T00:00:00Z"))]);
    directory.run("mean a b");
    let profile = popmeter_pop::Profile::open(directory.join("mean.cubex")).unwrap();
    let value = |key| profile.anchor().attributes.get(key).map(String::as_str);
    assert_eq!([setup::COMMAND, setup::START].map(value), [Some("./app"), None]);
}

#[test]
fn which_ranks_ran_what_is_kept_where_all_agree() {
    let run = |ranks| FixtureRun::new(1.0).with_attribute(&format!("{}ocean", attribute::EXECUTABLE), ranks);
    let directory = ProfileDirectory::with([("a", run("0")), ("b", run("1"))]);
    for (line, file, expected) in [("mean a a", "mean.cubex", 1), ("mean a b", "mean_2.cubex", 0)] {
        directory.run(line);
        let profile = popmeter_pop::Profile::open(directory.join(file)).unwrap();
        let keys = profile.anchor().attributes.keys();
        assert_eq!(keys.filter(|key| key.starts_with(attribute::EXECUTABLE)).count(), expected, "{line}");
    }
}

#[test]
fn removing_takes_the_values_away() {
    let directory = ProfileDirectory::with([("a", FixtureRun::new(1.0))]);
    directory.run("cut --remove output a");
    assert_same(&directory.report("cut.cubex"), &directory.report("--focus solve a"), &FIGURES);
    assert!(directory.fails("cut --root barrier --remove solve a").contains("nothing is left"));
}

#[test]
fn a_diff_says_what_has_changed() {
    let directory =
        ProfileDirectory::with([("a", FixtureRun::new(1.0)), ("b", FixtureRun::new(1.0).renamed("output", "print"))]);
    let mut slower = FixtureRun::new(1.0);
    for (name, seconds) in [
        ("time", [2.0; 4]),
        ("mpi", [2.0, 0.0, 2.0, 0.0]),
        ("mpi_latesender", [2.0, 0.0, 0.0, 0.0]),
        ("omp_idle_threads", [0.0, 2.0, 0.0, 2.0]),
    ] {
        slower.add(name, 8, seconds);
    }
    let text = ProfileDirectory::with([("a", FixtureRun::new(1.0)), ("b", slower)]).run("diff a b");
    let lines: Vec<_> = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for expected in [
        "Runtime 8.00 s 10.0 s +2.00 s +25.0%",
        "Parallel Efficiency 0.531 0.425 -0.106",
        "Useful 4.25 s 4.25 s 0 s",
        "MPI 1.25 s 2.25 s +1.00 s +80.0%",
        "mpi_latesender 750 ms 1.25 s +500 ms +66.7%",
        "2.50 s 4.50 s +2.00 s main > solve > MPI_Recv",
    ] {
        assert!(lines.contains(&expected.into()), "no {expected:?} in\n{text}");
    }

    directory.run("diff --no-output a b");
    assert_eq!(directory.files(), ["a", "b"]);
    directory.run("diff a b");
    // The changes in output and print cancel out in main, but must not be folded away for that.
    assert_eq!(
        directory.columns("-t 1 diff.cubex", &["name", "inclusive"]),
        ["app|0", "main|0", "output|4", "print|-4"]
    );
    assert!(directory.fails("report diff.cubex").contains("difference"));
    assert!(directory.run("diff diff.cubex a").contains("does not hold the times of a run"));
}

#[test]
fn no_earlier_result_is_overwritten() {
    let directory = ProfileDirectory::with([("a", FixtureRun::new(1.0))]);
    for (name, rest) in [("cut", "-p solve a"), ("diff", "a a"), ("mean", "a a"), ("merge", "a a")] {
        let earlier = directory.join(&format!("{name}.cubex"));
        std::fs::write(&earlier, "earlier").unwrap();
        assert!(directory.fails(&format!("{name} -o {name}.cubex {rest}")).contains("it exists"));
        assert!(directory.fails(&format!("{name} -o no/where.cubex {rest}")).contains("its directory does not exist"));
        assert!(directory.run(&format!("{name} {rest}")).contains(&format!("Wrote \"{name}_2.cubex\"")));
        assert_eq!(std::fs::read(earlier).unwrap(), b"earlier");
    }
}
