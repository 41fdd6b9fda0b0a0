//! The kinds of instruction in which a function spends its time, by decoding the instructions that samples have found.

use std::collections::HashMap;

use popmeter_recording::{FloatWidth, InstructionClass};
use serde::Serialize;

use crate::input::line_table::LineTable;
use crate::numeric::ratio;

/// Shares of time, and not of the number of instructions. The first four are floating-point arithmetic. The others overlap
/// with those: a multiplication can read memory.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct InstructionMix {
    pub scalar: f64,
    pub vector_128: f64,
    pub vector_256: f64,
    /// With any wider vectors.
    pub vector_512: f64,
    /// Divisions, also of integers, and square roots.
    pub division: f64,
    /// Gathers and scatters.
    pub gather: f64,
    /// All instructions that read or write memory, whether they find it in a cache or not.
    pub memory: f64,
    /// The samples that the shares rest on.
    pub samples: u64,
}

impl InstructionMix {
    /// Of the time in floating-point arithmetic, the share in vector instructions. `None` if there is no such time.
    pub fn vector_share(&self) -> Option<f64> {
        let vector = self.vector_128 + self.vector_256 + self.vector_512;
        ratio(vector, vector + self.scalar)
    }
}

/// For each cnode, the class, the seconds and the samples of its decoded rows.
#[derive(Default)]
pub(crate) struct DecodedByPath(HashMap<usize, Vec<(InstructionClass, f64, u64)>>);

impl DecodedByPath {
    pub fn new(table: &LineTable) -> Self {
        let mut by_path = Self::default();
        for row in &table.rows {
            let decoded = table.class_of(row).map(|class| (class, row.seconds(), row.samples));
            by_path.0.entry(row.cnode()).or_default().extend(decoded);
        }
        by_path
    }

    /// A cnode's seconds in the instructions that `is_wanted` accepts, with their samples.
    pub fn time_in(&self, cnode: usize, is_wanted: impl Fn(&InstructionClass) -> bool) -> (f64, u64) {
        let rows = self.0.get(&cnode).into_iter().flatten().filter(|(class, ..)| is_wanted(class));
        rows.fold((0.0, 0), |(time, samples), row| (time + row.1, row.2.saturating_add(samples)))
    }

    /// The mix of these cnodes together. `None` if none of their samples was decoded.
    pub fn mix(&self, cnodes: &[usize]) -> Option<InstructionMix> {
        let time = |is_wanted: &dyn Fn(&InstructionClass) -> bool| -> f64 {
            cnodes.iter().map(|&cnode| self.time_in(cnode, is_wanted).0).sum()
        };
        let all = Some(time(&|_| true)).filter(|&all| all > 0.0)?;
        Some(InstructionMix {
            scalar: time(&|class| class.float == Some(FloatWidth::Scalar)) / all,
            vector_128: time(&|class| matches!(class.float, Some(FloatWidth::Vector(..=128)))) / all,
            vector_256: time(&|class| matches!(class.float, Some(FloatWidth::Vector(129..=256)))) / all,
            vector_512: time(&|class| matches!(class.float, Some(FloatWidth::Vector(257..)))) / all,
            division: time(&|class| class.is_division) / all,
            gather: time(&|class| class.is_gather) / all,
            memory: time(&|class| class.is_memory) / all,
            samples: cnodes.iter().fold(0, |sum, &cnode| self.time_in(cnode, |_| true).1.saturating_add(sum)),
        })
    }
}
