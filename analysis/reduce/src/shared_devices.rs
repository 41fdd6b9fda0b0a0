//! A part of step 1 of the reduction, in jobs that have used GPUs: finds which ranks share a device, and how their work on it
//! overlaps.
//!
//! The ranks first agree on the job's devices. The busy intervals of a shared device then travel up the tree of ranks only
//! as far as the first rank that has those of all its users.

use std::collections::BTreeMap;

use popmeter_recording::{BusyIntervals, DeviceRecording, DeviceSharing};
use popmeter_replay::stable_hash;
use popmeter_transport::{BinomialTree, Outcome, Transport};
use serde::{Deserialize, Serialize};

/// A device of the job, as the hashes of its host's name and of its identity on that host.
type DeviceKey = [u64; 2];

/// What a rank needs to know of one of its devices.
#[derive(Clone, Copy)]
pub struct JobDevice {
    /// Its number on its host. Devices are numbered from 0, in the order of the lowest rank that uses each.
    pub number: u32,
    pub sharing: DeviceSharing,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct DeviceUsers {
    /// The lowest rank that uses the device, and the device's index in that rank's recording.
    first: (u32, usize),
    count: usize,
}

/// What one rank and those below it in the tree know of the shared devices.
#[derive(Default, Serialize, Deserialize)]
struct Overlaps {
    incomplete: BTreeMap<DeviceKey, Vec<BusyIntervals>>,
    complete: BTreeMap<DeviceKey, DeviceSharing>,
}

impl Overlaps {
    fn add(&mut self, key: DeviceKey, intervals: BusyIntervals, users: usize) {
        let known = self.incomplete.entry(key).or_default();
        known.push(intervals);
        if known.len() == users {
            self.complete.insert(key, DeviceSharing::of(known));
            self.incomplete.remove(&key);
        }
    }
}

/// Returns an entry for each of this rank's `devices`. All ranks must call this.
pub async fn agree(
    tree: &BinomialTree<'_, impl Transport>,
    host: &str,
    devices: &[DeviceRecording],
) -> Outcome<Vec<JobDevice>> {
    let hash = |text: &str| stable_hash(text.bytes().map(u64::from));
    let keys = Vec::from_iter(devices.iter().map(|device| [hash(host), hash(&device.identity.key)]));
    let add_users = |all: &mut BTreeMap<DeviceKey, DeviceUsers>, key, users: DeviceUsers| {
        all.entry(key).or_insert(DeviceUsers { count: 0, ..users }).count += users.count;
    };
    let mut own = BTreeMap::new();
    for (index, &key) in keys.iter().enumerate() {
        add_users(&mut own, key, DeviceUsers { first: (tree.rank(), index), count: 1 });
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
        all.complete.extend(part.complete);
        for (key, of_users) in part.incomplete {
            of_users.into_iter().for_each(|intervals| all.add(key, intervals, count_of(key)));
        }
    };
    let sharing = tree.gather(own, merge).await.map(|overlaps| overlaps.complete);
    let sharing = tree.scatter(sharing, |sharing, _| sharing.clone()).await?;

    let users = users?;
    let describe = |key: &DeviceKey| {
        let on_host = users.range([key[0], 0]..=[key[0], u64::MAX]);
        let number = on_host.filter(|(_, other)| other.first < users[key].first).count() as u32;
        JobDevice { number, sharing: sharing.get(key).copied().unwrap_or_default() }
    };
    Ok(keys.iter().map(describe).collect())
}
