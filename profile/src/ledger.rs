//! One thread's account of its time. It knows no clock and no stack: ticks and call paths are passed in.

use std::cell::Cell;
use std::sync::OnceLock;

use popmeter_callpath::{FastMap, Hit, Key, OutOfMemory, try_leak};
use popmeter_counters::TickRate;

use crate::shared::{List, Pair, Sum, Tail};
use crate::{CallTotals, Computation, Count, NodeId, ROOT, ThreadRecording};

/// Calls that follow each other in ever new orders could make the square of the call paths.
const MAX_GAPS: usize = 1 << 16;

/// One thread's totals for one call path.
#[derive(Debug)]
#[repr(C, align(64))]
pub struct Tally {
    ticks: Sum,
    node: NodeId,
    counts: [Sum; Count::LEN],
}

impl Tally {
    /// Only the thread that this was lent to may add.
    #[inline(always)]
    pub fn add(&self, count: Count, amount: u64) {
        self.counts[count as usize].add(amount);
    }
}

/// The computation between the end of one call and the start of the next.
struct Gap {
    from: NodeId,
    to: NodeId,
    ticks: Sum,
}

/// A call path as its thread holds it.
pub(crate) struct Point {
    pub tally: &'static Tally,
    pub node: NodeId,
    /// The gap that last led here. In a loop it is the next one too.
    gap: Cell<Option<&'static Gap>>,
    /// The call that last followed this one, for the same reason.
    pub successor: Cell<Option<(Key, Hit<&'static Point>)>>,
}

/// The part of a ledger that other threads may read.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Account {
    /// When the present interval began; and the call that it is in or follows, with [`INSIDE`].
    present: Pair,
    tallies: List<Tally>,
    gaps: List<Gap>,
    /// When and where the thread was first seen.
    first: OnceLock<(u64, NodeId)>,
    pub checked_paths: Sum,
    pub wrong_paths: Sum,
    pub abandoned_calls: Sum,
}

const INSIDE: u64 = 1 << 32;

pub(crate) struct Ledger {
    pub account: &'static Account,
    since: u64,
    /// The call that the thread is in, or last left.
    pub last: Option<&'static Point>,
    points: FastMap<NodeId, &'static Point>,
    gaps: FastMap<(NodeId, NodeId), &'static Gap>,
    tally_list: Tail<Tally>,
    gap_list: Tail<Gap>,
}

impl Ledger {
    pub fn new(account: &'static Account) -> Self {
        let (tally_list, gap_list) = (Tail(&account.tallies), Tail(&account.gaps));
        Self {
            account,
            since: 0,
            last: None,
            points: FastMap::default(),
            gaps: FastMap::default(),
            tally_list,
            gap_list,
        }
    }

    pub fn point(&mut self, node: NodeId) -> Result<&'static Point, OutOfMemory> {
        if let Some(point) = self.points.get(&node) {
            return Ok(point);
        }
        self.points.try_reserve(1)?;
        let counts = std::array::from_fn(|_| Sum::default());
        let tally = self.tally_list.push(Tally { node, ticks: Sum::default(), counts })?;
        let point = try_leak(Point { tally, node, gap: Cell::new(None), successor: Cell::new(None) })?;
        Ok(self.points.entry(node).or_insert(point))
    }

    pub fn owns(&self, tally: &Tally) -> bool {
        self.points.get(&tally.node).is_some_and(|point| std::ptr::eq(point.tally, tally))
    }

    /// When the present interval began.
    pub fn since(&self) -> u64 {
        self.since
    }

    /// Starts the account at `now`, as if a call at `point` had just ended.
    pub fn open(&mut self, now: u64, point: &'static Point) {
        self.account.first.get_or_init(|| (now, point.node));
        self.advance(now, point, 0);
    }

    /// Ends the present interval and returns its length. Time never runs backwards, whatever the clock says.
    #[inline(always)]
    fn advance(&mut self, now: u64, point: &'static Point, inside: u64) -> u64 {
        let elapsed = now.saturating_sub(self.since);
        self.since += elapsed;
        self.last = Some(point);
        self.account.present.set([self.since, u64::from(point.node) | inside]);
        elapsed
    }

    #[inline(always)]
    pub fn enter(&mut self, now: u64, point: &'static Point) -> Result<(), OutOfMemory> {
        let gap = match (self.last, point.gap.get()) {
            (Some(last), Some(gap)) if gap.from == last.node => gap,
            _ => self.gap_before(now, point)?,
        };
        gap.ticks.add(self.advance(now, point, INSIDE));
        point.tally.add(Count::Visits, 1);
        Ok(())
    }

    #[inline(always)]
    pub fn leave(&mut self, now: u64, point: &'static Point) {
        point.tally.ticks.add(self.advance(now, point, 0));
    }

    fn gap_before(&mut self, now: u64, point: &'static Point) -> Result<&'static Gap, OutOfMemory> {
        if self.last.is_none() {
            self.open(now, point);
        }
        let mut ends = (self.last.map_or(ROOT, |last| last.node), point.node);
        if self.gaps.len() >= MAX_GAPS && !self.gaps.contains_key(&ends) {
            ends.0 = ROOT;
        }
        let gap = match self.gaps.get(&ends) {
            Some(gap) => gap,
            None => {
                self.gaps.try_reserve(1)?;
                let gap = self.gap_list.push(Gap { from: ends.0, to: ends.1, ticks: Sum::default() })?;
                *self.gaps.entry(ends).or_insert(gap)
            }
        };
        point.gap.set(Some(gap));
        Ok(gap)
    }
}

