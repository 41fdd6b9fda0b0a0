//! A cut, a mean or a focus must not lead to advice that the original runs would not get.

use popmeter_metrics::Metric;
use popmeter_pop::convention::attribute;
use serde_json::{Value, json};

use crate::support::{FixtureRun, ProfileDirectory};

/// A run in which rank 1's master waits for a core for 9% of the measured window.
fn crowded() -> FixtureRun {
    let mut run = FixtureRun::new(1.0);
    run.add(Metric::CoreWait.name(), 0, [0.0, 0.0, 0.72, 0.0]);
    run
}

/// The report's finding of this pattern, or null.
fn finding<'a>(report: &'a Value, pattern: &str) -> &'a Value {
    report["findings"].as_array().unwrap().iter().find(|finding| finding["pattern"] == pattern).unwrap_or(&Value::Null)
}

#[test]
fn interference_outlives_a_cut_and_a_mean() {
    let mut calm = FixtureRun::new(1.0);
    calm.add(Metric::CoreWait.name(), 0, [0.0; 4]);
    let directory = ProfileDirectory::with([("a", crowded()), ("calm", calm)]);
    for (line, about) in [
        ("cut --root solve a -o 1", "Of the whole run"),
        ("cut --remove MPI_Recv 1 -o 2", "Of the whole run"),
        ("mean a calm -o 3", "Of one of its runs"),
    ] {
        directory.run(line);
        let report = directory.report(&line[line.len() - 1..]);
        let expected = format!("{about}: A thread of rank 1 had no core for 9.0% of the run");
        assert!(report["warnings"][0].as_str().unwrap().starts_with(&expected), "{line}");
        let found = finding(&report, "interference");
        assert_eq!([&found["ranks"], &found["saving"], &report["healthy"]], [&json!([1]), &Value::Null, &json!(false)]);
    }
}

#[test]
fn what_is_counted_for_the_whole_run_is_not_charged_to_a_part() {
    let directory = ProfileDirectory::with([("a", crowded())]);
    for (options, saving) in [
        ("a", json!(0.72)),
        ("--ranks 1 a", json!(0.72)),
        ("--focus solve a", Value::Null),
        ("--to 50% a", Value::Null),
    ] {
        assert_eq!(finding(&directory.report(options), "interference").get("saving"), Some(&saving), "{options}");
    }
    assert!(directory.fails("tree -m popmeter_core_wait --focus solve a").contains("only for the whole run"));
    let lists = |options| directory.columns(options, &["metric"]).contains(&Metric::CoreWait.name().into());
    assert_eq!(["--metrics a", "--metrics -f app a", "--metrics -f solve a"].map(lists), [true, true, false]);
}

#[test]
fn a_cut_is_judged_as_that_focus() {
    let run = |paradigm: &str| {
        let mut run = FixtureRun::new(1.0).with_count(Metric::Samples.name(), 6, 2);
        run.anchor.regions[5].paradigm = paradigm.into();
        run
    };
    let directory = ProfileDirectory::with([("sampled", run("sampling")), ("marked", run("user"))]);
    for (name, healthy) in [("sampled", Value::Null), ("marked", json!(false))] {
        // Without the MPI call, all that is lost is imbalance, which a few samples cannot tell from chance.
        directory.run(&format!("cut --root solve --remove MPI_Recv -o {name}.cubex {name}"));
        for options in [format!("{name}.cubex"), format!("--focus solve --exclude MPI_Recv {name}")] {
            let report = directory.report(&options);
            assert_eq!(report["healthy"], healthy, "{name}");
        }
    }
    let [text, said] = directory.ends_with(3, "report --require findings==0 sampled.cubex");
    assert!(text.contains("A rank's time in the focus") && text.contains("The focus holds 4 samples"), "{text}");
    assert!(said.contains("findings is not available, as too little was measured"), "{said}");
    assert!(directory.fails("report --from 1s marked.cubex").contains("a cut or a mean has no time slices"));
}

#[test]
fn a_cut_beside_a_whole_run_gets_a_warning() {
    let directory = ProfileDirectory::with([("a", FixtureRun::new(1.0))]);
    directory.run("cut --root solve a");
    for command in ["diff", "scaling", "mean", "merge"] {
        let warns = |rest| directory.ends_with(0, &format!("{command} {rest}")).concat().contains("is a cut and");
        assert_eq!(["a cut.cubex", "a a", "cut.cubex cut.cubex"].map(warns), [true, false, false], "{command}");
    }
}

/// A run in which the rank `busiest` computes for 10 s, and the other for 4 s before it waits.
fn imbalanced(busiest: usize) -> FixtureRun {
    let mut run = FixtureRun::new(0.0).with_attribute(attribute::LONGEST_UNKNOWN, "true");
    let on_masters =
        |busy: f64, other: f64| if busiest == 0 { [busy, 0.0, other, 0.0] } else { [other, 0.0, busy, 0.0] };
    for metric in [Metric::Time, Metric::Computation, Metric::IdealTime] {
        run.add(metric.name(), 5, on_masters(10.0, 4.0));
    }
    for metric in [Metric::Time, Metric::Mpi, Metric::LateSender, Metric::IdealTime] {
        run.add(metric.name(), 8, on_masters(0.0, 6.0));
    }
    run
}

#[test]
fn imbalance_that_moves_is_no_serialisation_in_the_mean() {
    let directory = ProfileDirectory::with([("a", imbalanced(0)), ("b", imbalanced(1))]);
    for line in ["mean a b -o 1", "mean 1 1 -o 2", "merge 1 -o 3"] {
        directory.run(line);
        let report = directory.report(&line[line.len() - 1..]);
        let found = finding(&report, "load_imbalance");
        assert_eq!(
            [&found["value"], &found["saving"], &found["ranks"]],
            [&json!(0.7), &json!(3.0), &json!([])],
            "{line}"
        );
        assert!(finding(&report, "serialisation").is_null(), "{line}");
    }
    let cure = finding(&directory.report("--focus solve 1"), "serialisation")["cure"].to_string();
    assert!(cure.contains("may also be load imbalance"), "{cure}");
}
