//! `popmeter study`, with a shell script in place of the launcher that only copies synthetic profiles.

mod sandbox;

use std::fs::{self, File};

use sandbox::CommandSandbox;

/// The script, whose argument is the number of ranks N. It logs its variables and its input to `calls`. If a file
/// `crashN`, `killN` or `silentN` exists, it fails, kills the study, or leaves no profile.
const LAUNCHER: &str = r#"
echo "$1 $KIND $POPMETER_COUNTERS $POPMETER_MEMORY $OMP_NUM_THREADS $(cat)" | tr -s ' ' >> calls
if [ -e "crash$1" ]; then echo "out of memory" >&2; exit 3; fi
if [ -e "kill$1" ]; then rm "kill$1"; exec > /dev/null 2>&1; kill -9 $PPID; exit; fi
if [ ! -e "silent$1" ]; then cp "$1$KIND.cubex" "$POPMETER_OUTPUT/profile.cubex"; fi
"#;
const STUDY: &str = "study -o out --json -n 1,2,4 sh launcher {ranks}";

fn with_launcher() -> CommandSandbox {
    let sandbox = CommandSandbox::new();
    sandbox.write("launcher", LAUNCHER);
    for (ranks, useful) in [(1, 15.0), (2, 7.0), (4, 3.0)] {
        sandbox.profile(&format!("{ranks}.cubex"), "app", ranks, useful, &[]);
    }
    sandbox
}

/// The lines that the launcher has logged since this was last called.
fn calls(sandbox: &CommandSandbox) -> Vec<String> {
    let text = fs::read_to_string(sandbox.path("calls")).unwrap_or_default();
    sandbox.write("calls", "");
    text.lines().map(|line| line.trim().to_owned()).collect()
}

