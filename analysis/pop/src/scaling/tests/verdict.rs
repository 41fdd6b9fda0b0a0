//! Tests of which losses a scaling table names, in which order, and when it calls the runs healthy.

use super::*;

/// A run with one thread in each rank, this useful time in all, and this Load Balance, Serialisation and Transfer.
fn factored(ranks: usize, useful: f64, [balance, serialisation, transfer]: [f64; 3]) -> ScalingRun {
    let parallel = balance * serialisation * transfer;
    let mut run = run(ranks, 1, useful / (ranks as f64 * parallel), useful);
    run.report.standard = StandardModel {
        parallel: Some(parallel),
        load_balance: Some(balance),
        communication: Some(serialisation * transfer),
        serialisation: Some(serialisation),
        transfer: Some(transfer),
    };
    run
}

/// The table of a run on one rank that computes for 12 s and loses nothing, and of these larger runs.
fn after_a_perfect_run(larger: &[ScalingRun]) -> ScalingTable {
    strong(&[&[factored(1, 12.0, [1.0; 3])], larger].concat())
}

fn facts(table: &ScalingTable) -> Vec<String> {
    table.findings().into_iter().map(|finding| finding.fact).collect()
}

#[test]
fn the_factor_that_loses_most_is_first() {
    let table = after_a_perfect_run(&[factored(4, 20.0, [1.0, 1.0, 0.13]), factored(2, 12.0, [1.0, 1.0, 0.5])]);
    assert_eq!(
        facts(&table),
        [
            "Transfer is 0.130 at 4x1: time goes into moving data between ranks. That costs 33.5 s per thread, or \
             87.0% of the runtime. It is 0.500 at 2x1.",
            "Computation Scaling is 0.600 at 4x1: the same work takes more computing time than at the smallest size. \
             That costs 2.00 s per thread, or 5.2% of the runtime. At this size, a value under 0.800 is a sign of bad \
             computational scaling."
        ]
    );
    let table = after_a_perfect_run(&[factored(4, 20.0, [1.0, 1.0, 0.9])]);
    assert_eq!(losses(&table), [("computation_scaling", "4x1"), ("transfer", "4x1")]);
}

#[test]
fn the_losses_add_up_to_what_global_efficiency_loses() {
    let table = after_a_perfect_run(&[factored(4, 24.0, [0.75, 0.5, 0.5])]);
    let found: Vec<_> = table.losses.iter().map(|loss| (loss.metric, loss.lost, loss.share * 32.0)).collect();
    assert_eq!(
        found,
        [
            ("transfer", 16.0, 16.0),
            ("serialisation", 8.0, 8.0),
            ("computation_scaling", 3.0, 3.0),
            ("load_balance", 2.0, 2.0)
        ]
    );
    assert_eq!(values(&table, "global")[1], Some(3.0 / 32.0));
}

#[test]
fn healthy_means_that_no_efficiency_loses_five_percent() {
    let with = |factors| after_a_perfect_run(&[factored(4, 12.0, factors)]);
    let healthy = with([0.951, 1.0, 1.0]);
    assert_eq!(
        (healthy.healthy, &*healthy.remarks()[0]),
        (true, "Healthy: no efficiency in the table loses 5% or more.")
    );
    assert!(healthy.notes[0].starts_with("Not looked at: whether the computation at 1x1 is itself efficient"));
    for (factors, metric) in
        [([0.95, 1.0, 1.0], "load_balance"), ([1.0, 0.97, 0.97], "communication"), ([0.97, 1.0, 0.97], "parallel")]
    {
        let table = with(factors);
        assert_eq!((table.healthy, losses(&table)), (false, vec![(metric, "4x1")]));
    }
    assert_eq!(losses(&after_a_perfect_run(&[factored(4, 12.4, [0.97, 1.0, 1.0])])), [("global", "4x1")]);
    assert_eq!(
        losses(&strong(&[factored(2, 12.0, [0.5, 1.0, 1.0]), factored(4, 12.0, [1.0; 3])])),
        [("load_balance", "2x1")]
    );
}

#[test]
fn too_little_measurement_is_not_healthy() {
    let mut broken = run(4, 1, 3.0, 12.0);
    broken.report.complete = false;
    for table in [after_a_perfect_run(&[]), after_a_perfect_run(&[broken])] {
        assert_eq!((table.healthy, table.losses.len()), (false, 0));
        assert!(table.remarks()[0].starts_with("No efficiency that was measured loses 5% or more."));
    }
}

#[test]
fn a_failed_check_is_named_even_under_five_percent() {
    let table = strong(&[factored(16, 12.0, [1.0; 3]), factored(17, 12.5, [1.0; 3])]);
    assert_eq!((losses(&table), table.losses[0].value), (vec![("computation_scaling", "17x1")], 0.96));
}

#[test]
fn counters_replace_computation_scaling_by_its_factors() {
    let table = strong(&[counted(factored(1, 8.0, [1.0; 3]), 30, 16), counted(factored(4, 32.0, [1.0; 3]), 60, 32)]);
    assert_eq!(losses(&table), [("instruction_scaling", "4x1"), ("frequency_scaling", "4x1")]);
}

#[test]
fn a_loss_that_one_repeat_lacks_may_be_chance() {
    let is_chance = |best| {
        let table = after_a_perfect_run(&[0.8, best].map(|balance| factored(4, 12.0, [balance, 1.0, 1.0])));
        (table.losses[0].within_spread, facts(&table)[0].contains("This may be chance"))
    };
    assert_eq!([0.96, 0.94].map(is_chance), [(true, true), (false, false)]);
}

#[test]
fn rows_of_one_name_are_told_apart() {
    let runs = [run(1, 1, 30.0, 60.0), hybrid(25.0, 20.0, 7.0, 12.0)];
    let table = strong(&runs);
    let names: Vec<_> = table.losses.iter().map(|loss| &*loss.name).collect();
    assert_eq!(
        names,
        ["Transfer", "Load Balance under OpenMP Parallel", "Load Balance under Process Efficiency", "Serial Region"]
    );
}
