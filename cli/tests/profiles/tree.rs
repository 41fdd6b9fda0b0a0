//! `popmeter tree`.

use std::process::Stdio;

use crate::support::{FixtureRun, ProfileDirectory};

const VALUES: &[&str] = &["name", "inclusive", "exclusive"];

fn directory() -> ProfileDirectory {
    ProfileDirectory::with([("a", FixtureRun::new(1.0))])
}

#[test]
fn the_csv_has_every_call_path_with_both_values() {
    let expected = [
        "0||app|36|0",
        "1|0|app > [start-up]|4|0",
        "2|1|app > [start-up] > MPI_Init|4|4",
        "3|0|app > main|32|0",
        "4|3|app > main > output|4|4",
        "5|3|app > main > solve|28|0",
        "6|5|app > main > solve > parallel|18|15",
        "7|6|app > main > solve > parallel > barrier|3|3",
        "8|5|app > main > solve > MPI_Recv|10|10",
    ];
    assert_eq!(directory().columns("a", &["id", "parent", "path", "inclusive", "exclusive"]), expected);
}

#[test]
fn the_csv_loses_no_digit() {
    let mut run = FixtureRun::new(1.0).with_count("huge", 4, u64::MAX);
    run.add("tiny", 4, [1e-9 / 3.0, 0.0, 0.0, 0.0]);
    let directory = ProfileDirectory::with([("a", run)]);
    assert_eq!(directory.columns("-m huge a", &["inclusive"])[0], "36893488147419103230");
    assert_eq!(directory.columns("-m tiny a", &["inclusive"])[0].parse(), Ok(1e-9 / 3.0));
}

#[test]
fn the_text_has_the_largest_first_and_folds_small_paths_into_their_parent() {
    let expected = "\
app, 4 locations: time (time), 36.0 s in all
Values are sums over all threads.

  exclusive   share  call path
        0 s    0.0%  app
        0 s    0.0%  |- main
        0 s    0.0%  |  |- solve
     18.0 s   50.0%  |  |  |- parallel  [+1]
     10.0 s   27.8%  |  |  `- MPI_Recv
     4.00 s   11.1%  |  `- output
        0 s    0.0%  `- [start-up]
     4.00 s   11.1%     `- MPI_Init
";
    let directory = directory();
    assert_eq!(directory.run("tree --exclusive --threshold 10% a"), expected);
    let columns = ["name", "inclusive", "exclusive", "folded"];
    assert_eq!(directory.columns("-t 60 a", &columns), ["app|36|4|2", "main|32|4|1", "solve|28|28|3"]);
    assert_eq!(directory.columns("--depth 1 a", &columns), ["app|36|0|0", "[start-up]|4|4|1", "main|32|32|5"]);
}

#[test]
fn a_region_that_calls_itself_counts_once() {
    let directory =
        ProfileDirectory::with([("a", FixtureRun::new(1.0).renamed("parallel", "solve").renamed("output", "solve"))]);
    assert_eq!(directory.columns("--flat -t 20 a", VALUES), ["solve|32|19", "MPI_Recv|10|10", "[other regions]||7"]);
    assert_eq!(directory.columns("--flat --inclusive -t 90 a", VALUES), ["app|36|0", "[other regions]||36"]);
}

#[test]
fn the_system_shows_a_focus_by_thread() {
    let expected = [
        "host|5|0",
        "MPI Rank 0|4|0",
        "Master thread|4|4",
        "OMP thread 1|0|0",
        "MPI Rank 1|1|0",
        "Master thread|1|1",
        "OMP thread 1|0|0",
    ];
    assert_eq!(directory().columns("--system -m MPI --focus solve a", VALUES), expected);
}

#[test]
fn a_metric_includes_its_children() {
    assert_eq!(
        directory().columns("--metrics a", VALUES)[..4],
        ["time|36|0", "comp|17|17", "mpi|7|4", "mpi_latesender|3|3"]
    );
}

#[test]
fn an_unknown_name_gets_the_nearest() {
    let directory = directory();
    assert!(directory.fails("tree -m cmop a").contains(r#"no metric named "cmop"; the nearest names are "comp""#));
    assert!(directory.fails("cut --root slove a").contains(r#"the nearest names are "solve""#));
}

#[test]
fn a_closed_pipe_is_a_quiet_end() {
    let directory = directory();
    for line in ["tree a", "tree --csv a", "diff a a"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = directory.command(line).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()), "{line}");
    }
}

#[test]
fn a_focus_leaves_out_the_metrics_of_the_whole_run_and_keeps_the_others_in_their_place() {
    let mut run = FixtureRun::new(1.0).with_count("popmeter_page_faults", 0, 7).with_count("bytes", 8, 5);
    run = run.with_count("bytes_sent", 8, 2);
    let parent = run.anchor.metric("bytes");
    run.anchor.metrics.last_mut().unwrap().parent = parent;
    let lines = ProfileDirectory::with([("a", run)]).columns("--metrics --focus main a", &["path", "inclusive"]);
    assert_eq!(lines[lines.len() - 2..], ["bytes|10", "bytes > bytes_sent|4"]);
    assert!(!lines.iter().any(|line| line.contains("page_faults")), "{lines:?}");
}

#[test]
fn the_caption_says_how_values_were_combined() {
    let mut run = FixtureRun::new(1.0);
    run.add("longest", 4, [1.0, 0.0, 3.0, 0.0]);
    run.anchor.metrics.last_mut().unwrap().value_type = popmeter_cube::ValueType::MaxDouble;
    let directory = ProfileDirectory::with([("a", run)]);
    directory.run("mean a a");
    directory.run("diff a a");
    for (arguments, expected) in [
        ("--system a", "Values are sums over the threads of each line."),
        ("-m longest a", "Values are maxima over all threads."),
        ("--metrics a", "Values are sums over all threads, except for minima and maxima."),
        ("mean.cubex", "Values are sums over all threads. Each sum is a mean over several runs."),
        ("diff.cubex", "Values are sums over all threads. Each metric is one run's less another's."),
    ] {
        assert_eq!(directory.run(&format!("tree {arguments}")).lines().nth(1), Some(expected));
    }
}

#[test]
fn names_are_as_short_as_tells_siblings_apart() {
    let names = |first: &str, second: &str, option: &str| {
        let run = FixtureRun::new(1.0).renamed("solve", first).renamed("output", second);
        let text = ProfileDirectory::with([("a", run)]).run(&format!("tree {option}--depth 2 --focus main a"));
        let names =
            text.lines().skip(6).map(|line| line.split("- ").last().unwrap().trim_end_matches("  [+3]").to_owned());
        names.collect::<Vec<_>>()
    };
    assert_eq!(names("fe::solve<fe::Matrix<int> >", "fe::io::File::write(int)", ""), ["solve", "File::write"]);
    assert_eq!(names("cg::run<int>", "io::run<int>", ""), ["cg::run", "io::run"]);
    assert_eq!(names("fe::run<int>", "fe::run<long>", ""), ["fe::run<int>", "fe::run<long>"]);
    assert_eq!(names("fe::solve<int>", "fe::write", "--full-paths "), ["fe::solve<int>", "fe::write"]);
}
