//! Replays one window after another, for as long as the time limit allows.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use popmeter_eventlog::{RecordedLog, SamplePoints};
use popmeter_transport::Outcome;

use crate::exchange::rounds::Exchange;
use crate::model::activity::{Activities, ActivityId};
use crate::model::context::{ReplayContext, counted_share};
use crate::model::hash::{MatchKey, ReplayMap};
use crate::model::totals::RankTotals;
use crate::passes::{Unmatched, run_passes, union_of_all_ranks};
use crate::time_limit::TimeLimit;
use crate::windows::{alignment, plan};

/// No error can be stated for fewer windows than this. They are replayed even beyond the time limit, for up to a second.
const FEWEST_WINDOWS: usize = 6;
const TIME_FOR_FEWEST: Duration = Duration::from_secs(1);
/// If more than this share of the windows cannot be used, the others may not speak for the run.
const MOST_LEFT_OUT: f64 = 0.1;
/// If the time would not allow this many windows, they are made shorter, by up to so many halvings.
const WANTED_WINDOWS: f64 = 64.0;
const MOST_HALVINGS: u32 = 2;
/// The share of the time limit that the windows around silences may take.
const SHARE_FOR_SILENCES: f64 = 0.2;

/// The results of one window on one rank.
pub struct ReplayedWindow {
    /// The time on the job's clock that has been counted.
    pub counted: Range<u64>,
    /// The inverse of the probability with which the window was chosen.
    pub weight: f64,
    /// Whether it was chosen for being a long silence. It then stands only for itself.
    pub is_silence: bool,
    pub totals: RankTotals,
    /// The number of the master's calls in each activity. One at an edge counts in part.
    pub calls: ReplayMap<ActivityId, f64>,
}

/// All windows that have been replayed. All ranks have the same ones, in the order of time.
pub struct Sample {
    pub windows: Vec<ReplayedWindow>,
    /// The messages to this rank that lack their send or their receive in the whole run.
    pub unmatched: u64,
    /// Whether the time has run out before all windows were replayed.
    pub is_out_of_time: bool,
    /// For each window around a sample point that could not be used, the reason.
    left_out: Vec<String>,
}

impl Sample {
    /// The number of windows that stand for the run as a whole.
    pub fn size(&self) -> usize {
        self.windows.iter().filter(|window| !window.is_silence).count()
    }

    /// Adds to the `reason` for sampling what the user must know of the windows that were left out. It is an error if the
    /// others allow no estimate.
    pub fn explain(&self, reason: String) -> Result<String, String> {
        let (used, left_out) = (self.size(), self.left_out.len());
        let is_usable = used >= FEWEST_WINDOWS && left_out as f64 <= MOST_LEFT_OUT * (used + left_out) as f64;
        match self.left_out.last() {
            why if !is_usable => {
                Err(format!("too few windows of the run could be replayed, as {}", why.unwrap_or(&reason)))
            }
            Some(why) => Ok(format!("{reason}. Another {left_out} were left out, as {why}")),
            None => Ok(reason),
        }
    }
}

/// What it takes to replay windows.
pub struct WindowReplay<'a, 'b, 'c> {
    pub exchange: &'a mut Exchange<'b>,
    pub run: &'a ReplayContext,
    pub activities: &'a mut Activities<'c>,
    pub has_several_clocks: bool,
    /// At how many of the points, from the first on, the clocks can be trusted.
    pub usable_points: usize,
}

