//! A study's directory. No run in it is ever overwritten, and a file appears only when it is whole.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::launch::shell_line;
use super::multi_run;
use super::plan::{Plan, Step};
use crate::Failure;

const PLAN_FILE: &str = "study.json";
const CONFIGURATION_FILE: &str = "study.cfg";
const LOCK_FILE: &str = ".lock";
/// In a run's directory, once it has ended well.
const FINISHED_FILE: &str = "finished";

pub struct Archive {
    pub directory: PathBuf,
    pub plan: Plan,
}

pub fn cannot_write(path: &Path, error: io::Error) -> Failure {
    Failure::new(1, format!("cannot write {path:?}: {error}. Finished runs are kept."))
}

/// `path`, or else the first name with a number after it that is free.
fn unused(path: &str) -> PathBuf {
    let names = [path.to_owned()].into_iter().chain((2u64..).map(|number| format!("{path}_{number}")));
    names.map(PathBuf::from).find(|name| !name.exists()).expect("some name is free")
}

impl Archive {
    /// `None` if there is no study.
    pub fn open(directory: &Path) -> Result<Option<Self>, Failure> {
        let file = directory.join(PLAN_FILE);
        let plan = match fs::read(&file) {
            Err(error) if [ErrorKind::NotFound, ErrorKind::NotADirectory].contains(&error.kind()) => return Ok(None),
            Err(error) => Err(format!("{error}.")),
            Ok(bytes) => serde_json::from_slice::<Plan>(&bytes).map_err(|error| format!("{error}.")),
        };
        let cure = "The profiles in its runs directory can still be used.";
        let plan = plan.and_then(|plan| plan.check_length().map(|()| plan)).map_err(|why| {
            Failure::new(1, format!("cannot read {file:?}: {} {cure}", popmeter_cube::storable(&why)))
        })?;
        Ok(Some(Self { directory: directory.to_owned(), plan }))
    }

    /// Writes nothing yet.
    pub fn for_plan(plan: Plan, chosen: Option<PathBuf>) -> Result<Self, String> {
        let Some(directory) = chosen else {
            let name = format!("popmeter_study_{}", jiff::ZonedDateTime::now().strftime("%Y%m%d-%H%M%S"));
            return Ok(Self { directory: unused(&name), plan });
        };
        let has_files =
            || fs::read_dir(&directory).into_iter().flatten().flatten().any(|file| file.file_name() != LOCK_FILE);
        let plan = match Self::open(&directory).map_err(|failure| failure.message)? {
            Some(saved) => plan.joined(saved.plan).map_err(|what| {
                format!("{directory:?} holds a study with {what}. Choose another directory, or --resume that one.")
            })?,
            None if has_files() => return Err(format!("{directory:?} holds other files. Choose a new directory.")),
            None => plan,
        };
        Ok(Self { directory, plan })
    }

    /// No other study can use the directory while the returned file is open.
    pub fn save(&self) -> Result<File, Failure> {
        let lock = fs::create_dir_all(&self.directory).and_then(|()| File::create(self.directory.join(LOCK_FILE)));
        let lock = lock.map_err(|error| {
            Failure::new(1, format!("cannot write in {:?}: {error}. Nothing was started.", self.directory))
        })?;
        // Some parallel file systems have no locks.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Err(Failure::new(1, format!("a study is running in {:?}. Wait for it to end.", self.directory)));
        }
        let json = serde_json::to_string_pretty(&self.plan);
        self.write(PLAN_FILE, &(json.map_err(|error| cannot_write(&self.directory, error.into()))? + "\n"))?;
        self.write(CONFIGURATION_FILE, &self.multi_run_text())?;
        Ok(lock)
    }

    fn multi_run_text(&self) -> String {
        let mut text = format!("# The configurations of: {}\n", shell_line(&self.plan.command));
        let all = &self.plan.configurations;
        let is_global = |name, value| all.iter().all(|other| other.get(name) == Some(value));
        for (index, variables) in [&all[0]].into_iter().chain(all).enumerate() {
            text += &if index == 0 { "--\n".to_owned() } else { format!("- c{index}\n") };
            let here = variables.iter().filter(|&(name, value)| is_global(name, value) == (index == 0));
            text.extend(here.map(|(name, value)| multi_run::line(name, value)));
        }
        text
    }

    pub fn write(&self, name: &str, text: &str) -> Result<(), Failure> {
        let (path, partial) = (self.directory.join(name), self.directory.join(format!("{name}.part")));
        fs::write(&partial, text).and_then(|()| fs::rename(&partial, &path)).map_err(|error| cannot_write(&path, error))
    }

    pub fn resume_line(&self) -> String {
        format!("popmeter study --resume {}", shell_line(&[self.directory.display().to_string()]))
    }

    pub fn place(&self, step: &Step) -> PathBuf {
        self.directory.join("runs").join(&step.name)
    }

    pub fn is_finished(&self, step: &Step) -> bool {
        [FINISHED_FILE, popmeter_pop::convention::PROFILE_FILE].iter().all(|name| self.place(step).join(name).is_file())
    }

    /// Gives the run an empty directory. What an earlier attempt left moves to `failed`.
    pub fn begin(&self, step: &Step) -> io::Result<PathBuf> {
        let (place, failed) = (self.place(step), self.directory.join("failed"));
        if place.exists() {
            fs::create_dir_all(&failed)?;
            let mut names = (1u64..).map(|attempt| failed.join(format!("{}.{attempt}", step.name)));
            fs::rename(&place, names.find(|name| !name.exists()).expect("some name is free"))?;
        }
        fs::create_dir_all(&place)?;
        std::path::absolute(place)
    }

    pub fn finish(&self, step: &Step) -> io::Result<()> {
        fs::write(self.place(step).join(FINISHED_FILE), "")
    }

    /// The directory and the configuration of each run that has ended well.
    pub fn finished(&self) -> Result<Vec<(PathBuf, usize)>, Failure> {
        let steps = self.plan.steps().into_iter().filter(|step| self.is_finished(step));
        let runs: Vec<_> = steps.map(|step| (self.place(&step), step.configuration)).collect();
        let none = || Failure::new(1, format!("no run in {:?} has finished, so there is no table.", self.directory));
        if runs.is_empty() { Err(none()) } else { Ok(runs) }
    }
}
