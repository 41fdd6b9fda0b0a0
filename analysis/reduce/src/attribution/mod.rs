//! Step 3 of the reduction: attributes all that one rank has recorded to named call paths and to metrics.
//!
//! The result is a `RankProfile` (`profile.rs`): the rank's own call tree, and a list of values that each have a
//! metric, a call path and a thread. No messages are sent. Each of these files adds one kind of value:
//!
//! - `calls`: the times and counts of measured calls, and the start-up before the measured window;
//! - `samples`: computation, divided among functions by the samples, and with it the event counts of `counters`. For a pool of
//!   threads, `on_cpu` tells how much of it is useful;
//! - `lines`: the source lines and instructions of those samples;
//! - `last_seen`: where each thread was when a run was cut short, which `thread_places` sums up for the notes;
//! - `os_usage`: what the operating system has counted;
//! - `idle_threads`: the time for which OpenMP workers had no team, and the threads of a pool no work;
//! - `devices`: the kernels and copies on GPUs, their busy and idle time, and the kernels that the host has waited for.
//!
//! `slices` makes the rank's part of the table of time slices, which has no call paths. `split` has the arithmetic for
//! dividing a value without losing any of it.

mod calls;
mod counters;
pub mod devices;
mod idle_threads;
mod last_seen;
mod lines;
mod on_cpu;
pub mod os_usage;
pub mod profile;
mod samples;
pub mod slices;
pub mod split;
pub mod thread_places;

use popmeter_metrics::LocationKind;

use self::counters::ThreadEventCounts;
use self::lines::SampledLines;
use self::profile::RankProfile;
use crate::input::ProcessMeasurement;
use crate::parameters::JobParameters;
use crate::paths::frame_filter::ProgramCode;
use crate::paths::naming::FunctionNames;
use crate::paths::resolver::PathResolver;
use crate::shared_devices::JobDevice;

/// One rank's profile, together with what is needed to add the replay's findings to it later.
pub struct Attribution<'a> {
    pub measurement: &'a ProcessMeasurement,
    /// Maps the nodes of the recording to the call paths of `profile`.
    pub paths: PathResolver<'a>,
    pub profile: RankProfile,
}

impl<'a> Attribution<'a> {
    /// `ranks` is the size of the job, and `job_devices` has an entry for each device of the recording.
    pub fn new(
        code: &ProgramCode<'a>,
        names: &FunctionNames,
        [rank, ranks]: [u32; 2],
        parameters: &JobParameters,
        job_devices: &[JobDevice],
    ) -> Self {
        let measurement = code.measurement;
        let recording = &measurement.recording;
        let mut profile = RankProfile::new();
        if let Some(start_up) = measurement.start_up {
            calls::add_start_up(start_up, &mut profile);
        }
        let paths = PathResolver::new(code, names, &mut profile.tree);
        let mut lines = SampledLines::new(code, names);
        for (recorded, thread) in recording.threads.iter().zip(0..) {
            calls::add(measurement, thread, parameters.window_nanos, &paths, &mut profile);
            let event_counts = ThreadEventCounts::new(recording, recorded, &parameters.events);
            for sample in samples::add_computation(recording, thread, &event_counts, &paths, &mut profile) {
                if recorded.kind.counts_in_efficiencies() {
                    lines.add(sample);
                }
            }
        }
        profile.lines = lines.finish(rank, ranks);
        if measurement.ending.is_some() {
            last_seen::add(recording, rank, &paths, &mut profile);
        }
        os_usage::add(recording, &mut profile);
        // These come last, as they are computed from all other times.
        let workers = recording.count(LocationKind::Worker);
        idle_threads::add_for_pool(workers + 1..workers + 1 + recording.count(LocationKind::Pool), &mut profile);
        idle_threads::add(workers, &mut profile);
        devices::add(recording, job_devices, &paths, &mut profile);
        Self { measurement, paths, profile }
    }
}
