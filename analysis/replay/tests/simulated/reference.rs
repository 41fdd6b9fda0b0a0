//! The definitions, applied one after another to a whole run in memory. It shares no code with the replay.

use std::collections::{BTreeMap, HashMap};

use popmeter_eventlog::{Pattern, SendMode};
use popmeter_metrics::{IdealNetwork, WaitState};
use popmeter_replay::{Delay, Measure};

use crate::harness::{FINALIZE, RENDEZVOUS, TEST, computation_before};
use crate::random::{Call, CallId, Finish, Run};

/// By rank, measure and activity.
pub type Values = BTreeMap<(usize, Measure, u64), f64>;

#[derive(Clone, Copy)]
struct Wait {
    rank: usize,
    start: u64,
    end: u64,
    cause: usize,
    delay: Delay,
    /// The last collective operation that has brought the two in step.
    in_step: u64,
}

#[derive(Clone, Copy)]
struct Segment {
    start: u64,
    end: u64,
    activity: u64,
    wait: Option<usize>,
}

/// A reason to wait: until when and for whom, the kind, and its communicator or the message's size and start.
#[derive(Clone, Copy)]
struct Reason {
    until: (u64, usize),
    state: WaitState,
    comm: Option<u32>,
    message: (u64, CallId),
}

pub struct Reference<'a> {
    run: &'a Run,
    pub values: Values,
    pub ideal: [u64; 2],
    waits: Vec<Wait>,
    segments: Vec<Vec<Segment>>,
}

/// The starts that a member of a collective operation depends on.
fn awaited(run: &Run, finish: &Finish, left: u64) -> Vec<CallId> {
    let Finish::Collective { pattern, root, own, starts, .. } = finish else { return Vec::new() };
    match pattern {
        Pattern::OneToAll if own != root => vec![starts[*root]],
        Pattern::AllToOne if own == root => starts.clone(),
        Pattern::OneToAll | Pattern::AllToOne => Vec::new(),
        Pattern::Scan => starts[..*own].to_vec(),
        _ => starts.iter().copied().filter(|&start| run.at(start).enter <= left).collect(),
    }
}

impl<'a> Reference<'a> {
    pub fn new(run: &'a Run) -> Self {
        let mut reference = Self { run, values: Values::new(), ideal: [0; 2], waits: Vec::new(), segments: Vec::new() };
        (0..run.calls.len()).for_each(|rank| reference.find_waits(rank));
        reference.ideal = [IdealNetwork::Rendezvous, IdealNetwork::Eager].map(|variant| reference.retime(variant));
        reference.walk_critical_path();
        reference.charge_delays();
        reference
    }

    pub fn waits_in_calls_left_before(&self, time: u64) -> usize {
        let call = |wait: &Wait| self.run.calls[wait.rank].iter().find(|call| call.leave >= wait.end);
        self.waits.iter().filter_map(call).filter(|call| call.leave < time).count()
    }

    fn add(&mut self, rank: usize, measure: Measure, activity: impl Into<u64>, value: f64) {
        *self.values.entry((rank, measure, activity.into())).or_default() += value;
    }

    fn last_to_end(&self) -> (u64, usize) {
        self.run.ends.iter().copied().zip(0..).max().unwrap()
    }

    fn extend(&mut self, rank: usize, activity: u64, end: u64, wait: Option<usize>) {
        let start = self.segments[rank].last().map_or(0, |segment| segment.end);
        self.segments[rank].extend((end > start).then_some(Segment { start, end, activity, wait }));
    }

    fn wait(&mut self, rank: usize, node: u32, (end, cause): (u64, usize), state: WaitState, in_step: u64) -> u64 {
        let start = self.segments[rank].last().unwrap().end;
        if end <= start {
            return 0;
        }
        let delay = match state {
            WaitState::LateSender => Delay::LateSender,
            WaitState::LateReceiver => Delay::LateReceiver,
            WaitState::Barrier => Delay::Barrier,
            WaitState::AllToAll => Delay::AllToAll,
            WaitState::LateBroadcast => Delay::OneToAll,
            WaitState::EarlyReduce => Delay::AllToOne,
            _ => Delay::OtherMpi,
        };
        self.extend(rank, node.into(), end, Some(self.waits.len()));
        self.waits.push(Wait { rank, start, end, cause, delay, in_step });
        self.add(rank, Measure::Wait(state), node, (end - start) as f64);
        self.add(rank, Measure::Waits, node, 1.0);
        end - start
    }

