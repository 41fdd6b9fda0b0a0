//! Divides all time of all threads into work and losses. All times in this file are summed over threads.
//!
//! A thread that waits is charged to what it waits for: a worker that is idle while its master communicates counts as
//! communication. The time that is lost between ranks is divided as the MPI level of the multiplicative model does.

use popmeter_metrics::TimeClass;

use super::advisor::Advisor;
use crate::models::hybrid::RankSums;
use crate::models::location_sums::Quantity;
use crate::models::teams::RankTeam;
use crate::numeric::{max, ratio};
use crate::report::budget::{BudgetEntry, BudgetItem};
use crate::sections::path_sums::PathQuantity;

/// An entry of less than this share of all time is rounding.
const ROUNDING: f64 = 1e-12;

/// What the threads of one rank lose, apart from their own file calls.
#[derive(Default)]
pub(super) struct RankLosses {
    waiting_for_io: f64,
    /// In communication, waiting for their master's, or outside the focus while other ranks are in it.
    between_ranks: f64,
    /// Its calls of a GPU runtime, and its threads' waiting for those.
    gpu_calls: f64,
    pub serial_code: f64,
    pub thread_imbalance: f64,
    /// The idle time of its pool, and its master's waiting for that.
    pub idle_pool: f64,
    /// The rest of their time in OpenMP, or idle.
    pub synchronisation: f64,
}

/// Takes up to `wanted` out of `pool`, and returns what it got.
fn take(pool: &mut f64, wanted: f64) -> f64 {
    let taken = wanted.clamp(0.0, pool.max(0.0));
    *pool -= taken;
    taken
}

