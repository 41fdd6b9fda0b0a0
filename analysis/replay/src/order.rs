//! Late Senders in the wrong order: the location has waited for one message while an older one lay ready.

use std::collections::VecDeque;

use popmeter_metrics::WaitState;

use crate::Measure;
use crate::operation::Entry;
use crate::totals::{Spot, Totals};

/// As in Scalasca.
const CANDIDATES: usize = 100;

pub struct LateSender {
    pub sender: Entry,
    pub spot: Spot,
    pub length: u64,
    pub is_empty: bool,
}

/// One location's latest Late Senders. Each has ended before the next began, so their sends are in order too.
#[derive(Default)]
pub struct Order(VecDeque<LateSender>);

impl Order {
    pub fn wait(&mut self, late: LateSender) {
        if self.0.len() == CANDIDATES {
            self.0.pop_front();
        }
        self.0.push_back(late);
    }

    #[inline]
    pub fn receive(&mut self, sender: Entry, totals: &mut Totals) {
        while let Some(late) = self.0.pop_back_if(|late| late.sender.time > sender.time) {
            let state = match late.sender.rank == sender.rank {
                true => WaitState::WrongOrderSameSource,
                false => WaitState::WrongOrderDifferentSource,
            };
            let count = |wrong_order| Measure::LateSenders { is_empty: late.is_empty, wrong_order };
            totals.add(Measure::Wait(WaitState::LateSender), late.spot, -(late.length as f64));
            totals.add(Measure::Wait(state), late.spot, late.length as f64);
            totals.add(count(false), late.spot, -1.0);
            totals.add(count(true), late.spot, 1.0);
        }
    }
}
