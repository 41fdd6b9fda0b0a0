//! The error with which any command ends.

/// Why the command cannot go on. `main` prints the message and exits with the status.
pub struct CommandError {
    /// Whole sentences that give the fact and, where there is one, the cure.
    pub message: String,
    pub status: u8,
}

impl CommandError {
    /// The exit status for a wrong command line or setting, as clap uses it. Most other errors have status 1.
    pub const USAGE: u8 = 2;

    pub fn new(status: u8, message: String) -> Self {
        Self { message, status }
    }
}
