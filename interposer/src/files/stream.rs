//! The part of glibc's `FILE` that its headers show, and that programs have compiled in through `getc_unlocked`.

use std::ffi::c_int;

use popmeter_profile::Class;

/// Among the flags. Streams in memory lack it, or have a negative descriptor.
const HAS_DESCRIPTOR: c_int = 0x2000;

#[repr(C)]
struct File {
    flags: c_int,
    read_next: usize,
    read_end: usize,
    read_start: usize,
    write_start: usize,
    write_next: usize,
    write_end: usize,
    others: [usize; 7],
    descriptor: c_int,
}

/// It is read without its lock, so another thread can make a call look longer or shorter than it is.
#[derive(Clone, Copy)]
pub struct Stream(*const File);

macro_rules! field {
    ($stream:ident.$name:ident) => {
        // SAFETY: the stream is open, by `Stream::at`.
        unsafe { (&raw const (*$stream.0).$name).read_volatile() }
    };
}

impl Stream {
    /// # Safety
    /// `address` must be null, or a stream that stays open while this is used.
    pub unsafe fn at(address: usize) -> Option<Self> {
        (address != 0).then_some(Self(address as *const File))
    }

    pub fn standard_output() -> Option<Self> {
        unsafe extern "C" {
            static mut stdout: usize;
        }
        // SAFETY: the program is about to write to it.
        unsafe { Self::at(stdout) }
    }

    pub fn descriptor(self) -> c_int {
        if field!(self.flags) & HAS_DESCRIPTOR == 0 { -1 } else { field!(self.descriptor) }
    }

    /// The bytes that the buffer can give or take.
    pub fn room(self, class: Class) -> usize {
        match class {
            Class::FileRead => self.unread().len(),
            _ => field!(self.write_end).saturating_sub(field!(self.write_next)),
        }
    }

    pub fn unread(self) -> std::ops::Range<usize> {
        field!(self.read_next)..field!(self.read_end)
    }

    /// It falls short if the buffer was filled more than once meanwhile.
    pub fn taken_since(self, before: std::ops::Range<usize>) -> usize {
        let now = self.unread();
        match now.start.checked_sub(before.start).filter(|_| now.end == before.end) {
            Some(taken) => taken,
            None => before.len() + now.start.saturating_sub(field!(self.read_start)),
        }
    }
}
