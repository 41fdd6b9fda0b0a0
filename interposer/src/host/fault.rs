//! Faults for the tests to plant, through a variable that is no setting. All of these places are cold.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

/// `place`, or `place:N` for the Nth time that it is reached.
static PLANTED: LazyLock<Option<(String, AtomicU64)>> = LazyLock::new(|| {
    let text = std::env::var("_POPMETER_FAULT").ok()?;
    let (place, occurrence) = text.split_once(':').unwrap_or((&text, "1"));
    Some((place.to_owned(), occurrence.parse::<u64>().ok()?.into()))
});

pub fn is_due(place: &str) -> bool {
    PLANTED
        .as_ref()
        .is_some_and(|(planted, countdown)| planted == place && countdown.fetch_sub(1, Ordering::Relaxed) == 1)
}

pub fn may_panic(place: &str) {
    assert!(!is_due(place), "a planted fault");
}
