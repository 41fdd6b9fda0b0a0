//! POP efficiencies, and the report around them.
//!
//! A [`Fold`] takes a profile one row at a time and gives a [`Report`]. A row holds the values of one metric at one
//! call path (a cnode, in Cube's terms), with a column for each location (a thread). The reduction feeds a fold while
//! it writes the profile at the end of a run, and [`Profile::analyse`] feeds one from a file in `popmeter report`. So
//! the two agree, and neither holds the whole profile in memory.
//!
//! Each folder uses only those above it in this list, and the small files beside this one:
//!
//! | Folder | Job |
//! |---|---|
//! | `format` | Numbers, call paths and JSON as text |
//! | `input` | Opens a profile of popmeter, Score-P or Scalasca, and interprets its metrics, call tree and locations |
//! | `focus` | What the user asks to have analysed, and the call paths that this selects |
//! | `models` | POP's formulas, from sums per location to efficiencies |
//! | `sections` | The other parts of a report, such as wait states, counters and I/O |
//! | `report` | The [`Report`] itself, which is also the layout of `summary.json` |
//! | `advice` | The checks that find issue patterns in a report |
//! | `fold` | Drives all of the above over the rows of a profile |
//! | `render` | A report as text for a terminal |
//! | [`scaling`] | The table that compares reports on runs of different sizes |
//!
//! Times are in seconds unless a name says otherwise. A figure that was not measured is `None`, never zero.
#![forbid(unsafe_code)]

mod advice;
pub mod convention;
mod error;
mod focus;
mod fold;
mod format;
mod input;
mod models;
mod numeric;
mod rank_set;
mod render;
mod report;
pub mod scaling;
mod sections;

pub use error::Error;
pub use focus::mask::{covered, rests_on_samples};
pub use focus::patterns::matches;
pub use focus::request::{Analysis, Peaks, Period, PeriodBound, Selection};
pub use fold::Fold;
pub use fold::reading::{pairs, report};
pub use format::wrapping::terminal_width;
pub use format::{call_paths, names, units};
pub use input::call_tree::{inside_regions, is_parallel, outside_window, path_names, subtrees};
pub use input::libraries::{CodeOwners, HiddenLoss, general_library, library_internals};
pub use input::line_table::{LineTable, LineTableBuilder, SampledPosition};
pub use input::locations::{is_accelerator, location_kind};
pub use input::profile::Profile;
pub use models::devices::{DeviceModel, offload_efficiency};
pub use models::efficiencies::{Efficiencies, MeaninglessFactors, NodeBalance, RankTimes};
pub use models::hybrid::{AdditiveModel, CubeModel, MultiplicativeModel};
pub use models::ideal_runtime::{IdealMethod, IdealRuntime};
pub use models::io_apart::{IoApart, WithIoFactor};
pub use models::standard::StandardModel;
pub use models::time_split::TimeSplit;
pub use rank_set::RankSet;
pub use render::report_text::{Layout, View};
pub use report::advice::{Advice, BadSide, CallPathLoss, Finding, Overview, PredictedGain, ThresholdCheck, Unchecked};
pub use report::budget::{BudgetEntry, BudgetItem};
pub use report::issue_patterns::{Aspect, IssuePattern};
pub use report::trees::{EfficiencyLine, EfficiencyTrees, Model};
pub use report::{
    Executable, HelperThreads, MeasurementCost, MpiCallPath, Phase, RegionLoss, Report, UntimedCallSummary,
};
pub use sections::computation::counters::CounterSummary;
pub use sections::computation::hot_functions::HotFunction;
pub use sections::computation::hot_spots::HotSpot;
pub use sections::computation::instruction_mix::InstructionMix;
pub use sections::computation::library_times::LibraryTime;
pub use sections::computation::source_lines::{HotLine, HotLoop};
pub use sections::devices::{DeviceCallPath, Gpu};
pub use sections::io::{IoCallPath, IoSummary, IoTotals};
pub use sections::machine::MachineSummary;
pub use sections::mpi::mpi_functions::{MessageSizes, MpiFunction};
pub use sections::mpi::replay_record::{RecordedWait, ReplayRecord, ReplayStatistics};
pub use sections::mpi::waits::{CriticalPathEntry, DelaySource, RankCost, WaitStateTotal};
pub use sections::node_record::{Energy, MemoryTraffic, NodeRecord};
pub use sections::setup::Setup;
pub use sections::slices::SliceEfficiencies;
