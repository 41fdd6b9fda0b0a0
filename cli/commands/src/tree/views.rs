//! The views of `popmeter tree`, each of which arranges a profile's values as a list of lines in pre-order, and the two
//! ways to fold small lines away.
//!
//! In the views, `own` holds the exclusive value of each cnode or location, and `counts` says for each cnode whether it
//! lies in the focus.

use std::collections::HashMap;

use popmeter_cube::Anchor;

use super::metric_sum::{MetricSum, MetricSums};

/// One line of a view: a call path, a region, a part of the system or a metric.
#[derive(Clone)]
pub struct TreeLine {
    /// The line's index in the whole view, which folding does not change. The line `[other regions]` has none.
    pub id: Option<usize>,
    /// The index of the parent in the present list, where it comes earlier.
    pub parent: Option<usize>,
    pub depth: usize,
    pub name: String,
    /// For a call path, the file and the line of the call. For a region, those of its start.
    pub source: Option<(String, Option<u32>)>,
    pub inclusive: MetricSums,
    pub exclusive: MetricSums,
    /// How many lines have been folded into this one.
    pub folded: usize,
}

impl TreeLine {
    fn new(id: usize, parent: Option<usize>, name: &str, own: MetricSums) -> Self {
        Self {
            id: Some(id),
            parent,
            depth: 0,
            name: name.to_owned(),
            source: None,
            inclusive: own.clone(),
            exclusive: own,
            folded: 0,
        }
    }

    pub fn sums(&self, is_exclusive: bool) -> &MetricSums {
        if is_exclusive { &self.exclusive } else { &self.inclusive }
    }
}

fn with_depths(mut lines: Vec<TreeLine>) -> Vec<TreeLine> {
    for index in 0..lines.len() {
        lines[index].depth = lines[index].parent.map_or(0, |parent| lines[parent].depth + 1);
    }
    lines
}

/// Adds each line's value to the inclusive values of its ancestors, and sets the depths.
fn summed_up(mut lines: Vec<TreeLine>) -> Vec<TreeLine> {
    for index in (0..lines.len()).rev() {
        if let Some(parent) = lines[index].parent {
            lines[parent].inclusive = lines[parent].inclusive.plus(&lines[index].inclusive);
        }
    }
    with_depths(lines)
}

/// The lines that are `kept`, with their parents renumbered. All ancestors of a kept line must be kept too.
fn only(lines: Vec<TreeLine>, kept: &[bool]) -> Vec<TreeLine> {
    let mut new_indices = Vec::new();
    let mut remaining = Vec::new();
    for (line, &is_kept) in lines.into_iter().zip(kept) {
        new_indices.push(remaining.len());
        if is_kept {
            remaining.push(TreeLine { parent: line.parent.map(|parent| new_indices[parent]), ..line });
        }
    }
    remaining
}

/// Drops each line for which `is_dropped` holds, with all below it. Their values go nowhere.
pub fn without(lines: Vec<TreeLine>, is_dropped: impl Fn(&TreeLine) -> bool) -> Vec<TreeLine> {
    let mut kept: Vec<bool> = Vec::new();
    for line in &lines {
        kept.push(!is_dropped(line) && line.parent.is_none_or(|parent| kept[parent]));
    }
    only(lines, &kept)
}

fn all_call_paths(anchor: &Anchor, own: &[MetricSums]) -> Vec<TreeLine> {
    let line = |(id, cnode): (usize, &popmeter_cube::Cnode)| TreeLine {
        source: cnode.site.as_ref().map(|site| (site.file.clone(), Some(site.line))),
        ..TreeLine::new(id, cnode.parent, &anchor.region_of(id).name, own[id].clone())
    };
    summed_up(anchor.cnodes.iter().enumerate().map(line).collect())
}

/// The call tree: the cnodes in the focus, and their ancestors.
pub fn call_paths(anchor: &Anchor, own: &[MetricSums], counts: &[bool]) -> Vec<TreeLine> {
    let mut kept = counts.to_vec();
    for (index, cnode) in anchor.cnodes.iter().enumerate().rev() {
        if let Some(parent) = cnode.parent {
            kept[parent] |= kept[index];
        }
    }
    only(all_call_paths(anchor, own), &kept)
}

