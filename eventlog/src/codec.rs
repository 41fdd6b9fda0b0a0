//! Events as bytes.
//!
//! An event is a few numbers. A number takes one to nine bytes, and its lowest bits say how many, so that it is written
//! and read with one word access and no loop. Times and requests are differences from the last. The lowest bits of an
//! event's first number are its kind.

use strum::VariantArray;

use crate::{Collective, Event, Pattern, RequestId, Rma, SendMode, Team};

/// The room that [`Codec::encode`] needs. It may write past the length that it returns.
pub const MAX_EVENT_BYTES: usize = 64 + 9;

const KIND_BITS: u32 = 4;
const CALL: u64 = 0;
const SEND: u64 = 1;
const RECEIVE: u64 = 2;
const COLLECTIVE: u64 = 3;
const COMPLETED: u64 = 4;
const ARRIVED: u64 = 5;
const CANCELLED: u64 = 6;
const PROBE: u64 = 7;
const CLAIM: u64 = 8;
const POLLED: u64 = 9;
const CIRCLE: u64 = 10;
const NEIGHBOUR: u64 = 11;
const RMA: u64 = 12;
const TEAM: u64 = 13;
const MARK: u64 = 14;
/// A call whose node and two times fit 13, 16 and 16 bits, as one number. Where calls are dense, all do.
const SHORT_CALL: u64 = 15;
const MARKS: [Event; 3] = [Event::Untimed, Event::FileAccess, Event::Foreign];

/// What one event leaves behind for the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Codec {
    /// Of the latest call.
    pub enter: u64,
    pub leave: u64,
    request: RequestId,
}

struct Output<'a> {
    bytes: &'a mut [u8; MAX_EVENT_BYTES],
    length: usize,
}

/// Returns the length.
#[inline(never)]
fn long_number(place: &mut [u8], number: u64) -> usize {
    if number >> 56 != 0 {
        place[0] = 0;
        place[1..9].copy_from_slice(&number.to_le_bytes());
        return 9;
    }
    let extra = (number | 1).ilog2() / 7;
    place[..8].copy_from_slice(&((number << 1 | 1) << extra).to_le_bytes());
    extra as usize + 1
}

impl Output<'_> {
    #[inline(always)]
    fn place(&mut self) -> &mut [u8] {
        // No event is this long. The remainder only spares the checks of the bounds.
        &mut self.bytes[self.length % 64..]
    }

    /// `number` must fit seven bits for each byte.
    #[inline(always)]
    fn sized(&mut self, number: u64, length: usize) {
        self.place()[..8].copy_from_slice(&((number << 1 | 1) << (length - 1)).to_le_bytes());
        self.length += length;
    }

    #[inline(always)]
    fn number(&mut self, number: u64) {
        match number {
            ..0x80 => self.sized(number, 1),
            0x80..0x20_0000 => self.sized(number, 2 + usize::from(number >= 0x4000)),
            _ => self.length += long_number(self.place(), number),
        }
    }

    #[inline(always)]
    fn first(&mut self, kind: u64, number: impl Into<u64>) {
        self.number(number.into() << KIND_BITS | kind);
    }

    #[inline(always)]
    fn optional(&mut self, number: Option<impl Into<u64>>) {
        self.number(number.map_or(0, |number| number.into().wrapping_add(1)));
    }
}

struct Input<'a, 'b>(&'a mut &'b [u8]);

impl Input<'_, '_> {
    #[inline(always)]
    fn number(&mut self) -> Option<u64> {
        let length = self.0.first()?.trailing_zeros() as usize + 1;
        let word = self.0.first_chunk().copied();
        let (bytes, rest) = self.0.split_at_checked(length)?;
        *self.0 = rest;
        let little_endian = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
        Some(match word {
            _ if length == 9 => little_endian(&bytes[1..]),
            Some(word) => u64::from_le_bytes(word) << (64 - 8 * length) >> (64 - 7 * length),
            None => little_endian(bytes) >> length,
        })
    }

    #[inline(always)]
    fn narrow(&mut self) -> Option<u32> {
        self.number().map(|number| number as u32)
    }

    #[inline(always)]
    fn optional(&mut self) -> Option<Option<u64>> {
        self.number().map(|number| number.checked_sub(1))
    }
}

impl Codec {
    /// The sign goes to the lowest bit.
    #[inline(always)]
    fn step_to(&mut self, request: RequestId) -> u64 {
        let step = request.wrapping_sub(std::mem::replace(&mut self.request, request)) as i64;
        (step << 1 ^ step >> 63) as u64
    }

    #[inline(always)]
    fn step_by(&mut self, step: u64) -> RequestId {
        self.request = self.request.wrapping_add(step >> 1 ^ (step & 1).wrapping_neg());
        self.request
    }

