//! What the short and the long form have in common.

use crate::event::{Collective, CollectivePattern, RequestId};

/// The size of the buffer that [`Codec::encode`] needs. The encoder may write past the length that it returns.
///
/// No event has 64 bytes, and writing one number touches at most 9.
pub const MAX_EVENT_BYTES: usize = 64 + 9;

/// Encodes or decodes the events of one thread, in order. Its state is what the next event's differences refer to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Codec {
    /// The tick at which the latest call was entered.
    pub enter: u64,
    /// The tick at which the latest call was left.
    pub leave: u64,
    /// The request that was started last.
    pub(super) request: RequestId,
}

impl Collective {
    /// Packs the pattern and the three flags into one byte.
    #[inline(always)]
    pub(super) fn bits(self) -> u8 {
        (self.pattern as u8) << 3 | u8::from(self.is_root) << 2 | u8::from(self.sends) << 1 | u8::from(self.receives)
    }

    #[inline(always)]
    pub(super) fn from_bits(bits: u8, bytes: u64) -> Option<Self> {
        let pattern = *CollectivePattern::ALL.get(usize::from(bits >> 3))?;
        Some(Self { pattern, is_root: bits & 4 != 0, sends: bits & 2 != 0, receives: bits & 1 != 0, bytes })
    }
}
