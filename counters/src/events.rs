//! Events as `perf` names them, and the numbers by which the kernel knows them.

use std::path::Path;

use perf_event_open_sys::bindings::{
    PERF_TYPE_HARDWARE, PERF_TYPE_HW_CACHE, PERF_TYPE_RAW, PERF_TYPE_SOFTWARE, PERF_TYPE_TRACEPOINT,
};

pub const DEVICES: &str = "/sys/bus/event_source/devices";

/// In the order of their numbers, each with all its spellings.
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
/// Context switches and migrations happen in the kernel, so user space alone would count none.
const IN_KERNEL: [u64; 2] = [3, 4];
const CACHES: [&str; 7] = ["l1-dcache", "l1-icache", "llc", "dtlb", "itlb", "branch", "node"];
/// For each kind of access, all of them and those that miss.
const ACCESSES: [&str; 6] = ["loads", "load-misses", "stores", "store-misses", "prefetches", "prefetch-misses"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    pub kind: u32,
    pub config: [u64; 3],
    pub in_user: bool,
    pub in_kernel: bool,
}

impl Event {
    pub const CYCLES: Self = Self::new(PERF_TYPE_HARDWARE, 0);
    pub const INSTRUCTIONS: Self = Self::new(PERF_TYPE_HARDWARE, 1);
    pub const CACHE_MISSES: Self = Self::new(PERF_TYPE_HARDWARE, 3);
    pub const BACK_END_STALLS: Self = Self::new(PERF_TYPE_HARDWARE, 8);

    const fn new(kind: u32, config: u64) -> Self {
        Self { kind, config: [config, 0, 0], in_user: true, in_kernel: false }
    }

    pub const fn raw(code: u64) -> Self {
        Self::new(PERF_TYPE_RAW, code)
    }

    /// Whether it takes one of the processor's counters.
    pub fn is_hardware(&self) -> bool {
        [PERF_TYPE_HARDWARE, PERF_TYPE_HW_CACHE, PERF_TYPE_RAW].contains(&self.kind)
    }

    /// `devices` is where the kernel describes its sources of events.
    pub fn named(name: &str, devices: &Path) -> Option<Self> {
        let (bare, modifiers) = match name.rfind([':', '/']).map(|end| name.split_at(end + 1)) {
            Some((bare, modifiers @ ("u" | "k" | "uk" | "ku"))) => (bare.trim_end_matches(':'), Some(modifiers)),
            _ => (name, None),
        };
        let event =
            generic(&bare.to_ascii_lowercase()).or_else(|| of_device(bare, devices)).or_else(|| tracepoint(bare))?;
        Some(modifiers.map_or(event, |to| Self { in_user: to.contains('u'), in_kernel: to.contains('k'), ..event }))
    }
}

fn generic(name: &str) -> Option<Event> {
    let number = |names: &[&str], name| {
        (0..)
            .zip(names)
            .find(|(_, spellings)| spellings.split(' ').any(|known| known == name))
            .map(|(number, _)| number)
    };
    let of_cache = |(cache, start): (u64, &str)| {
        let access = number(&ACCESSES, name.strip_prefix(start)?.strip_prefix('-')?)?;
        Some(Event::new(PERF_TYPE_HW_CACHE, cache | (access / 2) << 8 | (access % 2) << 16))
    };
    let software = |number| Event { in_kernel: IN_KERNEL.contains(&number), ..Event::new(PERF_TYPE_SOFTWARE, number) };
    (number(&HARDWARE, name).map(|number| Event::new(PERF_TYPE_HARDWARE, number)))
        .or_else(|| number(&SOFTWARE, name).map(software))
        .or_else(|| (0..).zip(CACHES).find_map(of_cache))
        .or_else(|| u64::from_str_radix(name.strip_prefix('r')?.trim_start_matches("0x"), 16).ok().map(Event::raw))
}

fn read(file: &Path) -> Option<String> {
    Some(std::fs::read_to_string(file).ok()?.trim().to_owned())
}

/// `device/term=value,.../`, or the name of an event that the processor lists.
fn of_device(name: &str, devices: &Path) -> Option<Event> {
    let (device, terms) = name.strip_suffix('/').map_or(Some(("cpu", name)), |name| name.split_once('/'))?;
    let directory = devices.join(device);
    let kind = read(&directory.join("type"))?.parse().ok()?;
    // Other devices cannot tell user space from the kernel.
    let mut event = Event { in_kernel: !device.starts_with("cpu"), ..Event::new(kind, 0) };
    for term in terms.split(',') {
        let listed = read(&directory.join("events").join(term));
        listed.as_deref().unwrap_or(term).split(',').try_for_each(|term| set(term, &directory, &mut event.config))?;
    }
    Some(event)
}

/// A format such as `config:0-7,32-35` tells which bits a term's value goes to.
fn set(term: &str, device: &Path, config: &mut [u64; 3]) -> Option<()> {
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

fn tracepoint(name: &str) -> Option<Event> {
    let (system, point) = name.split_once(':')?;
    let roots = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"];
    let id = roots.iter().find_map(|root| read(format!("{root}/events/{system}/{point}/id").as_ref()))?;
    Some(Event { in_kernel: true, ..Event::new(PERF_TYPE_TRACEPOINT, id.parse().ok()?) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn generic_names_raw_codes_and_modifiers() {
        let named =
            |name| Event::named(name, "/nowhere".as_ref()).map(|e| (e.kind, e.config[0], e.in_user, e.in_kernel));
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
        for (name, text) in files {
            let file = devices.path().join("cpu").join(name);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, text).unwrap();
        }
        let config = |name| Event::named(name, devices.path()).map(|event| event.config);
        assert_eq!(config("cpu/event=0x1a0,umask=2,edge/u"), Some([0x1_0004_02a0, 0, 0]));
        assert_eq!(["mem-loads", "cpu/mem-loads/"].map(config), [Some([0x1cd, 3, 0]); 2]);
        assert_eq!(["cpu/umask=0x100/", "cpu/colour=1/", "gpu/event=1/"].map(config), [None; 3]);
    }
}
