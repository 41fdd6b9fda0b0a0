//! The node aspect: how well the cores and the memory run the useful time, by the hardware counters.

use popmeter_cube::storable;

use super::advisor::Advisor;
use crate::numeric::{max, ratio};
use crate::report::advice::{Advice, BadSide, Finding, ThresholdCheck};
use crate::report::issue_patterns::{Aspect, IssuePattern};
use crate::sections::computation::counters::CounterSummary;
use crate::sections::node_record::NodeRecord;
use crate::sections::path_sums::PathQuantity;

/// A fix that saves a smaller share of the runtime is not worth a finding.
const MIN_SAVING: f64 = 0.02;
/// The overview flags the aspect if the instructions per cycle are below this.
const MIN_IPC: f64 = 1.0;
/// The overview also flags it if more than this share of the cycles is stalled on memory.
const MAX_MEMORY_STALLS: f64 = 0.4;
/// The share of the peak memory bandwidth above which the code is memory bound.
const SATURATED_BANDWIDTH: f64 = 0.8;
/// The least acceptable share of the peak floating-point rate.
const MIN_FLOPS: f64 = 0.7;
/// The least acceptable share of vector instructions among the floating-point ones.
const MIN_VECTOR_SHARE: f64 = 0.7;
/// The largest acceptable share of instructions that are not floating-point arithmetic.
const MAX_OTHER_INSTRUCTIONS: f64 = 0.4;
/// The least acceptable share of the core's peak IPC.
const MIN_SHARE_OF_BEST_IPC: f64 = 0.6;

