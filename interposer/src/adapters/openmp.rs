//! OpenMP. Its entry points and its OMPT tool are in the crate `popmeter-ompt`, which this ties into the life cycle.

use popmeter_callpath::linking::SymbolScope;
use popmeter_callpath::loader::find_object;
use popmeter_recording::is_openmp_runtime;
use popmeter_reduce::ProcessMeasurement;
use popmeter_settings::Settings;

use crate::lifecycle::adapter::Adapter;
use crate::lifecycle::setup::say_unless_run_is_short;
use crate::lifecycle::standalone;

pub struct OpenMpAdapter;

impl Adapter for OpenMpAdapter {
    fn on_load(&self) {
        popmeter_ompt::prepare(standalone::start_implicitly);
    }

    fn add_results(&self, _: &Settings, results: &mut ProcessMeasurement) {
        results.unmeasured_threads =
            popmeter_ompt::why_threads_are_unmeasured(results.recording.has_parallel_regions());
        if let Some(setup) = &mut results.setup {
            setup.openmp_runtimes = loaded_runtimes();
        }
    }

    fn add_notes(&self, _: &Settings, notes: &mut Vec<String>) {
        notes.extend(popmeter_ompt::note_on_unmeasured_tasks());
        notes.extend(popmeter_ompt::note_on_unknown_entry_points());
    }

    /// Explains the lack of a profile for a program without MPI, whose threads were all that there was to measure.
    fn on_exit_without_measurement(&self) {
        let single_threaded = SymbolScope::GLOBAL.symbol(c"__libc_single_threaded");
        // SAFETY: where the C library has this variable, it is a flag of one byte.
        let had_threads = single_threaded.is_some_and(|flag| unsafe { *(flag as *const u8) } == 0);
        if had_threads && let Some(why) = popmeter_ompt::why_threads_are_unmeasured(false) {
            say_unless_run_is_short(format!("OpenMP was not measured, so there is no profile: {why}."));
        }
    }
}

/// The file names of the OpenMP runtimes in this process.
fn loaded_runtimes() -> Vec<String> {
    let mut names = Vec::new();
    find_object(|object| {
        let name = String::from_utf8_lossy(object.file_name());
        if is_openmp_runtime(&name) {
            names.push(name.into_owned());
        }
        None::<()>
    });
    names
}
