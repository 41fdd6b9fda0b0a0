//! The recorder: what each thread of one process did, by call path.
//!
//! At any instant a thread is either inside one measured call or computing between two. The hot path stores clock
//! ticks and counts in the thread's own memory. Names and units wait for the end, when a
//! [`popmeter_recording::Recording`] is taken.
//!
//! Each module uses only those that are listed after it:
//!
//! - [`following`] has the threads that the program starts sampled, even if they make no measured call.
//! - `throttled_calls` enters the calls that go untimed when they are too frequent.
//! - `thread_local` is the way in. It lends a wrapper the calling thread's [`Thread`], and contains faults.
//! - [`paradigms`] has the state and the events that are particular to MPI, OpenMP, GPUs, file I/O and user regions.
//! - `thread` has what all paradigms share: entering and leaving a call, finding its call path, and logging it.
//! - `recorder` has what the threads of a process share, and reads them all into a recording.
//! - `sampler` takes one thread's stack samples, and `event_log` holds the pages of the event log.
//! - `yields` tells the sampler whether a thread waits in a loop around `sched_yield`.
//! - `started_threads` lists the living threads that the program has started.
//! - `polls` adds up the tests and probes that find nothing, and finds the loops that only wait by repeating them.
//! - `throttle` bounds the cost of very frequent calls.
//! - `accounting` adds up one thread's times and counts for each call path.
//! - [`entry`] gives a wrapper the arguments of an intercepted call, and forwards the call.

mod accounting;
pub mod entry;
mod event_log;
mod exclusive_cell;
pub mod following;
mod location;
pub mod paradigms;
mod polls;
mod recorder;
mod sampler;
mod single_writer;
mod started_threads;
mod thread;
mod thread_local;
mod throttle;
mod throttled_calls;
mod yields;

pub use accounting::counters::OwnCounts;
pub use accounting::totals::NodeMetrics;
pub use paradigms::Thread;
pub use polls::Pause;
pub use popmeter_arch::entry_point;
pub use recorder::process::{Recorder, RecorderOptions};
pub use thread::region_stack::RegionKey;
pub use thread::site::EventSite;
pub use thread::state::{ThreadCore, Visit};
pub use thread_local::{
    begin_blocking, begin_pause, end_blocking, end_pause, enter, enter_and, enter_call, hold_samples, leave, leave_and,
    note_jump, note_yield, overhead_nanos, reserve_thread_key, sample, with_known_thread, with_thread,
};
pub use throttle::budget::OverheadLimit;
pub use throttled_calls::{
    count_untimed, enter_throttled_callback, enter_timed, enter_untimed, leave_untimed, leave_untimed_callback,
};