impl Advisor<'_> {
    /// Checks IPC and memory stalls and, if either is poor, looks for the cause: first in memory, then in the core.
    pub(super) fn node(&self, advice: &mut Advice) {
        let counters = &self.report.counters.clone().unwrap_or_default();
        let stalls = ThresholdCheck::at_most(
            MAX_MEMORY_STALLS,
            "Share of cycles stalled on memory",
            counters.memory_stall_share,
        );
        match (self.report.ipc, stalls) {
            (None, _) => advice.add_unchecked("IPC and the node level", self.needs_for_counters()),
            (_, None) => advice.add_unchecked("Time in memory accesses", self.needs_for_events("memory")),
            _ => {}
        }
        if !advice.add_overview(Aspect::Node, [ThresholdCheck::at_least(MIN_IPC, "IPC", self.report.ipc), stalls]) {
            return;
        }
        // The memory controllers see all traffic, and the cache misses only the loads. For the 24 bytes that STREAM counts,
        // they see 32, since each line is read before it is written.
        let traffic = self.report.memory_traffic.as_ref().filter(|traffic| !traffic.may_be_shared);
        let bytes = traffic.map(|traffic| 0.75 * traffic.bytes_per_second / self.threads_per_node());
        let (bytes, peak) = (bytes.or(counters.memory_bytes_per_second), self.peaks.memory_bandwidth);
        let bandwidth = ThresholdCheck::at_most(
            SATURATED_BANDWIDTH,
            "Memory bandwidth against its peak",
            self.of_peak(bytes, peak),
        );
        match (bytes, peak) {
            (None, _) => advice.add_unchecked("Memory bandwidth", self.needs_for_events("memory")),
            (_, None) => {
                advice.add_unchecked("Memory bandwidth", "a run of popmeter peaks on one node, or --peak-bandwidth")
            }
            _ => {}
        }
        // If stalls were not counted, all of the useful time may be waiting for memory.
        let stalled = counters.memory_stall_share.unwrap_or(1.0);
        if self.check_computation(advice, IssuePattern::MemoryBound, bandwidth.or(stalls), stalled) {
            if traffic.is_none() {
                let needs = "a tool that reads the memory controllers: likwid-perfctr -g MEM";
                advice.add_unchecked("Use of all memory interfaces", needs);
            }
            return;
        }
        self.check_computation(advice, IssuePattern::MemoryLatency, bandwidth.and(stalls), stalled);
        self.throughput(advice, counters);
    }

    /// The checks for code that is not memory bound: floating-point rate, vectorisation, instruction overhead and
    /// instruction-level parallelism.
    fn throughput(&self, advice: &mut Advice, counters: &CounterSummary) {
        let flops = self.of_peak(counters.flops_per_second, self.peaks.flops);
        let other_instructions = counters.arithmetic_share.map(|share| (1.0 - share).max(0.0));
        let of_best_ipc = self.report.ipc.zip(self.peaks.ipc).and_then(|(ipc, best)| ratio(ipc, best));
        for (pattern, check) in [
            (
                IssuePattern::LowFlopRate,
                ThresholdCheck::at_least(MIN_FLOPS, "Floating-point rate against its peak", flops),
            ),
            (
                IssuePattern::PoorVectorisation,
                ThresholdCheck::at_least(MIN_VECTOR_SHARE, "Vector share of arithmetic", counters.vector_share),
            ),
            (
                IssuePattern::InstructionOverhead,
                ThresholdCheck::at_most(
                    MAX_OTHER_INSTRUCTIONS,
                    "Share of instructions that are no arithmetic",
                    other_instructions,
                ),
            ),
            (
                IssuePattern::LowInstructionParallelism,
                ThresholdCheck::at_least(MIN_SHARE_OF_BEST_IPC, "IPC against the best", of_best_ipc),
            ),
        ] {
            let lost = check.map_or(0.0, |check| {
                if pattern == IssuePattern::InstructionOverhead { check.value } else { 1.0 - check.value }
            });
            self.check_computation(advice, pattern, check, lost);
        }
        match counters.flops_per_second {
            None => advice.add_unchecked("Floating-point rate", self.needs_for_events("flops")),
            Some(_) if flops.is_none() => {
                advice.add_unchecked("Floating-point rate", "a run of popmeter peaks on one node, or --peak-flops")
            }
            Some(_) => {}
        }
        if counters.vector_share.is_none() {
            advice.add_unchecked("Vectorisation and instruction overhead", self.needs_for_events("flops"));
        }
        if self.peaks.ipc.is_none() {
            advice.add_unchecked("Instruction-level parallelism", "--peak-ipc, from the processor's data sheet");
        }
    }

    /// Given the `rate` of one thread, the rate of all threads on a node as a share of the node's `peak`.
    fn of_peak(&self, rate: Option<f64>, peak: Option<f64>) -> Option<f64> {
        ratio(rate? * self.threads_per_node(), peak?)
    }

    fn threads_per_node(&self) -> f64 {
        self.report.locations as f64 / self.report.nodes.count as f64
    }

    /// Says what the nodes' meters would need, for those that have given no figure.
    pub(super) fn missing_meters(&self, advice: &mut Advice) {
        let Some(NodeRecord { energy, memory_traffic }) = NodeRecord::of(self.anchor) else { return };
        let is_part = !self.focus.is_whole_run || self.report.period.is_some();
        for (check, needs) in [("Memory traffic", memory_traffic.err()), ("Energy", energy.err())] {
            if let Some(needs) = needs.or(is_part.then(|| "a report on the whole run".into())) {
                advice.add_unchecked(check, storable(&needs));
            }
        }
    }

    /// Adds a finding if the check has failed, and returns whether it has. `lost` is the share of the useful time that
    /// a fix could save at most.
    fn check_computation(
        &self,
        advice: &mut Advice,
        pattern: IssuePattern,
        check: Option<ThresholdCheck>,
        lost: f64,
    ) -> bool {
        let most = max(self.by_rank(|_, rank| rank.most_useful));
        let Some(check) = check.filter(ThresholdCheck::fails) else { return false };
        let mut finding = Finding::new(pattern, Some(check), Some(lost * most));
        let side = if check.bad == BadSide::Below { "under" } else { "over" };
        finding.evidence = format!("{} is {:.2}, {side} {:.2}.", check.metric, check.value, check.threshold);
        let by_path = |cnode| lost * self.of_runtime(cnode, self.paths.without_helpers(PathQuantity::Useful, cnode));
        self.locate(&mut finding, &self.sampled_loss(by_path));
        advice.findings.extend((lost * most >= MIN_SAVING * self.report.runtime).then_some(finding));
        true
    }

    /// What the user must do to get instructions and cycles.
    pub(super) fn needs_for_counters(&self) -> &'static str {
        self.needs_call_paths(self.by_tool(
            "hardware counters (POPMETER_COUNTERS=auto); see popmeter doctor",
            "a run with SCOREP_METRIC_PAPI=PAPI_TOT_INS,PAPI_TOT_CYC",
        ))
    }

    /// What the user must do to get one of popmeter's sets of events, `flops` or `memory`.
    fn needs_for_events(&self, set: &str) -> String {
        format!("a run {}with POPMETER_COUNTERS=auto,{set}", self.by_tool("", "under popmeter "))
    }
}
