//! The metric for each thing that the replay measures.

use popmeter_metrics::WaitState;
use popmeter_pop::convention::{IDEAL_METRICS, WAITS_METRIC};
use popmeter_replay::{Delay, Measure};

use crate::metrics::{self, MetricId};

pub fn name_of(state: WaitState) -> &'static str {
    match state {
        WaitState::LateSender => "mpi_latesender",
        WaitState::WrongOrderDifferentSource => "mpi_lswo_different",
        WaitState::WrongOrderSameSource => "mpi_lswo_same",
        WaitState::LateReceiver => "mpi_latereceiver",
        WaitState::Probe => "popmeter_mpi_wait_probe",
        WaitState::Barrier => "mpi_barrier_wait",
        WaitState::BarrierCompletion => "mpi_barrier_completion",
        WaitState::AllToAll => "mpi_wait_nxn",
        WaitState::AllToAllCompletion => "mpi_nxn_completion",
        WaitState::LateBroadcast => "mpi_latebroadcast",
        WaitState::EarlyReduce => "mpi_earlyreduce",
        WaitState::EarlyScan => "mpi_earlyscan",
        WaitState::Irregular => "popmeter_mpi_wait_alltoallv",
        WaitState::Neighbours => "popmeter_mpi_wait_neighbours",
        WaitState::NonBlocking => "popmeter_mpi_wait_nonblocking",
        WaitState::NewCommunicator => "popmeter_mpi_wait_communicator",
        WaitState::Finalize => "mpi_finalize_wait",
        WaitState::NewWindow => "mpi_rma_wait_at_create",
        WaitState::FreeWindow => "mpi_rma_wait_at_free",
        WaitState::Fence => "mpi_rma_wait_at_fence",
        WaitState::EarlyFence => "mpi_rma_early_fence",
        WaitState::LatePost => "mpi_rma_sync_late_post",
        WaitState::EarlyTransfer => "mpi_rma_comm_late_post",
        WaitState::EarlyWait => "mpi_rma_early_wait",
        WaitState::LateComplete => "mpi_rma_late_complete",
        WaitState::LockInSynchronisation => "mpi_rma_sync_lock_competition",
        WaitState::LockInTransfer => "mpi_rma_comm_lock_competition",
        WaitState::ProgressInSynchronisation => "mpi_rma_sync_wait_for_progress",
        WaitState::ProgressInTransfer => "mpi_rma_comm_wait_for_progress",
    }
}

fn short_term(delay: Delay) -> &'static str {
    match delay {
        Delay::LateSender => "delay_latesender",
        Delay::LateReceiver => "delay_latereceiver",
        Delay::Barrier => "delay_barrier",
        Delay::AllToAll => "delay_n2n",
        Delay::OneToAll => "delay_12n",
        Delay::AllToOne => "delay_n21",
        Delay::OtherMpi => "popmeter_delay_other",
        Delay::TeamBarrier => "delay_ompbarrier",
        Delay::IdleThreads => "delay_ompidle",
    }
}

pub fn of(measure: Measure) -> MetricId {
    metrics::named(match measure {
        Measure::Wait(state) => name_of(state),
        Measure::LateSenders { is_empty: false, wrong_order: false } => "mpi_cls_count",
        Measure::LateSenders { is_empty: false, wrong_order: true } => "mpi_clswo_count",
        Measure::LateSenders { is_empty: true, wrong_order: false } => "mpi_sls_count",
        Measure::LateSenders { is_empty: true, wrong_order: true } => "mpi_slswo_count",
        Measure::LateReceivers { is_empty: false } => "mpi_clr_count",
        Measure::LateReceivers { is_empty: true } => "mpi_slr_count",
        Measure::Waits => WAITS_METRIC,
        Measure::UnneededSynchronisations => "mpi_rma_pairsync_unneeded_count",
        Measure::Ideal(variant) => IDEAL_METRICS[variant as usize],
        Measure::CriticalPath => "critical_path",
        Measure::Work => "critical_path_imbalance",
        Measure::ShortTermCost(delay) => short_term(delay),
        Measure::LongTermCost(delay) => return metrics::named(&format!("{}_longterm", short_term(delay))),
    })
}
