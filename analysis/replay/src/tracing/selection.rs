//! Decides which stretches of the run a trace keeps, and writes their records.
//!
//! Windows are chosen as for the replay: around the longest silences, and around sample points. Here they must also fit the
//! trace's room, so a cell is halved until its records do. Further windows show the longest waits.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::error::Error;
use std::ops::Range;

use popmeter_eventlog::Log;
use popmeter_metrics::WaitState;
use popmeter_trace::{Chunk, WindowDescription, WindowRole};
use popmeter_transport::{Failure, Outcome, Transport};

use super::records::{CallsBySite, RecordEncoder};
use super::{ReplayedLog, TraceLimits, TraceWriter, TracedCalls, TracedRank};
use crate::exchange::rounds::Exchange;
use crate::forward::StepReader;
use crate::model::context::ReplayContext;
use crate::model::findings::WORST_KEPT;
use crate::prepass::find_request_outcomes;
use crate::windows::{alignment, plan};

/// The numbers of windows around sample points. Fewer allow no estimate, and the room is planned for the middle one at most.
const FEWEST_WINDOWS: u64 = 8;
const PLANNED_WINDOWS: u64 = 64;
const MOST_WINDOWS: usize = 128;
/// The bytes of a rank's records that a window should have room for, and that it needs. A call takes about 14.
const WANTED_WINDOW_BYTES: u64 = 16 << 10;
const LEAST_WINDOW_BYTES: u64 = 1 << 10;
/// The room is divided into so many parts. One is for the silences, one for the longest waits, and the rest for the sample.
const PARTS_OF_ROOM: u64 = 6;
/// A whole run is written in rounds, in each of which a rank has about so many bytes.
const ROUND_BYTES: usize = 4 << 20;
const STEPS_AT_ONCE: usize = 4096;

/// Reads all of `steps`, or stops once `encoder` has so many bytes. Returns whether it has come to the end.
fn encode(
    steps: &mut StepReader<'_>,
    log: &Log,
    encoder: &mut RecordEncoder<'_>,
    bytes: usize,
) -> Result<bool, Box<dyn Error>> {
    while encoder.bytes.len() < bytes {
        let horizon = steps.horizon(&log.store, STEPS_AT_ONCE)?;
        steps.take_until(&log.store, horizon.unwrap_or(u64::MAX), |step| encoder.add(step))?;
        if horizon.is_none() {
            encoder.finish();
            return Ok(true);
        }
    }
    Ok(false)
}

/// A window that has been encoded and not yet written.
struct EncodedWindow {
    description: WindowDescription,
    bytes: Vec<u8>,
    calls: CallsBySite,
    /// The most bytes that any rank has.
    size: u64,
}

struct Selection<'a, 'b> {
    exchange: Exchange<'a>,
    writer: &'a mut TraceWriter<'b>,
    source: ReplayedLog,
    /// The windows that have been written, each with this rank's calls in it.
    written: Vec<(WindowDescription, CallsBySite)>,
}

impl ReplayedLog {
    /// Writes the records of all ranks. Without `limits`, those are all that was logged. All ranks must call this, and all get
    /// the same failure if there is one.
    pub async fn write_records(
        self,
        transport: &dyn Transport,
        writer: &mut TraceWriter<'_>,
        limits: Option<TraceLimits<'_>>,
    ) -> Outcome<TracedRank> {
        let mut selection = Selection { exchange: Exchange::new(transport), writer, source: self, written: Vec::new() };
        let outcome = selection.write(limits).await;
        if outcome.is_err() {
            selection.exchange.deliver_all().await.ok();
        }
        outcome?;
        let Selection { mut exchange, source, written, .. } = selection;
        let traced = exchange.local(|_, _| Ok(TracedRank { start: source.context.start, ..sum_up(written) }));
        exchange.barrier().await.map(|()| traced.unwrap_or_default())
    }
}

fn sum_up(written: Vec<(WindowDescription, CallsBySite)>) -> TracedRank {
    let mut traced = TracedRank::default();
    for (description, calls) in written {
        let weight = description.role.weight();
        for (site, TracedCalls { count, nanos }) in calls {
            let sum = traced.calls.entry(site).or_default();
            (sum.count, sum.nanos) = (sum.count + weight * count, sum.nanos + weight * nanos);
        }
        traced.windows.push(description);
    }
    traced
}

impl Selection<'_, '_> {
    async fn write(&mut self, limits: Option<TraceLimits<'_>>) -> Outcome<()> {
        let room = limits.map(|limits| limits.bytes);
        let may_fit = self.source.whole_log_bytes.is_some_and(|bytes| room.is_none_or(|room| bytes <= room));
        if may_fit && self.write_whole_run(room).await? { Ok(()) } else { self.write_windows(limits).await }
    }

