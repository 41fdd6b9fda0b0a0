//! Checks the names of metrics that the explorer's JavaScript spells out, since no compiler does.

use popmeter_metrics::{Metric, TimeClass};
use popmeter_pop::convention::counter;

const NAMES: &str = include_str!("../../../../explorer/data/metric-names.js");
const HELP: &str = include_str!("../../../../explorer/help/metrics.js");

/// Metrics of Score-P and Scalasca that the explorer has help for, but that popmeter neither measures nor derives.
const OTHER_TOOLS_METRICS: [&str; 5] =
    ["min_time", "max_time", "hits", "performance_impact", "waitstates_direct_vs_indirect"];
/// Events of perf and of PAPI that a user may ask for, besides those that popmeter counts by itself.
const OTHER_EVENTS: [&str; 5] = ["instructions", "cycles", "PAPI_DP_OPS", "PAPI_SP_OPS", "PAPI_VEC_DP"];

/// The string literals in a piece of JavaScript that has no escaped quotes.
fn strings(source: &str) -> impl Iterator<Item = &str> {
    source.split('"').skip(1).step_by(2)
}

/// Whether `name` fits `pattern`, in which `*` stands for any text.
fn fits(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    name.strip_prefix(start).is_some_and(|name| (0..=name.len()).any(|skipped| fits(rest, &name[skipped..])))
}

#[test]
fn each_name_that_the_explorer_selects_is_of_the_model() {
    let (metrics, time_class) = NAMES.split_once("export const USEFUL_CLASS").unwrap();
    assert!(strings(metrics).count() > 0);
    for name in strings(metrics) {
        assert!(Metric::from_name(name).is_some(), "no metric is named {name:?}");
    }
    assert_eq!(Vec::from_iter(strings(time_class)), [TimeClass::Useful.key()]);
}

#[test]
fn each_pattern_in_the_help_fits_a_known_metric_or_event() {
    let mut known = Metric::ALL.map(Metric::name).to_vec();
    known.extend([
        counter::INSTRUCTIONS,
        counter::CYCLES,
        counter::FLOPS,
        counter::MEMORY_STALLS,
        counter::CACHE_MISSES,
    ]);
    known.extend(counter::ARITHMETIC.map(|(name, _)| name));
    known.extend(OTHER_TOOLS_METRICS.into_iter().chain(OTHER_EVENTS));

    let lists: Vec<_> = HELP.split("names: [").skip(1).map(|rest| rest.split_once(']').unwrap().0).collect();
    assert_eq!(lists.len(), HELP.matches("hint: \"").count(), "each entry has names and a hint");
    assert!(!lists.is_empty());
    for pattern in lists.into_iter().flat_map(strings) {
        assert!(known.iter().any(|name| fits(pattern, name)), "no metric or event fits {pattern:?}");
    }
}
