//! One measurement, from the call that opens its window to the files and the summary.

use std::sync::atomic::Ordering;

use parking_lot::Mutex;
use popmeter_callpath::{module_at, refresh_code_table};
use popmeter_counters::{Clock, monotonic_nanos, timers_never_interrupt};
use popmeter_eventlog::{Budget, LOG_SHARE_OF_DISK};
use popmeter_pop::convention::{PROFILE_FILE, SUMMARY_FILE};
use popmeter_primitives::OutOfMemory;
use popmeter_profile::{Opened, Options, Recorder, STOPPED, Site, Visit, with_thread};
use popmeter_recording::{NodeId, Recording};
use popmeter_reduce::pieces::Shelf;
use popmeter_reduce::{Destination, Ending, Finished, Process, Progress, Scope, StartUp, Trace, reduce};
use popmeter_replay::{Offset, Timebase, measure_offset};
use popmeter_settings::{Rate, Settings};
use popmeter_symbols::name_addresses;
use popmeter_transport::{Mailbox, Outcome, Transport};

use crate::calibration::cost_of_a_call;
use crate::calls::{circles, communicators, p2p, requests};
use crate::library::Mpi;
use crate::setup::Setup;
use crate::{fault, files, functions, host, process, saver, signals};
use popmeter_profile::entry::Call;

/// The call that has started MPI, with the times of its entry and its return.
#[derive(Clone, Copy)]
pub struct Opening {
    pub call: Call,
    pub entered: u64,
    pub returned: u64,
}

pub struct Measurement {
    settings: Settings,
    pub shelf: Shelf,
    notes: Vec<String>,
    /// Those of the notes that were printed at the start.
    said: Vec<String>,
    destination: Destination,
    recorder: &'static Recorder,
    /// Without MPI there is none: the window starts with the process.
    start_up: Option<StartUp>,
    /// How long the process had run when the recorder started.
    age: u64,
    /// Code of popmeter, of MPI and of any other tool that is called after this one.
    plumbing: Vec<usize>,
    nanos_per_call: Option<u64>,
    /// The entry into the opening call and the return from it, and this host's offset then.
    opening: [u64; 2],
    offset: Offset,
    last_polls: Mutex<(NodeId, u64)>,
}

/// The regions that were open when a measurement gave way to another.
static INHERITED_REGIONS: Mutex<Option<Vec<Opened>>> = Mutex::new(None);

impl Measurement {
    /// Does all that is slow. Then `synchronise` runs, and the window opens as it returns this host's offset.
    pub fn start(
        setup: Setup,
        shelf: Shelf,
        mpi: Option<(&'static Mpi, Opening)>,
        synchronise: impl FnOnce() -> Offset,
    ) -> &'static Self {
        fault::may_panic("start");
        let sample_period = setup.sample_period().inspect(|_| {
            refresh_code_table();
            signals::share();
        });
        let Setup { settings, destination, counters, notes, said } = setup;
        files::measure(settings.io);
        functions::MUTES.store(settings.mute, Ordering::Relaxed);
        let clock = if settings.portable { Clock::Nanos(monotonic_nanos) } else { Clock::best() };
        let options = Options {
            counters,
            clock,
            origin: mpi.is_none().then(|| process::birth_on(clock)),
            is_portable: settings.portable,
            path_memory: settings.path_memory,
            check_paths: settings.check_paths,
            sample_period,
        };
        let nanos_per_call = cost_of_a_call(options, settings.replay);
        let directory = settings.spill.as_ref().map(|path| std::path::absolute(path).unwrap_or_else(|_| path.clone()));
        let budget = Budget { memory: settings.memory, disk: settings.disk / LOG_SHARE_OF_DISK, directory };
        let recorder = Recorder::run(options, settings.replay.then_some(budget));
        let mut plumbing = vec![check_destination as *const () as usize];
        let visit = mpi.and_then(|(mpi, Opening { call, .. })| {
            plumbing.extend([mpi.landmark, call.target().map_or(0, |target| target.address)]);
            with_thread(|thread| thread.prepare_start(&Site::call(call.export().operation, call.origin())))
        });
        let offset = synchronise();
        recorder.start();
        let now = monotonic_nanos();
        if let Some((visit, (mpi, _))) = visit.zip(mpi) {
            with_thread(|thread| {
                thread.start_after(visit);
                thread.restart_usage();
                if thread.is_logging() { circles::start(thread, mpi) } else { Ok(()) }
            });
        }
        let regions = INHERITED_REGIONS
            .lock()
            .take()
            .unwrap_or_else(|| Vec::from_iter((!settings.start).then(|| Opened::region(&STOPPED))));
        regions.into_iter().for_each(|region| _ = with_thread(|thread| thread.reopen(region, 1)));
        Mpi::set_measured(mpi.map(|(mpi, _)| mpi));
        let start_up = mpi.map(|(_, Opening { call, entered, returned })| StartUp {
            computation: entered.saturating_sub(process::birth()),
            call: call.export().operation,
            in_call: returned - entered,
            overhead: now - returned,
        });
        let age = now.saturating_sub(process::birth());
        let opening =
            mpi.map_or([0; 2], |(_, opening)| [opening.entered, opening.returned].map(|time| offset.apply(time)));
        let last_polls = Mutex::default();
        let measurement = Box::leak(Box::new(Self {
            settings,
            shelf,
            notes,
            said,
            destination,
            recorder,
            start_up,
            age,
            plumbing,
            nanos_per_call,
            opening,
            offset,
            last_polls,
        }));
        saver::start(measurement, measurement.settings.snapshot);
        measurement
    }

