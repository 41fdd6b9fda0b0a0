//! Compares popmeter's descriptions of the MPI ABIs with the installed headers, and checks what the library exports.

use popmeter_tests::{Case, MpiFamily, build_output, in_repository, python_tool};

#[allow(dead_code)]
#[path = "../../../interposer/src/adapters/mpi/library/abi.rs"]
mod described;

use described::{Abi, Arrival, Constant};

/// Formats a description as `abi.c` prints the values of a header.
fn describe(abi: &Abi) -> String {
    let arrival = match abi.status_arrival {
        Arrival::Separate { cancelled, bytes } => format!("{cancelled} {bytes}"),
        Arrival::Packed { low, high_and_cancelled } => format!("{high_and_cancelled} {low}"),
        Arrival::Private { .. } => "private".into(),
    };
    let handle = |constant| match constant {
        Constant::Value(value) => value.to_string(),
        Constant::AddressOf(name) => name.to_string_lossy().into_owned(),
    };
    let lines = [
        format!("handle_size {}\nstatus_size {}\nstatus_error {}", abi.handle_size, abi.status_size, abi.status_error),
        format!("status_arrival {arrival}\nstatus_source {}\nstatus_tag {}", abi.status_source, abi.status_source + 4),
        format!("any_source {}\nany_tag_is_negative 1\nlock_exclusive {}", abi.any_source, abi.lock_exclusive),
        format!("status_ignore {0}\nstatuses_ignore {0}", abi.status_ignore),
        format!("in_place {}\nproc_null {}\nroot {}", abi.in_place as isize, abi.proc_null, abi.root),
        format!("err_in_status {}\ncart {}\ngraph {}", abi.err_in_status, abi.cart, abi.graph),
        format!("mode_noprecede {}\nmode_nosucceed {}", abi.mode_noprecede, abi.mode_nosucceed),
        format!("thread_multiple {}\ncomm_world {}", abi.thread_multiple, handle(abi.comm_world)),
        format!("comm_self {}\ncomm_null {}", handle(abi.comm_self), handle(abi.comm_null)),
        format!("byte {}\ndatatype_null {}\nno_op {}", handle(abi.byte), handle(abi.datatype_null), handle(abi.no_op)),
        format!("errors_return {}\nmessage_no_proc {}\n", handle(abi.errors_return), handle(abi.message_no_proc)),
    ];
    lines.join("\n")
}

/// Formats the description of the MPI 5 standard ABI, given the value of `MPI_ERRORS_RETURN`.
fn describe_standard(errors_return: usize) -> String {
    let abi = described::standard(Arrival::Private { test_cancelled: 0, get_count: 0 }, errors_return);
    let (file_null, first_datatype) = (described::STANDARD_FILE_NULL, described::STANDARD_DATATYPES.start);
    format!("standard 1\nfile_null {file_null}\nfirst_datatype {first_datatype}\n{}", describe(&abi))
}

/// Drafts of the standard ABI have the same name and version as the final one, but other values. popmeter must not read
/// their arguments.
#[test]
fn a_draft_or_a_later_version_of_the_standard_abi_is_only_forwarded() {
    let case = Case::new(MpiFamily::Mpich);
    case.compile("gcc", "app", "loading/loader.c", &[]);
    let variants: [(&str, &[&str], &str); 3] = [
        ("./libmpi_abi.so.0", &[], "a draft of the standard ABI"),
        ("./fake.so", &["-DABI=1", "-DSTANDARD=4"], "a draft of the standard ABI"),
        ("./fake.so", &["-DABI=2", "-DSTANDARD=6"], "version 2 of the standard ABI"),
    ];
    for (library, versions, reason) in variants {
        let flags = [&["-shared", "-fPIC", "-DNAME=\"MPICH Version: 4.2\""], versions].concat();
        case.compile("gcc", library, "loading/fake_mpi.c", &flags);
        let output = case.popmeter(&["run", "./app", "local", library, "whole_run"]).run();
        assert_eq!(
            (&*output.stdout, output.count_in_stderr(reason)),
            ("1 2 3 4 5 6 7 8 9 10 11 12 1099511627776\n", 1)
        );
    }
}

