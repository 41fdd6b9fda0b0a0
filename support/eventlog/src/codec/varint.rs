//! Numbers of one to nine bytes.
//!
//! The trailing zero bits of the first byte count the bytes that follow it. A one bit comes next, and then the value,
//! little-endian. A first byte of zero is followed by the value as eight whole bytes. Unlike with LEB128, one access to
//! a word therefore reads or writes a number, with no loop.

use super::state::MAX_EVENT_BYTES;

/// Appends the numbers of one event to a buffer.
pub struct VarintWriter<'a> {
    pub bytes: &'a mut [u8; MAX_EVENT_BYTES],
    pub length: usize,
}

impl VarintWriter<'_> {
    #[inline(always)]
    fn place(&mut self) -> &mut [u8] {
        // No event has 64 bytes, so `% 64` changes nothing. It lets the compiler drop the bounds checks.
        &mut self.bytes[self.length % 64..]
    }

    #[inline(always)]
    pub fn number(&mut self, number: u64) {
        let (place, extra) = (self.place(), (number | 1).ilog2() as usize / 7);
        if extra < 8 {
            place[..8].copy_from_slice(&((number << 1 | 1) << extra).to_le_bytes());
        } else {
            place[0] = 0;
            place[1..9].copy_from_slice(&number.to_le_bytes());
        }
        self.length += extra.min(8) + 1;
    }

    /// Starts an event with the byte for its kind and its first number.
    #[inline(always)]
    pub fn first(&mut self, kind: u8, number: impl Into<u64>) {
        (self.bytes[0], self.length) = (kind, 1);
        self.number(number.into());
    }

    /// Writes 0 for `None`, and otherwise the number plus 1.
    #[inline(always)]
    pub fn optional(&mut self, number: Option<impl Into<u64>>) {
        self.number(number.map_or(0, |number| number.into().wrapping_add(1)));
    }
}

/// Takes numbers off the front of a slice. Each method returns `None` if the slice ends too early.
pub struct VarintReader<'a, 'b>(pub &'a mut &'b [u8]);

impl VarintReader<'_, '_> {
    #[inline(always)]
    pub fn number(&mut self) -> Option<u64> {
        let length = self.0.first()?.trailing_zeros() as usize + 1;
        let word = self.0.first_chunk().copied();
        let (bytes, rest) = self.0.split_at_checked(length)?;
        *self.0 = rest;
        let little_endian = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
        Some(match word {
            _ if length == 9 => little_endian(&bytes[1..]),
            Some(word) => u64::from_le_bytes(word) << (64 - 8 * length) >> (64 - 7 * length),
            None => little_endian(bytes) >> length,
        })
    }

    /// Reads a number that was written from a `u32`.
    #[inline(always)]
    pub fn narrow(&mut self) -> Option<u32> {
        self.number().map(|number| number as u32)
    }

    #[inline(always)]
    pub fn optional(&mut self) -> Option<Option<u64>> {
        self.number().map(|number| number.checked_sub(1))
    }
}
