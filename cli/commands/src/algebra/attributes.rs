//! The top-level attributes of a new profile: those of its inputs that stay true, and notes on how it was made.
//! `popmeter_pop::convention::attribute` says what each key means.

use std::collections::{BTreeMap, HashMap};

use popmeter_cube::algebra::{AlgebraOperation, AlgebraPlan, OPERATION_ATTRIBUTE, is_difference};
use popmeter_cube::{Anchor, storable};
use popmeter_metrics::Metric;
use popmeter_pop::convention::{FORMAT, SLICES_MEMBER, attribute, counter, is_own, setup};
use popmeter_pop::{IssuePattern, Report, Selection, rests_on_samples};

use super::inputs::InputProfiles;
use super::members::{ExtraMembers, is_whole_run, timed_inputs};
use crate::common::input::profile;

/// The attributes that the result of `plan` gets. `what` says what the result is, `remarks` are those on inputs that
/// did not fit each other, and `members` are the result's extra members.
pub fn carried(
    inputs: &InputProfiles,
    plan: &AlgebraPlan,
    what: &str,
    remarks: &[String],
    members: &ExtraMembers,
) -> BTreeMap<String, String> {
    let anchors = inputs.anchors();
    let timed = &anchors[timed_inputs(inputs, plan)];
    let mut attributes = shared_attributes(timed);
    attributes.entry("Creator".into()).or_insert(concat!("popmeter ", env!("CARGO_PKG_VERSION")).into());
    // The functions come from all inputs, and not only from those that have given the times.
    if anchors.iter().all(|anchor| anchor.attributes.contains_key(attribute::LIBRARIES)) {
        attributes.insert(attribute::LIBRARIES.into(), "true".into());
    }
    let mut notes = vec![format!("This is {what}.")];
    if is_difference(&plan.anchor) {
        // This marks the difference as popmeter's own, so that it is not remapped again when it is read.
        attributes.insert(attribute::FORMAT.into(), FORMAT.to_string());
    } else {
        let own =
            flags(&anchors, timed, plan).chain(numbers(timed, plan, members)).chain(from_input_reports(inputs, plan));
        attributes.extend(own.map(|(key, value)| (key.to_owned(), value)));
        // The nodes' meters have counted one whole run.
        if let ([only], true) = (timed, is_whole_run(plan)) {
            attributes
                .extend(only.attributes.get(attribute::NODES).map(|json| (attribute::NODES.into(), json.clone())));
        }
        notes.extend(consequences(&anchors, plan).map(str::to_owned));
        notes.extend(remarks.iter().cloned().chain(texts(inputs, plan, attribute::NOTE)));
        attributes.extend(numbered(attribute::WARNING, texts(inputs, plan, attribute::WARNING)));
    }
    attributes.extend(numbered(attribute::NOTE, notes));
    attributes
}

