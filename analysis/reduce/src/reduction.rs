//! The seven steps of the reduction, in the order in which every rank takes them.
//!
//! Every rank takes part in every exchange, whatever has gone wrong, so that none is left waiting in `MPI_Finalize`.
//! Errors are therefore carried along as values, and are of two kinds:
//!
//! - A `String` says why one rank has no usable measurement. That rank still relays the messages of the others, and the
//!   profile is written without it.
//! - A `Failure` (the error of an `Outcome`) says that the protocol itself has failed on some rank. It travels in place
//!   of the content of all later messages, and no profile is written from them.

use std::path::PathBuf;
use std::pin::Pin;
use std::time::{Duration, Instant};

use popmeter_recording::NodeReadings;
use popmeter_replay::{ProgressObserver, ReplayedLog};
use popmeter_transport::{BinomialTree, Failure, Outcome, Transport, attempt};

use crate::attribution::{Attribution, slices};
use crate::definitions::job::Definitions;
use crate::definitions::unify::{RankContribution, Unified, unify};
use crate::input::{Namer, ProcessInput, ProcessLog, ReductionScope};
use crate::output::destination::Destination;
use crate::output::writer::{Finished, ProfileWriter};
use crate::parameters::JobParameters;
use crate::paths::frame_filter::ProgramCode;
use crate::paths::naming::{FunctionNames, name_functions};
use crate::replay::overview::ReplayOverview;
use crate::shared_devices::{self, JobDevice};
use crate::stream::cell::ProfileCell;
use crate::trace::TracedProcess;
use crate::{replay, stream, trace};

/// Takes this rank's part in the reduction. Returns the result on rank 0, and `None` on the other ranks.
///
/// Only rank 0 uses `destination`. The logs are replayed if all ranks have a `process_log`. The function that comes with it
/// is called as the replay begins, and gives the observer that times the replay and reports its progress.
// The code of an `async fn` is compiled in each crate that awaits it. The box keeps it in this one.
#[inline(never)]
pub fn reduce<'a>(
    link: &'a dyn Transport,
    process: &'a ProcessInput,
    process_log: Option<(ProcessLog, MakeObserver<'a>)>,
    scope: ReductionScope,
    namer: Namer,
    destination: &'a Destination,
) -> Pin<Box<dyn Future<Output = Option<Outcome<Finished>>> + 'a>> {
    Box::pin(take_steps(link, process, process_log, scope, namer, destination))
}

/// Makes the observer that times the replay and reports its progress.
type MakeObserver<'a> = &'a dyn Fn() -> Box<dyn ProgressObserver>;

