//! The graph of a traced run.
//!
//! `activities` numbers the threads of the job, and says what each does in and after each call. For each window, `calls`
//! decodes the records and matches the operations, with `teams` for OpenMP. `network` then fits latency and bandwidth to the
//! messages of all windows, `edges` turns the matches into edges, and `order` sorts the points for a replay. The result is
//! a `window` graph. Last, `long_instances` sets apart the iterations in which a thread does more than usual.

pub mod activities;
mod calls;
mod edges;
mod long_instances;
mod network;
mod order;
mod teams;
pub mod window;

use popmeter_cube::Anchor;
use popmeter_trace::{Error, RankDescription, RunDescription, Trace};
use rayon::prelude::*;

use self::activities::Activities;
use self::calls::MatchedWindow;
pub use self::network::Network;
use self::window::{WindowGraph, for_each_instance};

/// A trace that is ready to be replayed, with the profile that names its call paths.
pub struct TracedRun<'a> {
    pub(crate) anchor: &'a Anchor,
    pub description: RunDescription,
    pub(crate) ranks: Vec<RankDescription>,
    pub(crate) activities: Activities,
    /// In the order of time.
    pub(crate) windows: Vec<WindowGraph>,
    pub network: Network,
}

fn count_instances(Activities { all, .. }: &mut Activities, windows: &[WindowGraph]) {
    all.iter_mut().for_each(|it| (it.traced_count, it.traced_nanos, it.nanos_above_mean) = (0.0, 0.0, 0.0));
    for_each_instance(windows, |id, count, nanos| {
        all[id].traced_count += count;
        all[id].traced_nanos += count * nanos;
    });
    for_each_instance(windows, |id, count, nanos| {
        all[id].nanos_above_mean += count * (nanos - all[id].traced_nanos / all[id].traced_count).max(0.0);
    });
}

impl<'a> TracedRun<'a> {
    /// `anchor` must be that of the trace's own profile.
    pub fn new(Trace { run, mut ranks, windows }: Trace<'_>, anchor: &'a Anchor) -> Result<Self, Error> {
        let mut activities = Activities::new(&mut ranks, anchor)?;
        let matched: Vec<_> =
            windows.par_iter().map(|window| MatchedWindow::new(window, &activities)).collect::<Result<_, _>>()?;
        let network = Network::fit(&ranks, &matched, &run, anchor);
        let finish = |window| order::sorted(edges::connect(window, &network, &run, anchor));
        let mut windows: Vec<_> = matched.into_par_iter().map(finish).collect::<Result<_, _>>()?;
        windows.sort_by_key(|window| window.description.counted.start);
        if !windows.iter().any(|window| window.description.role.weight() > 0.0) {
            return Err(Error::Damaged("it has no window of the run"));
        }
        count_instances(&mut activities, &windows);
        if long_instances::split_off(&mut activities, &mut windows, run.runtime as f64) {
            count_instances(&mut activities, &windows);
        }
        Ok(Self { anchor, description: run, ranks, activities, windows, network })
    }

    /// Whether the trace has only windows of the run.
    pub fn is_sampled(&self) -> bool {
        self.windows[0].description.role != popmeter_trace::WindowRole::WholeRun
    }

    /// The seconds of the measured run.
    pub fn runtime(&self) -> f64 {
        self.description.runtime as f64 / 1e9
    }
}
