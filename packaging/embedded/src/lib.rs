//! Carries `libpopmeter.so` inside the `popmeter` command, because `cargo install` delivers only executables. The build
//! script builds the library and includes its bytes.
#![forbid(unsafe_code)]

/// The content of `libpopmeter.so`.
#[derive(Clone, Copy)]
pub struct EmbeddedLibrary<'a> {
    pub bytes: &'a [u8],
    /// A hash of `bytes`, which tells this build of the library from others.
    pub digest: u64,
}

/// The embedded library. It is `None` in a build of the whole workspace, which puts the library beside the command.
pub static LIBRARY: Option<EmbeddedLibrary<'static>> = include!(concat!(env!("OUT_DIR"), "/library.rs"));
