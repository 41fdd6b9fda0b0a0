//! Checks the source lines, loops, libraries and kinds of instruction that samples are given, and the findings from those.

use popmeter_tests::{Case, MpiFamily, assert_near};
use serde_json::{Value, json};

const SOURCE: &str = "computation/loops.c";

/// Builds `loops.c` with `flags`, runs a scenario, and returns the summary. It samples as often as the kernel can.
fn summary(case: &Case, flags: &[&str], ranks: u32, scenario: [&str; 2]) -> Value {
    case.build(SOURCE, &[flags, &["-fopenmp", "-lm"]].concat());
    case.measured(ranks, &["--sample", "1000", "./app"]).args(&scenario).profile().summary
}

/// The number of the line that has this mark.
fn line(mark: &str) -> usize {
    let source = std::fs::read_to_string(Case::source(SOURCE)).unwrap();
    source.lines().position(|line| line.contains(&format!("/* {mark}! */"))).unwrap() + 1
}

/// The entry of a list whose `key` has this value.
#[track_caller]
fn entry(list: &Value, key: &str, value: impl Into<Value>) -> Value {
    let value = value.into();
    list.as_array()
        .unwrap()
        .iter()
        .find(|entry| entry[key] == value)
        .unwrap_or_else(|| panic!("no {value} in {list}"))
        .clone()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn planted_loops_get_their_lines_and_their_mix() {
    let case = Case::new(MpiFamily::Mpich);
    let summary = summary(&case, &[], 1, ["kinds", "600"]);
    let mut kinds =
        vec![("scalar", "scalar"), ("vector_128", "vector_128"), ("division", "division"), ("chase", "memory")];
    let bits = summary["setup"]["vector_bits"].as_u64().filter(|_| !Case::is_arm()).unwrap_or(128);
    kinds.extend([("vector_256", "vector_256"), ("vector_512", "vector_512")].into_iter().take(bits as usize / 256));
    for (function, kind) in kinds {
        let report = case.report(&["--focus", function]);
        let (mix, hottest) = (&report["computation"][0]["mix"], &report["hot_lines"][0]);
        println!("{function}: {mix} at {hottest}");
        for key in ["scalar", "vector_128", "vector_256", "vector_512", "division", "gather", "memory"] {
            let is_planted = key == kind || (kind, key) == ("division", "scalar");
            assert_near(number(&mix[key]), f64::from(is_planted), 0.1);
        }
        assert_near(number(&hottest["time"]) / number(&report["time"]["useful"]), 1.0, 0.1);
        if !function.starts_with("vector") {
            assert_eq!(
                (&hottest["file"], &hottest["line"]),
                (&json!(Case::source(SOURCE)), &json!(line(&format!("{function} line"))))
            );
        }
        let share = report["computation"][0]["vector_share"].as_f64();
        assert_eq!(share, (kind != "memory").then_some(f64::from(kind.starts_with("vector"))));
    }
    assert_eq!(entry(&summary["hot_loops"], "line", line("scalar loop"))["width"], "scalar");
    assert_eq!(entry(&summary["hot_loops"], "line", line("division loop"))["function"], "quotient");
    assert_eq!(case.report(&[])["hot_lines"], summary["hot_lines"]);
}

#[test]
fn a_line_has_its_balance_over_the_ranks_in_any_focus() {
    let case = Case::new(MpiFamily::Mpich);
    let summary = summary(&case, &[], 2, ["uneven", "400"]);
    let at = |report: &Value, mark, key: &str| number(&entry(&report["hot_lines"], "line", line(mark))[key]);
    assert_near(at(&summary, "scalar line", "balance"), 2.0 / 3.0, 0.1);
    let of_rank_1 = case.report(&["--ranks", "1"]);
    assert_near(at(&of_rank_1, "scalar line", "samples") / at(&of_rank_1, "division line", "samples"), 3.0, 0.6);
    assert_eq!(at(&of_rank_1, "scalar line", "balance"), 1.0);
    let text = case.popmeter(&["report", "--lines", "--exclude", "scalar", "out"]).run().stdout;
    let is_listed = |mark| text.contains(&format!("loops.c:{} ", line(mark)));
    assert_eq!(["division line", "division loop", "scalar line"].map(is_listed), [true, true, false]);
}

#[test]
fn the_worksharing_loops_of_one_region_are_told_apart() {
    let summary = summary(&Case::new(MpiFamily::Mpich), &[], 1, ["worksharing", "300"]);
    // A compiler gives the loop's test the line of its directive or its own.
    let samples = |mark| {
        let is_at = |it: &&Value| (line(mark) - 1..=line(mark)).any(|line| it["line"] == line);
        number(&summary["hot_loops"].as_array().unwrap().iter().find(is_at).unwrap()["samples"])
    };
    assert_near(samples("second share") / (samples("first share") + samples("second share")), 0.75, 0.1);
}

#[test]
fn time_is_split_by_library_even_without_symbols() {
    let case = Case::new(MpiFamily::Mpich);
    let stripped = summary(&case, &["-s"], 1, ["libraries", "400"]);
    let libraries = stripped["libraries"].as_array().unwrap();
    assert_near(libraries.iter().map(|it| number(&it["time"])).sum(), number(&stripped["time"]["useful"]), 1e-6);
    let all = number(&stripped["measurement"]["samples"]);
    for (name, share) in [("libm.so.6", 0.5), ("[kernel]", 0.25), ("app", 0.25)] {
        assert_near(number(&entry(&stripped["libraries"], "name", name)["samples"]) / all, share, 0.1);
    }
    assert_eq!((&stripped["hot_lines"], &stripped["line_coverage"]), (&json!([]), &json!(0.0)));

    let summary = summary(&case, &[], 1, ["libraries", "200"]);
    assert_eq!(entry(&summary["hot_lines"], "line", line("maths line"))["library"], "libm");
    let evidence = entry(&summary["findings"], "pattern", "maths_library")["evidence"].to_string();
    assert!(evidence.contains("pow") && evidence.contains(&format!("loops.c:{}", line("maths line"))), "{evidence}");
}

/// The findings that rest on decoded instructions.
fn bounded_findings(summary: &Value) -> Vec<&Value> {
    summary["findings"].as_array().unwrap().iter().filter(|finding| finding["is_bound"] == true).collect()
}

#[test]
fn each_build_gets_its_finding_with_the_line_and_the_flag() {
    let case = Case::new(MpiFamily::Mpich);
    let native = if Case::is_arm() { "-march=armv8-a+sve" } else { "-march=native" };
    for (flags, scenario, expected) in [
        (&["-O0"][..], "arrays", Some(("unoptimised_build", "array loop", "-O2"))),
        (&["-O2"], "arrays", Some(("scalar_code", "array loop", "-O3 -march=native"))),
        (&["-O3"], "arrays", Some(("narrow_vectors", "array loop", "-march=native"))),
        (&["-O3", native], "arrays", None),
        (&["-O2"], "divisions", Some(("divisions", "division line", "-freciprocal-math"))),
    ] {
        let summary = summary(&case, flags, 1, [scenario, "300"]);
        let expected = expected.filter(|it| it.0 != "narrow_vectors" || summary["setup"]["vector_bits"] != 128);
        let findings = bounded_findings(&summary);
        assert_eq!(Vec::from_iter(findings.iter().map(|it| &it["pattern"])), Vec::from_iter(expected.map(|it| it.0)));
        for (finding, (_, mark, flag)) in findings.into_iter().zip(expected) {
            let has = |key: &str, text: &str| finding[key].as_str().unwrap().contains(text);
            assert!(has("evidence", &format!("loops.c:{}", line(mark))) && has("cure", flag), "{finding}");
        }
    }
}

#[test]
fn the_reference_blas_is_found_and_a_tuned_one_is_not() {
    let case = Case::new(MpiFamily::Mpich);
    case.build("computation/matrices.c", &["-l:libblas.so.3"]);
    for (directory, expected) in [("blas", &["reference_blas"][..]), ("openblas-pthread", &[])] {
        let path = format!("/usr/lib/{}-linux-gnu/{directory}", std::env::consts::ARCH);
        let summary = case.measured(1, &["./app"]).env("LD_LIBRARY_PATH", path).profile().summary;
        assert_eq!(
            Vec::from_iter(bounded_findings(&summary).iter().map(|it| &it["pattern"])),
            Vec::from_iter(expected)
        );
        assert!(summary["libraries"][0]["name"].as_str().unwrap().contains("blas"));
    }
}
