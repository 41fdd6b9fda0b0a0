//! `popmeter timeline`, which writes an excerpt of a run's trace for Perfetto. `perfetto` has that format.

mod perfetto;

use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use popmeter_pop::units::{count, grouped, seconds};
use popmeter_pop::{PeriodBound, RankSet, RecordedWait, Selection};
use popmeter_whatif::{Excerpt, TracedRun};

use crate::common::atomic_file::{self, DEFAULT_MODE, Overwrite};
use crate::common::error::CommandError;
use crate::common::input::{profile, trace};
use crate::common::terminal::say;
use crate::common::{quantities, special_files};

/// By default, an excerpt has so many calls of the waiting thread on each side of the wait, and at most so many ranks.
const CALLS_AROUND_WAIT: usize = 2000;
const MOST_RANKS: usize = 64;
/// A browser has too little memory for many more slices than this.
const SLICES_FOR_A_BROWSER: usize = 3_000_000;

const EXAMPLES: &str = "\
Examples:
  popmeter timeline -o run.pftrace DIR                        around the longest wait
  popmeter timeline -o run.pftrace --wait 3 DIR               around the third longest
  popmeter timeline -o run.pftrace --from 0 --ranks 0-7 DIR   all that the trace has of eight ranks

Open the file at ui.perfetto.dev, which reads it in the browser and uploads nothing.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct TimelineArgs {
    /// The file to write. Only an earlier timeline is replaced
    #[arg(short, long, value_name = "FILE", default_value = "timeline.pftrace")]
    output: PathBuf,
    /// Show the time around this wait, counted from the longest [default: 1]
    #[arg(long, value_name = "NUMBER", value_parser = clap::value_parser!(u32).range(1..), conflicts_with_all = ["from", "to"])]
    wait: Option<u32>,
    /// Show the time from here on, as in 1.5s, 300ms or 10%
    #[arg(long, value_name = "TIME", value_parser = quantities::moment)]
    from: Option<PeriodBound>,
    /// Show the time up to here
    #[arg(long, value_name = "TIME", value_parser = quantities::moment)]
    to: Option<PeriodBound>,
    /// Show these ranks, as in 0-15,32 [default: up to 64 around the wait, or else the first 64]
    #[arg(long, value_name = "LIST")]
    ranks: Option<RankSet>,
    /// The output directory of a run
    #[arg(value_name = "DIR")]
    path: PathBuf,
}

fn in_seconds(time: &Range<u64>) -> String {
    format!("{:.6} s to {:.6} s", time.start as f64 / 1e9, time.end as f64 / 1e9)
}

impl TimelineArgs {
    /// The time and the ranks to show, and words that say why. `waits` are the longest first, each with its wait state.
    fn choose(
        &self,
        run: &TracedRun<'_>,
        waits: &[(&str, &RecordedWait<Vec<String>>)],
    ) -> Result<(Range<u64>, Vec<u32>, String), String> {
        let first_ranks = Vec::from_iter((0..run.description.ranks).take(MOST_RANKS));
        if self.from.or(self.to).is_some() {
            let nanos = |bound| match bound {
                PeriodBound::Seconds(seconds) => (seconds * 1e9) as u64,
                PeriodBound::Share(share) => (share * run.description.runtime as f64) as u64,
            };
            return Ok((self.from.map_or(0, nanos)..self.to.map_or(u64::MAX, nanos), first_ranks, String::new()));
        }
        let around = |&(state, wait): &(&str, &RecordedWait<_>)| {
            let place = run.around(wait, CALLS_AROUND_WAIT, MOST_RANKS)?;
            let (length, start) = (seconds(wait.length), place.wait.start as f64 / 1e9);
            let why =
                format!(" At {start:.6} s, rank {} waits {length} for rank {} ({state}).", wait.rank, wait.partner);
            Some((place.time, place.ranks, why))
        };
        match self.wait {
            None => Ok(waits.iter().find_map(around).unwrap_or((0..u64::MAX, first_ranks, String::new()))),
            Some(number) => {
                let too_few = || format!("the profile lists only {}", count(waits.len() as u64, "wait"));
                let wait = waits.get(number as usize - 1).ok_or_else(too_few)?;
                around(wait).ok_or(format!("the trace does not have wait {number}. POPMETER_TRACE=on keeps more"))
            }
        }
    }

    fn excerpt(&self, run: &TracedRun<'_>, time: Range<u64>, ranks: Vec<u32>) -> Result<Excerpt, String> {
        let all = run.description.ranks;
        let ranks =
            self.ranks.as_ref().map_or(ranks, |chosen| (0..all).filter(|&rank| chosen.contains(rank)).collect());
        if ranks.is_empty() {
            return Err(format!("--ranks names none of the run's {}", count(all.into(), "rank")));
        }
        if self.from.is_some() && self.to.is_some() && time.is_empty() {
            return Err("--from must come before --to".into());
        }
        run.excerpt(&ranks, time.clone()).ok_or_else(|| {
            let nearest = run.traced_times().into_iter().min_by_key(|traced| traced.start.abs_diff(time.start));
            format!(
                "the trace has nothing of that time. The nearest that it has is {}",
                in_seconds(&nearest.unwrap_or_default())
            )
        })
    }
}

/// Refuses to replace any file but an empty one or an earlier timeline.
fn check_output(path: &Path) -> Result<(), String> {
    special_files::refuse(path).map_err(|error| error.to_string())?;
    match special_files::open(path).map(perfetto::is_empty_or_ours) {
        Ok(false) => Err("it exists, and is no timeline of popmeter's. Remove it, or name another file with -o".into()),
        _ => Ok(()),
    }
}

pub fn timeline(arguments: &TimelineArgs) -> Result<(), CommandError> {
    let (path, output) = (trace::run_path(&arguments.path), &arguments.output);
    let unwritable = |why: String| CommandError::new(1, format!("cannot write {output:?}: {why}."));
    check_output(output).map_err(unwritable)?;
    let profile = profile::open(path)?;
    let run = trace::open(path, profile.anchor())?;
    let report = profile.report(&Selection::default()).map_err(profile::error_for(path))?;
    let fail = |why| CommandError::new(1, format!("cannot show {path:?}: {why}."));
    let (time, ranks, why) = arguments.choose(&run, &report.longest_waits()).map_err(fail)?;
    let excerpt = arguments.excerpt(&run, time, ranks).map_err(fail)?;
    let explain = |error: std::io::Error| unwritable(error.to_string());
    let write =
        |file: &mut std::fs::File| file.write_all(&perfetto::encode(&excerpt, &report.program)).map_err(explain);
    atomic_file::write(output, DEFAULT_MODE, Overwrite::Always, explain, write)?;

    let slices: usize = excerpt.tracks.iter().map(|track| track.slices.len()).sum();
    let ranks = RankSet::from_iter(excerpt.tracks.iter().map(|track| track.rank));
    let mut message = format!(
        "wrote {output:?}, with ranks {ranks} from {}: {} slices and {}.{why} Open it at ui.perfetto.dev.",
        in_seconds(&excerpt.time),
        grouped(slices as u64),
        count(excerpt.arrows.len() as u64, "message"),
    );
    if excerpt.lacks_device_work {
        message += " The trace has only the longer kernels and copies, so a device may be busy where none is shown.";
    }
    if slices > SLICES_FOR_A_BROWSER {
        message += " A browser may have too little memory for it; choose fewer ranks or a shorter time.";
    }
    say(&message);
    Ok(())
}
