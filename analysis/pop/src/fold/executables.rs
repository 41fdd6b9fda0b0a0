//! Finds out which ranks run which executable, in a job that was launched with several.

use std::collections::BTreeMap;
use std::io::{Read, Seek};

use popmeter_cube::Anchor;
use popmeter_metrics::Metric;

use crate::convention::attribute;
use crate::error::Error;
use crate::input::call_tree::is_program_code;
use crate::input::locations::is_cpu_thread;
use crate::input::profile::Profile;
use crate::numeric::reals;
use crate::rank_set::RankSet;

/// The seconds that one location has spent below one entry point, which is given as a cnode.
#[derive(Clone, Copy, Default)]
struct EntryTime {
    entry: Option<usize>,
    time: f64,
}

/// For each cnode, the *entry point* of the program that it belongs to: its root if the call tree has several, and else
/// its outermost function.
fn entries(anchor: &Anchor) -> Vec<Option<usize>> {
    let has_several_roots = anchor.cnodes.iter().filter(|cnode| cnode.parent.is_none()).count() > 1;
    let mut entries: Vec<Option<usize>> = Vec::with_capacity(anchor.cnodes.len());
    for (index, cnode) in anchor.cnodes.iter().enumerate() {
        let is_outermost = cnode.parent.is_none_or(|parent| anchor.cnodes[parent].parent.is_none());
        let is_entry = has_several_roots || (is_outermost && is_program_code(anchor, index));
        entries.push(cnode.parent.and_then(|parent| entries[parent]).or(is_entry.then_some(index)));
    }
    entries
}

/// The name for an executable that is known only by its entry point, as in `main in ocean.c`.
fn label(anchor: &Anchor, entry: Option<usize>) -> String {
    let region = anchor.region_of(entry.unwrap_or(0));
    match region.file.rsplit('/').next().filter(|file| !file.is_empty()) {
        Some(file) => format!("{} in {file}", region.name),
        None => region.name.clone(),
    }
}

impl<R: Read + Seek> Profile<R> {
    /// Each executable's name and ranks. They come from the profile's attributes if it has those. Otherwise ranks are
    /// grouped by the entry point below which their master spends most time.
    pub(super) fn executables(&self) -> Result<Vec<(String, RankSet)>, Error> {
        let anchor = self.anchor();
        let named = anchor.attributes.iter().filter_map(|(key, ranks)| {
            let damaged = |why| popmeter_cube::Error::Damaged(format!("attribute {key:?}: {why}"));
            let name = key.strip_prefix(attribute::EXECUTABLE)?.to_owned();
            Some(ranks.parse().map(|ranks| (name, ranks)).map_err(damaged))
        });
        let named: Vec<_> = named.collect::<Result<_, _>>()?;
        if !named.is_empty() {
            return Ok(named);
        }
        let entries = entries(anchor);
        let mut longest = vec![EntryTime::default(); anchor.locations.len()];
        // Rows come in pre-order, so those below one entry follow each other, and one running sum per location will do.
        let mut current = longest.clone();
        self.rows(self.known_metrics().index_of(Metric::Time).ok_or(Error::NoTime)?, |cnode, row| {
            let entry = entries[cnode];
            if entry.is_none() {
                return;
            }
            for ((longest, current), &time) in longest.iter_mut().zip(&mut current).zip(&*reals(row)) {
                *current = EntryTime { entry, time: if current.entry == entry { current.time + time } else { time } };
                if current.time > longest.time {
                    *longest = *current;
                }
            }
        })?;
        let mut ranks = BTreeMap::<_, Vec<u32>>::new();
        for (thread, EntryTime { entry, .. }) in anchor.locations.iter().zip(longest) {
            if thread.rank == 0 && is_cpu_thread(anchor, thread) {
                ranks.entry(entry).or_default().push(anchor.groups[thread.group].rank);
            }
        }
        Ok(ranks.into_iter().map(|(entry, ranks)| (label(anchor, entry), RankSet::from_iter(ranks))).collect())
    }
}
