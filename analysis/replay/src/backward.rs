//! The last pass, from the end of the run to its start: long-term costs, and the critical path.
//!
//! A wait's cost depends only on waits that end strictly later, so no rank can wait in a circle here.

use std::ops::Range;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::Measure;
use crate::exchange::{Flow, Outbox};
use crate::operation::Entry;
use crate::tape::{Link, Stretch};
use crate::totals::{Spot, Totals};

#[derive(BorshSerialize, BorshDeserialize)]
pub enum Message {
    /// The receiver has caused the sender's wait `number`, and through it `knock_on` times as much further waiting.
    Cost { number: u32, knock_on: f64 },
    /// The critical path goes on here.
    Path { location: u32, time: u64 },
    /// The critical path has left this stretch. This floods the tree of ranks.
    Passed,
}

/// Each wait of `location` in `interval` has led to `rate` times its length in further waiting.
struct Blame {
    location: u32,
    interval: Range<u64>,
    rate: f64,
}

/// What goes from one stretch to the one before it.
pub struct Backward {
    pub rank: u32,
    /// The ranks next to this one in the tree.
    pub neighbours: Vec<u32>,
    /// Where the critical path has got to, if that is on this rank.
    pub path: Option<Entry>,
    blames: Vec<Blame>,
}

struct Wait {
    number: u32,
    time: Range<u64>,
    link: Link,
    knock_on: f64,
    /// The claims on it whose cost is not known yet.
    unsettled: u32,
}

/// The work on one stretch.
pub struct Walk<'a> {
    backward: &'a mut Backward,
    totals: &'a mut Totals,
    stretch: Stretch,
    /// By location, in order. The critical path has yet to pass the first `unpassed` of each.
    waits: Vec<Vec<Wait>>,
    unpassed: Vec<usize>,
    /// By location, the start of the stretch.
    starts: Vec<u64>,
    /// Waits whose cost is known and not yet sent, as locations and indexes.
    settled: Vec<(u32, usize)>,
    unsettled_claims: usize,
    /// Set once the path has left the stretch: who need not be told, and whether the others have been.
    passed: Option<(u32, bool)>,
}

/// The waits that end inside `interval`.
fn covered(waits: &[Wait], interval: &Range<u64>) -> Range<usize> {
    let first = waits.partition_point(|wait| wait.time.end <= interval.start);
    first..first + waits[first..].iter().take_while(|wait| wait.time.end < interval.end).count()
}

impl Blame {
    fn apply(&self, wait: &mut Wait) {
        let inside = wait.time.end - wait.time.start.max(self.interval.start);
        wait.knock_on += self.rate * inside as f64 / (wait.time.end - wait.time.start) as f64;
    }
}

impl Backward {
    pub fn new(rank: u32, neighbours: Vec<u32>, path: Option<Entry>) -> Self {
        Self { rank, neighbours, path, blames: Vec::new() }
    }

    pub fn walk<'a>(&'a mut self, stretch: Stretch, totals: &'a mut Totals) -> Walk<'a> {
        let starts: Vec<_> = stretch
            .tracks
            .iter()
            .map(|track| track.end - track.segments.iter().map(|(_, length)| length).sum::<u64>())
            .collect();
        let mut waits: Vec<Vec<Wait>> = starts.iter().map(|_| Vec::new()).collect();
        for (&link, number) in stretch.links.iter().zip(0..) {
            waits[link.location as usize].push(Wait { number, time: 0..0, link, knock_on: 0.0, unsettled: 0 });
        }
        for ((waits, track), mut time) in waits.iter_mut().zip(&stretch.tracks).zip(starts.iter().copied()) {
            let mut waits = waits.iter_mut();
            for &(state, length) in &track.segments {
                if state.is_waiting() {
                    waits.next().expect("each waiting segment has a link").time = time..time + length;
                }
                time += length;
            }
        }
        self.merge_blames();
        for blame in &self.blames {
            let waits = &mut waits[blame.location as usize];
            covered(waits, &blame.interval).for_each(|index| blame.apply(&mut waits[index]));
        }
        self.blames.retain(|blame| blame.interval.start < starts[blame.location as usize]);
        for claim in &stretch.claims.claims {
            let waits = &mut waits[claim.location as usize];
            covered(waits, &(claim.until - claim.interval..claim.until)).for_each(|index| waits[index].unsettled += 1);
        }
        let mut settled = Vec::new();
        for (waits, location) in waits.iter().zip(0..) {
            settled
                .extend((0..waits.len()).filter(|&index| waits[index].unsettled == 0).map(|index| (location, index)));
        }
        let (unpassed, unsettled_claims) = (waits.iter().map(Vec::len).collect(), stretch.claims.claims.len());
        Walk { backward: self, totals, stretch, waits, unpassed, starts, settled, unsettled_claims, passed: None }
    }