#[test]
fn each_description_equals_its_header() {
    Case::on_both(|case| {
        let header = case.build("loading/abi.c", &[]).command(&["./app"]).run().stdout;
        // Only scripts/matrix brings a library with the standard ABI.
        let descriptions = match case.mpi {
            _ if header.starts_with("standard") => described::STANDARD_ERRORS_RETURN.map(describe_standard).to_vec(),
            MpiFamily::OpenMpi => vec![describe(&described::OPEN_MPI)],
            MpiFamily::Mpich => vec![describe(&described::MPICH)],
        };
        assert!(descriptions.contains(&header), "{header} is none of {descriptions:#?}");
    });
}

/// The preload also reaches launchers and shells, so it must pull in no MPI library. Any other symbol that it exported
/// would override the program's own, and an exported query would fool a program that probes for it with `dlsym`.
#[test]
fn the_library_exports_only_measured_calls_and_needs_only_the_c_library() {
    let case = Case::new(MpiFamily::OpenMpi);
    let exports = case.exports(&build_output("libpopmeter.so"));
    let read = |name| std::fs::read_to_string(in_repository(&format!("interposer/api/{name}.txt"))).unwrap();
    let signatures = read("signatures") + &read("errata");
    let others = [
        "PMIx_Commit",
        "__asan_default_options",
        "ompt_start_tool",
        "InitializeInjection",
        "__kmpc_omp_task",
        "__kmpc_taskloop",
        "GOMP_",
        "MPIX_",
        "PMPIX_",
        "popmeter_",
        "__cyg_profile_func_",
    ];
    let unmeasured = "sigaction signal bsd_signal ssignal sysv_signal __sysv_signal sigprocmask pthread_sigmask sigaltstack \
        dlopen dlmopen dlclose _exit _Exit execve execveat fexecve execv execvp execvpe execl execlp execle \
        longjmp _longjmp siglongjmp __longjmp_chk pthread_create unshare setns mlockall \
        sched_yield thrd_yield usleep nanosleep clock_nanosleep thrd_sleep select poll sleep pthread_join \
        pthread_barrier_wait pthread_cond_clockwait sem_wait sem_timedwait sem_clockwait thrd_join cnd_wait cnd_timedwait \
        waitpid wait4 system cuptiActivityEnable cuptiActivityRegisterCallbacks cuptiActivityRegisterTimestampCallback \
        cuptiFinalize cuptiProfilerInitialize cuptiSubscribe cuptiSubscribe_v2";
    let opencl = std::fs::read_to_string("/usr/include/CL/cl.h").unwrap();
    let table = std::fs::read_to_string(in_repository("interposer/src/adapters/posix_io/exports.rs")).unwrap();
    let c_library = case.exports("/usr/lib/x86_64-linux-gnu/libc.so.6");
    let is_file_call =
        |name: &str| table.contains(&format!(" {name}")) && c_library.contains(&name.replace("isoc23", "isoc99"));
    let is_other = |name: &str| {
        unmeasured.split(' ').any(|known| known == name)
            || is_file_call(name)
            || opencl.contains(&format!("\n{name}("))
            || others.iter().any(|start| name.starts_with(start))
    };
    for name in exports.iter().filter(|name| !is_other(name)) {
        let bare = name.trim_start_matches('P').strip_prefix("MPI_").unwrap_or_else(|| panic!("{name} is exported"));
        assert!(signatures.contains(&format!("\n{bare}(")), "{name} is not in the standard");
        assert!(exports.contains(&format!("MPI_{bare}")) && exports.contains(&format!("PMPI_{bare}")), "{name}");
    }
    for query in ["Get_version", "Initialized", "Wtime", "Comm_rank", "Type_size", "Comm_f2c", "Abi_get_version"] {
        assert!(!exports.contains(&format!("MPI_{query}")), "{query}");
    }
    assert!(exports.contains("MPI_Neighbor_alltoallw_init_c") && exports.contains("MPI_Request_get_status_some"));

    let dynamic = case.command(&["readelf", "--dynamic", &build_output("libpopmeter.so")]).run().stdout;
    for line in dynamic.lines().filter(|line| line.contains("NEEDED")) {
        assert!(["[libc.", "[ld-linux"].iter().any(|name| line.contains(name)), "{line}");
    }
}

#[test]
fn the_committed_signatures_are_those_of_the_mpi_forum() {
    let case = Case::new(MpiFamily::OpenMpi);
    let script = in_repository("scripts/mpi_signatures.py");
    let generated = case.command(&[&python_tool("python")]).args(&[script]).run().stdout;
    assert!(generated == std::fs::read_to_string(in_repository("interposer/api/signatures.txt")).unwrap());
}
