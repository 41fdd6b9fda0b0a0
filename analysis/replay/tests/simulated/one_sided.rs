//! The exact wait states of one-sided communication. The log treats windows like communicators, so these tests use
//! `MPI_COMM_WORLD` as their window.

use popmeter_eventlog::{Collective, CollectivePattern, Event, Rma};
use popmeter_metrics::WaitState;
use popmeter_replay::{Measure, Tuning};

use crate::faults::total;
use crate::harness::{RankLog, ReplayOptions, TRANSFER, WORLD, call, run};

fn rma(action: Rma, peer: impl Into<Option<u32>>) -> Event {
    Event::Rma { comm: WORLD, action, peer: peer.into() }
}

fn fence(closes: bool) -> Event {
    Event::Collective {
        request: None,
        comm: WORLD,
        what: Collective { receives: closes, ..Collective::without_data(CollectivePattern::Fence) },
    }
}

/// Replays one script for each rank, both with the shortest chunks and as one chunk. A script lists calls as (entry,
/// exit, event). `expected` lists all waiting as (rank, wait state, time), and `unneeded` has each rank's number of
/// unneeded synchronisations. Times are microseconds.
#[track_caller]
fn assert_waits(scripts: &[&[(u64, u64, Event)]], expected: &[(usize, WaitState, u64)], unneeded: &[u64]) {
    for chunk_steps in [1, 4096] {
        let events = |&(enter, leave, event): &(u64, u64, Event)| {
            let is_transfer = matches!(event, Event::Rma { action: Rma::Access, .. });
            call(if is_transfer { TRANSFER } else { 4 }, 1000 * enter, 1000 * leave, [event])
        };
        let rank = |(script, rank): (&&[_], u32)| {
            RankLog::new(rank, scripts.len() as u32, 1_000_000, script.iter().flat_map(events))
        };
        let options = ReplayOptions { tuning: Tuning { chunk_steps, ..Tuning::default() }, ..ReplayOptions::default() };
        let findings = run(scripts.iter().zip(0..).map(rank).collect(), options);
        let mut found = Vec::new();
        for (rank, own) in findings.iter().enumerate() {
            found.extend(own.values.iter().filter_map(|value| match value.measure {
                Measure::Wait(state) => Some((rank, state, value.value / 1000)),
                _ => None,
            }));
        }
        assert_eq!(found, expected);
        assert_eq!(
            findings.iter().map(|own| total(own, Measure::UnneededSynchronisations)).collect::<Vec<_>>(),
            unneeded
        );
    }
}

#[test]
fn a_fence_waits_first_for_an_access_and_then_for_its_origin() {
    assert_waits(
        &[
            &[(1, 2, fence(false)), (30, 40, rma(Rma::Access, 1)), (70, 75, fence(true))],
            &[(8, 9, fence(false)), (10, 76, fence(true))],
        ],
        &[(1, WaitState::Fence, 30), (1, WaitState::EarlyFence, 30)],
        &[2, 1],
    );
}

#[test]
fn a_late_post_is_charged_to_the_call_that_blocks_and_a_late_complete_to_the_target() {
    let [start, access, complete] = [rma(Rma::Start, 1), rma(Rma::Access, 1), rma(Rma::Complete, None)];
    let (post, wait) = (rma(Rma::Post, 0), rma(Rma::Wait, None));
    assert_waits(
        &[
            &[
                (5, 21, start),
                (22, 30, access),
                (50, 51, complete),
                (60, 61, start),
                (62, 81, access),
                (82, 83, complete),
                (90, 91, start),
                (92, 99, complete),
            ],
            &[(20, 21, post), (25, 52, wait), (80, 81, post), (84, 85, wait), (98, 99, post), (100, 101, wait)],
        ],
        &[
            (0, WaitState::LatePost, 15 + 6),
            (0, WaitState::EarlyTransfer, 18),
            (1, WaitState::EarlyWait, 5),
            (1, WaitState::LateComplete, 20),
        ],
        &[1, 1],
    );
}

#[test]
fn a_lock_waits_for_a_holder_that_conflicts_and_for_a_target_that_computes() {
    let [shared, exclusive, unlock] = [Rma::LockShared, Rma::LockExclusive, Rma::Unlock].map(|action| rma(action, 2));
    assert_waits(
        &[
            &[
                (1, 2, exclusive),
                (40, 43, unlock),
                (100, 101, shared),
                (120, 121, unlock),
                (200, 201, shared),
                (210, 262, rma(Rma::Access, 2)),
                (270, 271, unlock),
            ],
            &[(10, 45, shared), (46, 47, unlock), (110, 130, shared), (131, 132, unlock)],
            &[(0, 150, Event::FileAccess), (260, 300, Event::FileAccess)],
        ],
        &[(0, WaitState::ProgressInTransfer, 50), (1, WaitState::LockInSynchronisation, 33)],
        &[0, 0, 0],
    );
}
