//! Which processes an operation communicates with, and the events that tell the replay so.

use popmeter_eventlog::{Collective, CollectivePattern, Event, RequestId, Rma, SendMode};
use popmeter_primitives::OutOfMemory;
use popmeter_profile::Thread;
use popmeter_replay::stable_hash;

use crate::adapters::mpi::library::arguments::StatusFields;
use crate::adapters::mpi::library::handle::Handle;
use crate::adapters::mpi::library::instance::MpiLibrary;
use crate::adapters::mpi::objects::comm_ids;
use crate::adapters::mpi::objects::comm_ids::KnownComm;

/// The envelope of a message, as the program gives it. `peer` is a rank in `comm`. A negative peer or tag is a
/// wildcard.
#[derive(Clone, Copy)]
pub struct MessageEnvelope {
    pub comm: Handle,
    pub peer: i64,
    pub tag: i64,
}

/// A message that is sent.
#[derive(Clone, Copy)]
pub struct Outgoing {
    pub envelope: MessageEnvelope,
    pub bytes: u64,
    pub mode: SendMode,
}

/// The other side of an operation.
#[derive(Clone, Copy)]
pub enum Partners {
    /// Nothing is logged, as for `MPI_PROC_NULL`.
    None,
    /// A send, a receive, or both.
    Messages(Option<Outgoing>, Option<MessageEnvelope>),
    /// A partitioned receive.
    PartitionsFrom(MessageEnvelope),
    /// The receive of a message that a matching probe has taken, and has logged under this id.
    Matched(RequestId),
    Collective(Handle, Collective),
    /// A one-sided operation, with its window and its target's rank there. The target is `None` if all are meant.
    Rma(Handle, Rma, Option<i64>),
}

/// The tag under which a partitioned operation is logged. Such operations match in the order in which they were made,
/// whenever they are started, so the tag includes that ordinal. Bit 48 keeps it apart from all ordinary tags.
#[cold]
fn partitioned_tag(
    known_comm: KnownComm,
    MessageEnvelope { peer, tag, .. }: MessageEnvelope,
    sends: bool,
) -> Result<u64, OutOfMemory> {
    let ordinal = comm_ids::ordinal(stable_hash([known_comm.id(), peer as u64, tag as u64, sends.into()]))?;
    Ok(stable_hash([tag as u64, ordinal]) >> 16 | 1 << 48)
}

/// The event of a one-sided operation. `None` if the window has no id, or the target is outside `MPI_COMM_WORLD`.
fn one_sided(thread: &mut Thread, mpi: &MpiLibrary, window: Handle, action: Rma, target: Option<i64>) -> Option<Event> {
    let known_comm = comm_ids::find(window)?;
    let peer = match target {
        Some(target) => Some(known_comm.peer(thread, mpi, target as u32)?),
        None => None,
    };
    Some(Event::Rma { comm: known_comm.number(), action, peer })
}

impl Partners {
    /// Passes to `take` the events that start the operation, with no request filled in. To be called after the call has
    /// succeeded and has been logged.
    ///
    /// Each event is built at its own call of `take`, so that the compiler knows its kind there and can inline its
    /// encoding.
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
                        take(thread, Event::Send { request: None, comm: known_comm.number(), peer, tag, bytes, mode });
                    } else {
                        thread.log_rare(Event::Foreign);
                    }
                }
                if let Some(MessageEnvelope { comm, peer, tag }) = incoming {
                    let posted = |known_comm: KnownComm, source, tag| Event::Receive {
                        request: None,
                        comm: known_comm.number(),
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
                    take(thread, Event::Receive { request: None, comm: known_comm.number(), source, tag });
                }
                None => thread.log_rare(Event::Foreign),
            },
            Self::Matched(message) => take(thread, Event::MatchedReceive { request: None, message }),
            Self::Collective(comm, what) => match comm_ids::find(comm) {
                Some(known_comm) if known_comm.is_alone() && what.pattern != CollectivePattern::Neighbours => {}
                Some(known_comm) => {
                    if what.pattern != CollectivePattern::Neighbours || known_comm.introduce_neighbours(thread, mpi)? {
                        take(thread, Event::Collective { request: None, comm: known_comm.number(), what });
                    } else {
                        thread.log_rare(Event::Foreign);
                    }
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

    /// Logs a blocking operation. For a receive, `status` supplies the real source and tag.
    #[inline(always)]
    pub fn log(
        mut self,
        thread: &mut Thread,
        mpi: &MpiLibrary,
        status: Option<StatusFields>,
    ) -> Result<(), OutOfMemory> {
        if let (Self::Messages(_, Some(incoming)), Some(status)) = (&mut self, status) {
            if incoming.peer == i64::from(mpi.abi.any_source) {
                thread.log_rare(Event::AnySource);
            }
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
