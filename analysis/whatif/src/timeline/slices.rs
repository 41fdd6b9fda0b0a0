//! Describes what one thread did as nested slices: regions, and in them calls and the computation between those.

use std::collections::BTreeMap;

use ahash::AHashMap;
use popmeter_metrics::Paradigm;
use popmeter_pop::names::short;
use popmeter_pop::units::percent;
use popmeter_pop::{is_parallel, path_names};
use popmeter_trace::ThreadKind;

use super::excerpt::{Part, Slice, SliceKind, Track};
use crate::graph::TracedRun;
use crate::graph::activities::{ActivityId, PathKind, Thread, UNCHANGED};
use crate::graph::window::{Dependency, NO_POINT, PointId, TeamRole, WindowGraph, entry, exit};

/// How many functions the detail of a computation names.
const NAMED_FUNCTIONS: usize = 3;
/// A computation is named after two functions unless the first has this share of it.
const DOMINANT_SHARE: f64 = 0.67;
/// How far back the work of a thread that was waited for is looked at.
const POINTS_BEFORE_CAUSE: usize = 64;

/// The names and details of slices, each stored once.
pub struct Labels<'a> {
    run: &'a TracedRun<'a>,
    /// For each cnode, that of the program's function which it belongs to.
    owners: Vec<usize>,
    pub texts: Vec<String>,
    numbers: AHashMap<String, u32>,
    of_paths: AHashMap<u32, [u32; 2]>,
    of_computations: AHashMap<ActivityId, [u32; 2]>,
}

impl<'a> Labels<'a> {
    pub fn new(run: &'a TracedRun<'a>, owners: Vec<usize>) -> Self {
        let (of_paths, of_computations) = (AHashMap::new(), AHashMap::new());
        Self { run, owners, texts: Vec::new(), numbers: AHashMap::new(), of_paths, of_computations }
    }

    fn numbered(&mut self, texts: [String; 2]) -> [u32; 2] {
        texts.map(|text| {
            *self.numbers.entry(text).or_insert_with_key(|text| {
                self.texts.push(text.clone());
                self.texts.len() as u32 - 1
            })
        })
    }

    pub fn of_path(&mut self, cnode: u32) -> [u32; 2] {
        let known = self.of_paths.get(&cnode).copied();
        let label = known.unwrap_or_else(|| {
            let names = Vec::from_iter(path_names(self.run.anchor, cnode as usize).iter().map(|name| short(name)));
            self.numbered([short(&self.run.anchor.region_of(cnode as usize).name), names.join(" > ")])
        });
        *self.of_paths.entry(cnode).or_insert(label)
    }

    /// A computation is named after the function that has most of its activity's time.
    fn of_computation(&mut self, activity: ActivityId) -> [u32; 2] {
        if let Some(&known) = self.of_computations.get(&activity) {
            return known;
        }
        let (anchor, activities) = (self.run.anchor, &self.run.activities);
        let mut times = BTreeMap::<String, f64>::new();
        for part in &activities.parts[activities.all[activity as usize].parts.clone()] {
            let name = short(&anchor.region_of(self.owners[part.cnode as usize]).name);
            *times.entry(name).or_default() += part.nanos as f64;
        }
        let total: f64 = times.values().sum();
        let mut times = Vec::from_iter(times.into_iter().filter(|&(_, nanos)| nanos > 0.0));
        times.sort_by(|a, b| b.1.total_cmp(&a.1));
        let shares =
            times.iter().take(NAMED_FUNCTIONS).map(|(name, nanos)| format!("{name} {}", percent(nanos / total)));
        let texts = match times.first() {
            Some((name, nanos)) => {
                let second = times.get(1).filter(|_| nanos / total < DOMINANT_SHARE);
                let name = second.map_or(name.clone(), |(second, _)| format!("{name} / {second}"));
                let shares = Vec::from_iter(shares).join(", ");
                [
                    name,
                    format!(
                        "Computation. By the samples of the whole run, the time after the same call is in {shares}"
                    ),
                ]
            }
            None => ["computation".into(), "Computation that no sample has placed".into()],
        };
        let label = self.numbered(texts);
        *self.of_computations.entry(activity).or_insert(label)
    }

    /// The name of the computation or the call that has taken longest on the way to `cause`, from the time `since` on.
    fn longest_before(&mut self, window: &WindowGraph, cause: PointId, since: f64) -> u32 {
        let previous = |&point: &PointId| Some(window.points[point as usize].previous).filter(|&it| it != NO_POINT);
        let points = std::iter::successors(Some(cause), previous).take(POINTS_BEFORE_CAUSE);
        let length =
            |point: &PointId| previous(point).map_or(0.0, |it| window.time(*point) - window.time(it).max(since));
        match points.max_by(|a, b| length(a).total_cmp(&length(b))).unwrap_or(cause) {
            point if point % 2 == 0 => self.of_computation(window.points[point as usize].activity)[0],
            point => self.of_path(window.calls[point as usize / 2].cnode)[0],
        }
    }

