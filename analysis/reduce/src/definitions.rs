//! All that describes a profile but its values, and how the ranks' descriptions become one.

use std::collections::{BTreeMap, BTreeSet};

use popmeter_metrics::LocationKind;
use popmeter_transport::{Failure, Outcome, Transport, Tree};
use serde::{Deserialize, Serialize};

use crate::calltree::{CallTree, PathId};
use crate::placement::{Entry, MarkedCalls, Placed, Terms};
use crate::replaying::Replayed;
use crate::stream::Cell;
use crate::system::Rank;
use crate::whereabouts::Whereabouts;
use crate::{Ending, Process, machine, metrics};

#[derive(Serialize, Deserialize)]
pub struct Definitions {
    pub tree: CallTree,
    pub ranks: Vec<Rank>,
    /// The ranks that have no measurement.
    pub missing: Vec<Failure>,
    /// With the number of ranks that made each.
    pub notes: BTreeMap<String, u32>,
    pub warnings: BTreeMap<String, u32>,
    pub terms: Terms,
    /// Whether some rank has not read its counters at samples.
    pub has_counts_by_time: bool,
    /// Whether any rank has measured POSIX and stdio calls, and whether all have.
    pub has_io: [bool; 2],
    pub muted: BTreeSet<String>,
    /// How ranks have ended early: their number, and the first of them.
    pub endings: BTreeMap<Ending, (u32, u32)>,
    pub whereabouts: Whereabouts,
    pub is_sampled: bool,
    pub sampling_nanos: u64,
    pub has_usage: bool,
    pub has_unsampled_threads: bool,
    pub repaired_regions: u64,
    pub marked: MarkedCalls,
    pub has_openmp: bool,
    pub longest_unknown: bool,
    /// Why some rank's OpenMP threads were not measured.
    pub unmeasured_threads: Option<String>,
    pub folded_recursion: bool,
    pub checked_paths: Option<u64>,
    pub wrong_paths: u64,
    pub abandoned_calls: u64,
    /// The least over ranks: a higher figure is an interrupted measurement.
    pub nanos_per_call: Option<u64>,
    pub replayed: Option<Replayed>,
}

impl Definitions {
    pub fn of_rank(
        rank: u32,
        process: &Process,
        terms: Terms,
        notes: &[String],
        placed: Result<&Placed, String>,
    ) -> (Self, Vec<Entry>) {
        let measurement = process.measurement.as_ref().ok().filter(|_| placed.is_ok());
        let recording = measurement.map(|own| &own.recording);
        let doubts = measurement.map(|own| own.recording.quality).unwrap_or_default();
        let describe = |own: &crate::Measurement| {
            let [workers, helpers] = [LocationKind::Worker, LocationKind::Helper].map(|role| own.recording.count(role));
            Rank {
                rank,
                host: process.host.clone(),
                program: process.program.clone(),
                workers,
                helpers,
                grids: own.grids.clone(),
            }
        };
        let mut own = Self {
            tree: CallTree::new(&process.program),
            ranks: measurement.map(describe).into_iter().collect(),
            missing: Vec::new(),
            notes: notes.iter().map(|note| (note.clone(), 1)).collect(),
            warnings: recording.into_iter().flat_map(machine::warnings).map(|warning| (warning, 1)).collect(),
            terms,
            has_counts_by_time: recording.is_some_and(|recording| !recording.has_counts_at_samples),
            has_io: measurement.map_or([false, true], |own| [own.has_io; 2]),
            muted: BTreeSet::new(),
            endings: measurement.and_then(|own| Some((own.ending?, (1, rank)))).into_iter().collect(),
            whereabouts: Whereabouts::default(),
            is_sampled: recording.is_some_and(|recording| recording.sample_period.is_some()),
            sampling_nanos: recording.map_or(0, |recording| recording.sampling_nanos),
            has_usage: recording.is_none_or(machine::is_known),
            has_unsampled_threads: doubts.has_unsampled_threads,
            repaired_regions: doubts.repaired_regions,
            marked: MarkedCalls::default(),
            has_openmp: false,
            longest_unknown: doubts.longest_unknown,
            unmeasured_threads: measurement.and_then(|own| own.unmeasured_threads.clone()),
            folded_recursion: doubts.folded_recursion,
            checked_paths: doubts.checked_paths,
            wrong_paths: doubts.wrong_paths,
            abandoned_calls: doubts.abandoned_calls,
            nanos_per_call: measurement.and_then(|own| own.nanos_per_call),
            replayed: None,
        };
        let mut entries = Vec::new();
        match placed {
            Ok(placed) => {
                let places = own.tree.merge(&placed.tree);
                entries.extend(placed.entries.iter().map(|&e| Entry { path: places[e.path as usize], ..e }));
                own.marked = placed.marked;
                own.muted = placed.muted.clone();
                own.whereabouts = placed.whereabouts.clone();
                own.replayed = placed.replayed.clone();
                own.replayed.iter_mut().for_each(|replayed| replayed.move_paths(&places));
                own.has_openmp = entries.iter().any(|entry| metrics::is_openmp(metrics::definition(entry.metric)));
            }
            Err(reason) => own.missing.push(Failure { rank, reason }),
        }
        (own, entries)
    }

