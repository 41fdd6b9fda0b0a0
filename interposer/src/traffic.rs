//! What an operation moves, and where that is counted: what goes out when it starts, what comes in when it completes.

use popmeter_eventlog::{Collective, Pattern};
use popmeter_metrics::Count;
use popmeter_profile::Tally;

use crate::arguments::{Handle, Outcome};
use crate::route::Route;

#[derive(Clone, Copy)]
pub struct Traffic {
    pub start: Start,
    pub finish: Finish,
    pub route: Route,
}

/// Amounts are in bytes.
#[derive(Clone, Copy)]
pub enum Start {
    Nothing,
    Send(u64),
    Collective { sent: u64, received: u64 },
    Rma { kind: Count, put: u64, got: u64 },
    Event(Count),
    FileWrite { kind: Count, unit: Count, bytes: u64 },
}

#[derive(Clone, Copy)]
pub enum Finish {
    Nothing,
    Receive,
    /// A receive whose status will not tell its size.
    ReceiveOf(u64),
    IndividualRead,
    CollectiveRead,
}

impl Traffic {
    pub const NONE: Self = Self::starting(Start::Nothing);

    pub const fn starting(start: Start) -> Self {
        Self { start, finish: Finish::Nothing, route: Route::None }
    }

    pub const fn finishing(finish: Finish) -> Self {
        Self { start: Start::Nothing, finish, route: Route::None }
    }

    pub const fn event(count: Count) -> Self {
        Self::starting(Start::Event(count))
    }

    #[inline(always)]
    pub fn collective(comm: Handle, pattern: Pattern, sent: u64, received: u64) -> Self {
        Self::rooted(comm, pattern, false, sent, received)
    }

    #[inline(always)]
    pub fn rooted(comm: Handle, pattern: Pattern, is_root: bool, sent: u64, received: u64) -> Self {
        let what = Collective { pattern, is_root, sends: sent > 0, receives: received > 0 };
        Self::starting(Start::Collective { sent, received }).along(Route::Collective(comm, what))
    }

    #[inline(always)]
    pub const fn along(self, route: Route) -> Self {
        Self { route, ..self }
    }

    /// This send with the other's receive.
    #[inline(always)]
    pub const fn and(self, other: Self) -> Self {
        let route = match (self.route, other.route) {
            (Route::Messages(outgoing, _), Route::Messages(_, incoming)) => Route::Messages(outgoing, incoming),
            (Route::None, route) | (route, _) => route,
        };
        Self { start: self.start, finish: other.finish, route }
    }
}

/// Adds `times` messages. A cancelled send is taken back with minus one.
#[inline(always)]
pub fn count_sends(tally: &Tally, bytes: u64, times: i64) {
    tally.add(if bytes == 0 { Count::EmptySends } else { Count::Sends }, times as u64);
    tally.add(Count::BytesSent, bytes.wrapping_mul(times as u64));
}

impl Start {
    #[inline(always)]
    pub fn count(self, tally: &Tally) {
        match self {
            Self::Nothing => {}
            Self::Send(bytes) => count_sends(tally, bytes, 1),
            Self::Collective { sent, received } => {
                let kind = match (sent, received) {
                    (0, 0) => Count::EmptyCollectives,
                    (_, 0) => Count::CollectivesAsSource,
                    (0, _) => Count::CollectivesAsDestination,
                    _ => Count::CollectiveExchanges,
                };
                tally.add(kind, 1);
                tally.add(Count::CollectiveBytesOut, sent);
                tally.add(Count::CollectiveBytesIn, received);
            }
            Self::Rma { kind, put, got } => {
                tally.add(kind, 1);
                tally.add(Count::BytesPut, put);
                tally.add(Count::BytesGot, got);
            }
            Self::Event(kind) => tally.add(kind, 1),
            Self::FileWrite { kind, unit, bytes } => {
                tally.add(kind, 1);
                tally.add(unit, bytes);
            }
        }
    }
}

impl Finish {
    #[inline(always)]
    pub fn count(self, tally: &Tally, status: Outcome) {
        let receive = |bytes| {
            tally.add(if bytes == 0 { Count::EmptyReceives } else { Count::Receives }, 1);
            tally.add(Count::BytesReceived, bytes);
        };
        match self {
            Self::Nothing => {}
            Self::Receive if status.cancelled => {}
            Self::Receive => receive(status.bytes),
            Self::ReceiveOf(bytes) => receive(bytes),
            // Both MPI families leave a file status's other fields unset.
            Self::IndividualRead => tally.add(Count::IndividualBytesRead, status.bytes),
            Self::CollectiveRead => tally.add(Count::CollectiveBytesRead, status.bytes),
        }
    }
}
