//! The efficiency trees as a report holds them. `tree_lines` fills them in.

use serde::Serialize;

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
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct EfficiencyLine {
    /// The key of the value within its model in `io_apart`, or else in `gpu`.
    pub key: &'static str,
    pub name: &'static str,
    /// 0 for Parallel Efficiency, 1 for its factors, and so on.
    pub depth: usize,
    pub value: Option<f64>,
    /// A few words that define the efficiency, and so are true at any value.
    pub meaning: &'static str,
    /// Why there is no value, in words that follow "not available, as". `None` if there is one, or a note says why.
    pub why_not: Option<&'static str>,
    /// One standard deviation of the value, if that is an estimate.
    pub error: Option<f64>,
}

/// The lines of each model's tree, from top to bottom.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct EfficiencyTrees {
    pub standard: Vec<EfficiencyLine>,
    pub multiplicative: Vec<EfficiencyLine>,
    pub additive: Vec<EfficiencyLine>,
    pub cube: Vec<EfficiencyLine>,
    /// The tree of the devices, which is shown beside that of any model. It is empty if the run has not used a GPU.
    pub gpu: Vec<EfficiencyLine>,
}

impl EfficiencyTrees {
    pub fn of(&self, model: Model) -> &[EfficiencyLine] {
        match model {
            Model::Standard => &self.standard,
            Model::Multiplicative => &self.multiplicative,
            Model::Additive => &self.additive,
            Model::Cube => &self.cube,
        }
    }
}
