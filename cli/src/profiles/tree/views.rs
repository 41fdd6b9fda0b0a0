//! The ways to lay out a profile's values, and to fold the small ones away.

use std::collections::HashMap;

use popmeter_cube::Anchor;

use super::amount::Amount;

#[derive(Clone)]
pub struct Entry {
    /// Its place in the whole view, which folding does not change. A pool of regions has none.
    pub id: Option<usize>,
    /// An earlier entry.
    pub parent: Option<usize>,
    pub depth: usize,
    pub name: String,
    /// Of code: its file, and the line of the call or of the region's start.
    pub source: Option<(String, Option<u32>)>,
    pub inclusive: Amount,
    pub exclusive: Amount,
    /// How many entries have gone into it.
    pub folded: usize,
}

impl Entry {
    fn new(id: usize, parent: Option<usize>, name: &str, own: Amount) -> Self {
        Self {
            id: Some(id),
            parent,
            depth: 0,
            name: name.to_owned(),
            source: None,
            inclusive: own,
            exclusive: own,
            folded: 0,
        }
    }

    pub fn value(&self, is_exclusive: bool) -> Amount {
        if is_exclusive { self.exclusive } else { self.inclusive }
    }
}

fn with_depths(mut entries: Vec<Entry>) -> Vec<Entry> {
    for index in 0..entries.len() {
        entries[index].depth = entries[index].parent.map_or(0, |parent| entries[parent].depth + 1);
    }
    entries
}

fn summed_up(mut entries: Vec<Entry>) -> Vec<Entry> {
    for index in (0..entries.len()).rev() {
        if let Some(parent) = entries[index].parent {
            entries[parent].inclusive = entries[parent].inclusive.plus(entries[index].inclusive);
        }
    }
    with_depths(entries)
}

/// Those that are `kept`, among which must be all their ancestors.
fn only(entries: Vec<Entry>, kept: &[bool]) -> Vec<Entry> {
    let (mut places, mut left) = (Vec::new(), Vec::new());
    for (entry, &is_kept) in entries.into_iter().zip(kept) {
        places.push(left.len());
        left.extend(is_kept.then(|| Entry { parent: entry.parent.map(|parent| places[parent]), ..entry }));
    }
    left
}

fn all_call_paths(anchor: &Anchor, own: &[Amount]) -> Vec<Entry> {
    let entry = |(id, cnode): (usize, &popmeter_cube::Cnode)| Entry {
        source: cnode.site.as_ref().map(|site| (site.file.clone(), Some(site.line))),
        ..Entry::new(id, cnode.parent, &anchor.region_of(id).name, own[id])
    };
    summed_up(anchor.cnodes.iter().enumerate().map(entry).collect())
}

/// Those that count, and the way to them.
pub fn call_paths(anchor: &Anchor, own: &[Amount], counts: &[bool]) -> Vec<Entry> {
    let mut kept = counts.to_vec();
    for (index, cnode) in anchor.cnodes.iter().enumerate().rev() {
        cnode.parent.inspect(|&parent| kept[parent] |= kept[index]);
    }
    only(all_call_paths(anchor, own), &kept)
}

/// A region that calls itself has the values below it once.
pub fn regions(anchor: &Anchor, own: &[Amount], counts: &[bool]) -> Vec<Entry> {
    let (mut entries, mut places) = (Vec::new(), HashMap::new());
    // The cnodes on the way to the present one with their entries, and how often each entry is among them.
    let (mut path, mut open) = (Vec::<(usize, usize)>::new(), Vec::new());
    for (cnode, called) in all_call_paths(anchor, own).into_iter().enumerate().filter(|&(cnode, _)| counts[cnode]) {
        while let Some((_, entry)) = path.pop_if(|(above, _)| Some(*above) != called.parent) {
            open[entry] -= 1;
        }
        let region = anchor.region_of(cnode);
        let place = *places.entry([&region.name, &region.mangled_name, &region.file]).or_insert_with(|| {
            let source = (!region.file.is_empty()).then(|| (region.file.clone(), region.line));
            entries.push(Entry { source, ..Entry::new(entries.len(), None, &region.name, called.exclusive.to_zero()) });
            open.push(0usize);
            entries.len() - 1
        });
        entries[place].exclusive = entries[place].exclusive.plus(called.exclusive);
        if open[place] == 0 {
            entries[place].inclusive = entries[place].inclusive.plus(called.inclusive);
        }
        open[place] += 1;
        path.push((cnode, place));
    }
    entries
}