/// The body of [`reduce`].
async fn take_steps(
    link: &dyn Transport,
    process: &ProcessInput,
    process_log: Option<(ProcessLog, MakeObserver<'_>)>,
    scope: ReductionScope,
    namer: Namer,
    destination: &Destination,
) -> Option<Outcome<Finished>> {
    let reduction = Reduction { tree: BinomialTree::new(link), process, scope, destination };

    // Step 1. It also waits for the last rank to arrive, which does not count as time of the reduction.
    let recording = process.measurement.as_ref().ok().map(|measurement| &measurement.recording);
    let parameters = JobParameters::agree(&reduction.tree, recording).await;
    let started = Instant::now();
    let devices = match parameters.as_ref().is_ok_and(|parameters| parameters.has_devices) {
        true => {
            shared_devices::agree(&reduction.tree, &process.host, recording.map_or(&[], |own| &own.gpu.devices)).await
        }
        false => Ok(Vec::new()),
    };
    let node = reduction.attempt_alone(|| process.measurement.as_ref().ok()?.read_node?()).ok().flatten();

    // Step 2.
    let code = reduction.find_program_code();
    let names = name_functions(&reduction.tree, code.as_ref().ok(), namer).await;

    // Step 3.
    let mut local = reduction.attribute(parameters, devices, code, names).map(|local| LocalResults { node, ..local });

    // Steps 4 and 5. The profile is written before the replay, since the job's time limit may strike during that.
    let unified = reduction.unify(&local).await;
    let first = reduction.write(unified, None, || started.elapsed()).await;

    // Step 6, which needs a log and a measurement on every rank.
    let is_ready = process_log.is_some()
        && local.as_ref().is_ok_and(|local| local.attribution.is_ok())
        && !matches!(first, Some(Err(_)));
    let extent = process_log.as_ref().and_then(|(log, _)| log.trace);
    let agreed = reduction.tree.allreduce((is_ready, extent), |(all, _), (other, _)| *all &= other).await;
    let (Ok((true, extent)), Some((process_log, make_observer)), Ok(own)) = (agreed, process_log, &mut local) else {
        return first;
    };
    let (rendezvous, runtime) = (process_log.rendezvous, own.parameters.window_nanos);
    let time_for_trace = extent.map_or(Duration::ZERO, |_| trace::time_allowed(runtime));
    // Writing the profile again will take about as long as all work so far.
    let log = own.replay(link, process_log, 2 * started.elapsed() + time_for_trace, &mut *make_observer()).await;
    let to_trace = log.zip(extent);
    let replay_time = own.replay.as_ref().map_or(Duration::ZERO, |replay| Duration::from_secs_f64(replay.seconds));

    // Steps 4 and 5 again. The new profile replaces the first. It states the replay's time apart from the reduction's.
    let directory = match &first {
        Some(Ok(Finished { files: Ok(directory), .. })) => Some(directory.clone()),
        _ => None,
    };
    let mut unified = reduction.unify(&local).await;
    let cnodes = std::mem::take(&mut unified.cnodes);
    let mut second = reduction.write(unified, directory, || started.elapsed().saturating_sub(replay_time)).await;

    // Step 7. A replay succeeds on all ranks or on none, and only with a measurement on each.
    if let (Some((log, extent)), Ok(LocalResults { attribution: Ok(attribution), .. })) = (to_trace, &local) {
        let rank = TracedProcess { attribution, cnodes: &cnodes, host: &process.host, runtime, rendezvous };
        let finished = second.as_mut().and_then(|second| second.as_mut().ok());
        trace::keep(link, log, extent, rank, finished).await;
    }
    let (first, second) = first.zip(second)?;
    Some(first.map(|first| first.replaced_by(second)))
}

/// What all steps have in common on one rank.
struct Reduction<'a> {
    tree: BinomialTree<'a>,
    process: &'a ProcessInput,
    scope: ReductionScope,
    destination: &'a Destination,
}

/// What one rank has to put into the profile after step 3. The replay adds to it.
struct LocalResults<'a> {
    parameters: JobParameters,
    /// The rank's values, or the reason why it is left out of the profile.
    attribution: Result<Attribution<'a>, String>,
    /// The rank's cells of the two tables that are stored beside the metrics: time slices and pairs of ranks.
    table_cells: Vec<ProfileCell>,
    notes: Vec<String>,
    node: Option<NodeReadings>,
    replay: Option<ReplayOverview>,
}

impl<'a> Reduction<'a> {
    /// Runs `work` on this rank's own measurement. If it panics, only this rank is left out of the profile.
    fn attempt_alone<R>(&self, work: impl FnOnce() -> R) -> Result<R, String> {
        attempt(self.tree.rank(), work).map_err(|failure| failure.reason)
    }

