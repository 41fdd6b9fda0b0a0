//! Which metrics a result has, and where each comes from.
//!
//! Metrics match by their unique names. One that a profile lacks was not measured there, which is not the same as
//! zero. A metric comes from the same runs as its parent, so that it cannot exceed the parent.

use std::collections::{HashMap, HashSet};

use super::operation::AlgebraOperation;
use super::pre_order::pre_order;
use crate::model::{Anchor, MetricDefinition, Storage, ValueType};

/// How a metric depends on the others, which decides what becomes of it if only some operands have it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MetricCoupling {
    /// The metric must add up with the other times, so it comes from the same runs as they do, or not at all.
    Time,
    /// Like `Time`, but a profile that lacks the metric is known to have zero for it.
    TimeOrZero,
    /// The metric is independent, as a hardware counter is, and comes from those operands that have it.
    Free,
}

impl MetricCoupling {
    /// The default rule: a metric in seconds is a `Time`, and any other is `Free`.
    pub fn by_unit(metric: &MetricDefinition) -> Self {
        if metric.unit == "sec" { Self::Time } else { Self::Free }
    }
}

/// The operand from which a merger should take its times: the first of those that have the most time metrics.
pub fn richest_in_times(anchors: &[&Anchor], coupling: impl Fn(&MetricDefinition) -> MetricCoupling) -> usize {
    let is_time =
        |metric: &&MetricDefinition| metric.storage != Storage::Absent && coupling(metric) != MetricCoupling::Free;
    let times = |operand: &usize| anchors[*operand].metrics.iter().filter(is_time).count();
    (0..anchors.len()).rev().max_by_key(times).unwrap_or(0)
}

/// Where the values of one metric of the result come from.
#[derive(Clone)]
pub struct Recipe {
    /// Each operand that contributes, with the index that the metric has there.
    pub terms: Vec<(usize, usize)>,
    /// The divisor of a mean. It includes the operands that lack the metric because it is zero there.
    pub runs: usize,
}

/// The result's metrics, a recipe for each, and the names of the operands' metrics that are left out.
pub struct ChosenMetrics {
    pub metrics: Vec<MetricDefinition>,
    pub recipes: Vec<Recipe>,
    pub left_out: Vec<String>,
}

/// Every metric that has values in some operand, with those operands and its index in each. Its parent becomes the
/// nearest ancestor that has values too.
fn candidates(anchors: &[&Anchor]) -> Vec<(MetricDefinition, Vec<(usize, usize)>)> {
    let (mut all, mut by_name) = (Vec::<(MetricDefinition, Vec<(usize, usize)>)>::new(), HashMap::new());
    for (operand, anchor) in anchors.iter().enumerate() {
        let mut places: Vec<Option<usize>> = Vec::new();
        for (index, metric) in anchor.metrics.iter().enumerate() {
            let parent = metric.parent.and_then(|parent| places[parent]);
            if metric.storage == Storage::Absent {
                places.push(parent);
                continue;
            }
            let place = *by_name.entry(&metric.name).or_insert_with(|| {
                all.push((MetricDefinition { parent, storage: Storage::Exclusive, ..metric.clone() }, Vec::new()));
                all.len() - 1
            });
            let terms = &mut all[place].1;
            if terms.last().is_none_or(|&(last, _)| last != operand) {
                terms.push((operand, index));
            }
            places.push(Some(place));
        }
    }
    all
}

pub fn unite(
    operation: AlgebraOperation,
    anchors: &[&Anchor],
    coupling: &dyn Fn(&MetricDefinition) -> MetricCoupling,
) -> ChosenMetrics {
    let mut chosen: Vec<(MetricDefinition, Option<Recipe>)> = Vec::new();
    // For each metric, the operands that it should come from.
    let mut sources: Vec<Vec<usize>> = Vec::new();
    for (metric, mut terms) in candidates(anchors) {
        let (coupling, holders) = (coupling(&metric), terms.iter().map(|&(operand, _)| operand));
        let runs: Vec<_> = match (metric.parent, operation, coupling) {
            (Some(parent), ..) => sources[parent].clone(),
            (_, AlgebraOperation::Merge, MetricCoupling::Free) => holders.take(1).collect(),
            (_, AlgebraOperation::Merge, _) => vec![0],
            (_, AlgebraOperation::Mean, MetricCoupling::Free) => holders.collect(),
            _ => (0..anchors.len()).collect(),
        };
        terms.retain(|(operand, _)| runs.contains(operand));
        let may_be_zero =
            coupling == MetricCoupling::TimeOrZero && metric.parent.is_none_or(|parent| chosen[parent].1.is_some());
        let is_known = !terms.is_empty() && (terms.len() == runs.len() || may_be_zero);
        chosen.push((metric, is_known.then_some(Recipe { terms, runs: runs.len() })));
        sources.push(runs);
    }
    arrange(operation, anchors, chosen)
}

pub fn select(anchor: &Anchor, wanted: &dyn Fn(&MetricDefinition) -> bool) -> ChosenMetrics {
    let choose = |(metric, terms)| {
        let recipe = wanted(&metric).then_some(Recipe { terms, runs: 1 });
        (metric, recipe)
    };
    arrange(AlgebraOperation::Cut, &[anchor], candidates(&[anchor]).into_iter().map(choose).collect())
}

/// Keeps the metrics that have a recipe, sorts them into pre-order, and gives each the type of its values.
fn arrange(
    operation: AlgebraOperation,
    anchors: &[&Anchor],
    chosen: Vec<(MetricDefinition, Option<Recipe>)>,
) -> ChosenMetrics {
    let (mut kept, mut nearest) = (Vec::new(), Vec::<Option<usize>>::new());
    for (metric, recipe) in chosen {
        let parent = metric.parent.and_then(|parent| nearest[parent]);
        nearest.push(if recipe.is_some() { Some(kept.len()) } else { parent });
        kept.extend(recipe.map(|recipe| (MetricDefinition { parent, ..metric }, recipe)));
    }
    let (order, places) = pre_order(kept.iter().map(|(metric, _)| metric.parent));
    let define = |(metric, recipe): &(MetricDefinition, Recipe)| {
        let (operand, index) = recipe.terms[0];
        let source = &anchors[operand].metrics[index];
        let value_type = match source.value_type {
            extreme @ (ValueType::MinDouble | ValueType::MaxDouble) => extreme,
            ValueType::Unsigned(_) if recipe.runs == 1 && operation != AlgebraOperation::Diff => ValueType::COUNT,
            _ => ValueType::Double,
        };
        let parent = metric.parent.map(|parent| places[parent]);
        (MetricDefinition { parent, value_type, storage: Storage::Exclusive, ..source.clone() }, recipe.clone())
    };
    let (metrics, recipes): (Vec<_>, Vec<_>) = order.into_iter().map(|entry| define(&kept[entry])).unzip();
    let mut seen: HashSet<_> = metrics.iter().map(|metric| &metric.name).collect();
    let names = anchors.iter().flat_map(|anchor| &anchor.metrics).map(|metric| &metric.name);
    let left_out = names.filter(|&name| seen.insert(name)).cloned().collect();
    ChosenMetrics { metrics, recipes, left_out }
}
