//! The time of each call path in both runs.
//!
//! Calls of one function from several lines of one caller are a single path here. They would read the same, and their
//! lines move when the program is edited between the runs. A call of a general-purpose library is a single path too,
//! with all that the library does for it.

use std::collections::HashMap;

use popmeter_cube::{Anchor, storable};

use super::compared_run::ComparedRun;

pub struct PathChange {
    /// The first of the path's cnodes in the difference.
    cnode: usize,
    /// The exclusive seconds before and after, each as a mean over the threads.
    pub times: [f64; 2],
    /// The samples of both runs together.
    samples: f64,
}

impl PathChange {
    /// Every call path of `union`, which is the anchor of the runs' difference.
    pub fn all(union: &Anchor, runs: &[ComparedRun<'_>; 2]) -> Vec<Self> {
        let mut paths = Vec::new();
        let mut by_name = HashMap::new();
        // For each cnode, its index in `paths`.
        let mut places: Vec<usize> = Vec::new();
        let is_internal = popmeter_pop::library_internals(union);
        for (cnode, called) in union.cnodes.iter().enumerate() {
            let caller = called.parent.map(|parent| places[parent]);
            let place = caller.filter(|_| is_internal[cnode]).unwrap_or_else(|| {
                *by_name.entry((caller, &union.region_of(cnode).name)).or_insert_with(|| {
                    paths.push(Self { cnode, times: [0.0; 2], samples: 0.0 });
                    paths.len() - 1
                })
            });
            places.push(place);
            for (index, run) in runs.iter().enumerate() {
                paths[place].times[index] += run.times[cnode];
                paths[place].samples += run.samples[cnode];
            }
        }
        paths
    }

    /// The names along the path, without the root that stands for the program.
    pub fn names(&self, union: &Anchor) -> Vec<String> {
        let path = union.path(self.cnode);
        let start = usize::from(path.len() > 1 && union.region_of(path[0]).role == "artificial");
        path[start..].iter().map(|&cnode| storable(&union.region_of(cnode).name)).collect()
    }

    /// Whether the change is within two standard deviations of what sampling alone would cause. A time that rests on n
    /// samples has a relative error of 1/√n.
    pub fn is_noise(&self) -> bool {
        let [before, after] = self.times;
        self.samples > 0.0 && (after - before).abs() <= 2.0 * (before + after) / self.samples.sqrt()
    }
}
