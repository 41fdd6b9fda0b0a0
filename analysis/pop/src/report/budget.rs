//! The *budget*: all time of all threads, divided without overlap into work and named losses.

use serde::Serialize;

/// The parts of the budget. The names of the variants appear in JSON, so they must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum BudgetItem {
    /// The useful time that is none of the next three.
    Work,
    MemoryManagement,
    FormattedIo,
    KernelTime,
    Io,
    WaitingForIo,
    SerialPhase,
    LoadImbalance,
    Serialisation,
    Transfer,
    /// Serialisation and Transfer together, where they cannot be told apart.
    Communication,
    SerialCode,
    ThreadImbalance,
    TaskOverhead,
    ThreadSynchronisation,
    IdlePool,
    /// The host's calls of a GPU runtime, and the idle time of its workers meanwhile.
    GpuCalls,
    OtherRuntimes,
    Overhead,
}

impl BudgetItem {
    fn title(self) -> &'static str {
        match self {
            Self::Work => "Work",
            Self::MemoryManagement => "Allocation and page faults",
            Self::FormattedIo => "Formatting text",
            Self::KernelTime => "Other time in the kernel",
            Self::Io => "File I/O",
            Self::WaitingForIo => "Waiting for others' file I/O",
            Self::SerialPhase => "Serial phase",
            Self::LoadImbalance => "Load imbalance",
            Self::Serialisation => "Serialisation",
            Self::Transfer => "Transfer",
            Self::Communication => "Communication",
            Self::SerialCode => "Serial code",
            Self::ThreadImbalance => "Thread imbalance",
            Self::TaskOverhead => "Task overhead",
            Self::ThreadSynchronisation => "Thread synchronisation",
            Self::IdlePool => "Idle threads of a pool",
            Self::GpuCalls => "GPU calls",
            Self::OtherRuntimes => "Other runtimes",
            Self::Overhead => "Measuring",
        }
    }
}

/// One line of the budget.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct BudgetEntry {
    pub name: BudgetItem,
    pub title: &'static str,
    /// The seconds, summed over all threads.
    pub time: f64,
    /// Whether this is a loss. Work is none, nor is the host's time in GPU calls, in which a device may be working.
    pub lost: bool,
    /// If the time is an estimate, from samples, from the kernel's counts or from windows of the replay: one standard
    /// deviation of its statistical error.
    pub error: Option<f64>,
}

impl BudgetEntry {
    pub(crate) fn new(name: BudgetItem, time: f64, error: Option<f64>) -> Self {
        Self { name, title: name.title(), time, lost: !matches!(name, BudgetItem::Work | BudgetItem::GpuCalls), error }
    }
}
