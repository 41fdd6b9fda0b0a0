//! Excerpts of the measured timeline: what each thread did, the messages, the waits, and the critical path.
//!
//! `excerpt` has the types of the result, `choice` finds the time and the ranks that explain a wait, and `slices` describes one thread.

mod choice;
mod excerpt;
mod slices;

use std::collections::BTreeMap;
use std::ops::Range;

use ahash::AHashMap;
use popmeter_pop::CodeOwners;

pub use self::choice::WaitPlace;
use self::excerpt::Part;
pub use self::excerpt::{Arrow, Excerpt, PathSegment, Slice, SliceKind, Track};
use self::slices::{Labels, ThreadSlices};
use crate::graph::TracedRun;
use crate::graph::window::{NO_POINT, PointId, WindowGraph, entry, exit};

impl TracedRun<'_> {
    /// The time of a window, in nanoseconds from the start of the run.
    fn time_of(&self, window: &WindowGraph) -> Range<u64> {
        let Range { start, end } = window.description.time;
        start.saturating_sub(self.description.start)..end.saturating_sub(self.description.start)
    }

    /// The stretches of the run that the trace has, in the order of time.
    pub fn traced_times(&self) -> Vec<Range<u64>> {
        self.parts(0..u64::MAX).into_iter().map(|part| part.time).collect()
    }

    /// The parts of the windows that lie in `time`. Where windows overlap, the earlier one counts.
    fn parts(&self, time: Range<u64>) -> Vec<Part<'_>> {
        let mut windows = Vec::from_iter(self.windows.iter().map(|window| (self.time_of(window), window)));
        // A window that has all of the time has no messages cut off in the middle of it.
        let whole = windows.iter().position(|(own, _)| own.start <= time.start && time.end <= own.end);
        whole.into_iter().for_each(|index| windows = vec![windows.swap_remove(index)]);
        windows.sort_by_key(|(own, _)| own.start);
        let (mut parts, mut start) = (Vec::new(), time.start);
        for (own, window) in windows {
            let time = own.start.max(start)..own.end.min(time.end);
            if !time.is_empty() {
                start = time.end;
                parts.push(Part { window, offset: own.start, time });
            }
        }
        parts
    }

    /// What these ranks did in `time`, as far as the trace has it. `ranks` must be in ascending order. `None` if the trace has
    /// nothing of that time.
    pub fn excerpt(&self, ranks: &[u32], time: Range<u64>) -> Option<Excerpt> {
        let parts = self.parts(time);
        let time = parts.first()?.time.start..parts.last()?.time.end;
        let mut labels = Labels::new(self, CodeOwners::new(self.anchor).owner);
        let (mut tracks, mut track_of_thread) = (Vec::new(), AHashMap::new());
        // For each part, the track and the slice of each of its calls.
        let mut slices_of_calls = vec![AHashMap::new(); parts.len()];
        for &rank in ranks {
            for thread in self.activities.threads_of_rank[rank as usize].clone() {
                let (track, mut slices) = (tracks.len() as u32, ThreadSlices::new(self, &mut labels, thread));
                for (part, of_calls) in parts.iter().zip(&mut slices_of_calls) {
                    slices.add_part(part, |call, slice| _ = of_calls.insert(call, [track, slice]));
                }
                if let Some(finished) = slices.finish() {
                    track_of_thread.insert(thread as u32, track);
                    tracks.push(finished);
                }
            }
            tracks.extend(self.device_tracks(rank, &time, &mut labels));
        }
        let (mut arrows, mut critical_path) = (Vec::new(), Vec::<PathSegment>::new());
        for (part, of_calls) in parts.iter().zip(&slices_of_calls) {
            arrows.extend(part.window.messages.iter().filter_map(|message| {
                Some(Arrow {
                    from: *of_calls.get(&message.send)?,
                    to: *of_calls.get(&message.receive)?,
                    bytes: message.bytes,
                })
            }));
            for &(point, since) in self.critical_path(part.window).iter().rev() {
                let (start, end) = (part.clamped(since), part.clamped(part.window.time(point)));
                let track = track_of_thread.get(&part.window.calls[point as usize / 2].thread).filter(|_| start < end);
                match (critical_path.last_mut(), track) {
                    (Some(last), Some(&track)) if (last.track, last.end) == (track, start) => last.end = end,
                    (_, Some(&track)) => critical_path.push(PathSegment { track, start, end }),
                    (_, None) => {}
                }
            }
        }
        let lacks_device_work = ranks.iter().any(|&rank| self.ranks[rank as usize].lacks_device_work);
        Some(Excerpt { time, texts: labels.texts, tracks, arrows, critical_path, lacks_device_work })
    }

    /// A track for each stream. Work that overlaps on one stream, as on a queue that runs out of order, gets further tracks.
    fn device_tracks(&self, rank: u32, time: &Range<u64>, labels: &mut Labels<'_>) -> Vec<Track> {
        let mut all = self.ranks[rank as usize].device_work.clone();
        all.sort_by_key(|work| work.start);
        let mut streams = BTreeMap::<(u32, u32), Vec<Vec<Slice>>>::new();
        for work in all {
            let start = work.start.saturating_sub(self.description.start);
            let (start, end) = (start.max(time.start), start.saturating_add(work.length).min(time.end));
            if start < end {
                let [name, detail] = labels.of_path(work.cnode);
                let slice = Slice { start, end, kind: SliceKind::DeviceWork, depth: 0, name, detail };
                let rows = streams.entry((work.device, work.stream)).or_default();
                match rows.iter_mut().find(|row| row.last().is_some_and(|last| last.end <= start)) {
                    Some(row) => row.push(slice),
                    None => rows.push(vec![slice]),
                }
            }
        }
        let tracks = streams.into_iter().flat_map(|(key, rows)| rows.into_iter().map(move |slices| (key, slices)));
        let track = |((device, stream), slices)| Track {
            rank,
            thread: None,
            name: format!("GPU {device}, stream {stream}"),
            slices,
        };
        tracks.map(track).collect()
    }

    /// Walks back from the end of a window, and goes over to the partner wherever a thread has waited.
    fn critical_path<'w>(&self, window: &'w WindowGraph) -> &'w [(PointId, f64)] {
        window.critical_path.get_or_init(|| {
            let last_calls =
                self.activities.threads_of_rank.iter().filter_map(|it| window.calls_by_thread[it.start].last());
            // The path ends on the master that comes last to its closing call, or that is at work where a window is cut.
            let rank_of =
                |call: u32| (window.time(entry(call)) as u64, window.points[entry(call) as usize].own_nanos as u64);
            let mut point = last_calls.copied().max_by_key(|&call| rank_of(call)).map_or(NO_POINT, exit);
            let mut path = Vec::new();
            while point != NO_POINT {
                let before = window.awaited(point).map_or(window.points[point as usize].previous, |(_, cause)| cause);
                path.push((point, if before == NO_POINT { window.time(point) } else { window.time(before) }));
                point = before;
            }
            path
        })
    }
}
