//! A sequential implementation of the replay's results, for single-threaded ranks without one-sided communication.
//!
//! It applies the definitions one after another to a whole run in memory, and shares no code with the replay.

use std::collections::{BTreeMap, HashMap};

use popmeter_eventlog::{CollectivePattern, SendMode};
use popmeter_metrics::{IdealNetwork, WaitState};
use popmeter_replay::{DelayKind, Measure, PerNetwork};

use crate::harness::{FINALIZE, RENDEZVOUS, TEST, computation_before};
use crate::random::{CallId, FinishedOperation, RandomCall, RandomRun};

/// The results of all ranks. The key is the rank, the measure and the activity.
pub type ValueTable = BTreeMap<(usize, Measure, u64), f64>;

/// `rank` has waited for the rank `cause` from `start` to `end`.
#[derive(Clone, Copy)]
struct ReferenceWait {
    rank: usize,
    start: u64,
    end: u64,
    cause: usize,
    delay: DelayKind,
    /// The time of the last collective operation that synchronised the two ranks.
    last_synchronised: u64,
}

/// A part of a rank's timeline.
#[derive(Clone, Copy)]
struct ReferenceSegment {
    start: u64,
    end: u64,
    activity: u64,
    /// The index in `Reference::waits`, if this segment is waiting.
    wait: Option<usize>,
}

/// One operation's reason for its call to wait.
#[derive(Clone, Copy)]
struct WaitReason {
    /// The time at which the partner entered its call, and the partner's rank.
    until: (u64, usize),
    state: WaitState,
    /// The communicator of a collective operation.
    comm: Option<u32>,
    /// The size of a point-to-point message, and the call that started its send.
    bytes: u64,
    send: CallId,
}

/// The expected results of a run.
pub struct Reference<'a> {
    run: &'a RandomRun,
    pub values: ValueTable,
    /// The runtime on each ideal network.
    pub ideal: PerNetwork<u64>,
    waits: Vec<ReferenceWait>,
    /// The timeline of each rank.
    segments: Vec<Vec<ReferenceSegment>>,
}

/// Returns the calls that a member of a collective operation depends on, if it completes the operation at the time
/// `left`.
pub fn awaited(run: &RandomRun, finish: &FinishedOperation, left: u64) -> Vec<CallId> {
    let FinishedOperation::Collective { pattern, root, own, starts, .. } = finish else { return Vec::new() };
    match pattern {
        CollectivePattern::OneToAll if own != root => vec![starts[*root]],
        CollectivePattern::AllToOne if own == root => starts.clone(),
        CollectivePattern::OneToAll | CollectivePattern::AllToOne => Vec::new(),
        CollectivePattern::Scan => starts[..*own].to_vec(),
        _ => starts.iter().copied().filter(|&start| run.at(start).enter <= left).collect(),
    }
}

impl<'a> Reference<'a> {
    pub fn new(run: &'a RandomRun) -> Self {
        let mut reference = Self {
            run,
            values: ValueTable::new(),
            ideal: PerNetwork::default(),
            waits: Vec::new(),
            segments: Vec::new(),
        };
        for rank in 0..run.calls.len() {
            reference.find_waits(rank);
        }
        reference.ideal = PerNetwork::from_fn(|network| reference.retime(network));
        reference.walk_critical_path();
        reference.charge_delays();
        reference
    }

    fn add(&mut self, rank: usize, measure: Measure, activity: impl Into<u64>, value: f64) {
        *self.values.entry((rank, measure, activity.into())).or_default() += value;
    }

    /// Returns the time and the rank of the last entry into `MPI_Finalize`.
    fn last_to_end(&self) -> (u64, usize) {
        self.run.ends.iter().copied().zip(0..).max().unwrap()
    }

    fn extend(&mut self, rank: usize, activity: u64, end: u64, wait: Option<usize>) {
        let start = self.segments[rank].last().map_or(0, |segment| segment.end);
        if end > start {
            self.segments[rank].push(ReferenceSegment { start, end, activity, wait });
        }
    }

    /// Lets `rank` wait from the end of its timeline until `end`, and returns the length of that wait.
    fn wait(
        &mut self,
        rank: usize,
        node: u32,
        (end, cause): (u64, usize),
        state: WaitState,
        last_synchronised: u64,
    ) -> u64 {
        let start = self.segments[rank].last().unwrap().end;
        if end <= start {
            return 0;
        }
        let delay = match state {
            WaitState::LateSender => DelayKind::LateSender,
            WaitState::LateReceiver => DelayKind::LateReceiver,
            WaitState::Barrier => DelayKind::Barrier,
            WaitState::AllToAll => DelayKind::AllToAll,
            WaitState::LateBroadcast => DelayKind::OneToAll,
            WaitState::EarlyReduce => DelayKind::AllToOne,
            _ => DelayKind::OtherMpi,
        };
        self.extend(rank, node.into(), end, Some(self.waits.len()));
        self.waits.push(ReferenceWait { rank, start, end, cause, delay, last_synchronised });
        self.add(rank, Measure::Wait(state), node, (end - start) as f64);
        self.add(rank, Measure::Waits, node, 1.0);
        end - start
    }

