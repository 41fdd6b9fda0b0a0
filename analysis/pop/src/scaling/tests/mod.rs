//! Tests of the scaling table, on reports whose figures are set directly.

mod verdict;

use popmeter_cube::{Anchor, Cnode, Group, Location, MetricDefinition, Region, SystemNode};
use popmeter_metrics::TimeClass;

use super::factors::{FactorTree, factors_of};
use super::*;
use crate::convention::{attribute, counter};
use crate::models::examples::{ExampleJob, ExampleRank};
use crate::{
    CounterSummary, DeviceModel, Fold, Gpu, HotSpot, IdealRuntime, Model, Selection, StandardModel, TimeSplit,
};

/// A run of `ranks` with `threads` each, which has this runtime and this useful time in all, but no efficiencies.
fn run(ranks: usize, threads: usize, runtime: f64, useful: f64) -> ScalingRun {
    let anchor = Anchor {
        attributes: [(attribute::FORMAT.to_owned(), "1".to_owned())].into(),
        regions: vec![Region { name: "app".into(), ..Region::default() }],
        cnodes: vec![Cnode::default()],
        metrics: ["time", "comp"]
            .map(|name| MetricDefinition { name: name.into(), ..MetricDefinition::default() })
            .into(),
        system: vec![SystemNode::default()],
        groups: vec![Group { kind: "process".into(), ..Group::default() }],
        locations: vec![Location { kind: "thread".into(), ..Location::default() }],
        ..Anchor::default()
    };
    let mut report = Fold::new(&anchor, &Selection::default()).unwrap().finish(&anchor, None);
    report.ranks = ranks;
    report.locations = ranks * threads;
    report.runtime = runtime;
    report.time =
        TimeSplit::new(|class| if class == TimeClass::Useful { Some(useful) } else { report.time.get(class) });
    ScalingRun { name: format!("run{ranks}"), configuration: 0, report }
}

/// Gives a run hardware counts that cover all of its useful time.
fn counted(mut run: ScalingRun, instructions: u64, cycles: u64) -> ScalingRun {
    let events = [(counter::INSTRUCTIONS.to_owned(), instructions), (counter::CYCLES.to_owned(), cycles)].into();
    run.report.counters = Some(CounterSummary { events, coverage: Some(1.0), ..CounterSummary::default() });
    run
}

fn strong(runs: &[ScalingRun]) -> ScalingTable {
    ScalingTable::new(runs, &ProblemGrowth::Strong, None).unwrap()
}

fn values(table: &ScalingTable, key: &str) -> Vec<Option<f64>> {
    table.row(key).unwrap().cells.iter().map(|cell| cell.map(|cell| cell.value)).collect()
}

fn verdicts(table: &ScalingTable) -> Vec<(&str, CheckOutcome)> {
    table.checks.iter().map(|check| (check.metric, check.verdict)).collect()
}

fn losses(table: &ScalingTable) -> Vec<(&str, &str)> {
    table.losses.iter().map(|loss| (loss.metric, &*loss.size)).collect()
}

/// The same runs as in the next test, which had a GPU for each rank. Only the devices' times are given here.
#[test]
fn specfem3d_gives_its_published_table_from_the_times_of_its_devices() {
    let runs = [(8, 2001.806, 0.995, 0.995), (64, 255.948, 0.986, 0.988), (128, 135.478, 0.945, 0.948)];
    let runs = runs.into_iter().chain([(256, 73.846, 0.887, 0.892), (512, 61.4, 0.541, 0.547)]);
    let table = strong(&Vec::from_iter(runs.map(|(ranks, runtime, parallel, orchestration)| {
        let most = orchestration * runtime;
        let mut kernels = vec![(parallel * runtime * ranks as f64 - most) / (ranks - 1) as f64; ranks];
        kernels[0] = most;
        let mut run = run(ranks, 1, runtime, 1.0);
        let model = DeviceModel::new(&kernels, None, runtime);
        run.report.gpu = Some(Gpu { devices: Some(ranks), model, ..Gpu::default() });
        run
    })));
    for (key, published) in [
        ("gpu_global", [0.995, 0.973, 0.919, 0.843, 0.507]),
        ("gpu_computation_scaling", [1.0, 0.987, 0.972, 0.950, 0.937]),
        ("gpu_parallel", [0.995, 0.986, 0.945, 0.887, 0.541]),
        ("gpu_load_balance", [1.0, 0.998, 0.996, 0.994, 0.989]),
        ("gpu_pop_orchestration", [0.995, 0.988, 0.948, 0.892, 0.547]),
    ] {
        let found = values(&table, key);
        assert!(found.iter().zip(published).all(|(a, b)| (a.unwrap() - b).abs() < 0.001), "{key}: {found:?}");
    }
    assert_eq!(losses(&table)[0], ("gpu_pop_orchestration", "512x1"));
    assert!(losses(&table).iter().all(|(metric, _)| metric.starts_with("gpu_")));
}

