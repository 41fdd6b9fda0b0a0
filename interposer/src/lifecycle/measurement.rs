//! One measurement of one process, from the opening of its window to the profile and the summary.

use std::sync::Once;

use popmeter_callpath::module_at;
use popmeter_counters::{Clock, is_sample_signal_blocked, monotonic_nanos};
use popmeter_eventlog::Budget;
use popmeter_pop::convention::{PROFILE_FILE, SUMMARY_FILE};
use popmeter_pop::{Layout, terminal_width};
use popmeter_primitives::{Mutex, OutOfMemory, on_own_stack};
use popmeter_profile::entry::InterceptedCall;
use popmeter_profile::paradigms::user::STOPPED;
use popmeter_profile::{EventSite, OverheadLimit, Recorder, RecorderOptions, RegionKey, Visit, with_thread};
use popmeter_recording::{NodeId, Recording};
use popmeter_reduce::pieces::PiecePath;
use popmeter_reduce::{
    Destination, Ending, Finished, ProcessInput, ProcessLog, Progress, ReductionScope, RunSetup, StartUp, TraceExtent,
    reduce,
};
use popmeter_replay::{ClockOffset, ProgressObserver, Timebase, measure_offset};
use popmeter_settings::Settings;
use popmeter_symbols::name_addresses;
use popmeter_transport::{Failure, Outcome, Transport};

use crate::host::checkers::{checking_tool, keep_clear_of_tools};
use crate::host::guard::{guarded, require_large_stack};
use crate::host::identity::{
    become_measured_process, clock_domain, host_name, process_start_nanos, process_start_on, program_name,
};
use crate::host::stderr::{drop_spare_stderr, note_stderr, print, say, stderr_takes_colour};
use crate::host::{allocator, fault};
use crate::lifecycle::adapter::{InitCall, all_adapters};
use crate::lifecycle::calibration::cost_of_a_call;
use crate::lifecycle::setup::{MeasurementSetup, has_run_for, sample_period, say_unless_run_is_short};
use crate::lifecycle::snapshots::SnapshotSource;
use crate::lifecycle::{run_setup, snapshots};
use crate::signals::{signal_stacks, termination};

/// A measurement that has been started. It is never freed, since the snapshot thread refers to it.
pub struct ActiveMeasurement {
    settings: Settings,
    pub snapshot_path: PiecePath,
    /// Notes for the report that were known at the start.
    notes: Vec<String>,
    /// Those of the notes that were printed at the start, and that the summary does not repeat.
    printed_notes: Vec<String>,
    destination: Destination,
    recorder: &'static Recorder,
    /// The times up to the end of the init call. `None` if there was no such call, and the window then starts with the
    /// process.
    start_up: Option<StartUp>,
    /// The nanoseconds that the process had run when the window opened.
    age: u64,
    /// Addresses in popmeter, in the initialised runtime, and in any other tool that is called after this one. The
    /// frames of those modules are left out of call paths.
    runtime_code: Vec<usize>,
    /// How the process was started. Only rank 0 has this.
    run_setup: Option<RunSetup>,
    /// What measuring one call costs.
    nanos_per_call: Option<u64>,
    /// The entry into the init call and the return from it, in nanoseconds of the job's common clock.
    init_times: [u64; 2],
    /// The offset from this host's clock to the job's common clock, when the window opened.
    offset: ClockOffset,
    /// The empty polls that were not logged when the window closed: the call path of the last, and the ticks of all.
    last_polls: Mutex<(NodeId, u64)>,
}

/// The regions that were open when a measurement was abandoned. The next measurement opens them again.
static INHERITED_REGIONS: Mutex<Option<Vec<RegionKey>>> = Mutex::new(None);