    fn reason(&self, call: &RandomCall, finish: &FinishedOperation) -> Option<WaitReason> {
        let entry = |id: CallId| (self.run.at(id).enter, id.0);
        let (until, state, comm, (bytes, send)) = match *finish {
            FinishedOperation::Receive { send, bytes, .. } => (entry(send), WaitState::LateSender, None, (bytes, send)),
            FinishedOperation::Probe { send } => (entry(send), WaitState::Probe, None, (0, send)),
            FinishedOperation::Send { post, start, bytes, mode } => {
                let until = Some(entry(post)).filter(|until| mode != SendMode::Buffered && until.0 < call.leave)?;
                (until, WaitState::LateReceiver, None, (bytes, start))
            }
            FinishedOperation::Collective { pattern, comm, blocks, .. } => {
                let state = match pattern {
                    _ if !blocks => WaitState::NonBlocking,
                    CollectivePattern::Barrier => WaitState::Barrier,
                    CollectivePattern::AllToAll => WaitState::AllToAll,
                    CollectivePattern::OneToAll => WaitState::LateBroadcast,
                    CollectivePattern::AllToOne => WaitState::EarlyReduce,
                    CollectivePattern::Scan => WaitState::EarlyScan,
                    _ => WaitState::Irregular,
                };
                (awaited(self.run, finish, call.leave).into_iter().map(entry).max()?, state, Some(comm), (0, (0, 0)))
            }
        };
        (until.0 > call.enter && call.node != TEST).then_some(WaitReason { until, state, comm, bytes, send })
    }

    /// Builds a rank's timeline, and charges its wait states.
    fn find_waits(&mut self, rank: usize) {
        let run = self.run;
        self.segments.push(Vec::new());
        let (mut last_synchronised, mut job_last_synchronised) = (HashMap::new(), 0);
        let mut late_senders: Vec<(WaitReason, u32, u64)> = Vec::new();
        for call in &run.calls[rank] {
            self.extend(rank, computation_before(call.node), call.enter - call.polled, None);
            self.extend(rank, TEST.into(), call.enter, None);
            for finish in &call.finishes {
                let FinishedOperation::Receive { send, .. } = *finish else { continue };
                for (late, node, length) in late_senders.extract_if(.., |(late, ..)| late.until.0 > run.at(send).enter)
                {
                    let states = [WaitState::WrongOrderDifferentSource, WaitState::WrongOrderSameSource];
                    self.add(rank, Measure::Wait(WaitState::LateSender), node, -(length as f64));
                    self.add(rank, Measure::Wait(states[usize::from(late.until.1 == send.0)]), node, length as f64);
                    for (wrong_order, count) in [(false, -1.0), (true, 1.0)] {
                        self.add(rank, Measure::LateSenders { is_empty: late.bytes == 0, wrong_order }, node, count);
                    }
                }
            }
            let reasons: Vec<_> = call.finishes.iter().filter_map(|finish| self.reason(call, finish)).collect();
            let latest = |is_wanted: &dyn Fn(WaitState) -> bool| {
                reasons.iter().rev().copied().filter(|reason| is_wanted(reason.state)).max_by_key(|reason| reason.until)
            };
            let is_secondary = |state| matches!(state, WaitState::Probe | WaitState::NonBlocking);
            let first = latest(&|state| !is_secondary(state) && state != WaitState::LateReceiver)
                .or(latest(&|state| state == WaitState::LateReceiver));
            for reason in first.into_iter().chain(latest(&is_secondary)) {
                let since = job_last_synchronised.max(last_synchronised.get(&reason.comm).copied().unwrap_or(0));
                let (length, is_empty) =
                    (self.wait(rank, call.node, reason.until, reason.state, since), reason.bytes == 0);
                if reason.state == WaitState::LateSender {
                    self.add(rank, Measure::LateSenders { is_empty, wrong_order: false }, call.node, 1.0);
                    late_senders.push((reason, call.node, length));
                } else if reason.state == WaitState::LateReceiver {
                    self.add(rank, Measure::LateReceivers { is_empty }, run.at(reason.send).node, 1.0);
                }
            }
            if let [FinishedOperation::Collective { comm, pattern, ref starts, blocks: true, .. }] = call.finishes[..]
                && matches!(
                    pattern,
                    CollectivePattern::Barrier | CollectivePattern::AllToAll | CollectivePattern::Irregular
                )
            {
                let last_in = starts.iter().map(|&start| run.at(start).enter).max().unwrap();
                let first_out = starts.iter().map(|&start| run.at(start).leave).min().unwrap();
                if last_in <= first_out {
                    last_synchronised.insert(Some(comm), last_in);
                    job_last_synchronised =
                        if starts.len() == run.calls.len() { last_in } else { job_last_synchronised };
                }
                let state = if pattern == CollectivePattern::Barrier {
                    WaitState::BarrierCompletion
                } else {
                    WaitState::AllToAllCompletion
                };
                if pattern != CollectivePattern::Irregular {
                    self.add(rank, Measure::Wait(state), call.node, (call.leave - first_out) as f64);
                }
            }
            self.extend(rank, call.node.into(), call.leave, None);
        }
        self.extend(rank, computation_before(FINALIZE), run.ends[rank], None);
        self.wait(rank, FINALIZE, self.last_to_end(), WaitState::Finalize, job_last_synchronised);
    }

