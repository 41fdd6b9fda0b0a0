//! Event logs in; wait states, the runtime on an ideal network, the critical path and delay costs out.
//!
//! Every rank runs [`replay`] on its own logs. There are three passes, and each streams its input:
//!
//! 1. backwards on each rank alone, to learn what became of each request (`survey`);
//! 2. forwards on all ranks together, for waits, their short-term causes and the ideal networks (`forward`);
//! 3. backwards together, for long-term causes and the critical path (`backward`).
#![forbid(unsafe_code)]

mod backward;
mod channels;
mod clocks;
mod delay;
mod epochs;
mod exchange;
mod findings;
mod forward;
mod graph;
mod history;
mod ideal;
mod input;
mod intake;
mod judge;
mod matching;
mod meetings;
mod operation;
mod order;
mod passes;
mod starter;
mod steps;
mod survey;
mod tape;
mod targets;
mod teams;
mod timeline;
mod totals;
mod verdicts;
mod watch;

pub use clocks::{Offset, Timebase, measure_offset};
pub use findings::{Delay, Doubts, Findings, Instance, Measure, Pair, Summary, Value, WORST_KEPT};
pub use input::{Activity, CallKind, Input, Tuning};
pub use operation::mix;
pub use passes::replay;
pub use watch::Observer;

use input::Setting;
use watch::Watch;

type FastMap<K, V> = std::collections::HashMap<K, V, std::hash::BuildHasherDefault<ahash::AHasher>>;
