//! The run over time: each thread's time per class, in slices of one width.

use popmeter_cube::Anchor;
use serde::Serialize;

use crate::convention::{HELPER_THREAD, MOST_SLICES, SLICE_CLASSES, SLICES_MEMBER, attribute, io};
use crate::efficiency::max;
use crate::{Standard, TimeSplit};

/// One slice of the whole run, whatever the focus.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Slice {
    /// Seconds from the start of the window.
    pub start: f64,
    /// The longest that a master was measured in it.
    pub runtime: f64,
    pub time: TimeSplit,
    pub parallel: Option<f64>,
    pub load_balance: Option<f64>,
    pub communication: Option<f64>,
}

/// Takes the lines of the member one at a time, and holds those of one slice.
pub(crate) struct SliceFold {
    /// In seconds. `None` if the profile has no slices.
    width: Option<f64>,
    /// By location: `None` for a helper, else whether it is a master.
    is_master: Vec<Option<bool>>,
    has_io: bool,
    has_all_threads: bool,
    is_complete: bool,
    /// The slice that is being filled, by class and location.
    open: Option<(usize, [Vec<f64>; SLICE_CLASSES.len()])>,
    slices: Vec<Slice>,
}

impl SliceFold {
    pub fn new(anchor: &Anchor) -> Self {
        let role =
            |thread: &popmeter_cube::Location| (!thread.name.starts_with(HELPER_THREAD)).then_some(thread.rank == 0);
        let nanos = anchor.attributes.get(attribute::SLICE_NANOS).and_then(|text| text.parse::<u64>().ok());
        Self {
            width: nanos.map(|nanos| nanos as f64 / 1e9),
            is_master: anchor.locations.iter().map(role).collect(),
            has_io: anchor.metric(io::TIME).is_some(),
            has_all_threads: !anchor.attributes.contains_key(attribute::UNMEASURED_THREADS),
            is_complete: !anchor.attributes.contains_key(attribute::INCOMPLETE),
            open: None,
            slices: Vec::new(),
        }
    }

    /// Slices come in order.
    pub fn add(&mut self, slice: usize, class: usize, nanos: &[u64]) {
        if self.open.as_ref().is_some_and(|(open, _)| *open != slice) {
            self.close();
        }
        let (_, times) = self.open.get_or_insert_with(|| (slice, SLICE_CLASSES.map(|_| vec![0.0; nanos.len()])));
        times[class] = nanos.iter().map(|&nanos| nanos as f64 / 1e9).collect();
    }

    pub fn read(&mut self, member: &[u8]) -> Result<(), popmeter_cube::Error> {
        let mut nanos = Vec::new();
        let lines = member.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).zip(1..).skip(1);
        for (line, number) in lines.filter(|(line, _)| !line.is_empty()) {
            let earliest = self.open.as_ref().map_or(0, |(open, _)| *open);
            let mut parse = || {
                let mut fields = str::from_utf8(line).ok()?.split(',');
                let slice = fields.next()?.parse().ok().filter(|slice| (earliest..MOST_SLICES).contains(slice))?;
                let class = fields.next().and_then(|name| SLICE_CLASSES.iter().position(|&class| class == name))?;
                nanos = fields.map(str::parse).collect::<Result<_, _>>().ok()?;
                (nanos.len() == self.is_master.len()).then_some((slice, class))
            };
            let damaged = || popmeter_cube::Error::Damaged(format!("line {number} of {SLICES_MEMBER} cannot be read"));
            let (slice, class) = parse().ok_or_else(damaged)?;
            self.add(slice, class, &nanos);
        }
        Ok(())
    }

    fn close(&mut self) {
        let Some(((slice, times), width)) = self.open.take().zip(self.width) else { return };
        let [useful, mpi, openmp, io, overhead, _stopped] = &times;
        let peers = || (0..useful.len()).filter(|&location| self.is_master[location].is_some());
        let measured = |location: usize| [useful, mpi, openmp, io, overhead].map(|times| times[location]).iter().sum();
        let sum = |times: &[f64]| peers().fold(0.0, |sum, location| sum + times[location]);
        // Each master comes before its workers.
        let (mut of_master, mut idle) = (0.0f64, 0.0);
        for location in peers() {
            match self.is_master[location] {
                Some(true) => of_master = measured(location),
                _ => idle += (of_master - measured(location)).max(0.0),
            }
        }
        let runtime = max(peers().map(measured));
        let standard = Standard::new(&Vec::from_iter(peers().map(|location| useful[location])), runtime, None);
        let Standard { parallel, load_balance, communication, .. } =
            if self.is_complete && self.has_all_threads { standard } else { Standard::default() };
        let time = TimeSplit {
            useful: sum(useful),
            mpi: sum(mpi),
            openmp: self.has_all_threads.then(|| sum(openmp)),
            idle: self.has_all_threads.then_some(idle),
            io: self.has_io.then(|| sum(io)),
            overhead: sum(overhead),
        };
        self.slices.push(Slice { start: slice as f64 * width, runtime, time, parallel, load_balance, communication });
    }

    pub fn finish(&mut self) -> Option<Vec<Slice>> {
        self.close();
        self.width.map(|_| std::mem::take(&mut self.slices))
    }
}