    /// Re-times the run on an ideal network, and returns its length there. The ranks take turns, and each completes its
    /// next call once the ideal entry times of all calls that it depends on are known.
    fn retime(&mut self, network: IdealNetwork) -> u64 {
        let run = self.run;
        // These runs have no parallel regions, so only the sends differ between the networks.
        let has_rendezvous = match network {
            IdealNetwork::Rendezvous | IdealNetwork::OutsideRegions => true,
            IdealNetwork::Eager => false,
        };
        let gap = |rank: usize, number: usize| {
            let left = number.checked_sub(1).map_or(0, |before| run.calls[rank][before].leave);
            run.calls[rank].get(number).map_or(run.ends[rank], |call| call.enter - call.polled) - left
        };
        let mut entries: Vec<_> = (0..run.calls.len()).map(|rank| vec![gap(rank, 0)]).collect();
        while entries.iter().zip(&run.calls).any(|(entries, calls)| entries.len() <= calls.len()) {
            for rank in 0..entries.len() {
                let number = entries[rank].len() - 1;
                let Some(call) = run.calls[rank].get(number) else { continue };
                let needs = call.finishes.iter().flat_map(|finish| match *finish {
                    FinishedOperation::Receive { send, .. } | FinishedOperation::Probe { send } => vec![send],
                    FinishedOperation::Send { post, bytes, mode, .. } => {
                        let is_large =
                            mode == SendMode::Standard && bytes >= RENDEZVOUS && run.at(post).enter <= call.leave;
                        Vec::from_iter((has_rendezvous && (is_large || mode == SendMode::Synchronous)).then_some(post))
                    }
                    FinishedOperation::Collective { .. } => awaited(run, finish, call.leave),
                });
                let Some(times) =
                    needs.map(|(rank, number)| entries[rank].get(number).copied()).collect::<Option<Vec<_>>>()
                else {
                    continue;
                };
                let left = times.into_iter().fold(entries[rank][number], u64::max);
                self.add(rank, Measure::Ideal(network), call.node, (left - entries[rank][number]) as f64);
                entries[rank].push(left + gap(rank, number + 1));
            }
        }
        let ends: Vec<_> = entries.iter().map(|entries| *entries.last().unwrap()).collect();
        let runtime = *ends.iter().max().unwrap();
        for (rank, end) in ends.iter().enumerate() {
            self.add(rank, Measure::Ideal(network), FINALIZE, (runtime - end) as f64);
        }
        runtime
    }

    fn walk_critical_path(&mut self) {
        let (mut time, mut rank) = self.last_to_end();
        while let Some(&segment) = self.segments[rank].iter().rfind(|segment| segment.start < time) {
            match segment.wait {
                Some(wait) => rank = self.waits[wait].cause,
                None => {
                    self.add(rank, Measure::CriticalPath, segment.activity, (time - segment.start) as f64);
                    time = segment.start;
                }
            }
        }
    }

    /// Charges the short-term and the long-term cost of each wait, the latest wait first.
    fn charge_delays(&mut self) {
        let mut order: Vec<_> = (0..self.waits.len()).collect();
        order.sort_by_key(|&wait| std::cmp::Reverse(self.waits[wait].end));
        // For each wait, the nanoseconds of later waiting that it has caused.
        let mut passed_on = vec![0.0; order.len()];
        for number in order {
            let ReferenceWait { rank, start, end, cause, delay, last_synchronised } = self.waits[number];
            let between =
                self.waits.iter().filter(|other| [(rank, cause), (cause, rank)].contains(&(other.rank, other.cause)));
            let since = between.map(|other| other.end).filter(|&time| time <= start).fold(last_synchronised, u64::max);
            let part = |segment: &ReferenceSegment, until: u64| {
                segment.end.min(until).saturating_sub(segment.start.max(since)) as f64
            };
            let (mut excesses, mut waited) = (BTreeMap::<u64, f64>::new(), Vec::new());
            for segment in &self.segments[cause] {
                match segment.wait {
                    Some(wait) => waited.push((wait, part(segment, end))),
                    None => *excesses.entry(segment.activity).or_default() += part(segment, end),
                }
            }
            for segment in &self.segments[rank] {
                *excesses.entry(segment.activity).or_default() -= part(segment, start);
            }
            excesses.retain(|_, excess| *excess > 0.0);
            let (length, further) = ((end - start) as f64, passed_on[number]);
            let share = (length
                / (excesses.values().sum::<f64>() + waited.iter().map(|(_, nanos)| nanos).sum::<f64>()))
            .min(1.0);
            for (activity, excess) in excesses {
                self.add(cause, Measure::ShortTermCost(delay), activity, excess * share);
                self.add(cause, Measure::LongTermCost(delay), activity, excess * share * further / length);
            }
            for (wait, nanos) in waited {
                passed_on[wait] += nanos * share * (length + further) / length;
            }
        }
    }
}
