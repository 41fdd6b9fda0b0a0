//! Runs programs under limits on memory, threads, descriptors and the stack. Running out may stop the measurement, but
//! never the job.

use std::os::unix::fs::{MetadataExt, PermissionsExt};

use popmeter_tests::{Case, JobOutput, MpiFamily, TestJob, assert_near, build_output};

/// A case with `limits.c` as `./app`, whose jobs run as a user that has no privileges and no other process.
struct Limited {
    case: Case,
    /// The number of MPI ranks, or `None` for the OpenMP program.
    ranks: Option<u32>,
}

impl Limited {
    fn new(mpi: MpiFamily, ranks: Option<u32>) -> Self {
        let case = Case::new(mpi);
        match ranks {
            Some(_) => case.build("robustness/limits.c", &["-fopenmp", "-DWITH_MPI"]),
            None => case.compile("gcc", "app", "robustness/limits.c", &["-fopenmp"]),
        };
        std::fs::copy(build_output("libpopmeter.so"), case.path("libpopmeter.so")).unwrap();
        std::fs::set_permissions(case.path(""), PermissionsExt::from_mode(0o777)).unwrap();
        Self { case, ranks }
    }

    fn openmp() -> Self {
        Self::new(MpiFamily::Mpich, None)
    }

    /// Prepares a scenario under a `limit`, which is an option of `prlimit`. The launcher itself has no limit.
    fn job(&self, limit: &str, is_measured: bool, scenario: &str) -> TestJob<'_> {
        std::fs::remove_dir_all(self.case.path("out")).ok();
        // Limits on threads and locked memory do not bind root. The first counts all threads of a user in a namespace.
        let is_root = self.case.path("app").metadata().unwrap().uid() == 0;
        let as_user: &[&str] =
            if is_root { &["setpriv", "--reuid=54321", "--regid=54321", "--clear-groups"] } else { &["unshare", "-c"] };
        let launcher = self.ranks.map(|ranks| [self.case.mpi.command("mpiexec"), "-n".into(), ranks.to_string()]);
        let preload = if is_measured { "LD_PRELOAD=./libpopmeter.so" } else { "LD_PRELOAD=" };
        let job = self.case.command(as_user).args(&Vec::from_iter(launcher.into_iter().flatten()));
        let job = job
            .args(&["prlimit", "--core=0", limit, "env", preload, "./app", scenario])
            .env("HOME", self.case.path(""));
        job.envs([
            ("POPMETER_OUTPUT", "out"),
            ("OMP_NUM_THREADS", "4"),
            ("OMP_STACKSIZE", "256K"),
            ("OMP_WAIT_POLICY", "passive"),
            // Under a tight limit, it is chance whether glibc gets the 64 MiB for a thread's arena, also in a bare run.
            ("MALLOC_ARENA_MAX", "1"),
        ])
    }

    /// Runs a scenario bare and measured, requires that both succeed with the same output, and returns the second.
    #[track_caller]
    fn same_as_bare(&self, limit: &str, scenario: &str, variables: &[(&str, &str)]) -> JobOutput {
        let run = |is_measured| {
            variables
                .iter()
                .fold(self.job(limit, is_measured, scenario), |job, (name, value)| job.env(name, value))
                .run()
        };
        let (bare, measured) = (run(false), run(true));
        assert_eq!(measured.stdout, bare.stdout);
        measured
    }

    /// Finds the lowest value of the limit `option`, in units of `step` up to `highest`, at which the bare run succeeds.
    /// Then requires the bare result at each of `steps` values from that plus its `margin` on.
    fn sweep(&self, option: &str, scenario: &str, [step, highest, steps]: [u64; 3], margin: impl Fn(u64) -> u64) {
        let job = |value: u64, is_measured| self.job(&format!("--{option}={value}"), is_measured, scenario);
        let expected = job(highest, false).run().stdout;
        let values = Vec::from_iter((1..=highest / step).map(|index| index * step));
        let fails = |&value: &u64| {
            Some(job(value, false).attempt()).is_none_or(|bare| bare.status != Some(0) || bare.stdout != expected)
        };
        let lowest = values[values.partition_point(fails)];
        println!("--{option}: the bare run needs {lowest}");
        for value in (0..steps).rev().map(|index| lowest + margin(lowest) + index * step) {
            let output = job(value, true).run();
            assert_eq!(output.stdout, expected, "--{option}={value}");
            assert!(output.stderr.contains("popmeter"), "a measurement is never lost in silence");
        }
    }

    /// Runs [`Self::sweep`] for each limit, with the margins that `docs/limits.md` states.
    fn sweep_all(&self, steps: u64) {
        const MIB: u64 = 1 << 20;
        let processes = self.ranks.unwrap_or(0).into();
        self.sweep("as", "grows", [MIB / 2, 2048 * MIB, steps], |limit| 14 * MIB + limit / 31);
        self.sweep("data", "grows", [MIB / 2, 1024 * MIB, steps / 4], |limit| 12 * MIB + limit / 31);
        self.sweep("stack", "grows", [4 << 10, MIB, steps / 4], |_| 12 << 10);
        self.sweep("nproc", "briefly", [1, 64, 3], |_| processes);
        self.sweep("nofile", "briefly", [1, 128, 3], |_| 2);
    }
}

