//! Finds the entry points of libgomp that the program uses and popmeter does not know, as a new compiler may bring.

use std::collections::BTreeSet;

use popmeter_callpath::loader::find_object;

use crate::gomp::exports::is_interposed;

/// The entry points that are left alone on purpose, by how their names begin and end. They do not wait for other threads,
/// or they concern a device.
const LEFT_ALONE: [(&str, &str); 16] = [
    ("GOMP_loop_", "_next"),
    ("GOMP_loop_end_nowait", ""),
    ("GOMP_sections_next", ""),
    ("GOMP_sections_end_nowait", ""),
    ("GOMP_ordered_end", ""),
    ("GOMP_cancel", ""),
    ("GOMP_taskgroup_", ""),
    ("GOMP_task_reduction_remap", ""),
    ("GOMP_taskwait_depend_nowait", ""),
    ("GOMP_scope_start", ""),
    ("GOMP_alloc", ""),
    ("GOMP_free", ""),
    ("GOMP_error", ""),
    ("GOMP_warning", ""),
    ("GOMP_teams", ""),
    ("GOMP_PLUGIN_", ""),
];
/// The beginnings of the names of further entry points for devices.
const FOR_DEVICES: [&str; 3] = ["GOMP_target", "GOMP_offload", "GOMP_interop"];

/// Returns a note for the report if a loaded module imports such entry points.
pub fn note_on_unknown_entry_points() -> Option<String> {
    let is_known = |name: &str| {
        is_interposed(name)
            || LEFT_ALONE.iter().any(|(start, end)| name.starts_with(start) && name.ends_with(end))
            || FOR_DEVICES.iter().any(|start| name.starts_with(start))
    };
    let mut unknown = BTreeSet::new();
    find_object(|object| {
        let names = object.imported_names().filter(|name| name.to_bytes().starts_with(b"GOMP_"));
        unknown.extend(names.map(|name| name.to_string_lossy().into_owned()).filter(|name| !is_known(name)));
        None::<()>
    });
    (!unknown.is_empty()).then(|| {
        format!(
            "The program can call {}, which popmeter does not measure. Any waiting there counts as useful, so the \
             efficiencies may be too high.",
            Vec::from_iter(unknown).join(", ")
        )
    })
}
