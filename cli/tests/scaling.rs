//! `popmeter scaling` on generated profiles.

mod study_support;

use study_support::Bench;

const RUNS: &str = "4a.cubex 1.cubex 4b.cubex";

fn series() -> Bench {
    let bench = Bench::new();
    bench.profile("1.cubex", "app", 1, 15.0, &[]);
    bench.profile("4a.cubex", "app", 4, 6.5, &[]);
    bench.profile("4b.cubex", "app", 4, 7.5, &[]);
    bench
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

  1. Bad computational scaling: Computation Scaling is 0.536 at 4x1, under its threshold of 0.800. A
     fix could save 3.25 s of that run.
";
    let bench = series();
    let text = bench.popmeter(&format!("scaling {RUNS}")).expect(0, "Not measured: Instruction Scaling and IPC").stdout;
    assert!(text.starts_with(expected), "{text}");
    let forced = bench.popmeter_with(&format!("scaling {RUNS}"), |command| _ = command.env("CLICOLOR_FORCE", "1"));
    assert!(forced.stdout.contains("\x1b[31m"));
}

#[test]
fn every_form_has_the_same_figures() {
    let bench = series();
    assert_eq!(bench.popmeter(&format!("scaling --json {RUNS}")).row("global"), [Some(0.9375), Some(0.46875)]);
    bench.popmeter(&format!("scaling --markdown {RUNS}")).expect(0, "| Global Efficiency | 0.938 | **0.469** ±0.029 |");
    let csv = bench.popmeter(&format!("scaling --csv {RUNS}")).stdout;
    let lines: Vec<Vec<_>> = csv.lines().map(|line| line.split(',').collect()).collect();
    let field = |key| lines[2][lines[0].iter().position(|&name| name == key).unwrap()];
    assert_eq!(["size", "runs", "global", "global_max", "ipc"].map(field), ["4x1", "2", "0.46875", "0.5", ""]);
}

#[test]
fn options_choose_the_focus_the_work_and_the_model() {
    let bench = series();
    let row = |options: &str, key| bench.popmeter(&format!("scaling --json {options} {RUNS}")).row(key)[1];
    assert_eq!(row("--focus solve", "runtime"), Some(7.0));
    assert_eq!(row("--exclude MPI_*", "parallel"), Some(1.0));
    assert_eq!(row("--ranks 0-:2", "useful"), Some(14.0));
    bench.popmeter(&format!("scaling --exclude MPI_* --ranks 0- {RUNS}")).expect(0, "app without MPI_* on ranks 0-,");
    assert_eq!(row("--weak", "speedup"), Some(8.0));
    assert_eq!(row("--work 5,10", "speedup"), Some(4.0));
    assert_eq!(row("--model cube", "process"), Some(0.875));
}

#[test]
fn a_multi_run_directory_of_scalasca_gives_its_runs() {
    let bench = Bench::new();
    for (run, useful) in [("c1_r1", 7.5), ("c2_r1", 6.5), ("c2_r2", 7.5)] {
        std::fs::create_dir_all(bench.path(&format!("multi/scorep_app_2_sum_{run}"))).unwrap();
        bench.profile(&format!("multi/scorep_app_2_sum_{run}/profile.cubex"), "app", 2, useful, &[]);
    }
    bench.write("multi/scalasca_run.cfg", "-\n-\n");
    assert_eq!(bench.popmeter("scaling --json multi").row("runtime"), [Some(8.0)]);
}

#[test]
fn bad_input_is_named() {
    let bench = series();
    bench.popmeter("scaling 1.cubex none").expect(1, "cannot use \"none\"");
    bench.popmeter(&format!("scaling --focus slove {RUNS}")).expect(1, "\"solve\"");
    bench
        .popmeter(&format!("scaling --work 1 {RUNS}"))
        .expect(2, "one positive number for each size, in the order 1x1, 4x1");
    bench.popmeter(&format!("scaling --ranks 0 {RUNS}")).expect(2, "would pass for repeats");
    bench.popmeter("scaling 1.cubex ./1.cubex").expect(0, "is given twice, and counts once");
    bench.popmeter(&format!("scaling --csv --weak {RUNS}")).expect(0, "popmeter: This does not look like weak scaling");
}
