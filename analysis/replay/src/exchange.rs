//! How the ranks of a replay talk, so that none is ever left waiting.
//!
//! A rank that fails does no more work of its own, but goes on to the next point where all ranks meet. There they all
//! learn of it, and leave together.

use std::error::Error;

use borsh::{BorshDeserialize, BorshSerialize};
use popmeter_transport::{Failure, Mailbox, Outcome, Tree, attempt};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::FastMap;

/// After this many lulls in a row, a rank that was to send is taken to have failed.
const PATIENCE: u32 = 30;

/// Gathers messages into one letter for each rank. Their numbers have fixed widths, which halves the time to code them.
#[derive(Default)]
pub struct Outbox {
    letters: Vec<(u32, Vec<u8>)>,
    /// By rank modulo their number, where its letter may be.
    guesses: [u32; 32],
    /// Of all letters but the first, which is often the only one.
    places: FastMap<u32, usize>,
}

impl Outbox {
    #[inline(always)]
    fn letter(&mut self, to: u32) -> &mut Vec<u8> {
        let guess = self.guesses[to as usize % 32] as usize;
        let place = if self.letters.get(guess).is_some_and(|&(rank, _)| rank == to) { guess } else { self.search(to) };
        &mut self.letters[place].1
    }

    #[inline(never)]
    fn search(&mut self, to: u32) -> usize {
        let count = self.letters.len();
        let place = match self.letters.first() {
            Some(&(first, _)) if first != to => *self.places.entry(to).or_insert(count),
            _ => 0,
        };
        if place == count {
            self.letters.push((to, Vec::with_capacity(128)));
        }
        self.guesses[to as usize % 32] = place as u32;
        place
    }

    #[inline]
    pub fn send(&mut self, to: u32, message: impl BorshSerialize) {
        message.serialize(self.letter(to)).expect("messages are a few numbers");
    }
}

/// Letters with their senders.
pub struct Mail(Vec<(u32, Vec<u8>)>);

impl Mail {
    #[inline]
    pub fn read<M: BorshDeserialize>(&self, mut take: impl FnMut(u32, M)) -> Result<(), Box<dyn Error>> {
        for (from, letter) in &self.0 {
            let mut rest = &letter[..];
            while !rest.is_empty() {
                take(*from, M::deserialize(&mut rest)?);
            }
        }
        Ok(())
    }
}

/// Work in which one message leads to the next.
pub trait Flow {
    type Message: BorshDeserialize;
    fn receive(&mut self, from: u32, message: Self::Message);
    /// Does all that it can. Returns whether it has nothing more to do or to receive.
    fn advance(&mut self, outbox: &mut Outbox) -> bool;
    /// Nothing has come for a long time.
    fn lull(&mut self) {}
}

pub struct Exchange<'a, T> {
    link: &'a T,
    pub tree: Tree<'a, T>,
    outbox: Outbox,
    inbox: Mail,
    /// Letters sent less letters received.
    balance: i64,
    failure: Option<Failure>,
}

impl<'a, T: Mailbox> Exchange<'a, T> {
    pub fn new(link: &'a T) -> Self {
        Self {
            link,
            tree: Tree::new(link),
            outbox: Outbox::default(),
            inbox: Mail(Vec::new()),
            balance: 0,
            failure: None,
        }
    }

    fn note<V>(&mut self, outcome: Outcome<V>) -> Option<V> {
        outcome.map_err(|failure| self.failure.get_or_insert(failure)).ok()
    }

    /// Runs a step on this rank alone, with the mail that has come. `None` if it or an earlier one has failed.
    pub fn local<V>(&mut self, step: impl FnOnce(&Mail, &mut Outbox) -> Result<V, Box<dyn Error>>) -> Option<V> {
        let rank = self.link.rank();
        let outcome = self.failure.is_none().then(|| attempt(rank, || step(&self.inbox, &mut self.outbox)));
        self.inbox.0.clear();
        self.note(outcome?.and_then(|result| result.map_err(|error| Failure { rank, reason: error.to_string() })))
    }

    fn flush(&mut self) {
        let mut letters = std::mem::take(&mut self.outbox.letters);
        if letters.len() > 1 {
            self.outbox.places.clear();
        }
        for (to, letter) in letters.drain(..) {
            if to == self.link.rank() {
                self.inbox.0.push((to, letter));
            } else if to >= self.link.size() {
                self.note::<()>(Err(Failure { rank: self.link.rank(), reason: format!("its log names rank {to}") }));
            } else if self.note(self.link.post(to, letter)).is_some() {
                self.balance += 1;
            }
        }
        self.outbox.letters = letters;
    }

    fn accept(&mut self, letter: Outcome<Option<(u32, Vec<u8>)>>) -> bool {
        let Some(Some(letter)) = self.note(letter) else { return false };
        self.balance -= 1;
        self.inbox.0.push(letter);
        true
    }

    /// Gives every rank the merged value of all, or one of their failures.
    pub async fn agree<V>(&self, own: V, mut merge: impl FnMut(&mut V, V)) -> Outcome<V>
    where
        V: Clone + Serialize + DeserializeOwned,
    {
        let merge = |all: &mut Outcome<V>, other| match (&mut *all, other) {
            (Ok(all), Ok(other)) => merge(all, other),
            (Ok(_), failure) => *all = failure,
            (Err(_), _) => {}
        };
        self.tree.agree(self.failure.clone().map_or(Ok(own), Err), merge).await?
    }

    /// Delivers all that any rank has sent. The next local step finds it, in the order of its senders.
    pub async fn swap(&mut self) -> Outcome<()> {
        self.flush();
        let merge = |(balance, failure): &mut (i64, Option<Failure>),
                     (other, other_failure): (i64, Option<Failure>)| {
            *balance += other;
            *failure = failure.take().or(other_failure);
        };
        loop {
            while self.accept(self.link.collect().await) {}
            if let (0, failure) = self.tree.agree((self.balance, self.failure.clone()), merge).await? {
                self.inbox.0.sort_by_key(|&(from, _)| from);
                return failure.map_or(Ok(()), Err);
            }
        }
    }

    /// Runs `flow` to its end on this rank. The ranks must then agree on something before they send more.
    pub async fn follow(&mut self, flow: &mut impl Flow) {
        let mut lulls = 0;
        loop {
            let is_done = self.local(|mail, outbox| {
                mail.read(|from, message| flow.receive(from, message))?;
                if lulls > PATIENCE {
                    return Err("another rank stopped answering".into());
                }
                Ok(flow.advance(outbox))
            });
            self.flush();
            if is_done != Some(false) {
                return;
            }
            if !self.inbox.0.is_empty() || self.accept(self.link.await_post().await) {
                while self.accept(self.link.collect().await) {}
                lulls = 0;
            } else {
                lulls += 1;
                flow.lull();
            }
        }
    }
}
