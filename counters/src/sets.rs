//! From what the user asks for to events, each with the name of its metric.

use crate::events::{DEVICES, Event};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Way {
    Perf(Event),
    /// By the name that PAPI knows.
    Papi(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wish {
    pub metric: String,
    /// What people call it.
    pub title: String,
    pub way: Way,
}

/// Processors that agree in the events of the sets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Haswell,
    Broadwell,
    Skylake,
    IceLake,
    SapphireRapids,
    /// From Zen 2 on, with the unit masks of all kinds of floating-point operations.
    Zen(u64),
    Other,
}

impl Family {
    pub fn of_this_machine() -> Self {
        let (vendor, family, model) = popmeter_arch::identity();
        match (&vendor, family, model) {
            (b"Genu", 6, 0x3c | 0x3f | 0x45 | 0x46) => Self::Haswell,
            (b"Genu", 6, 0x3d | 0x47 | 0x4f | 0x56) => Self::Broadwell,
            (b"Genu", 6, 0x4e | 0x55 | 0x5e | 0x8e | 0x9e | 0xa5 | 0xa6) => Self::Skylake,
            (b"Genu", 6, 0x6a | 0x6c | 0x7d | 0x7e | 0x8c | 0x8d | 0xa7) => Self::IceLake,
            (b"Genu", 6, 0x8f | 0xcf) => Self::SapphireRapids,
            (b"Auth", 0x17, 0x30..) | (b"Auth", 0x19, ..0x10 | 0x20..0x60) => Self::Zen(0x0f),
            (b"Auth", 0x19, _) => Self::Zen(0x1f),
            _ => Self::Other,
        }
    }
}

fn perf(metric: &str, title: &str, event: Event) -> Wish {
    Wish { metric: metric.into(), title: title.into(), way: Way::Perf(event) }
}

fn metric_name(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_")
}

fn papi(name: &str) -> Wish {
    Wish { metric: metric_name(name), title: name.into(), way: Way::Papi(name.into()) }
}

fn flops(family: Family) -> Vec<Wish> {
    // Intel's FP_ARITH_INST_RETIRED, with the unit masks of instructions that do equally many operations.
    let widths = [
        ("fp_scalar", 0x03),
        ("fp_vector_2", 0x04),
        ("fp_vector_4", 0x18),
        ("fp_vector_8", 0x60),
        ("fp_vector_16", 0x80),
    ];
    let of_width = |(metric, mask): (&str, u64)| perf(metric, metric, Event::raw(mask << 8 | 0xc7));
    match family {
        Family::Broadwell | Family::Skylake | Family::IceLake | Family::SapphireRapids => widths.map(of_width).into(),
        Family::Zen(mask) => vec![perf("PAPI_FP_OPS", "PAPI_FP_OPS", Event::raw(mask << 8 | 0x03))],
        Family::Haswell | Family::Other => vec![papi("PAPI_FP_OPS")],
    }
}

fn memory(family: Family) -> Vec<Wish> {
    let stalls = match family {
        // CYCLE_ACTIVITY.STALLS_LDM_PENDING, CYCLE_ACTIVITY.STALLS_MEM_ANY and EXE_ACTIVITY.BOUND_ON_LOADS.
        Family::Haswell | Family::Broadwell => Some(0x0600_06a3),
        Family::Skylake | Family::IceLake => Some(0x1400_14a3),
        Family::SapphireRapids => Some(0x0500_21a6),
        Family::Zen(_) | Family::Other => None,
    };
    let stalls = stalls.map(|code| perf("memory_stall_cycles", "memory stall cycles", Event::raw(code)));
    [perf("cache_misses", "cache-misses", Event::CACHE_MISSES)].into_iter().chain(stalls).collect()
}

fn stalls(family: Family) -> Event {
    match family {
        // RESOURCE_STALLS.ANY, and where that is gone CYCLE_ACTIVITY.STALLS_TOTAL.
        Family::Haswell | Family::Broadwell | Family::Skylake => Event::raw(0x01a2),
        Family::IceLake | Family::SapphireRapids => Event::raw(0x0400_04a3),
        Family::Zen(_) | Family::Other => Event::BACK_END_STALLS,
    }
}

fn expand(name: &str, family: Family) -> Vec<Wish> {
    let basic =
        [perf("PAPI_TOT_INS", "instructions", Event::INSTRUCTIONS), perf("PAPI_TOT_CYC", "cycles", Event::CYCLES)];
    let stalls = |event| vec![perf("PAPI_RES_STL", "stall cycles", event)];
    match (name.to_ascii_lowercase().as_str(), Event::named(name, DEVICES.as_ref())) {
        ("auto", _) => basic.into(),
        ("flops", _) => [basic.into(), flops(family)].concat(),
        ("memory", _) => [basic.into(), memory(family)].concat(),
        ("papi_tot_ins", _) | (_, Some(Event::INSTRUCTIONS)) => basic[..1].into(),
        ("papi_tot_cyc", _) | (_, Some(Event::CYCLES)) => basic[1..].into(),
        ("papi_res_stl", _) => stalls(self::stalls(family)),
        (_, Some(Event::BACK_END_STALLS)) => stalls(Event::BACK_END_STALLS),
        (_, Some(event)) => vec![perf(&metric_name(name), name, event)],
        (_, None) => vec![papi(name)],
    }
}

/// Each metric once, in the order of asking.
pub fn wishes(names: &[String], family: Family) -> Vec<Wish> {
    let mut wishes = Vec::<Wish>::new();
    for wish in names.iter().flat_map(|name| expand(name, family)) {
        if wishes.iter().all(|earlier| earlier.metric != wish.metric) {
            wishes.push(wish);
        }
    }
    wishes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn metrics(names: &[&str], family: Family) -> String {
        let names = Vec::from_iter(names.iter().map(|&name| name.to_owned()));
        Vec::from_iter(wishes(&names, family).into_iter().map(|wish| wish.metric)).join(" ")
    }

    #[test]
    fn every_spelling_gets_the_name_that_cube_expects_once() {
        let names = ["cpu-cycles", "auto", "PAPI_TOT_INS", "idle-cycles-backend", "page-faults", "perf::PAGE-FAULTS"];
        assert_eq!(
            metrics(&names, Family::Other),
            "PAPI_TOT_CYC PAPI_TOT_INS PAPI_RES_STL page_faults perf_PAGE_FAULTS"
        );
    }

    #[test]
    fn sets_take_what_the_processor_has() {
        assert_eq!(
            metrics(&["flops", "memory"], Family::IceLake),
            "PAPI_TOT_INS PAPI_TOT_CYC fp_scalar fp_vector_2 fp_vector_4 fp_vector_8 fp_vector_16 cache_misses memory_stall_cycles"
        );
        assert_eq!(
            metrics(&["flops", "memory"], Family::Zen(0x0f)),
            "PAPI_TOT_INS PAPI_TOT_CYC PAPI_FP_OPS cache_misses"
        );
        assert_eq!(flops(Family::Other)[0].way, Way::Papi("PAPI_FP_OPS".into()));
    }
}
