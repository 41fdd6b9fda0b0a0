//! The `popmeter` executable. All its work is in the crate `popmeter-commands`, which thus need not be compiled again
//! when the embedded library changes.
#![forbid(unsafe_code)]

use std::process::ExitCode;

use popmeter_commands::EmbeddedLibrary;

fn main() -> ExitCode {
    popmeter_commands::main(popmeter_embedded::library!().map(|(bytes, digest)| EmbeddedLibrary { bytes, digest }))
}