    /// Returns false, and has written nothing, if the records of any rank exceed the `room`.
    async fn write_whole_run(&mut self, room: Option<u64>) -> Outcome<bool> {
        let Self { exchange, writer, source: ReplayedLog { log, context, job_start, .. }, written } = self;
        let log = &mut log.log;
        // The replay's working data is no longer needed, but still counts as stored.
        log.store.budget.memory = u64::MAX / 2;
        let outcomes = exchange.local(|_, _| find_request_outcomes(log, &mut || Ok(()))).unwrap_or_default();
        let mut steps = exchange.local(|_, _| StepReader::new(&log.store, &log.threads, &outcomes, &context.timebase));
        let mut encoder = RecordEncoder::new(context, *job_start, log.threads.iter().map(|thread| thread.location_id));
        loop {
            let bytes = room.map_or(ROUND_BYTES, |room| room as usize);
            if let Some(reader) = &mut steps
                && exchange.local(|_, _| encode(reader, log, &mut encoder, bytes)) != Some(false)
            {
                steps = None;
            }
            let has_more = steps.is_some() || room.is_some_and(|room| encoder.bytes.len() as u64 > room);
            let has_more = exchange.allreduce(has_more, |any, other| *any |= other).await?;
            if has_more && room.is_some() {
                return Ok(false);
            }
            let chunk = Chunk::Records { window: 0, rank: context.rank, bytes: &encoder.bytes };
            let framed = exchange.local(|_, _| Ok(chunk.framed())).unwrap_or_default();
            writer.write_of_each_rank(&framed).await?;
            encoder.bytes.clear();
            if !has_more {
                let time = *job_start..context.job_end;
                let whole =
                    WindowDescription { counted: time.clone(), time, is_cut: false, role: WindowRole::WholeRun };
                written.push((whole, encoder.calls));
                return Ok(true);
            }
        }
    }

    async fn write_windows(&mut self, limits: Option<TraceLimits<'_>>) -> Outcome<()> {
        let part = limits.map_or(u64::MAX / PARTS_OF_ROOM, |limits| limits.bytes / PARTS_OF_ROOM);
        let for_sample = part * (PARTS_OF_ROOM - 2);
        let window_bytes = for_sample / (for_sample / WANTED_WINDOW_BYTES).clamp(FEWEST_WINDOWS, PLANNED_WINDOWS);
        if window_bytes < LEAST_WINDOW_BYTES {
            return Err(Failure { rank: 0, reason: "its room is too small for a sample of so many ranks".into() });
        }
        // The margins add three eighths to a cell, and records are a little longer than the log's events.
        let sections = &mut self.source.log.sections;
        sections.cell_bytes = sections.cell_bytes.min(window_bytes / 8 * 5);

        let (mut silences, mut room) = (Vec::new(), part);
        for silence in plan::agree_on_silences(&self.exchange, &self.source.log, &self.source.system_time).await? {
            if let Some(window) = self.encode_window(&silence, false).await?.filter(|window| window.size <= room) {
                room -= self.write_window(window, WindowRole::Silence).await?;
                silences.push(silence);
            }
        }
        let left = self.write_sample(limits, room + for_sample, window_bytes, &silences).await?;
        self.write_longest_waits(left + part, window_bytes / 2).await
    }

    /// Writes windows around sample points for as long as `room` and the time allow, and returns the room that is left.
    async fn write_sample(
        &mut self,
        limits: Option<TraceLimits<'_>>,
        mut room: u64,
        window_bytes: u64,
        silences: &[Range<u64>],
    ) -> Outcome<u64> {
        let (level, first) = (self.source.points.level, self.written.len());
        let all = plan::coarse_to_fine(self.source.points, self.source.system_time.clone());
        // For each point, the length of its cell if that has given a window.
        let mut lengths = Vec::new();
        for &(point, _) in all.iter().take(self.source.usable_points) {
            let count = self.written.len() - first;
            let has_enough = |limits: TraceLimits<'_>| count >= MOST_WINDOWS || (limits.is_late)();
            let must_stop = room < window_bytes || (count as u64 >= FEWEST_WINDOWS && limits.is_some_and(has_enough));
            let Some(cell) = plan::agree_on_cell(&self.exchange, &self.source.log, point, level, must_stop).await?
            else {
                break;
            };
            let fitted = self.fit_window(cell, point, window_bytes, silences).await?;
            lengths.push(fitted.as_ref().map(|&(_, length)| length));
            if let Some((window, _)) = fitted {
                room -= self.write_window(window, WindowRole::Sample { weight: 0.0 }).await?;
            }
        }
        let periods = plan::periods(&all, lengths.len(), level);
        let weights = periods.zip(lengths).filter_map(|(period, length)| Some(period as f64 / length? as f64));
        for ((description, _), weight) in self.written[first..].iter_mut().zip(weights) {
            description.role = WindowRole::Sample { weight };
        }
        match (self.written.len() - first) as u64 {
            ..FEWEST_WINDOWS => Err(Failure { rank: 0, reason: "too few windows of the run fit into it".into() }),
            _ => Ok(room),
        }
    }

