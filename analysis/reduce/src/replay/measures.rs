//! The metric for each quantity that the replay computes.

use popmeter_metrics::Metric;
use popmeter_replay::{DelayKind, Measure};

/// The metric that shows `measure`. Work has no metric of its own, and only goes into the critical path's imbalance.
pub fn metric_of(measure: Measure) -> Metric {
    match measure {
        Measure::Wait(state) => state.metric(),
        Measure::LateSenders { is_empty: false, wrong_order: false } => Metric::LateSenders,
        Measure::LateSenders { is_empty: false, wrong_order: true } => Metric::LateSendersWrongOrder,
        Measure::LateSenders { is_empty: true, wrong_order: false } => Metric::EmptyLateSenders,
        Measure::LateSenders { is_empty: true, wrong_order: true } => Metric::EmptyLateSendersWrongOrder,
        Measure::LateReceivers { is_empty: false } => Metric::LateReceivers,
        Measure::LateReceivers { is_empty: true } => Metric::EmptyLateReceivers,
        Measure::Waits => Metric::MpiWaits,
        Measure::UnneededSynchronisations => Metric::UnneededRmaPairSyncs,
        Measure::Ideal(network) => network.metric(),
        Measure::WaitError => Metric::WaitError,
        Measure::IdealError => Metric::IdealTimeError,
        Measure::CriticalPath => Metric::CriticalPath,
        Measure::Work => Metric::CriticalPathImbalance,
        Measure::ShortTermCost(delay) => cost_metrics(delay).short_term,
        Measure::LongTermCost(delay) => cost_metrics(delay).long_term,
    }
}

struct DelayCostMetrics {
    short_term: Metric,
    long_term: Metric,
}

fn cost_metrics(delay: DelayKind) -> DelayCostMetrics {
    let (short_term, long_term) = match delay {
        DelayKind::LateSender => (Metric::DelayLateSenderShortTerm, Metric::DelayLateSenderLongTerm),
        DelayKind::LateReceiver => (Metric::DelayLateReceiverShortTerm, Metric::DelayLateReceiverLongTerm),
        DelayKind::Barrier => (Metric::DelayBarrierShortTerm, Metric::DelayBarrierLongTerm),
        DelayKind::AllToAll => (Metric::DelayNxNShortTerm, Metric::DelayNxNLongTerm),
        DelayKind::OneToAll => (Metric::DelayLateBroadcastShortTerm, Metric::DelayLateBroadcastLongTerm),
        DelayKind::AllToOne => (Metric::DelayEarlyReduceShortTerm, Metric::DelayEarlyReduceLongTerm),
        DelayKind::OtherMpi => (Metric::DelayOtherShortTerm, Metric::DelayOtherLongTerm),
        DelayKind::TeamBarrier => (Metric::DelayOmpBarrierShortTerm, Metric::DelayOmpBarrierLongTerm),
        DelayKind::IdleThreads => (Metric::DelayOmpIdleThreadsShortTerm, Metric::DelayOmpIdleThreadsLongTerm),
    };
    DelayCostMetrics { short_term, long_term }
}
