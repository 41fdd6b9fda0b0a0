//! What some changes do to the time of each activity, and to the network.

use ahash::AHashMap;
use popmeter_pop::inside_regions;
use popmeter_trace::ThreadKind;

use super::change::{Change, PathSet, Peers};
use crate::graph::TracedRun;
use crate::graph::activities::{Activities, Activity, PathKind};

/// A thread whose share of some work is to grow by more than this factor has too little of it to tell where more would go.
const MAX_GROWTH: f64 = 5.0;

/// What becomes of each instance of an activity.
#[derive(Clone, Copy)]
pub struct Effect {
    pub factor: f64,
    pub added_nanos: f64,
    /// Whether it is a call that no longer waits for anything.
    pub is_removed: bool,
}

pub struct Scenario {
    /// For each activity.
    pub effects: Vec<Effect>,
    pub added_latency_nanos: f64,
    pub added_nanos_per_byte: f64,
    /// The new nanoseconds of each part of an activity, and for each activity those of work that it had not had.
    part_nanos: Vec<f64>,
    new_work: Vec<f64>,
    /// Whether work was to go to a thread that makes none of the calls after which others do it.
    pub has_guessed_places: bool,
}

impl Scenario {
    pub fn new(run: &TracedRun<'_>, changes: &[Change]) -> Self {
        let (activities, network) = (&run.activities, &run.network);
        let mut factors = vec![1.0; activities.kinds.len()];
        let mut removed = vec![false; factors.len()];
        let (mut added_latency_nanos, mut added_nanos_per_byte) = (0.0, 0.0);
        for change in changes {
            let mut scale = |factor: f64, is_changed: &dyn Fn(usize, PathKind) -> bool| {
                let changed = activities.kinds.iter().enumerate().filter(|&(cnode, &kind)| is_changed(cnode, kind));
                changed.for_each(|(cnode, _)| factors[cnode] *= factor);
            };
            match change {
                Change::Faster(PathSet { named, inside }, share) => {
                    scale(1.0 - share, &|cnode, kind| if kind == PathKind::Mpi { named[cnode] } else { inside[cnode] })
                }
                Change::Remove(PathSet { inside, .. }) => {
                    scale(0.0, &|cnode, _| inside[cnode]);
                    removed.iter_mut().zip(inside).for_each(|(is_removed, is_inside)| *is_removed |= is_inside);
                }
                Change::FasterFiles(share) => scale(1.0 - share, &|_, kind| kind == PathKind::File),
                Change::AddLatency(seconds) => added_latency_nanos += seconds * 1e9,
                Change::SetLatency(seconds) => added_latency_nanos = seconds * 1e9 - network.latency_nanos(),
                Change::SetBandwidth(bandwidth) => added_nanos_per_byte = 1e9 / bandwidth - network.nanos_per_byte(),
                Change::Balance(..) => {}
            }
        }
        let mut scenario = Self {
            effects: Vec::new(),
            added_latency_nanos: added_latency_nanos.max(-network.latency_nanos()),
            added_nanos_per_byte,
            part_nanos: activities.parts.iter().map(|part| part.nanos as f64 * factors[part.cnode as usize]).collect(),
            new_work: vec![0.0; activities.all.len()],
            has_guessed_places: false,
        };
        for change in changes {
            if let Change::Balance(paths, peers) = change {
                let in_region = inside_regions(run.anchor);
                for is_parallel in [false, true] {
                    let is_work = |cnode: usize| activities.kinds[cnode] != PathKind::Mpi && paths.inside[cnode];
                    let selected = |cnode| is_work(cnode) && in_region[cnode] == is_parallel;
                    scenario.balance(activities, &selected, *peers, is_parallel);
                }
            }
        }
        let effect = |(activity, new_work): (&Activity, &f64)| {
            let ([old, new], cnode) = (scenario.nanos_of(activities, activity), activity.call.0 as usize);
            Effect {
                factor: if old > 0.0 {
                    new / old
                } else if activity.is_inside {
                    factors[cnode]
                } else {
                    1.0
                },
                added_nanos: if *new_work > 0.0 { new_work / activity.traced_count } else { 0.0 },
                is_removed: activity.is_inside && removed[cnode],
            }
        };
        scenario.effects = activities.all.iter().zip(&scenario.new_work).map(effect).collect();
        scenario
    }

    /// The nanoseconds of an activity's parts, as measured and after the changes.
    fn nanos_of(&self, activities: &Activities, activity: &Activity) -> [f64; 2] {
        let old = activities.parts[activity.parts.clone()].iter().map(|part| part.nanos as f64);
        [old.sum(), self.part_nanos[activity.parts.clone()].iter().sum()]
    }

