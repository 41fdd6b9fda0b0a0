//! The short form, for the commonest events when their numbers are small.
//!
//! Its fields have one or two bytes and fixed positions, so encoding a field is one plain store.

use super::state::{Codec, MAX_EVENT_BYTES};
use crate::event::{Collective, Event, RequestId, SendMode, TeamEvent};

/// An event whose first byte is at least this has the short form.
pub const FIRST: u8 = CALL;
const CALL: u8 = 0x10;
const COMPLETED: u8 = 0x11;
const FORK: u8 = 0x12;
const BEGIN: u8 = 0x13;
const BARRIER: u8 = 0x14;
const ARRIVE: u8 = 0x15;
const JOIN: u8 = 0x16;
// The next three kinds can start a request. The lowest two bits of their first byte hold the step: how far its id is
// above that of the request started last, or 0 for a blocking call. A send has its mode in the two bits above those.
const COLLECTIVE: u8 = 0x18;
const RECEIVE: u8 = 0x1c;
const SEND: u8 = 0x20;
/// A step must be below this.
const STEPS: u8 = 4;

/// Writes `bytes`, and then `fields` with two bytes each. Returns the length, or `None` if a field is too large.
#[inline(always)]
fn write<const B: usize, const F: usize>(
    room: &mut [u8; MAX_EVENT_BYTES],
    bytes: [u8; B],
    fields: [u64; F],
) -> Option<usize> {
    if fields.iter().fold(0, |all, field| all | field) > u16::MAX.into() {
        return None;
    }
    for (place, byte) in room.iter_mut().zip(bytes) {
        *place = byte;
    }
    for (place, field) in room[B..].as_chunks_mut().0.iter_mut().zip(fields) {
        *place = (field as u16).to_le_bytes();
    }
    Some(B + 2 * F)
}

/// Takes `F` fields of two bytes off the front of `bytes`.
#[inline(always)]
fn read<const F: usize>(bytes: &mut &[u8]) -> Option<[u16; F]> {
    let fields = bytes.split_off(..2 * F)?.as_chunks().0;
    Some(std::array::from_fn(|index| u16::from_le_bytes(fields[index])))
}

impl Codec {
    /// Encodes an event that may start a request, by calling `write` with the step. Returns `None` if it does not fit.
    #[inline(always)]
    fn starting(&mut self, request: Option<RequestId>, write: impl FnOnce(u8) -> Option<usize>) -> Option<usize> {
        let Some(request) = request else { return write(0) };
        let step = Some(request.wrapping_sub(self.request)).filter(|step| (1..STEPS.into()).contains(step))?;
        let length = write(step as u8)?;
        self.request = request;
        Some(length)
    }

    /// The inverse of `starting`: returns the request that the step in the first byte, `kind`, stands for.
    #[inline(always)]
    fn started(&mut self, kind: u8) -> Option<RequestId> {
        self.request = self.request.wrapping_add((kind % STEPS).into());
        (!kind.is_multiple_of(STEPS)).then_some(self.request)
    }

    /// Writes `event` in the short form and returns its length. If the event has no short form or does not fit it, this
    /// returns `None` and changes nothing.
    ///
    /// Callers know the kind of event at compile time, so only one arm remains once this is inlined.
    #[inline(always)]
    pub fn encode_short(&mut self, event: Event, room: &mut [u8; MAX_EVENT_BYTES]) -> Option<usize> {
        let or_zero = |number: Option<u64>| number.map_or(0, |number| number.wrapping_add(1));
        match event {
            Event::Call { node, enter, leave } => {
                let fields = [node.into(), enter.wrapping_sub(self.leave), leave.wrapping_sub(enter)];
                let length = write(room, [CALL], fields)?;
                (self.enter, self.leave) = (enter, leave);
                Some(length)
            }
            Event::Send { request, comm, peer, tag, bytes, mode } => self.starting(
                request,
                #[inline(always)]
                |step| {
                    write(room, [SEND + mode as u8 * STEPS + step, comm.try_into().ok()?], [peer.into(), tag, bytes])
                },
            ),
            Event::Receive { request, comm, source, tag } => self.starting(
                request,
                #[inline(always)]
                |step| {
                    write(room, [RECEIVE + step, comm.try_into().ok()?], [or_zero(source.map(u64::from)), or_zero(tag)])
                },
            ),
            Event::Collective { request, comm, what } => self.starting(
                request,
                #[inline(always)]
                |step| write(room, [COLLECTIVE + step, what.bits()], [comm.into(), what.bytes]),
            ),
            Event::Completed { request } => write(room, [COMPLETED], [self.request.wrapping_sub(request)]),
            Event::Team(TeamEvent::Fork { team, barrier }) => write(room, [FORK], [team.into(), barrier.into()]),
            Event::Team(TeamEvent::Begin { team, location_id }) => {
                write(room, [BEGIN], [team.into(), location_id.into()])
            }
            Event::Team(TeamEvent::Barrier) => write(room, [BARRIER], []),
            Event::Team(TeamEvent::Arrive) => write(room, [ARRIVE], []),
            Event::Team(TeamEvent::Join) => write(room, [JOIN], []),
            _ => None,
        }
    }