/// The flat list: each region with its values from all call paths. For a recursive region, only the outermost call adds
/// to the inclusive value, so that nothing counts twice.
pub fn regions(anchor: &Anchor, own: &[MetricSums], counts: &[bool]) -> Vec<TreeLine> {
    let mut lines = Vec::new();
    let mut places = HashMap::new();
    // The cnodes from the root to the present one, each with the index of its region's line.
    let mut path = Vec::<(usize, usize)>::new();
    // For each line, how often its region is on `path`.
    let mut open = Vec::new();
    for (cnode, called) in all_call_paths(anchor, own).into_iter().enumerate().filter(|&(cnode, _)| counts[cnode]) {
        while let Some((_, line)) = path.pop_if(|(above, _)| Some(*above) != called.parent) {
            open[line] -= 1;
        }
        let region = anchor.region_of(cnode);
        let place = *places.entry([&region.name, &region.mangled_name, &region.file]).or_insert_with(|| {
            let source = (!region.file.is_empty()).then(|| (region.file.clone(), region.line));
            lines.push(TreeLine {
                source,
                ..TreeLine::new(lines.len(), None, &region.name, called.exclusive.to_zero())
            });
            open.push(0usize);
            lines.len() - 1
        });
        lines[place].exclusive = lines[place].exclusive.plus(&called.exclusive);
        if open[place] == 0 {
            lines[place].inclusive = lines[place].inclusive.plus(&called.inclusive);
        }
        open[place] += 1;
        path.push((cnode, place));
    }
    lines
}

/// The system tree: machines and hosts, their processes, and the threads of those.
pub fn system(anchor: &Anchor, own: &[MetricSums]) -> Vec<TreeLine> {
    let mut groups = vec![Vec::new(); anchor.system.len()];
    let mut locations = vec![Vec::new(); anchor.groups.len()];
    for (index, group) in anchor.groups.iter().enumerate() {
        groups[group.node].push(index);
    }
    for (index, location) in anchor.locations.iter().enumerate() {
        locations[location.group].push(index);
    }
    let mut lines = Vec::new();
    let mut nodes = Vec::new();
    let mut add = |parent, name: &str, own| {
        lines.push(TreeLine::new(lines.len(), parent, name, own));
        Some(lines.len() - 1)
    };
    for (node, groups) in anchor.system.iter().zip(groups) {
        let host = add(node.parent.and_then(|parent| nodes[parent]), &node.name, own[0].to_zero());
        nodes.push(host);
        for group in groups {
            let process = add(host, &anchor.groups[group].name, own[0].to_zero());
            for &location in &locations[group] {
                add(process, &anchor.locations[location].name, own[location].clone());
            }
        }
    }
    summed_up(lines)
}

/// The metric tree. Each of the `totals` includes the metric's children, so exclusive values come by subtraction.
pub fn metrics(anchor: &Anchor, totals: &[MetricSum]) -> Vec<TreeLine> {
    let mut lines: Vec<TreeLine> = Vec::new();
    for (id, (metric, &total)) in anchor.metrics.iter().zip(totals).enumerate() {
        lines.push(TreeLine::new(id, metric.parent, &metric.name, MetricSums(vec![total])));
        if let Some(parent) = metric.parent {
            lines[parent].exclusive.0[0] = lines[parent].exclusive.0[0].less(total);
        }
    }
    with_depths(lines)
}

/// Removes each line for which `is_folded` holds, with all below it, and adds its inclusive value to the exclusive
/// value of its parent. Roots always stay.
pub fn fold(mut lines: Vec<TreeLine>, is_folded: impl Fn(&TreeLine) -> bool) -> Vec<TreeLine> {
    // For each line, its own index if it stays, or else that of the ancestor that it is folded into.
    let mut holders = Vec::with_capacity(lines.len());
    for index in 0..lines.len() {
        let parent = lines[index].parent;
        let taker = parent.filter(|&parent| holders[parent] != parent || is_folded(&lines[index]));
        let holder = taker.map_or(index, |parent| holders[parent]);
        holders.push(holder);
        lines[holder].folded += usize::from(holder != index);
        if parent == Some(holder) {
            lines[holder].exclusive = lines[holder].exclusive.plus(&lines[index].inclusive);
        }
    }
    only(lines, &Vec::from_iter(holders.into_iter().enumerate().map(|(index, holder)| index == holder)))
}

/// Sorts the flat list by `size`, and replaces the small regions by one last line, `[other regions]`, which has the
/// sum of their exclusive values.
pub fn group_small_regions(
    lines: Vec<TreeLine>,
    size: impl Fn(&TreeLine) -> f64,
    is_small: impl Fn(&TreeLine) -> bool,
) -> Vec<TreeLine> {
    let (small, mut large): (Vec<_>, Vec<_>) = lines.into_iter().partition(is_small);
    large.sort_by(|a, b| size(b).total_cmp(&size(a)));
    if let Some(rest) = small.iter().map(|line| line.exclusive.clone()).reduce(|sum, own| sum.plus(&own)) {
        large.push(TreeLine { id: None, folded: small.len(), ..TreeLine::new(0, None, "[other regions]", rest) });
    }
    large
}
