//! The finished logs of one process, as the recorder hands them to the replay.

use crate::codec::{Codec, MAX_EVENT_BYTES};
use crate::event::Event;
use crate::store::{BlockStore, StoreFull, StoredBytes};

/// The log may use the user's disk budget divided by this number. The rest is for the replay's working data.
pub const LOG_SHARE_OF_DISK: u64 = 4;

/// A run of consecutive encoded events of one thread.
pub struct Block {
    pub place: StoredBytes,
    /// The codec's state before the block's first event, from which decoding starts.
    pub codec: Codec,
}

/// All blocks of one thread, in the order of time.
pub struct ThreadLog {
    /// The recorder's id of the location that gets the thread's time while the thread is in no OpenMP team.
    pub location_id: u32,
    pub blocks: Vec<Block>,
}

impl ThreadLog {
    /// Encodes `events` into blocks of about `block_size` bytes. Tests and benchmarks make up logs with this.
    pub fn of(
        location_id: u32,
        events: impl IntoIterator<Item = Event>,
        block_size: usize,
        store: &mut BlockStore,
    ) -> Result<Self, StoreFull> {
        let mut events = events.into_iter().peekable();
        let mut codec = Codec::default();
        let mut blocks = Vec::new();
        while events.peek().is_some() {
            let start = codec;
            let mut bytes = Vec::new();
            let mut room = [0; MAX_EVENT_BYTES];
            while let Some(event) = events.next_if(|_| bytes.len() < block_size) {
                let length = codec.encode(event, &mut room);
                bytes.extend(&room[..length]);
            }
            blocks.push(Block { place: store.put(&bytes)?, codec: start });
        }
        Ok(Self { location_id, blocks })
    }
}

/// The logs of all threads of one process, and the store that holds their blocks.
pub struct Log {
    pub store: BlockStore,
    pub threads: Vec<ThreadLog>,
    /// If logging stopped early: the tick from which events are missing, and why.
    pub stopped: Option<(u64, StoreFull)>,
}

impl Log {
    /// Resets the store's usage to what the log's blocks occupy, so that the room of anything else that was put there
    /// can be used again. Returns the total size of the blocks in bytes.
    pub fn recount(&mut self) -> u64 {
        let store = &mut self.store;
        let mut size = 0;
        (store.in_memory, store.on_disk) = (0, 0);
        for block in self.threads.iter().flat_map(|thread| &thread.blocks) {
            size += block.place.size();
            match block.place {
                StoredBytes::Memory(_) => store.in_memory += block.place.size(),
                StoredBytes::Disk { offset, length } => store.on_disk = store.on_disk.max(offset + length as u64),
            }
        }
        size
    }
}
