//! The main pass. All ranks go through the run together, one stretch of time after another.
//!
//! A stretch ends where the busiest rank has taken a fixed number of steps. All that a call can have waited for has
//! started before it ends, so a few batched exchanges settle a stretch, and only what is under way outlasts it.

use std::collections::BTreeSet;
use std::error::Error;

use popmeter_eventlog::{Log, Store};
use popmeter_transport::{Mailbox, Outcome};

use crate::delay::Delays;
use crate::exchange::{Exchange, Outbox};
use crate::ideal::Retiming;
use crate::intake::Intake;
use crate::judge::{Books, Judge};
use crate::matching::Matching;
use crate::operation::Message;
use crate::steps::{Call, Steps};
use crate::survey::Fates;
use crate::tape::Tape;
use crate::totals::{Activities, Totals};
use crate::{Setting, Watch};

/// If more than this is under way at once on a rank, the replay ends there.
const MAX_UNDER_WAY: usize = 1 << 18;

pub struct Forward<'a> {
    setting: &'a Setting,
    store: &'a mut Store,
    steps: Option<Steps<'a>>,
    intake: Intake<'a>,
    pub matching: Matching,
    pub judge: Judge<'a>,
    delays: Delays,
    pub totals: Totals,
    pub tape: Tape,
    has_entered_last: bool,
}

/// How far a pass has come.
pub struct Reached {
    pub time: u64,
    pub stretches: usize,
    /// Why it stopped short of its goal.
    pub stop: Option<String>,
}

impl<'a> Forward<'a> {
    pub fn new(
        exchange: &mut Exchange<'_, impl Mailbox>,
        setting: &'a Setting,
        log: &'a mut Log,
        fates: &'a Fates,
        broken: &'a BTreeSet<u64>,
    ) -> Self {
        let Log { store, threads, .. } = log;
        Self {
            setting,
            steps: exchange.local(|_, _| Steps::new(store, threads, fates, setting.timebase)),
            store,
            intake: Intake::new(setting, broken, threads.iter().map(|thread| thread.slot)),
            matching: Matching::new(setting.rank),
            judge: Judge::new(setting),
            delays: Delays::default(),
            totals: Totals::default(),
            tape: Tape(Ok(Vec::new())),
            has_entered_last: false,
        }
    }

    /// Replays up to `goal`, while `watch` allows.
    pub async fn run(
        &mut self,
        exchange: &mut Exchange<'_, impl Mailbox>,
        goal: u64,
        activities: &mut Activities<'_>,
        watch: &mut Watch<'_>,
    ) -> Outcome<Reached> {
        let mut reached = Reached { time: self.setting.start, stretches: 0, stop: None };
        loop {
            let horizon = exchange
                .local(|_, _| self.steps.as_mut().ok_or("it has no steps")?.horizon(self.store, self.setting.stretch));
            let is_flooded = self.matching.under_way() > MAX_UNDER_WAY.max(self.setting.ranks as usize);
            let stop = watch.forward(reached.time).or(is_flooded.then(|| {
                format!("over {MAX_UNDER_WAY} operations were under way to rank {} at once", self.setting.rank)
            }));
            let merge = |all: &mut (u64, Option<String>), (horizon, stop): (u64, Option<String>)| {
                *all = (horizon.min(all.0), all.1.take().or(stop))
            };
            let (horizon, stop) = exchange.agree((horizon.flatten().unwrap_or(goal).min(goal), stop), merge).await?;
            if stop.is_some() {
                return Ok(Reached { stop, ..reached });
            }
            self.stretch(exchange, horizon, activities).await?;
            (reached.time, reached.stretches) = (horizon, reached.stretches + 1);
            if horizon == goal {
                exchange.agree((), |(), ()| ()).await?;
                return Ok(reached);
            }
        }
    }

    async fn stretch(
        &mut self,
        exchange: &mut Exchange<'_, impl Mailbox>,
        horizon: u64,
        activities: &mut Activities<'_>,
    ) -> Outcome<()> {
        exchange.local(|_, outbox| self.announce(horizon, outbox));
        exchange.swap().await?;
        exchange.local(|mail, outbox| {
            mail.read(|from, message| self.matching.receive(from, message, outbox))?;
            self.matching.reply(horizon, outbox);
            Ok(())
        });
        exchange.swap().await?;
        exchange.local(|mail, outbox| {
            mail.read(|from, message| self.matching.receive(from, message, outbox))?;
            let mut books = Books { activities, totals: &mut self.totals, matching: &mut self.matching };
            self.intake.moments.drain(..).for_each(|moment| self.judge.take(moment, &mut books));
            if horizon == self.setting.job_end {
                self.judge.teams.end(horizon, &mut self.judge.history);
            }
            self.delays.tell_causers(&self.judge.history, outbox);
            Ok(())
        });
        exchange.swap().await?;
        exchange.local(|mail, outbox| {
            mail.read(|from, message| match message {
                Message::Waited { time } => self.delays.note(from, time),
                message => self.matching.receive(from, message, outbox),
            })?;
            self.delays.complain(&self.judge.history, activities, outbox);
            Ok(())
        });
        exchange.swap().await?;
        exchange.local(|mail, _| {
            let history = &mut self.judge.history;
            let claims = self.delays.settle(mail, history, activities, &mut self.totals)?;
            self.tape.record(history, claims, self.store)?;
            history
                .timelines
                .iter_mut()
                .for_each(|timeline| timeline.age(self.setting.exact_segments, &mut self.delays.own));
            Ok(())
        });
        exchange.follow(&mut Retiming::new(&mut self.judge.ideal, &mut self.matching.graph)).await;
        exchange.local(|_, _| {
            let Matching { graph, channels, meetings, .. } = &mut self.matching;
            self.intake.keep(graph);
            channels.keep(graph);
            meetings.keep(graph);
            graph.clear();
            Ok(())
        });
        Ok(())
    }

    fn announce(&mut self, horizon: u64, outbox: &mut Outbox) -> Result<(), Box<dyn Error>> {
        let Self { setting, intake, matching, totals, .. } = self;
        let steps = self.steps.as_mut().ok_or("it has no steps")?;
        if !self.has_entered_last && setting.end <= horizon {
            steps.take_until(self.store, setting.end)?.for_each(|step| intake.take(step, matching, totals, outbox));
            let last = Call {
                node: setting.last_node,
                enter: setting.end,
                leave: setting.job_end,
                polled: setting.last_polls,
                ..Call::default()
            };
            intake.enter_last(last, matching, totals, outbox);
            self.has_entered_last = true;
        }
        steps.take_until(self.store, horizon)?.for_each(|step| intake.take(step, matching, totals, outbox));
        if horizon == setting.job_end {
            intake.leave_last(matching, outbox);
        }
        Ok(())
    }
}
