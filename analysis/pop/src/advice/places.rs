//! Follows a loss down the call tree, to the deepest function of the program that holds most of it beyond noise.
//!
//! That function says nothing if it is `main`, or another that nearly the whole run is spent in. The finding then names
//! a few smaller parts, or one function with all of its call paths, if those hold most of the loss. Otherwise it says
//! that the loss is spread out.

use std::collections::BTreeMap;

use popmeter_metrics::{Paradigm, TimeClass};

use super::advisor::Advisor;
use super::attribution::noise;
use crate::convention::UNSAMPLED;
use crate::format::names::module_without_symbols;
use crate::input::call_tree::{common_inner_path, inclusive, paradigm_of, subtree_ends};
use crate::numeric::{max, ratio};
use crate::report::advice::{CallPathLoss, Finding};
use crate::sections::path_sums::PathQuantity;

/// "Most" of a loss. The tolerance is for rounding.
const MOST: f64 = 0.5 - 1e-12;
/// Beside the place that holds most, others are named if they hold this share.
const FURTHER_PLACE: f64 = 0.2;
/// The shares of a loss that smaller parts must hold, in the order in which they are tried.
const PARTS: [f64; 3] = [0.3, 0.2, 0.1];
const LISTED_PLACES: usize = 3;
/// A function that has this share of all time in the focus is as good as the whole program.
const WHOLE_PROGRAM: f64 = 0.9;

/// Where a loss lies. Each vector has a value for each cnode, with all that it calls.
pub(super) struct LossByPath {
    /// The seconds of the runtime that are lost.
    lost: Vec<f64>,
    /// The part of `lost` that sampling noise cannot explain.
    certain: Vec<f64>,
    /// The samples that `lost` rests on.
    samples: Vec<f64>,
    /// What all call paths lose together.
    total: f64,
}

/// The cnodes that a finding names as one place. Several are call paths of one function.
type Place = Vec<usize>;

