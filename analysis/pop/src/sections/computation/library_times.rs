//! The useful time by the library in whose code it was spent. That needs no symbols.

use std::collections::BTreeMap;

use popmeter_cube::Anchor;
use popmeter_metrics::Paradigm;
use serde::Serialize;

use super::instruction_mix::DecodedByPath;
use crate::convention::{BLOCKED, UNSAMPLED, attribute};
use crate::input::call_tree::paradigm_of;
use crate::sections::path_sums::{PathQuantity, PathSums};

const KERNEL: &str = "[kernel]";
const PYTHON_CODE: &str = "[Python code]";

/// The useful time in the code of one library, without that in other libraries which it calls.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LibraryTime {
    /// The name of the library's file, or of the program. A name in brackets stands for time that is in no such file.
    pub name: String,
    /// The seconds, summed over all threads that count in the efficiencies.
    pub time: f64,
    pub samples: u64,
}

/// The libraries, the one with the most time first. `None` if the profile does not tell them.
pub(crate) fn library_times(anchor: &Anchor, paths: &PathSums, decoded: &DecodedByPath) -> Option<Vec<LibraryTime>> {
    let has = |key| anchor.attributes.contains_key(key);
    if !has(attribute::LIBRARIES) || has(attribute::PRUNED) || !paths.has(PathQuantity::Samples) {
        return None;
    }
    let program = &*anchor.region_of(0).name;
    let mut library_of: Vec<&str> = Vec::new();
    let mut sums = BTreeMap::<&str, (f64, u64)>::new();
    for (index, cnode) in anchor.cnodes.iter().enumerate() {
        let region = &anchor.regions[cnode.region];
        library_of.push(match &*region.library {
            _ if [BLOCKED, UNSAMPLED].contains(&&*region.name) => &region.name,
            // The body of an OpenMP construct or of a marked region is code of the function around it.
            _ if paradigm_of(region) != Some(Paradigm::Function) => cnode.parent.map_or(program, |at| library_of[at]),
            _ if region.file.ends_with(".py") || region.file.starts_with('<') => PYTHON_CODE,
            "" => program,
            library => library,
        });
        let [time, samples] = [PathQuantity::Useful, PathQuantity::Samples].map(|of| paths.without_helpers(of, index));
        // A sample that falls into a system call is delivered just after the instruction that has made it.
        let (kernel_time, kernel_samples) = decoded.time_in(index, |class| class.is_system_call);
        let kernel_time = kernel_time.min(time);
        let own = (time - kernel_time, (samples.round() as u64).saturating_sub(kernel_samples));
        for (name, (time, samples)) in [(library_of[index], own), (KERNEL, (kernel_time, kernel_samples))] {
            let sum = sums.entry(name).or_default();
            *sum = (sum.0 + time, sum.1.saturating_add(samples));
        }
    }
    let describe = |(name, (time, samples)): (&str, (f64, u64))| LibraryTime { name: name.to_owned(), time, samples };
    let mut libraries = Vec::from_iter(sums.into_iter().map(describe).filter(|library| library.time >= 1e-9));
    libraries.sort_by(|a, b| b.time.total_cmp(&a.time));
    Some(libraries)
}