/// The attributes that are copied if all profiles have the same value: other tools' attributes, and those that say
/// how the run was set up and which ranks ran which executable.
fn shared_attributes(anchors: &[&Anchor]) -> BTreeMap<String, String> {
    let holds = |(key, value): &(&String, &String)| {
        (!key.starts_with("popmeter.") || key.starts_with(attribute::EXECUTABLE) || key.starts_with(setup::PREFIX))
            && *key != OPERATION_ATTRIBUTE
            && anchors.iter().all(|anchor| anchor.attributes.get(*key) == Some(value))
    };
    anchors[0].attributes.iter().filter(holds).map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// Whether some input lacks ranks or threads that another has.
fn lacks_locations(anchors: &[&Anchor], plan: &AlgebraPlan) -> bool {
    anchors.iter().any(|anchor| anchor.locations.len() < plan.anchor.locations.len())
}

/// The indices of the inputs that the result takes this metric from. `None` if the result lacks the metric.
fn inputs_of(plan: &AlgebraPlan, metric: &str) -> Option<Vec<usize>> {
    plan.anchor.metric(metric).map(|metric| plan.operands_of(metric).collect())
}

/// Whether a cut has dropped a part of a parallel region and kept the rest: an inner part if `keeps_inner`, and else an
/// outer one.
fn splits_a_region(anchor: &Anchor, plan: &AlgebraPlan, keeps_inner: bool) -> bool {
    let inside = popmeter_pop::inside_regions(anchor);
    let is_kept = |cnode: usize| plan.cnodes_of(0)[cnode].is_some();
    let differs =
        |cnode, parent: usize| inside[parent] && is_kept(cnode) == keeps_inner && is_kept(parent) != keeps_inner;
    anchor.cnodes.iter().enumerate().any(|(index, cnode)| cnode.parent.is_some_and(|parent| differs(index, parent)))
}

/// The attributes that warn the report of what the result cannot show. `anchors` are those of all inputs, and `timed`
/// those of the inputs that the times are from.
fn flags(
    anchors: &[&Anchor],
    timed: &[&Anchor],
    plan: &AlgebraPlan,
) -> impl Iterator<Item = (&'static str, String)> + use<> {
    let any = |anchors: &[&Anchor], key| anchors.iter().any(|anchor| anchor.attributes.contains_key(key));
    let [instructions, cycles] = [counter::INSTRUCTIONS, counter::CYCLES].map(|name| inputs_of(plan, name));
    // Samples place counts differently in each run, so a function has no IPC if these two come from different runs.
    let are_counted_apart = instructions.zip(cycles).is_some_and(|(instructions, cycles)| instructions != cycles);
    let is_partial = any(timed, attribute::PARTIAL) || !is_whole_run(plan);
    let is_exact = |(operand, anchor): (usize, &&Anchor)| {
        !rests_on_samples(anchor, &Vec::from_iter(plan.cnodes_of(operand).iter().map(Option::is_some)))
    };
    let [is_inside, has_part] = [true, false].map(|keeps_inner| splits_a_region(anchors[0], plan, keeps_inner));
    let places = plan.cnodes_of(0);
    let is_absorbed = |cnode: usize| {
        places[cnode].is_some() && anchors[0].cnodes[cnode].parent.is_some_and(|at| places[at] == places[cnode])
    };
    let flags = [
        (attribute::PRUNED, any(timed, attribute::PRUNED) || (0..places.len()).any(is_absorbed)),
        (attribute::CUT_INSIDE_REGION, any(timed, attribute::CUT_INSIDE_REGION) || is_inside),
        (attribute::CUT_PART_OF_REGION, any(timed, attribute::CUT_PART_OF_REGION) || has_part),
        (attribute::INCOMPLETE, any(timed, attribute::INCOMPLETE) || lacks_locations(anchors, plan)),
        (attribute::PARTIAL, is_partial),
        (attribute::UNMEASURED_GPU, any(timed, attribute::UNMEASURED_GPU)),
        (attribute::EXACT_CUT, is_partial && timed.iter().enumerate().all(is_exact)),
        (attribute::UNMEASURED_THREADS, any(timed, attribute::UNMEASURED_THREADS)),
        (attribute::LONGEST_UNKNOWN, any(timed, attribute::LONGEST_UNKNOWN) || is_inside || has_part),
        (attribute::COUNTS_BY_TIME, any(anchors, attribute::COUNTS_BY_TIME) || are_counted_apart),
    ];
    flags.into_iter().filter(|&(_, is_set)| is_set).map(|(key, _)| (key, "true".to_owned()))
}

/// The attributes that hold a number. Each is the mean over the runs, and is left out unless all have it.
fn numbers(timed: &[&Anchor], plan: &AlgebraPlan, members: &ExtraMembers) -> Vec<(&'static str, String)> {
    let mut keys =
        vec![attribute::FORMAT, attribute::NANOS_PER_CALL, attribute::REDUCTION_SECONDS, attribute::BUSIEST_OF_RUNS];
    if is_whole_run(plan) {
        keys.extend([attribute::SAMPLING_SECONDS, attribute::COUNTER_SECONDS, attribute::OWN_CODE_SECONDS]);
    }
    keys.extend([attribute::UNTIMED_CALLS, attribute::UNTIMED_SECONDS, attribute::UNTIMED_ERROR]);
    keys.push(attribute::SHARED_DEVICE_ERROR);
    if members.contains_key(SLICES_MEMBER) {
        keys.push(attribute::SLICE_NANOS);
    }
    let mean = |key| {
        let values = timed.iter().map(|anchor| anchor.attributes.get(key)?.parse::<f64>().ok());
        Some((key, (values.sum::<Option<f64>>()? / timed.len() as f64).to_string()))
    };
    keys.into_iter().filter_map(mean).collect()
}

/// Attributes that keep two facts from the reports on the inputs, which the result's own values may no longer show: the
/// worst wait for a core, and the time outside MPI of each run's busiest rank.
fn from_input_reports(inputs: &InputProfiles, plan: &AlgebraPlan) -> Vec<(&'static str, String)> {
    let timed = timed_inputs(inputs, plan);
    let anchors = &inputs.anchors()[timed.clone()];
    let paths = &inputs.paths[timed];
    let core_wait = Metric::CoreWait.name();
    let drops_waits = anchors[0].metric(core_wait).is_some() && plan.anchor.metric(core_wait).is_none();
    if paths.len() == 1 && !drops_waits {
        return Vec::from_iter(
            anchors[0].attributes.get(attribute::CROWDING).map(|text| (attribute::CROWDING, text.clone())),
        );
    }
    // Errors are ignored. A profile that is not of a run has no report, and damage shows when the values are copied.
    let report = |path: &std::path::PathBuf| profile::open(path).ok()?.report(&Selection::default()).ok();
    let reports: Vec<_> = paths.iter().map(report).collect();
    let findings = reports.iter().flatten().flat_map(|report| &report.advice.findings);
    let crowding = findings
        .filter(|finding| finding.pattern == IssuePattern::Interference)
        .filter_map(|finding| finding.ranks.first().zip(finding.value))
        .max_by(|(_, share), (_, other_share)| share.total_cmp(other_share))
        .map(|(rank, share)| (attribute::CROWDING, format!("{rank} {share}")));
    let busiest =
        |(anchor, report): (&&Anchor, &Option<Report>)| match anchor.attributes.get(attribute::BUSIEST_OF_RUNS) {
            Some(of_a_mean) => of_a_mean.parse::<f64>().ok(),
            None => report.as_ref().and_then(|report| Some(report.multiplicative.mpi_communication? * report.runtime)),
        };
    let busiest = anchors.iter().zip(&reports).map(busiest).sum::<Option<f64>>().filter(|_| paths.len() > 1);
    let busiest = busiest.map(|sum| (attribute::BUSIEST_OF_RUNS, (sum / paths.len() as f64).to_string()));
    crowding.into_iter().chain(busiest).collect()
}

/// Notes on what the operation means for the figures of the result.
fn consequences(anchors: &[&Anchor], plan: &AlgebraPlan) -> impl Iterator<Item = &'static str> + use<> {
    let of_time = inputs_of(plan, Metric::Time.name());
    let is_apart = |metric: usize| {
        let definition = &plan.anchor.metrics[metric];
        let is_counter =
            definition.description.starts_with(counter::DESCRIPTION) || definition.name.starts_with("PAPI_");
        is_counter && Some(plan.operands_of(metric).collect()) != of_time
    };
    let is_mean = plan.operation() == AlgebraOperation::Mean && anchors.len() > 1;
    let consequences = [
        (
            is_mean,
            "Its efficiencies are those of the mean times, in which imbalance that moves from run to run evens out.",
        ),
        (
            !is_whole_run(plan) && is_own(anchors[0]),
            "Computation is in it as far as samples, or the calls before and after it, place it there.",
        ),
        (lacks_locations(anchors, plan), "The runs had different ranks or threads, so there are no efficiencies."),
        (
            (0..plan.anchor.metrics.len()).any(is_apart),
            "Some counters are not from the same runs as the times, so rates and coverage hold only as far as the runs were alike.",
        ),
    ];
    consequences.into_iter().filter(|&(holds, _)| holds).map(|(_, text)| text)
}

