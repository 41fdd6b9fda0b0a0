//! Which ranks run which executable.

use std::collections::BTreeMap;
use std::io::{Read, Seek};

use popmeter_cube::Anchor;
use serde::Serialize;

use crate::by_call_path::is_code;
use crate::convention::attribute;
use crate::sums::reals;
use crate::{Efficiencies, Error, Profile, Ranks};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Executable {
    pub name: String,
    pub ranks: Ranks,
    #[serde(flatten)]
    pub efficiencies: Efficiencies,
}

/// For each cnode, where its program starts: at its root if there are several, else at its outermost function.
fn entries(anchor: &Anchor) -> Vec<Option<usize>> {
    let has_several_roots = anchor.cnodes.iter().filter(|cnode| cnode.parent.is_none()).count() > 1;
    let mut entries: Vec<Option<usize>> = Vec::with_capacity(anchor.cnodes.len());
    for (index, cnode) in anchor.cnodes.iter().enumerate() {
        let is_outermost = cnode.parent.is_none_or(|parent| anchor.cnodes[parent].parent.is_none());
        let is_entry = has_several_roots || (is_outermost && is_code(anchor, index));
        entries.push(cnode.parent.and_then(|parent| entries[parent]).or(is_entry.then_some(index)));
    }
    entries
}

fn label(anchor: &Anchor, entry: Option<usize>) -> String {
    let region = anchor.region_of(entry.unwrap_or(0));
    match region.file.rsplit('/').next().filter(|file| !file.is_empty()) {
        Some(file) => format!("{} in {file}", region.name),
        None => region.name.clone(),
    }
}

impl<R: Read + Seek> Profile<R> {
    /// By their names if the profile has those, else by the entry below which each rank spends most time.
    pub(crate) fn executables(&self) -> Result<Vec<(String, Ranks)>, Error> {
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
        // By location: the entry with most time so far, and the one that rows are of now. An entry's rows are together.
        let mut times = vec![[(0.0, None); 2]; anchor.locations.len()];
        let entries = entries(anchor);
        self.rows(anchor.metric("time").ok_or(Error::NoTime)?, |cnode, row| {
            let entry = entries[cnode];
            for ([most, current], time) in times.iter_mut().zip(&*reals(row)).filter(|_| entry.is_some()) {
                *current = (if current.1 == entry { current.0 + time } else { *time }, entry);
                *most = if current.0 > most.0 { *current } else { *most };
            }
        })?;
        let mut ranks = BTreeMap::<_, Vec<u32>>::new();
        for (thread, [(_, entry), _]) in anchor.locations.iter().zip(times) {
            if thread.rank == 0 && crate::threads::is_cpu_thread(anchor, thread) {
                ranks.entry(entry).or_default().push(anchor.groups[thread.group].rank);
            }
        }
        Ok(ranks.into_iter().map(|(entry, ranks)| (label(anchor, entry), Ranks::from_iter(ranks))).collect())
    }
}