impl WindowReplay<'_, '_, '_> {
    /// Replays the windows around the longest silences, and then those around the `points` in `time`, which is the run
    /// in system time.
    pub async fn replay_sample(
        &mut self,
        log: &mut RecordedLog,
        (points, time): (SamplePoints, Range<u64>),
        time_limit: &mut TimeLimit<'_>,
    ) -> Outcome<Sample> {
        time_limit.is_in_windows = true;
        let (excluded, unmatched) = self.find_unmatched(log).await?;
        let mut sample = Sample { windows: Vec::new(), unmatched, is_out_of_time: false, left_out: Vec::new() };

        let mut silences = Vec::new();
        let deadline = time_limit.spent(0.0) + SHARE_FOR_SILENCES;
        for silence in plan::agree_on_silences(self.exchange, log, &time).await? {
            let is_late = !silences.is_empty() && time_limit.spent(0.0) > deadline;
            if self.exchange.allreduce(is_late, |any, other| *any |= other).await? {
                break;
            }
            if let Ok(window) = self.replay_window(log, &silence, &excluded, time_limit).await? {
                sample.windows.push(ReplayedWindow { is_silence: true, ..window });
                silences.push(silence);
            }
        }

        let all = plan::coarse_to_fine(points, time.clone());
        let mut replayed = Vec::new();
        let (mut halvings, mut since, mut windows_since) = (0, time_limit.spent(0.0), 0.0);
        for (done, &(point, _)) in all.iter().enumerate() {
            let spent = time_limit.spent(done as f64 / all.len() as f64);
            let per_window = (spent - since) / f64::max(windows_since, 1.0);
            if windows_since >= 3.0
                && (1.0 - spent) < per_window * (WANTED_WINDOWS - done as f64)
                && halvings < MOST_HALVINGS
            {
                log.sections.cell_bytes /= 2;
                (halvings, since, windows_since) = (halvings + 1, spent, 0.0);
            }
            let needs_more =
                replayed.iter().flatten().count() < FEWEST_WINDOWS && !time_limit.is_exceeded_by(TIME_FOR_FEWEST);
            let is_late = (spent + 2.0 * per_window > 1.0 && !needs_more) || done >= self.usable_points;
            let Some(cell) = plan::agree_on_cell(self.exchange, log, point, points.level, is_late).await? else {
                sample.is_out_of_time = true;
                break;
            };
            let counted = plan::outside(cell.start.max(time.start)..cell.end.min(time.end), &silences);
            let mut window = None;
            if !counted.is_empty() {
                windows_since += 1.0;
                match self.replay_window(log, &counted, &excluded, time_limit).await? {
                    Ok(results) => window = Some((results, cell.end - cell.start)),
                    Err(reason) => sample.left_out.push(reason),
                }
            }
            replayed.push(window);
        }
        for (period, window) in plan::periods(&all, replayed.len(), points.level).zip(replayed) {
            let weighted =
                |(window, cell_length)| ReplayedWindow { weight: period as f64 / cell_length as f64, ..window };
            sample.windows.extend(window.map(weighted));
        }
        sample.windows.sort_by_key(|window| window.counted.start);
        Ok(sample)
    }

    /// Returns the channels of any rank whose sends and receives differ in number at the end of the run, and by how many
    /// those to this rank do. Such channels would be paired wrongly, so they are left out as in an exact replay.
    async fn find_unmatched(&mut self, log: &RecordedLog) -> Outcome<(BTreeSet<MatchKey>, u64)> {
        let (tallies, communicators) = log.final_tallies();
        let left = alignment::compare_tallies(self.exchange, &tallies, &communicators).await?;
        let unmatched =
            left.by_channel.values().chain(left.unknown_groups.values()).map(|count| count.unsigned_abs()).sum();
        Ok((union_of_all_ranks(self.exchange, left.by_channel.into_keys().collect()).await?, unmatched))
    }

    /// Replays the window around `cell`, and gives it the weight 1. If it cannot be used, all ranks return the reason.
    async fn replay_window(
        &mut self,
        log: &RecordedLog,
        cell: &Range<u64>,
        excluded: &BTreeSet<MatchKey>,
        time_limit: &mut TimeLimit<'_>,
    ) -> Outcome<Result<ReplayedWindow, String>> {
        let Self { exchange, run, activities, has_several_clocks, .. } = self;
        let out_of_step = || "the hosts' system clocks are too far apart; keep them in step with NTP".to_owned();
        let Some([Range { start, end }, counted]) = alignment::agree_on_times(exchange, run, log, cell).await? else {
            return Ok(Err(out_of_step()));
        };
        let (mut window, under_way) = alignment::open_window(exchange, run, log, cell, start..end).await?;
        let context = ReplayContext {
            start,
            end: run.end.max(start),
            job_end: end,
            counted: counted.clone(),
            is_cut: end < run.job_end,
            under_way,
            ..run.for_window()
        };
        let results =
            run_passes(exchange, &context, &mut window.log, Unmatched::Count(excluded), activities, time_limit);
        let mut totals = match results.await? {
            Ok(results) => results.totals,
            Err(reason) => return Ok(Err(reason)),
        };
        // Hosts whose system clocks disagree have kept different stretches of the run, whose operations do not match.
        let unmatched = std::mem::take(&mut totals.quality.unmatched);
        if *has_several_clocks {
            let add = |all: &mut [u64; 2], other: [u64; 2]| *all = [all[0] + other[0], all[1] + other[1]];
            let [unmatched, events] = exchange.allreduce([unmatched, totals.events], add).await?;
            if unmatched > events / 4 + 16 * u64::from(run.ranks) {
                return Ok(Err(out_of_step()));
            }
        }
        let count_calls = |_: &_, _: &mut _| {
            let mut calls = ReplayMap::default();
            for &(node, enter, leave) in window.master_calls.iter().filter(|&&(node, ..)| run.kind(node).is_mpi()) {
                *calls.entry(activities.call(node)).or_default() += counted_share(&counted, enter, leave);
            }
            Ok(calls)
        };
        let calls = exchange.local(count_calls).unwrap_or_default();
        Ok(Ok(ReplayedWindow { counted, weight: 1.0, is_silence: false, totals, calls }))
    }
}
