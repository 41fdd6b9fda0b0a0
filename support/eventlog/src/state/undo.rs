//! A section's undo record: the values that parts of the state had before the section first used them.

use serde::{Deserialize, Serialize};

/// What an entry of the record holds. The fields follow it, as the module of that part writes them.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum UndoKind {
    Thread,
    Communicator,
    Group,
    Request,
}

/// The undo record of the section that is being read.
#[derive(Default)]
pub(crate) struct UndoRecord {
    /// The number of that section. The first is 1.
    pub section: u64,
    pub bytes: Vec<u8>,
}

impl UndoRecord {
    /// Whether a part of the state is used for the first time in this section. `used_in` is kept with that part.
    #[inline]
    pub(super) fn is_first_use(&self, used_in: &mut u64) -> bool {
        std::mem::replace(used_in, self.section) != self.section
    }

    #[cold]
    pub(super) fn save(&mut self, kind: UndoKind, value: impl Serialize) {
        postcard::to_io(&(kind, value), &mut self.bytes).expect("writing to a vector cannot fail");
    }
}
