//! From the ranks' recordings to one profile.
//!
//! Every rank runs [`reduce`]. The steps pass along a tree of ranks, and no rank ever holds data that grows as call
//! paths times locations:
//!
//! 1. agree on the length of the window, the slices and the events;
//! 2. name each code address, once in the job;
//! 3. place times and counts on named call paths, on each rank alone;
//! 4. unify the call trees and the other definitions;
//! 5. stream the values to rank 0, which writes and sums them row by row;
//! 6. replay the event logs, and repeat the last two steps with what that has found.
#![forbid(unsafe_code)]

mod blame;
mod calltree;
mod counters;
mod definitions;
mod idleness;
mod imbalance;
mod machine;
mod metric_table;
mod metrics;
mod naming;
mod notes;
mod output;
mod paths;
pub mod pieces;
mod placement;
mod plumbing;
mod progress;
mod replaying;
mod sharing;
mod sink;
mod slices;
mod stream;
mod system;
mod wait_metrics;
mod whereabouts;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use popmeter_recording::{Address, Module, ModuleId, NodeId, Operation, Recording};
use popmeter_replay::Observer;
use popmeter_symbols::Function;
use popmeter_transport::{Mailbox, Outcome, Transport, Tree, attempt};
use serde::{Deserialize, Serialize};

pub use output::Destination;
pub use pieces::Ending;
pub use popmeter_symbols::name_addresses;
pub use progress::Progress;
pub use replaying::Trace;
pub use sink::Finished;
pub use system::Grid;

use crate::counters::Events;
use crate::definitions::Definitions;
use crate::placement::{Entry, Placed, Terms};
use crate::sink::Sink;
use crate::stream::Cell;

/// What one process brings to the reduction.
#[derive(Clone, Serialize, Deserialize)]
pub struct Process {
    pub host: String,
    pub program: String,
    /// Or why there is none. The others' profile is then written without this process.
    pub measurement: Result<Measurement, String>,
    pub notes: Vec<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Measurement {
    pub recording: Recording,
    pub start_up: Option<StartUp>,
    /// The call that ended the master's window, in which it then waits for the last rank.
    pub closing_call: Option<NodeId>,
    /// Why the process may have OpenMP threads that are not in the recording.
    pub unmeasured_threads: Option<String>,
    /// Modules known to belong to MPI or to popmeter.
    pub plumbing: Vec<ModuleId>,
    pub grids: Vec<Grid>,
    pub nanos_per_call: Option<u64>,
    /// Whether POSIX and stdio calls were measured.
    pub has_io: bool,
    pub ending: Option<Ending>,
}

/// The master's time before the window, in nanoseconds.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct StartUp {
    pub computation: u64,
    #[serde(deserialize_with = "Operation::stored")]
    pub call: &'static Operation,
    pub in_call: u64,
    pub overhead: u64,
}

/// Which processes take part in a reduction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scope {
    /// All ranks of the job.
    World,
    /// One process of a job whose others cannot be reached.
    Fragment,
    /// The only process of a program without MPI.
    Alone,
}

/// Gives the functions at addresses of one module, like [`popmeter_symbols::name_addresses`].
pub type Namer = fn(&Module, &[Address]) -> Vec<Vec<Function>>;

