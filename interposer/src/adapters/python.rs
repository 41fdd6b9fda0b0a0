//! Python. The unwinders put its functions into call paths, so this adapter only looks for the interpreter.

use popmeter_callpath::python::{look_for_interpreter, why_frames_are_not_read};
use popmeter_settings::Settings;

use crate::lifecycle::adapter::Adapter;

pub struct PythonAdapter;

impl Adapter for PythonAdapter {
    fn begin(&self, _: &Settings) {
        look_for_interpreter();
    }

    fn add_notes(&self, _: &Settings, notes: &mut Vec<String>) {
        notes.extend(why_frames_are_not_read().map(|python| {
            format!(
                "Call paths show the interpreter's own functions, as popmeter cannot read the frames of {python}. It \
                 reads those of CPython 3.9 to 3.14 in their usual builds."
            )
        }));
    }
}