impl Advisor<'_> {
    /// A rank's time in the focus. That is its master's, unless the focus lies inside a parallel region.
    fn time_of(&self, team: &RankTeam) -> f64 {
        max(team.threads.clone().map(|at| self.sums.at(Quantity::Time, at) - self.sums.at(Quantity::IDLE, at)))
    }

    /// The seconds for which each rank is in the focus and does not communicate.
    pub(super) fn busy_times(&self) -> Vec<f64> {
        self.by_rank(|team, rank| (self.time_of(team) - self.communication_of(team, rank)).max(0.0))
    }

    pub(super) fn losses_of(&self, team: &RankTeam, rank: &RankSums) -> RankLosses {
        let (threads, workers) = (rank.threads, rank.threads - 1.0);
        let all = |quantity| self.of_team(quantity, team) * threads;
        let communication = all(Quantity::MPI) - Quantity::MPI_FILES.into_iter().map(all).sum::<f64>();
        let of_tools = all(Quantity::Class(TimeClass::Overhead)) + all(Quantity::Class(TimeClass::OtherRuntimes));
        // What remains is time in OpenMP, idle time, and time in which only other threads are in the focus.
        let mut waiting = threads * self.time_of(team) - rank.useful - rank.io.all - communication - of_tools;
        waiting -= all(Quantity::GPU);

        let in_regions = |quantities: &[Quantity], thread| -> f64 {
            quantities.iter().map(|&quantity| self.sums.in_regions(quantity, thread)).sum()
        };
        let io_in_regions = |thread| in_regions(&Quantity::MPI_FILES, thread) + in_regions(&[Quantity::IO], thread);
        let mpi_in_regions = |thread| in_regions(&[Quantity::MPI], thread) - in_regions(&Quantity::MPI_FILES, thread);
        // Inside a region, the others wait for the thread that spends longest in such calls.
        let waiting_for = |calls: &dyn Fn(usize) -> f64| {
            threads * max(team.threads.clone().map(calls)) - team.threads.clone().map(calls).sum::<f64>()
        };
        let serial_communication = self.communication_of(team, rank) - mpi_in_regions(team.master());

        // A worker is idle also for the time that it lacks, as in a cut of a profile that has no idle time.
        let outside_openmp = waiting - all(Quantity::OPENMP);
        let mut idle = take(&mut waiting, outside_openmp);
        let idle_for_io = take(&mut idle, workers * rank.io.serial);
        let idle_for_mpi = take(&mut idle, workers * serial_communication);
        let gpu_in_regions = |thread| in_regions(&[Quantity::GPU], thread);
        let idle_for_gpu =
            take(&mut idle, workers * (self.of_master(Quantity::GPU, team) - gpu_in_regions(team.master())));
        let of_pool: f64 = team.pool_threads().map(|thread| self.sums.at(Quantity::IDLE, thread)).sum();
        let for_master = ratio((idle_for_io + idle_for_mpi + idle_for_gpu) * team.pool as f64, workers).unwrap_or(0.0);
        let idle_pool = take(&mut idle, (of_pool - for_master).max(0.0) + all(Quantity::Class(TimeClass::ThreadWait)));
        let serial_code = take(&mut idle, (workers - team.pool as f64) * rank.serial);
        // In a focus on a pool's own call paths, its threads lack time without being idle.
        let idle_pool =
            idle_pool + if team.pool as f64 == workers && team.pool > 0 { std::mem::take(&mut idle) } else { 0.0 };
        waiting += idle;
        // If the executions of regions cannot be told apart, each thread's total stands in. That can only make the
        // balance look better than it is, so it gives no false finding.
        let longest = rank.longest.unwrap_or(rank.most_useful_in_regions);
        let thread_imbalance = take(&mut waiting, threads * longest - rank.useful_in_regions);
        RankLosses {
            waiting_for_io: idle_for_io + take(&mut waiting, waiting_for(&io_in_regions)),
            between_ranks: communication
                + idle_for_mpi
                + take(&mut waiting, waiting_for(&mpi_in_regions))
                + threads * (self.report.runtime - self.time_of(team)),
            gpu_calls: all(Quantity::GPU) + idle_for_gpu + take(&mut waiting, waiting_for(&gpu_in_regions)),
            serial_code,
            thread_imbalance,
            idle_pool,
            synchronisation: waiting,
        }
    }

    /// The losses of each rank, in the order of the teams.
    pub(super) fn losses_by_rank(&self) -> Vec<RankLosses> {
        self.teams.by_rank.iter().zip(self.ranks).map(|(team, rank)| self.losses_of(team, rank)).collect()
    }

    /// Divides the time that is `lost` between ranks.
    fn between_ranks(&self, lost: f64) -> Vec<(BudgetItem, f64)> {
        let runtime = self.report.runtime;
        let busy = self.busy_times();
        let most = max(busy.iter().copied()) + self.hidden_imbalance().unwrap_or(0.0);
        let mut imbalance = (most - self.mean(&busy)).max(0.0);
        let without_io = Vec::from_iter(busy.iter().zip(self.ranks).map(|(busy, rank)| busy - rank.lost_to_io()));
        let of_the_rest = max(without_io.iter().copied()) - self.mean(&without_io);
        let of_io = imbalance - self.hidden_imbalance().unwrap_or(0.0) - of_the_rest;
        let mut parts = vec![(BudgetItem::WaitingForIo, take(&mut imbalance, of_io))];

        let mut communication = (runtime - most).max(0.0);
        let transfer = self.report.multiplicative.mpi_transfer.map(|transfer| runtime * (1.0 - transfer));
        let rest = if transfer.is_some() { BudgetItem::Serialisation } else { BudgetItem::Communication };
        parts.push((BudgetItem::Transfer, take(&mut communication, transfer.unwrap_or(0.0))));
        let mut alone = self.serial_phase().map_or(0.0, |phase| phase.loss);
        let of_imbalance = take(&mut imbalance, alone);
        alone -= of_imbalance;
        parts.push((BudgetItem::SerialPhase, of_imbalance + take(&mut communication, alone)));
        parts.extend([(BudgetItem::LoadImbalance, imbalance), (rest, communication)]);
        // The parts are those of the masters. They add up to the threads' loss unless workers make MPI calls too.
        match ratio(lost, parts.iter().map(|(_, time)| time).sum()) {
            Some(scale) => parts.into_iter().map(|(item, time)| (item, time * scale)).collect(),
            None => vec![(BudgetItem::Communication, lost)],
        }
    }

    pub(super) fn budget(&self) -> Vec<BudgetEntry> {
        let losses = self.losses_by_rank();
        let sum = |of: fn(&RankLosses) -> f64| losses.iter().map(of).sum::<f64>();
        let class = |class| self.teams.total(self.sums.of(Quantity::Class(class)));
        let mut synchronisation = sum(|rank| rank.synchronisation);
        // While one thread of a rank creates tasks, the others wait for them, so each thread loses all of that time.
        let threads_per_rank = self.report.locations as f64 / self.ranks.len() as f64;
        let tasks = take(&mut synchronisation, self.paths.total(PathQuantity::TaskManagement) * threads_per_rank);
        let mut parts = self.between_ranks(sum(|rank| rank.between_ranks));
        let between_threads = sum(|rank| rank.waiting_for_io);
        match parts.iter_mut().find(|(item, _)| *item == BudgetItem::WaitingForIo) {
            Some((_, time)) => *time += between_threads,
            None => parts.push((BudgetItem::WaitingForIo, between_threads)),
        }
        parts.extend([
            (BudgetItem::Io, self.report.io_apart.time),
            (BudgetItem::SerialCode, sum(|rank| rank.serial_code)),
            (BudgetItem::ThreadImbalance, sum(|rank| rank.thread_imbalance)),
            (BudgetItem::TaskOverhead, tasks),
            (BudgetItem::ThreadSynchronisation, synchronisation),
            (BudgetItem::IdlePool, sum(|rank| rank.idle_pool)),
            (BudgetItem::GpuCalls, sum(|rank| rank.gpu_calls)),
            (BudgetItem::OtherRuntimes, class(TimeClass::OtherRuntimes)),
            (BudgetItem::Overhead, class(TimeClass::Overhead)),
        ]);
        let threads = self.report.locations as f64;
        let of_windows = self.report.ideal_runtime.error.map(|error| error * threads);
        let entry = |(item, time): (BudgetItem, f64)| {
            let is_replayed = matches!(item, BudgetItem::Serialisation | BudgetItem::Transfer);
            // Each sample of a pool has found its thread either computing or not.
            let of_samples = self.sampling_period().filter(|_| item == BudgetItem::IdlePool).map(|period| {
                let useful = self.report.time.useful();
                (period * ratio(useful * time, useful + time).unwrap_or(0.0)).sqrt()
            });
            BudgetEntry::new(item, time, of_windows.filter(|_| is_replayed).or(of_samples))
        };
        let mut budget = Vec::from_iter(parts.into_iter().map(entry));

        let (mut work, mut variance) = (self.report.time.useful(), 0.0);
        for (item, time, error) in self.hidden_in_useful_time() {
            budget.push(BudgetEntry::new(item, take(&mut work, time), Some(error)));
            variance += error * error;
        }
        budget.retain(|entry| entry.time > ROUNDING * threads * self.report.runtime);
        budget.sort_by(|a, b| b.time.total_cmp(&a.time));
        budget.insert(0, BudgetEntry::new(BudgetItem::Work, work, (variance > 0.0).then(|| variance.sqrt())));
        budget
    }
}