impl Account {
    /// The totals up to `end`. A thread that is known to have lived since `start` has computed up to its first call.
    pub fn read(&self, start: Option<u64>, end: u64, rate: TickRate) -> ThreadRecording {
        let open_call = self.present.get().filter(|[_, call]| call & INSIDE != 0);
        let totals = |tally: &Tally| {
            let open = open_call.filter(|[_, call]| *call as NodeId == tally.node);
            let ticks = tally.ticks.get() + open.map_or(0, |[since, _]| end.saturating_sub(since));
            CallTotals { node: tally.node, nanos: rate.nanos(ticks), counts: tally.counts.each_ref().map(Sum::get) }
        };
        let lead_in = start.zip(self.first.get()).map(|(start, &(first, to))| (ROOT, to, first.saturating_sub(start)));
        let gaps = lead_in.into_iter().chain(self.gaps.iter().map(|gap| (gap.from, gap.to, gap.ticks.get())));
        let computation = gaps.map(|(from, to, ticks)| Computation { from, to, nanos: rate.nanos(ticks) });
        ThreadRecording {
            calls: self.tallies.iter().map(totals).filter(|call| call.counts[Count::Visits as usize] > 0).collect(),
            computation: computation.filter(|computation| computation.nanos > 0).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use popmeter_counters::Stamp;

    use super::*;

    /// Plays calls of (node, entry, exit) at two ticks to the nanosecond.
    fn play(calls: &[(NodeId, u64, Option<u64>)], start: Option<u64>, end: u64) -> ThreadRecording {
        let mut ledger = Ledger::new(Box::leak(Box::default()));
        for &(node, entry, exit) in calls {
            let point = ledger.point(node).unwrap();
            ledger.enter(2 * entry, point).unwrap();
            exit.inspect(|exit| ledger.leave(2 * exit, point));
        }
        let rate = TickRate::between(Stamp { ticks: 0, nanos: 0 }, Stamp { ticks: 2, nanos: 1 });
        ledger.account.read(start.map(|start| 2 * start), 2 * end, rate)
    }

    fn calls(thread: &ThreadRecording) -> Vec<(NodeId, u64, u64)> {
        thread.calls.iter().map(|call| (call.node, call.nanos, call.counts[Count::Visits as usize])).collect()
    }

    fn gaps(thread: &ThreadRecording) -> Vec<(NodeId, NodeId, u64)> {
        thread.computation.iter().map(|gap| (gap.from, gap.to, gap.nanos)).collect()
    }

    #[test]
    fn every_tick_goes_to_one_call_or_one_gap() {
        let thread = play(
            &[(1, 13, Some(15)), (2, 20, Some(21)), (1, 28, Some(31)), (1, 32, Some(33)), (2, 40, None)],
            Some(10),
            44,
        );
        assert_eq!(calls(&thread), [(1, 6, 3), (2, 5, 2)]);
        assert_eq!(gaps(&thread), [(ROOT, 1, 3), (1, 1, 1), (1, 2, 12), (2, 1, 7)]);
        assert_eq!(thread.nanos(), 44 - 10);
    }

    #[test]
    fn a_thread_of_unknown_lifetime_counts_from_its_first_call_to_its_last() {
        assert_eq!(play(&[(1, 13, Some(15)), (2, 20, Some(21))], None, 44).nanos(), 21 - 13);
    }

    #[test]
    fn a_clock_that_steps_back_adds_no_time() {
        let thread = play(&[(1, 10, Some(8)), (2, 9, Some(12))], None, 12);
        assert_eq!((calls(&thread), gaps(&thread)), (vec![(1, 0, 1), (2, 2, 1)], vec![]));
    }

    #[test]
    fn gaps_past_the_limit_keep_their_time() {
        let nodes = (1..300).flat_map(|first| (1..300).flat_map(move |second| [first, second]));
        let script: Vec<_> = nodes.zip(0..).map(|(node, step)| (node, 2 * step, Some(2 * step + 1))).collect();
        let thread = play(&script, None, u64::MAX / 2);
        assert!(thread.computation.len() <= MAX_GAPS + 300);
        assert_eq!(thread.nanos(), 2 * script.len() as u64 - 1);
    }
}
