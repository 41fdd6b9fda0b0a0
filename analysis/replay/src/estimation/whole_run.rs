//! Puts the estimates for a whole run together, in the same form as the results of an exact replay.

use std::collections::BTreeMap;

use popmeter_metrics::{IdealNetwork, WaitState};
use popmeter_transport::Outcome;
use serde::{Deserialize, Serialize};

use super::ideal_runtime::{IdealRuntime, MasterEstimate, agree_on_ideal_runtime};
use super::sample::{ReplayedWindow, Sample};
use super::shares::{Estimate, estimate_shares, is_share, is_waiting};
use super::variance::LEAST_ERROR;
use crate::exchange::rounds::Exchange;
use crate::ideal::networks::retimes_call;
use crate::model::activity::{Activities, ActivitySite};
use crate::model::call::CallKind;
use crate::model::context::ReplayContext;
use crate::model::findings::{Measure, SampleSummary, WaitInstance};
use crate::model::input::CallTime;
use crate::model::per_network::PerNetwork;
use crate::model::totals::RankTotals;
use crate::passes::PassResults;

/// The sums over all ranks that the estimates of each rank need.
#[derive(Clone, Default, Serialize, Deserialize)]
struct JobSums {
    /// The weighted sum of the windows' critical paths.
    critical_path: f64,
    /// All waiting in MPI before the closing call: as the windows' weighted sum, and as estimated from shares.
    weighted_waiting: f64,
    waiting: f64,
    /// The estimate of each wait state, with the states that are a part of it.
    wait_states: BTreeMap<WaitState, Estimate>,
}

impl JobSums {
    fn merge(&mut self, other: Self) {
        self.critical_path += other.critical_path;
        self.weighted_waiting += other.weighted_waiting;
        self.waiting += other.waiting;
        for (state, estimate) in other.wait_states {
            self.wait_states.entry(state).or_default().add(&estimate);
        }
    }
}

fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 1.0 }
}

/// Estimates this rank's results. `last_rank` is the one that has entered the closing call last.
pub async fn estimate(
    exchange: &mut Exchange<'_>,
    run: &ReplayContext,
    last_rank: u32,
    sample: &Sample,
    call_times: &[CallTime],
    activities: &mut Activities<'_>,
) -> Outcome<(PassResults, SampleSummary)> {
    let windows = &sample.windows[..];
    let own = exchange.local(|_, _| Ok(RankEstimate::new(run, windows, call_times, activities)));
    let sums = own.as_ref().map(|own| own.sums.clone()).unwrap_or_default();
    let job = exchange.allreduce(sums, JobSums::merge).await?;
    let master = own.as_ref().map(|own| own.master).unwrap_or_default();
    let ideal = agree_on_ideal_runtime(exchange, master).await?;
    let results =
        exchange.local(|_, _| Ok(own.ok_or("it has no estimate")?.complete(run, last_rank, sample, &job, ideal)));
    let error_of = |estimate: &Estimate| estimate.stated_error(estimate.value).ceil() as u64;
    let summary = SampleSummary {
        reason: String::new(),
        windows: sample.size(),
        covered: windows.iter().map(|window| window.counted.end - window.counted.start).sum(),
        ideal_error: ideal[IdealNetwork::Rendezvous].error.ceil() as u64,
        wait_errors: job.wait_states.iter().map(|(&state, estimate)| (state, error_of(estimate))).collect(),
    };
    Ok((results.unwrap_or_default(), summary))
}

/// What one rank can estimate alone.
struct RankEstimate {
    totals: RankTotals,
    sums: JobSums,
    /// The master's time on each ideal network, and the part of that in each of its calls.
    master: PerNetwork<MasterEstimate>,
    ideal_calls: Vec<(IdealNetwork, ActivitySite, f64)>,
    outside_mpi: u64,
    /// The closing call. How long it has waited is known exactly.
    closing: ActivitySite,
}