    /// The label of a wait that has begun at the point `start`, and has lasted until the point `cause` of another thread.
    fn of_wait(&mut self, window: &WindowGraph, dependency: Dependency, [start, cause]: [PointId; 2]) -> [u32; 2] {
        let state = match dependency {
            Dependency::LateSender => "Late Sender",
            Dependency::LateReceiver => "Late Receiver",
            Dependency::Barrier => "Wait at Barrier",
            Dependency::AllToAll => "Wait at N x N",
            Dependency::LateBroadcast => "Late Broadcast",
            Dependency::EarlyReduce => "Early Reduce",
            Dependency::EarlyScan => "Early Scan",
            Dependency::NonBlocking => "Wait for Non-blocking Collective",
            Dependency::Finalize => "Wait at Finalize",
            Dependency::TeamBarrier | Dependency::Fork | Dependency::Join => "Wait at OpenMP Barrier",
        };
        let call = &window.calls[cause as usize / 2];
        let Thread { rank, number, .. } = self.run.activities.threads[call.thread as usize];
        let own_rank = self.run.activities.threads[window.calls[start as usize / 2].thread as usize].rank;
        let who = if rank == own_rank { format!("thread {number}") } else { format!("rank {rank}") };
        let [came_from, came_to] =
            [self.longest_before(window, cause, window.time(start)), self.of_path(call.cnode)[0]];
        let [came_from, came_to] = [came_from, came_to].map(|text| &*self.texts[text as usize]);
        let came_to = if dependency == Dependency::Join { "the end of the region" } else { came_to };
        let detail = format!("Waiting for {who}, which came from {came_from} to {came_to}");
        self.numbered([format!("{state}: {who}"), detail])
    }
}

pub struct ThreadSlices<'a, 'b> {
    run: &'a TracedRun<'a>,
    labels: &'b mut Labels<'a>,
    thread: usize,
    slices: Vec<Slice>,
    /// The regions that are open, the outermost first, each with its cnode and the index of its slice.
    open: Vec<(usize, usize)>,
    /// The end of the last part.
    traced_until: Option<u64>,
}

impl<'a, 'b> ThreadSlices<'a, 'b> {
    pub fn new(run: &'a TracedRun<'a>, labels: &'b mut Labels<'a>, thread: usize) -> Self {
        Self { run, labels, thread, slices: Vec::new(), open: Vec::new(), traced_until: None }
    }

    /// `None` if the thread has done nothing, and is no master.
    pub fn finish(self) -> Option<Track> {
        let Thread { rank, number, kind } = self.run.activities.threads[self.thread];
        let name = if number == 0 { "master".to_owned() } else { format!("thread {number}") };
        let has_slices = self.slices.iter().any(|slice| slice.kind != SliceKind::NotTraced);
        (has_slices || kind == ThreadKind::Master).then_some(Track {
            rank,
            thread: Some(number),
            name,
            slices: self.slices,
        })
    }

    fn push(&mut self, [start, end]: [u64; 2], kind: SliceKind, [name, detail]: [u32; 2]) {
        let depth = self.open.len() as u32 + u32::from(kind == SliceKind::Wait);
        self.slices.push(Slice { start, end, kind, depth, name, detail });
    }

    /// From `time` on, the thread is in the marked and parallel regions on the path of `cnode`, or in none.
    fn move_to(&mut self, cnode: Option<usize>, time: u64) {
        let anchor = self.run.anchor;
        let is_worker = self.run.activities.threads[self.thread].kind == ThreadKind::Worker;
        let is_region = |cnode: &usize| {
            let region = anchor.region_of(*cnode);
            is_parallel(region) || Paradigm::from_name(&region.paradigm) == Some(Paradigm::User)
        };
        let path = cnode.map(|cnode| anchor.path(cnode)).unwrap_or_default().into_iter().filter(is_region);
        let regions = Vec::from_iter(path.skip_while(|&cnode| is_worker && !is_parallel(anchor.region_of(cnode))));
        let kept = self.open.iter().zip(&regions).take_while(|((open, _), wanted)| open == *wanted).count();
        for (_, slice) in self.open.split_off(kept).into_iter().rev() {
            self.slices[slice].end = time;
            // A region that has nothing in the excerpt is left out.
            self.slices.pop_if(|last| last.kind == SliceKind::Region && last.start == last.end);
        }
        for &region in &regions[kept..] {
            let label = self.labels.of_path(region as u32);
            self.push([time; 2], SliceKind::Region, label);
            self.open.push((region, self.slices.len() - 1));
        }
    }

