//! How the useful time of each call path, with all that it calls, is distributed over the ranks.
//!
//! A load imbalance is often spread over many small callees, and shows only in their sum. Rows come in pre-order, so
//! that sum needs one vector of ranks for each open ancestor that has any time so far, and none for other call paths.

use popmeter_cube::Anchor;

use crate::input::call_tree::subtree_ends;
use crate::models::teams::RankTeams;
use crate::numeric::{accumulate, ratio, total};

/// How some seconds are distributed over the ranks.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct RankDistribution {
    pub mean: f64,
    pub most: f64,
    /// The index in [`RankTeams::by_rank`] of the rank that has most.
    pub busiest: usize,
}

impl RankDistribution {
    pub fn of(by_rank: &[f64]) -> Self {
        let (busiest, &most) = by_rank.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1)).unwrap_or((0, &0.0));
        Self { mean: total(by_rank) / by_rank.len().max(1) as f64, most, busiest }
    }

    pub fn balance(&self) -> Option<f64> {
        ratio(self.mean.min(self.most), self.most)
    }
}

pub(crate) struct SubtreeFold {
    parents: Vec<Option<usize>>,
    ends: Vec<usize>,
    /// The cnodes whose subtrees may get more rows, outermost first, with each rank's seconds so far.
    open: Vec<(usize, Vec<f64>)>,
    /// The distribution of each cnode's subtree. It is complete after [`Self::finish`]. A rank's time is
    /// its [`crate::models::teams::RankTeam::share_of_runtime`].
    pub by_cnode: Vec<RankDistribution>,
}

impl SubtreeFold {
    pub fn new(anchor: &Anchor) -> Self {
        Self {
            parents: anchor.cnodes.iter().map(|cnode| cnode.parent).collect(),
            ends: subtree_ends(anchor),
            open: Vec::new(),
            by_cnode: vec![RankDistribution::default(); anchor.cnodes.len()],
        }
    }

    /// Takes a cnode's exclusive useful time for each location. Cnodes must come in pre-order.
    pub fn add(&mut self, cnode: usize, values: &[f64], is_in_region: bool, teams: &RankTeams) {
        self.close_before(cnode);
        let by_rank = teams.by_rank.iter().map(|team| team.share_of_runtime(values, is_in_region));
        self.open.push((cnode, by_rank.collect()));
    }

    pub fn finish(&mut self) {
        self.close_before(usize::MAX);
    }

    /// Completes the subtrees that end before `next`, and hands their sums to their parents.
    fn close_before(&mut self, next: usize) {
        let mut known = None;
        while let Some((cnode, by_rank)) = self.open.pop_if(|(cnode, _)| self.ends[*cnode] <= next) {
            self.by_cnode[cnode] = *known.get_or_insert_with(|| RankDistribution::of(&by_rank));
            match (self.open.last_mut(), self.parents[cnode]) {
                (Some((top, sums)), Some(parent)) if *top == parent => {
                    accumulate(sums, &by_rank);
                    known = None;
                }
                (_, Some(parent)) => self.open.push((parent, by_rank)),
                (_, None) => known = None,
            }
        }
    }
}
