//! `popmeter scaling` on generated profiles.

mod sandbox;

use sandbox::CommandSandbox;

const RUNS: &str = "4a.cubex 1.cubex 4b.cubex";

/// One run on a single rank, and two repeats on four.
fn series() -> CommandSandbox {
    let sandbox = CommandSandbox::new();
    sandbox.profile("1.cubex", "app", 1, 15.0, &[]);
    sandbox.profile("4a.cubex", "app", 4, 6.5, &[]);
    sandbox.profile("4b.cubex", "app", 4, 7.5, &[]);
    sandbox
}

#[test]
fn the_table_for_a_pipe_has_no_colour() {
    let expected = "\
popmeter: app, strong scaling

  Ranks x threads                    1x1            4x1
  Runs                                 1              2
  Runtime                         16.0 s         8.00 s ±6.2%
  Speed-up                          1.00           2.00 ±0.13
  Ideal speed-up                    1.00           4.00

  Global Efficiency                0.938          0.469 ±0.029
  |- Parallel Efficiency           0.938          0.875 ±0.008
  |  |- Load Balance               1.000          1.000 ±0.000
  |  `- Communication Efficiency   0.938          0.875 ±0.008
  |     |- Serialisation             n/a            n/a
  |     `- Transfer                  n/a            n/a
  `- Computation Scaling           1.000          0.536 ±0.038
     |- Instruction Scaling          n/a            n/a
     |- IPC Scaling                  n/a            n/a
     `- Frequency Scaling            n/a            n/a

  Computation of all threads      15.0 s         28.0 s ±7.1%

  1. Computation Scaling is 0.536 at 4x1: the same work takes more computing time than at the
     smallest size. That costs 3.25 s per thread, or 40.6% of the runtime. At this size, a value
     under 0.800 is a sign of bad computational scaling.
";
    let sandbox = series();
    let text =
        sandbox.popmeter(&format!("scaling {RUNS}")).expect(0, "Not measured: Instruction Scaling and IPC").stdout;
    assert!(text.starts_with(expected), "{text}");
    let forced = sandbox.popmeter_with(&format!("scaling {RUNS}"), |command| _ = command.env("CLICOLOR_FORCE", "1"));
    assert!(forced.stdout.contains("\x1b[31m"));
}

#[test]
fn the_json_has_the_losses_with_the_largest_first() {
    let json: serde_json::Value =
        serde_json::from_str(&series().popmeter(&format!("scaling --json {RUNS}")).stdout).unwrap();
    let brief = |loss: &serde_json::Value| {
        format!("{} {} {:.5}", loss["metric"], loss["size"], loss["share"].as_f64().unwrap())
    };
    let losses: Vec<_> = json["losses"].as_array().unwrap().iter().map(brief).collect();
    let expected = [
        r#""computation_scaling" "4x1" 0.40625"#,
        r#""communication" "4x1" 0.12500"#,
        r#""communication" "1x1" 0.06250"#,
    ];
    assert_eq!(losses, expected);
    assert_eq!(json["healthy"], false);
}

#[test]
fn every_form_has_the_same_figures() {
    let sandbox = series();
    assert_eq!(sandbox.popmeter(&format!("scaling --json {RUNS}")).row("global"), [Some(0.9375), Some(0.46875)]);
    sandbox
        .popmeter(&format!("scaling --markdown {RUNS}"))
        .expect(0, "| Global Efficiency | 0.938 | **0.469** ±0.029 |");
    let csv = sandbox.popmeter(&format!("scaling --csv {RUNS}")).stdout;
    let lines: Vec<Vec<_>> = csv.lines().map(|line| line.split(',').collect()).collect();
    let field = |key| lines[2][lines[0].iter().position(|&name| name == key).unwrap()];
    assert_eq!(["size", "runs", "global", "global_max", "ipc"].map(field), ["4x1", "2", "0.46875", "0.5", ""]);
}

#[test]
fn options_choose_the_focus_the_work_and_the_model() {
    let sandbox = series();
    let row = |options: &str, key| sandbox.popmeter(&format!("scaling --json {options} {RUNS}")).row(key)[1];
    assert_eq!(row("--focus solve", "runtime"), Some(7.0));
    assert_eq!(row("--exclude MPI_*", "parallel"), Some(1.0));
    assert_eq!(row("--ranks 0-:2", "useful"), Some(14.0));
    sandbox.popmeter(&format!("scaling --exclude MPI_* --ranks 0- {RUNS}")).expect(0, "app without MPI_* on ranks 0-,");
    assert_eq!(row("--weak", "speedup"), Some(8.0));
    assert_eq!(row("--work 5,10", "speedup"), Some(4.0));
    assert_eq!(row("--model cube", "process"), Some(0.875));
}

#[test]
fn a_multi_run_directory_of_scalasca_gives_its_runs() {
    let sandbox = CommandSandbox::new();
    for (run, useful) in [("c1_r1", 7.5), ("c2_r1", 6.5), ("c2_r2", 7.5)] {
        std::fs::create_dir_all(sandbox.path(&format!("multi/scorep_app_2_sum_{run}"))).unwrap();
        sandbox.profile(&format!("multi/scorep_app_2_sum_{run}/profile.cubex"), "app", 2, useful, &[]);
    }
    sandbox.write("multi/scalasca_run.cfg", "-\n-\n");
    assert_eq!(sandbox.popmeter("scaling --json multi").row("runtime"), [Some(8.0)]);
}

#[test]
fn bad_input_is_named() {
    let sandbox = series();
    sandbox.popmeter("scaling 1.cubex none").expect(1, "cannot use \"none\"");
    sandbox.popmeter(&format!("scaling --focus slove {RUNS}")).expect(1, "\"solve\"");
    sandbox
        .popmeter(&format!("scaling --work 1 {RUNS}"))
        .expect(2, "one positive number for each size, in the order 1x1, 4x1");
    sandbox.popmeter(&format!("scaling --ranks 0 {RUNS}")).expect(2, "would pass for repeats");
    sandbox.popmeter("scaling 1.cubex ./1.cubex").expect(0, "is given twice, and counts once");
    sandbox
        .popmeter(&format!("scaling --csv --weak {RUNS}"))
        .expect(0, "popmeter: This does not look like weak scaling");
}
