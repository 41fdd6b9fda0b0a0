//! The part of glibc's `FILE` that its headers show, and that programs have compiled in through `getc_unlocked`.

use std::ffi::c_int;
use std::ops::Range;

use popmeter_metrics::CallClass;
use popmeter_primitives::keeping_errno;

/// Among the flags. Streams in memory lack it, or have a negative descriptor.
const HAS_DESCRIPTOR: c_int = 0x2000;
const UNBUFFERED: c_int = 0x2;

#[repr(C)]
struct GlibcFile {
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
pub struct StdioStream(*const GlibcFile);

macro_rules! field {
    ($stream:ident.$name:ident) => {
        // SAFETY: the stream is open, by `Stream::at`.
        unsafe { (&raw const (*$stream.0).$name).read_volatile() }
    };
}

impl StdioStream {
    /// # Safety
    /// `address` must be null, or a stream that stays open while this is used.
    pub unsafe fn at(address: usize) -> Option<Self> {
        (address != 0).then_some(Self(address as *const GlibcFile))
    }

    pub fn descriptor(self) -> c_int {
        if field!(self.flags) & HAS_DESCRIPTOR == 0 { -1 } else { field!(self.descriptor) }
    }

    /// The bytes that the buffer can give or take.
    pub fn room(self, class: CallClass) -> usize {
        match class {
            CallClass::FileRead => self.unread().len(),
            _ => field!(self.write_end).saturating_sub(field!(self.write_next)),
        }
    }

    fn unread(self) -> Range<usize> {
        field!(self.read_next)..field!(self.read_end)
    }

    /// Without a buffer each byte takes a system call, so one more does not matter.
    fn offset(self) -> Option<usize> {
        if field!(self.flags) & UNBUFFERED == 0 {
            return None;
        }
        // SAFETY: this moves nothing.
        let end = keeping_errno(|| unsafe { libc::syscall(libc::SYS_lseek, self.descriptor(), 0i64, libc::SEEK_CUR) });
        Some(usize::try_from(end).ok()?.saturating_sub(self.unread().len()))
    }

    pub fn position(self) -> StreamPosition {
        StreamPosition { unread: self.unread(), offset: self.offset() }
    }

    /// It falls short if a buffer was filled more than once meanwhile.
    pub fn taken_since(self, before: StreamPosition) -> usize {
        let now = self.position();
        match (now.offset.zip(before.offset), now.unread.start.checked_sub(before.unread.start)) {
            (Some((now, before)), _) => now.saturating_sub(before),
            (None, Some(taken)) if now.unread.end == before.unread.end => taken,
            _ => before.unread.len() + now.unread.start.saturating_sub(field!(self.read_start)),
        }
    }
}

pub struct StreamPosition {
    unread: Range<usize>,
    offset: Option<usize>,
}