    /// Like [`Self::decode`], and passes the event to `then`. Each of the commonest kinds gets a copy of `then`, in which
    /// the compiler knows the kind, so that the event is never laid out in memory.
    #[inline(always)]
    pub(crate) fn decode_and<T>(&mut self, bytes: &mut &[u8], then: impl FnOnce(Event) -> T) -> Option<T> {
        let (&kind, rest) = bytes.split_first()?;
        if kind < FIRST {
            return self.decode(bytes).map(then);
        }
        *bytes = rest;
        Some(match kind {
            CALL => then(self.decode_short(CALL, bytes)?),
            COMPLETED => then(self.decode_short(COMPLETED, bytes)?),
            FORK..=JOIN => then(self.decode_short(kind, bytes)?),
            RECEIVE..SEND => then(self.decode_short(kind, bytes)?),
            SEND.. => then(self.decode_short(kind, bytes)?),
            _ => then(self.decode_short(kind, bytes)?),
        })
    }

    #[inline(always)]
    pub(super) fn decode_short(&mut self, kind: u8, bytes: &mut &[u8]) -> Option<Event> {
        Some(match kind {
            CALL => {
                let [node, gap, length] = read(bytes)?;
                self.enter = self.leave.wrapping_add(gap.into());
                self.leave = self.enter.wrapping_add(length.into());
                Event::Call { node: node.into(), enter: self.enter, leave: self.leave }
            }
            COMPLETED => Event::Completed { request: self.request.wrapping_sub(read::<1>(bytes)?[0].into()) },
            FORK => read(bytes)
                .map(|[team, node]| Event::Team(TeamEvent::Fork { team: team.into(), barrier: node.into() }))?,
            BEGIN => read(bytes).map(|[team, location_id]| {
                Event::Team(TeamEvent::Begin { team: team.into(), location_id: location_id.into() })
            })?,
            BARRIER => Event::Team(TeamEvent::Barrier),
            ARRIVE => Event::Team(TeamEvent::Arrive),
            JOIN => Event::Team(TeamEvent::Join),
            COLLECTIVE..RECEIVE => {
                let (&bits, [comm, size]) = (bytes.split_off_first()?, read(bytes)?);
                let what = Collective::from_bits(bits, size.into())?;
                Event::Collective { request: self.started(kind), comm: comm.into(), what }
            }
            RECEIVE..SEND => {
                let (&comm, [source, tag]) = (bytes.split_off_first()?, read(bytes)?);
                let (source, tag) = (u32::from(source).checked_sub(1), u64::from(tag).checked_sub(1));
                Event::Receive { request: self.started(kind), comm: comm.into(), source, tag }
            }
            SEND.. => {
                let mode = *SendMode::ALL.get(usize::from((kind - SEND) / STEPS))?;
                let (&comm, [peer, tag, size]) = (bytes.split_off_first()?, read(bytes)?);
                let (request, comm) = (self.started(kind), comm.into());
                Event::Send { request, comm, peer: peer.into(), tag: tag.into(), bytes: size.into(), mode }
            }
            _ => return None,
        })
    }
}
