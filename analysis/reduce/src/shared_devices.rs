//! A part of step 1 of the reduction, in jobs that have used GPUs: finds which ranks share a device, and the union of their work
//! on it.
//!
//! The ranks first agree on the job's devices. The busy intervals of a shared device then travel up the tree of ranks only
//! as far as the first rank that has those of all its users, and their union travels down from there.

use std::collections::BTreeMap;

use popmeter_recording::{DeviceRecording, DeviceUse, Interval, SampledIntervals};
use popmeter_replay::stable_hash;
use popmeter_transport::{BinomialTree, Outcome};
use serde::{Deserialize, Serialize};

/// A device of the job, as the hashes of its host's name and of its identity on that host.
type DeviceKey = [u64; 2];
type BusyIntervals = SampledIntervals<DeviceUse>;

/// What a rank needs to know of one of its devices.
#[derive(Clone)]
pub struct JobDevice {
    /// Its number on its host. Devices are numbered from 0, in the order of the lowest rank that uses each.
    pub number: u32,
    /// `None` if no other rank uses it.
    pub shared: Option<SharedDevice>,
}

#[derive(Clone)]
pub struct SharedDevice {
    pub users: usize,
    /// When any of them has had work on it.
    pub union: BusyIntervals,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct DeviceUsers {
    /// The lowest rank that uses the device, and the device's index in that rank's recording.
    first: (u32, usize),
    last_rank: u32,
    count: usize,
}

/// What one rank and those below it in the tree know of the shared devices.
#[derive(Default, Serialize, Deserialize)]
struct Overlaps {
    incomplete: BTreeMap<DeviceKey, Vec<BusyIntervals>>,
    /// The unions that this rank has made. Its parent has no use for them.
    #[serde(skip)]
    complete: BTreeMap<DeviceKey, BusyIntervals>,
}

impl Overlaps {
    fn add(&mut self, key: DeviceKey, intervals: BusyIntervals, users: usize) {
        let known = self.incomplete.entry(key).or_default();
        known.push(intervals);
        if known.len() == users {
            let mut union = BusyIntervals::at_level(known.iter().map(BusyIntervals::level).max().unwrap_or(0));
            let all = known.iter().flat_map(BusyIntervals::intervals).copied();
            Interval::union(all).into_iter().for_each(|interval| union.push(interval));
            self.complete.insert(key, union);
            self.incomplete.remove(&key);
        }
    }
}

/// Returns an entry for each of this rank's `devices`. All ranks must call this.
pub async fn agree(tree: &BinomialTree<'_>, host: &str, devices: &[DeviceRecording]) -> Outcome<Vec<JobDevice>> {
    let hash = |text: &str| stable_hash(text.bytes().map(u64::from));
    let keys = Vec::from_iter(devices.iter().map(|device| [hash(host), hash(&device.identity.key)]));
    let add_users = |all: &mut BTreeMap<DeviceKey, DeviceUsers>, key, users: DeviceUsers| {
        let known = all.entry(key).or_insert(DeviceUsers { count: 0, ..users });
        (known.last_rank, known.count) = (users.last_rank, known.count + users.count);
    };
    let mut own = BTreeMap::new();
    for (index, &key) in keys.iter().enumerate() {
        add_users(&mut own, key, DeviceUsers { first: (tree.rank(), index), last_rank: tree.rank(), count: 1 });
    }
    let users =
        tree.allreduce(own, |all, part| part.into_iter().for_each(|(key, users)| add_users(all, key, users))).await;

    let count_of = |key| users.as_ref().map_or(0, |users| users[&key].count);
    let own = tree.step(users.as_ref().map_err(Clone::clone), |_| {
        let mut own = Overlaps::default();
        for (&key, device) in keys.iter().zip(devices).filter(|&(&key, _)| count_of(key) > 1) {
            own.add(key, device.intervals.clone(), count_of(key));
        }
        own
    });
    let merge = |all: &mut Overlaps, part: Overlaps| {
        for (key, of_users) in part.incomplete {
            of_users.into_iter().for_each(|intervals| all.add(key, intervals, count_of(key)));
        }
    };
    let made_here = tree.gather(own, merge).await.map(|overlaps| overlaps.complete);
    let for_child = |from_parent: &BTreeMap<DeviceKey, BusyIntervals>, child: usize| {
        let ranks = &tree.children()[child];
        let is_needed = |key| {
            users.as_ref().is_ok_and(|users| users[key].first.0 < ranks.end && users[key].last_rank >= ranks.start)
        };
        let known = from_parent.iter().chain(made_here.iter().flatten());
        known.filter(|&(key, _)| is_needed(key)).map(|(&key, union)| (key, union.clone())).collect()
    };
    let start = made_here.as_ref().map(|_| BTreeMap::new()).map_err(Clone::clone);
    let mut unions = tree.scatter(start, for_child).await?;
    unions.extend(made_here?);

    let users = users?;
    let describe = |key: &DeviceKey| {
        let on_host = users.range([key[0], 0]..=[key[0], u64::MAX]);
        let number = on_host.filter(|(_, other)| other.first < users[key].first).count() as u32;
        let shared = unions.get(key).map(|union| SharedDevice { users: users[key].count, union: union.clone() });
        JobDevice { number, shared }
    };
    Ok(keys.iter().map(describe).collect())
}
