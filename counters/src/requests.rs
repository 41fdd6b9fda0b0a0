//! Turns the names in `POPMETER_COUNTERS` into requests for single events, each with the name of its metric.
//!
//! A name is one event, or one of the sets `auto`, `flops` and `memory`, whose events depend on the processor. Events
//! that PAPI has a preset for get that preset's name as their metric, such as `PAPI_TOT_INS`, because Cube's tools look
//! for those names. They are still counted through perf wherever popmeter knows how.
//!
//! The report takes `cache_misses` for misses in the last-level cache. An event that counts something else on some processor
//! gets another metric there. The raw codes are those of the tables in Linux 6.12's `tools/perf/pmu-events`.

use popmeter_arch::ProcessorModel;

use crate::perf::event::{DEVICES, PerfEvent};

/// An event, in the terms of the interface that is to count it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EventSpec {
    Perf(PerfEvent),
    /// The name of a PAPI preset or native event.
    Papi(String),
    /// An event that this processor cannot count.
    Missing,
}

/// One event that the user has asked for. Whether this machine can count it is not known yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CounterRequest {
    /// The unique name of the event's metric in the profile.
    pub metric: String,
    /// The name that reports and messages show.
    pub title: String,
    pub event: EventSpec,
}

/// A group of processor models that use the same raw event codes for the sets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CpuFamily {
    Haswell,
    Broadwell,
    Skylake,
    IceLake,
    /// Sapphire Rapids to Granite Rapids, and the performance cores of Alder Lake to Meteor Lake.
    SapphireRapids,
    /// AMD Zen 2 to Zen 5. The value is the unit mask that selects all kinds of floating-point operations.
    Zen(u64),
    /// Arm's Neoverse V1, V2 and N2.
    Neoverse,
    A64fx,
    OtherArm,
    Other,
}

impl CpuFamily {
    pub fn of_this_machine() -> Self {
        Self::of(popmeter_arch::model())
    }

    fn of(processor: ProcessorModel) -> Self {
        match processor {
            ProcessorModel::Intel { family: 6, model } => match model {
                0x3c | 0x3f | 0x45 | 0x46 => Self::Haswell,
                0x3d | 0x47 | 0x4f | 0x56 => Self::Broadwell,
                0x4e | 0x55 | 0x5e | 0x8e | 0x9e | 0xa5 | 0xa6 => Self::Skylake,
                0x6a | 0x6c | 0x7d | 0x7e | 0x8c | 0x8d | 0xa7 => Self::IceLake,
                0x8f | 0xcf | 0xad | 0xae | 0x97 | 0x9a | 0xb7 | 0xba | 0xbf | 0xaa | 0xac => Self::SapphireRapids,
                _ => Self::Other,
            },
            ProcessorModel::Amd { family, model } => match (family, model) {
                (0x17, 0x30..) | (0x19, ..0x10 | 0x20..0x60) | (0x1a, _) => Self::Zen(0x0f),
                (0x19, _) => Self::Zen(0x1f),
                _ => Self::Other,
            },
            ProcessorModel::Arm { implementer: 0x41, part: 0xd40 | 0xd49 | 0xd4f } => Self::Neoverse,
            ProcessorModel::Arm { implementer: 0x46, part: 0x001 } => Self::A64fx,
            ProcessorModel::Arm { .. } => Self::OtherArm,
            ProcessorModel::Intel { .. } | ProcessorModel::Unknown => Self::Other,
        }
    }
}

fn raw(metric: &str, code: u64) -> CounterRequest {
    perf(metric, &metric.replace('_', " "), PerfEvent::raw(code))
}

fn perf(metric: &str, title: &str, event: PerfEvent) -> CounterRequest {
    CounterRequest { metric: metric.into(), title: title.into(), event: EventSpec::Perf(event) }
}

/// Makes an event's name fit for a metric, by replacing each run of punctuation with one underscore.
fn metric_name(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_")
}

fn papi(name: &str) -> CounterRequest {
    CounterRequest { metric: metric_name(name), title: name.into(), event: EventSpec::Papi(name.into()) }
}

