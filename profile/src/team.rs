//! The one model of OpenMP teams, which every runtime's events feed.
//!
//! A member counts its own time from the start of the region's body until it arrives at the closing barrier, or until the
//! end of the last task that it runs there. The rest (the fork, that barrier and the waiting in it) is counted by the
//! master after the join, from what members have left in their seats. So nothing depends on events that runtimes report
//! late or not at all. The runtime's own fork and barriers order all accesses to a [`Team`].

mod barriers;
mod seats;
mod tasks;

use popmeter_eventlog::{Event, Team as Step};
use popmeter_metrics::{CallClass, Count};
use popmeter_primitives::OutOfMemory;
use popmeter_recording::{NodeId, Operation};

use self::barriers::Unsettled;
pub use self::seats::Team;
use self::seats::set_if_changed;
pub(crate) use self::seats::{BATCH, Seat};
use self::tasks::Running;
use crate::closing::{Joined, Turn};
use crate::ledger::Point;
use crate::{Site, Thread};

static BODY: Operation = Operation { name: "!$omp parallel", class: CallClass::Body };
static CLOSING_BARRIER: Operation = Operation { name: "!$omp implicit barrier", class: CallClass::ImplicitBarrier };

/// A region that the thread is in.
#[repr(align(128))]
struct Member {
    team: &'static Team,
    seat: &'static Seat,
    body: &'static Point,
    size: u32,
    /// Regions that it has since begun and not ended, and that have no team here.
    skipped_forks: u32,
    /// For the master: the region, the time of the fork, and the base to return to.
    fork: Option<(&'static Point, u64, &'static Point)>,
    started: Option<u64>,
    /// Set once it has come to the closing barrier.
    turn: Option<&'static Turn>,
    computed_before: u64,
    barriers: usize,
    /// The lengths of the thread's lists when it joined.
    outer_tasks: usize,
    outer_unsettled: usize,
    outer_in_tasks: u64,
}

#[derive(Default)]
pub(crate) struct Membership {
    teams: Vec<Member>,
    tasks: Vec<Running>,
    unsettled: Vec<Unsettled>,
    /// How long the thread has run tasks since it arrived at the barrier that it is in.
    in_tasks: u64,
    /// From outside any team.
    last_forked: Option<&'static Team>,
}

impl Membership {
    #[inline(always)]
    pub fn is_in_team(&self) -> bool {
        !self.teams.is_empty()
    }

    /// How many teams and tasks the thread is in.
    #[inline(always)]
    pub fn level(&self) -> usize {
        self.teams.len() + self.tasks.len()
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        self.teams.clear();
        self.tasks.clear();
        self.unsettled.clear();
    }
}

impl Thread {
    pub(crate) fn is_idle_worker(&self) -> bool {
        self.ledger.is_paused() && self.membership.teams.first().is_some_and(|member| member.fork.is_none())
    }

    /// A worker is given work outside any team, as in a league. It then counts as a helper.
    pub fn leave_last_team(&mut self) -> Result<(), OutOfMemory> {
        if self.is_idle_worker() {
            self.membership.clear();
            self.base = self.ledger.point(popmeter_recording::ROOT, self.slot)?;
            self.log_step(popmeter_recording::ROOT, self.clock.now(), Step::Leave { slot: self.slot });
        }
        Ok(())
    }

    #[inline(always)]
    fn log_step(&mut self, node: NodeId, time: u64, step: Step) {
        self.log_span(node, time, time);
        self.log(Event::Team(step));
    }

    /// The innermost team that the thread is in, and whether it is that team's master.
    #[inline]
    pub fn team(&self) -> Option<(&'static Team, bool)> {
        self.membership.teams.last().map(|member| (member.team, member.fork.is_some()))
    }

    #[inline(always)]
    fn join_team(
        &mut self,
        team: &'static Team,
        seat: &'static Seat,
        body: &'static Point,
    ) -> Result<&mut Member, OutOfMemory> {
        let Membership { teams, tasks, unsettled, in_tasks, .. } = &mut self.membership;
        teams.try_reserve(1)?;
        unsettled.try_reserve(BATCH)?;
        teams.push(Member {
            team,
            seat,
            body,
            size: 0,
            skipped_forks: 0,
            fork: None,
            started: None,
            turn: None,
            computed_before: self.ledger.computed,
            barriers: 0,
            outer_tasks: tasks.len(),
            outer_unsettled: unsettled.len(),
            outer_in_tasks: *in_tasks,
        });
        Ok(teams.last_mut().expect("just pushed"))
    }

    /// A region's body and its closing barrier.
    #[inline(always)]
    fn parts(&mut self, region: &'static Point) -> Result<[&'static Point; 2], OutOfMemory> {
        if let Some(parts) = region.parts.get() {
            return Ok(parts);
        }
        let mut part = |operation| self.locator.locate(&Site::direct(operation), region, &[], &mut self.ledger);
        let parts = [part(&BODY)?, part(&CLOSING_BARRIER)?];
        region.parts.set(Some(parts));
        Ok(parts)
    }