impl ActiveMeasurement {
    /// Starts a measurement. All slow preparation comes first. Then `synchronise` runs, which may wait for other ranks
    /// and returns this host's clock offset, and the window opens at once after it.
    pub fn start(
        setup: MeasurementSetup,
        snapshot_path: PiecePath,
        init: Option<InitCall>,
        synchronise: impl FnOnce() -> ClockOffset,
    ) -> &'static Self {
        fault::may_panic("start");
        require_large_stack();
        let MeasurementSetup { settings, destination, counters, notes, printed_notes } = setup;
        for adapter in all_adapters() {
            adapter.begin(&settings);
        }
        let clock = if settings.portable { Clock::Nanos(monotonic_nanos) } else { Clock::best() };
        let options = RecorderOptions {
            counters,
            own_counts: Default::default(),
            overhead_limit: None,
            clock,
            origin: init.is_none().then(|| process_start_on(clock)),
            is_portable: settings.portable,
            path_memory: settings.path_memory,
            check_paths: settings.check_paths,
            sample_period: sample_period(&settings),
            before_sampling: signal_stacks::prepare_thread,
        };
        let run_setup = (snapshot_path.rank == 0).then(|| run_setup::read(init));
        let (nanos_per_call, own_counts) = cost_of_a_call(options, settings.replay).unzip();
        let limit = |(millionths, nanos_per_call)| OverheadLimit { millionths, nanos_per_call };
        let overhead_limit = settings.overhead.zip(nanos_per_call).map(limit);
        let options = RecorderOptions { own_counts: own_counts.unwrap_or_default(), overhead_limit, ..options };
        let directory = settings.spill.as_ref().map(|path| std::path::absolute(path).unwrap_or_else(|_| path.clone()));
        let disk = settings.disk.unwrap_or(if directory.is_some() { 4 << 30 } else { 0 });
        let budget = Budget { memory: settings.memory, disk, directory };
        let recorder = Recorder::run(options, settings.replay.then_some(budget));
        let mut runtime_code = vec![check_destination as *const () as usize];
        let mut visit = None;
        if let Some(InitCall { runtime, call, .. }) = init {
            runtime_code.extend([runtime.code_address(), call.target().map_or(0, |target| target.address)]);
            visit =
                with_thread(|thread| thread.prepare_start(&EventSite::call(call.export().operation, call.origin())));
        }
        let offset = synchronise();
        recorder.start_log(offset.nanos);
        recorder.start();
        let now = monotonic_nanos();
        if let Some((visit, init)) = visit.zip(init) {
            with_thread(|thread| {
                thread.start_after(visit);
                thread.restart_usage();
                if thread.is_logging() { init.runtime.log_predefined(thread) } else { Ok(()) }
            });
        }
        let inherited = INHERITED_REGIONS.lock().take();
        let initial = || if settings.start { Vec::new() } else { vec![RegionKey::region(&STOPPED)] };
        for region in inherited.unwrap_or_else(initial) {
            with_thread(|thread| thread.reopen(region, 1));
        }
        if let Some(init) = init {
            init.runtime.start_measuring();
        }
        for adapter in all_adapters() {
            adapter.after_opening(&settings, recorder, init);
        }
        let start_up = init.map(|InitCall { call, entered, returned, .. }| StartUp {
            computation: entered.saturating_sub(process_start_nanos()),
            call: call.export().operation,
            in_call: returned - entered,
            overhead: now - returned,
        });
        let age = now.saturating_sub(process_start_nanos());
        let init_times = init.map_or([0; 2], |init| [init.entered, init.returned].map(|time| offset.apply(time)));
        let last_polls = Mutex::default();
        let measurement = Box::leak(Box::new(Self {
            settings,
            snapshot_path,
            notes,
            printed_notes,
            destination,
            recorder,
            start_up,
            age,
            runtime_code,
            run_setup,
            nanos_per_call,
            init_times,
            offset,
            last_polls,
        }));
        let is_sampled = options.sample_period.is_some() && !is_sample_signal_blocked();
        snapshots::start(measurement, measurement.settings.snapshot, is_sampled);
        measurement
    }

    /// Stops taking snapshots, and removes the last one.
    pub fn discard_snapshot(&self) {
        if snapshots::stop() {
            self.snapshot_path.clear();
        }
    }

    /// Throws this measurement away, since another is about to replace it.
    pub fn abandon(&self) {
        self.discard_snapshot();
        *INHERITED_REGIONS.lock() = with_thread(|thread| {
            thread.close_counters();
            thread.open_regions()
        });
        stop_recording();
        self.recorder.stop_sampling();
        self.recorder.take_log();
    }

    /// Completes a recording to this process's results. `closing_call` is the node of the call that has closed the
    /// window, and `ending` says why there is none.
    fn result(
        &self,
        recording: Option<Recording>,
        closing_call: Option<NodeId>,
        ending: Option<Ending>,
    ) -> ProcessInput {
        let measurement = recording.map(|recording| {
            let mut results = popmeter_reduce::ProcessMeasurement {
                recording,
                start_up: self.start_up,
                closing_call,
                ending,
                runtime_modules: self.runtime_code.iter().copied().filter_map(module_at).collect(),
                nanos_per_call: self.nanos_per_call,
                setup: self.run_setup.clone(),
                // The adapters fill in the rest.
                unmeasured_threads: None,
                has_io: false,
                grids: Vec::new(),
                read_node: None,
            };
            for adapter in all_adapters() {
                adapter.add_results(&self.settings, &mut results);
            }
            results
        });
        let fault = || self.recorder.fault().unwrap_or_else(|| "the run was ended from inside another call".to_owned());
        self.process(measurement.ok_or_else(fault))
    }

    /// The results up to now, or up to when memory ran out, read from any thread. Without an init call, the time before
    /// the window opened counts as computation.
    pub fn results_so_far(&self, ending: Option<Ending>) -> ProcessInput {
        // After any other fault there is no recording.
        let ending = self.recorder.fault().map_or(ending, |_| Some(Ending::OutOfMemory));
        let mut recording = self.recorder.recording();
        if let Some(recording) = &mut recording
            && self.start_up.is_none()
        {
            recording.begin_earlier(self.age);
        }
        self.result(recording, None, ending)
    }

    /// Enters `call`, which closes the window, and returns the results up to that moment. It also returns the visit, if
    /// the call could be entered.
    pub fn close_window(&self, call: InterceptedCall) -> (ProcessInput, Option<Visit>) {
        for adapter in all_adapters() {
            adapter.before_closing();
        }
        let closed = with_thread(|thread| {
            // An error handler may end the run from inside another call.
            thread.abandon_open_call();
            thread.flush()?;
            *self.last_polls.lock() = thread.unlogged_polls();
            fault::may_panic("recorder");
            if fault::is_due("memory") {
                return Err(OutOfMemory);
            }
            Ok(thread
                .enter(&EventSite::call(call.export().operation, call.origin()))?
                .map(|visit| (visit, thread.recording())))
        });
        if self.recorder.fault().is_some() {
            return (self.results_so_far(None), None);
        }
        let (visit, recording) = closed.flatten().unzip();
        (self.result(recording, visit.map(Visit::node), None), visit)
    }

    /// Adds the names and the notes of this process to its results, or to the reason why it has none.
    pub fn process(&self, measurement: Result<popmeter_reduce::ProcessMeasurement, String>) -> ProcessInput {
        let mut notes = self.notes.clone();
        for adapter in all_adapters() {
            adapter.add_notes(&self.settings, &mut notes);
        }
        ProcessInput { host: host_name(), program: program_name(), measurement, notes }
    }

    /// Ends the event log, and returns it with what the replay needs to put it on the job's common clock. All ranks
    /// must call this, since it measures the clock offsets again.
    async fn process_log(&self, transport: &dyn Transport) -> Option<ProcessLog> {
        self.recorder.stop_sampling();
        let log = self.recorder.take_log();
        let offset = measure_offset(transport, clock_domain(), monotonic_nanos).await.ok()?;
        let (first, last) = (self.recorder.start_stamp(), self.recorder.clock().stamp());
        Some(ProcessLog {
            log: log?,
            clock_domain: clock_domain(),
            timebase: Timebase::through(
                [first.ticks, self.offset.apply(first.nanos)],
                [last.ticks, offset.apply(last.nanos)],
            ),
            clock_uncertainty: self.offset.uncertainty.max(offset.uncertainty),
            lead: if self.start_up.is_some() { 0 } else { self.age },
            opening: self.init_times,
            last_polls: *self.last_polls.lock(),
            rendezvous: self.settings.rendezvous,
            time_limit: self.settings.replay_time,
            trace: match self.settings.trace {
                None => Some(TraceExtent::Bounded),
                Some(is_on) => is_on.then_some(TraceExtent::All),
            },
        })
    }

    /// Takes part in the reduction and the replay. Rank 0 writes the files, prints the summary, and returns whether the
    /// profile was written. The other ranks return `None`.
    pub async fn conclude(&self, transport: &dyn Transport, process: &ProcessInput) -> Option<Outcome<bool>> {
        require_large_stack();
        let process_log = self.process_log(transport).await;
        let scope = self.snapshot_path.scope;
        let observer = || -> Box<dyn ProgressObserver> {
            Box::new(Progress::new(transport.rank() == 0 && self.settings.summary, say))
        };
        let result = reduce(
            transport,
            process,
            process_log.map(|process_log| (process_log, &observer as _)),
            scope,
            name_addresses,
            &self.destination,
        )
        .await?;
        Some(result.map(|finished| {
            let is_written = finished.files.is_ok();
            // In a job whose processes each measure alone, all of them get here, and one summary is enough.
            if scope != ReductionScope::Fragment || !is_written || popmeter_settings::is_first_rank() {
                self.announce(finished);
            }
            is_written
        }))
    }

    /// Prints the summary, and where the files are.
    fn announce(&self, Finished { mut report, files, trace, .. }: Finished) {
        report.notes.retain(|note| !self.printed_notes.contains(note));
        report.notes.extend(trace.clone().and_then(Result::err));
        let mut text = String::new();
        // Without the files, the summary is all that is left of the run.
        if self.settings.summary || files.is_err() {
            let layout = Layout { colour: stderr_takes_colour(), width: terminal_width(), full_paths: false };
            text = format!("\n{}", report.text(report.usual_model(), layout));
        }
        match files {
            Ok(_) if !self.settings.summary => {}
            Ok(directory) if trace == Some(Ok(())) => {
                text += &format!("  Wrote {PROFILE_FILE}, {SUMMARY_FILE} and a trace to {directory:?}\n")
            }
            Ok(directory) => text += &format!("  Wrote {PROFILE_FILE} and {SUMMARY_FILE} to {directory:?}\n"),
            Err(error) => text += &format!("  No files were written to {:?}: {error}.\n", self.destination.directory()),
        }
        print(&text);
    }
}