/// Returns the result on rank 0, and `None` on the others. Only rank 0 uses `destination`.
/// There is a replay if all ranks have a trace. Its observer is made as it begins.
pub async fn reduce<O: Observer>(
    link: &impl Mailbox,
    mut process: Process,
    trace: Option<(Trace, impl FnOnce() -> O)>,
    scope: Scope,
    namer: Namer,
    destination: &Destination,
) -> Option<Outcome<Finished>> {
    let tree = Tree::new(link);
    let rank = tree.rank();
    let mut notes = std::mem::take(&mut process.notes);
    let measurement = process.measurement.as_ref().map_err(String::clone);

    let recording = measurement.as_ref().ok().map(|own| &own.recording);
    let own = recording.and_then(|own| Some([own.threads.first()?.nanos(), own.slice_nanos])).unwrap_or_default();
    let longest = tree.agree(own, |all, other| *all = [all[0].max(other[0]), all[1].max(other[1])]).await;
    let terms = Events::agree(&tree, recording).await.and_then(|events| {
        longest.map(|[window, widest]| Terms { window, slice_nanos: slices::width(widest, window), events })
    });
    let started = Instant::now();

    let survey = measurement.and_then(|own| attempt(rank, || (own, plumbing::program_code(own))).map_err(|f| f.reason));
    let wanted = survey.as_ref().ok().map(|(own, code)| (&own.recording, &code[..]));
    let names = naming::name(&tree, wanted, namer).await;

    let mut local = tree.step(terms.clone().and_then(|terms| Ok((terms, names?))), |(terms, names)| {
        let (own, code) = survey?;
        let (paths, placed) =
            attempt(rank, || placement::place(own, rank, &code, &names, terms)).map_err(|f| f.reason)?;
        Ok::<_, String>((own, paths, placed))
    });
    let define = |local: &Outcome<Result<_, String>>, notes: &[String]| {
        tree.step(local.as_ref().map_err(Clone::clone), |local| {
            Definitions::of_rank(
                rank,
                &process,
                terms.clone().unwrap_or_default(),
                notes,
                local.as_ref().map(|(_, _, placed)| placed).map_err(String::clone),
            )
        })
    };

    // The profile must not wait for the replay: the job's time may run out in that.
    let output = Output { tree: &tree, scope, destination };
    let slice = |(own, _, placed): &(&Measurement, _, Placed)| {
        slices::cells(own, rank, placed.terms.window, placed.terms.slice_nanos)
    };
    let sliced: Vec<_> = local.iter().flatten().flat_map(|local| attempt(rank, || slice(local))).flatten().collect();
    let first = output.write(define(&local, &notes), sliced.clone(), None, || started.elapsed()).await;
    let is_ready = trace.is_some() && matches!(local, Ok(Ok(_))) && first.as_ref().is_none_or(Result::is_ok);
    let pairs = match (tree.agree(is_ready, |all, other| *all &= other).await, trace, &mut local) {
        (Ok(true), Some((trace, observer)), Ok(Ok((own, paths, placed)))) => {
            let mut observer = observer();
            let pairs = replaying::replay(link, trace, (own, paths, placed), &mut observer).await;
            pairs.inspect_err(|failure| notes.push(format!("The replay failed on {failure}."))).unwrap_or_default()
        }
        _ => return first,
    };
    let (before, again) = (started.elapsed(), Instant::now());
    let replay_time = local
        .iter()
        .flatten()
        .find_map(|(_, _, placed)| Some(Duration::from_secs_f64(placed.replayed.as_ref()?.seconds)));
    let taken = || before.saturating_sub(replay_time.unwrap_or_default()) + again.elapsed();
    let earlier = first.iter().flatten().find_map(|first| first.files.as_ref().ok().cloned());
    let second = output.write(define(&local, &notes), [sliced, pairs].concat(), earlier, taken).await;
    first.zip(second).map(|(first, second)| first.map(|first| first.replaced_by(second)))
}

struct Output<'a, T> {
    tree: &'a Tree<'a, T>,
    scope: Scope,
    destination: &'a Destination,
}

impl<T: Transport> Output<'_, T> {
    async fn write(
        &self,
        own: Outcome<(Definitions, Vec<Entry>)>,
        extras: Vec<Cell>,
        earlier: Option<PathBuf>,
        taken: impl FnOnce() -> Duration,
    ) -> Option<Outcome<Finished>> {
        let tree = self.tree;
        let (job, mut cells) = definitions::unify(tree, own).await;
        cells.iter_mut().for_each(|cells| cells.extend(&extras));
        if tree.rank() > 0 {
            // A failure has gone to rank 0 in place of the values.
            stream::merge(tree, cells, |_| ()).await.ok();
            return None;
        }
        let job = job.and_then(|job| if job.ranks.is_empty() { Err(job.missing[0].clone()) } else { Ok(job) });
        let mut sink = tree.step(job, |job| Sink::new(job, self.scope, self.destination, earlier));
        let streamed = stream::merge(tree, cells, |cells| {
            if let Err(failure) = tree.step(sink.as_mut().map_err(|failure| failure.clone()), |sink| sink.add(cells)) {
                sink = Err(failure);
            }
        });
        Some(tree.step(streamed.await.and(sink), |sink| sink.finish(taken)))
    }
}
