//! Ideal times, and the ways along which they pass between ranks.
//!
//! The ways are laid anew for each stretch of the run. By its end every clock of that stretch has its value.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::exchange::Outbox;
use crate::operation::Message;

/// By [`popmeter_metrics::IdealNetwork`], from the start of the window.
pub type Times = [u64; 3];

/// A clock's number in the present stretch.
pub type Port = u32;

#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
pub struct Address {
    pub rank: u32,
    pub port: Port,
}

/// An ideal time, as those hold it who may need it in a later stretch.
#[derive(Clone, Copy)]
pub enum Held {
    At(Port),
    Known(Times),
}

/// The latest of some ideal times.
struct Clock {
    latest: Times,
    missing: u32,
    /// The last of its ways.
    way: u32,
}

const NO_WAY: u32 = u32::MAX;

#[derive(Default)]
pub struct Graph {
    pub rank: u32,
    clocks: Vec<Clock>,
    /// Each with the one before it from the same port.
    ways: Vec<(Address, u32)>,
    /// The times that have yet to come, to all clocks.
    pub missing: usize,
    /// Ports whose times are complete and not yet passed on.
    complete: Vec<Port>,
}

impl Graph {
    /// A clock that awaits `inputs` times.
    #[inline]
    pub fn clock(&mut self, inputs: u32) -> Port {
        self.missing += inputs as usize;
        self.clocks.push(Clock { latest: [0; 3], missing: inputs, way: NO_WAY });
        self.clocks.len() as Port - 1
    }

    #[inline]
    pub fn port(&mut self, held: Held) -> Port {
        match held {
            Held::At(port) => port,
            Held::Known(latest) => {
                self.clocks.push(Clock { latest, missing: 0, way: NO_WAY });
                self.clocks.len() as Port - 1
            }
        }
    }

    /// `None` until all have come.
    #[inline]
    pub fn times(&self, port: Port) -> Option<Times> {
        Some(&self.clocks[port as usize]).filter(|clock| clock.missing == 0).map(|clock| clock.latest)
    }

    /// At the end of a stretch, makes `held` fit for the next.
    pub fn keep(&self, held: Held) -> Held {
        if let Held::At(port) = held { Held::Known(self.clocks[port as usize].latest) } else { held }
    }

    pub fn address(&self, port: Port) -> Address {
        Address { rank: self.rank, port }
    }

    #[inline]
    pub fn feed(&mut self, port: Port, to: Address) {
        let earlier = std::mem::replace(&mut self.clocks[port as usize].way, self.ways.len() as u32);
        self.ways.push((to, earlier));
    }

    #[inline]
    pub fn expect(&mut self, port: Port) {
        self.clocks[port as usize].missing += 1;
        self.missing += 1;
    }

    /// Lays a way between clocks of any ranks.
    pub fn connect(&mut self, from: Address, to: Address, outbox: &mut Outbox) {
        match from.rank == self.rank {
            true => self.feed(from.port, to),
            false => outbox.send(from.rank, Message::Feed { port: from.port, to }),
        }
        match to.rank == self.rank {
            true => self.expect(to.port),
            false => outbox.send(to.rank, Message::Expect { port: to.port }),
        }
    }

    /// A copy on this rank.
    #[inline]
    pub fn import(&mut self, from: Address, outbox: &mut Outbox) -> Held {
        let port = self.clock(0);
        self.connect(from, self.address(port), outbox);
        Held::At(port)
    }

    /// To be called once all ways are laid.
    pub fn start(&mut self) {
        self.complete.extend(self.clocks.iter().zip(0..).filter(|(clock, _)| clock.missing == 0).map(|(_, port)| port));
    }

    #[inline]
    pub fn deliver(&mut self, port: Port, times: Times) {
        let clock = &mut self.clocks[port as usize];
        clock.latest.iter_mut().zip(times).for_each(|(latest, time)| *latest = time.max(*latest));
        clock.missing -= 1;
        self.missing -= 1;
        if clock.missing == 0 && clock.way != NO_WAY {
            self.complete.push(port);
        }
    }

    #[inline]
    pub fn pass_on(&mut self, outbox: &mut Outbox) {
        while let Some(port) = self.complete.pop() {
            let Clock { latest, mut way, .. } = self.clocks[port as usize];
            while let Some(&(to, earlier)) = self.ways.get(way as usize) {
                match to.rank == self.rank {
                    true => self.deliver(to.port, latest),
                    false => outbox.send(to.rank, (to.port, latest)),
                }
                way = earlier;
            }
        }
    }

    pub fn clear(&mut self) {
        self.clocks.clear();
        self.ways.clear();
    }
}
