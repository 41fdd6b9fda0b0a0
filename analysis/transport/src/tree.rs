//! Collective operations along a binomial tree with rank 0 at the root.
//!
//! Every operation sends exactly the same messages whether or not something has failed: a failure travels in place of
//! the content. So one rank's trouble never leaves another waiting.

use std::ops::Range;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::interface::{Failure, Outcome, Transport, attempt};

/// One rank's place in the tree. Messages are encoded with postcard.
pub struct BinomialTree<'a> {
    transport: &'a dyn Transport,
    children: Vec<Range<u32>>,
}

impl<'a> BinomialTree<'a> {
    pub fn new(transport: &'a dyn Transport) -> Self {
        let (rank, size) = (transport.rank(), transport.size());
        let children = (0..rank.trailing_zeros().min(31))
            .map(|level| rank + (1 << level)..size.min(rank.saturating_add(2 << level)))
            .take_while(|ranks| !ranks.is_empty())
            .collect();
        Self { transport, children }
    }

    pub fn rank(&self) -> u32 {
        self.transport.rank()
    }

    pub fn size(&self) -> u32 {
        self.transport.size()
    }

    /// The parent is this rank with its lowest set bit cleared. Rank 0 has none.
    pub fn parent(&self) -> Option<u32> {
        let rank = self.rank();
        (rank > 0).then(|| rank & (rank - 1))
    }

    /// The ranks in each child's subtree. A range starts with the child itself, and the ranges follow this rank and
    /// each other without gaps.
    pub fn children(&self) -> &[Range<u32>] {
        &self.children
    }

    fn failure(&self, reason: impl ToString) -> Failure {
        Failure { rank: self.rank(), reason: reason.to_string() }
    }

    /// Runs a local step on `input`, unless `input` is a failure. A panic in the step becomes a failure.
    pub fn step<A, B>(&self, input: Outcome<A>, step: impl FnOnce(A) -> B) -> Outcome<B> {
        let input = input?;
        attempt(self.rank(), || step(input))
    }

    /// Sends a value, or a failure in its place, which `receive` then returns as its error.
    pub async fn send<M: Serialize>(&self, to: u32, message: Result<&M, &Failure>) -> Outcome<()> {
        let encoded = postcard::to_stdvec(&message)
            .or_else(|error| postcard::to_stdvec(&Err::<(), _>(self.failure(error))))
            .unwrap_or_default();
        self.transport.send(to, encoded).await
    }

    pub async fn receive<M: DeserializeOwned>(&self, from: u32) -> Outcome<M> {
        self.decode(&self.transport.receive(from).await?, from)
    }

    /// Ends a series of messages with an empty one. The receiver recognises that even if it cannot decode the others.
    pub async fn send_end(&self, to: u32) -> Outcome<()> {
        self.transport.send(to, Vec::new()).await
    }

    /// Receives the next of a series of messages, or `None` at its end. An inner failure concerns only this message.
    /// The outer failure means that the transport has failed, and no more can come.
    pub async fn receive_next<M: DeserializeOwned>(&self, from: u32) -> Outcome<Option<Outcome<M>>> {
        let encoded = self.transport.receive(from).await?;
        Ok((!encoded.is_empty()).then(|| self.decode(&encoded, from)))
    }

    fn decode<M: DeserializeOwned>(&self, encoded: &[u8], from: u32) -> Outcome<M> {
        postcard::from_bytes(encoded).unwrap_or_else(|error| {
            let cure = "do all ranks preload the same version of popmeter?";
            Err(self.failure(format!("a message from rank {from} makes no sense ({error}); {cure}")))
        })
    }

    /// Like `MPI_Reduce`: merges the children's values into `own`, in rank order, and sends the result to the parent.
    /// Returns the merged value of this rank's subtree, which at the root is that of the whole job.
    pub async fn gather<M>(&self, own: Outcome<M>, mut merge: impl FnMut(&mut M, M)) -> Outcome<M>
    where
        M: Serialize + DeserializeOwned,
    {
        let mut total = own;
        for child in &self.children {
            let part = self.receive(child.start).await;
            total = self.step(total.and_then(|total| Ok((total, part?))), |(mut total, part)| {
                merge(&mut total, part);
                total
            });
        }
        if let Some(parent) = self.parent() {
            self.send(parent, total.as_ref()).await?;
        }
        total
    }

    /// Passes values down the tree, and returns this rank's. The root's value is `start`, and each rank sends
    /// `share(value, i)` to its child number `i`. On the other ranks, `start` is only checked for a failure.
    pub async fn scatter<M>(&self, start: Outcome<M>, mut share: impl FnMut(&M, usize) -> M) -> Outcome<M>
    where
        M: Serialize + DeserializeOwned,
    {
        let mut value = match self.parent() {
            Some(parent) => {
                let received = self.receive(parent).await;
                start.and(received)
            }
            None => start,
        };
        // The last child goes first, since its subtree is the deepest.
        for (index, child) in self.children.iter().enumerate().rev() {
            let part = self.step(value.as_ref().map_err(Failure::clone), |value| share(value, index));
            if let Err(failure) = self.send(child.start, part.as_ref()).await.and(part) {
                value = Err(failure);
            }
        }
        value
    }

    /// Like `MPI_Allreduce`: gives every rank the merged value of all. No rank returns before the last has entered.
    pub async fn allreduce<M>(&self, own: M, merge: impl FnMut(&mut M, M)) -> Outcome<M>
    where
        M: Clone + Serialize + DeserializeOwned,
    {
        let total = self.gather(Ok(own), merge).await;
        self.scatter(total, |value, _| value.clone()).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simulator::simulate;

    #[test]
    fn gathering_keeps_rank_order_at_every_size() {
        for size in 1..40 {
            let run = simulate(size, size.into(), async |transport| {
                BinomialTree::new(&transport).allreduce(vec![transport.rank()], |all, part| all.extend(part)).await
            });
            assert!(run.results.iter().all(|result| *result == Some(Ok((0..size).collect()))), "{size} ranks");
        }
    }

    #[test]
    fn rounds_grow_with_the_logarithm() {
        let run = simulate(1024, 1, async |transport| {
            BinomialTree::new(&transport).allreduce(1, |sum, part| *sum += part).await
        });
        assert_eq!(run.results[1023], Some(Ok(1024)));
        assert_eq!(run.rounds, 20);
    }

    #[test]
    fn a_panic_while_merging_reaches_every_rank() {
        let run = simulate(100, 2, async |transport| {
            BinomialTree::new(&transport).allreduce((), |(), ()| assert!(transport.rank() != 48, "planted")).await
        });
        let failure = Failure { rank: 48, reason: "internal error: planted".into() };
        assert!(run.results.iter().all(|result| *result == Some(Err(failure.clone()))));
    }
}
