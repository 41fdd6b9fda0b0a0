//! The algebra gives exact values over trees that differ.

use std::collections::BTreeMap;
use std::io::Cursor;

use popmeter_cube::algebra::{
    AlgebraError, AlgebraPlan, Cut, Differences, MetricCoupling, Operand, is_difference, richest_in_times,
};
use popmeter_cube::*;

type File = Operand<Cursor<Vec<u8>>>;
/// The rows of a profile, by the metric's name and the call path.
type Values = BTreeMap<(String, String), Vec<f64>>;

/// Parses a tree written as a list of names, each with one dot per level of depth. Gives each node's parent and name.
fn outline(lines: &str) -> Vec<(Option<usize>, &str)> {
    let mut above = Vec::new();
    let entry = |(index, line): (usize, &'_ str)| {
        above.truncate(line.len() - line.trim_start_matches('.').len());
        let parent = above.last().copied();
        above.push(index);
        parent
    };
    let parents: Vec<_> = lines.split(' ').enumerate().map(entry).collect();
    parents.into_iter().zip(lines.split(' ').map(|line| line.trim_start_matches('.'))).collect()
}

/// Makes an anchor from outlines of its metrics and calls. A metric in capitals is a count, and any other a time.
/// `ranks` has the host and the number of threads of each rank.
fn anchor(metrics: &str, calls: &str, ranks: &[(&str, u32)]) -> Anchor {
    let mut anchor = Anchor::default();
    for (parent, name) in outline(metrics) {
        let (unit, value_type) = match name {
            "min" => ("sec", ValueType::MinDouble),
            _ if name.contains(char::is_uppercase) => ("occ", ValueType::COUNT),
            _ => ("sec", ValueType::Double),
        };
        anchor.metrics.push(MetricDefinition {
            parent,
            name: name.into(),
            unit: unit.into(),
            value_type,
            ..MetricDefinition::default()
        });
    }
    for (parent, name) in outline(calls) {
        let role = if name.starts_with("app") { "artificial" } else { "function" };
        let region = Region { name: name.into(), role: role.into(), ..Region::default() };
        anchor.regions.extend((!anchor.regions.contains(&region)).then(|| region.clone()));
        let region = anchor.regions.iter().position(|known| *known == region).unwrap();
        anchor.cnodes.push(Cnode { parent, region, site: None });
    }
    anchor.system.push(SystemNode { parent: None, name: "machine".into(), class: "machine".into() });
    for (rank, &(host, threads)) in (0..).zip(ranks) {
        let (node, group) = (anchor.system.len(), anchor.groups.len());
        anchor.system.push(SystemNode { parent: Some(0), name: host.into(), class: "node".into() });
        anchor.groups.push(Group { node, name: format!("Rank {rank}"), rank, kind: "process".into() });
        let thread = |rank| Location { group, name: format!("Thread {rank}"), rank, kind: "thread".into() };
        anchor.locations.extend((0..threads).map(thread));
    }
    anchor
}

fn path(anchor: &Anchor, cnode: usize) -> String {
    anchor.path(cnode).iter().map(|&cnode| &*anchor.region_of(cnode).name).collect::<Vec<_>>().join("/")
}

fn paths(anchor: &Anchor) -> String {
    (0..anchor.cnodes.len()).map(|cnode| path(anchor, cnode)).collect::<Vec<_>>().join(" ")
}

fn values(rows: &[(&str, &str, &[f64])]) -> Values {
    rows.iter().map(|&(metric, path, row)| ((metric.into(), path.into()), row.to_vec())).collect()
}

fn file(anchor: &Anchor, rows: &[(&str, &str, &[f64])]) -> File {
    let (rows, mut writer) = (values(rows), Writer::new(Cursor::new(Vec::new())));
    for (index, metric) in anchor.metrics.iter().enumerate() {
        for cnode in 0..anchor.cnodes.len() {
            let Some(row) = rows.get(&(metric.name.clone(), path(anchor, cnode))) else { continue };
            let row = match metric.value_type {
                ValueType::COUNT => Row::Count(row.iter().map(|&value| value as u64).collect()),
                _ => Row::Real(row.clone()),
            };
            writer.row(anchor, index, cnode, &row).unwrap();
        }
    }
    Operand::open(writer.finish(anchor).unwrap()).unwrap()
}