impl SnapshotSource for ActiveMeasurement {
    fn snapshot_path(&self) -> &PiecePath {
        &self.snapshot_path
    }

    fn is_worth_saving(&self) -> bool {
        has_run_for(self.settings.min_runtime)
    }

    fn read_snapshot(&self, ending: Option<Ending>) -> ProcessInput {
        self.results_so_far(ending)
    }
}

/// Whether the process must not be measured, since a checking tool is at work in it. The first call that finds one tells
/// the user. To be called in place of starting a measurement, and before any switch of stacks.
pub fn steps_aside() -> bool {
    static TOLD: Once = Once::new();
    let tell = |tool| {
        TOLD.call_once(|| {
            say_unless_run_is_short(format!(
                "the program runs under {tool}, so nothing is measured: measuring could change what that reports. For \
                 a profile, run the program without it."
            ))
        })
    };
    // Another library's constructor may get here before popmeter's has run.
    guarded(keep_clear_of_tools);
    on_own_stack(|| guarded(|| checking_tool().map(tell))) != Some(None)
}

/// Makes this process the measured one, and registers the handlers for `fork`. To be called before a measurement
/// starts.
pub fn claim_process() {
    extern "C" fn in_child() {
        stop_recording();
        drop_spare_stderr();
        for adapter in all_adapters() {
            adapter.after_fork_in_child();
        }
        termination::unwatch();
    }
    if become_measured_process() {
        note_stderr();
        signal_stacks::reserve_thread_key();
        allocator::begin_measuring(fault::occurrence("allocation"));
        // SAFETY: the handlers do only what is allowed around a fork, and are registered once.
        unsafe { libc::pthread_atfork(Some(snapshots::before_fork), Some(snapshots::after_fork), Some(in_child)) };
    }
}

/// Stops the wrappers of all adapters, and the recorder. Safe in the child of a `fork`.
pub fn stop_recording() {
    for adapter in all_adapters() {
        adapter.end();
    }
    Recorder::stop();
}

/// Tells the user why there is no profile, if that is for a `failure`, and where the `pieces` are, if any were saved.
pub fn explain_missing_profile(failure: Option<Failure>, pieces: Option<&PiecePath>) {
    let cause =
        failure.map(|failure| format!("there is no profile, because of {failure}. The program is not affected."));
    let sentences = Vec::from_iter(cause.into_iter().chain(pieces.map(snapshots::how_to_report)));
    if !sentences.is_empty() {
        say(&sentences.join(" "));
    }
}

/// Warns if the results cannot be written, so that the user hears of it at the start of a long run and not at its end.
pub fn check_destination(destination: &Destination) {
    if let Err(error) = destination.check() {
        say(&format!(
            "cannot write to {:?}: {error}. Unless that changes before the run ends, there will be a summary but no \
             profile. Set POPMETER_OUTPUT to a directory that can be written.",
            destination.directory()
        ));
    }
}