impl RankEstimate {
    fn new(
        run: &ReplayContext,
        windows: &[ReplayedWindow],
        call_times: &[CallTime],
        activities: &mut Activities<'_>,
    ) -> Self {
        let closing = ActivitySite { activity: activities.call(run.last_node), location: 0 };
        let mut measured = BTreeMap::<_, CallTime>::new();
        let length = run.end.saturating_sub(run.start);
        let (mut outside_mpi, mut unchanged) = (length, PerNetwork::from_fn(|_| length as f64));
        for &call in call_times.iter().filter(|call| call.node != run.last_node) {
            let site = ActivitySite { activity: activities.call(call.node), location: call.location };
            outside_mpi = outside_mpi.saturating_sub(if call.location == 0 { call.nanos } else { 0 });
            if run.kind(call.node) != CallKind::File {
                measured
                    .entry(site)
                    .and_modify(|sum| {
                        *sum = CallTime { nanos: sum.nanos + call.nanos, calls: sum.calls + call.calls, ..call }
                    })
                    .or_insert(call);
                for network in IdealNetwork::ALL {
                    let is_retimed = call.location == 0 && retimes_call(network, call.is_in_parallel_region);
                    unchanged[network] -= if is_retimed { call.nanos as f64 } else { 0.0 };
                }
            }
        }

        let (mut totals, mut sums) = (RankTotals::default(), JobSums::default());
        let (mut ideal, mut ideal_calls) = (PerNetwork::<Estimate>::default(), Vec::new());
        estimate_shares(windows, &measured, |site, measure, estimate| {
            if let Measure::Ideal(network) = measure {
                ideal[network].add(&estimate);
                ideal_calls.push((network, site, estimate.value));
                if network == IdealNetwork::Rendezvous {
                    totals.add(Measure::IdealError, site, estimate.error());
                }
                return;
            }
            totals.add(measure, site, estimate.value);
            if let Measure::Wait(part) = measure {
                totals.add(Measure::WaitError, site, estimate.stated_error(estimate.value));
                sums.waiting += if is_waiting(measure) { estimate.value } else { 0.0 };
                for whole in WaitState::ALL.into_iter().filter(|whole| part.metric().is_within(whole.metric())) {
                    sums.wait_states.entry(whole).or_default().add(&estimate);
                }
            }
        });
        for (&site, call) in measured.iter().filter(|(site, _)| site.location == 0) {
            totals.add(Measure::IdealError, site, LEAST_ERROR * call.nanos as f64);
        }
        let master = PerNetwork::from_fn(|network| MasterEstimate {
            unchanged: unchanged[network],
            in_mpi: ideal[network].value,
            error: ideal[network].stated_error((length - outside_mpi) as f64),
        });
        for window in windows {
            for (site, measure, value) in window.totals.values() {
                if measure == Measure::CriticalPath {
                    sums.critical_path += window.weight * value;
                } else if is_waiting(measure) && site != closing {
                    sums.weighted_waiting += window.weight * value;
                }
            }
        }
        Self { totals, sums, master, ideal_calls, outside_mpi, closing }
    }

    /// Adds the closing call, and the measures that are no shares of a call's time. Those are the windows' weighted sums,
    /// scaled to agree with what is known better: the length of the run, or the estimate of all waiting.
    fn complete(
        self,
        run: &ReplayContext,
        last_rank: u32,
        sample: &Sample,
        job: &JobSums,
        ideal: PerNetwork<IdealRuntime>,
    ) -> PassResults {
        let Self { mut totals, sums, master, ideal_calls, outside_mpi, closing } = self;
        let span = run.job_end.saturating_sub(run.start) as f64;
        let weighted_time =
            |window: &ReplayedWindow| window.weight * (window.counted.end - window.counted.start) as f64;
        let time_scale = ratio(span, sample.windows.iter().map(weighted_time).sum());
        let waiting_scale = ratio(sums.waiting, sums.weighted_waiting);
        let closing_wait = run.job_end.saturating_sub(run.end) as f64;
        let mut weighted_closing_wait = 0.0;
        for ReplayedWindow { weight, totals: own, .. } in &sample.windows {
            for (site, measure, value) in own.values() {
                let scale = match measure {
                    Measure::Wait(WaitState::Finalize) => {
                        weighted_closing_wait += weight * value;
                        continue;
                    }
                    _ if is_share(measure) => continue,
                    Measure::CriticalPath => ratio(span, job.critical_path),
                    Measure::ShortTermCost(kind) | Measure::LongTermCost(kind) if kind.is_mpi() => {
                        ratio(job.waiting, job.weighted_waiting)
                    }
                    _ => time_scale,
                };
                totals.add(measure, site, weight * value * scale);
            }
            for (&partner, nanos) in &own.waited_for {
                *totals.waited_for.entry(partner).or_default() += weight * nanos * waiting_scale;
            }
            for (&state, instances) in &own.instances {
                let all = totals.instances.entry(state).or_default();
                all.count += if state == WaitState::Finalize { 0.0 } else { weight * instances.count * waiting_scale };
                for &instance in &instances.worst {
                    // A long wait can reach into several windows.
                    let is_same = |other: &WaitInstance| {
                        other.location == instance.location
                            && other.start < instance.start + instance.length
                            && instance.start < other.start + other.length
                    };
                    if !all.worst.iter().any(|other| is_same(other) && other.length >= instance.length) {
                        all.worst.retain(|other| !is_same(other));
                        all.offer(instance);
                    }
                }
            }
            totals.events += own.events;
            totals.quality.add(own.quality);
        }
        totals.quality.unmatched = sample.unmatched;
        if closing_wait > 0.0 {
            totals.add(Measure::Wait(WaitState::Finalize), closing, closing_wait);
            totals.add(Measure::Waits, closing, 1.0);
            totals.instances.entry(WaitState::Finalize).or_default().count = 1.0;
            *totals.waited_for.entry(last_rank).or_default() += closing_wait - weighted_closing_wait * waiting_scale;
        }
        // All masters end together on an ideal network. One that would be early waits in the closing call, and the
        // estimates of one that would be late are scaled down.
        let allowed = PerNetwork::from_fn(|network| ideal[network].nanos - master[network].unchanged);
        for (network, site, nanos) in ideal_calls {
            totals.add(Measure::Ideal(network), site, nanos * ratio(allowed[network], master[network].in_mpi).min(1.0));
        }
        for network in IdealNetwork::ALL.into_iter().filter(|&network| allowed[network] > master[network].in_mpi) {
            totals.add(Measure::Ideal(network), closing, allowed[network] - master[network].in_mpi);
        }
        PassResults {
            totals,
            ideal: PerNetwork::from_fn(|network| ideal[network].nanos as u64),
            outside_mpi,
            no_path: None,
        }
    }
}
