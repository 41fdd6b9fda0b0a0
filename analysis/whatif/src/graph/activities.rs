//! Activities: what a thread does inside the calls of one node, or after them. A change gives each activity a factor, by which
//! all its instances become shorter or longer.

use std::ops::Range;

use ahash::AHashMap;
use popmeter_cube::{Anchor, Region};
use popmeter_metrics::Paradigm;
use popmeter_trace::{Error, Part, RankDescription, ThreadKind};

pub type ActivityId = u32;
/// The activity of time that no change concerns, such as that of an idle thread.
pub const UNCHANGED: ActivityId = 0;

/// What the time of a call path is spent on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathKind {
    Code,
    /// An MPI call that is not about files.
    Mpi,
    File,
    Gpu,
    Task,
    /// A lock, a critical or an ordered section, or a wait for tasks.
    ThreadLock,
    /// Any other OpenMP construct.
    OpenMp,
}

impl PathKind {
    fn of(region: &Region) -> Self {
        match (Paradigm::from_name(&region.paradigm), &*region.role) {
            (_, "file io" | "file io metadata") => Self::File,
            (Some(Paradigm::Mpi), _) => Self::Mpi,
            (Some(Paradigm::Cuda | Paradigm::OpenCl), _) => Self::Gpu,
            (Some(Paradigm::OpenMp), "task") => Self::Task,
            (Some(Paradigm::OpenMp), "critical" | "wrapper" | "ordered" | "taskwait") => Self::ThreadLock,
            (Some(Paradigm::OpenMp), _) => Self::OpenMp,
            _ => Self::Code,
        }
    }
}

#[derive(Clone, Default)]
pub struct Activity {
    /// The call's cnode, and its place among its rank's nodes with that cnode. Ranks mostly agree on both.
    pub call: (u32, u32),
    pub is_inside: bool,
    /// Whether it has only the instances in which some thread is much longer than usual. See `long_instances`.
    pub is_long: bool,
    /// The nanoseconds by which those are longer, if it is not known which of their functions that is due to.
    pub unexplained_nanos: f64,
    /// How the time is divided among call paths, as indexes into [`Activities::parts`]. An activity without parts is inside a
    /// call, and is shared by all threads of its rank.
    pub parts: Range<usize>,
    pub thread: usize,
    /// How often it occurs in the trace and for how long. For windows, these are estimates for the whole run.
    pub traced_count: f64,
    pub traced_nanos: f64,
    /// The nanoseconds by which its instances exceed their mean.
    pub nanos_above_mean: f64,
}

#[derive(Clone, Copy)]
pub struct Thread {
    pub rank: u32,
    /// Its number in its rank.
    pub number: u32,
    pub kind: ThreadKind,
}

/// What follows from the thread and the node of a call.
#[derive(Clone, Copy)]
pub struct CallSite {
    pub cnode: u32,
    pub inside: ActivityId,
    /// `None` if the thread goes on with what it did before the call.
    pub after: Option<ActivityId>,
}

pub struct Activities {
    pub all: Vec<Activity>,
    pub parts: Vec<Part>,
    /// The threads of all ranks, and for each rank where its own are among them. The first of those is the master.
    pub threads: Vec<Thread>,
    pub threads_of_rank: Vec<Range<usize>>,
    /// For each cnode.
    pub kinds: Vec<PathKind>,
    /// The sites by rank and node, and those that have parts by thread and node.
    by_rank: AHashMap<(u32, u32), CallSite>,
    by_thread: AHashMap<(usize, u32), CallSite>,
}

impl Activities {
    /// This takes the times out of `ranks`.
    pub fn new(ranks: &mut [RankDescription], anchor: &Anchor) -> Result<Self, Error> {
        let by_region = Vec::from_iter(anchor.regions.iter().map(PathKind::of));
        let mut activities = Self {
            all: vec![Activity::default()],
            parts: Vec::new(),
            threads: Vec::new(),
            threads_of_rank: Vec::new(),
            kinds: anchor.cnodes.iter().map(|cnode| by_region[cnode.region]).collect(),
            by_rank: AHashMap::new(),
            by_thread: AHashMap::new(),
        };
        for (description, rank) in ranks.iter_mut().zip(0..) {
            let of_parts = description.times.iter().flat_map(|time| &time.parts).map(|part| part.cnode);
            let of_calls = description.cnodes.iter().map(|&(_, cnode)| cnode);
            let mut cnodes = of_parts.chain(of_calls).chain(description.device_work.iter().map(|work| work.cnode));
            if cnodes.any(|cnode| cnode as usize >= anchor.cnodes.len()) {
                return Err(Error::Damaged("it names a call path that the profile lacks"));
            }
            let has_thread = |thread: u32| (thread as usize) < description.threads.len();
            if !has_thread(0) || !description.times.iter().all(|time| has_thread(time.thread)) {
                return Err(Error::Damaged("a thread is missing"));
            }
            activities.add_rank(rank, description);
        }
        Ok(activities)
    }

    fn add_rank(&mut self, rank: u32, description: &mut RankDescription) {
        let first = self.threads.len();
        self.threads.extend(description.threads.iter().zip(0..).map(|(&kind, number)| Thread { rank, number, kind }));
        self.threads_of_rank.push(first..self.threads.len());
        let mut nodes_by_cnode = AHashMap::<u32, u32>::new();
        for &(node, cnode) in &description.cnodes {
            let place = *nodes_by_cnode.entry(cnode).and_modify(|place| *place += 1).or_default();
            self.by_rank.insert((rank, node), CallSite { cnode, inside: self.all.len() as u32, after: None });
            self.all.push(Activity { call: (cnode, place), is_inside: true, thread: first, ..Activity::default() });
        }
        for time in std::mem::take(&mut description.times) {
            let (thread, id) = (first + time.thread as usize, self.all.len() as ActivityId);
            let mut call = (0, 0);
            // A node that is in no window has no site, but its time still counts in the efficiencies.
            if let Some(&shared) = self.by_rank.get(&(rank, time.node)) {
                call = self.all[shared.inside as usize].call;
                let site = self.by_thread.entry((thread, time.node)).or_insert(shared);
                if time.is_inside { site.inside = id } else { site.after = Some(id) }
            }
            let parts = self.parts.len()..self.parts.len() + time.parts.len();
            self.parts.extend(time.parts);
            self.all.push(Activity { call, is_inside: time.is_inside, parts, thread, ..Activity::default() });
        }
    }

    pub fn site(&self, thread: usize, node: u32) -> Option<CallSite> {
        self.by_thread.get(&(thread, node)).or_else(|| self.by_rank.get(&(self.threads[thread].rank, node))).copied()
    }

    /// Each part, with its index and its thread.
    pub fn parts_by_thread(&self) -> impl Iterator<Item = (usize, usize, Part)> {
        self.all
            .iter()
            .flat_map(|activity| activity.parts.clone().map(|index| (index, activity.thread, self.parts[index])))
    }

    /// For each thread, the nanoseconds in the call paths that are `selected`.
    pub fn time_by_thread(&self, selected: impl Fn(usize) -> bool) -> Vec<f64> {
        let mut times = vec![0.0; self.threads.len()];
        for (_, thread, part) in self.parts_by_thread().filter(|(.., part)| selected(part.cnode as usize)) {
            times[thread] += part.nanos as f64;
        }
        times
    }
}