    /// Returns the length. It cannot panic. Requests must be below 2^58, and tags below 2^63.
    #[inline(always)]
    pub fn encode(&mut self, event: Event, bytes: &mut [u8; MAX_EVENT_BYTES]) -> usize {
        let mut out = Output { bytes, length: 0 };
        match event {
            Event::Call { node, enter, leave } => {
                let (gap, length) = (enter.wrapping_sub(self.leave), leave.wrapping_sub(enter));
                if (u64::from(node) << 3 | gap | length) >> 16 == 0 {
                    out.sized((u64::from(node) << 32 | gap << 16 | length) << KIND_BITS | SHORT_CALL, 7);
                } else {
                    out.first(CALL, node);
                    out.number(gap);
                    out.number(length);
                }
                (self.enter, self.leave) = (enter, leave);
            }
            Event::Send { request, circle, peer, tag, bytes, mode } => {
                out.first(SEND, circle);
                out.number(request.map_or(0, |request| self.step_to(request) + 1) << 2 | mode as u64);
                out.number(peer.into());
                out.number(tag);
                out.number(bytes);
            }
            Event::Receive { request, circle, source, tag } => {
                out.first(RECEIVE, circle);
                out.optional(request.map(|request| self.step_to(request)));
                out.optional(source);
                out.optional(tag);
            }
            Event::Collective { request, circle, what: Collective { pattern, is_root, sends, receives } } => {
                out.first(COLLECTIVE, circle);
                out.optional(request.map(|request| self.step_to(request)));
                out.number(
                    (pattern as u64) << 3 | u64::from(is_root) << 2 | u64::from(sends) << 1 | u64::from(receives),
                );
            }
            Event::Completed { request } => out.first(COMPLETED, self.step_to(request)),
            Event::Arrived { request, source, tag } => {
                out.first(ARRIVED, self.step_to(request));
                out.number(source.into());
                out.number(tag);
            }
            Event::Cancelled { request } => out.first(CANCELLED, self.step_to(request)),
            Event::Probe { circle, source, tag, message } => {
                out.first(PROBE, circle);
                out.optional(message.map(|message| self.step_to(message)));
                out.number(source.into());
                out.number(tag);
            }
            Event::Claim { request, message } => {
                out.first(CLAIM, self.step_to(message));
                out.optional(request.map(|request| self.step_to(request)));
            }
            Event::Polled { node, ticks } => {
                out.first(POLLED, node);
                out.number(ticks);
            }
            Event::Circle { circle, id, rank, size, side } => {
                out.first(CIRCLE, circle);
                [id, rank.into(), size.into(), side.into()].into_iter().for_each(|number| out.number(number));
            }
            Event::Neighbour { circle, peer, is_source } => {
                out.first(NEIGHBOUR, circle);
                out.number(u64::from(peer) << 1 | u64::from(is_source));
            }
            Event::Rma { circle, action, peer } => {
                out.first(RMA, circle);
                out.number(action as u64);
                out.optional(peer);
            }
            Event::Team(Team::Fork { team, barrier }) => {
                out.first(TEAM, 0u32);
                out.number(team.into());
                out.number(barrier.into());
            }
            Event::Team(Team::Begin { team, slot }) => {
                out.first(TEAM, 1u32);
                out.number(team.into());
                out.number(slot.into());
            }
            Event::Team(Team::Barrier) => out.first(TEAM, 2u32),
            Event::Team(Team::Arrive) => out.first(TEAM, 3u32),
            Event::Team(Team::Join) => out.first(TEAM, 4u32),
            Event::Team(Team::Leave { slot }) => {
                out.first(TEAM, 5u32);
                out.number(slot.into());
            }
            Event::Untimed => out.first(MARK, 0u32),
            Event::FileAccess => out.first(MARK, 1u32),
            Event::Foreign => out.first(MARK, 2u32),
        }
        out.length
    }