fn result(plan: &AlgebraPlan, files: &mut [File]) -> Values {
    let mut writer = Writer::new(Cursor::new(Vec::new()));
    plan.write_rows(files, &mut writer).unwrap();
    let Operand { anchor, mut reader } = Operand::open(writer.finish(&plan.anchor).unwrap()).unwrap();
    assert_eq!(anchor, plan.anchor);
    let mut values = Values::new();
    for (index, metric) in anchor.metrics.iter().enumerate() {
        let keep =
            |cnode, row: &Row| values.extend([((metric.name.clone(), path(&anchor, cnode)), row.reals().collect())]);
        reader.rows(&anchor, index, keep).unwrap();
    }
    values
}

const ONE: &[(&str, u32)] = &[("a", 1)];

#[test]
fn a_mean_unites_call_paths_and_locations() {
    let a = anchor("time N", "app .f ..g .h", &[("a", 1), ("b", 1)]);
    let b = anchor("N time", "app2 .h .f ..k", &[("c", 2), ("d", 1), ("e", 1)]);
    let plan = AlgebraPlan::mean(&[&a, &b], MetricCoupling::by_unit).unwrap();
    let files = &mut [
        file(&a, &[("time", "app/f/g", &[1.0, 2.0]), ("time", "app/h", &[3.0, 4.0]), ("N", "app", &[1.0, 0.0])]),
        file(&b, &[("time", "app2/f/k", &[2.0; 4]), ("time", "app2/h", &[5.0, 6.0, 7.0, 8.0])]),
    ];
    let expected = values(&[
        ("time", "app/f/g", &[0.5, 0.0, 1.0, 0.0]),
        ("time", "app/f/k", &[1.0; 4]),
        ("time", "app/h", &[4.0, 3.0, 5.5, 4.0]),
        ("N", "app", &[0.5, 0.0, 0.0, 0.0]),
    ]);
    assert_eq!(result(&plan, files), expected);
    assert_eq!(Vec::from_iter(plan.anchor.system.iter().map(|node| &*node.name)), ["machine", "a", "b", "e"]);
}

#[test]
fn a_mean_takes_no_unmeasured_metric_for_zero() {
    let a = anchor("time .wait .omp ideal INS min", "app .f", ONE);
    let b = anchor("time CYC min", "app .f", ONE);
    let coupling = |metric: &MetricDefinition| {
        if metric.name == "omp" { MetricCoupling::TimeOrZero } else { MetricCoupling::by_unit(metric) }
    };
    let plan = AlgebraPlan::mean(&[&a, &b], coupling).unwrap();
    let files = &mut [
        file(
            &a,
            &[
                ("wait", "app", &[1.0]),
                ("omp", "app", &[1.0]),
                ("INS", "app", &[7.0]),
                ("min", "app", &[3.0]),
                ("min", "app/f", &[4.0]),
            ],
        ),
        file(&b, &[("CYC", "app", &[9.0]), ("min", "app", &[2.0])]),
    ];
    let expected = [
        ("omp", "app", &[0.5][..]),
        ("INS", "app", &[7.0]),
        ("CYC", "app", &[9.0]),
        ("min", "app", &[2.0]),
        ("min", "app/f", &[4.0]),
    ];
    assert_eq!((result(&plan, files), plan.left_out), (values(&expected), vec!["wait".into(), "ideal".into()]));
}

