//! The master's counting after a join: the workers' time in the fork and in the closing barrier, and the waiting there.
//!
//! The master reads the times that each member has left in its `MemberRecord`. Each word that a member leaves costs two
//! moves of a cache line between cores, which is as much as a short region takes. So short regions are counted in
//! batches.

use std::sync::atomic::Ordering;

use popmeter_metrics::Count;
use popmeter_primitives::{OutOfMemory, reserve_on_own_stack};

use crate::accounting::path_node::PathNode;
use crate::paradigms::openmp::state::{OpenMpState, RegionInstance, TeamMaxima};
use crate::paradigms::openmp::team::{BATCH, MemberRecord, MemberTimes};
use crate::thread::state::ThreadCore;

impl OpenMpState {
    /// Counts a region that this thread has just joined, or queues it for the next batch.
    #[inline(always)]
    pub(super) fn note_joined(&mut self, thread: &mut ThreadCore, instance: RegionInstance) -> Result<(), OutOfMemory> {
        if self.is_in_team() {
            if instance.size > 1 {
                thread.recorder.nested_teams.store(true, Ordering::Relaxed);
            }
            return count_instances(thread, &[instance], false, &mut self.scratch.maxima);
        }
        reserve_on_own_stack(&mut self.joined, 1)?;
        self.joined.push(instance);
        // Only the first thread to have forked a team may queue. Any other may exit before its batch is full.
        let may_queue = instance.joined.saturating_sub(instance.forked) < thread.long_ticks
            && thread.recorder.first_to_fork.get() == Some(&thread.location);
        if may_queue && self.joined.len() < BATCH { Ok(()) } else { self.count_joined_regions(thread) }
    }

    /// Counts all regions in the queue, and empties it.
    pub(super) fn count_joined_regions(&mut self, thread: &mut ThreadCore) -> Result<(), OutOfMemory> {
        count_instances(thread, &self.joined, true, &mut self.scratch.maxima)?;
        self.joined.clear();
        Ok(())
    }
}

/// One member's part in one of the instances that are being counted.
struct MemberPart<'a> {
    /// The index of the instance in the batch.
    index: usize,
    instance: &'a RegionInstance,
    /// How many instances the member had done before this one.
    ordinal: usize,
    times: &'a MemberTimes,
}

/// The parts that thread number `number` has had in `instances`, whose teams may differ in size.
#[inline(always)]
fn parts_of<'a>(
    record: &'a MemberRecord,
    number: u32,
    instances: &'a [RegionInstance],
) -> impl Iterator<Item = MemberPart<'a>> {
    let own = move || instances.iter().enumerate().filter(move |(_, instance)| number < instance.size);
    // A thread that was not recording when it began an instance has left no times for it. Its other times can then not
    // be matched with their instances, and none is used.
    let is_complete = record.instances_done.get().wrapping_sub(record.instances_counted.get()) == own().count() as u64;
    let parts = own().zip(record.instances_counted.get() as usize..).filter(move |_| is_complete);
    parts.map(|((index, instance), ordinal)| MemberPart {
        index,
        instance,
        ordinal,
        times: &record.instances[ordinal % BATCH],
    })
}

/// Adds the times of all members to the totals of `thread`, under the members' locations. `instances` must be all
/// instances of one team that are not counted yet, in their order.
fn count_instances(
    thread: &mut ThreadCore,
    instances: &[RegionInstance],
    are_outermost: bool,
    maxima: &mut [TeamMaxima; BATCH],
) -> Result<(), OutOfMemory> {
    let Some(team) = instances.first().map(|first| first.team) else { return Ok(()) };
    let largest_size = instances.iter().map(|instance| instance.size).max().unwrap_or(0);
    maxima[..instances.len()].fill(TeamMaxima::default());
    for number in 0..largest_size {
        for MemberPart { index, times, .. } in parts_of(team.member(number)?, number, instances) {
            let maxima = &mut maxima[index];
            maxima.arrival = times.arrived.get().max(maxima.arrival);
            maxima.computation = times.computed.get().max(maxima.computation);
        }
    }
    for number in 0..largest_size {
        let record = team.member(number)?;
        // A worker's call paths of the region and of its closing barrier, which a loop of one region uses again.
        let mut last_paths = None::<(&PathNode, &PathNode)>;
        for MemberPart { index, instance, ordinal, times } in parts_of(record, number, instances) {
            let (region, barrier) = match last_paths {
                _ if number == 0 => (instance.region, instance.barrier),
                Some((region, barrier)) if region.node == instance.region.node => (region, barrier),
                _ => {
                    let mut of_worker = |of_master: &PathNode| thread.profile.path(of_master.node, record.location);
                    *last_paths.insert((of_worker(instance.region)?, of_worker(instance.barrier)?))
                }
            };
            let TeamMaxima { arrival, computation } = maxima[index];
            barrier.metrics.add(Count::Waiting, arrival.min(instance.joined).saturating_sub(times.ready()));
            if number == 0 {
                // The master has counted its own times and visits as they happened.
                region.metrics.add(Count::LongestComputation, if are_outermost { computation } else { 0 });
                continue;
            }
            thread.profile.charge(region, instance.forked, times.started.get());
            region.metrics.add(Count::Visits, 1);
            thread.profile.charge(barrier, record.counted_until(ordinal), instance.joined);
            barrier.metrics.add(Count::Visits, 1);
        }
        record.instances_counted.set(record.instances_done.get());
    }
    Ok(())
}
