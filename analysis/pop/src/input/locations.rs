//! The kinds of a profile's locations, and the choice of those that a report covers. Each location is one column of a
//! row.

use std::borrow::Cow;

use popmeter_cube::{Anchor, Location, Row};
use popmeter_metrics::LocationKind;

/// The kind of a location of the profile. `None` for one that is neither a CPU thread nor on an accelerator, such as
/// those in which Score-P keeps the values of a metric.
pub fn location_kind(anchor: &Anchor, location: &Location) -> Option<LocationKind> {
    let (kind, group_kind) = (location.kind.trim(), anchor.groups[location.group].kind.trim());
    if kind == "thread" && group_kind == "process" {
        Some(LocationKind::of_thread(&location.name, location.rank == 0))
    } else if kind == "gpu" || kind.starts_with("accelerator") || group_kind == "accelerator" {
        Some(LocationKind::Device)
    } else {
        None
    }
}

pub(crate) fn is_cpu_thread(anchor: &Anchor, location: &Location) -> bool {
    match location_kind(anchor, location) {
        Some(LocationKind::Master | LocationKind::Worker | LocationKind::Pool | LocationKind::Helper) => true,
        Some(LocationKind::Device) | None => false,
    }
}

pub fn is_accelerator(anchor: &Anchor, location: &Location) -> bool {
    location_kind(anchor, location) == Some(LocationKind::Device)
}

/// Whether the location is a master thread, an OpenMP worker or a thread of a pool, whose times make up the efficiencies.
pub(crate) fn counts_in_efficiencies(anchor: &Anchor, location: &Location) -> bool {
    location_kind(anchor, location).is_some_and(LocationKind::counts_in_efficiencies)
}

/// The CPU threads that a report covers, helper threads included, in the order that the sums of a [`crate::Fold`] need:
/// process by process, and with each master first.
pub(crate) struct CoveredThreads {
    /// The column of each of these threads in the profile. `None` if they are all of its columns in order, so that rows
    /// need no copying.
    columns: Option<Vec<usize>>,
}

impl CoveredThreads {
    /// Selects the CPU threads of the ranks for which `wanted` holds.
    pub fn new(anchor: &Anchor, wanted: impl Fn(u32) -> bool) -> Self {
        let is_taken = |thread: &Location| is_cpu_thread(anchor, thread) && wanted(anchor.groups[thread.group].rank);
        let mut columns: Vec<_> = (0..anchor.locations.len()).filter(|&at| is_taken(&anchor.locations[at])).collect();
        columns.sort_by_key(|&column| (anchor.locations[column].group, anchor.locations[column].rank));
        let is_all = columns.iter().copied().eq(0..anchor.locations.len());
        Self { columns: (!is_all).then_some(columns) }
    }

    /// The profile's definitions, reduced to these threads and their processes.
    pub fn anchor<'a>(&self, anchor: &'a Anchor) -> Cow<'a, Anchor> {
        let Some(columns) = &self.columns else { return Cow::Borrowed(anchor) };
        let mut groups = Vec::new();
        let mut locations = Vec::new();
        for process in columns.chunk_by(|&a, &b| anchor.locations[a].group == anchor.locations[b].group) {
            let thread = |&column: &usize| Location { group: groups.len(), ..anchor.locations[column].clone() };
            locations.extend(process.iter().map(thread));
            groups.push(anchor.groups[anchor.locations[process[0]].group].clone());
        }
        Cow::Owned(Anchor { groups, locations, topologies: Vec::new(), ..anchor.clone() })
    }

    /// Given a value for each location of the profile, the values of the covered threads.
    pub fn pick<'v, T: Clone>(&self, values: &'v [T]) -> Cow<'v, [T]> {
        match &self.columns {
            None => Cow::Borrowed(values),
            Some(columns) => columns.iter().map(|&column| values[column].clone()).collect(),
        }
    }

    /// A row of the profile, reduced to the covered threads.
    pub fn row<'r>(&self, row: &'r Row) -> Cow<'r, Row> {
        match row {
            _ if self.columns.is_none() => Cow::Borrowed(row),
            Row::Real(values) => Cow::Owned(Row::Real(self.pick(values).into_owned())),
            Row::Count(counts) => Cow::Owned(Row::Count(self.pick(counts).into_owned())),
        }
    }
}
