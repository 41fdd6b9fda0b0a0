//! Parses event names as the `perf` command spells them, into the numbers that `perf_event_open` takes.

use std::path::Path;

use perf_event_open_sys::bindings::{
    PERF_TYPE_HARDWARE, PERF_TYPE_HW_CACHE, PERF_TYPE_RAW, PERF_TYPE_SOFTWARE, PERF_TYPE_TRACEPOINT,
};

/// The directory in which the kernel describes each performance monitoring unit (PMU) and its events.
pub const DEVICES: &str = "/sys/bus/event_source/devices";

/// The generic hardware events. The index is the kernel's `PERF_COUNT_HW_*` number, and each string lists all
/// spellings.
const HARDWARE: [&str; 10] = [
    "cycles cpu-cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branches branch-instructions",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend idle-cycles-frontend",
    "stalled-cycles-backend idle-cycles-backend",
    "ref-cycles",
];
/// The software events, like [`HARDWARE`]. The index is the kernel's `PERF_COUNT_SW_*` number.
const SOFTWARE: [&str; 9] = [
    "cpu-clock",
    "task-clock",
    "page-faults faults",
    "context-switches cs",
    "cpu-migrations migrations",
    "minor-faults",
    "major-faults",
    "alignment-faults",
    "emulation-faults",
];
/// The software events that happen inside the kernel: context switches and migrations. Counted in user space only, as
/// other events are by default, they would always be 0.
const IN_KERNEL: [u64; 2] = [3, 4];
/// The caches of the generic cache events. The index is the kernel's `PERF_COUNT_HW_CACHE_*` number.
const CACHES: [&str; 7] = ["l1-dcache", "l1-icache", "llc", "dtlb", "itlb", "branch", "node"];
/// The second half of a cache event's name. `index / 2` is the kernel's number of the operation, and `index % 2` is 0
/// for all accesses and 1 for misses.
const ACCESSES: [&str; 6] = ["loads", "load-misses", "stores", "store-misses", "prefetches", "prefetch-misses"];

/// The fields of `perf_event_attr` that select an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PerfEvent {
    /// The field `type`: one of the `PERF_TYPE_*` constants, or the number of a PMU.
    pub kind: u32,
    /// The fields `config`, `config1` and `config2`.
    pub config: [u64; 3],
    /// Whether the event is counted while the thread runs in user space.
    pub in_user: bool,
    /// Whether the event is counted while the thread runs in the kernel.
    pub in_kernel: bool,
}

impl PerfEvent {
    pub const CYCLES: Self = Self::new(PERF_TYPE_HARDWARE, 0);
    pub const INSTRUCTIONS: Self = Self::new(PERF_TYPE_HARDWARE, 1);
    pub const CACHE_MISSES: Self = Self::new(PERF_TYPE_HARDWARE, 3);
    pub const BACK_END_STALLS: Self = Self::new(PERF_TYPE_HARDWARE, 8);

    const fn new(kind: u32, config: u64) -> Self {
        Self { kind, config: [config, 0, 0], in_user: true, in_kernel: false }
    }

    /// An event by the processor's own code, which `perf` spells `rNNNN`.
    pub const fn raw(code: u64) -> Self {
        Self::new(PERF_TYPE_RAW, code)
    }

    /// Whether the event occupies one of the processor's counter registers.
    pub fn is_hardware(&self) -> bool {
        [PERF_TYPE_HARDWARE, PERF_TYPE_HW_CACHE, PERF_TYPE_RAW].contains(&self.kind)
    }

    /// Parses a name, which may end in the modifiers `u` (count in user space) and `k` (count in the kernel). Returns
    /// `None` if perf has no such event. `devices` is [`DEVICES`], except in tests.
    pub fn named(name: &str, devices: &Path) -> Option<Self> {
        let (bare, modifiers) = match name.rfind([':', '/']).map(|end| name.split_at(end + 1)) {
            Some((bare, modifiers @ ("u" | "k" | "uk" | "ku"))) => (bare.trim_end_matches(':'), Some(modifiers)),
            _ => (name, None),
        };
        let event = generic_event(&bare.to_ascii_lowercase())
            .or_else(|| device_event(bare, devices))
            .or_else(|| tracepoint(bare))?;
        Some(modifiers.map_or(event, |to| Self { in_user: to.contains('u'), in_kernel: to.contains('k'), ..event }))
    }
}

/// Parses the lower-case name of a generic hardware, software or cache event, or a raw code such as `r01c7`.
fn generic_event(name: &str) -> Option<PerfEvent> {
    let number = |names: &[&str], name| {
        (0..)
            .zip(names)
            .find(|(_, spellings)| spellings.split(' ').any(|known| known == name))
            .map(|(number, _)| number)
    };
    let of_cache = |(cache, start): (u64, &str)| {
        let access = number(&ACCESSES, name.strip_prefix(start)?.strip_prefix('-')?)?;
        Some(PerfEvent::new(PERF_TYPE_HW_CACHE, cache | (access / 2) << 8 | (access % 2) << 16))
    };
    let software =
        |number| PerfEvent { in_kernel: IN_KERNEL.contains(&number), ..PerfEvent::new(PERF_TYPE_SOFTWARE, number) };
    (number(&HARDWARE, name).map(|number| PerfEvent::new(PERF_TYPE_HARDWARE, number)))
        .or_else(|| number(&SOFTWARE, name).map(software))
        .or_else(|| (0..).zip(CACHES).find_map(of_cache))
        .or_else(|| u64::from_str_radix(name.strip_prefix('r')?.trim_start_matches("0x"), 16).ok().map(PerfEvent::raw))
}

