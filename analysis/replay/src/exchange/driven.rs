//! Message-driven work, in which each message can lead to further ones, and how one rank does that for a whole job.
//!
//! Such work can need a message between ranks for each call of the program, one after another. A message takes far
//! longer than the work that it triggers. So the ranks of a small job send all their work to one of them, the *host*,
//! where [`run_on_host`] passes the messages on in memory.

use std::error::Error;

use borsh::{BorshDeserialize, BorshSerialize};

use super::batches::SendBuffers;

/// The rank that does the message-driven work of a small job.
pub const HOST: u32 = 0;

/// Takes messages for any rank, including the sender.
pub trait Outbox<M> {
    fn send(&mut self, to: u32, message: M);
}

impl<M: BorshSerialize> Outbox<M> for SendBuffers {
    #[inline]
    fn send(&mut self, to: u32, message: M) {
        SendBuffers::send(self, to, message);
    }
}

impl<M> Outbox<M> for Vec<(u32, M)> {
    #[inline]
    fn send(&mut self, to: u32, message: M) {
        self.push((to, message));
    }
}

/// One rank's part in message-driven work.
pub trait MessageDriven {
    type Message: BorshSerialize + BorshDeserialize;

    fn receive(&mut self, from: u32, message: Self::Message);

    /// Does all that is possible with the messages so far. Returns whether this rank has nothing more to do or receive.
    fn advance(&mut self, outgoing: &mut impl Outbox<Self::Message>) -> bool;

    /// Is called when no message has come for about a second, or on the host as soon as no part can go on.
    fn on_timeout(&mut self) {}
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum PartStatus {
    CanAdvance,
    AwaitsMessage,
    Done,
}

/// Runs the `parts` of all ranks, which must be in the order of the ranks, until all are done.
pub fn run_on_host(parts: &mut [impl MessageDriven]) -> Result<(), Box<dyn Error>> {
    let mut statuses = vec![PartStatus::CanAdvance; parts.len()];
    let mut has_timed_out = vec![false; parts.len()];
    let mut sent = Vec::new();
    loop {
        while let Some(rank) = statuses.iter().position(|&status| status == PartStatus::CanAdvance) {
            statuses[rank] = if parts[rank].advance(&mut sent) { PartStatus::Done } else { PartStatus::AwaitsMessage };
            for (to, message) in sent.drain(..) {
                parts.get_mut(to as usize).ok_or("a log names a rank outside the job")?.receive(rank as u32, message);
                statuses[to as usize] = PartStatus::CanAdvance;
            }
        }
        if !statuses.contains(&PartStatus::AwaitsMessage) {
            return Ok(());
        }
        // One part at a time is told, since that may be enough to break the cycle.
        let stuck = (0..parts.len())
            .find(|&rank| statuses[rank] == PartStatus::AwaitsMessage && !has_timed_out[rank])
            .ok_or("the ranks wait for each other in a cycle")?;
        parts[stuck].on_timeout();
        has_timed_out[stuck] = true;
        statuses[stuck] = PartStatus::CanAdvance;
    }
}