#[test]
fn runs_that_differ_only_in_their_devices_are_sizes_of_their_own() {
    let runs = [(1, 10.0), (2, 6.0)].map(|(devices, runtime)| {
        let mut run = run(1, 1, runtime, 1.0);
        let model = DeviceModel::new(&vec![10.0 / devices as f64; devices], None, runtime);
        run.report.gpu = Some(Gpu { devices: Some(devices), model, ..Gpu::default() });
        run
    });
    let table = strong(&runs);
    assert_eq!(Vec::from_iter(table.columns.iter().map(|column| &*column.label)), ["1x1+1gpu", "1x1+2gpu"]);
    assert_eq!(values(&table, "gpu_global"), [Some(1.0), Some(10.0 / 12.0)]);
    let weak = ScalingTable::new(&runs, &ProblemGrowth::Weak, None).unwrap();
    assert!(weak.columns[1].work == 2.0 && weak.warnings[0].contains("the devices grow 2.00 times"));
}

/// The figures are from JSC's beginner's guide to the POP metrics, which gives three digits.
#[test]
fn specfem3d_gives_its_published_table() {
    let ranks = [8, 64, 128, 256, 512];
    let runtimes = [2001.806, 255.948, 135.478, 73.846, 61.4];
    let parallel = [0.995, 0.986, 0.945, 0.887, 0.541];
    let balance = [1.0, 0.998, 0.996, 0.994, 0.989];
    let orchestration = [0.995, 0.988, 0.948, 0.892, 0.547];
    let at = |size: usize| {
        let mut run = run(ranks[size], 1, runtimes[size], parallel[size] * ranks[size] as f64 * runtimes[size]);
        run.report.standard = StandardModel {
            parallel: Some(parallel[size]),
            load_balance: Some(balance[size]),
            communication: Some(orchestration[size]),
            ..StandardModel::default()
        };
        run
    };
    let table = strong(&[3, 0, 4, 1, 2].map(at));
    for (key, published) in [
        ("global", [0.995, 0.973, 0.919, 0.843, 0.507]),
        ("computation_scaling", [1.0, 0.987, 0.972, 0.950, 0.937]),
        ("parallel", parallel),
        ("load_balance", balance),
        ("communication", orchestration),
        ("speedup", [1.0, 7.821, 14.776, 27.108, 32.603]),
    ] {
        let found = values(&table, key);
        assert!(found.iter().zip(published).all(|(a, b)| (a.unwrap() - b).abs() < 0.001), "{key}: {found:?}");
    }
    assert_eq!(table.warnings, [""; 0]);
    assert_eq!(values(&table, "instruction_scaling"), [None; 5]);
    // Computation Scaling passes its check at every size, yet loses 5% at two.
    assert!(verdicts(&table).iter().all(|&(_, verdict)| verdict != CheckOutcome::Fails));
    assert_eq!(
        losses(&table),
        [
            ("communication", "512x1"),
            ("communication", "256x1"),
            ("communication", "128x1"),
            ("computation_scaling", "256x1"),
            ("computation_scaling", "512x1")
        ]
    );
    assert!(!table.healthy && !table.text().contains("Healthy"));
    assert_eq!(table.row("global").unwrap().cells[4].unwrap().grade, Some(Grade::Poor));
}

#[test]
fn counters_split_computation_scaling_and_findings_go_by_saving() {
    let table = strong(&[counted(run(1, 1, 8.0, 8.0), 3000, 1600), counted(run(4, 1, 10.0, 32.0), 4000, 4800)]);
    let last = |key| values(&table, key)[1].unwrap();
    assert_eq!(["computation_scaling", "instruction_scaling", "frequency_scaling"].map(last), [0.25, 0.75, 0.75]);
    assert_eq!(last("ipc_scaling"), (4000.0 / 4800.0) / (3000.0 / 1600.0));
    assert_eq!(["global", "speedup", "ideal_speedup", "frequency"].map(last), [0.2, 0.8, 4.0, 150.0]);
    let found: Vec<_> =
        table.checks.iter().map(|check| (check.issue.unwrap(), check.threshold, check.saving.unwrap())).collect();
    assert_eq!(
        found,
        [
            ("bad computational scaling", 0.8, 6.0),
            ("contention for shared resources", 0.85, (1.0 - last("ipc_scaling")) * 8.0),
            ("added or replicated work", 0.85, 2.0)
        ]
    );
    // The instructions show that the problem has not grown, although the time has, so there is no warning of weak
    // scaling.
    assert_eq!(table.warnings, [""; 0]);
}

