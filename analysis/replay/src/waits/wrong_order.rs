//! Late Sender, Wrong Order: a location has waited for one message, although an older one was already on its way.
//!
//! That shows only later, when the location receives the older message. So each wait is first charged as a plain Late
//! Sender and remembered, and its time and count are moved when such a message turns up.

use std::collections::VecDeque;

use popmeter_metrics::WaitState;

use crate::model::activity::ActivitySite;
use crate::model::call::CallEntry;
use crate::model::findings::Measure;
use crate::model::totals::RankTotals;

/// How many Late Sender instances each location remembers. Scalasca uses the same number.
const MAX_REMEMBERED: usize = 100;

/// A Late Sender wait that has been charged to `site`, and may yet turn out to be in the wrong order.
pub struct LateSenderInstance {
    pub sender: CallEntry,
    pub site: ActivitySite,
    /// The nanoseconds and the number of instances that have been charged, which is less than 1 at a window's edge.
    pub nanos: f64,
    pub instances: f64,
    /// Whether the message has zero bytes.
    pub is_empty: bool,
}

/// One location's latest Late Sender instances. Each ended before the next began, so they are sorted by their sends
/// too.
#[derive(Default)]
pub struct RecentLateSenders(VecDeque<LateSenderInstance>);

impl RecentLateSenders {
    pub fn push(&mut self, late: LateSenderInstance) {
        if self.0.len() == MAX_REMEMBERED {
            self.0.pop_front();
        }
        self.0.push_back(late);
    }

    /// The location has received the message that `sender` started. This moves all remembered waits for messages that
    /// were sent after that one to Wrong Order.
    #[inline]
    pub fn check_order(&mut self, sender: CallEntry, totals: &mut RankTotals) {
        while let Some(late) = self.0.pop_back_if(|late| late.sender.time > sender.time) {
            let state = match late.sender.rank == sender.rank {
                true => WaitState::WrongOrderSameSource,
                false => WaitState::WrongOrderDifferentSource,
            };
            let count = |wrong_order| Measure::LateSenders { is_empty: late.is_empty, wrong_order };
            totals.add(Measure::Wait(WaitState::LateSender), late.site, -late.nanos);
            totals.add(Measure::Wait(state), late.site, late.nanos);
            totals.add(count(false), late.site, -late.instances);
            totals.add(count(true), late.site, late.instances);
        }
    }
}
