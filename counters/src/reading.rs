//! The value of a counter, in the form that both perf and PAPI deliver.

/// What has been counted of one event since the thread opened its counters.
///
/// If there are more events than the processor has counters, the kernel multiplexes them, and an event is counted only
/// for part of the time. `running / enabled` is that part. Both are 0 if the source reports no multiplexing.
#[derive(Clone, Copy, Debug, Default)]
pub struct CounterReading {
    pub count: u64,
    /// The nanoseconds for which the event was meant to be counted.
    pub enabled: u64,
    /// The nanoseconds for which the event really had a counter.
    pub running: u64,
}
