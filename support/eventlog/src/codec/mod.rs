//! Turns events into bytes and back.
//!
//! An event starts with one byte that says its kind and its form. Times and request ids are stored as differences from
//! the previous ones, which the [`Codec`] remembers (`state`), so they are mostly small.
//!
//! Where calls are dense enough for the cost to matter, nearly all events fit the `short` form, whose fields have fixed
//! positions. All others take the `long` form, whose fields are numbers of variable length (`varint`).

mod long;
mod short;
mod state;
#[cfg(test)]
mod tests;
mod varint;

pub use state::{Codec, MAX_EVENT_BYTES};