#[test]
fn a_study_carries_on_past_failures_and_resumes_with_those_alone() {
    let sandbox = with_launcher();
    sandbox.write("crash1", "");
    sandbox.write("silent4", "");
    let output = sandbox.popmeter(STUDY).expect(1, "2 of 3 runs failed: n1_r1, n4_r1").expect(1, "| out of memory");
    assert_eq!(output.expect(1, "n4_r1 failed: it left no profile").row("runtime"), [Some(8.0)]);
    assert_eq!(calls(&sandbox), ["1", "2", "4"]);

    for name in ["crash1", "silent4"] {
        fs::remove_file(sandbox.path(name)).unwrap();
    }
    sandbox.popmeter("study --resume out --dry-run").expect(0, "# n2_r1 has finished.");
    let output = sandbox.popmeter("study --resume out --json").expect(0, "1 of 3 runs have finished before");
    assert_eq!(calls(&sandbox), ["1", "4"]);
    assert_eq!(output.row("speedup"), [Some(1.0), Some(2.0), Some(4.0)]);
    assert_eq!(sandbox.read("out/failed/n1_r1.1/output.log"), "out of memory\n");
    assert_eq!(sandbox.read("out/scaling.json"), output.stdout);
    for line in ["report out", "tree out"] {
        sandbox.popmeter(line).expect(1, r#"("out/1x1.cubex", "out/2x1.cubex", "out/4x1.cubex")"#);
    }
    assert_eq!(sandbox.popmeter("scaling --json out").stdout, output.stdout);
    assert_eq!(sandbox.popmeter("scaling --json out/1x1.cubex out/4x1.cubex").row("runtime"), [Some(16.0), Some(4.0)]);
}

#[test]
fn a_killed_study_is_continued_by_its_own_command_and_can_grow() {
    let sandbox = with_launcher();
    sandbox.write("kill2", "");
    assert_eq!(sandbox.command(sandbox.path("popmeter")).args(STUDY.split(' ')).output().unwrap().status.code(), None);
    assert_eq!(calls(&sandbox), ["1", "2"]);
    let orphan = File::open(sandbox.path("out/runs/n2_r1/output.log")).unwrap();
    orphan.lock().unwrap();
    sandbox.popmeter(STUDY).expect(2, "is still going");
    orphan.unlock().unwrap();
    sandbox.popmeter(STUDY).expect(0, "[2/2] n4_r1");
    assert_eq!(calls(&sandbox), ["2", "4"]);
    sandbox
        .popmeter_with("study --resume out -R 2", |command| _ = command.env("POPMETER_MEMORY", "1G"))
        .expect(0, "n4_r2");
    assert_eq!(calls(&sandbox), ["1", "2", "4"]);
    sandbox.popmeter(&format!("{STUDY} more")).expect(2, "holds a study with another command");

    let lock = File::open(sandbox.path("out/.lock")).unwrap();
    lock.lock().unwrap();
    sandbox.popmeter(STUDY).expect(1, "a study is running");
}

#[test]
fn repeats_are_averaged_and_configurations_merged() {
    let sandbox = with_launcher();
    sandbox.profile("2a1.cubex", "app", 2, 8.0, &[("PAPI_TOT_INS", 10.0)]);
    sandbox.profile("2a2.cubex", "app", 2, 8.0, &[("PAPI_TOT_INS", 30.0)]);
    sandbox.profile("2b1.cubex", "app", 2, 7.5, &[]);
    sandbox.profile("2b2.cubex", "app", 2, 6.5, &[]);
    sandbox.write("input", "typed");
    sandbox.write("a.filt", "SCOREP_REGION_NAMES_BEGIN EXCLUDE f");
    sandbox.write(
        "runs.cfg",
        "--\r\nSCOREP_TOTAL_MEMORY = 1M\r\nSCOREP_CUDA_ENABLE=yes\r\nSCOREP_FILTERING_FILE=a.filt\r\nKIND=b{repeat}\r\n\
         - counters\r\nKIND=a{repeat}\r\nSCOREP_METRIC_PAPI=PAPI_TOT_INS\r\nPOPMETER_MEMORY=2M\r\n-\r\n",
    );
    let output = sandbox.popmeter_with("study -o out --json -M runs.cfg -R 2 sh launcher 2", |command| {
        command.env("POPMETER_COUNTERS", "cycles").stdin(File::open(sandbox.path("input")).unwrap());
    });
    assert_eq!(output.expect(0, "line 3: SCOREP_CUDA_ENABLE is ignored").row("runtime"), [Some(8.0)]);
    let expected = ["2 a1 PAPI_TOT_INS 2M typed", "2 b1 1M typed", "2 a2 PAPI_TOT_INS 2M typed", "2 b2 1M typed"];
    assert_eq!(calls(&sandbox), expected);
    assert_eq!(sandbox.read("out/runs/c1_r1/filter"), sandbox.read("a.filt"));
    let report: serde_json::Value =
        serde_json::from_str(&sandbox.popmeter("report --json out/2x1.cubex").stdout).unwrap();
    assert_eq!((&report["runtime"], &report["counters"]["events"]["PAPI_TOT_INS"]), (&8.0.into(), &40.into()));

    let plan =
        |file: &str| sandbox.popmeter(&format!("study -o new --dry-run -M {file} sh launcher 2")).expect(0, "KIND=a1");
    assert_eq!(plan("out/study.cfg").stdout, plan("runs.cfg").stdout);
}

#[test]
fn configurations_of_different_structure_are_not_merged() {
    let sandbox = with_launcher();
    sandbox.profile("2x.cubex", "other", 2, 7.0, &[]);
    sandbox.write("runs.cfg", "-\n-\nKIND=x");
    let output = sandbox.popmeter("study -o out -M runs.cfg sh launcher 2");
    output.expect(1, "there is no 2x1.cubex").expect(1, "the programs are \"other\" and \"app\"");
    assert!(!sandbox.path("out/2x1.cubex").exists());
}

#[test]
fn a_run_of_another_size_than_was_asked_for_is_named() {
    let sandbox = with_launcher();
    sandbox.popmeter("study -n 2 sh launcher 1 {ranks}").expect(0, "It had 1 rank, not 2");
    sandbox.popmeter("study -t 3 sh launcher 2").expect(0, "It had 2 threads in all, not 6");
    assert_eq!(calls(&sandbox), ["1", "2 3"]);
}

#[test]
fn a_dry_run_lists_the_runs_and_writes_nothing() {
    let sandbox = with_launcher();
    let output =
        sandbox.popmeter("study -o out --dry-run -P pop --counters off -n 4,2 -t 3 srun -c {threads} ./app in{cores}$");
    let line = |ranks: u32| {
        format!(
            "OMP_NUM_THREADS=3 POPMETER_COUNTERS=off POPMETER_REPLAY=on popmeter run -o out/runs/n{ranks}_t3_r1 -- \
             srun -n {ranks} -c 3 ./app 'in{}$'\n",
            3 * ranks
        )
    };
    assert_eq!(output.stdout, line(2) + &line(4));
    assert!(!sandbox.path("out").exists());
    let listing = sandbox.popmeter("study --list-presets").stdout;
    let presets: Vec<_> = listing.lines().filter(|line| line.starts_with(char::is_alphabetic)).collect();
    assert_eq!(presets, ["pop", "node", "light"]);
    for name in presets {
        sandbox.popmeter(&format!("study --dry-run -P {name} sh")).expect(0, "POPMETER_");
    }
}

#[test]
fn bad_input_starts_nothing() {
    let sandbox = with_launcher();
    sandbox.write("value.cfg", "-\nA=1\nSCOREP_TOTAL_MEMORY=lots");
    sandbox.write("name.cfg", "--\nPOPMETER_REPLY=on");
    sandbox.write("filter.cfg", "-\nSCOREP_FILTERING_FILE=none.filt");
    sandbox.write("threads.cfg", "-\nOMP_NUM_THREADS=2");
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
        sandbox.popmeter(&format!("study -o out {options}")).expect(2, message);
    }
    sandbox.popmeter("study -o . sh launcher 1").expect(2, "holds other files");
    sandbox.popmeter("study --resume out").expect(2, "holds no study");
    assert!(!sandbox.path("out").exists() && calls(&sandbox).is_empty());
}
