//! Decodes the records of one window into calls and their points, and matches the operations of all ranks.

use std::sync::OnceLock;

use ahash::AHashMap;
use popmeter_trace::{Error, Pattern, Record, SendMode, Window};

use super::activities::{Activities, ActivityId, PathKind, UNCHANGED};
use super::teams::Teams;
use super::window::{Call, NO_POINT, Point, PointId, TeamRole, WindowGraph, entry, exit};

/// More calls in a window would not leave all of its points and edges a number of 32 bits.
const MAX_CALLS: usize = 1 << 29;
/// The number of a call that the window does not have.
pub const NO_CALL: u32 = u32::MAX;

/// A send, a receive, a probe, or one member's part in a collective operation.
#[derive(Clone, Copy)]
pub struct Operation {
    /// The calls that have started and completed it. The second may be [`NO_CALL`].
    pub started: u32,
    pub completed: u32,
    pub rank: u32,
}

pub struct MatchedMessage {
    pub send: Operation,
    pub receive: Operation,
    pub bytes: u64,
    pub mode: SendMode,
    /// Whether `receive` has only found the message.
    pub is_probe: bool,
}

#[derive(Clone, Copy)]
pub struct Member {
    pub operation: Operation,
    /// Its rank in the communicator.
    pub position: u32,
    pub pattern: Pattern,
    pub is_root: bool,
    pub bytes: u64,
}

/// A window whose graph has points, but as yet only the edges of forks and joins.
pub struct MatchedWindow {
    pub graph: WindowGraph,
    pub messages: Vec<MatchedMessage>,
    /// The members of each collective operation, and the calls of each barrier of a team.
    pub collectives: Vec<Vec<Member>>,
    pub team_barriers: Vec<Vec<u32>>,
}

/// The operations of one channel, as indexes into [`Decoder::operations`].
#[derive(Default)]
struct Channel {
    sends: Vec<(u32, u64, SendMode)>,
    /// Each with whether it is a probe.
    receives: Vec<(u32, bool)>,
    under_way: i64,
}

/// A communicator as one rank has it.
struct Communicator {
    key: u64,
    position: u32,
    /// The number of its next collective operation.
    next: u64,
}

/// What the numbers in one rank's records stand for, and where that rank has got to.
#[derive(Default)]
struct RankState {
    rank: u32,
    channels: Vec<usize>,
    communicators: Vec<Communicator>,
    /// The index of each of its operations that a record can refer to.
    operations: Vec<u32>,
    /// The entry into its latest call, and the number of that call.
    time: u64,
    call: Option<u32>,
    teams: Teams,
}

struct Decoder<'a> {
    activities: &'a Activities,
    graph: WindowGraph,
    /// For each thread of the job, what it does after its latest call.
    doing: Vec<ActivityId>,
    operations: Vec<Operation>,
    channel_numbers: AHashMap<u64, usize>,
    channels: Vec<Channel>,
    /// The key is that of a communicator, and the number of an operation on it.
    collective_numbers: AHashMap<(u64, u64), usize>,
    /// Each member has the index of its operation.
    collectives: Vec<Vec<(u32, Member)>>,
}

const UNKNOWN_NUMBER: Error = Error::Damaged("a call refers to something that the trace does not have");