    /// Takes one event off the front of `bytes`. `None` if they hold no whole one.
    #[inline(always)]
    pub fn decode(&mut self, bytes: &mut &[u8]) -> Option<Event> {
        let mut input = Input(bytes);
        let first = input.number()?;
        let number = first >> KIND_BITS;
        let (node, circle) = (number as u32, number as u32);
        Some(match first % (1 << KIND_BITS) {
            CALL => {
                self.enter = self.leave.wrapping_add(input.number()?);
                self.leave = self.enter.wrapping_add(input.number()?);
                Event::Call { node, enter: self.enter, leave: self.leave }
            }
            SHORT_CALL => {
                self.enter = self.leave.wrapping_add(number >> 16 & 0xffff);
                self.leave = self.enter.wrapping_add(number & 0xffff);
                Event::Call { node: (number >> 32) as u32, enter: self.enter, leave: self.leave }
            }
            SEND => {
                let both = input.number()?;
                let (request, mode) =
                    ((both >> 2).checked_sub(1).map(|step| self.step_by(step)), SendMode::VARIANTS[both as usize % 4]);
                Event::Send {
                    request,
                    circle,
                    peer: input.narrow()?,
                    tag: input.number()?,
                    bytes: input.number()?,
                    mode,
                }
            }
            RECEIVE => Event::Receive {
                request: input.optional()?.map(|step| self.step_by(step)),
                circle,
                source: input.optional()?.map(|source| source as u32),
                tag: input.optional()?,
            },
            COLLECTIVE => {
                let (request, bits) = (input.optional()?.map(|step| self.step_by(step)), input.number()?);
                let pattern = *Pattern::VARIANTS.get(bits as usize >> 3)?;
                let what =
                    Collective { pattern, is_root: bits & 4 != 0, sends: bits & 2 != 0, receives: bits & 1 != 0 };
                Event::Collective { request, circle, what }
            }
            COMPLETED => Event::Completed { request: self.step_by(number) },
            ARRIVED => Event::Arrived { request: self.step_by(number), source: input.narrow()?, tag: input.number()? },
            CANCELLED => Event::Cancelled { request: self.step_by(number) },
            PROBE => Event::Probe {
                message: input.optional()?.map(|step| self.step_by(step)),
                circle,
                source: input.narrow()?,
                tag: input.number()?,
            },
            CLAIM => Event::Claim {
                message: self.step_by(number),
                request: input.optional()?.map(|step| self.step_by(step)),
            },
            POLLED => Event::Polled { node, ticks: input.number()? },
            CIRCLE => Event::Circle {
                circle,
                id: input.number()?,
                rank: input.narrow()?,
                size: input.narrow()?,
                side: input.number()? as u8,
            },
            NEIGHBOUR => {
                let both = input.number()?;
                Event::Neighbour { circle, peer: (both >> 1) as u32, is_source: both & 1 != 0 }
            }
            RMA => Event::Rma {
                circle,
                action: *Rma::VARIANTS.get(input.number()? as usize)?,
                peer: input.optional()?.map(|peer| peer as u32),
            },
            TEAM => Event::Team(match number {
                0 => Team::Fork { team: input.narrow()?, barrier: input.narrow()? },
                1 => Team::Begin { team: input.narrow()?, slot: input.narrow()? },
                2 => Team::Barrier,
                3 => Team::Arrive,
                4 => Team::Join,
                5 => Team::Leave { slot: input.narrow()? },
                _ => return None,
            }),
            MARK => *MARKS.get(number as usize)?,
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn every_kind([a, b, c]: [u64; 3]) -> Vec<Event> {
        let (node, circle, peer, tag, request) = (a as u32, b as u32, c as u32, b >> 1, c >> 6);
        let [is_root, sends, receives] = [a, b, c].map(|number| number % 2 == 1);
        let mut events = vec![
            Event::Call { node, enter: b, leave: c },
            Event::Call { node, enter: c.wrapping_add(a), leave: c.wrapping_add(a).wrapping_add(b) },
            Event::Polled { node, ticks: b },
            Event::Circle { circle, id: a, rank: peer, size: node, side: 2 },
            Event::Neighbour { circle, peer, is_source: sends },
            Event::Receive { request: Some(request), circle, source: None, tag: Some(tag) },
            Event::Receive { request: None, circle, source: Some(peer), tag: None },
            Event::Probe { circle, source: peer, tag, message: sends.then_some(request) },
            Event::Claim { request: receives.then_some(request), message: a >> 6 },
            Event::Completed { request },
            Event::Arrived { request: b >> 6, source: peer, tag },
            Event::Cancelled { request },
        ];
        let request = is_root.then_some(a >> 6);
        events.extend(SendMode::VARIANTS.iter().map(|&mode| Event::Send {
            request,
            circle,
            peer,
            tag,
            bytes: a,
            mode,
        }));
        let what = |pattern| Collective { pattern, is_root, sends, receives };
        events.extend(Pattern::VARIANTS.iter().map(|&pattern| Event::Collective {
            request,
            circle,
            what: what(pattern),
        }));
        events.extend(Rma::VARIANTS.iter().map(|&action| Event::Rma { circle, action, peer: sends.then_some(peer) }));
        let (fork, begin) = (Team::Fork { team: peer, barrier: node }, Team::Begin { team: node, slot: peer });
        events.extend(
            [fork, begin, Team::Barrier, Team::Arrive, Team::Join, Team::Leave { slot: node }].map(Event::Team),
        );
        events.extend(MARKS);
        events
    }

    proptest! {
        #[test]
        fn events_come_back_with_numbers_of_every_length(numbers: [u64; 3], shifts in [0..64, 0..64, 0..64]) {
            let events = every_kind([0, 1, 2].map(|index| numbers[index] >> shifts[index]));
            let (mut codec, mut bytes, mut room) = (Codec::default(), Vec::new(), [0; MAX_EVENT_BYTES]);
            for &event in &events {
                let length = codec.encode(event, &mut room);
                bytes.extend(&room[..length]);
            }
            let (mut codec, mut rest) = (Codec::default(), &bytes[..]);
            prop_assert_eq!(std::iter::from_fn(|| codec.decode(&mut rest)).collect::<Vec<_>>(), events);
        }
    }
}
