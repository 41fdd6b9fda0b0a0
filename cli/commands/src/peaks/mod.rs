//! `popmeter peaks`, which measures the memory bandwidth and the floating-point rate of this node.
//!
//! This file chooses the cores and prints the result, and `kernels` times them.

mod kernels;

use std::collections::BTreeMap;
use std::path::Path;

use popmeter_counters::topology;
use popmeter_pop::units::{count, scaled};
use rustix::thread::{CpuSet, sched_getaffinity};

use self::kernels::BenchmarkCore;
use crate::common::error::CommandError;
use crate::common::stored_peaks::{DomainPeak, NodePeaks};
use crate::common::terminal::{print, say};

const EXAMPLES: &str = "\
Examples:
  srun --exclusive -N 1 -n 1 --cpu-bind=none popmeter peaks
                                  once, on an idle compute node
  popmeter peaks --json           the same figures for a script";

/// The three arrays of all cores together have at least so many bytes, however small the caches are.
const LEAST_BYTES: u64 = 768 << 20;
/// Each of the three arrays is so many times as large as the caches, as STREAM's rules demand.
const TIMES_THE_CACHE: u64 = 4;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct PeaksArgs {
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

/// The bytes of memory that can be had without swapping, if Linux tells.
fn available_memory() -> Option<u64> {
    let text = std::fs::read_to_string("/proc/meminfo").ok()?;
    Some(text.split_once("MemAvailable:")?.1.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}

/// One logical CPU of each physical core that this process may use, and whether those are all cores of the node.
fn usable_cores(sys: &Path) -> Result<(Vec<BenchmarkCore>, bool), CommandError> {
    let allowed = sched_getaffinity(None).map_err(|error| {
        CommandError::new(1, format!("cannot tell which cores to use: {error}. Nothing was measured."))
    })?;
    let is_allowed = |&cpu: &u32| (cpu as usize) < CpuSet::MAX_CPU && allowed.is_set(cpu as usize);
    let first_of_core = |cpu: u32| topology::siblings(sys, cpu).into_iter().chain([cpu]).find(is_allowed);
    let cpus =
        Vec::from_iter((0..CpuSet::MAX_CPU as u32).filter(|cpu| is_allowed(cpu) && first_of_core(*cpu) == Some(*cpu)));
    let has_all = topology::online_cpus(sys).into_iter().all(|cpu| first_of_core(cpu).is_some());
    let most = available_memory().map_or(u64::MAX, |bytes| bytes / 4 / cpus.len() as u64);
    let describe = |&cpu: &u32| {
        let cache = topology::largest_cache(sys, cpu).map_or(0, |(bytes, sharers)| {
            bytes / sharers.iter().filter(|sharer| cpus.contains(sharer)).count().max(1) as u64
        });
        let bytes = (3 * TIMES_THE_CACHE * cache).max(LEAST_BYTES / cpus.len() as u64).min(most);
        BenchmarkCore { cpu, domain: topology::domain_of(sys, cpu), bytes }
    };
    Ok((cpus.iter().map(describe).collect(), has_all))
}

fn measure(cores: &[BenchmarkCore]) -> std::io::Result<NodePeaks> {
    let mut by_domain = BTreeMap::<u32, Vec<BenchmarkCore>>::new();
    cores.iter().for_each(|core| by_domain.entry(core.domain).or_default().push(*core));
    let memory_bandwidth = kernels::bandwidth(cores)?;
    let mut domains = Vec::new();
    for (&domain, cores) in &by_domain {
        let alone = if by_domain.len() > 1 { kernels::bandwidth(cores)? } else { memory_bandwidth };
        domains.push(DomainPeak { domain, cores: cores.len(), memory_bandwidth: alone });
    }
    Ok(NodePeaks {
        processor: popmeter_arch::model_name().unwrap_or("unknown".into()),
        cpus: topology::online_cpus("/sys".as_ref()).len(),
        cores: cores.len(),
        vector_bits: popmeter_arch::vector_bits(),
        flops: kernels::flops(cores)?,
        memory_bandwidth,
        domains,
    })
}

fn text(peaks: &NodePeaks) -> String {
    let mut text = format!(
        "popmeter: {}, {}\n\n  Floating-point rate  {:>12}  of doubles, in {}-bit vectors\n  \
         Memory bandwidth     {:>12}  in a triad, counted as STREAM does\n",
        peaks.processor,
        count(peaks.cores as u64, "core"),
        scaled(peaks.flops, "flop/s"),
        peaks.vector_bits,
        scaled(peaks.memory_bandwidth, "B/s"),
    );
    for DomainPeak { domain, cores, memory_bandwidth } in &peaks.domains {
        let rate = scaled(*memory_bandwidth, "B/s");
        text += &format!("    domain {domain:<12}{rate:>12}  with its {}\n", count(*cores as u64, "core"));
    }
    text + "\n"
}

pub fn peaks(arguments: &PeaksArgs) -> Result<(), CommandError> {
    let (cores, has_all) = usable_cores("/sys".as_ref())?;
    let peaks = measure(&cores).map_err(|error| {
        CommandError::new(
            1,
            format!("cannot measure: {error}. Nothing was stored. Ask for a whole node, with its memory."),
        )
    })?;
    print(&if arguments.json { peaks.json() } else { text(&peaks) })?;
    if !has_all {
        say(
            "this process may use only some of the node's cores, so the figures are not stored. Run it unbound, on a whole node.",
        );
        return Ok(());
    }
    let file = peaks.store().map_err(|error| {
        CommandError::new(1, format!("cannot store the peaks: {error}. Give them to popmeter report with --peak-*."))
    })?;
    say(&format!("stored in {file:?}. Reports on runs on this kind of node now use these peaks."));
    Ok(())
}
