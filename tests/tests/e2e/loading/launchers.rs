//! Checks that popmeter leaves a launcher as it has found it, and that all ranks agree on which job they are.

use popmeter_tests::{Case, MpiFamily, build_output};

const SHARED: &[&str] = &["-shared", "-fPIC"];

/// Has Hydra run a shell command as two tasks, first bare and then with `popmeter run` before each `./`. Requires the
/// same status and the same tasks done, and returns those.
fn farm(case: &Case, task: &str) -> Vec<String> {
    let run = |task: &str| {
        case.command(&["rm", "-f", "done.0", "done.1"]).run();
        let status = case.command(&["mpiexec.mpich", "-n", "2", "sh", "-c", task]).attempt().status;
        (status, Vec::from_iter(case.list("").into_iter().filter(|name| name.starts_with("done."))))
    };
    let bare = run(task);
    assert_eq!(run(&task.replace("./", &format!("{} run -o out ./", build_output("popmeter")))), bare);
    bare.1
}

/// Open MPI starts as a single rank here, and the stand-ins for MPI start nothing.
#[test]
fn hydra_finishes_tasks_whose_mpi_does_not_talk_to_it() {
    let case = Case::new(MpiFamily::OpenMpi);
    case.build("loading/task.c", &[]);
    assert_eq!(farm(&case, "mkdir -p $PMI_RANK; TMPDIR=$PWD/$PMI_RANK ./app").len(), 2);
    // The second has MPICH's name but no client for Hydra, like an MPICH that is built for PMIx alone.
    for kind in ["-DSERIAL", "-DNAME=\"MPICH Version: 4.2\""] {
        case.compile("gcc", "fake.so", "loading/fake_mpi.c", &[SHARED, &[kind]].concat());
        case.compile("gcc", "app", "loading/task.c", &["./fake.so"]);
        assert_eq!(farm(&case, "./app").len(), 2);
    }
}

/// Finalising the connection after the first program would also let the tasks finish, but would close it for the
/// second.
#[test]
fn a_later_program_of_the_same_task_still_reaches_hydra() {
    let case = Case::new(MpiFamily::Mpich);
    case.compile("gcc", "fake.so", "loading/fake_mpi.c", &[SHARED, &["-DSERIAL"]].concat());
    case.compile("gcc", "serial", "loading/task.c", &["./fake.so"]).build("robustness/endings.c", &[]);
    let popmeter = build_output("popmeter");
    let script = format!("{popmeter} run ./serial && {popmeter} run -o out ./app sums");
    assert_eq!(case.bare(2, &["sh", "-c", &script]).profile().at("visits", "sums/MPI_Allreduce"), [1.0; 2]);
    // The same holds for a stub beside an MPICH that this process never starts.
    case.build_as("serial", "loading/task.c", &["-Wl,--no-as-needed", "./fake.so"]);
    assert_eq!(farm(&case, "./serial").len(), 2);
}

/// MPICH checks its settings before it connects to Hydra.
#[test]
fn an_mpi_init_that_fails_early_ends_no_other_task() {
    let case = Case::new(MpiFamily::Mpich);
    case.build("loading/task.c", &[]);
    let task = "if [ $PMI_RANK = 0 ]; then MPIR_CVAR_BCAST_INTRA_ALGORITHM=none ./app; touch done.0; \
                else until [ -e done.0 ]; do sleep 0.1; done; sleep 0.5; touch done.1; fi";
    assert_eq!(farm(&case, task).len(), 2);
}

/// The launcher starts its daemons on other hosts as a step of the Slurm job, and the local ranks outside any.
#[test]
fn ranks_inside_and_outside_a_slurm_step_leave_one_result() {
    let case = Case::new(MpiFamily::OpenMpi);
    case.build("robustness/endings.c", &[]);
    let rank = [&build_output("popmeter"), "run", "-o", "out", "--communicate", "off", "./app", "sums"];
    let job = case.bare(1, &["env", "SLURM_JOB_ID=7"]).args(&rank);
    job.args(&[":", "-n", "1", "env", "SLURM_JOB_ID=7", "SLURM_STEP_ID=0"]).args(&rank).run();
    assert_eq!(case.list("out").len(), 1);
    let profile = case.merged_profile();
    assert!(profile.summary["complete"] == true && profile.at("visits", "sums/MPI_Allreduce") == [1.0; 2]);
}

/// A tool that is not linked with MPI gets the call of `MPI_Init` from popmeter, just as a serial stub does.
#[test]
fn hydra_tells_who_lacks_the_preload_also_through_another_tool() {
    let case = Case::new(MpiFamily::Mpich);
    case.build_as("tool.o", "loading/other_pmpi_tool.c", &["-fPIC", "-c"]);
    case.command(&["gcc", "-shared", "tool.o", "-o", "tool.so"]).run();
    let preload = format!("LD_PRELOAD={}:./tool.so", build_output("libpopmeter.so"));
    case.build("analysis/imbalance.c", &[]).measured(1, &["env", &preload, "./app", ":", "-n", "1", "./app"]).run();
    assert!(case.merged_profile().has_note("no measurement from 1 rank (1)"));
}
