//! Parallel replay: from each rank's event log to wait states, their causes, and the runtime on an ideal network.
//!
//! # The idea
//!
//! A rank's log says when it entered and left each call, but not whether it had to wait there. That takes the partner's
//! times too: a receive that was entered at 10, and whose send was entered at 25, has waited for 15. This is the *wait
//! state* Late Sender. As in Scalasca, no rank gathers the logs. Each calls [`replay`] on its own log, and sends its
//! timestamps along the paths that the program's messages took, so the analysis scales as the program does.
//!
//! A *delay* is the extra work that made a rank late. Its *short-term cost* is the waiting that it caused directly, and
//! its *long-term cost* is the waiting that those waits caused in turn. The *critical path* is the chain of work
//! without any waiting that leads from the start of the run to its end.
//!
//! # The passes
//!
//! `passes.rs` runs three passes. Each streams its input, so memory hardly grows with the length of the run.
//!
//! 1. The pre-pass (`prepass.rs`) reads each rank's log backwards, to learn how each request ended.
//! 2. The forward pass (`forward/`) takes all ranks through the run together, one *chunk* of time after another. In
//!    each chunk it matches operations, finds waits, charges short-term costs, and re-times the run on the ideal
//!    networks.
//! 3. The backward pass (`backward/`) visits the chunks in reverse, for long-term costs and the critical path.
//!
//! # Long runs
//!
//! If a log has outgrown its memory, or the passes would outgrow their time, `run.rs` has them run on *windows* that are
//! spread over the run (`windows/`). The results for the whole run are then estimated from those (`estimation/`).
//!
//! # Where to look
//!
//! | For | See |
//! |---|---|
//! | Late Sender and every other MPI wait state | `waits/rules.rs`; Late Sender is `WaitCauses::add_receive` |
//! | How long a wait is, and where it is charged | `waits/analyzer.rs`, `WaitAnalyzer::charge_wait` |
//! | Which send belongs to which receive, and who came last to a collective | `matching/` |
//! | Short-term delay costs | `delay.rs` |
//! | Long-term delay costs and the critical path | `backward/` |
//! | The runtime on an ideal network | `ideal/` |
//! | What each thread did at what time | `timeline/` |
//! | The input, the results, and the types that all passes use | `model/` |
//! | What ranks send in the forward pass, and how messages travel | `messages.rs`, `exchange/` |
//! | One clock for all hosts | `clocks/` |
//! | Keeping a trace after the replay | `tracing/` |
//! | Stopping in time | `time_limit.rs` |
//!
//! `tests/simulated/reference.rs` computes the main results sequentially in one file, and is a good thing to read
//! first. `docs/waits.md` defines the results for users.
//!
//! # Sources
//!
//! - M. Geimer, F. Wolf, B. Wylie, B. Mohr: "A scalable tool architecture for diagnosing wait states in massively
//!   parallel applications", Parallel Computing, 2009.
//! - D. Böhme, M. Geimer, F. Wolf, L. Arnold: "Identifying the root causes of wait states in large-scale parallel
//!   applications", ICPP 2010.
//! - D. Böhme, B. de Supinski, M. Geimer, M. Schulz, F. Wolf: "Scalable critical-path based performance analysis",
//!   IPDPS 2012.
#![forbid(unsafe_code)]

mod backward;
mod clocks;
mod delay;
mod estimation;
mod exchange;
mod forward;
mod ideal;
mod matching;
mod messages;
mod model;
mod passes;
mod prepass;
mod run;
mod time_limit;
mod timeline;
mod tracing;
mod waits;
mod windows;

pub use clocks::offset::{ClockOffset, measure_offset};
pub use model::activity::Activity;
pub use model::call::CallKind;
pub use model::findings::{
    DelayKind, Findings, Measure, PartnerTotals, QualityCounts, ReplaySummary, SampleSummary, Severity, WORST_KEPT,
    WaitInstance,
};
pub use model::hash::stable_hash;
pub use model::input::{CallTime, ReplayInput, Tuning};
pub use model::per_network::PerNetwork;
pub use model::timebase::Timebase;
pub use run::replay;
pub use time_limit::ProgressObserver;
pub use tracing::{ReplayedLog, TraceLimits, TraceWriter, TracedCalls, TracedRank};
