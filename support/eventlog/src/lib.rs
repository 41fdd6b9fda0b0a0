//! The event log: what the recorder writes while the program runs, and the replay reads at its end.
//!
//! Each thread's log is a series of [`Event`]s in blocks. A block can be decoded alone, so the blocks can be read in
//! either order. Full blocks go to a [`Store`], which keeps them in memory and then on disk.
#![forbid(unsafe_code)]

mod codec;
mod event;
mod numbers;
mod spill;
mod store;

pub use codec::{Codec, MAX_EVENT_BYTES};
pub use event::{Collective, Event, Pattern, RequestId, Rma, SendMode, Team};
pub use store::{Budget, Full, Place, Store};

/// The log may take one part in this many of the user's disk budget. The rest is for the replay's working data.
pub const LOG_SHARE_OF_DISK: u64 = 4;

/// One thread's events from one stretch of time.
pub struct Block {
    pub place: Place,
    /// The state that decoding starts from.
    pub codec: Codec,
}

pub struct ThreadLog {
    /// Where the thread's time counts while it is in no team.
    pub slot: u32,
    pub blocks: Vec<Block>,
}

impl ThreadLog {
    /// A log of made-up events, in blocks of about `block_size` bytes.
    pub fn of(
        slot: u32,
        events: impl IntoIterator<Item = Event>,
        block_size: usize,
        store: &mut Store,
    ) -> Result<Self, Full> {
        let (mut events, mut codec, mut blocks) = (events.into_iter().peekable(), Codec::default(), Vec::new());
        while events.peek().is_some() {
            let (start, mut bytes, mut room) = (codec, Vec::new(), [0; MAX_EVENT_BYTES]);
            while let Some(event) = events.next_if(|_| bytes.len() < block_size) {
                let length = codec.encode(event, &mut room);
                bytes.extend(&room[..length]);
            }
            blocks.push(Block { place: store.put(&bytes)?, codec: start });
        }
        Ok(Self { slot, blocks })
    }
}

/// The logs of one process.
pub struct Log {
    pub store: Store,
    pub threads: Vec<ThreadLog>,
    /// If logging stopped early: the tick from which events are missing, and why.
    pub stopped: Option<(u64, Full)>,
}

impl Log {
    /// Gives the store back the room of all that is not a block of the log. Returns the size of the blocks.
    pub fn recount(&mut self) -> u64 {
        let (mut size, store) = (0, &mut self.store);
        (store.in_memory, store.on_disk) = (0, 0);
        for block in self.threads.iter().flat_map(|thread| &thread.blocks) {
            size += block.place.size();
            match block.place {
                Place::Memory(_) => store.in_memory += block.place.size(),
                Place::Disk { offset, length } => store.on_disk = store.on_disk.max(offset + length as u64),
            }
        }
        size
    }
}
