//! Building and running programs.
//!
//! `scripts/matrix` puts other MPI libraries first on the `PATH`, under Debian's names, and sets these variables:
//!
//! - `MATRIX_BUILD`: the directory of the release build, which is then left as it is.
//! - `MATRIX_MPI`: `openmpi` or `mpich`. Tests for both families run on this one only.
//! - `MATRIX_LIBRARY_PATH`: where programs look first for libraries, such as another `libomp.so.5`.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, Once};

use crate::Profile;

/// Only a hang takes this long.
const TIMEOUT_SECONDS: u32 = 60;
/// The status with which `timeout` reports that it has ended the command.
const TIMED_OUT: i32 = 124;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mpi {
    OpenMpi,
    Mpich,
}

impl Mpi {
    pub const BOTH: [Self; 2] = [Self::OpenMpi, Self::Mpich];

    /// Debian's name for one of this MPI's commands.
    pub fn command(self, name: &str) -> String {
        format!("{name}.{}", self.suffix())
    }

    fn suffix(self) -> &'static str {
        if self == Self::OpenMpi { "openmpi" } else { "mpich" }
    }

    /// Both, unless `scripts/matrix` has chosen one.
    pub fn under_test() -> Vec<Self> {
        let Ok(chosen) = std::env::var("MATRIX_MPI") else { return Self::BOTH.into() };
        vec![Self::BOTH.into_iter().find(|mpi| mpi.suffix() == chosen).expect("MATRIX_MPI is openmpi or mpich")]
    }
}

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the tests are in the workspace")
}

