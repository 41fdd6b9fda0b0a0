//! The long form, which can hold any event: one byte for its kind, and then its fields as numbers of variable length.
//!
//! [`Codec::encode`] and [`Codec::decode`] are here too. They try the short form first.

use super::short;
use super::state::{Codec, MAX_EVENT_BYTES};
use super::varint::{VarintReader, VarintWriter};
use crate::event::{Collective, Event, RequestId, Rma, SendMode, TeamEvent};

// The first byte of an event. All of these are below `short::FIRST`.
const CALL: u8 = 0;
const SEND: u8 = 1;
const RECEIVE: u8 = 2;
const COLLECTIVE: u8 = 3;
const COMPLETED: u8 = 4;
const ARRIVED: u8 = 5;
const CANCELLED: u8 = 6;
const PROBE: u8 = 7;
const CLAIM: u8 = 8;
const POLLED: u8 = 9;
const COMMUNICATOR: u8 = 10;
const NEIGHBOUR: u8 = 11;
const RMA: u8 = 12;
const TEAM: u8 = 13;
/// An event without fields. Its index in [`MARKS`] follows.
const MARK: u8 = 14;
const EARLIER_COLLECTIVES: u8 = 15;
pub(super) const MARKS: [Event; 5] =
    [Event::Untimed, Event::FileAccess, Event::Foreign, Event::PollingLoop, Event::AnySource];

const _: () = assert!(SendMode::ALL.len() == 4, "a send has two bits for its mode");

impl Codec {
    /// Returns the difference from the request that was started last, zigzag-encoded: the sign is in the lowest bit.
    #[inline(always)]
    fn distance_to(&self, request: RequestId) -> u64 {
        let distance = request.wrapping_sub(self.request) as i64;
        (distance << 1 ^ distance >> 63) as u64
    }

    /// The inverse of `distance_to`.
    #[inline(always)]
    fn at_distance(&self, distance: u64) -> RequestId {
        self.request.wrapping_add(distance >> 1 ^ (distance & 1).wrapping_neg())
    }

    /// Like `distance_to`, for an event that starts `request`. Later differences then refer to that request.
    #[inline(always)]
    fn step_to(&mut self, request: RequestId) -> u64 {
        let distance = self.distance_to(request);
        self.request = request;
        distance
    }

    /// The inverse of `step_to`.
    #[inline(always)]
    fn step_by(&mut self, distance: u64) -> RequestId {
        self.request = self.at_distance(distance);
        self.request
    }

    #[inline(always)]
    fn write_call(&mut self, out: &mut VarintWriter<'_>, node: u32, enter: u64, leave: u64) {
        out.first(CALL, node);
        out.number(enter.wrapping_sub(self.leave));
        out.number(leave.wrapping_sub(enter));
        (self.enter, self.leave) = (enter, leave);
    }

    /// Does what [`Self::encode`] does for an [`Event::Call`], in little enough code to be inlined.
    ///
    /// A call after more than about 20 µs of computation needs the long form. Such calls are the usual ones in real programs,
    /// and they find the caches cold, so that each further function on their way costs cache misses.
    #[inline(always)]
    pub fn encode_call(&mut self, node: u32, enter: u64, leave: u64, bytes: &mut [u8; MAX_EVENT_BYTES]) -> usize {
        self.encode_short(Event::Call { node, enter, leave }, bytes).unwrap_or_else(|| {
            let mut out = VarintWriter { bytes, length: 0 };
            self.write_call(&mut out, node, enter, leave);
            out.length
        })
    }

