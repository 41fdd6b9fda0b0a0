//! Events as bytes.
//!
//! An event is a byte for its kind, and a few [numbers](crate::numbers). Times and requests are differences from the
//! last. Where calls are dense, nearly all events fit one of the [short forms](short).

mod short;

use strum::VariantArray;

use crate::numbers::{Input, Output};
use crate::{Collective, Event, Pattern, RequestId, Rma, SendMode, Team};

/// The room that [`Codec::encode`] needs. It may write past the length that it returns.
pub const MAX_EVENT_BYTES: usize = 64 + 9;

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
const CIRCLE: u8 = 10;
const NEIGHBOUR: u8 = 11;
const RMA: u8 = 12;
const TEAM: u8 = 13;
const MARK: u8 = 14;
const MARKS: [Event; 3] = [Event::Untimed, Event::FileAccess, Event::Foreign];

/// What one event leaves behind for the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Codec {
    /// Of the latest call.
    pub enter: u64,
    pub leave: u64,
    /// The latest to start.
    request: RequestId,
}

impl Collective {
    #[inline(always)]
    fn bits(self) -> u8 {
        (self.pattern as u8) << 3 | u8::from(self.is_root) << 2 | u8::from(self.sends) << 1 | u8::from(self.receives)
    }

    #[inline(always)]
    fn from_bits(bits: u8) -> Option<Self> {
        let pattern = *Pattern::VARIANTS.get(usize::from(bits >> 3))?;
        Some(Self { pattern, is_root: bits & 4 != 0, sends: bits & 2 != 0, receives: bits & 1 != 0 })
    }
}

impl Codec {
    /// The sign goes to the lowest bit.
    #[inline(always)]
    fn distance_to(&self, request: RequestId) -> u64 {
        let distance = request.wrapping_sub(self.request) as i64;
        (distance << 1 ^ distance >> 63) as u64
    }

    #[inline(always)]
    fn at_distance(&self, distance: u64) -> RequestId {
        self.request.wrapping_add(distance >> 1 ^ (distance & 1).wrapping_neg())
    }

    #[inline(always)]
    fn step_to(&mut self, request: RequestId) -> u64 {
        let distance = self.distance_to(request);
        self.request = request;
        distance
    }

    #[inline(always)]
    fn step_by(&mut self, distance: u64) -> RequestId {
        self.request = self.at_distance(distance);
        self.request
    }

    /// Returns the length. It cannot panic. Requests must be below 2^58, and tags below 2^63.
    pub fn encode(&mut self, event: Event, bytes: &mut [u8; MAX_EVENT_BYTES]) -> usize {
        if let Some(length) = self.encode_short(event, bytes) {
            return length;
        }
        let mut out = Output { bytes, length: 0 };
        match event {
            Event::Call { node, enter, leave } => {
                out.first(CALL, node);
                out.number(enter.wrapping_sub(self.leave));
                out.number(leave.wrapping_sub(enter));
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
            Event::Collective { request, circle, what } => {
                out.first(COLLECTIVE, circle);
                out.optional(request.map(|request| self.step_to(request)));
                out.number(what.bits().into());
            }
            Event::Completed { request } => out.first(COMPLETED, self.distance_to(request)),
            Event::Arrived { request, source, tag } => {
                out.first(ARRIVED, self.distance_to(request));
                out.number(source.into());
                out.number(tag);
            }
            Event::Cancelled { request } => out.first(CANCELLED, self.distance_to(request)),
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
        let &kind = bytes.split_off_first()?;
        if kind >= short::FIRST {
            return self.decode_short(kind, bytes);
        }
        let mut input = Input(bytes);
        let number = input.number()?;
        let (node, circle) = (number as u32, number as u32);
        Some(match kind {
            CALL => {
                self.enter = self.leave.wrapping_add(input.number()?);
                self.leave = self.enter.wrapping_add(input.number()?);
                Event::Call { node, enter: self.enter, leave: self.leave }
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
            COLLECTIVE => Event::Collective {
                request: input.optional()?.map(|step| self.step_by(step)),
                circle,
                what: Collective::from_bits(input.number()? as u8)?,
            },
            COMPLETED => Event::Completed { request: self.at_distance(number) },
            ARRIVED => {
                Event::Arrived { request: self.at_distance(number), source: input.narrow()?, tag: input.number()? }
            }
            CANCELLED => Event::Cancelled { request: self.at_distance(number) },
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

    /// Returns their size.
    fn assert_come_back(events: Vec<Event>) -> usize {
        let (mut codec, mut bytes, mut room) = (Codec::default(), Vec::new(), [0; MAX_EVENT_BYTES]);
        for &event in &events {
            let length = codec.encode(event, &mut room);
            bytes.extend(&room[..length]);
        }
        let (mut codec, mut rest) = (Codec::default(), &bytes[..]);
        assert_eq!(std::iter::from_fn(|| codec.decode(&mut rest)).collect::<Vec<_>>(), events);
        bytes.len()
    }

    proptest! {
        #[test]
        fn events_come_back_with_numbers_of_every_length(numbers: [u64; 3], shifts in [0..64, 0..64, 0..64]) {
            assert_come_back(every_kind([0, 1, 2].map(|index| numbers[index] >> shifts[index])));
        }
    }

    #[test]
    fn events_come_back_on_both_sides_of_each_limit_of_the_short_forms() {
        let edges = [0, 1, 64, 128, 192, 255, 256, 0xfffe, 0xffff, 0x1_0000, 0x1_fffd, 0x1_fffe, 0x2_0000, 0xffff_ffff];
        for numbers in edges.into_iter().flat_map(|a| edges.into_iter().flat_map(move |b| edges.map(|c| [a, b, c]))) {
            assert_come_back(every_kind(numbers));
        }
        let start = |request| Event::Receive { request: Some(request), circle: 0, source: Some(1), tag: None };
        let size =
            |second, ended| assert_come_back(vec![start(1 << 20), start(second), Event::Completed { request: ended }]);
        for (step, back) in (0..6).flat_map(|step| [-1, 0, 0xffff, 0x1_0000].map(|back| (step, back))) {
            let request: u64 = (1 << 20) + step;
            size(request, request.wrapping_sub_signed(back));
        }
        assert_eq!(assert_come_back(vec![start(3), Event::Completed { request: 3 }]), 6 + 3);
    }
}