#[test]
fn a_merger_has_all_times_from_one_profile() {
    let a = anchor("time .mpi INS", "app .f", ONE);
    let b = anchor("time .io ideal INS .PART CYC .STALLS", "app .g", ONE);
    assert_eq!(
        [[&a, &b], [&b, &a], [&a, &a]].map(|anchors| richest_in_times(&anchors, MetricCoupling::by_unit)),
        [1, 0, 0]
    );
    let plan = AlgebraPlan::merge(&[&a, &b], MetricCoupling::by_unit).unwrap();
    let of_a = [("time", "app/f", &[2.0][..]), ("mpi", "app/f", &[1.0]), ("INS", "app/f", &[5.0])];
    let of_b = ["CYC", "STALLS", "time", "io", "ideal", "INS", "PART"].map(|metric| (metric, "app/g", &[9.0][..]));
    assert_eq!(result(&plan, &mut [file(&a, &of_a), file(&b, &of_b)]), values(&[&of_a, &of_b[..2]].concat()));
    assert_eq!(plan.left_out, ["io", "ideal", "PART"]);
    assert_eq!(
        Vec::from_iter(plan.anchor.metrics.iter().map(|metric| metric.parent)),
        [None, Some(0), None, None, Some(3)]
    );
}

#[test]
fn a_difference_is_signed_and_exact_for_large_counts() {
    let (a, b) = (anchor("N time INS", "app .f", ONE), anchor("N time", "app .g", ONE));
    let count = |anchor, count| {
        let mut writer = Writer::new(Cursor::new(Vec::new()));
        writer.row(anchor, 0, 0, &Row::Count(vec![count])).unwrap();
        writer.row(anchor, 1, 1, &Row::Real(vec![1.5])).unwrap();
        Operand::open(writer.finish(anchor).unwrap()).unwrap()
    };
    let plan = AlgebraPlan::diff(&a, &b, MetricCoupling::by_unit).unwrap();
    let expected = values(&[("N", "app", &[-3.0]), ("time", "app/f", &[1.5]), ("time", "app/g", &[-1.5])]);
    assert_eq!(result(&plan, &mut [count(&a, u64::MAX - 3), count(&b, u64::MAX)]), expected);
    assert_eq!(plan.left_out, ["INS"]);
    assert!(
        is_difference(&AlgebraPlan::mean(&[&a, &plan.anchor], MetricCoupling::by_unit).unwrap().anchor)
            && !is_difference(&a)
    );
    assert!(matches!(
        AlgebraPlan::diff(&a, &anchor("other", "app", ONE), MetricCoupling::by_unit),
        Err(AlgebraError::NoMetric)
    ));
}

#[test]
fn a_result_has_one_root() {
    let united = |a, b| {
        paths(
            &AlgebraPlan::mean(&[&anchor("t", a, ONE), &anchor("t", b, ONE)], MetricCoupling::by_unit).unwrap().anchor,
        )
    };
    assert_eq!(united("main .f", "main .g"), "main main/f main/g");
    assert_eq!(united("main .f", "app .main"), "app app/main app/main/f");
    assert_eq!(united("main task", "main"), "[program] [program]/main [program]/task");
}

#[test]
fn siblings_of_one_name_match_by_their_files_and_stay_apart() {
    let with_files = |files: &[&str]| {
        let mut anchor = anchor("t", "app", ONE);
        for &file in files {
            anchor.cnodes.push(Cnode { parent: Some(0), region: anchor.regions.len(), site: None });
            anchor.regions.push(Region { name: "f".into(), file: file.into(), ..Region::default() });
        }
        anchor
    };
    let plan = AlgebraPlan::mean(
        &[&with_files(&["a.c", "b.c"]), &with_files(&["moved.c", "a.c", "a.c"])],
        MetricCoupling::by_unit,
    )
    .unwrap();
    assert_eq!(plan.cnodes_of(1), [0, 2, 1, 3].map(Some));
}