/// The events that the set `flops` adds to instructions and cycles.
fn flops(family: CpuFamily) -> Vec<CounterRequest> {
    // Intel's event FP_ARITH_INST_RETIRED (0xc7) counts instructions, not operations. Each unit mask here selects the
    // instructions that do the same number of operations.
    let widths = [
        ("fp_scalar", 0x03),
        ("fp_vector_2", 0x04),
        ("fp_vector_4", 0x18),
        ("fp_vector_8", 0x60),
        ("fp_vector_16", 0x80),
    ];
    let of_width = |(metric, mask): (&str, u64)| perf(metric, metric, PerfEvent::raw(mask << 8 | 0xc7));
    match family {
        CpuFamily::Broadwell | CpuFamily::Skylake | CpuFamily::IceLake | CpuFamily::SapphireRapids => {
            widths.map(of_width).into()
        }
        CpuFamily::Zen(mask) => vec![perf("PAPI_FP_OPS", "PAPI_FP_OPS", PerfEvent::raw(mask << 8 | 0x03))],
        // FP_FIXED_OPS_SPEC and FP_SCALE_OPS_SPEC include operations that were executed only speculatively. The second
        // counts an SVE instruction as if its vectors had 128 bits.
        CpuFamily::Neoverse | CpuFamily::A64fx => vec![raw("fp_fixed_ops", 0x80c1), raw("fp_scalable_ops", 0x80c0)],
        CpuFamily::Haswell | CpuFamily::OtherArm | CpuFamily::Other => vec![papi("PAPI_FP_OPS")],
    }
}

/// perf's generic event `cache-misses`, under the name of what it counts on this processor.
fn cache_misses(family: CpuFamily) -> CounterRequest {
    let (metric, title) = match family {
        CpuFamily::Zen(_) => ("l2_cache_misses", "level 2 cache misses"),
        CpuFamily::Neoverse | CpuFamily::A64fx | CpuFamily::OtherArm => ("l1_cache_misses", "level 1 cache misses"),
        _ => ("cache_misses", "cache-misses"),
    };
    perf(metric, title, PerfEvent::CACHE_MISSES)
}

/// The events that the set `memory` adds to instructions and cycles.
fn memory(family: CpuFamily) -> Vec<CounterRequest> {
    let stalls = |code| raw("memory_stall_cycles", code);
    match family {
        // In the order of the arms, these are Intel's CYCLE_ACTIVITY.STALLS_LDM_PENDING, CYCLE_ACTIVITY.STALLS_MEM_ANY
        // and EXE_ACTIVITY.BOUND_ON_LOADS.
        CpuFamily::Haswell | CpuFamily::Broadwell => vec![cache_misses(family), stalls(0x0600_06a3)],
        CpuFamily::Skylake | CpuFamily::IceLake => vec![cache_misses(family), stalls(0x1400_14a3)],
        CpuFamily::SapphireRapids => vec![cache_misses(family), stalls(0x0500_21a6)],
        // LL_CACHE_MISS_RD counts only reads, and STALL_BACKEND_MEM only loads that have reached the core's last cache.
        CpuFamily::Neoverse => vec![raw("last_level_read_misses", 0x37), raw("l2_load_stall_cycles", 0x4005)],
        // These are L2D_CACHE_REFILL, whose lines have 256 bytes, and LD_COMP_WAIT.
        CpuFamily::A64fx => vec![raw("l2_cache_refills", 0x17), stalls(0x184)],
        CpuFamily::Zen(_) | CpuFamily::OtherArm | CpuFamily::Other => vec![cache_misses(family)],
    }
}

/// PAPI's preset `PAPI_RES_STL`, the cycles stalled on any resource, as perf's generic `event` or else as the best one.
fn stalls(family: CpuFamily, event: Option<PerfEvent>) -> CounterRequest {
    let best = match family {
        // These are Intel's RESOURCE_STALLS.ANY and, on the processors that no longer have that,
        // CYCLE_ACTIVITY.STALLS_TOTAL.
        CpuFamily::Haswell | CpuFamily::Broadwell | CpuFamily::Skylake => PerfEvent::raw(0x01a2),
        CpuFamily::IceLake | CpuFamily::SapphireRapids => PerfEvent::raw(0x0400_04a3),
        _ => PerfEvent::BACK_END_STALLS,
    };
    let request = perf("PAPI_RES_STL", "stall cycles", event.unwrap_or(best));
    // Linux before 6.9 gives these processors an event of Zen 1, which they do not have.
    if matches!(family, CpuFamily::Zen(_)) { CounterRequest { event: EventSpec::Missing, ..request } } else { request }
}

