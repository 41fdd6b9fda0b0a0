//! Many ranks on one thread, scheduled in a seeded order.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use crate::{Mailbox, Outcome, Transport};

struct Envelope {
    message: Vec<u8>,
    round: u32,
}

#[derive(Default)]
struct Network {
    /// At most one message per (from, to): a send completes only when it is received.
    in_flight: HashMap<(u32, u32), Envelope>,
    /// Ranks that may be able to go on.
    runnable: Vec<u32>,
    /// Per rank, the longest chain of messages that leads to its present state.
    rounds: Vec<u32>,
    largest_message: usize,
    mailboxes: Vec<Letterbox>,
}

#[derive(Default)]
struct Letterbox {
    letters: VecDeque<(u32, Vec<u8>)>,
    is_awaited: bool,
    /// Set when no rank can go on, which stands for a long time without a message.
    lull: bool,
}

impl Network {
    /// Wakes all ranks that await post.
    fn lull(&mut self) {
        for (mailbox, rank) in self.mailboxes.iter_mut().zip(0..).filter(|(mailbox, _)| mailbox.is_awaited) {
            (mailbox.is_awaited, mailbox.lull) = (false, true);
            self.runnable.push(rank);
        }
    }
}

/// One simulated rank's end of the network.
pub struct Simulated {
    rank: u32,
    size: u32,
    network: Rc<RefCell<Network>>,
}

impl Transport for Simulated {
    fn rank(&self) -> u32 {
        self.rank
    }

    fn size(&self) -> u32 {
        self.size
    }

    async fn send(&self, to: u32, message: Vec<u8>) -> Outcome<()> {
        let channel = (self.rank, to);
        {
            let mut network = self.network.borrow_mut();
            network.largest_message = network.largest_message.max(message.len());
            let round = network.rounds[self.rank as usize] + 1;
            network.in_flight.insert(channel, Envelope { message, round });
            network.runnable.push(to);
        }
        poll_fn(|_| match self.network.borrow().in_flight.contains_key(&channel) {
            true => Poll::Pending,
            false => Poll::Ready(Ok(())),
        })
        .await
    }

    async fn receive(&self, from: u32) -> Outcome<Vec<u8>> {
        poll_fn(|_| {
            let mut network = self.network.borrow_mut();
            let Some(envelope) = network.in_flight.remove(&(from, self.rank)) else { return Poll::Pending };
            let round = &mut network.rounds[self.rank as usize];
            *round = envelope.round.max(*round);
            network.runnable.push(from);
            Poll::Ready(Ok(envelope.message))
        })
        .await
    }
}

impl Mailbox for Simulated {
    fn post(&self, to: u32, message: Vec<u8>) -> Outcome<()> {
        let network = &mut *self.network.borrow_mut();
        let mailbox = &mut network.mailboxes[to as usize];
        mailbox.letters.push_back((self.rank, message));
        network.runnable.extend(std::mem::take(&mut mailbox.is_awaited).then_some(to));
        Ok(())
    }

    async fn collect(&self) -> Outcome<Option<(u32, Vec<u8>)>> {
        Ok(self.network.borrow_mut().mailboxes[self.rank as usize].letters.pop_front())
    }

    async fn await_post(&self) -> Outcome<Option<(u32, Vec<u8>)>> {
        poll_fn(|_| {
            let mailbox = &mut self.network.borrow_mut().mailboxes[self.rank as usize];
            let letter = mailbox.letters.pop_front();
            mailbox.is_awaited = !std::mem::take(&mut mailbox.lull) && letter.is_none();
            if mailbox.is_awaited { Poll::Pending } else { Poll::Ready(Ok(letter)) }
        })
        .await
    }
}

/// What a simulated job returned, and what it asked of the network.
#[derive(Debug)]
pub struct Simulation<T> {
    /// By rank; `None` for a rank that was left waiting for ever.
    pub results: Vec<Option<T>>,
    /// The longest chain of messages, each sent after the one before was received.
    pub rounds: u32,
    pub largest_message: usize,
}

/// Runs `program` on `size` ranks until none can go on. The same seed gives the same order.
pub fn simulate<T, F: Future<Output = T>>(size: u32, seed: u64, program: impl Fn(Simulated) -> F) -> Simulation<T> {
    let (rounds, mailboxes) = (vec![0; size as usize], (0..size).map(|_| Letterbox::default()).collect());
    let network = Network { runnable: (0..size).collect(), rounds, mailboxes, ..Network::default() };
    let network = Rc::new(RefCell::new(network));
    let start = |rank| Some(Box::pin(program(Simulated { rank, size, network: Rc::clone(&network) })));
    let mut ranks: Vec<_> = (0..size).map(start).collect();
    let mut results: Vec<_> = (0..size).map(|_| None).collect();
    let mut random = fastrand::Rng::with_seed(seed);
    let mut next = || {
        let mut network = network.borrow_mut();
        if network.runnable.is_empty() {
            network.lull();
        }
        let runnable = &mut network.runnable;
        (!runnable.is_empty()).then(|| runnable.swap_remove(random.usize(..runnable.len())) as usize)
    };
    let mut context = Context::from_waker(Waker::noop());
    while let Some(rank) = next() {
        if let Some(Poll::Ready(result)) = ranks[rank].as_mut().map(|future| future.as_mut().poll(&mut context)) {
            results[rank] = Some(result);
            ranks[rank] = None;
        }
    }
    let network = network.borrow();
    let rounds = network.rounds.iter().copied().max().unwrap_or(0);
    Simulation { results, rounds, largest_message: network.largest_message }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_that_all_send_first_are_reported_as_stuck() {
        let run = simulate(2, 0, async |link| link.send(1 - link.rank(), vec![]).await);
        assert_eq!(run.results, [None, None]);
    }

    #[test]
    fn the_seed_decides_the_order() {
        let order = |seed| {
            let started = RefCell::new(Vec::new());
            simulate(20, seed, async |link| started.borrow_mut().push(link.rank()));
            started.into_inner()
        };
        assert_eq!(order(1), order(1));
        assert_ne!(order(1), order(2));
    }
}
