//! Moves batches between ranks, and spreads the news of a failure.

use std::error::Error;

use popmeter_transport::{BinomialTree, Failure, Outcome, Transport, attempt};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::batches::{ReceivedBatches, SendBuffers};
use super::driven::MessageDriven;

/// After this many timeouts in a row, of about a second each, a rank that was to send is taken to have failed.
const MAX_TIMEOUTS: u32 = 30;

/// One rank's end of all communication in a replay.
pub struct Exchange<'a> {
    transport: &'a dyn Transport,
    pub tree: BinomialTree<'a>,
    outgoing: SendBuffers,
    received: ReceivedBatches,
    /// The batches that this rank has sent, less those that it has received. The sum over all ranks is what is in
    /// flight.
    balance: i64,
    /// The first failure on this rank.
    failure: Option<Failure>,
}

impl<'a> Exchange<'a> {
    pub fn new(transport: &'a dyn Transport) -> Self {
        Self {
            transport,
            tree: BinomialTree::new(transport),
            outgoing: SendBuffers::default(),
            received: ReceivedBatches::default(),
            balance: 0,
            failure: None,
        }
    }

    /// Returns the value, or remembers the failure for the next collective operation.
    fn record_failure<V>(&mut self, outcome: Outcome<V>) -> Option<V> {
        match outcome {
            Ok(value) => Some(value),
            Err(failure) => {
                self.failure.get_or_insert(failure);
                None
            }
        }
    }

    /// Runs a step on this rank alone. The step gets the batches that have arrived since the last one, and may send.
    ///
    /// Returns `None` if the step fails or panics, or if it is skipped because this rank has failed before. Callers may
    /// ignore that, since the next collective operation reports the failure.
    pub fn local<V>(
        &mut self,
        step: impl FnOnce(&ReceivedBatches, &mut SendBuffers) -> Result<V, Box<dyn Error>>,
    ) -> Option<V> {
        if self.failure.is_some() {
            self.received.0.clear();
            return None;
        }
        let rank = self.transport.rank();
        let outcome = attempt(rank, || step(&self.received, &mut self.outgoing));
        self.received.0.clear();
        self.record_failure(
            outcome.and_then(|result| result.map_err(|error| Failure { rank, reason: error.to_string() })),
        )
    }

    /// Starts to send all batches. This rank's batch to itself bypasses the transport.
    fn flush(&mut self) {
        let rank = self.transport.rank();
        for (to, batch) in self.outgoing.drain() {
            if to == rank {
                self.received.0.push((to, batch));
            } else if to >= self.transport.size() {
                self.failure.get_or_insert(Failure { rank, reason: format!("its log names rank {to}") });
            } else if let Err(failure) = self.transport.start_send(to, batch) {
                self.failure.get_or_insert(failure);
            } else {
                self.balance += 1;
            }
        }
    }

    /// Keeps the batch that the transport has returned. Returns whether there was one.
    fn accept(&mut self, batch: Outcome<Option<(u32, Vec<u8>)>>) -> bool {
        let Some(Some(batch)) = self.record_failure(batch) else { return false };
        self.balance -= 1;
        self.received.0.push(batch);
        true
    }

    /// Gives every rank the merged value of all ranks. If any has failed, all get the same failure instead.
    pub async fn allreduce<V>(&self, own: V, mut merge: impl FnMut(&mut V, V)) -> Outcome<V>
    where
        V: Clone + Serialize + DeserializeOwned,
    {
        let merge = |all: &mut Outcome<V>, other| match (&mut *all, other) {
            (Ok(all), Ok(other)) => merge(all, other),
            (Ok(_), failure) => *all = failure,
            (Err(_), _) => {}
        };
        self.tree.allreduce(self.failure.clone().map_or(Ok(own), Err), merge).await?
    }

    /// Waits for all ranks. If any has failed, all get the same failure.
    pub async fn barrier(&self) -> Outcome<()> {
        self.allreduce((), |(), ()| ()).await
    }

    /// Ends a round: delivers all that any rank has sent. The next local step gets the batches sorted by sender, so
    /// that results do not depend on the order of arrival.
    ///
    /// The ranks receive and sum up their balances until the sum is zero, which means that nothing is in flight.
    pub async fn deliver_all(&mut self) -> Outcome<()> {
        self.flush();
        let merge = |(balance, failure): &mut (i64, Option<Failure>),
                     (other_balance, other_failure): (i64, Option<Failure>)| {
            *balance += other_balance;
            *failure = failure.take().or(other_failure);
        };
        loop {
            while self.accept(self.transport.try_receive_any().await) {}
            let (in_flight, failure) = self.tree.allreduce((self.balance, self.failure.clone()), merge).await?;
            if in_flight == 0 {
                self.received.0.sort_by_key(|&(from, _)| from);
                return failure.map_or(Ok(()), Err);
            }
        }
    }

    /// Feeds `work` with messages until it is done on this rank, or this rank has failed.
    ///
    /// Other ranks may still be at it then. So an `allreduce` must follow before any rank sends messages of another
    /// type.
    pub async fn run_to_completion(&mut self, work: &mut impl MessageDriven) {
        let mut timeouts = 0;
        loop {
            let is_done = self.local(|received, outgoing| {
                received.read(|from, message| work.receive(from, message))?;
                if timeouts > MAX_TIMEOUTS {
                    return Err("another rank stopped answering".into());
                }
                Ok(work.advance(outgoing))
            });
            self.flush();
            if is_done != Some(false) {
                return;
            }
            if !self.received.0.is_empty() || self.accept(self.transport.receive_any_or_time_out().await) {
                while self.accept(self.transport.try_receive_any().await) {}
                timeouts = 0;
            } else {
                timeouts += 1;
                work.on_timeout();
            }
        }
    }
}