impl MatchedWindow {
    pub fn new(window: &Window<'_>, activities: &Activities) -> Result<Self, Error> {
        let description = window.description.clone();
        let (time, counted) = (&description.time, &description.counted);
        let is_weight = (0.0..1e18).contains(&description.role.weight());
        if !(is_weight && time.start <= counted.start && counted.start <= counted.end && counted.end <= time.end) {
            return Err(Error::Damaged("a window is impossible"));
        }
        // This also bounds the memory for windows that have nothing in the file.
        if window.records.len() != activities.threads_of_rank.len() {
            return Err(Error::Damaged("a window lacks a rank"));
        }
        let graph = WindowGraph {
            description,
            calls: Vec::new(),
            points: Vec::new(),
            edges: Vec::new(),
            order: Vec::new(),
            messages: Vec::new(),
            calls_by_thread: vec![Vec::new(); activities.threads.len()],
            nanos_without_partner: 0.0,
            wildcard_calls: Vec::new(),
            critical_path: OnceLock::new(),
        };
        let mut decoder = Decoder {
            activities,
            graph,
            doing: vec![UNCHANGED; activities.threads.len()],
            operations: Vec::new(),
            channel_numbers: AHashMap::new(),
            channels: Vec::new(),
            collective_numbers: AHashMap::new(),
            collectives: Vec::new(),
        };
        let mut team_barriers = Vec::new();
        for (&rank, parts) in &window.records {
            let mut state = RankState { rank, ..RankState::default() };
            for mut bytes in parts.iter().copied() {
                while !bytes.is_empty() {
                    decoder.add(&mut state, Record::read(&mut bytes)?).ok_or(UNKNOWN_NUMBER)?;
                }
            }
            if decoder.graph.calls_by_thread[activities.threads_of_rank[rank as usize].start].is_empty() {
                return Err(Error::Damaged("a window lacks a rank"));
            }
            decoder.graph.edges.append(&mut state.teams.edges);
            team_barriers.append(&mut state.teams.barriers);
        }
        let messages = decoder.match_messages();
        let with_operation = |(index, member)| Member { operation: decoder.operations[index as usize], ..member };
        let collectives = decoder.collectives.into_iter().map(|all| all.into_iter().map(with_operation).collect());
        Ok(Self { messages, collectives: collectives.collect(), team_barriers, graph: decoder.graph })
    }
}

fn latest_point(graph: &WindowGraph, thread: usize) -> PointId {
    graph.calls_by_thread[thread].last().map_or(NO_POINT, |&call| exit(call))
}