/// The events that one name stands for. A name that perf does not know is left to PAPI.
fn expand_name(name: &str, family: CpuFamily) -> Vec<CounterRequest> {
    let basic = [
        perf("PAPI_TOT_INS", "instructions", PerfEvent::INSTRUCTIONS),
        perf("PAPI_TOT_CYC", "cycles", PerfEvent::CYCLES),
    ];
    match (name.to_ascii_lowercase().as_str(), PerfEvent::named(name, DEVICES.as_ref())) {
        ("auto", _) => basic.into(),
        ("flops", _) => [basic.into(), flops(family)].concat(),
        ("memory", _) => [basic.into(), memory(family)].concat(),
        ("papi_tot_ins", _) | (_, Some(PerfEvent::INSTRUCTIONS)) => basic[..1].into(),
        ("papi_tot_cyc", _) | (_, Some(PerfEvent::CYCLES)) => basic[1..].into(),
        ("papi_res_stl", _) => vec![stalls(family, None)],
        (_, Some(PerfEvent::BACK_END_STALLS)) => vec![stalls(family, Some(PerfEvent::BACK_END_STALLS))],
        (_, Some(PerfEvent::CACHE_MISSES)) => vec![cache_misses(family)],
        (_, Some(event)) => vec![perf(&metric_name(name), name, event)],
        (_, None) => vec![papi(name)],
    }
}

/// The events that `names` stand for, in the order in which they were asked for, and each metric only once.
pub fn requests(names: &[String], family: CpuFamily) -> Vec<CounterRequest> {
    let mut requests = Vec::<CounterRequest>::new();
    for request in names.iter().flat_map(|name| expand_name(name, family)) {
        if requests.iter().all(|earlier| earlier.metric != request.metric) {
            requests.push(request);
        }
    }
    requests
}

#[cfg(test)]
mod tests {
    use super::*;

    fn metrics(names: &[&str], family: CpuFamily) -> String {
        let names = Vec::from_iter(names.iter().map(|&name| name.to_owned()));
        Vec::from_iter(requests(&names, family).into_iter().map(|request| request.metric)).join(" ")
    }

    #[test]
    fn every_spelling_gets_the_name_that_cube_expects_once() {
        let names = ["cpu-cycles", "auto", "PAPI_TOT_INS", "idle-cycles-backend", "page-faults", "perf::PAGE-FAULTS"];
        assert_eq!(
            metrics(&names, CpuFamily::Other),
            "PAPI_TOT_CYC PAPI_TOT_INS PAPI_RES_STL page_faults perf_PAGE_FAULTS"
        );
    }

    #[test]
    fn sets_take_what_the_processor_has() {
        assert_eq!(
            metrics(&["flops", "memory"], CpuFamily::IceLake),
            "PAPI_TOT_INS PAPI_TOT_CYC fp_scalar fp_vector_2 fp_vector_4 fp_vector_8 fp_vector_16 cache_misses memory_stall_cycles"
        );
        assert_eq!(
            metrics(&["flops", "memory"], CpuFamily::Zen(0x0f)),
            "PAPI_TOT_INS PAPI_TOT_CYC PAPI_FP_OPS l2_cache_misses"
        );
        assert_eq!(flops(CpuFamily::Other)[0].event, EventSpec::Papi("PAPI_FP_OPS".into()));
    }

    #[test]
    fn an_event_with_another_meaning_gets_another_metric_or_none() {
        let of = |processor| metrics(&["flops", "memory", "cache-misses"], CpuFamily::of(processor));
        let on_arm = "PAPI_TOT_INS PAPI_TOT_CYC fp_fixed_ops fp_scalable_ops";
        for part in [0xd40, 0xd4f] {
            assert_eq!(
                of(ProcessorModel::Arm { implementer: 0x41, part }),
                format!("{on_arm} last_level_read_misses l2_load_stall_cycles l1_cache_misses")
            );
        }
        assert_eq!(
            of(ProcessorModel::Arm { implementer: 0x46, part: 1 }),
            format!("{on_arm} l2_cache_refills memory_stall_cycles l1_cache_misses")
        );
        for name in ["PAPI_RES_STL", "stalled-cycles-backend"] {
            assert_eq!(expand_name(name, CpuFamily::Zen(0x0f))[0].event, EventSpec::Missing);
        }
    }

    #[test]
    fn recent_processors_have_their_codes() {
        for model in [0xad, 0xae, 0x97] {
            assert_eq!(CpuFamily::of(ProcessorModel::Intel { family: 6, model }), CpuFamily::SapphireRapids);
        }
        let zen_5 = CpuFamily::of(ProcessorModel::Amd { family: 0x1a, model: 2 });
        assert_eq!(flops(zen_5)[0].event, EventSpec::Perf(PerfEvent::raw(0x0f03)));
    }
}