    /// Adds the wait of a slice that lasts for `time` and ends with `point`, if there is one.
    fn add_wait(&mut self, part: &Part<'_>, point: PointId, [start, end]: [u64; 2]) {
        let Some((dependency, cause)) = part.window.awaited(point) else { return };
        let until = part.clamped(part.window.time(cause)).min(end);
        if start < until {
            let label = self.labels.of_wait(part.window, dependency, [entry(point / 2), cause]);
            self.push([start, until], SliceKind::Wait, label);
        }
    }

    /// Adds the barrier that closes a region, from the thread's last point up to the master's `join`.
    fn add_closing_barrier(&mut self, part: &Part<'_>, since: PointId, join: PointId) {
        let time = [since, join].map(|point| part.clamped(part.window.time(point)));
        if time[0] < time[1] {
            let label =
                self.labels.numbered(["!$omp implicit barrier".into(), "The end of the parallel region".into()]);
            self.push(time, SliceKind::OpenMp, label);
            let last = part.window.awaited(join).map_or(part.window.points[join as usize].previous, |(_, cause)| cause);
            let until = if last == NO_POINT { time[0] } else { part.clamped(part.window.time(last)).min(time[1]) };
            if time[0] < until {
                let label = self.labels.of_wait(part.window, Dependency::Join, [since, last]);
                self.push([time[0], until], SliceKind::Wait, label);
            }
        }
    }

    /// `note_slice` gets the number of each call that is shown, and the index of its slice.
    pub fn add_part(&mut self, part: &Part<'_>, mut note_slice: impl FnMut(u32, u32)) {
        if let Some(until) = self.traced_until.replace(part.time.end).filter(|&until| until < part.time.start) {
            let label = self.labels.numbered(["[not traced]".into(), "The trace has only windows of this run".into()]);
            self.push([until, part.time.start], SliceKind::NotTraced, label);
        }
        let (window, anchor) = (part.window, self.run.anchor);
        let in_run = |point| part.offset.saturating_add(window.time(point) as u64);
        let calls = &window.calls_by_thread[self.thread];
        let first = calls.partition_point(|&call| in_run(exit(call)) < part.time.start).saturating_sub(1);
        let last =
            calls.partition_point(|&call| in_run(entry(call)) <= part.time.end).saturating_add(1).min(calls.len());
        // For a worker: each of its points after which it has waited for the end of a region, with that end.
        let is_own = |point| window.call_of(point).is_some_and(|call| call.thread as usize == self.thread);
        let is_worker = self.run.activities.threads[self.thread].kind == ThreadKind::Worker;
        let joins = window.edges.iter().take(if is_worker { usize::MAX } else { 0 });
        let joins = joins.filter(|edge| edge.dependency == Dependency::Join && is_own(edge.from));
        let joins = AHashMap::from_iter(joins.map(|edge| (edge.from, edge.to)));

        for &number in &calls[first.min(last)..last] {
            let (call, before) = (window.calls[number as usize], window.points[entry(number) as usize]);
            let time = [entry(number), exit(number)].map(|point| part.clamped(window.time(point)));
            let since = if before.previous == NO_POINT { time[0] } else { part.clamped(window.time(before.previous)) };
            match call.team_role {
                TeamRole::Join if before.previous != NO_POINT => {
                    self.add_closing_barrier(part, before.previous, entry(number))
                }
                TeamRole::None if since < time[0] && (before.activity != UNCHANGED || !is_worker) => {
                    let label = self.labels.of_computation(before.activity);
                    self.push([since, time[0]], SliceKind::Computation, label);
                }
                _ => {}
            }
            let cnode = call.cnode as usize;
            self.move_to(
                if call.team_role == TeamRole::Join { anchor.cnodes[cnode].parent } else { Some(cnode) },
                time[0],
            );
            let kind = match self.run.activities.kinds[cnode] {
                PathKind::Code | PathKind::Task => SliceKind::Computation,
                PathKind::Mpi => SliceKind::Mpi,
                PathKind::File => SliceKind::File,
                PathKind::Gpu => SliceKind::GpuCall,
                PathKind::ThreadLock | PathKind::OpenMp => SliceKind::OpenMp,
            };
            // A window starts with calls of no length that only say where each thread is, and a cut one ends with such.
            let is_marker = window.time(entry(number)) == window.time(exit(number))
                && (kind != SliceKind::Mpi
                    || [0.0, window.relative(window.description.time.end)].contains(&before.time));
            if !is_marker && in_run(exit(number)) >= part.time.start && in_run(entry(number)) <= part.time.end {
                let label = self.labels.of_path(call.cnode);
                note_slice(number, self.slices.len() as u32);
                self.push(time, kind, label);
                self.add_wait(part, exit(number), time);
            }
            if let Some(&join) = joins.get(&exit(number)) {
                self.add_closing_barrier(part, exit(number), join);
                self.move_to(None, part.clamped(window.time(join)).max(time[1]));
            }
        }
        self.move_to(None, part.time.end);
    }
}
