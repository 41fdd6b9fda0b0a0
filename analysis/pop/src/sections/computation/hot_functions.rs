//! The program's functions that compute most, each over all of its call paths. Time in a general-purpose library is
//! listed under the program's function that has called it.

use std::collections::BTreeMap;

use popmeter_cube::Anchor;
use serde::Serialize;

use super::instruction_mix::{DecodedByPath, InstructionMix};
use crate::input::call_tree::{common_inner_path, path_names};
use crate::input::libraries::{CodeOwners, general_library};
use crate::numeric::LISTED_CALL_PATHS;
use crate::sections::path_sums::{PathQuantity, PathSums};

/// A row is shown with its largest call path, or with the library function that it calls most, if that has this share.
const DOMINANT: f64 = 0.8;

/// The useful time in one function's own code, or in one library that it calls.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HotFunction {
    /// The function, after the callers that nearly all of the time has in common. For a library, the path goes on to
    /// the function that is called there, or to the library's name if those are several.
    pub path: Vec<String>,
    /// The program's function.
    pub function: String,
    pub library: Option<String>,
    /// The seconds, summed over all threads.
    pub time: f64,
    pub samples: u64,
    /// The mean time divided by the largest, and the instructions per cycle, if one call path has nearly all time.
    pub balance: Option<f64>,
    pub ipc: Option<f64>,
    pub mix: Option<InstructionMix>,
}

/// The seconds at each of a row's call paths. Those of a library end at the first function in it.
#[derive(Default)]
struct RowSums {
    by_cnode: BTreeMap<usize, f64>,
    /// All of its call paths, also those inside a library.
    cnodes: Vec<usize>,
    time: f64,
    samples: u64,
}

/// The rows with the most time, the largest first. `ipc` gives the instructions per cycle of a cnode.
pub(crate) fn hot_functions(
    anchor: &Anchor,
    code: &CodeOwners,
    paths: &PathSums,
    decoded: &DecodedByPath,
    ipc: impl Fn(usize) -> Option<f64>,
) -> Vec<HotFunction> {
    let mut rows = BTreeMap::<(usize, Option<&str>), RowSums>::new();
    for (cnode, time) in paths.all(PathQuantity::Useful).enumerate() {
        // In a sampled run, time at a call path without samples is not known to have been computed there.
        if time > 0.0 && paths.samples(cnode) != Some(0) {
            let entry = code.library_entry[cnode];
            let library = entry.map(|entry| anchor.region_of(entry)).map(|at| general_library(at).unwrap_or(&at.name));
            let row = rows.entry((anchor.cnodes[code.owner[cnode]].region, library)).or_default();
            *row.by_cnode.entry(entry.unwrap_or(cnode)).or_default() += time;
            row.cnodes.push(cnode);
            row.time += time;
            row.samples += paths.samples(cnode).unwrap_or(0);
        }
    }
    let mut rows = Vec::from_iter(rows);
    rows.sort_by(|a, b| b.1.time.total_cmp(&a.1.time));
    let describe = |((function, library), row): ((usize, Option<&str>), RowSums)| {
        let mut cnodes = Vec::from_iter(row.by_cnode);
        cnodes.sort_by(|a, b| b.1.total_cmp(&a.1));
        let (mut main, mut so_far) = (Vec::new(), 0.0);
        for (cnode, time) in cnodes {
            if so_far < DOMINANT * row.time {
                main.push(cnode);
            }
            so_far += time;
        }
        let largest = main[0];
        let mut path = common_inner_path(anchor, main.iter().map(|&cnode| code.owner[cnode]));
        if let Some(library) = library {
            let is_one_function =
                main.iter().all(|&cnode| anchor.cnodes[cnode].region == anchor.cnodes[largest].region);
            let called = path_names(anchor, largest).pop().filter(|name| is_one_function && !name.contains("+0x"));
            path.push(called.unwrap_or_else(|| format!("[{library}]")));
        }
        HotFunction {
            path,
            function: anchor.regions[function].name.clone(),
            library: library.map(str::to_owned),
            time: row.time,
            samples: row.samples,
            balance: match library {
                _ if main.len() > 1 => None,
                Some(_) => paths.subtrees.by_cnode[largest].balance(),
                None => paths.balance[largest],
            },
            ipc: ipc(largest).filter(|_| library.is_none() && main.len() == 1),
            mix: decoded.mix(&row.cnodes),
        }
    };
    rows.into_iter().take(LISTED_CALL_PATHS).map(describe).collect()
}