impl Advisor<'_> {
    fn inclusive(&self, exclusive: impl Fn(usize) -> f64) -> Vec<f64> {
        inclusive(self.anchor, (0..self.anchor.cnodes.len()).map(exclusive))
    }

    /// A loss that is timed directly. `lost` gives a cnode's exclusive seconds of the runtime.
    pub(super) fn timed_loss(&self, lost: impl Fn(usize) -> f64) -> LossByPath {
        let exclusive = Vec::from_iter((0..self.anchor.cnodes.len()).map(|cnode| lost(cnode).max(0.0)));
        let lost = self.inclusive(|cnode| exclusive[cnode]);
        LossByPath { certain: lost.clone(), samples: vec![0.0; lost.len()], lost, total: exclusive.iter().sum() }
    }

    /// A loss in computation, which samples have divided among the functions.
    pub(super) fn sampled_loss(&self, lost: impl Fn(usize) -> f64) -> LossByPath {
        let samples_at = |cnode| if lost(cnode) > 0.0 { self.paths.at(PathQuantity::Samples, cnode) } else { 0.0 };
        self.loss_in_samples(&lost, samples_at)
    }

    /// The same for a loss that rests on only some of each cnode's samples.
    pub(super) fn loss_in_samples(&self, lost: impl Fn(usize) -> f64, samples_at: impl Fn(usize) -> f64) -> LossByPath {
        let timed = self.timed_loss(&lost);
        let samples = self.inclusive(&samples_at);
        let sampled = self.inclusive(|cnode| if samples_at(cnode) > 0.0 { lost(cnode) } else { 0.0 });
        // A call path with all of the samples has all of the loss, however few they are.
        let all = max(samples.iter().copied());
        let error =
            |at: usize| ratio(sampled[at] * (1.0 - samples[at] / all).sqrt(), samples[at].sqrt()).unwrap_or(0.0);
        LossByPath { certain: (0..samples.len()).map(|at| timed.lost[at] - error(at)).collect(), samples, ..timed }
    }

    /// An imbalance of `total` seconds: by how much the busiest rank in each call path exceeds the mean there. It counts
    /// only where that rank `is_busy` in the focus as a whole.
    pub(super) fn imbalance_by_path(&self, total: f64, is_busy: impl Fn(usize) -> bool) -> LossByPath {
        let subtrees = &self.paths.subtrees.by_cnode;
        let lost = Vec::from_iter(subtrees.iter().map(|at| if is_busy(at.busiest) { at.most - at.mean } else { 0.0 }));
        let samples = self.inclusive(|cnode| self.paths.at(PathQuantity::Samples, cnode));
        let all = self.paths.total(PathQuantity::Samples);
        let period = self.sampling_period().unwrap_or(0.0);
        let certain = |cnode: usize| {
            let sampled = (samples[cnode] * period).min(subtrees[cnode].most);
            // The total is exact, so what one function gets by chance, the others lack.
            let by_chance =
                noise(sampled * (1.0 - ratio(samples[cnode], all).unwrap_or(0.0)), period, self.ranks.len());
            if lost[cnode] > by_chance { lost[cnode] } else { 0.0 }
        };
        LossByPath { certain: (0..lost.len()).map(certain).collect(), lost, samples, total }
    }

    /// Whether a finding may end at this cnode: at the program's own code, or at a measured call or construct.
    fn can_be_named(&self, cnode: usize) -> bool {
        let region = self.anchor.region_of(cnode);
        let is_call = paradigm_of(region).is_some_and(|paradigm| paradigm.time_class() != TimeClass::Useful);
        is_call || (self.code.owner[cnode] == cnode && paradigm_of(region) != Some(Paradigm::Measurement))
    }

    /// The deepest cnodes that can be named and hold this share of the loss, the largest first.
    fn deepest_with(&self, loss: &LossByPath, share: f64) -> Vec<usize> {
        let mut has_deeper = vec![false; self.anchor.cnodes.len()];
        let mut found = Vec::new();
        for (cnode, definition) in self.anchor.cnodes.iter().enumerate().rev() {
            let holds = loss.certain[cnode] > 0.0 && loss.certain[cnode] >= share * loss.total;
            let is_found = holds && !has_deeper[cnode] && self.can_be_named(cnode);
            found.extend(is_found.then_some(cnode));
            if let Some(parent) = definition.parent {
                has_deeper[parent] |= has_deeper[cnode] || is_found;
            }
        }
        found.sort_by(|&a, &b| loss.lost[b].total_cmp(&loss.lost[a]).then(a.cmp(&b)));
        found
    }

    /// The call paths of the one function of the program that holds most of the loss in the least time, if any does.
    fn function_with_most(&self, loss: &LossByPath, time: &[f64]) -> Option<Place> {
        let ends = subtree_ends(self.anchor);
        let mut by_function = BTreeMap::<usize, Place>::new();
        for cnode in (0..ends.len()).filter(|&cnode| loss.certain[cnode] > 0.0 && self.code.owner[cnode] == cnode) {
            let paths = by_function.entry(self.anchor.cnodes[cnode].region).or_default();
            if self.can_be_named(cnode) && paths.last().is_none_or(|&outer| ends[outer] <= cnode) {
                paths.push(cnode);
            }
        }
        let sum = |values: &[f64], place: &Place| place.iter().map(|&cnode| values[cnode]).sum::<f64>();
        let candidates = by_function.into_values().filter(|place| {
            sum(&loss.certain, place) >= MOST * loss.total
                && sum(time, place) < WHOLE_PROGRAM * self.paths.total(PathQuantity::Time)
        });
        candidates.min_by(|a, b| sum(time, a).total_cmp(&sum(time, b)))
    }

    /// The places to name, and whether the loss is spread out. `time` is all inclusive time of each cnode.
    fn places(&self, loss: &LossByPath, time: &[f64]) -> (Vec<Place>, bool) {
        let singly = |cnodes: &[usize]| cnodes.iter().take(LISTED_PLACES).map(|&cnode| vec![cnode]).collect();
        let first = self.deepest_with(loss, MOST).first().copied();
        if let Some(first) = first {
            let cnodes = 0..self.anchor.cnodes.len();
            let is_callee = |&cnode: &usize| {
                self.can_be_named(cnode)
                    && self.anchor.cnodes[cnode].parent.is_some_and(|parent| self.code.owner[parent] == first)
            };
            let own = loss.lost[first] - cnodes.filter(is_callee).map(|callee| loss.lost[callee]).sum::<f64>();
            if time[first] < WHOLE_PROGRAM * self.paths.total(PathQuantity::Time) || own >= MOST * loss.total {
                let mut further = self.deepest_with(loss, FURTHER_PLACE);
                further.retain(|&other| !self.anchor.path(other).contains(&first));
                return (singly(&[&[first], &further[..]].concat()), false);
            }
        }
        let parts = PARTS.map(|share| self.deepest_with(loss, share));
        let holds_most = |parts: &&Vec<usize>| {
            let is_part = |&&cnode: &&usize| Some(cnode) != first;
            parts.iter().filter(is_part).take(LISTED_PLACES).map(|&at| loss.lost[at]).sum::<f64>() >= MOST * loss.total
        };
        match (parts.iter().find(holds_most), self.function_with_most(loss, time)) {
            (Some(parts), _) => (singly(parts), false),
            (None, Some(function)) => (vec![function], false),
            (None, None) => (singly(&parts[PARTS.len() - 1]), true),
        }
    }

    /// Names the places of `loss` in a finding, and limits its saving to their time. If the call paths lose more than the
    /// finding does, as delays that also cause other losses do, each gets its share of the finding's loss.
    pub(super) fn locate(&self, finding: &mut Finding, loss: &LossByPath) {
        self.locate_in(finding, loss, &self.inclusive(|cnode| self.paths.at(PathQuantity::Time, cnode)));
    }

    /// The same for a loss in kernels or transfers, whose time is that of the devices.
    pub(super) fn locate_on_devices(&self, finding: &mut Finding, lost: impl Fn(usize) -> f64) {
        let mean =
            |cnode: usize| self.devices.by_cnode[cnode].kernels.mean + self.devices.by_cnode[cnode].transfers.mean;
        let time = self.inclusive(|cnode| mean(cnode) * self.devices.busy.len() as f64);
        self.locate_in(finding, &self.timed_loss(lost), &time);
    }

    /// `time` is all inclusive time of each cnode.
    fn locate_in(&self, finding: &mut Finding, loss: &LossByPath, time: &[f64]) {
        if self.report.period.is_some() {
            return;
        }
        let whole = finding.loss.unwrap_or(0.0);
        let (places, is_spread) = self.places(loss, time);
        let sum = |values: &[f64], place: &Place| place.iter().map(|&cnode| values[cnode]).sum::<f64>();
        let named: f64 = places.iter().map(|place| sum(&loss.lost, place)).sum();
        let scale = ratio(whole, loss.total.max(named)).unwrap_or(1.0).min(1.0);
        let describe = |place: &Place| CallPathLoss {
            path: common_inner_path(self.anchor, place.iter().copied()),
            function: self.code.function_of(self.anchor, place[0]),
            merged: place.len(),
            time: (scale * sum(&loss.lost, place)).min(sum(time, place)),
            samples: Some(sum(&loss.samples, place) as u64).filter(|&samples| samples > 0),
            total_time: sum(time, place),
        };
        finding.call_paths = places.iter().map(describe).collect();
        let all = |of: fn(&CallPathLoss) -> f64| finding.call_paths.iter().map(of).sum::<f64>();
        finding.spread_out = is_spread || all(|place| place.time) < MOST * whole;
        if !finding.spread_out {
            finding.saving = Some(whole.min(all(|place| place.total_time)));
        }
        if let Some(hint) = places.first().and_then(|place| self.how_to_get_a_better_place(place[0], loss)) {
            finding.cure += &hint;
        }
    }

    /// A sentence, with a space before it, for a place that has no name, or whose loss no sample has located.
    fn how_to_get_a_better_place(&self, place: usize, loss: &LossByPath) -> Option<String> {
        if let Some(module) = module_without_symbols(&self.anchor.region_of(self.code.owner[place]).name) {
            return Some(format!(
                " {module} has no name for this function: install its debug symbols, or build it with -g and do not \
                 strip it."
            ));
        }
        let is_unsampled = |&cnode: &usize| {
            self.anchor.cnodes[cnode].parent == Some(place) && self.anchor.region_of(cnode).name == UNSAMPLED
        };
        let unsampled = (place..self.anchor.cnodes.len()).find(is_unsampled)?;
        (loss.lost[unsampled] >= MOST * loss.lost[place]).then(|| {
            " No sample shows which of its callees has this time, as when a thread sleeps or sampling is off. A marked \
             region (popmeter_region_begin) narrows it down."
                .to_owned()
        })
    }
}
