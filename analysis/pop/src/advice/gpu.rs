//! The GPU aspect: a finding for each factor of Device Parallel Efficiency that loses much, and one for kernels that are
//! too short for their launches.

use super::advisor::Advisor;
use crate::format::names::short;
use crate::format::units::{count, percent, scaled, seconds};
use crate::models::devices::DeviceModel;
use crate::models::standard::GOOD_EFFICIENCY;
use crate::numeric::{largest, max, ratio};
use crate::report::advice::{Advice, ThresholdCheck};
use crate::report::issue_patterns::{Aspect, IssuePattern};
use crate::sections::devices::DevicePathSums;
use crate::sections::path_sums::PathQuantity;
use crate::sections::subtrees::RankDistribution;

/// Kernels are too short if they run for less than this many times as long as the call that launches them takes.
const SHORT_KERNEL_FACTOR: f64 = 2.0;
/// With fewer launches from a call path, their time is mostly that of the first, which loads or compiles the kernel.
const FEWEST_LAUNCHES: f64 = 100.0;

fn check(name: &'static str, value: Option<f64>) -> Option<ThresholdCheck> {
    ThresholdCheck::at_least(GOOD_EFFICIENCY, name, value)
}

impl Advisor<'_> {
    pub(super) fn gpu(&self, advice: &mut Advice) {
        let Some(gpu) = &self.report.gpu else { return };
        if gpu.model.orchestration.is_none() {
            let needs = self.by_tool("all work on the devices: see the notes", "a run under popmeter");
            return advice.add_unchecked("The GPUs", self.needs_call_paths(needs));
        }
        advice.add_overview(Aspect::Gpu, [check("Device Parallel Efficiency", gpu.model.parallel)]);
        self.idle_device(advice, gpu.model);
        self.device_imbalance(advice, gpu.model);
        self.exposed_transfers(advice, gpu.model);
        self.short_kernels(advice, gpu.model);
    }

    /// The seconds for which even the busiest device has no work.
    fn idle_time(&self, model: DeviceModel) -> f64 {
        self.report.runtime * (1.0 - model.orchestration.unwrap_or(1.0))
    }

    fn on_devices(&self, of: impl Fn(&DevicePathSums) -> f64) -> f64 {
        self.devices.by_cnode.iter().map(of).sum()
    }

    fn idle_device(&self, advice: &mut Advice, model: DeviceModel) {
        let loss = self.idle_time(model);
        let check = check("Orchestration", model.orchestration);
        let Some(mut finding) = self.finding(IssuePattern::IdleDevice, check, loss) else { return };
        let idle = |cnode: usize| self.devices.by_cnode[cnode].idle;
        let share_in = |quantity| {
            let cnodes = (0..self.anchor.cnodes.len()).filter(|&cnode| self.paths.at(quantity, cnode) > 0.0);
            ratio(cnodes.map(idle).sum(), self.on_devices(|sums| sums.idle)).unwrap_or(0.0)
        };
        let (computing, in_mpi, in_io) =
            (share_in(PathQuantity::Useful), share_in(PathQuantity::Mpi), share_in(PathQuantity::Io));
        let doing = [("computes", computing), ("is in MPI", in_mpi), ("is in file calls", in_io)];
        let doing = doing.into_iter().chain([("is in GPU calls or other runtimes", 1.0 - computing - in_mpi - in_io)]);
        let (what, share) = doing.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default();
        let device = if self.devices.busy.len() > 1 { "Even the busiest device" } else { "The device" };
        finding.evidence =
            format!("{device} has no work for {}. For {} of that, its host {what}.", seconds(loss), percent(share));
        self.locate(&mut finding, &self.sampled_loss(idle));
        advice.findings.push(finding);
    }

    fn device_imbalance(&self, advice: &mut Advice, model: DeviceModel) {
        let RankDistribution { mean, most, .. } = RankDistribution::of(&self.devices.in_kernels);
        let check = check("Device Load Balance", model.load_balance);
        let Some(mut finding) = self.finding(IssuePattern::DeviceImbalance, check, most - mean) else { return };
        let is_busy = |device: usize| self.devices.in_kernels[device] >= mean.midpoint(most);
        let excess = |cnode: usize| {
            let kernel = self.devices.by_cnode[cnode].kernels;
            if is_busy(kernel.busiest) { kernel.most - kernel.mean } else { 0.0 }
        };
        finding.evidence =
            format!("The busiest device is in kernels for {}, and the mean one for {}.", seconds(most), seconds(mean));
        if let Some(cnode) = largest((0..self.anchor.cnodes.len()).map(excess)).next() {
            let (name, kernel) = (short(&self.anchor.region_of(cnode).name), self.devices.by_cnode[cnode].kernels);
            finding.evidence +=
                &format!(" The kernel {name} differs most: {} against {}.", seconds(kernel.most), seconds(kernel.mean));
        }
        let mut by_rank = vec![0.0; self.teams.by_rank.len()];
        for (device, &time) in self.devices.in_kernels.iter().enumerate().filter(|&(device, _)| is_busy(device)) {
            for rank in self.devices.ranks_of(device) {
                self.teams.by_rank.iter().position(|team| team.rank == rank).iter().for_each(|&at| by_rank[at] = time);
            }
        }
        finding.ranks = self.ranks_from(&by_rank, mean.midpoint(most));
        self.locate_on_devices(&mut finding, excess);
        advice.findings.push(finding);
    }

    fn exposed_transfers(&self, advice: &mut Advice, model: DeviceModel) {
        let loss = max(self.devices.busy.iter().copied()) - max(self.devices.in_kernels.iter().copied());
        let check = check("Device Communication", model.communication);
        let Some(mut finding) = self.finding(IssuePattern::DeviceTransfers, check, loss) else { return };
        let (all, collectives) =
            (self.on_devices(|sums| sums.transfers.mean), self.on_devices(|sums| sums.collectives));
        finding.evidence = format!("A device moves data for {} while it runs no kernel.", seconds(loss));
        let bytes = self.on_devices(|sums| sums.bytes) / self.devices.busy.len() as f64;
        if collectives > all / 2.0 {
            finding.evidence += &format!(" NCCL has {} of all transfers' time.", percent(collectives / all));
            finding.cure =
                "Give NCCL a stream of its own, and compute while it runs. Its kernels also spin until the last \
                            rank joins in, so look for ranks that come late, and combine small collectives."
                    .into();
        } else if let Some(rate) = ratio(bytes, all - collectives).filter(|&rate| rate > 0.0) {
            finding.evidence += &format!(" The mean device copies {} at {}.", scaled(bytes, "B"), scaled(rate, "B/s"));
        }
        self.locate_on_devices(&mut finding, |cnode| self.devices.by_cnode[cnode].transfers.mean);
        advice.findings.push(finding);
    }

    fn short_kernels(&self, advice: &mut Advice, model: DeviceModel) {
        // For each call that launches, the seconds of its kernels on all devices.
        let mut in_kernels = vec![0.0; self.anchor.cnodes.len()];
        for (cnode, sums) in self.anchor.cnodes.iter().zip(&self.devices.by_cnode) {
            cnode
                .parent
                .iter()
                .for_each(|&launch| in_kernels[launch] += sums.kernels.mean * self.devices.busy.len() as f64);
        }
        let is_short = |&cnode: &usize| {
            self.paths.at(PathQuantity::Visits, cnode) >= FEWEST_LAUNCHES
                && in_kernels[cnode] > 0.0
                && in_kernels[cnode] < SHORT_KERNEL_FACTOR * self.paths.at(PathQuantity::Launches, cnode)
        };
        let sum = |of: &dyn Fn(usize) -> f64| (0..in_kernels.len()).filter(is_short).map(of).sum::<f64>();
        let launching = sum(&|cnode| self.paths.at(PathQuantity::Launches, cnode));
        let loss = (launching / self.ranks.len() as f64).min(self.idle_time(model));
        let Some(mut finding) = self.finding(IssuePattern::ShortKernels, None, loss) else { return };
        let launches = sum(&|cnode| self.paths.at(PathQuantity::Visits, cnode));
        finding.evidence = format!(
            "{} take the host {} each, and give the device work for only {}.",
            count(launches as u64, "call") + " that launch kernels",
            seconds(launching / launches),
            seconds(sum(&|cnode| in_kernels[cnode]) / launches)
        );
        let lost = |cnode| if is_short(&cnode) { self.paths.at(PathQuantity::Launches, cnode) } else { 0.0 };
        self.locate(&mut finding, &self.timed_loss(|cnode| lost(cnode) / self.ranks.len() as f64));
        advice.findings.push(finding);
    }
}