    /// The thread is about to start a team. `None` if that happens inside a measured call.
    #[inline]
    pub fn fork(&mut self, site: &Site) -> Result<Option<&'static Team>, OutOfMemory> {
        // Each level is a base of its own, so the tree's limits on paths would not stop a recursion.
        if self.membership.teams.len() >= popmeter_recording::MAX_REPEATS {
            self.recorder.note_deep_regions();
            return Ok(None);
        }
        if self.try_enter(site).is_none() && self.enter(site)?.is_none() {
            return Ok(None);
        }
        let (region, forked, recorder) = (self.ledger.last, self.ledger.since, self.recorder);
        recorder.first_forker.get_or_init(|| self.slot);
        // From here on the master is a member like any other.
        self.ledger.pause();
        let [body, barrier] = self.parts(region)?;
        let led = self.membership.teams.iter().filter(|member| member.fork.is_some() && member.size > 1);
        let (slot, depth, level) = (region.slot, led.count() as u32, self.membership.teams.len());
        let new = || Team::new(recorder, slot, depth);
        let team = match self.membership.last_forked {
            Some(team) if level == 0 && team.slot == slot => team,
            _ => recorder.teams.get_or_insert_with([slot as usize, depth as usize, level], new)?,
        };
        if level == 0 {
            self.membership.last_forked = Some(team);
        }
        set_if_changed(&team.body, body.node.into());
        set_if_changed(&team.barrier, barrier.node.into());
        let outer = self.base;
        self.join_team(team, team.seat(0)?, body)?.fork = Some((region, forked, outer));
        self.ledger.account.open_regions.add(1);
        self.log_step(region.node, forked, Step::Fork { team: team.number, barrier: barrier.node });
        Ok(Some(team))
    }

    /// The thread starts a region that gets no team, and whose end will be given to [`Self::join_innermost`].
    pub fn skip_fork(&mut self) {
        if let Some(member) = self.membership.teams.last_mut() {
            member.skipped_forks += 1;
        }
    }

    /// [`Self::join`] for a runtime that cannot be trusted to say which region ends.
    #[inline]
    pub fn join_innermost(&mut self) -> Result<(), OutOfMemory> {
        match self.membership.teams.last_mut() {
            Some(member) if member.skipped_forks > 0 => member.skipped_forks -= 1,
            Some(&mut Member { team, fork: Some(_), .. }) => self.join(team)?,
            _ => {}
        }
        Ok(())
    }

    /// The thread starts on the region's body, as number `index` of `size`.
    #[inline]
    pub fn begin(&mut self, team: &'static Team, index: u32, size: u32) -> Result<(), OutOfMemory> {
        let now = self.clock.now();
        if index > 0 {
            // A worker is in no other team, whatever its last one left unsaid.
            self.membership.clear();
            if !self.ledger.is_paused() {
                self.ledger.pause();
            }
            if std::ptr::eq(team.recorder, self.recorder) {
                let (seat, node) = (team.seat(index)?, team.body.get() as NodeId);
                let is_again = (self.base.node, self.base.slot) == (node, seat.slot);
                let body = if is_again { self.base } else { self.ledger.point(node, seat.slot)? };
                self.join_team(team, seat, body)?;
                self.observation.slot.set(body.slot.into());
            }
        }
        let Some(member) = self.member_of(team).filter(|member| member.started.is_none()) else { return Ok(()) };
        (member.size, member.started) = (size, Some(now));
        let Member { body, fork, .. } = *member;
        // The master does not leave this to the join, which may never come.
        fork.inspect(|&(region, forked, _)| self.ledger.charge(region, forked, now));
        self.base = body;
        self.ledger.resume(now, body, false);
        self.log_step(body.node, now, Step::Begin { team: team.number, slot: body.slot });
        Ok(())
    }

    #[inline(always)]
    fn member_of(&mut self, team: &Team) -> Option<&mut Member> {
        self.membership.teams.last_mut().filter(|member| std::ptr::eq(member.team, team))
    }

    /// The thread has finished the region's body.
    #[inline]
    pub fn arrive(&mut self, team: &Team) -> Result<(), OutOfMemory> {
        let now = self.clock.now();
        let Some(member) = self.member_of(team).filter(|member| member.started.is_some() && member.turn.is_none())
        else {
            return Ok(());
        };
        let Member { seat, body, started, computed_before, outer_tasks, .. } = *member;
        let taken = seat.turns_taken.get();
        let turn = &seat.turns[taken as usize % BATCH];
        member.turn = Some(turn);
        // Whatever has begun without an end, as by cancellation, ends here.
        self.membership.tasks.truncate(outer_tasks);
        self.drop_regions_above(self.membership.level() - 1);
        self.base = body;
        self.ledger.switch_through(now, body, self.ledger.pause_point(), true)?;
        self.log_step(body.node, now, Step::Arrive);
        if !self.membership.unsettled.is_empty() {
            self.settle_barriers()?;
        }
        turn.started.set(started.unwrap_or(now));
        turn.arrived.set(now);
        turn.in_tasks.set(0);
        turn.computed.set(self.ledger.computed.wrapping_sub(computed_before));
        seat.turns_taken.set(taken + 1);
        seat.turns[(taken as usize + 4) % BATCH].prepare();
        Ok(())
    }

    /// The master goes on after the region.
    #[inline]
    pub fn join(&mut self, team: &Team) -> Result<(), OutOfMemory> {
        if self.member_of(team).is_some_and(|member| member.turn.is_none()) {
            self.arrive(team)?;
        }
        let now = self.clock.now();
        let Some(member) = self.membership.teams.pop_if(|member| std::ptr::eq(member.team, team)) else {
            return Ok(());
        };
        let Some((region, forked, outer)) = member.fork else { return Ok(()) };
        self.ledger.account.open_regions.add(1u64.wrapping_neg());
        self.membership.in_tasks = member.outer_in_tasks;
        let [_, barrier] = self.parts(region)?;
        if member.turn.is_some() {
            self.ledger.charge(barrier, member.seat.counted_until(member.seat.latest_turn()), now);
            barrier.tally.add(Count::Visits, 1);
        }
        self.base = outer;
        self.ledger.resume(now, region, false);
        self.log_step(region.node, now, Step::Join);
        self.close(Joined { team: member.team, region, barrier, size: member.size, forked, joined: now })
    }
}
