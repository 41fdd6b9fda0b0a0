//! `popmeter html`: the command here, and its page in a browser by the tests in `cli/tests/explorer`.

mod browser;
mod command;
#[allow(dead_code, reason = "the tests of the other commands use the rest")]
#[path = "../profiles/support.rs"]
mod support;
