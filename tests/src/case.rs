//! A test's directory, and the commands that run in it.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Mutex, MutexGuard};

use serde_json::Value;

use crate::mpi::MpiFamily;
use crate::profile::{CheckedProfile, assert_near};
use crate::workspace::{build_output, cargo_package_variables, in_repository};

/// The default time limit of a command. Only a hang takes this long.
const TIMEOUT_SECONDS: u32 = 60;
/// The status with which `timeout` reports that it has ended the command.
const TIMED_OUT: i32 = 124;

/// The temporary directory of one test, with the MPI library that its programs use.
///
/// Only one case exists at a time, because a test with known times needs the cores to itself. A test must therefore
/// drop one case before it makes the next.
pub struct Case {
    pub mpi: MpiFamily,
    /// The time limit of each command.
    pub timeout_seconds: u32,
    directory: tempfile::TempDir,
    _exclusive: MutexGuard<'static, ()>,
}

impl Case {
    pub fn new(mpi: MpiFamily) -> Self {
        static EXCLUSIVE: Mutex<()> = Mutex::new(());
        let exclusive = EXCLUSIVE.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        // Any rebuild must be over before a program is timed.
        build_output("popmeter");
        println!("with {mpi:?}");
        Self { mpi, timeout_seconds: TIMEOUT_SECONDS, directory: tempfile::tempdir().unwrap(), _exclusive: exclusive }
    }

    /// Runs `test` in a fresh case for each MPI family under test.
    pub fn on_both(test: impl Fn(&Self)) {
        for mpi in MpiFamily::under_test() {
            test(&Self::new(mpi));
        }
    }

    /// Whether the programs are built for aarch64.
    pub fn is_arm() -> bool {
        cfg!(target_arch = "aarch64") || std::env::var_os("MATRIX_ARM_PAGES").is_some()
    }

    /// Returns the path of a file in the case's directory.
    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Returns the path of a file in `tests/programs`.
    pub fn source(name: &str) -> String {
        in_repository(&format!("tests/programs/{name}"))
    }

    /// Builds `./app` from a file in `tests/programs`, with this MPI's compiler wrapper for its language.
    pub fn build(&self, source: &str, flags: &[&str]) -> &Self {
        self.build_as("app", source, flags)
    }

    /// Like [`Self::build`], but names the output.
    pub fn build_as(&self, output: &str, source: &str, flags: &[&str]) -> &Self {
        let wrapper = match source.rsplit('.').next() {
            Some("cpp") => "mpicxx",
            Some("F90") => "mpifort",
            _ => "mpicc",
        };
        self.compile(&self.mpi.command(wrapper), output, source, flags)
    }

    /// Builds `output` from a file in `tests/programs`, with optimisation and debug information.
    pub fn compile(&self, compiler: &str, output: &str, source: &str, flags: &[&str]) -> &Self {
        self.command(&[compiler, "-O2", "-g", &Self::source(source), "-o", output]).args(flags).run();
        self
    }

