//! `popmeter html`. `command` tests the command itself, and `browser` runs the JavaScript tests in
//! `cli/tests/explorer`, which open its pages in Chromium.

mod browser;
mod command;
mod runs;
#[allow(dead_code, reason = "the tests of the other commands use the rest")]
#[path = "../profiles/support.rs"]
mod support;
