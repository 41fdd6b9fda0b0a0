//! The GPUs of a run: their efficiencies, and their kernels and transfers by call path.
//!
//! In popmeter's profiles, each rank has a location for each of its devices. Those of one host that have the same name
//! are one device, and their busy times add up to the union. Score-P has a location for each stream, and no unions, so
//! its profiles give a device's time in kernels only if one stream has had them all.

use std::collections::BTreeMap;

use popmeter_cube::Anchor;
use popmeter_metrics::Metric;
use serde::Serialize;

use super::path_sums::{PathQuantity, PathSums};
use super::subtrees::RankDistribution;
use crate::convention::{attribute, is_own};
use crate::focus::request::Analysis;
use crate::input::call_tree::path_names;
use crate::input::libraries::CodeOwners;
use crate::input::locations::is_accelerator;
use crate::input::metrics::KnownMetrics;
use crate::models::devices::{DeviceModel, offload_efficiency};
use crate::models::efficiencies::Efficiencies;
use crate::models::teams::RankTeams;
use crate::numeric::{largest, max, ratio, total};
use crate::rank_set::RankSet;

/// What a report says of the GPUs.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Gpu {
    /// The number of the profile's locations that are on devices.
    pub streams: usize,
    /// The time of all kernels, summed over all streams.
    pub computation: f64,
    /// The number of devices that have had any work. `None` if some work was not measured.
    pub devices: Option<usize>,
    /// Whether several ranks have used one device.
    pub shared: bool,
    #[serde(flatten)]
    pub model: DeviceModel,
    pub offload: Option<f64>,
    /// Whether most kernels are launched by helper threads, which the host's efficiencies leave out.
    #[serde(skip)]
    pub is_driven_by_helpers: bool,
    /// If the efficiencies of the devices are estimates: one standard deviation of Parallel Efficiency and Orchestration.
    pub error: Option<f64>,
    /// Why the devices lack some efficiencies, in words that follow "not available, as".
    pub why_not: Option<&'static str>,
    /// The kernels that take most time.
    pub kernels: Vec<DeviceCallPath>,
    /// The same for copies, memsets and NCCL's kernels.
    pub transfers: Vec<DeviceCallPath>,
}

impl Gpu {
    /// The kernels and transfers in one list, the longest first.
    pub(crate) fn longest_work(&self) -> Vec<&DeviceCallPath> {
        let mut paths = Vec::from_iter(self.kernels.iter().chain(&self.transfers));
        paths.sort_by(|a, b| b.time.total_cmp(&a.time));
        paths
    }
}

/// One kernel or transfer below the call that has launched it, summed over all devices.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct DeviceCallPath {
    pub path: Vec<String>,
    /// The innermost function of the program in `path`.
    pub function: String,
    pub time: f64,
    pub calls: u64,
    pub bytes: u64,
    /// The devices' mean time divided by the largest.
    pub balance: Option<f64>,
}

/// The devices' values at one cnode.
#[derive(Clone, Copy, Default)]
pub(crate) struct DevicePathSums {
    /// How the seconds of a kernel, or else of a transfer, are distributed over the devices.
    pub kernels: RankDistribution,
    pub transfers: RankDistribution,
    /// The mean seconds of NCCL's kernels, which are a part of the transfers.
    pub collectives: f64,
    pub calls: f64,
    pub bytes: f64,
    /// The seconds for which the busiest device had no work, as a mean over the ranks that use it.
    pub idle: f64,
}

/// One location of the profile that is on a device.
struct DeviceColumn {
    column: usize,
    /// The index of its device.
    device: usize,
    rank: u32,
    /// The seconds of its kernels.
    kernels: f64,
}

pub(crate) struct DeviceFold {
    /// For each metric of the profile, which it is, if it is one that this needs.
    metrics: Vec<Option<Metric>>,
    columns: Vec<DeviceColumn>,
    /// Whether a device that is covered is also used by a rank that is not.
    splits_a_device: bool,
    /// For each device, the union of its kernels, and that of all its work.
    pub in_kernels: Vec<f64>,
    pub busy: Vec<f64>,
    /// This is empty if there are no devices.
    pub by_cnode: Vec<DevicePathSums>,
}

