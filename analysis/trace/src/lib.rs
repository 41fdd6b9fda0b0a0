//! The trace: the calls of a run, or of windows of it, kept beside its profile so that they can be replayed again.
//!
//! - `content` has what a trace says of the run, of each rank and of each window.
//! - `record` has the calls and what they did.
//! - `file` lays that out in a file, and reads it back.
//!
//! A trace has no names. It refers to call paths by their numbers in the profile, which Cube calls cnodes. All times are
//! nanoseconds on the job's clock.
//!
//! The types are stored with postcard, which goes by the order of fields and variants. So any change to them needs a new
//! [`VERSION`], and a reader for the old one. `docs/architecture.md` describes the format.
#![forbid(unsafe_code)]

mod content;
mod file;
mod record;

pub use content::{
    DeviceWork, Part, RankDescription, RunDescription, ThreadKind, TimeByPath, WindowDescription, WindowRole,
};
pub use file::{
    Chunk, Error, MAX_FILE_BYTES, PREAMBLE_BYTES, TRACE_FILE, Trace, VERSION, Window, check_preamble, preamble,
};
pub use record::{Pattern, Record, SendMode};
