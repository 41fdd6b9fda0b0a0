//! `popmeter study`, through a launcher that only copies generated profiles.

mod study_support;

use std::fs::{self, File};

use study_support::Bench;

const LAUNCHER: &str = r#"
echo "$1 $KIND $POPMETER_COUNTERS $POPMETER_MEMORY $OMP_NUM_THREADS $(cat)" | tr -s ' ' >> calls
if [ -e "crash$1" ]; then echo "out of memory" >&2; exit 3; fi
if [ -e "kill$1" ]; then rm "kill$1"; exec > /dev/null 2>&1; kill -9 $PPID; exit; fi
if [ ! -e "silent$1" ]; then cp "$1$KIND.cubex" "$POPMETER_OUTPUT/profile.cubex"; fi
"#;
const STUDY: &str = "study -o out --json -n 1,2,4 sh launcher {ranks}";

fn bench() -> Bench {
    let bench = Bench::new();
    bench.write("launcher", LAUNCHER);
    for (ranks, useful) in [(1, 15.0), (2, 7.0), (4, 3.0)] {
        bench.profile(&format!("{ranks}.cubex"), "app", ranks, useful, &[]);
    }
    bench
}

/// What the launcher has got since this was last asked.
fn calls(bench: &Bench) -> Vec<String> {
    let text = fs::read_to_string(bench.path("calls")).unwrap_or_default();
    bench.write("calls", "");
    text.lines().map(|line| line.trim().to_owned()).collect()
}