    /// Ends the snapshots, and removes the last.
    pub fn discard_piece(&self) {
        if saver::stop() {
            self.shelf.clear();
        }
    }

    pub fn give_up(&self) {
        self.discard_piece();
        *INHERITED_REGIONS.lock() = with_thread(|thread| {
            thread.close_counters();
            Ok(thread.open_regions())
        });
        Recorder::stop();
        self.recorder.stop_sampling();
        self.recorder.take_log();
    }

    fn result(&self, recording: Option<Recording>, closing_call: Option<NodeId>, ending: Option<Ending>) -> Process {
        let measurement = recording.map(|recording| popmeter_reduce::Measurement {
            unmeasured_threads: popmeter_ompt::unmeasured(recording.has_regions()).map(str::to_owned),
            recording: Recording { muted: functions::MUTED.lock().clone(), ..recording },
            has_io: self.settings.io,
            start_up: self.start_up,
            closing_call,
            ending,
            plumbing: self.plumbing.iter().copied().filter_map(module_at).collect(),
            grids: communicators::GRIDS.lock().clone(),
            nanos_per_call: self.nanos_per_call,
        });
        let fault = || self.recorder.fault().unwrap_or_else(|| "the run was ended from inside another call".to_owned());
        self.process(measurement.ok_or_else(fault))
    }

    /// All that has been done up to now, read from any thread. Without MPI, the time before the first region was computation.
    pub fn so_far(&self, ending: impl Into<Option<Ending>>) -> Process {
        if !host::has_memory_to_spare() {
            return self.process(Err("memory ran out".into()));
        }
        let mut recording = self.recorder.fault().is_none().then(|| self.recorder.recording()).flatten();
        recording
            .iter_mut()
            .filter(|_| self.start_up.is_none())
            .for_each(|recording| recording.begin_earlier(self.age));
        self.result(recording, None, ending.into())
    }

    /// Enters `call`, and takes all that was recorded up to that moment.
    pub fn close_window(&self, call: Call) -> (Process, Option<Visit>) {
        let closed = with_thread(|thread| {
            // An error handler may end the run from inside another call.
            thread.abandon_open_call();
            thread.settle_regions()?;
            *self.last_polls.lock() = thread.unlogged_polls();
            fault::may_panic("recorder");
            if fault::is_due("memory") || !host::has_memory_to_spare() {
                return Err(OutOfMemory);
            }
            Ok(thread
                .enter(&Site::call(call.export().operation, call.origin()))?
                .map(|visit| (visit, thread.recording())))
        });
        let (visit, recording) = closed.flatten().unzip();
        (self.result(recording, visit.map(Visit::node), None), visit)
    }

