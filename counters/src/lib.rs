//! What the machine can tell about a running thread: the time, and what the processor and the kernel have counted.
//!
//! - `clock`: the [`Clock`] that times calls, and the CPU time of threads.
//! - `timer`: the [`CpuTimer`] whose signal triggers stack samples.
//! - `usage`: the operating system's accounting, such as context switches and page faults.
//! - `node`: the [`NodeMeters`] for a whole node's energy and memory traffic, and its [`topology`].
//!
//! The other modules count hardware and software events, such as instructions and cycles. `requests` turns the names in
//! `POPMETER_COUNTERS` into events. `plan` tries once per process which of them this machine can count, and opens those
//! for each thread. The counting is done by `perf` (the kernel's `perf_event_open`), or by `papi` for events whose
//! names only PAPI knows.

mod clock;
mod node;
mod papi;
mod perf;
mod plan;
mod reading;
mod requests;
mod timer;
mod usage;

pub use clock::{Clock, Stamp, TickRate, monotonic_nanos, process_cpu_nanos, thread_cpu_nanos};
pub use node::{NodeMeters, topology};
pub use plan::{CounterPlan, ThreadCounters, diagnose};
pub use reading::CounterReading;
pub use timer::{CpuTimer, SAMPLE_SIGNAL, TimerKind, is_sample, is_sample_signal_blocked, timer_kind};
pub use usage::{blocked_signals, brief_usage, peak_memory, thread_id, thread_usage};