fn target() -> PathBuf {
    root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// A file of the release build, which is brought up to date first.
pub fn release(file: &str) -> String {
    if let Some(build) = std::env::var_os("MATRIX_BUILD") {
        return Path::new(&build).join(file).display().to_string();
    }
    static BUILT: Once = Once::new();
    BUILT.call_once(|| {
        let mut cargo = Command::new(env!("CARGO"));
        // What cargo tells this test about its package would make build scripts run again.
        for (name, _) in
            std::env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
        {
            cargo.env_remove(name);
        }
        assert!(cargo.args(["build", "--release", "--quiet"]).current_dir(root()).status().unwrap().success());
    });
    target().join("release").join(file).display().to_string()
}

/// A program in the Python environment that `scripts/test` makes.
pub fn tool(name: &str) -> String {
    let path = target().join("python/bin").join(name);
    assert!(path.exists(), "{path:?} is missing; run scripts/test");
    path.display().to_string()
}

/// Not with `eprintln!`, which the test runner would swallow.
pub fn skip(why: &str) {
    std::io::stderr().write_all(format!("skipped: {why}\n").as_bytes()).unwrap();
}

/// One test's directory. Only one exists at a time, as known answers need the cores to themselves.
pub struct Case {
    pub mpi: Mpi,
    /// For each command.
    pub timeout_seconds: u32,
    directory: tempfile::TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Case {
    pub fn new(mpi: Mpi) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        release("popmeter");
        println!("with {mpi:?}");
        Self { mpi, timeout_seconds: TIMEOUT_SECONDS, directory: tempfile::tempdir().unwrap(), _turn: turn }
    }

    pub fn on_both(test: impl Fn(&Self)) {
        Mpi::under_test().into_iter().for_each(|mpi| test(&Self::new(mpi)));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn source(name: &str) -> String {
        root().join("tests/programs").join(name).display().to_string()
    }

    /// Builds `./app` with this MPI's compiler.
    pub fn build(&self, source: &str, flags: &[&str]) -> &Self {
        self.build_as("app", source, flags)
    }

    pub fn build_as(&self, output: &str, source: &str, flags: &[&str]) -> &Self {
        let wrapper = match source.rsplit('.').next() {
            Some("cpp") => "mpicxx",
            Some("F90") => "mpifort",
            _ => "mpicc",
        };
        self.compile(&self.mpi.command(wrapper), output, source, flags)
    }

    pub fn compile(&self, compiler: &str, output: &str, source: &str, flags: &[&str]) -> &Self {
        self.command(&[compiler, "-O2", "-g", &Self::source(source), "-o", output]).args(flags).run();
        self
    }

    pub fn command(&self, words: &[&str]) -> Job<'_> {
        let mut command = Command::new("timeout");
        command.args(["--kill-after=5", &self.timeout_seconds.to_string()]).args(words).current_dir(&self.directory);
        for (name, _) in std::env::vars()
            .filter(|(name, _)| ["POPMETER_", "OMP_", "LD_"].iter().any(|start| name.starts_with(start)))
        {
            command.env_remove(name);
        }
        command.envs(std::env::var_os("MATRIX_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)));
        command.envs([
            ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
            ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
            ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
            ("OMPI_MCA_hwloc_base_binding_policy", "none"),
            // Searching for network cards and GPUs would take two thirds of a short job's time.
            ("OMPI_MCA_pml", "ob1"),
            ("HWLOC_COMPONENTS", "-gl,-opencl,-pci,-linuxio"),
        ]);
        Job { case: self, command }
    }

    pub fn popmeter(&self, words: &[&str]) -> Job<'_> {
        self.command(&[&release("popmeter")]).args(words)
    }

    /// The launcher, for a run without popmeter.
    pub fn bare(&self, ranks: u32, words: &[&str]) -> Job<'_> {
        self.command(&[&self.mpi.command("mpiexec"), "-n", &ranks.to_string()]).args(words)
    }

    /// A run whose result goes to `out`, in place of the last one.
    pub fn measured(&self, ranks: u32, words: &[&str]) -> Job<'_> {
        std::fs::remove_dir_all(self.path("out")).ok();
        self.bare(ranks, &[&release("popmeter"), "run", "--output", "out"]).args(words)
    }

    /// Runs one rank under the launcher, and returns how that process itself ended, as `exit 5` or `signal 15`.
    ///
    /// Use it for a rank that does not reach `MPI_Finalize`, since the launcher's status then varies from run to run.
    pub fn wait_status(&self, words: &[&str]) -> (String, Ran) {
        self.compile("gcc", "record_wait_status", "wait_status.c", &[]);
        std::fs::remove_dir_all(self.path("out")).ok();
        std::fs::remove_file(self.path("wait_status")).ok();
        let ran = self.bare(1, &["./record_wait_status"]).args(words).attempt();
        assert_ne!(ran.status, Some(TIMED_OUT));
        (std::fs::read_to_string(self.path("wait_status")).expect("the rank has ended"), ran)
    }

    /// The names in a directory, sorted.
    pub fn list(&self, directory: &str) -> Vec<String> {
        let entries = std::fs::read_dir(self.path(directory)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().to_string_lossy().into_owned()).collect();
        names.sort();
        names
    }

    pub fn profile(&self) -> Profile {
        Profile::read(&self.path("out"))
    }
}

pub struct Job<'a> {
    case: &'a Case,
    command: Command,
}

pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Job<'_> {
    pub fn args(mut self, words: &[impl AsRef<OsStr>]) -> Self {
        self.command.args(words);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn envs<const N: usize>(mut self, variables: [(&str, &str); N]) -> Self {
        self.command.envs(variables);
        self
    }

    pub fn attempt(mut self) -> Ran {
        let output = self.command.output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let ran = Ran { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) };
        let words: Vec<_> = self.command.get_args().skip(2).collect();
        println!("{words:?} gave {:?}\n{:.3000}{:.5000}", ran.status, ran.stdout, ran.stderr);
        ran
    }

    /// Runs it, and requires success.
    #[track_caller]
    pub fn run(self) -> Ran {
        let ran = self.attempt();
        assert_eq!(ran.status, Some(0));
        ran
    }

    #[track_caller]
    pub fn profile(self) -> Profile {
        let case = self.case;
        self.run();
        case.profile()
    }
}

impl Ran {
    /// How often standard error holds `text`.
    pub fn said(&self, text: &str) -> usize {
        self.stderr.matches(text).count()
    }
}
