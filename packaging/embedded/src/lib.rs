//! `cargo install` delivers only executables, so there the command carries the library inside it.
#![forbid(unsafe_code)]

#[derive(Clone, Copy)]
pub struct Library<'a> {
    pub bytes: &'a [u8],
    /// Tells it from other builds.
    pub digest: u64,
}

/// `None` if the same build has put the library beside the command.
pub static LIBRARY: Option<Library<'static>> = include!(concat!(env!("OUT_DIR"), "/library.rs"));
