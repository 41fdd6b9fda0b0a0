//! Groups the threads of a run that was cut short by where they were last seen, and puts that into words.
//!
//! In a job that hangs, most threads wait at the same place, and the few that are elsewhere are the suspects. So the
//! places with the fewest threads come first.

use std::collections::BTreeMap;

use popmeter_metrics::Metric;
use popmeter_pop::units::{count, seconds};
use serde::{Deserialize, Serialize};

/// How many threads the note on one place names.
const NAMED_THREADS: usize = 4;
/// How many places get a note.
const NAMED_PLACES: usize = 6;

/// The key is the description of a place, such as "in main > MPI_Recv".
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ThreadPlaces(BTreeMap<String, ThreadsAtPlace>);

#[derive(Clone, Default, Serialize, Deserialize)]
struct ThreadsAtPlace {
    count: u64,
    /// The rank and the thread index of the first few.
    first: Vec<(u32, u32)>,
    /// The longest time since any of the threads had its last measured event.
    longest_nanos: u64,
}

impl ThreadPlaces {
    /// Adds one thread that had been at `place` for `nanos`.
    pub fn add(&mut self, place: String, rank: u32, thread: u32, nanos: u64) {
        let one = ThreadsAtPlace { count: 1, first: vec![(rank, thread)], longest_nanos: nanos };
        self.0.entry(place).or_default().merge(one);
    }

    pub fn merge(&mut self, other: Self) {
        for (place, threads) in other.0 {
            self.0.entry(place).or_default().merge(threads);
        }
    }

    /// A sentence for each of the places with the fewest threads, and one for all other places.
    pub fn notes(&self) -> Vec<String> {
        let mut places: Vec<_> = self.0.iter().collect();
        places.sort_by_key(|(_, threads)| (threads.count, threads.first.first()));
        let mut notes: Vec<_> = places.iter().take(NAMED_PLACES).map(|(place, threads)| threads.note(place)).collect();
        if places.len() > NAMED_PLACES {
            let more = count((places.len() - NAMED_PLACES) as u64, "more place");
            notes.push(format!("Threads were last seen in {more}; the metric {} has all.", Metric::LastSeen.name()));
        }
        notes
    }
}

impl ThreadsAtPlace {
    fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.longest_nanos = self.longest_nanos.max(other.longest_nanos);
        self.first.extend(other.first);
        self.first.truncate(NAMED_THREADS);
    }

    fn note(&self, place: &str) -> String {
        let name = |&(rank, thread): &(u32, u32)| {
            if thread == 0 { format!("rank {rank}") } else { format!("thread {thread} of rank {rank}") }
        };
        let mut who = Vec::from_iter(self.first.iter().map(name)).join(", ");
        if self.count > NAMED_THREADS as u64 {
            who += &format!(" and {} more", self.count - NAMED_THREADS as u64);
        }
        let at_most = if self.count > 1 { "up to " } else { "" };
        format!("Last seen {place}, for {at_most}{}: {who}.", seconds(self.longest_nanos as f64 / 1e9))
    }
}