impl Decoder<'_> {
    /// `None` if the record refers to something that does not exist.
    fn add(&mut self, state: &mut RankState, record: Record) -> Option<()> {
        if let Record::Call { thread, node, delay, length } = record {
            state.time = state.time.checked_add(delay)?;
            state.call = Some(self.add_call(state, thread, node, length)?);
            return Some(());
        }
        let call = state.call?;
        let thread = self.graph.calls[call as usize].thread as usize;
        let next_operation = self.operations.len() as u32;
        let operation = |is_blocking| Operation {
            started: call,
            completed: if is_blocking { call } else { NO_CALL },
            rank: state.rank,
        };
        match record {
            Record::Call { .. } => {}
            Record::Channel { key, under_way } => {
                let number = *self.channel_numbers.entry(key).or_insert(self.channels.len());
                self.channels.resize_with(self.channels.len().max(number + 1), Channel::default);
                self.channels[number].under_way |= under_way;
                state.channels.push(number);
            }
            Record::Communicator { key, rank, earlier } => {
                state.communicators.push(Communicator { key, position: rank, next: earlier });
            }
            Record::Send { channel, bytes, mode, is_blocking } => {
                self.channels[*state.channels.get(channel as usize)?].sends.push((next_operation, bytes, mode));
                self.operations.push(operation(is_blocking));
                state.operations.push(next_operation);
            }
            Record::Receive { channel, is_blocking } => {
                self.channels[*state.channels.get(channel as usize)?].receives.push((next_operation, false));
                self.operations.push(operation(is_blocking));
                state.operations.push(next_operation);
            }
            Record::Probe { channel } => {
                self.channels[*state.channels.get(channel as usize)?].receives.push((next_operation, true));
                self.operations.push(operation(true));
            }
            Record::Collective { communicator, pattern, is_root, bytes, is_blocking } => {
                let operation = operation(is_blocking);
                let Communicator { key, position, next } = state.communicators.get_mut(communicator as usize)?;
                let number = *self.collective_numbers.entry((*key, *next)).or_insert(self.collectives.len());
                *next = next.checked_add(1)?;
                self.collectives.resize_with(self.collectives.len().max(number + 1), Vec::new);
                let member = Member { operation, position: *position, pattern, is_root, bytes };
                self.collectives[number].push((next_operation, member));
                self.operations.push(operation);
                state.operations.push(next_operation);
            }
            Record::Complete { operations_ago } => {
                let index = *state.operations.get(state.operations.len().checked_sub(operations_ago as usize)?)?;
                self.operations[index as usize].completed = call;
            }
            Record::UnknownPartner => self.note_lack_of_partner(call),
            Record::Wildcard if self.graph.wildcard_calls.last() == Some(&call) => {}
            Record::Wildcard => self.graph.wildcard_calls.push(call),
            Record::Fork { team } => state.teams.fork(team, call),
            Record::Begin { team } => {
                state.teams.begin(team, thread, call, self.graph.points[entry(call) as usize].previous);
                self.set_team_role(call, TeamRole::Begin);
            }
            Record::TeamBarrier => _ = state.teams.barrier(thread, call),
            Record::Arrive => state.teams.arrive(thread),
            Record::Join => {
                state.teams.join(thread, call, |member| latest_point(&self.graph, member));
                self.set_team_role(call, TeamRole::Join);
            }
        }
        Some(())
    }

    fn add_call(&mut self, state: &RankState, thread: u32, node: u32, length: u64) -> Option<u32> {
        let thread = self.activities.threads_of_rank[state.rank as usize].clone().nth(thread as usize)?;
        let site = self.activities.site(thread, node)?;
        let (graph, doing) = (&mut self.graph, &mut self.doing[thread]);
        let call = Some(graph.calls.len()).filter(|&calls| calls < MAX_CALLS)? as u32;
        let before = if state.teams.has_arrived(thread) { UNCHANGED } else { *doing };
        // The time in a task is computation, after which the thread goes back to what it was doing.
        let inside = match self.activities.kinds[site.cnode as usize] {
            PathKind::Task if length > 0 => site.after.unwrap_or(*doing),
            _ => {
                *doing = site.after.unwrap_or(*doing);
                site.inside
            }
        };
        let previous = latest_point(graph, thread);
        // Two threads of the system may have had the same place in a team, and seem to overlap by a little.
        let entered = (state.time as f64).max(if previous == NO_POINT { 0.0 } else { graph.time(previous) });
        let left = (state.time.checked_add(length)? as f64).max(entered);
        let point = |time, previous, activity| Point { time, own_nanos: 0.0, previous, activity, edges_end: 0 };
        graph.points.extend([point(entered, previous, before), point(left, entry(call), inside)]);
        graph.calls.push(Call { thread: thread as u32, cnode: site.cnode, team_role: TeamRole::None });
        graph.calls_by_thread[thread].push(call);
        Some(call)
    }

    /// The time before such a call is that of the OpenMP runtime, and belongs to the region as the call's own would.
    fn set_team_role(&mut self, call: u32, role: TeamRole) {
        self.graph.calls[call as usize].team_role = role;
        self.graph.points[entry(call) as usize].activity = self.graph.points[exit(call) as usize].activity;
    }

    fn note_lack_of_partner(&mut self, call: u32) {
        self.graph.nanos_without_partner += self.graph.time(exit(call)) - self.graph.time(entry(call));
    }

    /// The n-th receive of a channel gets its n-th message, after those that were under way when the window began.
    fn match_messages(&mut self) -> Vec<MatchedMessage> {
        let mut messages = Vec::with_capacity(self.channels.iter().map(|channel| channel.receives.len()).sum());
        let is_whole = self.graph.description.role == popmeter_trace::WindowRole::WholeRun;
        for Channel { sends, receives, under_way } in std::mem::take(&mut self.channels) {
            let mut next = -i128::from(under_way);
            for (receive, is_probe) in receives {
                let receive = self.operations[receive as usize];
                match usize::try_from(next).ok().and_then(|next| sends.get(next)) {
                    Some(&(send, bytes, mode)) => {
                        let send = self.operations[send as usize];
                        messages.push(MatchedMessage { send, receive, bytes, mode, is_probe });
                    }
                    None if is_whole && receive.completed != NO_CALL => self.note_lack_of_partner(receive.completed),
                    None => {}
                }
                next += i128::from(!is_probe);
            }
        }
        messages
    }
}
