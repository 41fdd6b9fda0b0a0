//! Opens a single profile, and words the error if that fails.

use std::io::ErrorKind;
use std::path::Path;

use popmeter_cube::Error;
use popmeter_metrics::{Metric, Requirement};
use popmeter_pop::Profile;

use super::pieces;
use crate::common::error::CommandError;
use crate::common::study::directory;

/// Converts an error of `popmeter_pop` to one of the file format, so that both get the same kind of message.
pub fn as_cube_error(error: popmeter_pop::Error) -> Error {
    match error {
        popmeter_pop::Error::Cube(error) => error,
        error => Error::Unsupported(error.to_string()),
    }
}

/// Opens the profile that `path` stands for. Another tool's profile is remapped to Scalasca's metric tree.
pub fn open(path: &Path) -> Result<Profile, CommandError> {
    Profile::open(&pieces::locate(path)?).map_err(error_for(path))
}

/// [`unreadable`] as a function for `map_err`.
pub fn error_for(path: &Path) -> impl Fn(popmeter_pop::Error) -> CommandError {
    move |error| unreadable(path, &as_cube_error(error))
}

/// The error for a profile that cannot be read, with a cure where one is known.
pub fn unreadable(path: &Path, error: &Error) -> CommandError {
    let of_study = directory::profiles_in(path);
    let cure = match error {
        Error::Io(error) if error.kind() == ErrorKind::NotFound => {
            of_study.as_deref().unwrap_or(" Give the directory of a run, or a .cubex file.")
        }
        Error::Cut(_) | Error::Damaged(_) => " If it is a copy, copy it again.",
        _ => "",
    };
    CommandError::new(1, format!("cannot read {:?}: {error}.{cure}", Profile::locate(path)))
}

/// Whether the metric with this unique name is counted only for the run as a whole, as page faults are. A profile
/// stores such a value on the root of the call tree, and no part of the tree has a share in it.
pub fn is_whole_run_metric(name: &str) -> bool {
    Metric::from_name(name).is_some_and(|metric| metric.requirements().any(|need| need == Requirement::OsUsage))
}
