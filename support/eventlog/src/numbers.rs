//! Numbers of one to nine bytes. The lowest bits say how many, so one word access reads or writes them, with no loop.

use crate::MAX_EVENT_BYTES;

pub struct Output<'a> {
    pub bytes: &'a mut [u8; MAX_EVENT_BYTES],
    pub length: usize,
}

impl Output<'_> {
    #[inline(always)]
    fn place(&mut self) -> &mut [u8] {
        // No event is this long. The remainder only spares the checks of the bounds.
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

    /// Starts an event.
    #[inline(always)]
    pub fn first(&mut self, kind: u8, number: impl Into<u64>) {
        (self.bytes[0], self.length) = (kind, 1);
        self.number(number.into());
    }

    #[inline(always)]
    pub fn optional(&mut self, number: Option<impl Into<u64>>) {
        self.number(number.map_or(0, |number| number.into().wrapping_add(1)));
    }
}

pub struct Input<'a, 'b>(pub &'a mut &'b [u8]);

impl Input<'_, '_> {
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

    #[inline(always)]
    pub fn narrow(&mut self) -> Option<u32> {
        self.number().map(|number| number as u32)
    }

    #[inline(always)]
    pub fn optional(&mut self) -> Option<Option<u64>> {
        self.number().map(|number| number.checked_sub(1))
    }
}
