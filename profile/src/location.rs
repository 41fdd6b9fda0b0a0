//! Locations, which are the columns of a profile.
//!
//! Each system thread has a location of its own, for its time outside any team. In a team, time goes to the location of
//! the thread number instead, since a runtime may give that number to another system thread in each region.

use popmeter_metrics::LocationKind;
use popmeter_primitives::{FastMap, OutOfMemory};

/// The index of a location in its process. The event log and pieces store these numbers.
pub(crate) type LocationId = u32;

/// Identifies the location of a team's worker. A recording lists workers in the order of these fields.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TeamPosition {
    /// How many teams of several threads the master already led when it forked this one.
    pub depth: u32,
    pub master: LocationId,
    pub thread_number: u32,
}

/// All locations of a process.
#[derive(Default)]
pub(crate) struct LocationTable {
    /// Indexed by location. `None` for a system thread's own location.
    positions: Vec<Option<TeamPosition>>,
    by_position: FastMap<TeamPosition, LocationId>,
}

impl LocationTable {
    fn add(&mut self, position: Option<TeamPosition>) -> Result<LocationId, OutOfMemory> {
        self.positions.try_reserve(1)?;
        self.positions.push(position);
        Ok(self.positions.len() as LocationId - 1)
    }

    /// Makes the own location of a new system thread.
    pub fn add_thread(&mut self) -> Result<LocationId, OutOfMemory> {
        self.add(None)
    }

    /// Returns the location of the worker at `position`, which is made at its first use.
    pub fn worker(&mut self, position: TeamPosition) -> Result<LocationId, OutOfMemory> {
        if let Some(&known) = self.by_position.get(&position) {
            return Ok(known);
        }
        self.by_position.try_reserve(1)?;
        let new = self.add(Some(position))?;
        self.by_position.insert(position, new);
        Ok(new)
    }

    pub fn position(&self, location: LocationId) -> Option<TeamPosition> {
        self.positions[location as usize]
    }

    /// What `location` is to a process whose master thread has the location `master`.
    pub fn kind(&self, location: LocationId, master: LocationId) -> LocationKind {
        if location == master {
            LocationKind::Master
        } else if self.outermost_master(location) == master {
            LocationKind::Worker
        } else {
            LocationKind::Helper
        }
    }

    /// The thread that has forked the outermost team around `location`. Outside any team, that is `location` itself.
    fn outermost_master(&self, location: LocationId) -> LocationId {
        self.position(location).map_or(location, |position| self.outermost_master(position.master))
    }
}