#[test]
fn thresholds_follow_the_factor_and_the_aspect_follows_what_grew() {
    let table = strong(&[run(2, 1, 9.0, 16.0), run(2, 2, 9.0, 18.0), run(8, 1, 9.0, 20.0), run(8, 4, 9.0, 24.0)]);
    let checks = table.checks.iter().filter(|check| check.metric == "computation_scaling");
    let found: Vec<_> = checks.map(|check| (&*check.size, check.aspect, check.threshold, check.issue)).collect();
    assert_eq!(
        found,
        [
            ("2x2", "openmp", 0.8f64.sqrt(), Some("poor thread scaling")),
            ("8x1", "mpi", 0.8, None),
            ("8x4", "hybrid", 0.8 * 0.8, None)
        ]
    );
}

#[test]
fn no_finding_rests_on_the_spread_of_either_size() {
    let verdict = |small: [f64; 2], large: [f64; 2]| {
        let runs = [small.map(|useful| run(1, 1, 20.0, useful)), large.map(|useful| run(4, 1, 9.0, useful))];
        verdicts(&strong(&runs.concat()))[0].1
    };
    assert_eq!(verdict([10.0, 10.0], [12.0, 12.5]), CheckOutcome::Passes);
    assert_eq!(verdict([10.0, 10.0], [12.0, 16.0]), CheckOutcome::WithinSpread);
    assert_eq!(verdict([8.0, 12.0], [14.0, 14.0]), CheckOutcome::WithinSpread);
    assert_eq!(verdict([9.0, 11.0], [14.0, 16.0]), CheckOutcome::Fails);
}

#[test]
fn weak_and_stated_work_scale_the_reference_and_contradictions_are_named() {
    let (same, grown) = ([run(1, 1, 8.0, 8.0), run(4, 1, 2.5, 8.0)], [run(1, 1, 8.0, 8.0), run(4, 1, 16.0, 40.0)]);
    let table = |runs: &[ScalingRun], problem| ScalingTable::new(runs, &problem, None).unwrap();
    let weak = table(&grown, ProblemGrowth::Weak);
    assert_eq!(["global", "computation_scaling", "speedup"].map(|key| values(&weak, key)[1].unwrap()), [0.5, 0.8, 2.0]);
    assert_eq!(values(&table(&grown, ProblemGrowth::Stated(vec![10.0, 50.0])), "computation_scaling"), [Some(1.0); 2]);
    assert_eq!((weak.warnings.len(), strong(&same).warnings.len()), (0, 0));
    assert!(
        strong(&grown).warnings[0].starts_with("This looks like weak scaling: from 1x1 to 4x1 the threads grow 4.00")
    );
    assert!(table(&same, ProblemGrowth::Weak).warnings[0].starts_with("This does not look like weak scaling"));
    assert!(table(&same, ProblemGrowth::Stated(vec![1.0, 2.0])).warnings[0].starts_with("The work grows less"));
    assert_eq!(strong(&[run(16, 1, 1.0, 8.0), run(17, 1, 1.0, 8.0)]).warnings, [""; 0]);
    for work in [vec![1.0], vec![1.0, 0.0], vec![1.0, f64::NAN]] {
        assert_eq!(
            ScalingTable::new(&same, &ProblemGrowth::Stated(work), None),
            Err(ScalingError::Work(vec!["1x1".into(), "4x1".into()]))
        );
    }
    assert_eq!(ScalingTable::new(&[], &ProblemGrowth::Strong, Some(Model::Cube)), Err(ScalingError::NoRuns));
}

/// A run of two ranks of two threads with all models filled in. On rank 0, the master computes alone for `serial`
/// seconds, and the worker computes for `slowest`.
fn hybrid(runtime: f64, ideal: f64, serial: f64, slowest: f64) -> ScalingRun {
    let rank = |serial: f64, inside: [f64; 2]| ExampleRank {
        useful: vec![serial + inside[0], inside[1]],
        useful_in_regions: inside.into(),
        in_regions: 14.0,
        outside_mpi: serial + 14.0,
        longest: Some(13.0),
    };
    let ranks = [rank(serial, [8.0, slowest]), rank(2.0, [11.0, 8.0])];
    let ideal = IdealRuntime { replay: Some(ideal), outside_regions: Some(ideal), ..IdealRuntime::default() };
    let job = ExampleJob { ranks: &ranks, runtime, ideal };
    let mut run = run(2, 2, runtime, ranks.iter().flat_map(|rank| &rank.useful).sum());
    let report = &mut run.report;
    report.standard = job.standard();
    report.multiplicative = job.multiplicative();
    report.additive = job.additive();
    report.cube = job.cube();
    run
}

