//! Forms for events whose numbers are small. Their fields have fixed places, so each is one plain store.

use strum::VariantArray;

use super::{Codec, MAX_EVENT_BYTES};
use crate::{Collective, Event, RequestId, SendMode, Team};

pub const FIRST: u8 = CALL;
const CALL: u8 = 0x10;
const COMPLETED: u8 = 0x11;
const FORK: u8 = 0x12;
const BEGIN: u8 = 0x13;
const BARRIER: u8 = 0x14;
const ARRIVE: u8 = 0x15;
const JOIN: u8 = 0x16;
/// In these the lowest bits hold the step from the latest request, or 0 for none. Above that, a send has its mode.
const COLLECTIVE: u8 = 0x18;
const RECEIVE: u8 = 0x1c;
const SEND: u8 = 0x20;
const STEPS: u8 = 4;

/// Writes single bytes and then fields of two, if all of those fit. Returns the length.
#[inline(always)]
fn write<const B: usize, const F: usize>(
    room: &mut [u8; MAX_EVENT_BYTES],
    bytes: [u8; B],
    fields: [u64; F],
) -> Option<usize> {
    (fields.iter().fold(0, |all, field| all | field) <= u16::MAX.into()).then_some(())?;
    for (place, byte) in room.iter_mut().zip(bytes) {
        *place = byte;
    }
    for (place, field) in room[B..].as_chunks_mut().0.iter_mut().zip(fields) {
        *place = (field as u16).to_le_bytes();
    }
    Some(B + 2 * F)
}

#[inline(always)]
fn read<const F: usize>(bytes: &mut &[u8]) -> Option<[u16; F]> {
    let fields = bytes.split_off(..2 * F)?.as_chunks().0;
    Some(std::array::from_fn(|index| u16::from_le_bytes(fields[index])))
}

impl Codec {
    /// Like `write`, for an event that may start a request.
    #[inline(always)]
    fn starting(&mut self, request: Option<RequestId>, write: impl FnOnce(u8) -> Option<usize>) -> Option<usize> {
        let Some(request) = request else { return write(0) };
        let step = Some(request.wrapping_sub(self.request)).filter(|step| (1..STEPS.into()).contains(step))?;
        write(step as u8).inspect(|_| self.request = request)
    }

    #[inline(always)]
    fn started(&mut self, kind: u8) -> Option<RequestId> {
        self.request = self.request.wrapping_add((kind % STEPS).into());
        (!kind.is_multiple_of(STEPS)).then_some(self.request)
    }

    /// Returns the length, or changes nothing. Inlined where the kind of event is known, little of this is left.
    #[inline(always)]
    pub fn encode_short(&mut self, event: Event, room: &mut [u8; MAX_EVENT_BYTES]) -> Option<usize> {
        let or_zero = |number: Option<u64>| number.map_or(0, |number| number.wrapping_add(1));
        match event {
            Event::Call { node, enter, leave } => {
                let fields = [node.into(), enter.wrapping_sub(self.leave), leave.wrapping_sub(enter)];
                write(room, [CALL], fields).inspect(|_| (self.enter, self.leave) = (enter, leave))
            }
            Event::Send { request, circle, peer, tag, bytes, mode } => self.starting(
                request,
                #[inline(always)]
                |step| {
                    write(room, [SEND + mode as u8 * STEPS + step, circle.try_into().ok()?], [peer.into(), tag, bytes])
                },
            ),
            Event::Receive { request, circle, source, tag } => self.starting(
                request,
                #[inline(always)]
                |step| {
                    write(
                        room,
                        [RECEIVE + step, circle.try_into().ok()?],
                        [or_zero(source.map(u64::from)), or_zero(tag)],
                    )
                },
            ),
            Event::Collective { request, circle, what } => self.starting(
                request,
                #[inline(always)]
                |step| write(room, [COLLECTIVE + step, what.bits()], [circle.into()]),
            ),
            Event::Completed { request } => write(room, [COMPLETED], [self.request.wrapping_sub(request)]),
            Event::Team(Team::Fork { team, barrier }) => write(room, [FORK], [team.into(), barrier.into()]),
            Event::Team(Team::Begin { team, slot }) => write(room, [BEGIN], [team.into(), slot.into()]),
            Event::Team(Team::Barrier) => write(room, [BARRIER], []),
            Event::Team(Team::Arrive) => write(room, [ARRIVE], []),
            Event::Team(Team::Join) => write(room, [JOIN], []),
            _ => None,
        }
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
            FORK => {
                read(bytes).map(|[team, node]| Event::Team(Team::Fork { team: team.into(), barrier: node.into() }))?
            }
            BEGIN => {
                read(bytes).map(|[team, slot]| Event::Team(Team::Begin { team: team.into(), slot: slot.into() }))?
            }
            BARRIER => Event::Team(Team::Barrier),
            ARRIVE => Event::Team(Team::Arrive),
            JOIN => Event::Team(Team::Join),
            COLLECTIVE..RECEIVE => {
                let (what, [circle]) = (Collective::from_bits(*bytes.split_off_first()?)?, read(bytes)?);
                Event::Collective { request: self.started(kind), circle: circle.into(), what }
            }
            RECEIVE..SEND => {
                let (&circle, [source, tag]) = (bytes.split_off_first()?, read(bytes)?);
                let (source, tag) = (u32::from(source).checked_sub(1), u64::from(tag).checked_sub(1));
                Event::Receive { request: self.started(kind), circle: circle.into(), source, tag }
            }
            SEND.. => {
                let mode = *SendMode::VARIANTS.get(usize::from((kind - SEND) / STEPS))?;
                let (&circle, [peer, tag, size]) = (bytes.split_off_first()?, read(bytes)?);
                let (request, circle) = (self.started(kind), circle.into());
                Event::Send { request, circle, peer: peer.into(), tag: tag.into(), bytes: size.into(), mode }
            }
            _ => return None,
        })
    }
}
