//! Faults that the tests can plant, through the variable `_POPMETER_FAULT`, which is not a setting for users. No place
//! that checks for one is on the hot path.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

/// The name of the place that is to fail, and a countdown. The variable holds `place`, or `place:N` to fail when the
/// place is reached for the Nth time.
static PLANTED: LazyLock<Option<(String, AtomicU64)>> = LazyLock::new(|| {
    let text = std::env::var("_POPMETER_FAULT").ok()?;
    let (place, occurrence) = text.split_once(':').unwrap_or((&text, "1"));
    Some((place.to_owned(), occurrence.parse::<u64>().ok()?.into()))
});

/// Whether the fault is planted at `place`, and is to happen this time.
pub fn is_due(place: &str) -> bool {
    PLANTED
        .as_ref()
        .is_some_and(|(planted, countdown)| planted == place && countdown.fetch_sub(1, Ordering::Relaxed) == 1)
}

pub fn may_panic(place: &str) {
    assert!(!is_due(place), "a planted fault");
}

/// The occurrence at which the fault is to happen, if it is planted at `place`. This is for a place that must count by
/// itself.
pub fn occurrence(place: &str) -> Option<u64> {
    PLANTED.as_ref().filter(|(planted, _)| planted == place).map(|(_, countdown)| countdown.load(Ordering::Relaxed))
}
