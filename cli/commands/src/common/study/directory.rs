//! The directory of a study. No run in it is ever overwritten, and a file appears only when it is whole.
//!
//! It holds the plan in `study.json`, a directory for each run under `runs`, what failed attempts have left under
//! `failed`, and at the end a profile for each size and the scaling table.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::plan::{PlannedRun, StudyPlan};
use crate::common::atomic_file::{self, DEFAULT_MODE, Overwrite};
use crate::common::error::CommandError;
use crate::common::special_files;

pub const PLAN_FILE: &str = "study.json";
/// An empty file that marks the directory of a run that has ended well.
const FINISHED_FILE: &str = "finished";

/// A study: its directory, which may not exist yet, and its plan.
pub struct StudyDirectory {
    pub directory: PathBuf,
    pub plan: StudyPlan,
}

/// The error for a file in a study's directory that cannot be written.
pub fn cannot_write(path: &Path, error: io::Error) -> CommandError {
    CommandError::new(1, format!("cannot write {path:?}: {error}. Finished runs are kept."))
}

impl StudyDirectory {
    /// Reads the study in `directory`. Gives `None` if there is none.
    pub fn open(directory: &Path) -> Result<Option<Self>, CommandError> {
        let file = directory.join(PLAN_FILE);
        let plan = match special_files::read(&file) {
            Err(error) if [ErrorKind::NotFound, ErrorKind::NotADirectory].contains(&error.kind()) => return Ok(None),
            Err(error) => Err(format!("{error}.")),
            Ok(bytes) => serde_json::from_slice::<StudyPlan>(&bytes).map_err(|error| format!("{error}.")),
        };
        let cure = "The profiles in its runs directory can still be used.";
        let plan = plan.and_then(|plan| plan.check_length().map(|()| plan)).map_err(|why| {
            CommandError::new(1, format!("cannot read {file:?}: {} {cure}", popmeter_cube::storable(&why)))
        })?;
        Ok(Some(Self { directory: directory.to_owned(), plan }))
    }

    /// Writes or replaces the file `name` in the study's directory.
    pub fn write(&self, name: &str, text: &str) -> Result<(), CommandError> {
        let path = self.directory.join(name);
        let fill = |file: &mut File| file.write_all(text.as_bytes());
        atomic_file::write(&path, DEFAULT_MODE, Overwrite::Always, |error| error, fill)
            .map_err(|error| cannot_write(&path, error))
    }

    pub fn run_directory(&self, run: &PlannedRun) -> PathBuf {
        self.directory.join("runs").join(&run.name)
    }

    pub fn is_finished(&self, run: &PlannedRun) -> bool {
        [FINISHED_FILE, popmeter_pop::convention::PROFILE_FILE]
            .iter()
            .all(|name| self.run_directory(run).join(name).is_file())
    }

    /// Gives the run an empty directory, and returns its absolute path. What an earlier attempt has left moves to
    /// `failed`.
    pub fn begin(&self, run: &PlannedRun) -> io::Result<PathBuf> {
        let run_directory = self.run_directory(run);
        let failed = self.directory.join("failed");
        if run_directory.exists() {
            fs::create_dir_all(&failed)?;
            let mut names = (1u64..).map(|attempt| failed.join(format!("{}.{attempt}", run.name)));
            fs::rename(&run_directory, names.find(|name| !name.exists()).expect("some name is free"))?;
        }
        fs::create_dir_all(&run_directory)?;
        std::path::absolute(run_directory)
    }

    /// Marks the run as having ended well, so that a resumed study does not make it again.
    pub fn finish(&self, run: &PlannedRun) -> io::Result<()> {
        fs::write(self.run_directory(run).join(FINISHED_FILE), "")
    }

    /// The directory and the configuration of each run that has ended well.
    pub fn finished(&self) -> Result<Vec<(PathBuf, usize)>, CommandError> {
        let runs = self.plan.runs().into_iter().filter(|run| self.is_finished(run));
        let runs: Vec<_> = runs.map(|run| (self.run_directory(&run), run.configuration)).collect();
        let none =
            || CommandError::new(1, format!("no run in {:?} has finished, so there is no table.", self.directory));
        if runs.is_empty() { Err(none()) } else { Ok(runs) }
    }
}

/// If `directory` holds a study, a sentence that tells the user which profiles to name in its place. The sentence
/// starts with a space, so that it can be appended to an error message.
pub fn profiles_in(directory: &Path) -> Option<String> {
    StudyDirectory::open(directory).ok()??;
    // The profile of a size is named by the size's label, as in `64x2.cubex`. The numbers give the order.
    let size = |file: PathBuf| {
        let (ranks, threads) = file.file_name()?.to_str()?.strip_suffix(".cubex")?.split_once(['x', 'r'])?;
        Some(((ranks.parse::<u64>().ok()?, threads.parse::<u64>().ok()), format!("{file:?}")))
    };
    let mut files: Vec<_> = fs::read_dir(directory).ok()?.flatten().filter_map(|entry| size(entry.path())).collect();
    files.sort();
    let which = match Vec::from_iter(files.into_iter().map(|(_, file)| file)).join(", ") {
        none if none.is_empty() => format!("one of the runs in {:?}", directory.join("runs")),
        files => format!("the profile of one size ({files})"),
    };
    Some(format!(" It is a study: give {which}, or compare the sizes with popmeter scaling."))
}