    /// Writes a window around the end of each of the longest waits that no other window has, the longest first.
    async fn write_longest_waits(&mut self, mut room: u64, window_bytes: u64) -> Outcome<()> {
        let ReplayedLog { log, context, longest_waits, points, .. } = &self.source;
        // Each wait has its length, its end on the job's clock, and its end in system time.
        let describe = |start: u64, length: u64| {
            let end = context.start + start + length;
            [length, end, log.sections.nanos_at(context.timebase.linear_ticks(end))]
        };
        let own = longest_waits
            .iter()
            .map(|(&state, waits)| (state, waits.iter().map(|wait| describe(wait.start, wait.length)).collect()));
        let merge = |all: &mut BTreeMap<WaitState, Vec<[u64; 3]>>, other: BTreeMap<_, Vec<_>>| {
            for (state, waits) in other {
                let longest = all.entry(state).or_default();
                longest.extend(waits);
                longest.sort_by_key(|&wait| Reverse(wait));
                longest.truncate(WORST_KEPT);
            }
        };
        let level = points.level;
        let mut waits = Vec::from_iter(self.exchange.allreduce(own.collect(), merge).await?.into_values().flatten());
        waits.sort_by_key(|&wait| Reverse(wait));
        for [_, end, point] in waits {
            if room < window_bytes || self.written.iter().any(|(window, _)| window.counted.contains(&end)) {
                continue;
            }
            let cell = plan::agree_on_cell(&self.exchange, &self.source.log, point, level, false).await?;
            if let Some((window, _)) = self.fit_window(cell.unwrap_or_default(), point, window_bytes, &[]).await? {
                room -= self.write_window(window, WindowRole::LongWait).await?;
            }
        }
        Ok(())
    }

    /// Halves `cell` around `point` until its window has at most so many bytes. Returns that window and the cell's length.
    async fn fit_window(
        &mut self,
        mut cell: Range<u64>,
        point: u64,
        bytes: u64,
        silences: &[Range<u64>],
    ) -> Outcome<Option<(EncodedWindow, u64)>> {
        let mut is_halved = false;
        loop {
            let run = &self.source.system_time;
            let counted = plan::outside(cell.start.max(run.start)..cell.end.min(run.end), silences);
            let Some(window) = self.encode_window(&counted, is_halved).await? else { return Ok(None) };
            if window.size <= bytes {
                return Ok(Some((window, cell.end - cell.start)));
            }
            let length = (cell.end - cell.start) / window.size.div_ceil(bytes).next_power_of_two();
            let start = point - point.checked_rem(length).unwrap_or(0);
            (cell, is_halved) = (start..start + length, true);
        }
    }

    /// The margins of a cell that `is_halved` are a part of its length. Otherwise they are whole sections of the log.
    async fn encode_window(&mut self, cell: &Range<u64>, is_halved: bool) -> Outcome<Option<EncodedWindow>> {
        let Self { exchange, source: ReplayedLog { log, context: run, .. }, .. } = self;
        let Some([mut time, counted]) = alignment::agree_on_times(exchange, run, log, cell).await? else {
            return Ok(None);
        };
        if is_halved {
            let length = counted.end - counted.start;
            time = time.start.max(counted.start.saturating_sub(length / 2))..time.end.min(counted.end + length / 4);
        }
        let (mut window, under_way) = alignment::open_window(exchange, run, log, cell, time.clone()).await?;
        let (start, end) = (time.start, run.end.max(time.start));
        let context =
            ReplayContext { start, end, job_end: time.end, counted: counted.clone(), under_way, ..run.for_window() };
        let encoded = exchange.local(|_, _| {
            let outcomes = find_request_outcomes(&mut window.log, &mut || Ok(()))?;
            let log = &window.log;
            let mut steps = StepReader::new(&log.store, &log.threads, &outcomes, &context.timebase)?;
            let mut encoder = RecordEncoder::new(&context, start, log.threads.iter().map(|thread| thread.location_id));
            encode(&mut steps, log, &mut encoder, usize::MAX)?;
            Ok((encoder.bytes, encoder.calls))
        });
        let (bytes, calls) = encoded.unwrap_or_default();
        /// The most that the frame of a chunk adds to its records.
        const FRAME_BYTES: u64 = 24;
        let size = exchange.allreduce(bytes.len() as u64 + FRAME_BYTES, |all, other| *all = other.max(*all)).await?;
        let description =
            WindowDescription { is_cut: time.end < run.job_end, time, counted, role: WindowRole::Silence };
        Ok(Some(EncodedWindow { description, bytes, calls, size }))
    }

    /// Returns the room that the window has taken.
    async fn write_window(&mut self, window: EncodedWindow, role: WindowRole) -> Outcome<u64> {
        let chunk =
            Chunk::Records { window: self.written.len() as u32, rank: self.source.context.rank, bytes: &window.bytes };
        let framed = self.exchange.local(|_, _| Ok(chunk.framed())).unwrap_or_default();
        self.writer.write_of_each_rank(&framed).await?;
        self.written.push((WindowDescription { role, ..window.description }, window.calls));
        Ok(window.size)
    }
}
