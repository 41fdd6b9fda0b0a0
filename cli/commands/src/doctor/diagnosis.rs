//! One line of what `popmeter doctor` prints.

/// What the result of a check means for a measurement.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CheckStatus {
    Fine,
    /// Some figures will be missing.
    Gap,
    /// There will be no profile.
    Stop,
}

/// The result of one check.
pub struct Diagnosis {
    /// One word for what was checked, such as "Linking".
    pub topic: &'static str,
    pub status: CheckStatus,
    /// The fact, and for a problem also its consequence and its cure.
    pub text: String,
}

impl Diagnosis {
    pub fn new(topic: &'static str, status: CheckStatus, text: String) -> Self {
        Self { topic, status, text }
    }
}