    fn merge_blames(&mut self) {
        self.blames.sort_by_key(|blame| (blame.location, blame.interval.start, blame.interval.end));
        self.blames.dedup_by(|next, kept| {
            let is_alike = (next.location, &next.interval) == (kept.location, &kept.interval);
            kept.rate += if is_alike { next.rate } else { 0.0 };
            is_alike
        });
    }
}

impl Walk<'_> {
    fn settle(&mut self, wait: (u32, u32), knock_on: f64) {
        let claims = &self.stretch.claims;
        let claim =
            &claims.claims[claims.claims.binary_search_by_key(&wait, |claim| claim.wait).expect("it was claimed")];
        let location = claim.location;
        if knock_on > 0.0 {
            for &(activity, nanos) in &claims.excesses[claim.excesses.start as usize..claim.excesses.end as usize] {
                self.totals.add(
                    Measure::LongTermCost(claim.delay),
                    Spot { activity, location },
                    nanos as f64 * claim.share * knock_on,
                );
            }
        }
        let blame = Blame {
            location,
            interval: claim.until - claim.interval..claim.until,
            rate: claim.share * (1.0 + knock_on),
        };
        let waits = &mut self.waits[location as usize];
        for index in covered(waits, &blame.interval) {
            blame.apply(&mut waits[index]);
            waits[index].unsettled -= 1;
            self.settled.extend((waits[index].unsettled == 0).then_some((location, index)));
        }
        let start = self.starts[location as usize];
        if blame.interval.start < start {
            // No wait in an earlier stretch ends later than this, so blames that go on are alike more often.
            self.backward
                .blames
                .push(Blame { interval: blame.interval.start..blame.interval.end.min(start + 1), ..blame });
        }
        self.unsettled_claims -= 1;
    }

    /// Walks back from `at` to the end of a wait, and returns its cause. Each wait is passed once at most.
    fn follow_path(&mut self, at: &mut Entry) -> Option<Entry> {
        let location = at.location;
        let track = &mut self.stretch.tracks[location as usize];
        while let Some(&(state, length)) = track.segments.last() {
            let (start, end) = (track.end - length, track.end.min(at.time));
            track.segments.pop();
            (track.end, at.time) = (start, at.time.min(start));
            if state.is_waiting() {
                self.unpassed[location as usize] -= 1;
                let link = self.waits[location as usize][self.unpassed[location as usize]].link;
                if end > start {
                    return Some(Entry { time: end, rank: link.cause_rank, location: link.cause_location });
                }
            } else if let Some(activity) = state.activity().filter(|_| end > start) {
                self.totals.add(Measure::CriticalPath, Spot { activity, location }, (end - start) as f64);
            }
        }
        None
    }
}

impl Flow for Walk<'_> {
    type Message = Message;

    fn receive(&mut self, from: u32, message: Message) {
        match message {
            Message::Cost { number, knock_on } => self.settle((from, number), knock_on),
            Message::Path { location, time } => {
                self.backward.path = Some(Entry { time, rank: self.backward.rank, location })
            }
            Message::Passed => self.passed = Some((from, false)),
        }
    }

    fn advance(&mut self, outbox: &mut Outbox) -> bool {
        for (location, index) in self.settled.drain(..) {
            let Wait { number, link, knock_on, .. } = self.waits[location as usize][index];
            if link.is_claimed {
                outbox.send(link.cause_rank, Message::Cost { number, knock_on });
            }
        }
        let own = self.backward.rank;
        while let Some(mut at) = self.backward.path.filter(|_| self.passed.is_none()) {
            self.backward.path = match self.follow_path(&mut at) {
                Some(cause) if cause.rank == own => Some(cause),
                Some(Entry { time, rank, location }) => {
                    outbox.send(rank, Message::Path { location, time });
                    None
                }
                None => {
                    self.passed = Some((own, false));
                    Some(at)
                }
            };
        }
        if let Some((informed, is_told @ false)) = &mut self.passed {
            self.backward
                .neighbours
                .iter()
                .filter(|&rank| rank != informed)
                .for_each(|&rank| outbox.send(rank, Message::Passed));
            *is_told = true;
        }
        self.passed.is_some() && self.unsettled_claims == 0
    }
}
