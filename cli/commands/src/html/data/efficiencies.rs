//! The efficiencies of each call path and region. The page has no formula of POP's, so all that it may show is computed
//! here.

use std::collections::BTreeMap;

use popmeter_metrics::TimeClass;
use popmeter_pop::{
    Analysis, Efficiencies, Error, MeaninglessFactors, Model, Profile, Selection, matches, offload_efficiency,
};
use serde::Serialize;
use serde_json::json;

use super::number_store::NumberStore;
use super::trees::MergedRegions;

/// Each region with several call paths takes a pass of its own over their rows. This is the most work for all those
/// passes together, in values read, and amounts to a few seconds.
const MAX_WORK: usize = 100_000_000;
/// The work for each cnode of the tree in a pass, and that for each cnode whose rows are read, besides its locations.
const WORK_PER_CNODE: usize = 5;
const WORK_PER_ROW: usize = 500;

/// Where to find the efficiencies of each call path and region, with all that it calls.
#[derive(Serialize)]
pub struct ByCallPath {
    /// The names of the figures in each call path's list, as in `popmeter report --json`: `runtime`,
    /// `rank_times.max`. A model's figures, such as `standard.parallel`, are those of `io_apart`. `meaningless` is the
    /// number of a reason in `WHY_MEANINGLESS` of `explorer/help/efficiencies.js`.
    keys: Vec<String>,
    /// For each cnode, where its list starts in the run's numbers. NaN in the list is a figure that is not available. A
    /// cnode outside the measured window, as in start-up, has no list.
    starts: Vec<Option<usize>>,
    /// The same for regions with several call paths, by the region's number. A region is missing if no pattern names it
    /// alone, or if [`MAX_WORK`] was spent on longer ones.
    regions: BTreeMap<usize, usize>,
}

/// Flattens the JSON of one call path's efficiencies into keys and values.
fn figures(efficiencies: &Efficiencies) -> (Vec<String>, Vec<f64>) {
    let json = json!(efficiencies);
    let meaningless = json!(efficiencies.meaningless.map(|cause| match cause {
        MeaninglessFactors::InsideRegion => 0,
        MeaninglessFactors::PartOfRegionExcluded => 1,
        MeaninglessFactors::NoComputation => 2,
        MeaninglessFactors::WaitingMovesIn => 3,
    }));
    let mut all = Vec::from_iter(["runtime", "ipc", "samples"].map(|key| (key.to_owned(), &json[key])));
    all.push(("meaningless".to_owned(), &meaningless));
    all.extend(["time", "communication_time"].map(|key| (format!("io_apart.{key}"), &json["io_apart"][key])));
    let models = Model::NAMES.map(|(model, _)| (model, &json["io_apart"][model]));
    for (name, group) in models.into_iter().chain([("rank_times", &json["rank_times"])]) {
        all.extend(group.as_object().into_iter().flatten().map(|(key, value)| (format!("{name}.{key}"), value)));
    }
    let mut all = Vec::from_iter(all.into_iter().map(|(key, value)| (key, value.as_f64())));
    // In a run that has used a GPU, the multiplicative tree has these two lines.
    if efficiencies.time.get(TimeClass::Gpu).is_some() {
        let offload = offload_efficiency(&efficiencies.time);
        let rest = efficiencies.io_apart.multiplicative.model.openmp_parallel.zip(offload).map(|(both, it)| both / it);
        all.extend([
            ("multiplicative.offload".into(), offload),
            ("multiplicative.threads_without_offload".into(), rest),
        ]);
    }
    all.into_iter().map(|(key, value)| (key, value.filter(|value| value.is_finite()).unwrap_or(f64::NAN))).unzip()
}

/// The efficiencies of a region's `cnodes` together, as `popmeter report --focus` gives them. `None` if the region's
/// names match other cnodes too, or if its cnodes have several roots.
fn of_region(profile: &Profile, cnodes: &[usize]) -> Result<Option<Efficiencies>, Error> {
    let anchor = profile.anchor();
    let region = anchor.region_of(cnodes[0]);
    let is_exact = |name: &&String| {
        matches(anchor, name).is_ok_and(|found| (0..found.len()).filter(|&at| found[at]).eq(cnodes.iter().copied()))
    };
    let Some(name) = [&region.name, &region.mangled_name].into_iter().find(is_exact) else { return Ok(None) };
    let analysis = Selection { focus: vec![name.clone()], whole: false }.into();
    let mut roots = Vec::new();
    profile.efficiencies_by_call_path(&analysis, |cnode, efficiencies| {
        if anchor.cnodes[cnode].parent.is_none() {
            roots.push(*efficiencies);
        }
    })?;
    Ok(roots.pop().filter(|_| roots.is_empty()))
}

/// The regions that have several call paths in the measured window, the longest first, as many as [`MAX_WORK`] allows.
/// `runtimes` has the runtime of each cnode in that window.
fn affordable_regions(profile: &Profile, regions: &MergedRegions, runtimes: &[Option<f64>]) -> Vec<usize> {
    let anchor = profile.anchor();
    let mut sizes = vec![1; anchor.cnodes.len()];
    for (index, cnode) in anchor.cnodes.iter().enumerate().rev() {
        if let Some(parent) = cnode.parent {
            sizes[parent] += sizes[index];
        }
    }
    let mut candidates = Vec::new();
    for (region, cnodes) in regions.cnodes.iter().enumerate() {
        // Cnodes are in pre-order, so a recursive call comes before the end of its caller's subtree.
        let (mut paths, mut runtime, mut rows, mut end) = (0, 0.0, 0, 0);
        for &cnode in cnodes {
            if let Some(seconds) = runtimes[cnode].filter(|_| cnode >= end) {
                (paths, runtime, rows, end) = (paths + 1, runtime + seconds, rows + sizes[cnode], cnode + sizes[cnode]);
            }
        }
        if paths > 1 {
            let work = WORK_PER_CNODE * sizes.len() + rows * (WORK_PER_ROW + anchor.locations.len());
            candidates.push((region, runtime, work));
        }
    }
    candidates.sort_by(|a, b| b.1.total_cmp(&a.1));
    let mut left = MAX_WORK;
    candidates.retain(|&(.., work)| left.checked_sub(work).map(|rest| left = rest).is_some());
    candidates.into_iter().map(|(region, ..)| region).collect()
}

/// Computes the efficiencies of every call path and of the regions with several, and adds them to `store`.
pub fn by_call_path(profile: &Profile, regions: &MergedRegions, store: &mut NumberStore) -> Result<ByCallPath, Error> {
    let cnodes = profile.anchor().cnodes.len();
    let mut all = ByCallPath { keys: Vec::new(), starts: vec![None; cnodes], regions: BTreeMap::new() };
    let mut runtimes = vec![None; cnodes];
    profile.efficiencies_by_call_path(&Analysis::default(), |cnode, efficiencies| {
        let (keys, values) = figures(efficiencies);
        all.keys = keys;
        all.starts[cnode] = Some(store.add(&values));
        runtimes[cnode] = Some(efficiencies.runtime);
    })?;
    for region in affordable_regions(profile, regions, &runtimes) {
        if let Some(efficiencies) = of_region(profile, &regions.cnodes[region])? {
            all.regions.insert(region, store.add(&figures(&efficiencies).1));
        }
    }
    Ok(all)
}