    /// Returns where each call path of `other` is now.
    fn merge(&mut self, other: Self) -> Vec<PathId> {
        self.ranks.extend(other.ranks);
        self.missing.extend(other.missing);
        for (note, ranks) in other.notes {
            *self.notes.entry(note).or_default() += ranks;
        }
        for (warning, ranks) in other.warnings {
            *self.warnings.entry(warning).or_default() += ranks;
        }
        self.has_counts_by_time |= other.has_counts_by_time;
        self.has_io = [self.has_io[0] || other.has_io[0], self.has_io[1] && other.has_io[1]];
        self.muted.extend(other.muted);
        for (ending, (ranks, first)) in other.endings {
            self.endings.entry(ending).or_insert((0, first)).0 += ranks;
        }
        self.whereabouts.merge(other.whereabouts);
        self.is_sampled |= other.is_sampled;
        self.sampling_nanos += other.sampling_nanos;
        self.has_usage &= other.has_usage;
        self.has_unsampled_threads |= other.has_unsampled_threads;
        self.repaired_regions += other.repaired_regions;
        self.marked.unknown_callers += other.marked.unknown_callers;
        self.marked.omitted_frames += other.marked.omitted_frames;
        self.marked.pooled += other.marked.pooled;
        self.has_openmp |= other.has_openmp;
        self.longest_unknown |= other.longest_unknown;
        self.unmeasured_threads = self.unmeasured_threads.take().or(other.unmeasured_threads);
        self.folded_recursion |= other.folded_recursion;
        self.checked_paths = self.checked_paths.into_iter().chain(other.checked_paths).reduce(|a, b| a + b);
        self.wrong_paths += other.wrong_paths;
        self.abandoned_calls += other.abandoned_calls;
        self.nanos_per_call = self.nanos_per_call.into_iter().chain(other.nanos_per_call).min();
        let places = self.tree.merge(&other.tree);
        if let Some((replayed, mut other)) = self.replayed.as_mut().zip(other.replayed) {
            other.move_paths(&places);
            replayed.merge(other);
        }
        places
    }
}

/// Returns the definitions of this rank and all below it, and this rank's values in the order of the file.
pub async fn unify(
    tree: &Tree<'_, impl Transport>,
    own: Outcome<(Definitions, Vec<Entry>)>,
) -> (Outcome<Definitions>, Outcome<Vec<Cell>>) {
    let (own, entries) = match own {
        Ok((own, entries)) => (Ok(own), entries),
        Err(failure) => (Err(failure), Vec::new()),
    };
    let mut places_by_child = Vec::new();
    let all = tree.gather(own, |all, part| places_by_child.push(all.merge(part))).await;

    let number = |all: &Definitions| if tree.parent().is_none() { all.tree.to_cube().2 } else { Vec::new() };
    let numbered = tree.step(all.as_ref().map_err(Failure::clone), number);
    let for_child = |cnodes: &Vec<PathId>, child: usize| {
        places_by_child[child].iter().map(|&place| cnodes[place as usize]).collect()
    };
    let cnodes = tree.scatter(numbered, for_child).await;
    (all, tree.step(cnodes, |cnodes| cells(tree.rank(), entries, &cnodes)))
}

fn cells(rank: u32, entries: Vec<Entry>, cnodes: &[PathId]) -> Vec<Cell> {
    let spread = |Entry { metric, path, thread, value }| {
        metrics::fed_by(metric).iter().map(move |&metric| Cell {
            row: (metric, cnodes[path as usize]),
            rank,
            thread,
            value,
        })
    };
    let mut cells: Vec<_> = entries.into_iter().flat_map(spread).collect();
    cells.sort_unstable_by_key(|cell| (cell.row, cell.thread));
    cells.dedup_by(|next, kept| {
        let same = (next.row, next.thread) == (kept.row, kept.thread);
        kept.value = kept.value.wrapping_add(if same { next.value } else { 0 });
        same
    });
    cells
}
