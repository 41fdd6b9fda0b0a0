//! The events of a parallel region. The master calls `fork`, every member `begin` and `arrive`, and the master `join`.

use popmeter_eventlog::{Event, TeamEvent};
use popmeter_metrics::{CallClass, Count};
use popmeter_primitives::{OutOfMemory, reserve_on_own_stack};
use popmeter_recording::{MAX_REPEATS, NodeId, Operation, ROOT};

use crate::accounting::path_node::{ParallelParts, PathNode};
use crate::paradigms::openmp::state::{MasterFork, OpenMpState, RegionInstance, TeamMembership};
use crate::paradigms::openmp::team::{BATCH, MemberRecord, OmpTeam, set_if_changed};
use crate::thread::region_stack::RegionStack;
use crate::thread::site::EventSite;
use crate::thread::state::ThreadCore;

static BODY: Operation = Operation { name: "!$omp parallel", class: CallClass::Body };
static CLOSING_BARRIER: Operation = Operation { name: "!$omp implicit barrier", class: CallClass::ImplicitBarrier };

/// Logs `event` as a call of no length at `node`, at the tick `time`.
#[inline(always)]
fn log_team_event(thread: &mut ThreadCore, node: NodeId, time: u64, event: TeamEvent) {
    thread.log_span(node, time, time);
    thread.log(Event::Team(event));
}

/// The call paths of the body and of the closing barrier below the parallel construct `region`.
#[inline(always)]
fn parts_of(thread: &mut ThreadCore, region: &'static PathNode) -> Result<ParallelParts, OutOfMemory> {
    if let Some(parts) = region.parts.get() {
        return Ok(parts);
    }
    let mut part = |operation| {
        thread.locator.locate(&EventSite::direct(operation), region, RegionStack::EMPTY, &mut thread.profile)
    };
    let parts = ParallelParts { body: part(&BODY)?, closing_barrier: part(&CLOSING_BARRIER)? };
    region.parts.set(Some(parts));
    Ok(parts)
}

impl OpenMpState {
    /// Takes an idle worker out of its last team, since it is given work outside any team, as in a league of the
    /// `teams` construct. It then counts as a helper thread.
    pub fn leave_last_team(&mut self, thread: &mut ThreadCore) -> Result<(), OutOfMemory> {
        if self.is_idle_worker(thread) {
            self.forget_constructs();
            thread.nesting_level = 0;
            thread.base = thread.profile.path(ROOT, thread.location)?;
            let own = thread.location;
            let now = thread.clock.now();
            log_team_event(thread, ROOT, now, TeamEvent::Leave { location_id: own });
        }
        Ok(())
    }

    #[inline(always)]
    fn enter_team(
        &mut self,
        thread: &mut ThreadCore,
        team: &'static OmpTeam,
        record: &'static MemberRecord,
        body: &'static PathNode,
    ) -> Result<&mut TeamMembership, OutOfMemory> {
        reserve_on_own_stack(&mut self.teams, 1)?;
        // `leave_barrier` relies on this room, as it must not allocate.
        reserve_on_own_stack(&mut self.pending_barriers, BATCH)?;
        self.teams.push(TeamMembership {
            team,
            record,
            body,
            size: 0,
            skipped_forks: 0,
            fork: None,
            started: None,
            times: None,
            computed_before: thread.profile.computed,
            barriers: 0,
            outer_tasks: self.tasks.len(),
            outer_barriers: self.pending_barriers.len(),
            outer_in_tasks: self.in_tasks,
        });
        thread.nesting_level += 1;
        Ok(self.teams.last_mut().expect("just pushed"))
    }

