//! The node aspect: how well the cores run the useful time.

use super::{Advice, Aspect, Check, Evidence, Pattern};
use crate::Counters;
use crate::efficiency::ratio;

const LEAST_IPC: f64 = 1.0;
const MOST_MEMORY_STALLS: f64 = 0.4;
const SATURATED_BANDWIDTH: f64 = 0.8;
const LEAST_FLOPS: f64 = 0.7;
const LEAST_VECTOR_SHARE: f64 = 0.7;
const MOST_OTHER_INSTRUCTIONS: f64 = 0.4;
const LEAST_SHARE_OF_BEST_IPC: f64 = 0.6;

impl Evidence<'_> {
    pub(super) fn node(&self, advice: &mut Advice) {
        let counters = &self.report.counters.clone().unwrap_or_default();
        let stalls =
            Check::at_most(MOST_MEMORY_STALLS, "Share of cycles stalled on memory", counters.memory_stall_share);
        match (self.report.ipc, stalls) {
            (None, _) => advice.lacks("IPC and the node level", self.for_counters()),
            (_, None) => advice.lacks("Time in memory accesses", self.for_events("memory")),
            _ => {}
        }
        if !advice.looks_into(Aspect::Node, [Check::at_least(LEAST_IPC, "IPC", self.report.ipc), stalls]) {
            return;
        }
        let (bytes, peak) = (counters.memory_bytes_per_second, self.peaks.memory_bandwidth);
        let bandwidth =
            Check::at_most(SATURATED_BANDWIDTH, "Memory bandwidth against its peak", self.of_peak(bytes, peak));
        match (bytes, peak) {
            (None, _) => advice.lacks("Memory bandwidth", self.for_events("memory")),
            (_, None) => advice.lacks("Memory bandwidth", "--peak-bandwidth, from the STREAM benchmark on one node"),
            _ => {}
        }
        // Without a count of stalls, all of the useful time may be waiting for memory.
        let stalled = counters.memory_stall_share.unwrap_or(1.0);
        if self.find_in_computation(advice, Pattern::MemoryBound, bandwidth.or(stalls), stalled) {
            return advice.lacks(
                "Use of all memory interfaces",
                "a tool that reads the memory controllers: likwid-perfctr -g MEM",
            );
        }
        self.find_in_computation(advice, Pattern::MemoryLatency, bandwidth.and(stalls), stalled);
        self.throughput(advice, counters);
    }

    fn throughput(&self, advice: &mut Advice, counters: &Counters) {
        let flops = self.of_peak(counters.flops_per_second, self.peaks.flops);
        let other_instructions = counters.arithmetic_share.map(|share| (1.0 - share).max(0.0));
        let of_best_ipc = self.report.ipc.zip(self.peaks.ipc).and_then(|(ipc, best)| ratio(ipc, best));
        for (pattern, check) in [
            (Pattern::LowFlopRate, Check::at_least(LEAST_FLOPS, "Floating-point rate against its peak", flops)),
            (
                Pattern::PoorVectorisation,
                Check::at_least(LEAST_VECTOR_SHARE, "Vector share of arithmetic", counters.vector_share),
            ),
            (
                Pattern::InstructionOverhead,
                Check::at_most(
                    MOST_OTHER_INSTRUCTIONS,
                    "Share of instructions that are no arithmetic",
                    other_instructions,
                ),
            ),
            (
                Pattern::LowInstructionParallelism,
                Check::at_least(LEAST_SHARE_OF_BEST_IPC, "IPC against the best", of_best_ipc),
            ),
        ] {
            let lost = check.map_or(0.0, |check| {
                if pattern == Pattern::InstructionOverhead { check.value } else { 1.0 - check.value }
            });
            self.find_in_computation(advice, pattern, check, lost);
        }
        match counters.flops_per_second {
            None => advice.lacks("Floating-point rate", self.for_events("flops")),
            Some(_) if flops.is_none() => advice.lacks("Floating-point rate", "--peak-flops, for one node"),
            Some(_) => {}
        }
        if counters.vector_share.is_none() {
            advice.lacks("Vectorisation and instruction overhead", self.for_events("flops"));
        }
        if self.peaks.ipc.is_none() {
            advice.lacks("Instruction-level parallelism", "--peak-ipc, from the processor's data sheet");
        }
    }

    /// One thread's rate, as that of all threads on a node against the node's peak.
    fn of_peak(&self, rate: Option<f64>, peak: Option<f64>) -> Option<f64> {
        ratio(rate? * self.report.locations as f64 / self.report.nodes.count as f64, peak?)
    }

    /// A fix saves the share `lost` of the busiest thread's useful time at most.
    fn find_in_computation(&self, advice: &mut Advice, pattern: Pattern, check: Option<Check>, lost: f64) -> bool {
        let most = crate::efficiency::max(self.each(|_, rank| rank.most_useful));
        let Some(finding) = advice.find(pattern, check, lost * most) else { return false };
        finding.call_paths = self.blame_computation(|_| true, lost / self.report.locations as f64);
        true
    }

    pub(super) fn for_counters(&self) -> &'static str {
        match self.report.period {
            Some(_) => "a marked region or a function as the focus, in place of a period",
            None => self.measure(
                "hardware counters (POPMETER_COUNTERS=auto); see popmeter doctor",
                "a run with SCOREP_METRIC_PAPI=PAPI_TOT_INS,PAPI_TOT_CYC",
            ),
        }
    }

    fn for_events(&self, set: &str) -> String {
        format!("a run {}with POPMETER_COUNTERS=auto,{set}", self.measure("", "under popmeter "))
    }
}
