//! The cores and the memory domains of this node, as Linux lists them under `/sys`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::perf::event::read;

/// The entries of a directory whose names begin with `start`, in order.
pub(super) fn entries(directory: &Path, start: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
    let mut paths = Vec::from_iter(
        entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(start)).map(|entry| entry.path()),
    );
    paths.sort();
    paths
}

/// The logical CPUs in a file that holds a list such as `0-3,8`.
pub(super) fn cpu_list(file: &Path) -> Vec<u32> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    read(file).unwrap_or_default().split(',').filter_map(range).flatten().collect()
}

fn of_cpu(sys: &Path, cpu: u32, name: &str) -> PathBuf {
    sys.join(format!("devices/system/cpu/cpu{cpu}/{name}"))
}

pub(super) fn socket_of(sys: &Path, cpu: u32) -> usize {
    read(&of_cpu(sys, cpu, "topology/physical_package_id")).and_then(|id| id.parse().ok()).unwrap_or(0)
}

/// The logical CPUs that are on.
pub fn online_cpus(sys: &Path) -> Vec<u32> {
    cpu_list(&sys.join("devices/system/cpu/online"))
}

/// The logical CPUs that share a physical core with this one, itself included.
pub fn siblings(sys: &Path, cpu: u32) -> Vec<u32> {
    cpu_list(&of_cpu(sys, cpu, "topology/thread_siblings_list"))
}

/// For each physical core, its logical CPUs.
pub(super) fn cores(sys: &Path) -> Vec<Vec<u32>> {
    Vec::from_iter(BTreeSet::from_iter(online_cpus(sys).into_iter().map(|cpu| siblings(sys, cpu))))
}

/// The number of the memory domain (NUMA node) that a logical CPU belongs to.
pub fn domain_of(sys: &Path, cpu: u32) -> u32 {
    let link = entries(&of_cpu(sys, cpu, ""), "node").pop();
    link.and_then(|link| link.file_name()?.to_str()?.strip_prefix("node")?.parse().ok()).unwrap_or(0)
}

/// The bytes of a logical CPU's largest cache, and the logical CPUs that share it.
pub fn largest_cache(sys: &Path, cpu: u32) -> Option<(u64, Vec<u32>)> {
    let describe = |cache: PathBuf| {
        let kibibytes: u64 = read(&cache.join("size"))?.strip_suffix('K')?.parse().ok()?;
        Some((kibibytes << 10, cpu_list(&cache.join("shared_cpu_list"))))
    };
    entries(&of_cpu(sys, cpu, "cache"), "index").into_iter().filter_map(describe).max()
}
