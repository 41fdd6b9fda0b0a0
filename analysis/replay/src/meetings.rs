//! Collective operations. Each is a *meeting*, which one rank hosts. Hosts take turns, so the work is shared.
//!
//! Members report when they arrive and depart. Each that departs depends on the first so many of those that *give*,
//! in the order of their arrival or, in a scan, of their ranks.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::FastMap;
use crate::exchange::Outbox;
use crate::graph::{Address, Graph, Held, Port};
use crate::operation::{Entry, Key, Message};

/// Of the trees that ideal times take through a large meeting.
const FAN: usize = 8;

/// The host of a circle's collective operation number `ordinal`. In a small circle it stays for a while, which makes
/// fewer and longer letters.
pub fn host(circle: u64, size: u32, ordinal: u64, ranks: u32) -> u32 {
    let turn = ordinal / u64::from(256 / size.max(1)).max(1);
    (circle.wrapping_add(turn) % u64::from(ranks)) as u32
}

#[derive(BorshSerialize, BorshDeserialize)]
pub struct Arrival {
    pub meeting: Key,
    pub circle: Key,
    pub size: u32,
    pub will_depart: bool,
    pub gift: Option<Gift>,
}

#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
pub struct Gift {
    pub time: u64,
    pub location: u32,
    /// In a scan.
    pub rank: Option<u32>,
    pub sends: bool,
    /// Whether those who receive truly cannot leave before this, whatever the clocks say.
    pub is_firm: bool,
    pub port: Port,
}

#[derive(Clone, Copy, Default, BorshSerialize, BorshDeserialize)]
pub struct Verdict {
    /// If all members were there together: the time from the last arrival to the first departure.
    pub together: Option<u64>,
    /// Whether a member that must have arrived has, by the clocks, not.
    pub is_violated: bool,
}

pub struct Departure {
    pub member: Address,
    pub serial: u64,
    pub rank: u32,
    pub time: u64,
    pub is_firm: bool,
}

struct Giver {
    entry: Entry,
    gift: Gift,
    /// Its ideal time, if that is from an earlier stretch.
    kept: Option<Held>,
}

impl Giver {
    fn address_of_member(&self) -> Address {
        Address { rank: self.entry.rank, port: self.gift.port }
    }

    fn address(&self, graph: &mut Graph) -> Address {
        self.kept.map(|held| graph.port(held)).map_or(self.address_of_member(), |port| graph.address(port))
    }
}

#[derive(Default)]
struct Meeting {
    circle: u64,
    size: u32,
    arrived: u32,
    to_depart: u32,
    first_departure: Option<u64>,
    givers: Vec<Giver>,
    departures: Vec<Departure>,
}

#[derive(Default)]
pub struct Meetings {
    open: FastMap<u64, Meeting>,
    /// For each number of givers: the latest of them, and the latest that sends.
    latest: Vec<[Option<Entry>; 2]>,
}

impl Meetings {
    pub fn arrive(&mut self, from: u32, Arrival { meeting, circle, size, will_depart, gift }: Arrival) {
        let meeting = self.open.entry(meeting).or_default();
        (meeting.circle, meeting.size) = (circle, size);
        meeting.arrived += 1;
        meeting.to_depart += u32::from(will_depart);
        let giver = |gift: Gift| Giver {
            entry: Entry { time: gift.time, rank: from, location: gift.location },
            gift,
            kept: None,
        };
        meeting.givers.extend(gift.map(giver));
    }

    pub fn depart(&mut self, meeting: Key, departure: Departure) {
        let meeting = self.open.entry(meeting).or_default();
        meeting.to_depart = meeting.to_depart.saturating_sub(1);
        meeting.first_departure =
            Some(meeting.first_departure.map_or(departure.time, |first| first.min(departure.time)));
        meeting.departures.push(departure);
    }

    /// Answers all who have departed, and ends the meetings that all have left.
    pub fn conclude(&mut self, graph: &mut Graph, outbox: &mut Outbox) {
        self.open.retain(|_, meeting| {
            let goes_on = meeting.arrived < meeting.size || meeting.to_depart > 0;
            for giver in meeting.givers.iter_mut().filter(|giver| goes_on && giver.kept.is_none()) {
                giver.kept = Some(graph.import(giver.address_of_member(), outbox));
            }
            if !meeting.departures.is_empty() {
                meeting.answer(&mut self.latest, graph, outbox);
            }
            goes_on
        });
    }

