//! Finds the time and the ranks that show a wait with its surroundings.

use std::collections::BTreeSet;
use std::ops::Range;

use popmeter_pop::RecordedWait;

use crate::graph::TracedRun;
use crate::graph::window::{entry, exit};

/// What an excerpt around a wait should have. Times are nanoseconds from the start of the run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WaitPlace {
    pub wait: Range<u64>,
    pub time: Range<u64>,
    /// In ascending order.
    pub ranks: Vec<u32>,
}

impl TracedRun<'_> {
    /// The time has as much before and after the wait as that lasts, or so many `calls` of the waiting thread on each side if
    /// that is more. The ranks are the waiting one, its cause, their partners and their neighbours, up to `most_ranks`. `None`
    /// if the trace does not have the end of the wait.
    pub fn around<P>(&self, wait: &RecordedWait<P>, calls: usize, most_ranks: usize) -> Option<WaitPlace> {
        let since_start = self.ranks.get(wait.rank as usize)?.start.saturating_sub(self.description.start);
        let start = since_start.saturating_add((wait.start * 1e9).round() as u64);
        let length = (wait.length * 1e9).round() as u64;
        let end = start.saturating_add(length);
        let has_end =
            self.windows.iter().map(|it| (self.time_of(it), it)).filter(|(own, _)| own.start < end && end <= own.end);
        let (traced, window) = has_end.max_by_key(|(own, _)| (end - own.start).min(own.end - end + length))?;

        let thread = self.activities.threads_of_rank[wait.rank as usize].clone().nth(wait.thread as usize)?;
        let of_thread = &window.calls_by_thread[thread];
        let in_run = |point| traced.start.saturating_add(window.time(point) as u64);
        let waiting = of_thread.partition_point(|&call| in_run(exit(call)) < end);
        let first = in_run(entry(*of_thread.get(waiting.saturating_sub(calls))?));
        let last = in_run(exit(of_thread[waiting.saturating_add(calls).min(of_thread.len() - 1)]));
        let time = first.min(start.saturating_sub(length)).max(traced.start)
            ..last.max(end.saturating_add(length)).min(traced.end);

        let rank_of = |call: u32| self.activities.threads[window.calls[call as usize].thread as usize].rank;
        let involved = [wait.rank, wait.partner];
        let messages = window.messages.iter().filter(|message| time.contains(&in_run(exit(message.receive))));
        let pairs = messages.map(|message| [rank_of(message.send), rank_of(message.receive)]);
        let partners = pairs.filter(|pair| pair.iter().any(|rank| involved.contains(rank))).flatten();
        let nearest =
            (1..most_ranks as u32).flat_map(|step| [wait.rank.checked_sub(step), wait.rank.checked_add(step)]);
        let mut ranks = BTreeSet::new();
        for rank in involved.into_iter().chain(partners).chain(nearest.flatten()) {
            if ranks.len() < most_ranks && rank < self.description.ranks {
                ranks.insert(rank);
            }
        }
        Some(WaitPlace { wait: start..end, time, ranks: ranks.into_iter().collect() })
    }
}
