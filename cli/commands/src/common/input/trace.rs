//! Opens the trace that lies beside a profile, and words the error if that fails.

use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use popmeter_cube::Anchor;
use popmeter_pop::convention::{self, PROFILE_FILE};
use popmeter_pop::units::scaled;
use popmeter_pop::{Profile, Report};
use popmeter_trace::{Error, MAX_FILE_BYTES, PREAMBLE_BYTES, TRACE_FILE, Trace, check_preamble};
use popmeter_whatif::{Declined, Predictor, TracedRun};

use crate::common::atomic_file::directory_of;
use crate::common::error::CommandError;
use crate::common::special_files;
use crate::common::terminal::say;

/// The path that a user's `path` stands for as far as the profile goes. It differs only if it names the trace itself.
pub fn run_path(path: &Path) -> &Path {
    if path.file_name().is_some_and(|name| name == TRACE_FILE) { directory_of(path) } else { path }
}

/// Where the trace of the profile at `path` would be. A profile that has another name than a run gives it has none.
fn beside(path: &Path) -> Option<PathBuf> {
    let profile = Profile::locate(path);
    (profile.file_name()? == PROFILE_FILE).then(|| profile.with_file_name(TRACE_FILE))
}

fn missing(path: &Path) -> CommandError {
    let message = format!(
        "{path:?} has no trace, which predictions and timelines need. Measure the program again with popmeter, and leave \
         POPMETER_TRACE and POPMETER_REPLAY as they are by default: the directory of the run then has a file {TRACE_FILE}. If a \
         run cannot keep one, its summary says why. Keep that file beside {PROFILE_FILE} when you copy a result."
    );
    CommandError::new(1, message)
}

/// The graph of the trace beside the profile at `path`, whose definitions are `anchor`.
pub fn open<'a>(path: &Path, anchor: &'a Anchor) -> Result<TracedRun<'a>, CommandError> {
    let file = beside(path).ok_or_else(|| missing(path))?;
    let fail =
        |why: &dyn std::fmt::Display, cure: &str| CommandError::new(1, format!("cannot read {file:?}: {why}.{cure}"));
    let explain = |error: Error| match error {
        Error::UnknownVersion(_) => fail(&error, " Use the popmeter that has measured the run, or a later one."),
        Error::NotATrace => fail(&error, " Copy the run's own trace there, or measure again."),
        Error::Cut | Error::Damaged(_) => fail(&error, " If it is a copy, copy it again."),
    };
    let unreadable =
        |error: std::io::Error| if error.kind() == ErrorKind::NotFound { missing(path) } else { fail(&error, "") };
    let mut opened = special_files::open(&file).map_err(unreadable)?;
    let mut bytes = Vec::new();
    opened.by_ref().take(PREAMBLE_BYTES as u64).read_to_end(&mut bytes).map_err(unreadable)?;
    check_preamble(&bytes).map_err(explain)?;
    if opened.metadata().map_err(unreadable)?.len() > MAX_FILE_BYTES {
        let why = format!("it is larger than the limit of {}", scaled(MAX_FILE_BYTES as f64, "B"));
        return Err(fail(&why, " Measure again with POPMETER_TRACE=auto, or with a smaller POPMETER_MEMORY."));
    }
    opened.read_to_end(&mut bytes).map_err(unreadable)?;
    let trace = Trace::read(&bytes).map_err(explain)?;
    if trace.run.profile != convention::identity(anchor) {
        return Err(fail(
            &"it belongs to another profile than the one beside it",
            " Keep the files of one run together.",
        ));
    }
    TracedRun::new(trace, anchor).map_err(explain)
}

pub fn declined(why: Declined) -> String {
    format!(
        "the trace allows no prediction: {why}. Its messages seem to arrive before they are sent, so the hosts' clocks have \
         drifted apart or messages were paired wrongly. The notes of popmeter report may say which."
    )
}

/// If the profile at `path` has a trace, adds predictions to the findings of `report`, and calls `more`. That gets no predictor
/// if the trace allows no prediction. A trace that cannot be used gets a message, and nothing else happens.
pub fn with_optional<T>(
    path: &Path,
    anchor: &Anchor,
    report: &mut Report,
    more: impl FnOnce(&TracedRun<'_>, Result<&Predictor<'_>, String>, &Report) -> T,
) -> Option<T> {
    beside(path)?.symlink_metadata().ok()?;
    let run = open(path, anchor).inspect_err(|error| say(&format!("{} No gain is predicted.", error.message))).ok()?;
    let predictor = Predictor::new(&run).map_err(declined);
    match &predictor {
        Ok(predictor) if !report.is_focused() => predictor.add_to_findings(report),
        Ok(_) => {}
        Err(why) => say(why),
    }
    Some(more(&run, predictor.as_ref().map_err(String::clone), report))
}