    /// Spreads the time of the `selected` cnodes evenly. Those are all inside parallel regions, or all outside.
    fn balance(&mut self, activities: &Activities, selected: &dyn Fn(usize) -> bool, peers: Peers, is_parallel: bool) {
        let parts = || activities.parts_by_thread().filter(|(.., part)| selected(part.cnode as usize));
        let mut own = vec![0.0; activities.threads.len()];
        parts().for_each(|(index, thread, _)| own[thread] += self.part_nanos[index]);
        let targets = even_shares(activities, &own, peers, is_parallel);
        // After which calls the job does this work.
        let mut places = AHashMap::<_, f64>::new();
        for activity in &activities.all {
            let indexes = activity.parts.clone().filter(|&index| selected(activities.parts[index].cnode as usize));
            *places.entry((activity.call, activity.is_long)).or_default() +=
                indexes.map(|index| self.part_nanos[index]).sum::<f64>();
        }
        let has_too_little = |thread: usize| targets[thread] > MAX_GROWTH * own[thread];
        for (index, thread, _) in parts().filter(|&(_, thread, _)| own[thread] > 0.0 && !has_too_little(thread)) {
            self.part_nanos[index] *= targets[thread] / own[thread];
        }
        let takers = activities.all.iter().enumerate().skip(1).filter(|(_, activity)| {
            !activity.is_inside && activity.traced_count > 0.0 && has_too_little(activity.thread)
        });
        // For each thread, the sums of two weights: by where others do the work, and else by where it computes at all.
        let weights = |activity: &Activity| [places[&(activity.call, activity.is_long)], activity.traced_nanos];
        let mut sums = vec![[0.0; 2]; own.len()];
        for (_, activity) in takers.clone() {
            sums[activity.thread] = [0, 1].map(|kind| sums[activity.thread][kind] + weights(activity)[kind]);
        }
        for (id, activity) in takers {
            let (thread, kind) = (activity.thread, usize::from(sums[activity.thread][0] == 0.0));
            self.has_guessed_places |= kind == 1;
            self.new_work[id] +=
                (targets[thread] - own[thread]) * weights(activity)[kind] / sums[thread][kind].max(1.0);
        }
    }

    /// For each thread, its useful time after the changes.
    pub fn useful_nanos(&self, run: &TracedRun<'_>) -> Vec<f64> {
        let mut useful = vec![0.0; run.activities.threads.len()];
        for (index, thread, _) in run.activities.parts_by_thread().filter(|(.., part)| part.is_useful) {
            useful[thread] += self.part_nanos[index];
        }
        run.activities.all.iter().zip(&self.new_work).for_each(|(activity, nanos)| useful[activity.thread] += nanos);
        useful
    }

    pub fn sum_by_thread(&self, run: &TracedRun<'_>, of: impl Fn(&Activity, &Effect) -> f64) -> Vec<f64> {
        let mut sums = vec![0.0; run.activities.threads.len()];
        run.activities.all.iter().zip(&self.effects).for_each(|(it, effect)| sums[it.thread] += of(it, effect));
        sums
    }

    /// The largest sum of any thread.
    pub fn most_of_any_thread(&self, run: &TracedRun<'_>, of: impl Fn(&Activity, &Effect) -> f64) -> f64 {
        self.sum_by_thread(run, of).into_iter().map(f64::abs).fold(0.0, f64::max)
    }

    /// The most nanoseconds that any thread's own work gains or loses, whatever that does to the run.
    pub fn changed_nanos(&self, run: &TracedRun<'_>) -> f64 {
        self.most_of_any_thread(run, |activity, effect| (effect.factor - 1.0).abs() * activity.traced_nanos)
    }

    /// The most nanoseconds of any thread that are changed in long instances of which it is not known what makes them long.
    pub fn unexplained_nanos(&self, run: &TracedRun<'_>) -> f64 {
        self.most_of_any_thread(run, |activity, effect| {
            let changed = activity.parts.clone().filter(|&index| run.activities.parts[index].nanos > 0);
            let factors = changed.map(|index| self.part_nanos[index] / run.activities.parts[index].nanos as f64);
            let is_uneven = factors.into_iter().any(|factor| (factor - effect.factor).abs() > 0.1);
            if is_uneven && run.ranks.len() > 1 {
                activity.unexplained_nanos * (effect.factor - 1.0).abs()
            } else {
                0.0
            }
        })
    }

    /// The most by which the time that a thread gains in the trace differs from what it gains by the profile's totals. That
    /// happens where the trace lacks the calls around some work.
    pub fn misplaced_nanos(&self, run: &TracedRun<'_>) -> f64 {
        self.most_of_any_thread(run, |activity, effect| match self.nanos_of(&run.activities, activity) {
            [0.0, _] => 0.0,
            [old, _] => (effect.factor - 1.0) * (activity.traced_nanos - old),
        })
    }

    /// The largest standard deviation of any thread's gain that comes from the sampling of stacks. Each sample in an activity is
    /// a draw among its parts.
    pub fn sampling_error(&self, run: &TracedRun<'_>) -> f64 {
        let variance = |activity: &Activity, effect: &Effect| {
            let deviation = |index: usize| match run.activities.parts[index].nanos as f64 {
                0.0 => 0.0,
                old => old * (self.part_nanos[index] / old - effect.factor).powi(2),
            };
            activity.parts.clone().map(deviation).sum::<f64>() * run.description.sample_period as f64
        };
        self.most_of_any_thread(run, variance).sqrt()
    }
}

/// The time that each thread has once `own` is spread evenly among `peers`. Outside parallel regions, only masters take part.
fn even_shares(activities: &Activities, own: &[f64], peers: Peers, is_parallel: bool) -> Vec<f64> {
    let takes_part = |thread: &usize| match activities.threads[*thread].kind {
        ThreadKind::Master => true,
        ThreadKind::Worker => is_parallel,
        ThreadKind::Pool | ThreadKind::Helper => false,
    };
    let teams =
        Vec::from_iter(activities.threads_of_rank.iter().map(|all| Vec::from_iter(all.clone().filter(takes_part))));
    let sum = |team: &Vec<usize>| team.iter().map(|&thread| own[thread]).sum::<f64>();
    let job_mean = teams.iter().map(sum).sum::<f64>() / teams.iter().map(Vec::len).sum::<usize>() as f64;
    let mut targets = own.to_vec();
    for team in &teams {
        let team_mean = sum(team) / team.len() as f64;
        for &thread in team {
            targets[thread] = match peers {
                Peers::Threads => team_mean,
                Peers::Ranks if team_mean > 0.0 => own[thread] * job_mean / team_mean,
                Peers::Ranks | Peers::Both => job_mean,
            };
        }
    }
    targets
}
