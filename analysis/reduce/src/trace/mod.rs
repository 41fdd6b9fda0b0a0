//! Step 7 of the reduction: keeps a trace beside the finished profile.
//!
//! The crate `popmeter-replay` chooses the windows and writes their calls. `description` adds what each rank's calls and the
//! time between them stand for in the profile. Whatever goes wrong here, the profile stays as it is.

mod description;

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use popmeter_replay::{ReplayedLog, TraceLimits, TraceWriter};
use popmeter_trace::{Chunk, RunDescription, TRACE_FILE, preamble};
use popmeter_transport::{BinomialTree, Outcome, Transport};

pub use self::description::TracedProcess;
use crate::atomic_write::write_then_rename;
use crate::input::TraceExtent;
use crate::output::writer::Finished;

/// The most bytes of a bounded trace, and of one rank in it. The second limit keeps the end of a small job short.
const JOB_BYTES: u64 = 32_000_000;
const RANK_BYTES: u64 = 4_000_000;
/// The room for the description of the run and its windows.
const RUN_BYTES: u64 = 64_000;
/// A rank's description may take the inverse of this as a share of its room.
const DESCRIPTION_DIVISOR: u64 = 3;

/// How long a bounded trace may take, after a run of so many nanoseconds.
pub fn time_allowed(runtime: u64) -> Duration {
    Duration::from_nanos(runtime / 1000).clamp(Duration::from_millis(250), Duration::from_secs(2))
}

/// The file on rank 0 while it is being written.
struct PartialTrace {
    path: PathBuf,
    /// The file, or the first error in writing it.
    file: io::Result<BufWriter<File>>,
}

impl PartialTrace {
    fn create(directory: &Path) -> Self {
        let path = directory.join(format!("{TRACE_FILE}.part"));
        let mut partial = Self { file: File::create(&path).map(BufWriter::new), path };
        partial.write(&preamble());
        partial
    }

    fn write(&mut self, bytes: &[u8]) {
        if let Ok(file) = &mut self.file
            && let Err(error) = file.write_all(bytes)
        {
            self.file = Err(error);
        }
    }

    fn publish(self) -> io::Result<()> {
        write_then_rename(&self.path, &self.path.with_file_name(TRACE_FILE), || self.file?.flush())
    }
}

/// Writes the trace, if the profile has been written. All ranks must call this. Only rank 0 has `finished`, in which it
/// notes the outcome.
pub async fn keep(
    link: &dyn Transport,
    log: ReplayedLog,
    extent: TraceExtent,
    process: TracedProcess<'_>,
    finished: Option<&mut Finished>,
) {
    let mut partial = finished.as_ref().and_then(|finished| Some(PartialTrace::create(finished.files.as_ref().ok()?)));
    if BinomialTree::new(link).allreduce(partial.is_some(), |_, _| ()).await != Ok(true) {
        return;
    }
    let run = RunDescription {
        profile: finished.as_ref().map(|finished| finished.identity.clone()).unwrap_or_default(),
        ranks: link.size(),
        start: log.job_start,
        runtime: process.runtime,
        clock_uncertainty: 2 * log.clock_uncertainty,
        rendezvous: process.rendezvous,
        sample_period: process.attribution.measurement.recording.sample_period.unwrap_or(0),
    };
    let mut sink = |bytes: &[u8]| partial.iter_mut().for_each(|partial| partial.write(bytes));
    let outcome = write(link, log, extent, &process, run, &mut sink).await;
    let (Some(finished), Some(partial)) = (finished, partial) else { return };
    let result = match outcome {
        Ok(()) => partial.publish().map_err(|error| (error.to_string(), "")),
        Err(failure) => {
            fs::remove_file(&partial.path).ok();
            let cure = " POPMETER_TRACE=on keeps all that was logged, whatever its size.";
            Err((failure.reason, if extent == TraceExtent::Bounded { cure } else { "" }))
        }
    };
    let explain = |(why, cure)| format!("No trace was kept: {why}. So there are no predictions and no timeline.{cure}");
    finished.trace = Some(result.map_err(explain));
}

async fn write(
    link: &dyn Transport,
    log: ReplayedLog,
    extent: TraceExtent,
    process: &TracedProcess<'_>,
    run: RunDescription,
    sink: &mut dyn FnMut(&[u8]),
) -> Outcome<()> {
    let (tree, deadline) = (BinomialTree::new(link), Instant::now() + time_allowed(process.runtime));
    let room =
        (extent == TraceExtent::Bounded).then(|| ((JOB_BYTES - RUN_BYTES) / u64::from(link.size())).min(RANK_BYTES));
    let description_room = room.map_or(u64::MAX, |room| room / DESCRIPTION_DIVISOR);
    let needed =
        tree.allreduce(process.most_bytes().min(description_room), |all, other| *all = other.max(*all)).await?;
    let is_late = || Instant::now() > deadline;
    let limits = room.map(|room| TraceLimits { bytes: room - needed, is_late: &is_late });

    let mut writer = TraceWriter::new(link, sink);
    let traced = log.write_records(link, &mut writer, limits).await?;
    let described =
        tree.step(Ok(&traced), |traced| Chunk::Rank(tree.rank(), process.describe(traced, needed)).framed());
    let own = described.as_ref().map(|chunk| chunk.len() as u64 <= description_room).map_err(Clone::clone);
    let merge = |all: &mut Outcome<bool>, other: Outcome<bool>| *all = all.clone().and_then(|all| Ok(all & other?));
    if !tree.allreduce(own, merge).await?? {
        let reason = "its room is too small for the call paths of so many ranks".into();
        return Err(popmeter_transport::Failure { rank: 0, reason });
    }
    writer.write_of_each_rank(&described?).await?;
    if tree.rank() == 0 {
        sink(&Chunk::Run(run, traced.windows).framed());
    }
    Ok(())
}