    /// For all that outlasts the stretch.
    pub fn keep(&mut self, graph: &Graph) {
        let givers = self.open.values_mut().flat_map(|meeting| &mut meeting.givers);
        givers.flat_map(|giver| &mut giver.kept).for_each(|held| *held = graph.keep(*held));
    }

    /// The circles with meetings that lack members, and how many members have come to those.
    pub fn unmatched(&self) -> impl Iterator<Item = (u64, usize)> {
        self.open
            .values()
            .filter(|meeting| meeting.arrived < meeting.size)
            .map(|meeting| (meeting.circle, meeting.arrived as usize))
    }
}

impl Meeting {
    fn answer(&mut self, latest: &mut Vec<[Option<Entry>; 2]>, graph: &mut Graph, outbox: &mut Outbox) {
        let givers = &mut self.givers[..];
        givers.sort_unstable_by_key(|giver| (giver.gift.rank, giver.entry));
        latest.clear();
        latest.push([None; 2]);
        for giver in &*givers {
            let [any, sender] = latest[latest.len() - 1];
            latest.push([any.max(Some(giver.entry)), sender.max(giver.gift.sends.then_some(giver.entry))]);
        }
        let last_arrival = latest[givers.len()][0].filter(|_| self.arrived == self.size);
        let together = last_arrival.zip(self.first_departure).and_then(|(last, first)| first.checked_sub(last.time));
        let (is_scan, all_firm) =
            (givers.iter().any(|giver| giver.gift.rank.is_some()), givers.iter().all(|giver| giver.gift.is_firm));

        let mut needs = Vec::with_capacity(self.departures.len());
        for Departure { member, serial, rank, time, is_firm } in self.departures.drain(..) {
            let is_firm = is_firm && all_firm;
            let count = match (is_scan, is_firm) {
                (true, true) => givers.partition_point(|giver| giver.gift.rank < Some(rank)),
                (true, false) => 0,
                (false, true) => givers.len(),
                (false, false) => givers.partition_point(|giver| giver.entry.time <= time),
            };
            let [any, sender] = latest[count];
            let is_violated = is_firm && any.is_some_and(|any| any.time > time);
            let latest = if together.is_some() { any } else { sender };
            outbox.send(member.rank, Message::Verdict { serial, latest, verdict: Verdict { together, is_violated } });
            needs.extend((count > 0).then_some((count, member)));
        }
        let is_simple =
            needs.iter().all(|&(count, _)| count == givers.len()) && givers.iter().all(|giver| giver.kept.is_none());
        if is_simple { lay_trees(givers, &needs, graph, outbox) } else { lay_chain(givers, &mut needs, graph, outbox) }
    }
}

/// All depend on all givers, and the meeting is over: the givers' own clocks gather the latest time, and those who
/// depart spread it.
fn lay_trees(givers: &[Giver], needs: &[(usize, Address)], graph: &mut Graph, outbox: &mut Outbox) {
    // The last to arrive is at the top, as its time is likely to be known last.
    let giver = |index: usize| givers[givers.len() - 1 - index].address_of_member();
    (1..givers.len()).for_each(|index| graph.connect(giver(index), giver((index - 1) / FAN), outbox));
    for (index, &(_, member)) in needs.iter().enumerate() {
        let from = (index / FAN).checked_sub(1).map_or_else(|| giver(0), |above| needs[above].1);
        graph.connect(from, member, outbox);
    }
}

/// The host keeps the latest time for each number of givers that someone depends on.
fn lay_chain(givers: &[Giver], needs: &mut [(usize, Address)], graph: &mut Graph, outbox: &mut Outbox) {
    needs.sort_by_key(|&(count, _)| count);
    let (mut included, mut link) = (0, None);
    for members in needs.chunk_by(|a, b| a.0 == b.0) {
        let clock = graph.clock(0);
        let latest = graph.address(clock);
        link.replace(latest).inspect(|&earlier| graph.connect(earlier, latest, outbox));
        for giver in &givers[std::mem::replace(&mut included, members[0].0)..included] {
            let from = giver.address(graph);
            graph.connect(from, latest, outbox);
        }
        members.iter().for_each(|&(_, member)| graph.connect(latest, member, outbox));
    }
}
