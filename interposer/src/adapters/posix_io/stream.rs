//! Looks into a stdio stream. It uses only the part of glibc's `FILE` that the headers show, and that cannot change
//! because programs have it compiled in through `getc_unlocked`.

use std::ffi::c_int;
use std::ops::Range;

use popmeter_metrics::CallClass;
use popmeter_primitives::keeping_errno;

/// glibc's `_IO_IS_FILEBUF` flag. Streams in memory lack it, or have a negative descriptor.
const HAS_DESCRIPTOR: c_int = 0x2000;
/// glibc's `_IO_UNBUFFERED` flag.
const UNBUFFERED: c_int = 0x2;

/// The start of glibc's `struct _IO_FILE`.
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

/// An open stream. It is read without its lock, so another thread that uses it can make a call look longer or shorter
/// than it is.
#[derive(Clone, Copy)]
pub struct StdioStream(*const GlibcFile);

macro_rules! field {
    ($stream:ident.$name:ident) => {
        // SAFETY: the caller of `StdioStream::at` has vouched that the stream is open.
        unsafe { (&raw const (*$stream.0).$name).read_volatile() }
    };
}

impl StdioStream {
    /// # Safety
    /// `address` must be null, or a stream that stays open while this is used.
    pub unsafe fn at(address: usize) -> Option<Self> {
        (address != 0).then_some(Self(address as *const GlibcFile))
    }

    /// The stream's descriptor, or -1 if it has none.
    pub fn descriptor(self) -> c_int {
        if field!(self.flags) & HAS_DESCRIPTOR == 0 { -1 } else { field!(self.descriptor) }
    }

    /// The bytes that a call of this class can read from the buffer, or write to it, without a system call.
    pub fn room(self, class: CallClass) -> usize {
        match class {
            CallClass::FileRead => self.unread().len(),
            _ => field!(self.write_end).saturating_sub(field!(self.write_next)),
        }
    }

    /// The addresses of the bytes in the buffer that the program has not read yet.
    fn unread(self) -> Range<usize> {
        field!(self.read_next)..field!(self.read_end)
    }

    /// For an unbuffered stream, the offset in the file up to which the program has read. Each byte of such a stream
    /// takes a system call, so one more does not matter.
    fn offset(self) -> Option<usize> {
        if field!(self.flags) & UNBUFFERED == 0 {
            return None;
        }
        // SAFETY: the call takes no pointer, and a seek by 0 changes nothing.
        let end = keeping_errno(|| unsafe { libc::syscall(libc::SYS_lseek, self.descriptor(), 0i64, libc::SEEK_CUR) });
        Some(usize::try_from(end).ok()?.saturating_sub(self.unread().len()))
    }

    pub fn position(self) -> StreamPosition {
        StreamPosition { unread: self.unread(), offset: self.offset() }
    }

    /// The bytes that the program has read since `before`. The result is too small if the buffer was refilled more than
    /// once meanwhile.
    pub fn taken_since(self, before: StreamPosition) -> usize {
        let now = self.position();
        match (now.offset.zip(before.offset), now.unread.start.checked_sub(before.unread.start)) {
            (Some((now, before)), _) => now.saturating_sub(before),
            (None, Some(taken)) if now.unread.end == before.unread.end => taken,
            _ => before.unread.len() + now.unread.start.saturating_sub(field!(self.read_start)),
        }
    }
}

/// How far the program had read a stream at some moment.
pub struct StreamPosition {
    unread: Range<usize>,
    offset: Option<usize>,
}
