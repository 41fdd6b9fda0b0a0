//! The run over time: each thread's time per class, in slices of one width.

use popmeter_cube::Anchor;
use popmeter_metrics::TimeClass;
use popmeter_recording::SLICES;
use serde::Serialize;

use crate::convention::{SLICES_MEMBER, attribute};
use crate::sums::{Input, Sums};
use crate::teams::Teams;
use crate::{Efficiencies, Error, Moment, Period, Standard, TimeSplit};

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

/// Calls `visit` with the slice, the class and the nanoseconds of each line of the member.
pub(crate) fn read(
    member: &[u8],
    locations: usize,
    mut visit: impl FnMut(usize, TimeClass, &[u64]),
) -> Result<(), popmeter_cube::Error> {
    let (mut nanos, mut earliest) = (Vec::new(), 0);
    let lines = member.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).zip(1..).skip(1);
    for (line, number) in lines.filter(|(line, _)| !line.is_empty()) {
        let mut parse = || {
            let mut fields = str::from_utf8(line).ok()?.split(',');
            let slice = fields.next()?.parse().ok().filter(|slice| (earliest..SLICES).contains(slice))?;
            let class = fields.next().and_then(TimeClass::recorded_as)?;
            nanos = fields.map(str::parse).collect::<Result<_, _>>().ok()?;
            (nanos.len() == locations).then_some((slice, class))
        };
        let damaged = || popmeter_cube::Error::Damaged(format!("line {number} of {SLICES_MEMBER} cannot be read"));
        let (slice, class) = parse().ok_or_else(damaged)?;
        visit(slice, class, &nanos);
        earliest = slice;
    }
    Ok(())
}

/// Takes the lines of the member one at a time, and holds those of one slice unless a period is to be made of them.
pub(crate) struct SliceFold {
    /// In seconds. `None` if the profile has no slices.
    width: Option<f64>,
    teams: Teams,
    open: Option<(usize, Sums)>,
    slices: Vec<Slice>,
    /// Beside `slices`.
    kept: Option<Vec<Sums>>,
}

impl SliceFold {
    pub fn new(anchor: &Anchor, keeps_sums: bool) -> Self {
        let nanos = anchor.attributes.get(attribute::SLICE_NANOS).and_then(|text| text.parse::<u64>().ok());
        Self {
            width: nanos.map(|nanos| nanos as f64 / 1e9),
            teams: Teams::new(anchor),
            open: None,
            slices: Vec::new(),
            kept: keeps_sums.then(Vec::new),
        }
    }

    /// Slices come in order.
    pub fn add(&mut self, slice: usize, class: TimeClass, nanos: &[u64]) {
        if self.open.as_ref().is_some_and(|(open, _)| *open != slice) {
            self.close();
        }
        let (_, sums) = self.open.get_or_insert_with(|| (slice, Sums::default()));
        let seconds: Vec<_> = nanos.iter().map(|&nanos| nanos as f64 / 1e9).collect();
        if let Some(input) = class.metrics().first().and_then(|metric| Input::of(metric.name())) {
            sums.add(input, false, &seconds);
            sums.add(Input::Time, false, &seconds);
        }
    }

    fn close(&mut self) {
        let Some(((slice, mut sums), width)) = self.open.take().zip(self.width) else { return };
        let mut idle = vec![0.0; sums.of(Input::Time).len()];
        for team in self.teams.teams.iter().filter(|_| !sums.of(Input::Time).is_empty()) {
            for worker in team.threads.clone().skip(1) {
                idle[worker] = (sums.at(Input::Time, team.master()) - sums.at(Input::Time, worker)).max(0.0);
            }
        }
        sums.add(Input::Idle, false, &idle);
        sums.add(Input::Time, false, &idle);
        let Efficiencies { runtime, time, standard, .. } = self.teams.efficiencies_of_classes(&sums, false);
        let Standard { parallel, load_balance, communication, .. } = standard;
        self.slices.push(Slice { start: slice as f64 * width, runtime, time, parallel, load_balance, communication });
        self.kept.as_mut().into_iter().for_each(|kept| kept.push(std::mem::take(&mut sums)));
    }

    pub fn finish(&mut self) -> Option<Vec<Slice>> {
        self.close();
        self.width.map(|_| self.slices.clone())
    }

    /// The sums of the slices that `period` reaches into, and when those start and end.
    pub fn period(&mut self, anchor: &Anchor, period: Period) -> Result<(Sums, Period<f64>), Error> {
        self.close();
        let (width, last) = self.width.zip(self.slices.last()).ok_or_else(|| Error::no_slices(anchor))?;
        let length = last.start + last.runtime.min(width);
        let [from, to] = [period.from, period.to].map(|moment| match moment {
            Moment::Seconds(seconds) => seconds,
            Moment::Share(share) => share * length,
        });
        // Rounding must not bring in a slice that the period only touches.
        let margin = width * 1e-9;
        let is_reached =
            |slice: &Slice| from < to.min(length) && slice.start + margin < to && from < slice.start + width - margin;
        let (mut sums, mut covered) = (Sums::default(), None::<Period<f64>>);
        for (slice, part) in self.slices.iter().zip(self.kept.iter().flatten()).filter(|(slice, _)| is_reached(slice)) {
            sums.absorb(part);
            let from = covered.map_or(slice.start, |covered| covered.from);
            covered = Some(Period { from, to: (slice.start + width).min(length) });
        }
        Ok((sums, covered.ok_or(Error::EmptyPeriod { from, to, length })?))
    }
}
