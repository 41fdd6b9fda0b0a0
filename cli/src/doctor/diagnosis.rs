//! One line of what `popmeter doctor` prints.

/// How much a finding matters to a measurement.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Severity {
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
    pub severity: Severity,
    /// The fact, and for a problem also its consequence and its cure.
    pub text: String,
}

impl Diagnosis {
    pub fn new(topic: &'static str, severity: Severity, text: String) -> Self {
        Self { topic, severity, text }
    }
}