    /// Prepares a command that runs in the case's directory under the time limit. It inherits no setting of popmeter,
    /// OpenMP or the loader from the user's environment.
    pub fn command(&self, words: &[&str]) -> TestJob<'_> {
        let mut command = Command::new("timeout");
        // `scripts/matrix` may name a program that runs each command on an emulated machine, which is much slower.
        let runner = std::env::var_os("MATRIX_RUNNER");
        let seconds = self.timeout_seconds * if runner.is_some() { 5 } else { 1 };
        command.args(["--kill-after=5", &seconds.to_string()]).args(runner).args(words).current_dir(&self.directory);
        for (name, _) in std::env::vars()
            .filter(|(name, _)| ["POPMETER_", "OMP_", "LD_"].iter().any(|start| name.starts_with(start)))
        {
            command.env_remove(name);
        }
        if let Some(path) = std::env::var_os("MATRIX_LIBRARY_PATH") {
            command.env("LD_LIBRARY_PATH", path);
        }
        // Reports must not take up what the user's own `popmeter peaks` has stored.
        command.env("XDG_DATA_HOME", self.path("data_home"));
        command.envs([
            ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
            ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
            ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
            ("OMPI_MCA_hwloc_base_binding_policy", "none"),
            ("OPENBLAS_NUM_THREADS", "1"),
            // Searching for network cards and GPUs would take two thirds of a short job's time.
            ("OMPI_MCA_pml", "ob1"),
            ("HWLOC_COMPONENTS", "-gl,-opencl,-pci,-linuxio"),
        ]);
        TestJob { case: self, command }
    }

    /// Prepares a command that is cargo or runs it, without what cargo has told this test about its own package.
    pub fn cargo_environment(&self, words: &[&str]) -> TestJob<'_> {
        let unset: Vec<_> = cargo_package_variables().map(|name| format!("--unset={name}")).collect();
        self.command(&["env"]).args(&unset).args(words)
    }

    /// Prepares the `popmeter` command with these arguments.
    pub fn popmeter(&self, words: &[&str]) -> TestJob<'_> {
        self.command(&[&build_output("popmeter")]).args(words)
    }

    /// Prepares `mpiexec -n RANKS WORDS`, which is a run without popmeter unless `words` bring it in.
    pub fn bare(&self, ranks: u32, words: &[&str]) -> TestJob<'_> {
        self.command(&[&self.mpi.command("mpiexec"), "-n", &ranks.to_string()]).args(words)
    }

    /// Prepares `mpiexec -n RANKS popmeter run --output out WORDS`, and removes any earlier result in `out`.
    pub fn measured(&self, ranks: u32, words: &[&str]) -> TestJob<'_> {
        std::fs::remove_dir_all(self.path("out")).ok();
        self.bare(ranks, &[&build_output("popmeter"), "run", "--output", "out"]).args(words)
    }

    /// Prepares a command that has the library in `LD_PRELOAD`, with no launcher. It removes any earlier result in `out`.
    pub fn preloaded(&self, words: &[&str]) -> TestJob<'_> {
        std::fs::remove_dir_all(self.path("out")).ok();
        let preload = format!("LD_PRELOAD={}", build_output("libpopmeter.so"));
        self.command(&["env", &preload, "POPMETER_OUTPUT=out"]).args(words)
    }

    /// Runs a command bare and then preloaded, requires the same status and standard output, and returns the second run.
    #[track_caller]
    pub fn same_as_bare(&self, words: &[&str]) -> JobOutput {
        let (bare, preloaded) = (self.command(words).attempt(), self.preloaded(words).attempt());
        assert_ne!(bare.status, Some(TIMED_OUT));
        assert_eq!((preloaded.status, &preloaded.stdout), (bare.status, &bare.stdout), "{words:?}");
        preloaded
    }

    /// Runs one rank under the launcher, and returns how that process itself ended, as `exit 5` or `signal 15`.
    ///
    /// Use it for a rank that does not reach `MPI_Finalize`, since the launcher's status then varies from run to run.
    pub fn wait_status(&self, words: &[&str]) -> (String, JobOutput) {
        self.compile("gcc", "record_wait_status", "common/wait_status.c", &[]);
        std::fs::remove_dir_all(self.path("out")).ok();
        std::fs::remove_file(self.path("wait_status")).ok();
        let output = self.bare(1, &["./record_wait_status"]).args(words).attempt();
        assert_ne!(output.status, Some(TIMED_OUT));
        (std::fs::read_to_string(self.path("wait_status")).expect("the rank has ended"), output)
    }

    /// Returns the sorted names in a directory of the case.
    pub fn list(&self, directory: &str) -> Vec<String> {
        let entries = std::fs::read_dir(self.path(directory)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().to_string_lossy().into_owned()).collect();
        names.sort();
        names
    }

    /// Reads the profile in `out`.
    pub fn profile(&self) -> CheckedProfile {
        CheckedProfile::read(&self.path("out"))
    }

    /// Merges the pieces in `out` with `popmeter merge`, and requires that `popmeter report` reads the same MPI time.
    pub fn merged_profile(&self) -> CheckedProfile {
        std::fs::remove_dir_all(self.path("merged")).ok();
        std::fs::create_dir(self.path("merged")).unwrap();
        self.popmeter(&["merge", "-o", "merged/profile.cubex", "out"]).run();
        let summary = self.popmeter(&["report", "--json", "out"]).run().stdout;
        std::fs::write(self.path("merged/summary.json"), summary).unwrap();
        let profile = CheckedProfile::read(&self.path("merged"));
        let mpi_time = profile.select("mpi", |path| !path.contains("[start-up]")).iter().sum();
        assert_near(mpi_time, profile.number("/time/mpi"), 1e-9);
        profile
    }

    /// Returns what `popmeter report --json` with these options says of the result in `out`.
    pub fn report(&self, options: &[&str]) -> Value {
        serde_json::from_str(&self.popmeter(&["report", "--json", "out"]).args(options).run().stdout).unwrap()
    }

    /// Returns the names of the dynamic symbols that a library defines, without their versions.
    pub fn exports(&self, library: &str) -> BTreeSet<String> {
        let listing = self.command(&["nm", "-D", "--defined-only", "--format=just-symbols", library]).run().stdout;
        listing.lines().map(|line| line.split('@').next().unwrap().to_owned()).collect()
    }
}

/// A command that has not run yet.
pub struct TestJob<'a> {
    case: &'a Case,
    command: Command,
}

/// What a finished command has left.
pub struct JobOutput {
    /// The exit status, or `None` if a signal ended the command.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl TestJob<'_> {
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

    /// Makes waiting ranks and threads give up their core, for a job that has more of them than the machine has cores.
    /// MPICH has no such setting, so a program for it must also be linked with `common/yielding.c`.
    pub fn yielding(self) -> Self {
        self.envs([("OMP_WAIT_POLICY", "passive"), ("OMPI_MCA_mpi_yield_when_idle", "1"), ("I_MPI_THREAD_YIELD", "2")])
    }

    /// Runs the command, whatever its status. The test runner shows the start of its output if the test fails.
    pub fn attempt(mut self) -> JobOutput {
        let output = self.command.output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let output =
            JobOutput { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) };
        let words: Vec<_> = self.command.get_args().skip(2).collect();
        println!("{words:?} gave {:?}\n{:.3000}{:.5000}", output.status, output.stdout, output.stderr);
        output
    }

    /// Runs the command, and requires that it succeeds.
    #[track_caller]
    pub fn run(self) -> JobOutput {
        let output = self.attempt();
        assert_eq!(output.status, Some(0));
        output
    }

    /// Runs the command, requires that it succeeds, and reads the profile in `out`.
    #[track_caller]
    pub fn profile(self) -> CheckedProfile {
        let case = self.case;
        self.run();
        case.profile()
    }
}

impl JobOutput {
    /// Returns how often `text` occurs in the standard error output.
    pub fn count_in_stderr(&self, text: &str) -> usize {
        self.stderr.matches(text).count()
    }
}
