//! The errors of reading a profile.

/// Why a file could not be read. Each message completes a sentence about the file, which is the "it".
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Io(#[from] std::io::Error),
    #[error("it is not a Cube 4 profile ({0})")]
    Foreign(&'static str),
    #[error("it is cut short ({0})")]
    Cut(String),
    #[error("it is damaged ({0})")]
    Damaged(String),
    #[error("it uses a feature that cannot be read ({0})")]
    Unsupported(String),
    #[error("it is beyond the reader's limits ({0})")]
    TooLarge(String),
}

pub(crate) fn damaged(what: impl ToString) -> Error {
    Error::Damaged(what.to_string())
}