/// The inputs' notes or warnings, whose keys begin with `start`. Each is given once, and says which input it is about
/// unless it holds for all.
fn texts(inputs: &InputProfiles, plan: &AlgebraPlan, start: &str) -> Vec<String> {
    let mut texts = Vec::new();
    // For each text, the paths of the inputs that have it.
    let mut holders = HashMap::<_, Vec<_>>::new();
    for (anchor, path) in inputs.anchors().into_iter().zip(&inputs.paths) {
        for (_, text) in anchor.attributes.iter().filter(|(key, _)| key.starts_with(start)) {
            if !holders.contains_key(text) {
                texts.push(text);
            }
            holders.entry(text).or_default().push(path);
        }
    }
    let all = inputs.paths.len();
    let introduce = |text: &String| match &holders[text][..] {
        _ if !is_whole_run(plan) => format!("Of the whole run: {text}"),
        paths if paths.len() >= all => text.clone(),
        [path] => format!("Of {path:?}: {text}"),
        paths => format!("Of {} of the {all} profiles: {text}", paths.len()),
    };
    texts.into_iter().map(introduce).collect()
}

/// Gives each text a key of `start` and a number, so that they stay in order.
fn numbered(start: &str, texts: Vec<String>) -> impl Iterator<Item = (String, String)> {
    texts.into_iter().enumerate().map(move |(index, text)| (format!("{start}{index:03}"), storable(&text)))
}
