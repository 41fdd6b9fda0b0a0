//! The calls that are measured.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, PoisonError};

use popmeter_metrics::CallClass;
use serde::{Deserialize, Deserializer, Serialize};

/// One measured function or kind of construct, such as `MPI_Send` or an OpenMP barrier.
#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Operation {
    /// The name that call paths show.
    pub name: &'static str,
    /// The class decides which metric gets the operation's time.
    pub class: CallClass,
}

impl Operation {
    /// Whether this is an MPI call that asks whether something has happened, and returns at once if it has not.
    pub fn is_poll(&self) -> bool {
        let Some(name) = self.name.strip_prefix("MPI_") else { return false };
        name.starts_with("Test")
            || name.starts_with("Request_get_status")
            || matches!(name, "Iprobe" | "Improbe" | "Parrived" | "Win_test")
    }

    /// Deserialises a reference to an operation. Each distinct operation is allocated once and never freed.
    pub fn stored<'de, D: Deserializer<'de>>(input: D) -> Result<&'static Self, D::Error> {
        #[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
        struct Stored {
            name: String,
            class: CallClass,
        }
        static KNOWN: LazyLock<Mutex<HashMap<Stored, &Operation>>> = LazyLock::new(Mutex::default);
        let leak =
            |stored: &Stored| &*Box::leak(Box::new(Self { name: stored.name.clone().leak(), class: stored.class }));
        Ok(KNOWN
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(Stored::deserialize(input)?)
            .or_insert_with_key(leak))
    }
}
