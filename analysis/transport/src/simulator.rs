//! Runs many ranks on one thread.
//!
//! Each rank is a future. The scheduler polls a random one of those that may be able to go on, so different seeds try
//! different interleavings. There is no clock: a timeout expires when no rank can go on.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use crate::interface::{Outcome, Transport, TransportFuture};

/// A blocking send that has not been received yet.
struct PendingSend {
    message: Vec<u8>,
    /// The length of the longest chain of messages that ends with this one.
    round: u32,
}

/// The state that all simulated ranks share.
#[derive(Default)]
struct SimulatedNetwork {
    /// Blocking sends by sender and receiver. A pair has at most one, as such a send completes only when it is
    /// received.
    in_flight: HashMap<(u32, u32), PendingSend>,
    /// Ranks that may be able to go on.
    runnable: Vec<u32>,
    /// Per rank, the longest chain of messages that leads to its present state.
    rounds: Vec<u32>,
    largest_message: usize,
    /// The non-blocking messages, by receiver.
    queues: Vec<ReceiveQueue>,
}

/// The non-blocking messages that have arrived at one rank.
#[derive(Default)]
struct ReceiveQueue {
    /// Each message comes with the rank of its sender.
    messages: VecDeque<(u32, Vec<u8>)>,
    /// Whether the rank is waiting for a message.
    is_awaited: bool,
    /// Whether that wait has timed out.
    has_timed_out: bool,
}

impl SimulatedNetwork {
    /// Lets the timeout expire on all ranks that wait for a non-blocking message.
    fn time_out(&mut self) {
        for (queue, rank) in self.queues.iter_mut().zip(0..).filter(|(queue, _)| queue.is_awaited) {
            queue.is_awaited = false;
            queue.has_timed_out = true;
            self.runnable.push(rank);
        }
    }
}

/// One simulated rank's end of the network.
pub struct SimulatedTransport {
    rank: u32,
    size: u32,
    network: Rc<RefCell<SimulatedNetwork>>,
}

impl Transport for SimulatedTransport {
    fn rank(&self) -> u32 {
        self.rank
    }

    fn size(&self) -> u32 {
        self.size
    }

    fn send(&self, to: u32, message: Vec<u8>) -> TransportFuture<'_, ()> {
        Box::pin(async move {
            let channel = (self.rank, to);
            {
                let mut network = self.network.borrow_mut();
                network.largest_message = network.largest_message.max(message.len());
                let round = network.rounds[self.rank as usize] + 1;
                network.in_flight.insert(channel, PendingSend { message, round });
                network.runnable.push(to);
            }
            poll_fn(|_| match self.network.borrow().in_flight.contains_key(&channel) {
                true => Poll::Pending,
                false => Poll::Ready(Ok(())),
            })
            .await
        })
    }

    fn receive(&self, from: u32) -> TransportFuture<'_, Vec<u8>> {
        Box::pin(async move {
            poll_fn(|_| {
                let mut network = self.network.borrow_mut();
                let Some(pending) = network.in_flight.remove(&(from, self.rank)) else { return Poll::Pending };
                let round = &mut network.rounds[self.rank as usize];
                *round = pending.round.max(*round);
                network.runnable.push(from);
                Poll::Ready(Ok(pending.message))
            })
            .await
        })
    }

    fn start_send(&self, to: u32, message: Vec<u8>) -> Outcome<()> {
        let network = &mut *self.network.borrow_mut();
        let queue = &mut network.queues[to as usize];
        queue.messages.push_back((self.rank, message));
        if std::mem::take(&mut queue.is_awaited) {
            network.runnable.push(to);
        }
        Ok(())
    }

    fn try_receive_any(&self) -> TransportFuture<'_, Option<(u32, Vec<u8>)>> {
        Box::pin(async move { Ok(self.network.borrow_mut().queues[self.rank as usize].messages.pop_front()) })
    }

    fn receive_any_or_time_out(&self) -> TransportFuture<'_, Option<(u32, Vec<u8>)>> {
        Box::pin(async move {
            poll_fn(|_| {
                let queue = &mut self.network.borrow_mut().queues[self.rank as usize];
                let message = queue.messages.pop_front();
                queue.is_awaited = !std::mem::take(&mut queue.has_timed_out) && message.is_none();
                if queue.is_awaited { Poll::Pending } else { Poll::Ready(Ok(message)) }
            })
            .await
        })
    }
}

/// What a simulated job returned, and what it asked of the network.
#[derive(Debug)]
pub struct Simulation<T> {
    /// Each rank's result, or `None` for a rank that was left waiting for ever.
    pub results: Vec<Option<T>>,
    /// The longest chain of messages, each sent after the one before was received.
    pub rounds: u32,
    /// The size in bytes of the largest blocking message.
    pub largest_message: usize,
}

/// Runs `program` on `size` ranks until none can go on. The same seed gives the same order.
pub fn simulate<T, F: Future<Output = T>>(
    size: u32,
    seed: u64,
    program: impl Fn(SimulatedTransport) -> F,
) -> Simulation<T> {
    let rounds = vec![0; size as usize];
    let queues = (0..size).map(|_| ReceiveQueue::default()).collect();
    let network = SimulatedNetwork { runnable: (0..size).collect(), rounds, queues, ..SimulatedNetwork::default() };
    let network = Rc::new(RefCell::new(network));
    let start = |rank| Some(Box::pin(program(SimulatedTransport { rank, size, network: Rc::clone(&network) })));
    let mut ranks: Vec<_> = (0..size).map(start).collect();
    let mut results: Vec<_> = (0..size).map(|_| None).collect();
    let mut random = fastrand::Rng::with_seed(seed);
    let mut next = || {
        let mut network = network.borrow_mut();
        if network.runnable.is_empty() {
            network.time_out();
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
        let run = simulate(2, 0, async |transport| transport.send(1 - transport.rank(), vec![]).await);
        assert_eq!(run.results, [None, None]);
    }

    #[test]
    fn the_seed_decides_the_order() {
        let order = |seed| {
            let started = RefCell::new(Vec::new());
            simulate(20, seed, async |transport| started.borrow_mut().push(transport.rank()));
            started.into_inner()
        };
        assert_eq!(order(1), order(1));
        assert_ne!(order(1), order(2));
    }
}
