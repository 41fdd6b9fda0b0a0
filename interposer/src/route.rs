//! Whom an operation is with, and how that is logged.

use popmeter_eventlog::{Collective, Event, Pattern, RequestId, Rma, SendMode};
use popmeter_primitives::OutOfMemory;
use popmeter_profile::Thread;
use popmeter_replay::mix;

use crate::arguments::{Handle, Outcome};
use crate::calls::circles::{self, Circle};
use crate::library::Mpi;

/// As the program gives it. A negative peer or tag is a wildcard.
#[derive(Clone, Copy)]
pub struct Envelope {
    pub comm: Handle,
    pub peer: i64,
    pub tag: i64,
}

#[derive(Clone, Copy)]
pub struct Outgoing {
    pub envelope: Envelope,
    pub bytes: u64,
    pub mode: SendMode,
}

#[derive(Clone, Copy)]
pub enum Route {
    None,
    Messages(Option<Outgoing>, Option<Envelope>),
    PartitionsFrom(Envelope),
    /// A probe has taken the message, and given it this number.
    Matched(RequestId),
    Collective(Handle, Collective),
    /// With the window, and the target in it unless all are meant.
    Rma(Handle, Rma, Option<i64>),
}

/// Partitioned operations match in the order in which they were made, whenever they are started.
#[cold]
fn partitioned_tag(circle: Circle, Envelope { peer, tag, .. }: Envelope, sends: bool) -> Result<u64, OutOfMemory> {
    let ordinal = circles::ordinal(mix([circle.id(), peer as u64, tag as u64, sends.into()]))?;
    Ok(mix([tag as u64, ordinal]) >> 16 | 1 << 48)
}

fn one_sided(thread: &mut Thread, mpi: &Mpi, window: Handle, action: Rma, target: Option<i64>) -> Option<Event> {
    let circle = circles::find(window)?;
    let peer = match target {
        Some(target) => Some(circle.peer(thread, mpi, target as u32)?),
        None => None,
    };
    Some(Event::Rma { circle: circle.number(), action, peer })
}

impl Route {
    /// Gives `take` the events that start the operation, without their request. Each is made where it is taken, so
    /// that the compiler knows its kind. To be called after the call has succeeded and has been logged.
    #[inline(always)]
    pub fn events(
        self,
        thread: &mut Thread,
        mpi: &Mpi,
        mut take: impl FnMut(&mut Thread, Event),
    ) -> Result<(), OutOfMemory> {
        match self {
            _ if !thread.is_logging() => {}
            Self::None => {}
            Self::Messages(outgoing, incoming) => {
                if let Some(Outgoing { envelope, bytes, mode }) = outgoing {
                    if let Some(circle) = circles::find(envelope.comm)
                        && let Some(peer) = circle.peer(thread, mpi, envelope.peer as u32)
                    {
                        let is_partitioned = mode == SendMode::Partitions;
                        let tag =
                            if is_partitioned { partitioned_tag(circle, envelope, true)? } else { envelope.tag as u64 };
                        take(thread, Event::Send { request: None, circle: circle.number(), peer, tag, bytes, mode });
                    } else {
                        thread.log_rare(Event::Foreign);
                    }
                }
                if let Some(Envelope { comm, peer, tag }) = incoming {
                    let posted = |circle: Circle, source, tag| Event::Receive {
                        request: None,
                        circle: circle.number(),
                        source,
                        tag,
                    };
                    match circles::find(comm) {
                        Some(circle) if peer | tag >= 0 => {
                            take(thread, posted(circle, Some(peer as u32), Some(tag as u64)))
                        }
                        Some(circle) => take(thread, posted(circle, peer.try_into().ok(), tag.try_into().ok())),
                        None => thread.log_rare(Event::Foreign),
                    }
                }
            }
            Self::PartitionsFrom(envelope) => match circles::find(envelope.comm) {
                Some(circle) => {
                    let (source, tag) = (Some(envelope.peer as u32), Some(partitioned_tag(circle, envelope, false)?));
                    take(thread, Event::Receive { request: None, circle: circle.number(), source, tag });
                }
                None => thread.log_rare(Event::Foreign),
            },
            Self::Matched(message) => take(thread, Event::Claim { request: None, message }),
            Self::Collective(comm, what) => match circles::find(comm) {
                Some(circle) if circle.is_alone() && what.pattern != Pattern::Neighbours => {}
                Some(circle) => {
                    if what.pattern == Pattern::Neighbours {
                        circle.introduce_neighbours(thread, mpi)?;
                    }
                    take(thread, Event::Collective { request: None, circle: circle.number(), what });
                }
                None => thread.log_rare(Event::Foreign),
            },
            Self::Rma(window, action, target) => {
                let event = one_sided(thread, mpi, window, action, target);
                thread.log_rare(event.unwrap_or(Event::Foreign));
            }
        }
        Ok(())
    }

    /// Logs a blocking operation. `status` tells what a receive has got.
    #[inline(always)]
    pub fn log(mut self, thread: &mut Thread, mpi: &Mpi, status: Option<Outcome>) -> Result<(), OutOfMemory> {
        if let (Self::Messages(_, Some(incoming)), Some(status)) = (&mut self, status) {
            (incoming.peer, incoming.tag) = (status.source.into(), status.tag.into());
        }
        self.events(
            thread,
            mpi,
            #[inline(always)]
            |thread, event| thread.log(event),
        )
    }
}