    fn reason(&self, call: &Call, finish: &Finish) -> Option<Reason> {
        let entry = |id: CallId| (self.run.at(id).enter, id.0);
        let (until, state, comm, message) = match *finish {
            Finish::Receive { send, bytes } => (entry(send), WaitState::LateSender, None, (bytes, send)),
            Finish::Probe { send } => (entry(send), WaitState::Probe, None, (0, send)),
            Finish::Send { post, start, bytes, mode } => {
                let until = Some(entry(post)).filter(|until| mode != SendMode::Buffered && until.0 < call.leave)?;
                (until, WaitState::LateReceiver, None, (bytes, start))
            }
            Finish::Collective { pattern, comm, blocks, .. } => {
                let state = match pattern {
                    _ if !blocks => WaitState::NonBlocking,
                    Pattern::Barrier => WaitState::Barrier,
                    Pattern::AllToAll => WaitState::AllToAll,
                    Pattern::OneToAll => WaitState::LateBroadcast,
                    Pattern::AllToOne => WaitState::EarlyReduce,
                    Pattern::Scan => WaitState::EarlyScan,
                    _ => WaitState::Irregular,
                };
                (awaited(self.run, finish, call.leave).into_iter().map(entry).max()?, state, Some(comm), (0, (0, 0)))
            }
        };
        (until.0 > call.enter && call.node != TEST).then_some(Reason { until, state, comm, message })
    }

    fn find_waits(&mut self, rank: usize) {
        let run = self.run;
        self.segments.push(Vec::new());
        let (mut in_step, mut all_in_step) = (HashMap::new(), 0);
        let mut late_senders: Vec<(Reason, u32, u64)> = Vec::new();
        for call in &run.calls[rank] {
            self.extend(rank, computation_before(call.node), call.enter - call.polled, None);
            self.extend(rank, TEST.into(), call.enter, None);
            for finish in &call.finishes {
                let Finish::Receive { send, .. } = *finish else { continue };
                for (late, node, length) in late_senders.extract_if(.., |(late, ..)| late.until.0 > run.at(send).enter)
                {
                    let states = [WaitState::WrongOrderDifferentSource, WaitState::WrongOrderSameSource];
                    self.add(rank, Measure::Wait(WaitState::LateSender), node, -(length as f64));
                    self.add(rank, Measure::Wait(states[usize::from(late.until.1 == send.0)]), node, length as f64);
                    for (wrong_order, count) in [(false, -1.0), (true, 1.0)] {
                        self.add(
                            rank,
                            Measure::LateSenders { is_empty: late.message.0 == 0, wrong_order },
                            node,
                            count,
                        );
                    }
                }
            }
            let reasons: Vec<_> = call.finishes.iter().filter_map(|finish| self.reason(call, finish)).collect();
            let latest = |is_wanted: &dyn Fn(WaitState) -> bool| {
                reasons.iter().rev().copied().filter(|reason| is_wanted(reason.state)).max_by_key(|reason| reason.until)
            };
            let is_further = |state| matches!(state, WaitState::Probe | WaitState::NonBlocking);
            let first = latest(&|state| !is_further(state) && state != WaitState::LateReceiver)
                .or(latest(&|state| state == WaitState::LateReceiver));
            for reason in first.into_iter().chain(latest(&is_further)) {
                let since = all_in_step.max(in_step.get(&reason.comm).copied().unwrap_or(0));
                let (length, is_empty) =
                    (self.wait(rank, call.node, reason.until, reason.state, since), reason.message.0 == 0);
                if reason.state == WaitState::LateSender {
                    self.add(rank, Measure::LateSenders { is_empty, wrong_order: false }, call.node, 1.0);
                    late_senders.push((reason, call.node, length));
                } else if reason.state == WaitState::LateReceiver {
                    self.add(rank, Measure::LateReceivers { is_empty }, run.at(reason.message.1).node, 1.0);
                }
            }
            if let [
                Finish::Collective {
                    comm,
                    pattern: pattern @ (Pattern::Barrier | Pattern::AllToAll | Pattern::Irregular),
                    ref starts,
                    blocks: true,
                    ..
                },
            ] = call.finishes[..]
            {
                let last_in = starts.iter().map(|&start| run.at(start).enter).max().unwrap();
                let first_out = starts.iter().map(|&start| run.at(start).leave).min().unwrap();
                if last_in <= first_out {
                    in_step.insert(Some(comm), last_in);
                    all_in_step = if starts.len() == run.calls.len() { last_in } else { all_in_step };
                }
                let state = if pattern == Pattern::Barrier {
                    WaitState::BarrierCompletion
                } else {
                    WaitState::AllToAllCompletion
                };
                if pattern != Pattern::Irregular {
                    self.add(rank, Measure::Wait(state), call.node, (call.leave - first_out) as f64);
                }
            }
            self.extend(rank, call.node.into(), call.leave, None);
        }
        self.extend(rank, computation_before(FINALIZE), run.ends[rank], None);
        self.wait(rank, FINALIZE, self.last_to_end(), WaitState::Finalize, all_in_step);
    }

