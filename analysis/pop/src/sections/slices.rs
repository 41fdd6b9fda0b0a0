//! The run over time. The recorder divides a run into *time slices* of equal width, and keeps each thread's time per
//! time class in each. Slices have no call paths.

use popmeter_cube::Anchor;
use popmeter_metrics::TimeClass;
use popmeter_recording::SLICES;
use serde::Serialize;

use super::subtrees::RankDistribution;
use crate::convention::{SLICES_MEMBER, attribute};
use crate::error::Error;
use crate::focus::request::{Period, PeriodBound};
use crate::models::efficiencies::Efficiencies;
use crate::models::location_sums::{LocationSums, Quantity};
use crate::models::standard::StandardModel;
use crate::models::teams::RankTeams;
use crate::models::time_split::TimeSplit;

/// The times and the standard efficiencies of one time slice. They cover all call paths, whatever the focus.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct SliceEfficiencies {
    /// When the slice starts, in seconds from the start of the measured window.
    pub start: f64,
    /// The most seconds for which any thread was measured in the slice. It is less than the width in the last slice,
    /// and where the measurement was stopped.
    pub runtime: f64,
    pub time: TimeSplit,
    pub parallel: Option<f64>,
    pub load_balance: Option<f64>,
    pub communication: Option<f64>,
    /// The masters' time outside MPI, from which the advice tells when ranks are out of balance.
    #[serde(skip)]
    pub(crate) outside_mpi: RankDistribution,
}

/// Parses the file [`SLICES_MEMBER`], and calls `visit` for each line with the slice's number, the time class, and the
/// nanoseconds of each of the `locations`. Slices that are out of order count as damage.
pub(crate) fn read_slices(
    member: &[u8],
    locations: usize,
    mut visit: impl FnMut(usize, TimeClass, &[u64]),
) -> Result<(), popmeter_cube::Error> {
    let mut nanos = Vec::new();
    let mut earliest = 0;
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

/// Computes the efficiencies of each slice from the lines of the slices' file. It holds the sums of only one slice at a
/// time, unless they are needed for a report on a period.
pub(crate) struct SliceFold {
    /// The width of a slice in seconds. `None` if the profile has no slices.
    width: Option<f64>,
    teams: RankTeams,
    /// The number and the sums of the slice whose lines are being added.
    open: Option<(usize, LocationSums)>,
    slices: Vec<SliceEfficiencies>,
    /// The sums of each of `slices`, if they are kept for a period.
    kept: Option<Vec<LocationSums>>,
}

impl SliceFold {
    /// `keeps_sums` must be true if [`Self::period`] is to be called.
    pub fn new(anchor: &Anchor, teams: RankTeams, keeps_sums: bool) -> Self {
        let nanos = anchor.attributes.get(attribute::SLICE_NANOS).and_then(|text| text.parse::<u64>().ok());
        Self {
            width: nanos.map(|nanos| nanos as f64 / 1e9),
            teams,
            open: None,
            slices: Vec::new(),
            kept: keeps_sums.then(Vec::new),
        }
    }

    /// Takes each location's nanoseconds in one time class of one slice. Slices must come in order.
    pub fn add(&mut self, slice: usize, class: TimeClass, nanos: &[u64]) {
        if self.open.as_ref().is_some_and(|(open, _)| *open != slice) {
            self.close();
        }
        let (_, sums) = self.open.get_or_insert_with(|| (slice, LocationSums::default()));
        let seconds: Vec<_> = nanos.iter().map(|&nanos| nanos as f64 / 1e9).collect();
        // Reports leave out a class that has no metric: the time in which the measurement was stopped.
        if !class.metrics().is_empty() {
            sums.add(Quantity::Class(class), false, &seconds);
            sums.add(Quantity::Time, false, &seconds);
        }
    }

    /// Computes the efficiencies of the open slice, if there is one.
    fn close(&mut self) {
        let Some(((slice, mut sums), width)) = self.open.take().zip(self.width) else { return };
        // Idle time is not recorded. A worker is idle for the part of its master's time that it does not have itself.
        let mut idle = vec![0.0; sums.of(Quantity::Time).len()];
        for team in self.teams.by_rank.iter().filter(|_| !sums.of(Quantity::Time).is_empty()) {
            for worker in team.threads.clone().skip(1) {
                idle[worker] = (sums.at(Quantity::Time, team.master()) - sums.at(Quantity::Time, worker)).max(0.0);
            }
        }
        sums.add(Quantity::IDLE, false, &idle);
        sums.add(Quantity::Time, false, &idle);
        let Efficiencies { runtime, time, standard, .. } = self.teams.efficiencies_of_slices(&sums, false);
        let StandardModel { parallel, load_balance, communication, .. } = standard;
        let outside_mpi = |master| (sums.at(Quantity::Time, master) - sums.at(Quantity::MPI, master)).max(0.0);
        let by_rank = Vec::from_iter(self.teams.by_rank.iter().map(|team| outside_mpi(team.master())));
        self.slices.push(SliceEfficiencies {
            outside_mpi: RankDistribution::of(&by_rank),
            start: slice as f64 * width,
            runtime,
            time,
            parallel,
            load_balance,
            communication,
        });
        if let Some(kept) = &mut self.kept {
            kept.push(sums);
        }
    }

    /// The figures of all slices, or `None` if the profile has no slices.
    pub fn finish(&mut self) -> Option<Vec<SliceEfficiencies>> {
        self.close();
        self.width.map(|_| self.slices.clone())
    }

    /// The sums of all slices that `period` overlaps, and the seconds at which the first of them starts and the last
    /// ends.
    pub fn period(&mut self, anchor: &Anchor, period: Period) -> Result<(LocationSums, Period<f64>), Error> {
        self.close();
        let (width, last) = self.width.zip(self.slices.last()).ok_or_else(|| Error::no_slices(anchor))?;
        let length = last.start + last.runtime.min(width);
        let [from, to] = [period.from, period.to].map(|bound| match bound {
            PeriodBound::Seconds(seconds) => seconds,
            PeriodBound::Share(share) => share * length,
        });
        // A slice that the period only touches at its edge must not come in through rounding.
        let margin = width * 1e-9;
        let is_reached = |slice: &SliceEfficiencies| {
            from < to.min(length) && slice.start + margin < to && from < slice.start + width - margin
        };
        let mut sums = LocationSums::default();
        let mut covered = None::<Period<f64>>;
        for (slice, part) in self.slices.iter().zip(self.kept.iter().flatten()).filter(|(slice, _)| is_reached(slice)) {
            sums.add_all(part);
            let from = covered.map_or(slice.start, |covered| covered.from);
            covered = Some(Period { from, to: (slice.start + width).min(length) });
        }
        Ok((sums, covered.ok_or(Error::EmptyPeriod { from, to, length })?))
    }
}