    /// Picks out the addresses that need a name in step 2.
    fn find_program_code(&self) -> Result<ProgramCode<'a>, String> {
        let measurement = self.process.measurement.as_ref().map_err(String::clone)?;
        self.attempt_alone(|| ProgramCode::of(measurement))
    }

    /// Step 3: attributes this rank's times and counts to named call paths. It sends no message.
    fn attribute(
        &self,
        parameters: Outcome<JobParameters>,
        devices: Outcome<Vec<JobDevice>>,
        code: Result<ProgramCode<'a>, String>,
        names: Outcome<FunctionNames>,
    ) -> Outcome<LocalResults<'a>> {
        let (rank, parameters, devices, names) = (self.tree.rank(), parameters?, devices?, names?);
        let attribute = |code| Attribution::new(&code, &names, [rank, self.tree.size()], &parameters, &devices);
        let attribution = code.and_then(|code| self.attempt_alone(|| attribute(code)));
        let table_cells = match &attribution {
            // A rank whose time slices cannot be computed still has its other values in the profile.
            Ok(own) => self
                .attempt_alone(|| slices::cells(own.measurement, &own.profile, rank, &parameters))
                .unwrap_or_default(),
            Err(_) => Vec::new(),
        };
        Ok(LocalResults {
            parameters,
            attribution,
            table_cells,
            notes: self.process.notes.clone(),
            node: None,
            replay: None,
        })
    }

    /// Step 4: unifies the definitions, and puts this rank's values in the order of the profile.
    async fn unify(&self, local: &Outcome<LocalResults<'_>>) -> Unified {
        let own = self.tree.step(local.as_ref().map_err(Failure::clone), |local| self.contribution(local));
        unify(&self.tree, own, local.as_ref().map_or(&[], |local| &local.table_cells)).await
    }

    /// Describes this rank alone: with its measurement, or as missing.
    fn contribution<'l>(&self, local: &'l LocalResults<'_>) -> RankContribution<'l> {
        let rank = self.tree.rank();
        let mut definitions = Definitions::new(self.process, &local.parameters, &local.notes);
        match &local.attribution {
            Ok(Attribution { measurement, profile, .. }) => {
                let path_ids =
                    definitions.describe_rank(rank, self.process, measurement, profile, local.replay.as_ref());
                definitions.ranks[0].node = local.node.clone().map(Box::new);
                RankContribution { definitions, profile: Some(profile), path_ids }
            }
            Err(reason) => {
                definitions.missing.push(Failure { rank, reason: reason.clone() });
                RankContribution { definitions, profile: None, path_ids: Vec::new() }
            }
        }
    }

    /// Step 5: streams all values to rank 0, which writes the files and alone returns a result.
    ///
    /// `earlier` is the directory of a profile of this run that is to be replaced. `reduction_time` is called after the
    /// last row, for the figure that the profile stores.
    async fn write(
        &self,
        Unified { definitions, cells, .. }: Unified,
        earlier: Option<PathBuf>,
        reduction_time: impl FnOnce() -> Duration,
    ) -> Option<Outcome<Finished>> {
        let tree = &self.tree;
        if tree.rank() > 0 {
            // Any failure has been sent towards rank 0 in place of the values, and is reported there.
            stream::merge_to_root(tree, cells, |_| ()).await.ok();
            return None;
        }
        // If no rank at all has a measurement, the first rank's reason becomes the failure of the reduction.
        let job = definitions.and_then(|job| if job.ranks.is_empty() { Err(job.missing[0].clone()) } else { Ok(job) });
        let mut writer = tree.step(job, |job| ProfileWriter::new(job, self.scope, self.destination, earlier));
        let streamed = stream::merge_to_root(tree, cells, |cells| {
            if let Ok(working) = &mut writer
                && let Err(failure) = attempt(tree.rank(), || working.add(cells))
            {
                writer = Err(failure);
            }
        });
        Some(tree.step(streamed.await.and(writer), |writer| writer.finish(reduction_time)))
    }
}

impl LocalResults<'_> {
    /// Step 6: replays the logs and adds the findings. If the replay fails, it adds only a note that says so.
    async fn replay(
        &mut self,
        link: &dyn Transport,
        process_log: ProcessLog,
        time_for_other_work: Duration,
        observer: &mut dyn ProgressObserver,
    ) -> Option<ReplayedLog> {
        let attribution = self.attribution.as_mut().ok()?;
        match replay::run(link, process_log, attribution, time_for_other_work, observer).await {
            Ok((results, log)) => {
                self.replay = Some(results.overview);
                self.table_cells.extend(results.pair_cells);
                Some(log)
            }
            Err(failure) => {
                self.notes.push(format!("The replay failed on {failure}."));
                None
            }
        }
    }
}
