//! The efficiency tree of each model, as the text and the explorer show it: with file I/O as a factor of its own, and
//! without the levels that the run does not have.

use popmeter_metrics::TimeClass;

use super::Report;
use super::trees::{EfficiencyLine, EfficiencyTrees, Model};
use crate::models::efficiencies::MeaninglessFactors;
use crate::models::ideal_runtime::IdealMethod;
use crate::models::io_apart::IoApart;
use crate::numeric::ratio;
use crate::sections::devices::Gpu;

/// File I/O is shown as a factor if it takes at least this share of all time. Less does not show in three decimals.
pub(crate) const MIN_IO_SHARE: f64 = 0.0005;

/// A line that a tree may have: whether this run has it, and its depth, key, name, value and meaning.
type PossibleLine = (bool, usize, &'static str, &'static str, Option<f64>, &'static str);

const PARALLEL: &str = "share of all time that is computation";

impl Report {
    /// The model to show if the user names none: the additive one with OpenMP workers, and else the standard one. If
    /// OpenMP was not measured it is the multiplicative one, whose MPI level is then the only one available. So it
    /// is for ranks with pools of threads, which have no parallel regions, and for programs that use a GPU, since only
    /// it has Offload Efficiency as a factor.
    pub fn usual_model(&self) -> Model {
        match self.time.get(TimeClass::OpenMp) {
            None => Model::Multiplicative,
            Some(_) if self.meaningless == Some(MeaninglessFactors::InsideRegion) => Model::Standard,
            Some(_) if self.offload().is_some() => Model::Multiplicative,
            Some(_) if self.pool_threads > 0 && self.ranks > 1 => Model::Multiplicative,
            Some(_) if self.pool_threads > 0 => Model::Standard,
            Some(_) if self.locations > self.ranks => Model::Additive,
            Some(_) => Model::Standard,
        }
    }

    /// Whether there is enough file I/O for a factor of its own.
    pub(crate) fn has_io(&self) -> bool {
        self.io_apart.time > MIN_IO_SHARE * self.locations as f64 * self.runtime
    }

    pub(crate) fn offload(&self) -> Option<f64> {
        self.gpu.as_ref()?.offload
    }

    #[rustfmt::skip]
    fn device_tree(&self) -> Vec<EfficiencyLine> {
        let Some(Gpu { model, why_not, error, .. }) = self.gpu else { return Vec::new() };
        let has_copies = model.orchestration.is_some();
        let lines: [PossibleLine; 5] = [
            (true, 0, "parallel", "Device Parallel Efficiency", model.parallel, "share of the devices' time that is in kernels"),
            (true, 1, "load_balance", "Load Balance", model.load_balance, "mean time in kernels / the busiest device's"),
            (has_copies, 1, "communication", "Communication", model.communication, "its time in kernels / that with copies"),
            (has_copies, 1, "orchestration", "Orchestration", model.orchestration,
                "share of the runtime that the busiest device works"),
            (!has_copies, 1, "pop_orchestration", "Orchestration with copies", model.pop_orchestration,
                "the busiest device's kernels / the runtime"),
        ];
        let lines = lines.into_iter().filter(|&(is_shown, depth, ..)| is_shown && (depth == 0 || model.parallel.is_some()));
        Vec::from_iter(lines.map(|(_, depth, key, name, value, meaning)| {
            // Load Balance and Communication divide by a device's time, and not by the runtime.
            let denominator = match key {
                "load_balance" => model.pop_orchestration,
                "communication" => model.orchestration,
                _ => Some(1.0),
            };
            let error = value.and(error).zip(denominator).and_then(|(error, denominator)| ratio(error, denominator));
            EfficiencyLine { key, name, depth, value, meaning, why_not: why_not.filter(|_| value.is_none()), error }
        }))
    }

    pub(crate) fn efficiency_trees(&self) -> EfficiencyTrees {
        let [standard, multiplicative, additive, cube] = Model::NAMES.map(|(_, model)| self.tree_of(model));
        EfficiencyTrees { standard, multiplicative, additive, cube, gpu: self.device_tree() }
    }

    #[rustfmt::skip]
    fn all_lines(&self, model: Model) -> Vec<PossibleLine> {
        let IoApart { standard, multiplicative, additive, cube, communication_time, .. } = self.io_apart;
        let (s, m, a, c) = (standard.model, multiplicative.model, additive.model, cube.model);
        let mpi = communication_time > 0.0;
        let ranks = mpi || self.ranks > 1;
        let threads = self.locations > self.ranks || self.time.get(TimeClass::OpenMp) != Some(0.0);
        let io = self.has_io();
        let of_threads = if self.pool_threads > 0 { "Thread Efficiency" } else { "OpenMP Parallel Efficiency" };
        let offload = self.offload();
        let on_host = threads && offload.is_none();
        let without_offload = m.openmp_parallel.zip(offload).and_then(|(both, offload)| ratio(both, offload));
        let (serialisation, transfer) = match self.ideal_method {
            Some(IdealMethod::CubeFormula) => ("by Cube's formula: 1 - waiting", "by Cube's formula: 1 - other MPI time"),
            _ => ("1 - waiting on an ideal network", "ideal network's runtime / real one"),
        };
        match model {
            Model::Standard => vec![
                (true, 0, "parallel", "Parallel Efficiency", s.parallel, PARALLEL),
                (self.locations > 1, 1, "load_balance", "Load Balance", s.load_balance,
                    "mean computation / the busiest thread's"),
                (ranks || threads, 1, "communication", if mpi { "Communication Efficiency" } else { "Synchronisation" },
                    s.communication, "share of the runtime that the busiest thread works"),
                (mpi, 2, "serialisation", "Serialisation", s.serialisation, serialisation),
                (mpi, 2, "transfer", "Transfer", s.transfer, transfer),
                (io, 1, "io", "File I/O", standard.io, "computation / computation and file calls"),
            ],
            Model::Multiplicative => vec![
                (true, 0, "parallel", "Parallel Efficiency", m.parallel, PARALLEL),
                (ranks, 1, "mpi_parallel", "MPI Parallel Efficiency", m.mpi_parallel,
                    "share of time that masters do not communicate"),
                (ranks, 2, "mpi_load_balance", "Load Balance", m.mpi_load_balance,
                    "mean of that time / the busiest rank's"),
                (ranks, 2, "mpi_communication", "Communication", m.mpi_communication,
                    "the busiest rank's time / the runtime"),
                (mpi, 3, "mpi_serialisation", "Serialisation", m.mpi_serialisation, serialisation),
                (mpi, 3, "mpi_transfer", "Transfer", m.mpi_transfer, transfer),
                (io, 1, "io", "File I/O", multiplicative.io, "share of the ranks' busy time without file calls"),
                (offload.is_some(), 1, "offload", "Offload Efficiency", offload, "the host's work / that and its GPU calls"),
                (threads && !on_host, 1, "threads_without_offload", of_threads, without_offload,
                    "the factor that remains; may exceed 1"),
                (on_host, 1, "openmp_parallel", of_threads, m.openmp_parallel,
                    "the factor that remains; may exceed 1"),
                (on_host, 2, "openmp_load_balance", "Load Balance", m.openmp_load_balance,
                    "balance of threads / balance of ranks"),
                (on_host, 2, "openmp_communication", "Communication", m.openmp_communication,
                    "the busiest thread's work / the busiest rank's time"),
            ],
            Model::Additive => vec![
                (true, 0, "parallel", "Parallel Efficiency", a.parallel, "share of all time that is computation; losses add up"),
                (ranks, 1, "process", "Process Efficiency", a.process, "1 - share lost between ranks"),
                (ranks, 2, "process_load_balance", "Load Balance", a.process_load_balance,
                    "1 - share lost to unequal work of ranks"),
                (ranks, 2, "process_communication", "Communication", a.process_communication,
                    "1 - share that the busiest rank communicates"),
                (mpi, 3, "process_serialisation", "Serialisation", a.process_serialisation, serialisation),
                (mpi, 3, "process_transfer", "Transfer", a.process_transfer, transfer),
                (io, 1, "io", "File I/O", additive.io, "1 - share lost to file calls"),
                (threads, 1, "thread", "Thread Efficiency", a.thread, "1 - share lost within ranks"),
                (threads, 2, "serial_region", "Serial Region", a.serial_region,
                    "1 - share idle while a master computes alone"),
                (threads, 2, "openmp_parallel", "OpenMP Parallel", a.openmp_parallel,
                    "1 - share lost inside parallel regions"),
                (threads, 3, "openmp_load_balance", "Load Balance", a.openmp_load_balance,
                    "1 - share lost to unequal work of threads"),
                (threads, 3, "openmp_other", "Other", a.openmp_other, "1 - share lost to forks, locks and MPI in regions"),
            ],
            Model::Cube => vec![
                (true, 0, "parallel", "Parallel Efficiency", c.parallel, PARALLEL),
                (ranks, 1, "process", "Process Efficiency", c.process, "share of time that ranks are busy"),
                (ranks, 2, "load_balance", "Load Balance", c.load_balance, "mean busy time / the busiest rank's"),
                (ranks, 2, "communication", "Communication", c.communication, "the busiest rank's time / the runtime"),
                (mpi, 3, "serialisation", "Serialisation", c.serialisation, serialisation),
                (mpi, 3, "transfer", "Transfer", c.transfer, transfer),
                (io, 1, "io", "File I/O", cube.io, "share of the ranks' busy time without file calls"),
                (threads, 1, "thread", "Thread Efficiency", c.thread, "share of the rest that threads compute"),
                (threads, 2, "amdahl", "Amdahl", c.amdahl, "its factor for serial code"),
                (threads, 2, "openmp_region", "OpenMP Region", c.openmp_region, "its factor for parallel regions"),
            ],
        }
    }

    fn tree_of(&self, model: Model) -> Vec<EfficiencyLine> {
        // Transfer divides the ideal runtime by the runtime, and so does each loss in the additive model. The other
        // models divide by the ideal runtime for Serialisation.
        let ideal = if model == Model::Cube { self.ideal_runtime.outside_regions } else { self.ideal_runtime.replay };
        let error = |name, value: f64| match name {
            "Serialisation" if model != Model::Additive => ratio(value * self.ideal_runtime.error?, ideal?),
            "Serialisation" | "Transfer" => ratio(self.ideal_runtime.error?, self.runtime),
            _ => None,
        };
        let why_not = |name| match (self.meaningless, name) {
            _ if !self.complete => Some("processes are missing"),
            (Some(cause @ MeaninglessFactors::InsideRegion), _) | (Some(cause), "Serialisation" | "Transfer") => {
                Some(cause.reason())
            }
            _ if self.period.is_some() => Some("time slices do not have what it needs"),
            (_, "Serialisation" | "Transfer") if self.wait_states.is_none() => Some("the run was not replayed"),
            _ if self.time.get(TimeClass::OpenMp).is_none() => Some("OpenMP was not measured"),
            _ if self.pool_threads > 0 && matches!(model, Model::Additive | Model::Cube) => {
                Some("a pool of threads has no parallel regions")
            }
            _ if self.time.useful() == 0.0 => Some(MeaninglessFactors::NoComputation.reason()),
            _ => None,
        };
        let lines = self.all_lines(model).into_iter().filter(|&(is_shown, ..)| is_shown);
        Vec::from_iter(lines.map(|(_, depth, key, name, value, meaning)| EfficiencyLine {
            key,
            name,
            depth,
            value,
            meaning,
            why_not: why_not(name).filter(|_| value.is_none()),
            error: value.and_then(|value| error(name, value)),
        }))
    }
}