    /// Lets each rank go on as far as it can, in turn, until all are at the end. Returns the ideal runtime.
    fn retime(&mut self, variant: IdealNetwork) -> u64 {
        let run = self.run;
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
                    Finish::Receive { send, .. } | Finish::Probe { send } => vec![send],
                    Finish::Send { post, bytes, mode, .. } => {
                        let is_large =
                            mode == SendMode::Standard && bytes >= RENDEZVOUS && run.at(post).enter <= call.leave;
                        Vec::from_iter(
                            (variant == IdealNetwork::Rendezvous && (is_large || mode == SendMode::Synchronous))
                                .then_some(post),
                        )
                    }
                    Finish::Collective { .. } => awaited(run, finish, call.leave),
                });
                let Some(times) =
                    needs.map(|(rank, number)| entries[rank].get(number).copied()).collect::<Option<Vec<_>>>()
                else {
                    continue;
                };
                let left = times.into_iter().fold(entries[rank][number], u64::max);
                self.add(rank, Measure::Ideal(variant), call.node, (left - entries[rank][number]) as f64);
                entries[rank].push(left + gap(rank, number + 1));
            }
        }
        let ends: Vec<_> = entries.iter().map(|entries| *entries.last().unwrap()).collect();
        let runtime = *ends.iter().max().unwrap();
        ends.iter()
            .enumerate()
            .for_each(|(rank, end)| self.add(rank, Measure::Ideal(variant), FINALIZE, (runtime - end) as f64));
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

    fn charge_delays(&mut self) {
        let mut order: Vec<_> = (0..self.waits.len()).collect();
        order.sort_by_key(|&wait| std::cmp::Reverse(self.waits[wait].end));
        let mut passed_on = vec![0.0; order.len()];
        for number in order {
            let Wait { rank, start, end, cause, delay, in_step } = self.waits[number];
            let between =
                self.waits.iter().filter(|other| [(rank, cause), (cause, rank)].contains(&(other.rank, other.cause)));
            let since = between.map(|other| other.end).filter(|&time| time <= start).fold(in_step, u64::max);
            let part =
                |segment: &Segment, until: u64| segment.end.min(until).saturating_sub(segment.start.max(since)) as f64;
            let (mut excesses, mut waited) = (BTreeMap::<u64, f64>::new(), Vec::new());
            for segment in &self.segments[cause] {
                match segment.wait {
                    Some(wait) => waited.push((wait, part(segment, end))),
                    None => *excesses.entry(segment.activity).or_default() += part(segment, end),
                }
            }
            self.segments[rank]
                .iter()
                .for_each(|segment| *excesses.entry(segment.activity).or_default() -= part(segment, start));
            excesses.retain(|_, excess| *excess > 0.0);
            let (length, further) = ((end - start) as f64, passed_on[number]);
            let share = (length
                / (excesses.values().sum::<f64>() + waited.iter().map(|(_, nanos)| nanos).sum::<f64>()))
            .min(1.0);
            for (activity, excess) in excesses {
                self.add(cause, Measure::ShortTermCost(delay), activity, excess * share);
                self.add(cause, Measure::LongTermCost(delay), activity, excess * share * further / length);
            }
            waited.into_iter().for_each(|(wait, nanos)| passed_on[wait] += nanos * share * (length + further) / length);
        }
    }
}