impl DeviceFold {
    /// Covers the devices of `ranks`, or all. Other tools' profiles do not tell the rank of a device, and so then have none.
    pub fn new(anchor: &Anchor, metrics: &KnownMetrics, ranks: Option<&RankSet>) -> Self {
        let (mut devices, mut columns, mut left_out) = (BTreeMap::new(), Vec::new(), Vec::new());
        for (column, location) in anchor.locations.iter().enumerate().filter(|(_, it)| is_accelerator(anchor, it)) {
            let group = &anchor.groups[location.group];
            // Score-P names a stream `CUDA[device:stream]`, and each process may number its devices differently.
            let key = match is_own(anchor) {
                true => (group.node, &*location.name),
                false => (location.group, location.name.split(':').next().unwrap_or_default()),
            };
            if ranks.is_none_or(|ranks| is_own(anchor) && ranks.contains(group.rank)) {
                let next = devices.len();
                let device = *devices.entry(key).or_insert(next);
                columns.push(DeviceColumn { column, device, rank: group.rank, kernels: 0.0 });
            } else {
                left_out.push(key);
            }
        }
        use Metric::{GpuBusy, GpuBytes, GpuCollectives, GpuComputation, GpuIdle, GpuInKernels, GpuTransfers, Visits};
        let used = [GpuComputation, GpuTransfers, GpuCollectives, GpuBusy, GpuInKernels, GpuIdle, GpuBytes, Visits];
        Self {
            metrics: metrics.classify(|metric| Some(metric).filter(|it| used.contains(it) && !columns.is_empty())),
            splits_a_device: left_out.iter().any(|key| devices.contains_key(key)),
            in_kernels: vec![0.0; devices.len()],
            busy: vec![0.0; devices.len()],
            by_cnode: vec![DevicePathSums::default(); if columns.is_empty() { 0 } else { anchor.cnodes.len() }],
            columns,
        }
    }

    pub fn uses(&self, metric: usize) -> bool {
        self.metrics[metric].is_some()
    }

    /// Takes a row with a value for each location of the profile. The busy times must come before the idle times, as they do
    /// in the metric tree.
    pub fn add(&mut self, metric: usize, cnode: usize, values: &[f64]) {
        let mut by_device = vec![0.0; self.busy.len()];
        self.columns.iter().for_each(|column| by_device[column.device] += values[column.column]);
        let add_to = |sums: &mut [f64]| sums.iter_mut().zip(&by_device).for_each(|(sum, value)| *sum += value);
        match self.metrics[metric] {
            Some(Metric::GpuComputation) => {
                self.by_cnode[cnode].kernels = RankDistribution::of(&by_device);
                self.columns.iter_mut().for_each(|column| column.kernels += values[column.column]);
            }
            Some(Metric::GpuTransfers) => self.by_cnode[cnode].transfers = RankDistribution::of(&by_device),
            Some(Metric::GpuCollectives) => self.by_cnode[cnode].collectives = RankDistribution::of(&by_device).mean,
            Some(Metric::GpuBusy) => add_to(&mut self.busy),
            Some(Metric::GpuInKernels) => add_to(&mut self.in_kernels),
            Some(Metric::GpuIdle) => {
                let busiest = RankDistribution::of(&self.busy).busiest;
                self.by_cnode[cnode].idle = by_device[busiest];
            }
            Some(Metric::GpuBytes) => self.by_cnode[cnode].bytes = total(&by_device),
            Some(Metric::Visits) => self.by_cnode[cnode].calls = total(&by_device),
            _ => {}
        }
    }

    /// The ranks that use the device with this index.
    pub fn ranks_of(&self, device: usize) -> impl Iterator<Item = u32> {
        self.columns.iter().filter(move |column| column.device == device).map(|column| column.rank)
    }

    /// For another tool's profile, each device's time in kernels. `None` if a device has had them on several streams.
    fn kernels_of_single_streams(&self) -> Option<Vec<f64>> {
        let mut by_device = vec![0.0; self.busy.len()];
        for column in self.columns.iter().filter(|column| column.kernels > 0.0) {
            if std::mem::replace(&mut by_device[column.device], column.kernels) > 0.0 {
                return None;
            }
        }
        Some(by_device)
    }