#[test]
fn combined_repeats_keep_the_identities_of_every_model() {
    let runs = [run(1, 1, 30.0, 30.0), hybrid(25.0, 20.0, 3.0, 10.0), hybrid(40.0, 23.0, 7.0, 12.0)];
    for (_, model) in Model::NAMES {
        let table = ScalingTable::new(&runs, &ProblemGrowth::Strong, Some(model)).unwrap();
        let value = |row: &ScalingRow| row.cells[1].unwrap().value;
        let mut parents = 0;
        for (index, row) in table.rows.iter().enumerate().filter(|(_, row)| row.key != "computation_scaling") {
            let below = table.rows[index + 1..].iter().take_while(|child| child.depth > row.depth);
            let children: Vec<_> = below.filter(|child| child.depth == row.depth + 1).map(value).collect();
            let [first, second] = children[..] else { continue };
            let expected =
                if model == Model::Additive && row.depth > 0 { first + second - 1.0 } else { first * second };
            assert!((value(row) - expected).abs() < 1e-12, "{model:?} {}", row.key);
            parents += 1;
        }
        assert_eq!(parents, factors_of(FactorTree { model, io_apart: false }).len().div_ceil(2));
    }
    let table = strong(&runs);
    assert_eq!(table.model, Model::Additive);
    let spread = Some(RepeatRange { min: 0.75, max: 1.2 });
    assert_eq!(
        table.row("speedup").unwrap().cells[1],
        Some(ScalingCell { value: 30.0 / 32.5, repeats: 2, spread, grade: None })
    );
    assert!(table.warnings[0].starts_with("The repeats at 2x2 took from 25.0 s to 40.0 s"));
}

#[test]
fn each_figure_is_from_the_last_configuration_that_has_it() {
    let table = strong(&[counted(run(1, 1, 9.0, 8.0), 30, 20), ScalingRun { configuration: 1, ..run(1, 1, 7.0, 6.0) }]);
    assert_eq!(["runtime", "ipc", "frequency"].map(|key| values(&table, key)[0].unwrap()), [7.0, 1.5, 2.5]);
    assert!(table.warnings[0].starts_with("The configurations at 1x1 took from 7.00 s to 9.00 s"));

    let mut replayed = run(1, 1, 9.0, 8.0);
    replayed.report.wait_states = Some(Vec::new());
    assert_eq!(
        values(&strong(&[replayed, ScalingRun { configuration: 1, ..run(1, 1, 7.0, 6.0) }]), "runtime"),
        [Some(9.0)]
    );
}

#[test]
fn partial_runs_and_counts_give_no_scaling() {
    let mut runs = [1, 2, 4].map(|ranks| counted(run(ranks, 1, 8.0, 8.0), 30, 20));
    runs[1].report.counters.as_mut().unwrap().coverage = Some(0.5);
    runs[2].report.complete = false;
    let table = strong(&runs);
    assert_eq!(values(&table, "instruction_scaling"), [Some(1.0), None, None]);
    assert_eq!(values(&table, "global"), [Some(1.0), Some(0.5), None]);
    assert_eq!(table.warnings, ["run4 lacks some ranks or threads, so it gives no Computation Scaling."]);
}

#[test]
fn only_growth_beyond_the_sampling_error_is_named() {
    let sampled = |mut run: ScalingRun, spots: [(&str, f64, u64); 2]| {
        let spot = |(name, time, samples): (&str, f64, u64)| HotSpot {
            path: vec![name.into()],
            time,
            samples,
            error: time / (samples as f64).sqrt(),
            flops: None,
            memory_bytes: None,
            vector_share: None,
            mix: None,
            balance: None,
            ipc: None,
        };
        run.report.computation = Some(spots.map(spot).into());
        run
    };
    let table = strong(&[
        sampled(run(1, 1, 8.0, 8.0), [("solve", 4.0, 400), ("rare", 4.0, 4)]),
        sampled(run(4, 1, 4.0, 16.0), [("rare", 9.0, 9), ("solve", 7.0, 700)]),
    ]);
    assert_eq!(table.checks[0].functions, [FunctionGrowth { path: vec!["solve".into()], extra: 3.0 }]);
}

#[test]
fn names_stay_text() {
    let mut odd = run(1, 1, 8.0, 8.0);
    odd.report.program = "=<b>|\x1b[2J*".into();
    let table = strong(&[odd, run(2, 1, 4.0, 8.0)]);
    assert!(table.markdown().starts_with("## \\=\\<b>\\|"), "{}", table.markdown());
    assert!(!table.markdown().contains('\x1b') && !table.text().contains("\x1b[2J") && !table.csv().contains('='));
}
