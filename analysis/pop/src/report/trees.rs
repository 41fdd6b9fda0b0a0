//! The efficiency tree of each model, as the text shows it.

use popmeter_metrics::TimeClass;

use super::Report;
use crate::models::ideal_runtime::IdealMethod;
use crate::numeric::ratio;

/// The ways of splitting Parallel Efficiency into factors. A report holds all four, and its text shows one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Model {
    Standard,
    Multiplicative,
    Additive,
    Cube,
}

impl Model {
    /// Each model with its name on the command line and in JSON.
    pub const NAMES: [(&str, Self); 4] = [
        ("standard", Self::Standard),
        ("multiplicative", Self::Multiplicative),
        ("additive", Self::Additive),
        ("cube", Self::Cube),
    ];
}

/// One line of an efficiency tree.
pub(crate) struct EfficiencyLine {
    /// The name of the efficiency, after the characters that draw its branch of the tree.
    pub label: &'static str,
    pub value: Option<f64>,
    /// A few words that explain the efficiency.
    pub meaning: &'static str,
    /// One standard deviation of the value, if that is an estimate.
    pub error: Option<f64>,
}

const SERIALISATION: &str = "waiting that an ideal network would leave";
const TRANSFER: &str = "time that an ideal network would save";
const PARALLEL: &str = "the share of all time that is computation";

impl Report {
    /// The model to show if the user names none: the additive one with OpenMP workers, and else the standard one. If
    /// OpenMP was not measured it is the multiplicative one, whose MPI level is then the only one available.
    pub fn usual_model(&self) -> Model {
        match self.time.get(TimeClass::OpenMp) {
            None => Model::Multiplicative,
            Some(_) if self.locations > self.ranks => Model::Additive,
            Some(_) => Model::Standard,
        }
    }

    /// The lines of a model's tree, from top to bottom.
    #[rustfmt::skip]
    pub(crate) fn lines(&self, model: Model) -> Vec<EfficiencyLine> {
        let Self { standard: s, multiplicative: m, additive: a, cube: c, .. } = self;
        let (serialisation, transfer) = match self.ideal_method {
            Some(IdealMethod::CubeFormula) => ("by Cube's formula: waiting", "by Cube's formula: the rest of MPI"),
            _ if self.ideal_runtime.error.is_some() => ("waiting on an ideal network", "what an ideal network saves"),
            _ => (SERIALISATION, TRANSFER),
        };
        let lines = match model {
            Model::Standard => vec![
                ("Parallel Efficiency", s.parallel, PARALLEL),
                ("|- Load Balance", s.load_balance, "mean computation against the busiest thread's"),
                ("`- Communication Efficiency", s.communication,
                    "the busiest thread's computation against the runtime"),
                ("   |- Serialisation", s.serialisation, serialisation),
                ("   `- Transfer", s.transfer, transfer),
            ],
            Model::Multiplicative => vec![
                ("Parallel Efficiency", m.parallel, PARALLEL),
                ("|- MPI Parallel Efficiency", m.mpi_parallel, "the masters' share of time outside MPI"),
                ("|  |- Load Balance", m.mpi_load_balance, "mean time outside MPI against the busiest rank's"),
                ("|  `- Communication", m.mpi_communication, "the busiest rank's time outside MPI"),
                ("|     |- Serialisation", m.mpi_serialisation, serialisation),
                ("|     `- Transfer", m.mpi_transfer, transfer),
                ("`- OpenMP Parallel Efficiency", m.openmp_parallel, "what MPI leaves unexplained; may exceed 1"),
                ("   |- Load Balance", m.openmp_load_balance, "imbalance between threads, serial code included"),
                ("   `- Communication", m.openmp_communication, "the busiest thread's time in the runtime"),
            ],
            Model::Additive => vec![
                ("Parallel Efficiency", a.parallel, "the share of all time that is computation; losses add up"),
                ("|- Process Efficiency", a.process, "loss to MPI outside parallel regions"),
                ("|  |- Load Balance", a.process_load_balance, "ranks have unequal work"),
                ("|  `- Communication", a.process_communication, "even the busiest rank is in MPI"),
                ("|     |- Serialisation", a.process_serialisation, serialisation),
                ("|     `- Transfer", a.process_transfer, transfer),
                ("`- Thread Efficiency", a.thread, "loss within ranks"),
                ("   |- Serial Region", a.serial_region, "workers idle while the master computes alone"),
                ("   `- OpenMP Parallel", a.openmp_parallel, "loss inside parallel regions"),
                ("      |- Load Balance", a.openmp_load_balance, "threads have unequal work"),
                ("      `- Other", a.openmp_other, "forks, synchronisation and MPI in regions"),
            ],
            Model::Cube => vec![
                ("Parallel Efficiency", c.parallel, PARALLEL),
                ("|- Process Efficiency", c.process, "the share of time in computation or parallel regions"),
                ("|  |- Load Balance", c.load_balance, "that time's mean against the busiest rank's"),
                ("|  `- Communication", c.communication, "the busiest rank's against the runtime"),
                ("|     |- Serialisation", c.serialisation, serialisation),
                ("|     `- Transfer", c.transfer, transfer),
                ("`- Thread Efficiency", c.thread, "the share of that time which threads compute"),
                ("   |- Amdahl", c.amdahl, "loss to serial code"),
                ("   `- OpenMP Region", c.openmp_region, "loss inside parallel regions"),
            ],
        };
        // Transfer divides the ideal runtime by the runtime, and so does each loss in the additive model. The other
        // models divide by the ideal runtime for Serialisation.
        let ideal = if model == Model::Cube { self.ideal_runtime.outside_regions } else { self.ideal_runtime.replay };
        let error = |value: Option<f64>, meaning| match meaning {
            _ if meaning == serialisation && model != Model::Additive => ratio(value? * self.ideal_runtime.error?, ideal?),
            _ if meaning == serialisation || meaning == transfer => ratio(self.ideal_runtime.error?, self.runtime),
            _ => None,
        };
        let line = |(label, value, meaning)| EfficiencyLine { label, value, meaning, error: error(value, meaning) };
        lines.into_iter().map(line).collect()
    }
}