#[test]
fn a_study_carries_on_past_failures_and_resumes_with_those_alone() {
    let bench = bench();
    bench.write("crash1", "");
    bench.write("silent4", "");
    let ran = bench.popmeter(STUDY).expect(1, "2 of 3 runs failed: n1_r1, n4_r1").expect(1, "| out of memory");
    assert_eq!(ran.expect(1, "n4_r1 failed: it left no profile").row("runtime"), [Some(8.0)]);
    assert_eq!(calls(&bench), ["1", "2", "4"]);

    ["crash1", "silent4"].iter().for_each(|name| fs::remove_file(bench.path(name)).unwrap());
    bench.popmeter("study --resume out --dry-run").expect(0, "# n2_r1 has finished.");
    let ran = bench.popmeter("study --resume out --json").expect(0, "1 of 3 runs have finished before");
    assert_eq!(calls(&bench), ["1", "4"]);
    assert_eq!(ran.row("speedup"), [Some(1.0), Some(2.0), Some(4.0)]);
    assert_eq!(bench.read("out/failed/n1_r1.1/output.log"), "out of memory\n");
    assert_eq!(bench.read("out/scaling.json"), ran.stdout);
    for line in ["report out", "tree out"] {
        bench.popmeter(line).expect(1, r#"("out/1x1.cubex", "out/2x1.cubex", "out/4x1.cubex")"#);
    }
    assert_eq!(bench.popmeter("scaling --json out").stdout, ran.stdout);
    assert_eq!(bench.popmeter("scaling --json out/1x1.cubex out/4x1.cubex").row("runtime"), [Some(16.0), Some(4.0)]);
}

#[test]
fn a_killed_study_is_continued_by_its_own_command_and_can_grow() {
    let bench = bench();
    bench.write("kill2", "");
    assert_eq!(bench.command(bench.path("popmeter")).args(STUDY.split(' ')).output().unwrap().status.code(), None);
    assert_eq!(calls(&bench), ["1", "2"]);
    let orphan = File::open(bench.path("out/runs/n2_r1/output.log")).unwrap();
    orphan.lock().unwrap();
    bench.popmeter(STUDY).expect(2, "is still going");
    orphan.unlock().unwrap();
    bench.popmeter(STUDY).expect(0, "[2/2] n4_r1");
    assert_eq!(calls(&bench), ["2", "4"]);
    bench
        .popmeter_with("study --resume out -R 2", |command| _ = command.env("POPMETER_MEMORY", "1G"))
        .expect(0, "n4_r2");
    assert_eq!(calls(&bench), ["1", "2", "4"]);
    bench.popmeter(&format!("{STUDY} more")).expect(2, "holds a study with another command");

    let lock = File::open(bench.path("out/.lock")).unwrap();
    lock.lock().unwrap();
    bench.popmeter(STUDY).expect(1, "a study is running");
}

#[test]
fn repeats_are_averaged_and_configurations_merged() {
    let bench = bench();
    bench.profile("2a1.cubex", "app", 2, 8.0, &[("PAPI_TOT_INS", 10.0)]);
    bench.profile("2a2.cubex", "app", 2, 8.0, &[("PAPI_TOT_INS", 30.0)]);
    bench.profile("2b1.cubex", "app", 2, 7.5, &[]);
    bench.profile("2b2.cubex", "app", 2, 6.5, &[]);
    bench.write("input", "typed");
    bench.write("a.filt", "SCOREP_REGION_NAMES_BEGIN EXCLUDE f");
    bench.write(
        "runs.cfg",
        "--\r\nSCOREP_TOTAL_MEMORY = 1M\r\nSCOREP_CUDA_ENABLE=yes\r\nSCOREP_FILTERING_FILE=a.filt\r\nKIND=b{repeat}\r\n\
         - counters\r\nKIND=a{repeat}\r\nSCOREP_METRIC_PAPI=PAPI_TOT_INS\r\nPOPMETER_MEMORY=2M\r\n-\r\n",
    );
    let ran = bench.popmeter_with("study -o out --json -M runs.cfg -R 2 sh launcher 2", |command| {
        command.env("POPMETER_COUNTERS", "cycles").stdin(File::open(bench.path("input")).unwrap());
    });
    assert_eq!(ran.expect(0, "line 3: SCOREP_CUDA_ENABLE is ignored").row("runtime"), [Some(8.0)]);
    let expected = ["2 a1 PAPI_TOT_INS 2M typed", "2 b1 1M typed", "2 a2 PAPI_TOT_INS 2M typed", "2 b2 1M typed"];
    assert_eq!(calls(&bench), expected);
    assert_eq!(bench.read("out/runs/c1_r1/filter"), bench.read("a.filt"));
    let report: serde_json::Value =
        serde_json::from_str(&bench.popmeter("report --json out/2x1.cubex").stdout).unwrap();
    assert_eq!((&report["runtime"], &report["counters"]["events"]["PAPI_TOT_INS"]), (&8.0.into(), &40.into()));

    let plan =
        |file: &str| bench.popmeter(&format!("study -o new --dry-run -M {file} sh launcher 2")).expect(0, "KIND=a1");
    assert_eq!(plan("out/study.cfg").stdout, plan("runs.cfg").stdout);
}

#[test]
fn configurations_of_different_structure_are_not_merged() {
    let bench = bench();
    bench.profile("2x.cubex", "other", 2, 7.0, &[]);
    bench.write("runs.cfg", "-\n-\nKIND=x");
    let ran = bench.popmeter("study -o out -M runs.cfg sh launcher 2");
    ran.expect(1, "there is no 2x1.cubex").expect(1, "the programs are \"other\" and \"app\"");
    assert!(!bench.path("out/2x1.cubex").exists());
}

#[test]
fn a_run_of_another_size_than_was_asked_for_is_named() {
    let bench = bench();
    bench.popmeter("study -n 2 sh launcher 1 {ranks}").expect(0, "It had 1 rank, not 2");
    bench.popmeter("study -t 3 sh launcher 2").expect(0, "It had 2 threads in all, not 6");
    assert_eq!(calls(&bench), ["1", "2 3"]);
}

#[test]
fn a_dry_run_lists_the_runs_and_writes_nothing() {
    let bench = bench();
    let ran =
        bench.popmeter("study -o out --dry-run -P pop --counters off -n 4,2 -t 3 srun -c {threads} ./app in{cores}$");
    let line = |ranks: u32| {
        format!(
            "OMP_NUM_THREADS=3 POPMETER_COUNTERS=off POPMETER_REPLAY=on popmeter run -o out/runs/n{ranks}_t3_r1 -- \
             srun -n {ranks} -c 3 ./app 'in{}$'\n",
            3 * ranks
        )
    };
    assert_eq!(ran.stdout, line(2) + &line(4));
    assert!(!bench.path("out").exists());
    let listing = bench.popmeter("study --list-presets").stdout;
    let presets: Vec<_> = listing.lines().filter(|line| line.starts_with(char::is_alphabetic)).collect();
    assert_eq!(presets, ["pop", "node", "light"]);
    presets.iter().for_each(|name| _ = bench.popmeter(&format!("study --dry-run -P {name} sh")).expect(0, "POPMETER_"));
}

#[test]
fn bad_input_starts_nothing() {
    let bench = bench();
    bench.write("value.cfg", "-\nA=1\nSCOREP_TOTAL_MEMORY=lots");
    bench.write("name.cfg", "--\nPOPMETER_REPLY=on");
    bench.write("filter.cfg", "-\nSCOREP_FILTERING_FILE=none.filt");
    bench.write("threads.cfg", "-\nOMP_NUM_THREADS=2");
    for (options, message) in [
        ("-M value.cfg sh", "\"value.cfg\", line 3: POPMETER_MEMORY is \"lots\""),
        ("-M name.cfg sh", "line 2: POPMETER_REPLY is not a setting; the nearest name is POPMETER_REPLAY"),
        ("-M filter.cfg sh", "line 2: The filter file \"none.filt\" cannot be used"),
        ("-M threads.cfg -t 1,2 sh", "line 2: --threads sets OMP_NUM_THREADS too"),
        ("-M threads.cfg -P node sh", "both have runs"),
        ("-M none.cfg sh", "cannot read \"none.cfg\""),
        ("-n 1,2 sh launcher", "Write {ranks} there"),
        ("-n 1,0 sh {ranks}", "not a whole number from 1 up"),
        ("-R 4000000000 sh", "this one has 4000000000"),
        ("sh {threads}", "{threads} has no value"),
        ("-n 1,2 --work 1,2,3 sh {ranks}", "--work has 3 numbers for 2 sizes"),
        ("./none", "cannot find \"./none\""),
    ] {
        bench.popmeter(&format!("study -o out {options}")).expect(2, message);
    }
    bench.popmeter("study -o . sh launcher 1").expect(2, "holds other files");
    bench.popmeter("study --resume out").expect(2, "holds no study");
    assert!(!bench.path("out").exists() && calls(&bench).is_empty());
}