    /// The efficiencies of the devices, and why any are missing.
    fn model(
        &self,
        anchor: &Anchor,
        analysis: &Analysis,
        is_complete: bool,
        runtime: f64,
    ) -> (DeviceModel, Option<&'static str>) {
        let is_focused = !analysis.selection.focus.is_empty() || anchor.attributes.contains_key(attribute::PARTIAL);
        let why_not = if anchor.attributes.contains_key(attribute::UNMEASURED_GPU) {
            "work on a GPU was not measured"
        } else if !is_complete {
            "processes are missing"
        } else if analysis.period.is_some() {
            "time slices do not have the devices"
        } else if self.splits_a_device {
            "other ranks use these devices too"
        } else if is_own(anchor) {
            let has_kernels = max(self.in_kernels.iter().copied()) > 0.0;
            if has_kernels || self.columns.iter().all(|column| column.kernels == 0.0) {
                let model = DeviceModel::new(&self.in_kernels, Some(&self.busy), runtime);
                return (model, (!has_kernels).then_some("no kernel has run"));
            }
            "the kernels from here ran while the master thread was elsewhere"
        } else if is_focused || !analysis.exclude.is_empty() {
            "the profile does not tell when kernels ran"
        } else if let Some(kernels) = self.kernels_of_single_streams() {
            return (DeviceModel::new(&kernels, None, runtime), Some("the profile has no times of copies"));
        } else {
            "the profile does not tell how streams overlap"
        };
        (DeviceModel::default(), Some(why_not))
    }

    /// `None` if the run has given no GPU any work. `anchor` and `host` are those of the report's threads.
    pub fn finish(
        &self,
        anchor: &Anchor,
        analysis: &Analysis,
        code: &CodeOwners,
        teams: &RankTeams,
        paths: &PathSums,
        host: &Efficiencies,
    ) -> Option<Gpu> {
        let is_unmeasured = anchor.attributes.contains_key(attribute::UNMEASURED_GPU);
        if self.columns.is_empty() && !is_unmeasured {
            return None;
        }
        let devices = self.busy.len();
        let list = |of: fn(&DevicePathSums) -> RankDistribution| {
            let describe = |cnode: usize| {
                let sums = &self.by_cnode[cnode];
                DeviceCallPath {
                    path: path_names(anchor, cnode),
                    function: code.function_of(anchor, cnode),
                    time: of(sums).mean * devices as f64,
                    calls: sums.calls as u64,
                    bytes: sums.bytes as u64,
                    balance: of(sums).balance(),
                }
            };
            let paths = largest(self.by_cnode.iter().map(|sums| of(sums).mean));
            paths.filter(|_| analysis.period.is_none()).map(describe).collect()
        };
        let (model, why_not) = self.model(anchor, analysis, teams.is_complete, host.runtime);
        let error = anchor.attributes.get(attribute::SHARED_DEVICE_ERROR).and_then(|text| text.parse().ok());
        let is_shared =
            |column: &DeviceColumn, first: &mut Option<u32>| *first.get_or_insert(column.rank) != column.rank;
        let mut first_ranks = vec![None; devices];
        let by_teams: f64 =
            (0..anchor.cnodes.len()).map(|cnode| paths.without_helpers(PathQuantity::Launches, cnode)).sum();
        let is_driven_by_helpers = paths.all(PathQuantity::Launches).sum::<f64>() > 2.0 * by_teams;
        Some(Gpu {
            is_driven_by_helpers,
            streams: self.columns.len(),
            computation: self.columns.iter().fold(0.0, |sum, column| sum + column.kernels),
            devices: (!is_unmeasured).then_some(devices),
            shared: self.columns.iter().any(|column| is_shared(column, &mut first_ranks[column.device])),
            model,
            offload: offload_efficiency(&host.time)
                .filter(|_| teams.is_complete && !is_unmeasured && !is_driven_by_helpers),
            error: model.parallel.and(error).and_then(|error| ratio(error, host.runtime)),
            why_not,
            kernels: list(|sums| sums.kernels),
            transfers: list(|sums| sums.transfers),
        })
    }
}