    /// Writes `event` to the start of `bytes`, and returns its length. This cannot panic.
    ///
    /// Request ids must be below 2^58 and tags below 2^63, or they do not decode to the same value.
    pub fn encode(&mut self, event: Event, bytes: &mut [u8; MAX_EVENT_BYTES]) -> usize {
        if let Some(length) = self.encode_short(event, bytes) {
            return length;
        }
        let mut out = VarintWriter { bytes, length: 0 };
        match event {
            Event::Call { node, enter, leave } => self.write_call(&mut out, node, enter, leave),
            Event::Send { request, comm, peer, tag, bytes, mode } => {
                out.first(SEND, comm);
                out.number(request.map_or(0, |request| self.step_to(request) + 1) << 2 | mode as u64);
                out.number(peer.into());
                out.number(tag);
                out.number(bytes);
            }
            Event::Receive { request, comm, source, tag } => {
                out.first(RECEIVE, comm);
                out.optional(request.map(|request| self.step_to(request)));
                out.optional(source);
                out.optional(tag);
            }
            Event::Collective { request, comm, what } => {
                out.first(COLLECTIVE, comm);
                out.optional(request.map(|request| self.step_to(request)));
                out.number(what.bits().into());
                out.number(what.bytes);
            }
            Event::Completed { request } => out.first(COMPLETED, self.distance_to(request)),
            Event::WildcardCompleted { request, source, tag } => {
                out.first(ARRIVED, self.distance_to(request));
                out.number(source.into());
                out.number(tag);
            }
            Event::Cancelled { request } => out.first(CANCELLED, self.distance_to(request)),
            Event::Probe { comm, source, tag, message } => {
                out.first(PROBE, comm);
                out.optional(message.map(|message| self.step_to(message)));
                out.number(source.into());
                out.number(tag);
            }
            Event::MatchedReceive { request, message } => {
                out.first(CLAIM, self.step_to(message));
                out.optional(request.map(|request| self.step_to(request)));
            }
            Event::Polled { node, ticks } => {
                out.first(POLLED, node);
                out.number(ticks);
            }
            Event::Communicator { comm, id, rank, size, side } => {
                out.first(COMMUNICATOR, comm);
                for number in [id, rank.into(), size.into(), side.into()] {
                    out.number(number);
                }
            }
            Event::Neighbour { comm, peer, is_source } => {
                out.first(NEIGHBOUR, comm);
                out.number(u64::from(peer) << 1 | u64::from(is_source));
            }
            Event::Rma { comm, action, peer } => {
                out.first(RMA, comm);
                out.number(action as u64);
                out.optional(peer);
            }
            Event::Team(TeamEvent::Fork { team, barrier }) => {
                out.first(TEAM, 0u32);
                out.number(team.into());
                out.number(barrier.into());
            }
            Event::Team(TeamEvent::Begin { team, location_id }) => {
                out.first(TEAM, 1u32);
                out.number(team.into());
                out.number(location_id.into());
            }
            Event::Team(TeamEvent::Barrier) => out.first(TEAM, 2u32),
            Event::Team(TeamEvent::Arrive) => out.first(TEAM, 3u32),
            Event::Team(TeamEvent::Join) => out.first(TEAM, 4u32),
            Event::Team(TeamEvent::Leave { location_id }) => {
                out.first(TEAM, 5u32);
                out.number(location_id.into());
            }
            Event::Untimed => out.first(MARK, 0u32),
            Event::FileAccess => out.first(MARK, 1u32),
            Event::Foreign => out.first(MARK, 2u32),
            Event::PollingLoop => out.first(MARK, 3u32),
            Event::AnySource => out.first(MARK, 4u32),
            Event::EarlierCollectives { comm, blocking, nonblocking } => {
                out.first(EARLIER_COLLECTIVES, comm);
                out.number(blocking);
                out.number(nonblocking);
            }
        }
        out.length
    }

    /// Takes one event off the front of `bytes`. Returns `None` if they do not start with a whole, valid event.
    #[inline(always)]
    pub fn decode(&mut self, bytes: &mut &[u8]) -> Option<Event> {
        let &kind = bytes.split_off_first()?;
        if kind >= short::FIRST {
            return self.decode_short(kind, bytes);
        }
        let mut input = VarintReader(bytes);
        let number = input.number()?;
        // What the first number means depends on the kind.
        let (node, comm) = (number as u32, number as u32);
        Some(match kind {
            CALL => {
                self.enter = self.leave.wrapping_add(input.number()?);
                self.leave = self.enter.wrapping_add(input.number()?);
                Event::Call { node, enter: self.enter, leave: self.leave }
            }
            SEND => {
                let both = input.number()?;
                let request = (both >> 2).checked_sub(1).map(|step| self.step_by(step));
                let mode = SendMode::ALL[both as usize % 4];
                Event::Send { request, comm, peer: input.narrow()?, tag: input.number()?, bytes: input.number()?, mode }
            }
            RECEIVE => Event::Receive {
                request: input.optional()?.map(|step| self.step_by(step)),
                comm,
                source: input.optional()?.map(|source| source as u32),
                tag: input.optional()?,
            },
            COLLECTIVE => Event::Collective {
                request: input.optional()?.map(|step| self.step_by(step)),
                comm,
                what: Collective::from_bits(input.number()? as u8, input.number()?)?,
            },
            COMPLETED => Event::Completed { request: self.at_distance(number) },
            ARRIVED => Event::WildcardCompleted {
                request: self.at_distance(number),
                source: input.narrow()?,
                tag: input.number()?,
            },
            CANCELLED => Event::Cancelled { request: self.at_distance(number) },
            PROBE => Event::Probe {
                message: input.optional()?.map(|step| self.step_by(step)),
                comm,
                source: input.narrow()?,
                tag: input.number()?,
            },
            CLAIM => Event::MatchedReceive {
                message: self.step_by(number),
                request: input.optional()?.map(|step| self.step_by(step)),
            },
            POLLED => Event::Polled { node, ticks: input.number()? },
            COMMUNICATOR => Event::Communicator {
                comm,
                id: input.number()?,
                rank: input.narrow()?,
                size: input.narrow()?,
                side: input.number()? as u8,
            },
            NEIGHBOUR => {
                let both = input.number()?;
                Event::Neighbour { comm, peer: (both >> 1) as u32, is_source: both & 1 != 0 }
            }
            RMA => Event::Rma {
                comm,
                action: *Rma::ALL.get(input.number()? as usize)?,
                peer: input.optional()?.map(|peer| peer as u32),
            },
            TEAM => Event::Team(match number {
                0 => TeamEvent::Fork { team: input.narrow()?, barrier: input.narrow()? },
                1 => TeamEvent::Begin { team: input.narrow()?, location_id: input.narrow()? },
                2 => TeamEvent::Barrier,
                3 => TeamEvent::Arrive,
                4 => TeamEvent::Join,
                5 => TeamEvent::Leave { location_id: input.narrow()? },
                _ => return None,
            }),
            EARLIER_COLLECTIVES => {
                Event::EarlierCollectives { comm, blocking: input.number()?, nonblocking: input.number()? }
            }
            MARK => *MARKS.get(number as usize)?,
            _ => return None,
        })
    }
}
