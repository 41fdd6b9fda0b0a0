//! Whom an operation is with, and how that is logged.

use popmeter_eventlog::{Collective, Event, Pattern, RequestId, Rma, SendMode};
use popmeter_primitives::OutOfMemory;
use popmeter_profile::Thread;
use popmeter_replay::mix;

use crate::adapters::mpi::library::arguments::StatusFields;
use crate::adapters::mpi::library::handle::Handle;
use crate::adapters::mpi::library::instance::MpiLibrary;
use crate::adapters::mpi::objects::comm_ids;
use crate::adapters::mpi::objects::comm_ids::KnownComm;

/// As the program gives it. A negative peer or tag is a wildcard.
#[derive(Clone, Copy)]
pub struct MessageEnvelope {
    pub comm: Handle,
    pub peer: i64,
    pub tag: i64,
}

#[derive(Clone, Copy)]
pub struct Outgoing {
    pub envelope: MessageEnvelope,
    pub bytes: u64,
    pub mode: SendMode,
}

#[derive(Clone, Copy)]
pub enum Partners {
    None,
    Messages(Option<Outgoing>, Option<MessageEnvelope>),
    PartitionsFrom(MessageEnvelope),
    /// A probe has taken the message, and given it this number.
    Matched(RequestId),
    Collective(Handle, Collective),
    /// With the window, and the target in it unless all are meant.
    Rma(Handle, Rma, Option<i64>),
}

/// Partitioned operations match in the order in which they were made, whenever they are started.
#[cold]
fn partitioned_tag(
    known_comm: KnownComm,
    MessageEnvelope { peer, tag, .. }: MessageEnvelope,
    sends: bool,
) -> Result<u64, OutOfMemory> {
    let ordinal = comm_ids::ordinal(mix([known_comm.id(), peer as u64, tag as u64, sends.into()]))?;
    Ok(mix([tag as u64, ordinal]) >> 16 | 1 << 48)
}

fn one_sided(thread: &mut Thread, mpi: &MpiLibrary, window: Handle, action: Rma, target: Option<i64>) -> Option<Event> {
    let known_comm = comm_ids::find(window)?;
    let peer = match target {
        Some(target) => Some(known_comm.peer(thread, mpi, target as u32)?),
        None => None,
    };
    Some(Event::Rma { circle: known_comm.number(), action, peer })
}

impl Partners {
    /// Gives `take` the events that start the operation, without their request. Each is made where it is taken, so
    /// that the compiler knows its kind. To be called after the call has succeeded and has been logged.
    #[inline(always)]
    pub fn events(
        self,
        thread: &mut Thread,
        mpi: &MpiLibrary,
        mut take: impl FnMut(&mut Thread, Event),
    ) -> Result<(), OutOfMemory> {
        match self {
            _ if !thread.is_logging() => {}
            Self::None => {}
            Self::Messages(outgoing, incoming) => {
                if let Some(Outgoing { envelope, bytes, mode }) = outgoing {
                    if let Some(known_comm) = comm_ids::find(envelope.comm)
                        && let Some(peer) = known_comm.peer(thread, mpi, envelope.peer as u32)
                    {
                        let is_partitioned = mode == SendMode::Partitions;
                        let tag = if is_partitioned {
                            partitioned_tag(known_comm, envelope, true)?
                        } else {
                            envelope.tag as u64
                        };
                        take(
                            thread,
                            Event::Send { request: None, circle: known_comm.number(), peer, tag, bytes, mode },
                        );
                    } else {
                        thread.log_rare(Event::Foreign);
                    }
                }
                if let Some(MessageEnvelope { comm, peer, tag }) = incoming {
                    let posted = |known_comm: KnownComm, source, tag| Event::Receive {
                        request: None,
                        circle: known_comm.number(),
                        source,
                        tag,
                    };
                    match comm_ids::find(comm) {
                        Some(known_comm) if peer | tag >= 0 => {
                            take(thread, posted(known_comm, Some(peer as u32), Some(tag as u64)))
                        }
                        Some(known_comm) => take(thread, posted(known_comm, peer.try_into().ok(), tag.try_into().ok())),
                        None => thread.log_rare(Event::Foreign),
                    }
                }
            }
            Self::PartitionsFrom(envelope) => match comm_ids::find(envelope.comm) {
                Some(known_comm) => {
                    let (source, tag) =
                        (Some(envelope.peer as u32), Some(partitioned_tag(known_comm, envelope, false)?));
                    take(thread, Event::Receive { request: None, circle: known_comm.number(), source, tag });
                }
                None => thread.log_rare(Event::Foreign),
            },
            Self::Matched(message) => take(thread, Event::Claim { request: None, message }),
            Self::Collective(comm, what) => match comm_ids::find(comm) {
                Some(known_comm) if known_comm.is_alone() && what.pattern != Pattern::Neighbours => {}
                Some(known_comm) => {
                    if what.pattern == Pattern::Neighbours {
                        known_comm.introduce_neighbours(thread, mpi)?;
                    }
                    take(thread, Event::Collective { request: None, circle: known_comm.number(), what });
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
    pub fn log(
        mut self,
        thread: &mut Thread,
        mpi: &MpiLibrary,
        status: Option<StatusFields>,
    ) -> Result<(), OutOfMemory> {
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