#[test]
fn under_falling_limits_an_openmp_program_gives_its_bare_result() {
    let limited = Limited::openmp();
    limited.sweep_all(24);
    limited.sweep("memlock", "locks_memory", [128 << 10, 8 << 20, 8], |_| 512 << 10);
}

#[test]
fn under_falling_limits_an_mpi_program_gives_its_bare_result() {
    for mpi in MpiFamily::under_test() {
        let limited = Limited::new(mpi, Some(2));
        limited.sweep_all(12);
        limited.sweep("memlock", "briefly", [16 << 10, 64 << 10, 3], |_| 0);
    }
}

#[test]
fn hundreds_of_threads_are_measured_in_the_address_space_that_their_stacks_leave() {
    let limited = Limited::openmp();
    limited.same_as_bare("--as=3000000000", "many_teams", &[("OMP_NUM_THREADS", "256"), ("OMP_STACKSIZE", "8M")]);
    let profile = limited.case.profile();
    assert!(profile.summary["complete"] == true && profile.number("/locations") == 256.0);
}

#[test]
fn call_paths_that_do_not_fit_under_a_limit_are_pooled() {
    let limited = Limited::new(MpiFamily::Mpich, Some(1));
    limited.same_as_bare("--as=256000000", "many_paths", &[]);
    let profile = limited.case.profile();
    assert!(profile.summary["complete"] == true && profile.has_note("POPMETER_PATH_MEMORY"));
    assert_eq!(profile.at("visits", "MPI_Sendrecv"), [30_000.0]);
}

#[test]
fn what_was_measured_before_memory_ran_out_is_kept() {
    for ranks in [None, Some(1)] {
        let limited = Limited::new(MpiFamily::Mpich, ranks);
        limited.same_as_bare("--as=unlimited", "squeezed", &[]);
        let profile = limited.case.profile();
        assert!(profile.has_note("memory ran out") && profile.summary["standard"]["parallel"].is_null());
        assert!(profile.total("visits") > 4.0);
        assert_near(profile.number("/runtime"), 0.1, 0.1);
    }
}

/// `_POPMETER_FAULT=allocation:N` makes the Nth allocation of the measurement fail. The numbers rise until the run no
/// longer reaches one, and so cover the start, the recording, the reduction and the replay.
#[test]
fn a_failure_of_any_allocation_leaves_the_job_unharmed() {
    for (ranks, growth) in [(None, 1.05), (Some(2), 1.15)] {
        let limited = Limited::new(MpiFamily::Mpich, ranks);
        let job = |is_measured| limited.job("--as=unlimited", is_measured, "briefly");
        let expected = job(false).run().stdout;
        let numbers = std::iter::successors(Some(1.0f64), |number| Some((number * growth).ceil()));
        let mut failures = 0;
        for number in numbers.take_while(|&number| number < 50_000.0) {
            let output = job(true).env("_POPMETER_FAULT", format!("allocation:{number}")).run();
            assert!(output.stdout == expected && output.stderr.contains("popmeter"), "{number}");
            assert!(!output.stderr.contains("internal error"), "{number}");
            failures += usize::from(output.stderr.contains("memory"));
        }
        assert!(failures > 20);
    }
}

#[test]
fn locked_memory_is_the_programs_alone() {
    let limited = Limited::openmp();
    limited.same_as_bare("--memlock=8388608", "locks_memory", &[]);
    assert_eq!(limited.case.profile().summary["complete"], true);
}

#[test]
fn a_program_that_has_used_all_descriptors_leaves_a_piece() {
    for ranks in [None, Some(1)] {
        // MPICH's UCX would print errors with the time in them.
        let limited = Limited::new(MpiFamily::OpenMpi, ranks);
        assert_eq!(
            limited
                .same_as_bare("--nofile=128", "uses_all_descriptors", &[])
                .count_in_stderr("To see what was measured"),
            1
        );
        assert_eq!(limited.case.report(&[])["complete"], true);
    }
}

/// With frequent snapshots, their thread starts with the measurement.
#[test]
fn the_snapshot_thread_makes_room_for_the_programs_threads_and_namespaces() {
    let limited = Limited::openmp();
    for period in ["10min", "1s"] {
        for scenario in ["many_teams", "enters_a_namespace"] {
            limited.same_as_bare("--nproc=4", scenario, &[("POPMETER_SNAPSHOT", period)]);
            assert_eq!(limited.case.profile().summary["complete"], true);
        }
    }
}

#[test]
fn the_snapshot_thread_starts_only_in_a_run_that_has_grown_old() {
    let limited = Limited::openmp();
    let output = limited.job("--nproc=4", true, "ages").env("POPMETER_SNAPSHOT", "11s").attempt();
    assert_eq!(output.stdout, "1 2\n");
    assert!(limited.case.report(&[])["runtime"].as_f64().unwrap() >= 11.0);
}
