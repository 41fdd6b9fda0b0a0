//! What the forward pass leaves of each stretch for the backward pass.

use std::error::Error;

use popmeter_eventlog::{Full, Place, Store};
use serde::{Deserialize, Serialize};

use crate::delay::Claims;
use crate::history::{History, Wait};
use crate::timeline::Track;

/// A wait. Its times are those of its location's next waiting segment.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Link {
    pub location: u32,
    pub cause_rank: u32,
    pub cause_location: u32,
    /// Whether the causer has a claim for it.
    pub is_claimed: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Stretch {
    /// By location.
    pub tracks: Vec<Track>,
    pub links: Vec<Link>,
    pub claims: Claims,
    /// Where the stretch before is, if that is on disk. A list of all would grow with the run.
    earlier: Option<(u64, usize)>,
}

/// The stretches that no later one points to, or why there was no room for them.
pub struct Tape(pub Result<Vec<Place>, Full>);

impl Tape {
    pub fn record(&mut self, history: &mut History, claims: Claims, store: &mut Store) -> Result<(), Box<dyn Error>> {
        let link = |wait: Wait| Link {
            location: wait.location,
            cause_rank: wait.cause.rank,
            cause_location: wait.cause.location,
            is_claimed: wait.delay.is_some(),
        };
        let tracks = history.timelines.iter_mut().map(|timeline| timeline.track()).collect();
        let mut stretch = Stretch { tracks, links: history.waits.drain(..).map(link).collect(), claims, earlier: None };
        if let Ok(places) = &mut self.0 {
            if let Some(Place::Disk { offset, length }) = places.pop_if(|place| matches!(place, Place::Disk { .. })) {
                stretch.earlier = Some((offset, length));
            }
            match store.put(&postcard::to_stdvec(&stretch)?) {
                Ok(place) => places.push(place),
                Err(full) => self.0 = Err(full),
            }
        }
        Ok(())
    }

    /// Takes the latest stretch off the tape.
    pub fn rewind(&mut self, store: &Store) -> Result<Stretch, Box<dyn Error>> {
        let mut bytes = Vec::new();
        let places = self.0.as_mut().map_err(|full| full.to_string())?;
        store.read(&places.pop().ok_or("its tape is too short")?, &mut bytes)?;
        let stretch: Stretch = postcard::from_bytes(&bytes)?;
        places.extend(stretch.earlier.map(|(offset, length)| Place::Disk { offset, length }));
        Ok(stretch)
    }
}
