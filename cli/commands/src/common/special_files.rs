//! Refuses FIFOs, devices and sockets as input. Opening one can block for ever, and reading one need never end.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

/// Fails if `path` leads to a FIFO, a device or a socket. Any other problem is left to the call that opens it.
pub fn refuse(path: &Path) -> io::Result<()> {
    let kind = match path.metadata().map(|status| status.file_type()) {
        Ok(kind) if kind.is_fifo() => "a FIFO",
        Ok(kind) if kind.is_socket() => "a socket",
        Ok(kind) if kind.is_char_device() || kind.is_block_device() => "a device",
        _ => return Ok(()),
    };
    Err(io::Error::other(format!("it is {kind}, and only a regular file can be used")))
}

/// Like [`refuse`], for a text that may be empty, so that `/dev/null` can stand for it.
pub fn refuse_unless_null(path: &Path) -> io::Result<()> {
    if path.canonicalize().is_ok_and(|file| file == Path::new("/dev/null")) { Ok(()) } else { refuse(path) }
}

/// Whether `path` leads to a pipe without a name, as `/dev/stdin` or the shell's `<(command)` may. Such a pipe has had
/// a writer from the start, so it ends when that does.
pub fn is_unnamed_pipe(path: &Path) -> bool {
    path.metadata().is_ok_and(|status| status.file_type().is_fifo()) && path.canonicalize().is_err()
}

/// [`File::open`] for a regular file.
pub fn open(path: &Path) -> io::Result<File> {
    refuse(path).and_then(|()| File::open(path))
}

/// [`std::fs::read`] for a regular file.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    refuse(path).and_then(|()| std::fs::read(path))
}
