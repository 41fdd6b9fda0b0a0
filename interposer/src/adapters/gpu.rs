//! GPUs. Their work is not measured, so this adapter only warns that a report leaves it out.

use popmeter_settings::Settings;

use crate::lifecycle::adapter::Adapter;

pub struct GpuAdapter;

impl Adapter for GpuAdapter {
    fn add_notes(&self, _: &Settings, notes: &mut Vec<String>) {
        if let Some(name) = gpu_runtime() {
            notes.push(format!(
                "A GPU runtime is loaded ({name}). Work on a GPU is not in the efficiencies, and waiting for it counts \
                 as useful."
            ));
        }
    }
}

/// The name of a loaded GPU runtime. Drivers do not count, since MPI libraries load those just to look for a GPU.
fn gpu_runtime() -> Option<&'static str> {
    const LIBRARIES: [&str; 4] = ["libcudart", "libamdhip64", "libsycl", "libomptarget"];
    popmeter_callpath::loader::find_object(|object| {
        let name = object.file_name();
        LIBRARIES
            .into_iter()
            .find(|library| name.strip_prefix(library.as_bytes()).is_some_and(|rest| rest.starts_with(b".so")))
    })
}
