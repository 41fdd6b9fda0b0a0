//! The lines above the text of `popmeter tree`, which say what its values are, and how they were combined.

use popmeter_cube::ValueType;
use popmeter_cube::algebra::is_difference;
use popmeter_pop::convention::attribute;
use popmeter_pop::is_accelerator;
use popmeter_pop::units::count;

use super::arguments::TreeView;
use super::quantity::Quantity;
use super::table::TreeTable;

pub const MISSING: &str = "n/a";

/// The program, the focus, and the metric with its value over all lines.
pub fn title(table: &TreeTable<'_>, view: &TreeView) -> String {
    let mut of =
        format!("{}, {}", table.anchor.region_of(0).name, count(table.anchor.locations.len() as u64, "location"));
    if !view.focus.is_empty() {
        of += &format!(", in {}", view.focus.join(", "));
    }
    match &table.quantity {
        Some(Quantity::Stored(metric)) => {
            let metric = &table.anchor.metrics[*metric];
            format!("{of}: {} ({}), {} in all", metric.title, metric.name, table.total.0[0].rounded(&metric.unit))
        }
        Some(Quantity::Derived(derived)) => {
            let value = table.value(&table.total).map_or(MISSING.into(), |value| derived.unit.rounded(value));
            format!("{of}: {}, {value} overall", derived.text)
        }
        None => of,
    }
}

/// Sentences on how the values of the threads, and of the runs behind the profile, were combined.
pub fn aggregation(table: &TreeTable<'_>, view: &TreeView) -> String {
    let anchor = table.anchor;
    let has_devices = anchor.locations.iter().any(|location| is_accelerator(anchor, location));
    let locations = if has_devices { "threads and devices" } else { "threads" };
    let threads = if view.system { format!("the {locations} of each line") } else { format!("all {locations}") };
    let metrics = table.quantity.as_ref().map_or_else(|| (0..anchor.metrics.len()).collect(), Quantity::metrics);
    let types: Vec<_> = metrics.iter().map(|&metric| anchor.metrics[metric].value_type).collect();
    let extremes = if types.iter().all(|kind| kind.is_additive()) { "" } else { ", except for minima and maxima" };
    let mut text = match (&table.quantity, &types[..]) {
        (Some(Quantity::Derived(_)), _) => format!("The formula is applied to sums over {threads}{extremes}."),
        (_, [ValueType::MinDouble]) => format!("Values are minima over {threads}."),
        (_, [ValueType::MaxDouble]) => format!("Values are maxima over {threads}."),
        _ => format!("Values are sums over {threads}{extremes}."),
    };
    if is_difference(anchor) {
        text += " Each metric is one run's less another's.";
    } else if anchor.attributes.contains_key(attribute::BUSIEST_OF_RUNS) {
        text += " Each sum is a mean over several runs.";
    }
    text
}
