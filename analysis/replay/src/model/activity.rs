//! Activities: the call paths to which the replay charges time.
//!
//! An activity has three names. An [`Activity`] is made of nodes of this rank's call tree. Its *identity* is a hash
//! that is the same on all ranks, so that a waiting rank and its causer can compare their times. Its [`ActivityId`] is
//! a small number on this rank, which indexes arrays. Several activities may share one identity, and then share their
//! id too.

use super::hash::ReplayMap;

/// The cache of computations is emptied when it has this many entries. If calls follow each other in ever new orders,
/// it could otherwise grow to the square of the number of call paths.
const MAX_CACHED_COMPUTATIONS: usize = 1 << 16;

/// What a thread is doing, in terms of the nodes of the recorder's call tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Activity {
    Call(u32),
    /// The time between leaving one logged call and entering the next. Node 0 means that there is no such call.
    Computation {
        from: u32,
        to: u32,
    },
}

/// This rank's number for an activity's identity. The numbers are dense, and start at 0.
pub type ActivityId = u32;

/// An activity on one location of this rank, which is what results are charged to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ActivitySite {
    pub activity: ActivityId,
    pub location: u32,
}

/// Gives each activity its id when it is first seen.
pub struct Activities<'a> {
    identify: &'a mut dyn FnMut(Activity) -> u64,
    /// The ids of calls, by node.
    calls: Vec<Option<ActivityId>>,
    /// For each node, the computation that has led to it last: the node from which that came, and its id.
    latest_computations: Vec<Option<(u32, ActivityId)>>,
    /// The ids of computations, by their two nodes packed into one word.
    computations: ReplayMap<u64, ActivityId>,
    by_identity: ReplayMap<u64, ActivityId>,
    /// The identities, by id.
    pub identities: Vec<u64>,
}

impl<'a> Activities<'a> {
    pub fn new(identify: &'a mut dyn FnMut(Activity) -> u64, nodes: usize) -> Self {
        Self {
            identify,
            calls: vec![None; nodes],
            latest_computations: vec![None; nodes],
            computations: ReplayMap::default(),
            by_identity: ReplayMap::default(),
            identities: Vec::new(),
        }
    }

    #[cold]
    fn intern(&mut self, activity: Activity) -> ActivityId {
        let identity = (self.identify)(activity);
        *self.by_identity.entry(identity).or_insert_with(|| {
            self.identities.push(identity);
            self.identities.len() as ActivityId - 1
        })
    }

    #[inline]
    pub fn call(&mut self, node: u32) -> ActivityId {
        let id = self.calls[node as usize].unwrap_or_else(|| self.intern(Activity::Call(node)));
        self.calls[node as usize] = Some(id);
        id
    }

    #[inline]
    pub fn computation(&mut self, from: u32, to: u32) -> ActivityId {
        if let Some((latest_from, id)) = self.latest_computations[to as usize]
            && latest_from == from
        {
            return id;
        }
        let id = self.look_up_computation(from, to);
        self.latest_computations[to as usize] = Some((from, id));
        id
    }

    fn look_up_computation(&mut self, from: u32, to: u32) -> ActivityId {
        let key = u64::from(from) << 32 | u64::from(to);
        if let Some(&id) = self.computations.get(&key) {
            return id;
        }
        if self.computations.len() >= MAX_CACHED_COMPUTATIONS {
            self.computations.clear();
        }
        let id = self.intern(Activity::Computation { from, to });
        self.computations.insert(key, id);
        id
    }

    /// Returns `None` if this rank has not been in such an activity so far.
    #[inline]
    pub fn with_identity(&self, identity: u64) -> Option<ActivityId> {
        self.by_identity.get(&identity).copied()
    }
}
