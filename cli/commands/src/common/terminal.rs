//! Printing. Results go to standard output, and messages to standard error.

use std::io::{self, ErrorKind, Write};

use super::error::CommandError;

/// Prints a message on standard error, after the command's name.
pub fn say(message: &str) {
    writeln!(io::stderr(), "popmeter: {message}").ok();
}

/// Prints a result on standard output. Colours are stripped unless that is a terminal.
pub fn print(text: &str) -> Result<(), CommandError> {
    let mut stdout = anstream::stdout();
    check_printed(stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()))
}

/// Turns a failed write to standard output into an error, unless the reader has just closed the pipe, as `head` does.
pub fn check_printed(result: io::Result<()>) -> Result<(), CommandError> {
    match result {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(CommandError::new(1, format!("cannot print: {error}.")))
        }
        _ => Ok(()),
    }
}

/// Formats a number of either sign with a `format` that takes no negative number.
pub fn signed(value: f64, format: impl Fn(f64) -> String) -> String {
    format!("{}{}", if value < 0.0 { "-" } else { "" }, format(value.abs()))
}
