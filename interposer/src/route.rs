//! Whom an operation is with, and how that is logged.

use popmeter_callpath::OutOfMemory;
use popmeter_eventlog::{Collective, Event, Pattern, RequestId, Rma, SendMode};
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
    /// A probe has taken the message, and logged the receive.
    Matched(RequestId),
    Collective(Handle, Collective),
    /// With the window, and the target in it unless all are meant.
    Rma(Handle, Rma, Option<i64>),
}

/// The events that start an operation. If it has a request, the first has that number and the second the next.
pub type Plan = [Option<Event>; 2];

/// Partitioned operations match in the order in which they were made, whenever they are started.
#[cold]
fn partitioned_tag(circle: Circle, Envelope { peer, tag, .. }: Envelope, sends: bool) -> Result<u64, OutOfMemory> {
    let ordinal = circles::ordinal(mix([circle.id(), peer as u64, tag as u64, sends.into()]))?;
    Ok(mix([tag as u64, ordinal]) >> 16 | 1 << 48)
}

#[inline(always)]
fn send(thread: &mut Thread, mpi: &Mpi, Outgoing { envelope, bytes, mode }: Outgoing) -> Result<Event, OutOfMemory> {
    let Some(circle) = circles::find(envelope.comm) else { return Ok(Event::Foreign) };
    let Some(peer) = circle.peer(thread, mpi, envelope.peer as u32) else { return Ok(Event::Foreign) };
    let tag = if mode == SendMode::Partitions { partitioned_tag(circle, envelope, true)? } else { envelope.tag as u64 };
    Ok(Event::Send { request: None, circle: circle.number(), peer, tag, bytes, mode })
}

#[inline(always)]
fn receive(Envelope { comm, peer, tag }: Envelope) -> Event {
    let (source, tag) = (peer.try_into().ok(), tag.try_into().ok());
    circles::find(comm).map_or(Event::Foreign, |circle| Event::Receive {
        request: None,
        circle: circle.number(),
        source,
        tag,
    })
}

#[inline(always)]
fn collective(thread: &mut Thread, mpi: &Mpi, comm: Handle, what: Collective) -> Result<Option<Event>, OutOfMemory> {
    let Some(circle) = circles::find(comm) else { return Ok(Some(Event::Foreign)) };
    if what.pattern == Pattern::Neighbours {
        circle.introduce_neighbours(thread, mpi)?;
    }
    Ok((!circle.is_alone()).then_some(Event::Collective { request: None, circle: circle.number(), what }))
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
    /// To be called after the call has succeeded and has been logged.
    #[inline(always)]
    pub fn plan(self, thread: &mut Thread, mpi: &Mpi) -> Result<Plan, OutOfMemory> {
        Ok(match self {
            _ if !thread.is_logging() => [None, None],
            Self::None | Self::Matched(_) => [None, None],
            Self::Messages(Some(outgoing), incoming) => [Some(send(thread, mpi, outgoing)?), incoming.map(receive)],
            Self::Messages(None, incoming) => [None, incoming.map(receive)],
            Self::PartitionsFrom(envelope) => {
                let tag =
                    circles::find(envelope.comm).map(|circle| partitioned_tag(circle, envelope, false)).transpose()?;
                [None, Some(receive(Envelope { tag: tag.unwrap_or(0) as i64, ..envelope }))]
            }
            Self::Collective(comm, what) => [collective(thread, mpi, comm, what)?, None],
            Self::Rma(window, action, target) => {
                [one_sided(thread, mpi, window, action, target).or(Some(Event::Foreign)), None]
            }
        })
    }

    /// Logs a blocking operation. `status` tells what a receive has got.
    #[inline(always)]
    pub fn log(mut self, thread: &mut Thread, mpi: &Mpi, status: Option<Outcome>) -> Result<(), OutOfMemory> {
        match (&mut self, status) {
            (Self::Messages(_, Some(incoming)), Some(status)) => {
                (incoming.peer, incoming.tag) = (status.source.into(), status.tag.into())
            }
            (Self::Matched(request), _) => thread.log(Event::Completed { request: *request + 1 }),
            _ => {}
        }
        let [first, second] = self.plan(thread, mpi)?;
        if let Some(event) = first {
            thread.log(event);
        }
        if let Some(event) = second {
            thread.log(event);
        }
        Ok(())
    }
}