/// The text of a small file, without the white space around it.
pub(crate) fn read(file: &Path) -> Option<String> {
    Some(std::fs::read_to_string(file).ok()?.trim().to_owned())
}

/// Whether `device` is the name of the PMU of a processor's cores.
fn is_of_cores(device: &str) -> bool {
    ["cpu", "armv8_", "armv9_"].iter().any(|start| device.starts_with(start))
}

/// The name of the PMU of the processor's cores, if it has one. Of Intel's two kinds of core, these are the fast ones.
pub fn core_device(devices: &Path) -> Option<String> {
    let names = std::fs::read_dir(devices).ok()?.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    names.filter(|name| is_of_cores(name)).min_by_key(|name| (name.ends_with("_atom"), name.clone()))
}

/// Parses `device/term=value,.../`, or the bare name of an event that the kernel lists for the processor's cores.
fn device_event(name: &str, devices: &Path) -> Option<PerfEvent> {
    let (device, terms) = name.strip_suffix('/').map_or(Some(("cpu", name)), |name| name.split_once('/'))?;
    let directory = devices.join(if device == "cpu" { core_device(devices)? } else { device.to_owned() });
    let kind = read(&directory.join("type"))?.parse().ok()?;
    // PMUs other than the processor's cores cannot tell user space from the kernel, and refuse to exclude either.
    let mut event = PerfEvent { in_kernel: !is_of_cores(device), ..PerfEvent::new(kind, 0) };
    for term in terms.split(',') {
        // A term may be the name of a listed event, whose file holds the terms that it stands for.
        let listed = read(&directory.join("events").join(term));
        listed
            .as_deref()
            .unwrap_or(term)
            .split(',')
            .try_for_each(|term| apply_term(term, &directory, &mut event.config))?;
    }
    Some(event)
}

/// Puts the value of one `name=value` term into `config`. The device's file `format/<name>` says which bits it goes to,
/// in a form such as `config:0-7,32-35`. Returns `None` if the term is unknown or the value does not fit.
fn apply_term(term: &str, device: &Path, config: &mut [u64; 3]) -> Option<()> {
    let (name, value) = term.split_once('=').unwrap_or((term, "1"));
    let mut value = value.strip_prefix("0x").map_or(value.parse(), |digits| u64::from_str_radix(digits, 16)).ok()?;
    let format = read(&device.join("format").join(name)).unwrap_or_else(|| format!("{name}:0-63"));
    let (word, ranges) = format.split_once(':')?;
    let word = &mut config[["config", "config1", "config2"].iter().position(|&known| known == word)?];
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        for bit in first.parse::<u32>().ok()?..=last.parse().ok()? {
            *word |= (value & 1).checked_shl(bit)?;
            value >>= 1;
        }
    }
    (value == 0).then_some(())
}

/// Parses the name of a kernel tracepoint, such as `sched:sched_switch`.
fn tracepoint(name: &str) -> Option<PerfEvent> {
    let (system, point) = name.split_once(':')?;
    let roots = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"];
    let id = roots.iter().find_map(|root| read(format!("{root}/events/{system}/{point}/id").as_ref()))?;
    Some(PerfEvent { in_kernel: true, ..PerfEvent::new(PERF_TYPE_TRACEPOINT, id.parse().ok()?) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn generic_names_raw_codes_and_modifiers() {
        let named =
            |name| PerfEvent::named(name, "/nowhere".as_ref()).map(|e| (e.kind, e.config[0], e.in_user, e.in_kernel));
        assert_eq!(named("Branch-Misses"), Some((0, 5, true, false)));
        assert_eq!(named("cs"), Some((1, 3, true, true)));
        assert_eq!(named("L1-dcache-load-misses"), Some((3, 0x1_0000, true, false)));
        assert_eq!(named("dTLB-stores:k"), Some((3, 0x0103, false, true)));
        assert_eq!(named("r01c7:uk"), Some((4, 0x1c7, true, true)));
        assert_eq!(["rubbish", "perf::PAGE-FAULTS", "PAPI_L2_DCM", ""].map(named), [None; 4]);
    }

    #[test]
    fn terms_go_to_the_bits_that_the_kernel_describes() {
        let devices = tempfile::tempdir().unwrap();
        let files = [
            ("type", "4\n"),
            ("format/event", "config:0-7,32-35\n"),
            ("format/umask", "config:8-15\n"),
            ("format/edge", "config:18\n"),
            ("format/ldlat", "config1:0-15\n"),
            ("events/mem-loads", "event=0xcd,umask=0x1,ldlat=3\n"),
        ];
        std::fs::create_dir(devices.path().join("cpu_atom")).unwrap();
        for device in ["cpu_core", "cpu", "armv8_pmuv3_0"] {
            for (name, text) in files {
                let file = devices.path().join(device).join(name);
                std::fs::create_dir_all(file.parent().unwrap()).unwrap();
                std::fs::write(file, text).unwrap();
            }
            let config = |name| PerfEvent::named(name, devices.path()).map(|event| event.config);
            assert_eq!(config("cpu/event=0x1a0,umask=2,edge/u"), Some([0x1_0004_02a0, 0, 0]));
            assert_eq!(["mem-loads", "cpu/mem-loads/"].map(config), [Some([0x1cd, 3, 0]); 2]);
            assert_eq!(["cpu/umask=0x100/", "cpu/colour=1/", "gpu/event=1/"].map(config), [None; 3]);
            assert!(!PerfEvent::named(&format!("{device}/event=1/"), devices.path()).unwrap().in_kernel);
            std::fs::remove_dir_all(devices.path().join(device)).unwrap();
        }
    }
}
