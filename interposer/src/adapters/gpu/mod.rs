//! GPUs.
//!
//! Each runtime has a folder, which reports two things through `recording`: the host's calls, which the recorder times like
//! any others, and the kernels and copies that have run, with the call path that has launched each. `cuda` learns of both
//! from CUPTI, and `opencl` from wrappers and events. A further runtime needs such a folder, a paradigm with its classes of
//! calls, and a line in each hook here.

mod cuda;
mod opencl;
mod recording;

use popmeter_callpath::loader::find_object;
use popmeter_metrics::Paradigm;
use popmeter_profile::Recorder;
use popmeter_reduce::ProcessMeasurement;
use popmeter_settings::Settings;

use crate::lifecycle::adapter::{Adapter, InitCall};
use crate::lifecycle::setup::say_unless_run_is_short;

pub struct GpuAdapter;

impl Adapter for GpuAdapter {
    fn on_load(&self) {
        let setting = std::env::var_os("POPMETER_GPU").and_then(|_| Settings::read(std::env::vars_os()).0.gpu);
        match setting {
            Some(false) => recording::switch_off(),
            _ => cuda::ask_driver_to_call_back(setting == Some(true)),
        }
    }

    fn after_opening(&self, _: &Settings, recorder: &'static Recorder, _: Option<InitCall>) {
        cuda::forget_launches();
        recording::start(recorder.start_stamp().nanos);
    }

    fn before_closing(&self) {
        if !recording::is_switched_off() {
            cuda::collect();
            opencl::collect_all();
        }
    }

    fn add_results(&self, _: &Settings, results: &mut ProcessMeasurement) {
        let identify = |(paradigm, device)| match paradigm {
            Paradigm::Cuda => cuda::identity(device),
            _ => opencl::identity(device),
        };
        let mut gpu = recording::results(&results.recording, unreported_since(), identify);
        let uses_hip = loaded_library(&["libamdhip64"]).is_some();
        gpu.unmeasured = gpu.unmeasured.or_else(|| uses_hip.then(|| HIP.to_owned()));
        results.recording.gpu = gpu;
    }

    fn add_notes(&self, _: &Settings, notes: &mut Vec<String>) {
        if recording::has_work_of(Paradigm::Cuda) || cuda::unreported_since().is_some() {
            notes.push(cuda::CAVEAT.to_owned());
        }
        if recording::is_empty() && unreported_since().is_none() {
            notes.extend(cuda::note_on_possible_use().or_else(note_on_unused_runtime));
        }
    }

    fn end(&self) {
        recording::stop();
    }

    fn on_exit_without_measurement(&self) {
        recording::why_unmeasured().into_iter().for_each(say_unless_run_is_short);
    }
}

/// From when on the runtimes may have done work that has not been fetched from them, as is the case for a snapshot.
fn unreported_since() -> Option<u64> {
    cuda::unreported_since().into_iter().chain(opencl::unreported_since()).min()
}

const HIP: &str = "AMD's HIP runtime is loaded, which popmeter does not measure. So the GPUs have no efficiencies, and \
                   waiting for them counts as useful. AMD's rocprofv3 can time their kernels.";

/// Drivers do not count, since MPI libraries load those just to look for a GPU.
fn note_on_unused_runtime() -> Option<String> {
    let name = loaded_library(&["libcudart", "libsycl", "libomptarget"])?;
    Some(format!(
        "A GPU runtime is loaded ({name}), but no work on a GPU was seen. If there was any, it is not in the efficiencies, \
         and waiting for it counts as useful."
    ))
}

/// The first of these libraries that is loaded.
fn loaded_library(names: &[&'static str]) -> Option<&'static str> {
    find_object(|object| {
        let file = object.file_name();
        names
            .iter()
            .copied()
            .find(|name| file.strip_prefix(name.as_bytes()).is_some_and(|rest| rest.starts_with(b".so")))
    })
}