#[test]
fn libraries_are_kept_and_never_keep_functions_apart() {
    let with_library = |calls, library: &str| {
        let mut anchor = anchor("t", calls, ONE);
        anchor.regions.iter_mut().find(|region| region.name == "f").unwrap().library = library.into();
        anchor
    };
    let regions = |plan: AlgebraPlan| {
        Vec::from_iter(plan.anchor.regions.iter().map(|region| format!("{}:{}", region.name, region.library))).join(" ")
    };
    let mean = |first: &Anchor, second: &Anchor| {
        let plan = AlgebraPlan::mean(&[first, second], MetricCoupling::by_unit).unwrap();
        (paths(&plan.anchor), regions(plan))
    };
    let (old, first) = (with_library("app .f", ""), with_library("app .f", "libf.so.1"));
    let second = with_library("app .f .g ..f", "libf.so.2");
    assert_eq!(mean(&old, &first), ("app app/f".into(), "app: f:libf.so.1".into()));
    assert_eq!(mean(&old, &second), ("app app/f app/g app/g/f".into(), "app: f:libf.so.2 g:".into()));
    assert_eq!(mean(&first, &second), ("app app/f app/g app/g/f".into(), "app: f:libf.so.1 g:".into()));
    let cut = Cut { roots: [2].into(), ..Cut::default() };
    assert_eq!(regions(AlgebraPlan::cut(&second, &cut, |_| true).unwrap()), "app: g: f:libf.so.2");
}

/// Cuts a profile in which cnode `n` has the time `2^n`, so that each sum shows which cnodes went into it.
fn cut(cut: Cut) -> (String, Vec<(String, f64)>) {
    let anchor = anchor("time", "app .main ..solve ...par ....wait ...send ..other ...par ....solve .....send", ONE);
    let mut writer = Writer::new(Cursor::new(Vec::new()));
    (0..anchor.cnodes.len())
        .for_each(|cnode| writer.row(&anchor, 0, cnode, &Row::Real(vec![f64::from(1 << cnode)])).unwrap());
    let plan = AlgebraPlan::cut(&anchor, &cut, |_| true).unwrap();
    let values = result(&plan, &mut [Operand::open(writer.finish(&anchor).unwrap()).unwrap()]);
    (paths(&plan.anchor), values.into_iter().map(|((_, path), row)| (path, row[0])).collect())
}

fn times(times: &[(&str, f64)]) -> Vec<(String, f64)> {
    times.iter().map(|&(path, time)| (path.into(), time)).collect()
}

#[test]
fn new_roots_are_joined() {
    let expected =
        [("app/solve", 260.0), ("app/solve/par", 8.0), ("app/solve/par/wait", 16.0), ("app/solve/send", 544.0)];
    assert_eq!(cut(Cut { roots: [2, 8].into(), ..Cut::default() }).1, times(&expected));
}

#[test]
fn pruning_keeps_the_total_and_removing_does_not() {
    let expected = [("app", 1.0), ("app/main", 2.0), ("app/main/solve", 60.0)];
    assert_eq!(cut(Cut { pruned: [2].into(), removed: [6].into(), ..Cut::default() }).1, times(&expected));
}

#[test]
fn landmarks_stay_below_a_pruned_path_and_above_a_new_root() {
    let pruned = cut(Cut { pruned: [1].into(), boundaries: [3, 7].into(), ..Cut::default() });
    assert_eq!(pruned.1, times(&[("app", 1.0), ("app/main", 102.0), ("app/main/par", 920.0)]));
    let rooted = cut(Cut { roots: [9].into(), boundaries: [3, 7].into(), ..Cut::default() });
    assert_eq!(rooted, ("app app/par app/par/send".into(), times(&[("app/par/send", 512.0)])));
}

#[test]
fn differences_are_named() {
    let a = anchor("time INS", "app .f", &[("a", 1)]);
    let repeat = anchor("time CYC", "app .f ..g", &[("b", 1)]);
    let differences = Differences::between(&a, &repeat);
    assert!(differences.is_match());
    assert_eq!(
        differences.describe(&a, &repeat),
        [
            r#"only the second has 1 call path ("f > g")"#,
            r#"only the first has 1 metric ("INS")"#,
            r#"only the second has 1 metric ("CYC")"#
        ]
    );
    for (other, how) in [
        (anchor("time INS", "app2 .f", ONE), r#"the programs are "app" and "app2""#),
        (anchor("time INS", "app .f", &[("a", 2)]), r#"only the second has 1 location ("Rank 0: Thread 1")"#),
    ] {
        let differences = Differences::between(&a, &other);
        assert_eq!((differences.is_match(), differences.describe(&a, &other)), (false, vec![how.to_owned()]));
    }
}