pub fn system(anchor: &Anchor, own: &[Amount]) -> Vec<Entry> {
    let (mut groups, mut locations) = (vec![Vec::new(); anchor.system.len()], vec![Vec::new(); anchor.groups.len()]);
    anchor.groups.iter().enumerate().for_each(|(index, group)| groups[group.node].push(index));
    anchor.locations.iter().enumerate().for_each(|(index, location)| locations[location.group].push(index));
    let (mut entries, mut nodes) = (Vec::new(), Vec::new());
    let mut add = |parent, name: &str, own| {
        entries.push(Entry::new(entries.len(), parent, name, own));
        Some(entries.len() - 1)
    };
    for (node, groups) in anchor.system.iter().zip(groups) {
        let host = add(node.parent.and_then(|parent| nodes[parent]), &node.name, own[0].to_zero());
        nodes.push(host);
        for group in groups {
            let process = add(host, &anchor.groups[group].name, own[0].to_zero());
            for &location in &locations[group] {
                add(process, &anchor.locations[location].name, own[location]);
            }
        }
    }
    summed_up(entries)
}

/// A metric's total includes those of its children.
pub fn metrics(anchor: &Anchor, totals: &[Amount]) -> Vec<Entry> {
    let mut entries: Vec<Entry> = Vec::new();
    for (id, (metric, &total)) in anchor.metrics.iter().zip(totals).enumerate() {
        entries.push(Entry::new(id, metric.parent, &metric.name, total));
        metric.parent.inspect(|&parent| entries[parent].exclusive = entries[parent].exclusive.less(total));
    }
    with_depths(entries)
}

/// Each entry that `goes` gives all its values to its parent.
pub fn fold(mut entries: Vec<Entry>, goes: impl Fn(&Entry) -> bool) -> Vec<Entry> {
    // By entry, itself or the ancestor that has taken it.
    let mut holders = Vec::with_capacity(entries.len());
    for index in 0..entries.len() {
        let Entry { parent, inclusive, .. } = entries[index];
        let taker = parent.filter(|&parent| holders[parent] != parent || goes(&entries[index]));
        let holder = taker.map_or(index, |parent| holders[parent]);
        holders.push(holder);
        entries[holder].folded += usize::from(holder != index);
        if parent == Some(holder) {
            entries[holder].exclusive = entries[holder].exclusive.plus(inclusive);
        }
    }
    only(entries, &Vec::from_iter(holders.into_iter().enumerate().map(|(index, holder)| index == holder)))
}

/// Sorts a list by `value`, and puts the small entries into one at its end. That has their exclusive values.
pub fn pool(entries: Vec<Entry>, value: impl Fn(&Entry) -> Amount, is_small: impl Fn(Amount) -> bool) -> Vec<Entry> {
    let (small, mut large): (Vec<_>, Vec<_>) = entries.into_iter().partition(|entry| is_small(value(entry)));
    large.sort_by(|a, b| value(b).value().abs().total_cmp(&value(a).value().abs()));
    let rest = small.iter().map(|entry| entry.exclusive).reduce(Amount::plus);
    large.extend(rest.map(|rest| Entry {
        id: None,
        folded: small.len(),
        ..Entry::new(0, None, "[other regions]", rest)
    }));
    large
}