    /// The thread is about to start a team. Returns `None` if the region is not measured, because it lies inside a
    /// measured call or is nested too deeply.
    #[inline]
    pub fn fork(&mut self, thread: &mut ThreadCore, site: &EventSite) -> Result<Option<&'static OmpTeam>, OutOfMemory> {
        // The call paths of each nested region start at a new base, so the call tree's limit on the repeats within one
        // path would not stop a recursion.
        if self.teams.len() >= MAX_REPEATS {
            thread.recorder.note_deep_regions();
            return Ok(None);
        }
        if thread.try_enter(site).is_none() && thread.enter(site)?.is_none() {
            return Ok(None);
        }
        let region = thread.profile.last;
        let forked = thread.profile.since;
        let recorder = thread.recorder;
        recorder.first_to_fork.get_or_init(|| thread.location);
        // From here on, the master's time is counted like that of any other member.
        thread.profile.pause();
        let ParallelParts { body, closing_barrier } = parts_of(thread, region)?;
        let depth = self.teams.iter().filter(|outer| outer.fork.is_some() && outer.size > 1).count() as u32;
        let level = self.teams.len();
        let team = match self.last_forked {
            Some(team) if level == 0 && team.location == region.location => team,
            _ => OmpTeam::find(recorder, region.location, depth, level)?,
        };
        if level == 0 {
            self.last_forked = Some(team);
        }
        set_if_changed(&team.body, body.node.into());
        set_if_changed(&team.barrier, closing_barrier.node.into());
        let outer_base = thread.base;
        self.enter_team(thread, team, team.member(0)?, body)?.fork = Some(MasterFork { region, forked, outer_base });
        thread.profile.totals.open_parallel_regions.add(1);
        log_team_event(
            thread,
            region.node,
            forked,
            TeamEvent::Fork { team: team.number, barrier: closing_barrier.node },
        );
        Ok(Some(team))
    }

    /// The thread starts a region that is not measured, and whose end will be reported to [`Self::join_innermost`].
    pub fn skip_fork(&mut self) {
        if let Some(membership) = self.teams.last_mut() {
            membership.skipped_forks += 1;
        }
    }

    /// Like [`Self::join`], for a runtime that cannot be trusted to say which region ends.
    #[inline]
    pub fn join_innermost(&mut self, thread: &mut ThreadCore) -> Result<(), OutOfMemory> {
        match self.teams.last_mut() {
            Some(membership) if membership.skipped_forks > 0 => membership.skipped_forks -= 1,
            Some(&mut TeamMembership { team, fork: Some(_), .. }) => self.join(thread, team)?,
            _ => {}
        }
        Ok(())
    }

    /// The thread starts on the region's body, as thread number `index` in a team of `size` threads.
    #[inline]
    pub fn begin(
        &mut self,
        thread: &mut ThreadCore,
        team: &'static OmpTeam,
        index: u32,
        size: u32,
    ) -> Result<(), OutOfMemory> {
        let now = thread.clock.now();
        if index > 0 {
            // A worker is in no other team, even if the runtime has not reported the end of its last one.
            self.forget_constructs();
            thread.nesting_level = 0;
            if !thread.profile.is_paused() {
                thread.profile.pause();
            }
            // The team may have been forked under a recorder that another has since replaced.
            if std::ptr::eq(team.recorder, thread.recorder) {
                let record = team.member(index)?;
                let node = team.body.get() as NodeId;
                let is_same_as_last = (thread.base.node, thread.base.location) == (node, record.location);
                let body = if is_same_as_last { thread.base } else { thread.profile.path(node, record.location)? };
                self.enter_team(thread, team, record, body)?;
                thread.sampler.location.set(body.location.into());
            }
        }
        let Some(membership) = self.membership_in(team).filter(|membership| membership.started.is_none()) else {
            return Ok(());
        };
        membership.size = size;
        membership.started = Some(now);
        let TeamMembership { body, fork, .. } = *membership;
        // The master counts its own time in the fork at once, because the join may never come.
        if let Some(MasterFork { region, forked, .. }) = fork {
            thread.profile.charge(region, forked, now);
        }
        thread.base = body;
        thread.profile.resume(now, body, false);
        log_team_event(thread, body.node, now, TeamEvent::Begin { team: team.number, location_id: body.location });
        Ok(())
    }

    /// `None` unless `team` is the innermost team that the thread is in.
    #[inline(always)]
    fn membership_in(&mut self, team: &OmpTeam) -> Option<&mut TeamMembership> {
        self.teams.last_mut().filter(|membership| std::ptr::eq(membership.team, team))
    }

    /// The thread has finished the region's body, and arrives at the closing barrier.
    #[inline]
    pub fn arrive(&mut self, thread: &mut ThreadCore, team: &OmpTeam) -> Result<(), OutOfMemory> {
        let now = thread.clock.now();
        let Some(membership) =
            self.membership_in(team).filter(|membership| membership.started.is_some() && membership.times.is_none())
        else {
            return Ok(());
        };
        let TeamMembership { record, body, started, computed_before, outer_tasks, .. } = *membership;
        let done = record.instances_done.get();
        let times = &record.instances[done as usize % BATCH];
        membership.times = Some(times);
        // Tasks and user regions that the body has begun and not ended, as after a cancellation, end here.
        self.tasks.truncate(outer_tasks);
        thread.nesting_level = self.nesting_level();
        thread.drop_regions_above(thread.nesting_level - 1);
        self.drop_untimed_tasks_above(thread.nesting_level - 1);
        thread.base = body;
        thread.profile.switch_through(now, body, thread.profile.pause_path(), true)?;
        log_team_event(thread, body.node, now, TeamEvent::Arrive);
        if !self.pending_barriers.is_empty() {
            self.count_barrier_waits()?;
        }
        times.started.set(started.unwrap_or(now));
        times.arrived.set(now);
        times.in_tasks.set(0);
        times.computed.set(thread.profile.computed.wrapping_sub(computed_before));
        record.instances_done.set(done + 1);
        // Starts to fetch a cache line that a later instance will write, and that the master has read last.
        popmeter_arch::prepare_to_write(&record.instances[(done as usize + 4) % BATCH]);
        Ok(())
    }

    /// The region has ended, and its master goes on after it.
    #[inline]
    pub fn join(&mut self, thread: &mut ThreadCore, team: &OmpTeam) -> Result<(), OutOfMemory> {
        if self.membership_in(team).is_some_and(|membership| membership.times.is_none()) {
            self.arrive(thread, team)?;
        }
        let now = thread.clock.now();
        let Some(membership) = self.teams.pop_if(|membership| std::ptr::eq(membership.team, team)) else {
            return Ok(());
        };
        thread.nesting_level -= 1;
        let Some(MasterFork { region, forked, outer_base }) = membership.fork else { return Ok(()) };
        thread.profile.totals.open_parallel_regions.add(1u64.wrapping_neg());
        self.in_tasks = membership.outer_in_tasks;
        let barrier = parts_of(thread, region)?.closing_barrier;
        if membership.times.is_some() {
            let record = membership.record;
            thread.profile.charge(barrier, record.counted_until(record.latest_instance()), now);
            barrier.metrics.add(Count::Visits, 1);
        }
        thread.base = outer_base;
        thread.profile.resume(now, region, false);
        log_team_event(thread, region.node, now, TeamEvent::Join);
        self.note_joined(
            thread,
            RegionInstance { team: membership.team, region, barrier, size: membership.size, forked, joined: now },
        )
    }
}
