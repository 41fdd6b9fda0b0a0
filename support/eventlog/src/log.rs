//! The logs of one process, in the form in which the replay reads them.

use crate::codec::{Codec, MAX_EVENT_BYTES};
use crate::event::Event;
use crate::store::{BlockStore, Budget, StoredBytes};

/// A run of consecutive encoded events of one thread. It has fewer than 2^16 of them.
pub struct Block {
    pub place: StoredBytes,
    /// The codec's state before the block's first event, from which decoding starts.
    pub codec: Codec,
    /// The number of the section that the block belongs to (see `sampling`).
    pub section: u64,
}

/// All blocks of one thread, in the order of time.
pub struct ThreadLog {
    /// The recorder's id of the location that gets the thread's time while the thread is in no OpenMP team.
    pub location_id: u32,
    pub blocks: Vec<Block>,
}

impl ThreadLog {
    /// Encodes `events` into blocks in memory.
    pub(crate) fn of(location_id: u32, events: impl IntoIterator<Item = Event>) -> Self {
        const BLOCK_BYTES: usize = 16 << 10;
        let mut events = events.into_iter().peekable();
        let mut codec = Codec::default();
        let mut blocks = Vec::new();
        while events.peek().is_some() {
            let start = codec;
            let mut bytes = Vec::new();
            let mut room = [0; MAX_EVENT_BYTES];
            while let Some(event) = events.next_if(|_| bytes.len() < BLOCK_BYTES) {
                let length = codec.encode(event, &mut room);
                bytes.extend(&room[..length]);
            }
            blocks.push(Block { place: StoredBytes::Memory(bytes), codec: start, section: 0 });
        }
        Self { location_id, blocks }
    }
}

/// The logs of all threads of one process, and the store that holds their blocks.
pub struct Log {
    pub store: BlockStore,
    pub threads: Vec<ThreadLog>,
}

impl Default for Log {
    /// An empty log, whose store keeps any amount in memory.
    fn default() -> Self {
        Self { store: BlockStore::new(Budget { memory: u64::MAX / 2, ..Budget::default() }), threads: Vec::new() }
    }
}