    pub fn process(&self, measurement: Result<popmeter_reduce::Measurement, String>) -> Process {
        let mut notes = self.notes.clone();
        notes.extend(popmeter_ompt::unmeasured_tasks());
        if self.settings.sample == Rate::Auto && !timers_never_interrupt() {
            notes.push("There are no samples: before Linux 5.10 they can interrupt system calls. POPMETER_SAMPLE=100 takes them anyway.".into());
        }
        notes.extend(host::gpu_runtime().map(|name| format!("A GPU runtime is loaded ({name}). Work on a GPU is not in the efficiencies, and waiting for it counts as useful.")));
        if requests::FREED_ACTIVE_RECEIVE.load(Ordering::Relaxed) {
            notes.push("Receives that were freed before a wait or test completed them are not counted.".into());
        }
        if p2p::POSTED_SIZE_USED.load(Ordering::Relaxed) {
            notes.push("This MPI does not tell what MPI_Isendrecv received, so that counts at its posted size.".into());
        }
        Process { host: host::host_name(), program: host::program_name(), measurement, notes }
    }

    async fn trace(&self, link: &impl Transport) -> Option<Trace> {
        self.recorder.stop_sampling();
        let log = self.recorder.take_log();
        let offset = measure_offset(link, host::clock_domain(), monotonic_nanos).await.ok()?;
        let (first, last) = (self.recorder.start_stamp(), self.recorder.clock().stamp());
        Some(Trace {
            log: log?,
            timebase: Timebase::through(
                [first.ticks, self.offset.apply(first.nanos)],
                [last.ticks, offset.apply(last.nanos)],
            ),
            clock_uncertainty: self.offset.uncertainty.max(offset.uncertainty),
            lead: if self.start_up.is_some() { 0 } else { self.age },
            opening: self.opening,
            last_polls: *self.last_polls.lock(),
            rendezvous: self.settings.rendezvous,
            time_limit: self.settings.replay_time,
        })
    }

    /// Takes part in the reduction and the replay. Rank 0 writes the files, prints the summary, and tells whether
    /// there is a profile.
    pub async fn conclude(&self, link: &impl Mailbox, process: Process) -> Option<Outcome<bool>> {
        let (trace, scope) = (self.trace(link).await, self.shelf.scope);
        let observer = || Progress::new(link.rank() == 0 && self.settings.summary, host::say);
        let result =
            reduce(link, process, trace.map(|trace| (trace, observer)), scope, name_addresses, &self.destination)
                .await?;
        Some(result.map(|finished| {
            let is_written = finished.files.is_ok();
            // Every process of such a job gets here, and one summary is enough.
            if scope != Scope::Fragment || !is_written || popmeter_settings::is_first_rank() {
                self.announce(finished);
            }
            is_written
        }))
    }

    fn announce(&self, Finished { mut report, files }: Finished) {
        report.notes.retain(|note| !self.said.contains(note));
        let mut text = String::new();
        // Without the files, the summary is all that is left of the run.
        if self.settings.summary || files.is_err() {
            text = format!("\n{}", report.text(report.usual_model(), host::stderr_takes_colour()));
        }
        match files {
            Ok(_) if !self.settings.summary => {}
            Ok(directory) => text += &format!("  Wrote {PROFILE_FILE} and {SUMMARY_FILE} to {directory:?}\n"),
            Err(error) => text += &format!("  No files were written to {:?}: {error}.\n", self.destination.directory()),
        }
        host::print(&text);
    }
}

/// Says now, rather than after a week, that the result cannot be written.
pub fn check_destination(destination: &Destination) {
    if let Err(error) = destination.check() {
        host::say(&format!(
            "cannot write to {:?}: {error}. Unless that changes before the run ends, there will be a summary but no \
             profile. Set POPMETER_OUTPUT to a directory that can be written.",
            destination.directory()
        ));
    }
}
