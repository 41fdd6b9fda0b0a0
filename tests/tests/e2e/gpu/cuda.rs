//! The programs of `gpu/on_stand_in.c`. The stand-ins are compiled against NVIDIA's headers, which `scripts/test` fetches.

use popmeter_tests::{Case, CheckedProfile, MpiFamily, assert_near, target_directory};
use serde_json::Value;

use super::{assert_efficiencies, finding, place_of};

/// The major versions of CUDA, each with the ending of the name of its CUPTI.
const VERSIONS: [(&str, &str); 3] = [("11", "11.8"), ("12", "12"), ("13", "13")];

fn of_nvidia(path: &str) -> String {
    let path = target_directory().join("cuda").join(path);
    assert!(path.exists(), "{path:?} is missing; run scripts/test");
    path.display().to_string()
}

/// Builds the driver, CUPTI as `toolkit/lib64/libcupti.so.VERSION`, and `./app` with these flags.
fn built((major, version): (&str, &str), flags: &[&str]) -> Case {
    let case = Case::new(MpiFamily::Mpich);
    let headers = format!("-isystem{}", of_nvidia(&format!("{major}/include")));
    let link = [&*headers, "-L.", "-L./toolkit/lib64", "-l:libcuda.so.1", "-Wl,-rpath,$ORIGIN"];
    let cupti = format!("libcupti.so.{version}");
    std::fs::create_dir_all(case.path("toolkit/lib64")).unwrap();
    case.compile("gcc", "libcuda.so.1", "gpu/driver.c", &[&headers, "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1"]);
    let as_library = ["-shared", "-fPIC", &format!("-Wl,-soname,{cupti}")];
    case.compile("gcc", &format!("toolkit/lib64/{cupti}"), "gpu/cupti.c", &[&link[..], &as_library].concat());
    match flags.contains(&"-DWITH_MPI") {
        true => case.build("gpu/on_stand_in.c", &[&link, flags].concat()),
        false => case.compile("gcc", "app", "gpu/on_stand_in.c", &[&link, flags].concat()),
    };
    case
}

fn with_mpi() -> Case {
    built(VERSIONS[2], &["-DWITH_MPI"])
}

fn measure(case: &Case, ranks: u32, words: &[&str], variables: [(&str, &str); 1]) -> CheckedProfile {
    case.measured(ranks, &["./app"]).args(words).env("CUDA_HOME", case.path("toolkit")).envs(variables).profile()
}

const AS_USUAL: [(&str, &str); 1] = [("POPMETER_GPU", "auto")];

#[track_caller]
fn assert_no_figures(profile: &CheckedProfile, note: &str) {
    let gpu = profile.summary["gpu"].as_object().unwrap();
    assert!(
        ["devices", "parallel", "load_balance", "communication", "orchestration", "offload"]
            .iter()
            .all(|&key| gpu[key].is_null())
    );
    assert!(profile.has_note(note) && profile.summary["healthy"] != true, "{}", profile.summary["notes"]);
}

#[test]
fn every_kind_of_record_is_read_in_every_version() {
    for version in VERSIONS {
        let case = built(version, &["-DWITH_MPI"]);
        let profile = measure(&case, 1, &["every_kind"], AS_USUAL);
        for (end, metric, visits, seconds, bytes) in [
            ("cuMemcpyHtoDAsync/[copy to device]", "popmeter_gpu_transfers", 1.0, 0.001, 1e6),
            ("cuMemsetD8Async/[memset]", "popmeter_gpu_transfers", 1.0, 0.002, 2e6),
            ("cuMemcpyPeerAsync/[copy on device]", "popmeter_gpu_transfers", 1.0, 0.003, 3e6),
            ("cuGraphLaunch/first_node", "cuda_kernel_executions", 3.0, 0.012, 0.0),
            ("cuGraphLaunch/second_node", "cuda_kernel_executions", 3.0, 0.015, 0.0),
            ("cuLaunchKernel/ncclDevKernel_AllReduce", "popmeter_gpu_collectives", 1.0, 0.2, 0.0),
        ] {
            let values = ["visits", metric, "popmeter_gpu_bytes"]
                .map(|metric| profile.at(metric, &format!("main/every_kind/{end}")));
            assert_eq!(values, [visits, seconds, bytes].map(|value| vec![0.0, value]), "{end} in CUDA {version:?}");
        }
        for (metric, call) in [
            ("popmeter_cuda_memory", "cuMemAlloc"),
            ("cuda_comm", "cuMemsetD8Async"),
            ("cuda_kernel_launches", "cuGraphLaunch"),
        ] {
            assert!(profile.at(metric, call)[0] > 0.0, "{call}");
        }
        assert_near(profile.number("/gpu/communication"), 27.0 / 233.0, 0.03);
        assert!(finding(&profile, "device_transfers").unwrap()["evidence"].as_str().unwrap().contains("NCCL"));
        assert!(profile.has_note("has not yet run on a GPU") && profile.summary["setup"]["gpu"] == "Stand-in");
        assert!(!profile.paths.iter().any(|path| path.contains("cuCtxSetCurrent")));
    }
}

#[test]
fn two_devices_give_the_published_example() {
    let case = with_mpi();
    let profile = measure(&case, 2, &["two_devices", "apart"], AS_USUAL);
    assert_efficiencies(&profile.summary, [0.5, 5.0 / 6.0, 0.75, 0.8]);
    assert_eq!(profile.at("cuda_kernel_executions", "two_devices/launch/cudaLaunchKernel/saxpy"), [0.0, 0.4, 0.0, 0.4]);
    assert_near(profile.at("cuda_sync", "cudaDeviceSynchronize/[waiting for saxpy]")[2], 0.4, 0.03);
    assert!(!profile.paths.iter().any(|path| path.contains("cuLaunchKernel") || path.contains("cuStreamSynchronize")));

    case.popmeter(&["timeline", "--from", "0", "out"]).run();
    let timeline = String::from_utf8_lossy(&std::fs::read(case.path("timeline.pftrace")).unwrap()).into_owned();
    assert_eq!(["GPU 0, stream", "GPU 1, stream"].map(|track| timeline.contains(track)), [true; 2]);

    // The pieces of ranks that do not communicate have all that the figures need.
    case.measured(2, &["./app", "two_devices", "apart"])
        .env("CUDA_HOME", case.path("toolkit"))
        .env("POPMETER_COMMUNICATE", "off")
        .run();
    assert_efficiencies(&case.report(&[]), [0.5, 5.0 / 6.0, 0.75, 0.8]);
}

#[test]
fn ranks_share_a_device_if_its_uuid_is_the_same() {
    let case = with_mpi();
    let profile = measure(&case, 2, &["in_turns"], AS_USUAL);
    assert_efficiencies(&profile.summary, [0.8, 1.0, 1.0, 0.8]);
    assert_eq!((profile.number("/gpu/devices"), &profile.summary["gpu"]["error"]), (1.0, &Value::Null));
    assert_eq!(case.report(&["--ranks", "0"])["gpu"]["why_not"], "other ranks use these devices too");

    // Each rank sees another device under the number 0, as with CUDA_VISIBLE_DEVICES.
    let words = ["sh", "-c", "FIRST_DEVICE=$PMI_RANK exec ./app in_turns"];
    let profile = case.measured(2, &words).env("CUDA_HOME", case.path("toolkit")).env("POPMETER_GPU", "on").profile();
    assert_efficiencies(&profile.summary, [0.45, 0.9, 1.0, 0.5]);
}

#[test]
fn one_rank_with_two_equal_devices_is_balanced() {
    let profile = measure(&with_mpi(), 1, &["both_devices"], AS_USUAL);
    assert_efficiencies(&profile.summary, [1.0; 4]);
    assert_eq!((profile.number("/gpu/devices"), &profile.summary["healthy"]), (2.0, &Value::Bool(true)));
}

#[test]
fn calls_inside_mpi_stay_mpi_time_and_their_copies_hang_under_it() {
    let profile = measure(&with_mpi(), 2, &["inside_mpi"], AS_USUAL);
    assert_near(profile.at("mpi", "MPI_Reduce")[0], 0.2, 0.03);
    assert_eq!(profile.at("popmeter_gpu_transfers", "MPI_Reduce/[copy to device]"), [0.0, 0.2, 0.0]);
    assert!(profile.summary["time"]["gpu"].is_null());
}

#[test]
fn millions_of_launches_without_mpi_are_all_counted_in_bounded_memory() {
    let case = built(VERSIONS[1], &[]);
    let [few, many] = [200_000, 2_000_000].map(|launches| {
        let job = case.preloaded(&["./app", "many_launches"]).env("CUDA_HOME", case.path("toolkit"));
        let profile = job.env("LAUNCHES", launches.to_string()).profile();
        let visits =
            ["tiny", "larger"].map(|kernel| profile.at("visits", &format!("launch/cudaLaunchKernel/{kernel}"))[1]);
        assert_eq!(visits, [99 * launches / 100, launches / 100].map(f64::from));
        assert_near(
            profile.total("popmeter_gpu_in_kernels"),
            f64::from(launches) / 100.0 * 1e-6,
            f64::from(launches) * 1e-10,
        );
        assert_eq!(place_of(&profile, "short_kernels"), "cudaLaunchKernel");
        profile.number("/machine/peak_memory")
    });
    assert!(many < few + 4e6, "{few} bytes grew to {many}");
}

#[test]
fn a_few_lost_records_get_a_note_and_many_leave_no_efficiencies() {
    let case = with_mpi();
    let dropping = |every| {
        let job = case.measured(1, &["./app", "many_launches"]).env("CUDA_HOME", case.path("toolkit"));
        job.envs([("LAUNCHES", "10000"), ("DROP_EVERY", every)]).profile()
    };
    let profile = dropping("1000");
    assert!(
        profile.has_note("The times of 10 operations on a GPU are missing") && profile.number("/gpu/parallel") > 0.0
    );
    assert_no_figures(&dropping("10"), "The times of 1,000 operations");
    assert_no_figures(&measure(&case, 1, &["never_waits"], AS_USUAL), "Work on a GPU may be missing for the last");
}

#[test]
fn the_program_may_end_in_any_way() {
    let case = with_mpi();
    let profile = measure(&case, 1, &["both_devices"], [("FINALIZE_AT_EXIT", "1")]);
    assert_eq!(profile.at("visits", "stencil"), [0.0, 1.0, 1.0]);
    drop(case);

    let case = built(VERSIONS[2], &[]);
    let run = |scenario| case.preloaded(&["./app", scenario]).env("CUDA_HOME", case.path("toolkit")).run();
    run("stops_abruptly");
    let report = case.report(&[]);
    assert!(report["gpu"]["parallel"].is_null() && report["notes"].to_string().contains("may be missing"), "{report}");
    // In about one run of five, the signal comes while popmeter holds a lock.
    (0..20).for_each(|_| drop(run("exits_in_handler")));
}

#[test]
fn launches_from_a_helper_thread_leave_no_offload_efficiency() {
    let profile = measure(&with_mpi(), 1, &["from_helper"], AS_USUAL);
    assert!(profile.summary["gpu"]["offload"].is_null() && profile.has_note("launched by helper threads"));
    assert!(profile.number("/gpu/parallel") > 0.8);
}

#[test]
fn a_process_that_has_the_drivers_variable_but_not_the_preload_is_left_alone() {
    let case = built(VERSIONS[2], &["-DWITH_PROFILER", "-l:libcupti.so.13", "-Wl,-rpath,$ORIGIN/toolkit/lib64"]);
    let job = case.preloaded(&["env", "-u", "LD_PRELOAD", "./app", "own_profiler"]).env("POPMETER_GPU", "on");
    assert!(job.run().stdout.starts_with("subscribing gives 0\n") && !case.path("out").exists());
}

#[test]
fn without_cupti_there_are_no_figures_but_a_cause_and_a_cure() {
    let case = with_mpi();
    for (variable, note) in [
        (("POPMETER_CUPTI", "/missing/libcupti.so"), "CUPTI was not found (/missing/libcupti.so: cannot open"),
        (("POPMETER_CUPTI", "libm.so.6"), "has no function cuptiSubscribe"),
        (("HAS_SUBSCRIBER", "1"), "another profiler or a debugger uses CUPTI"),
        (("CUDA_INJECTION64_PATH", "libm.so.6"), "any other tool that sets CUDA_INJECTION64_PATH"),
    ] {
        assert_no_figures(&measure(&case, 1, &["every_kind"], [variable]), note);
        // A program that has only initialised the driver, as MPI libraries do, is not taken for a GPU program.
        let profile = measure(&case, 1, &[], [variable]);
        assert!(profile.summary["gpu"].is_null());
        assert_eq!(profile.has_note("perhaps only by the MPI library"), variable.0 != "CUDA_INJECTION64_PATH");
    }
    assert_no_figures(&measure(&case, 1, &["drops_context"], [("HAS_SUBSCRIBER", "1")]), "another profiler");
    drop(case);
    let case = built(VERSIONS[2], &[]);
    let output = case.preloaded(&["./app", "every_kind"]).env("POPMETER_CUPTI", "/missing").run();
    assert_eq!(output.count_in_stderr("Set POPMETER_CUPTI"), 1);
}

/// NVIDIA's own libraries cannot work with the stand-in for the driver. But they show that all functions are there.
#[test]
fn the_real_cupti_of_every_version_loads_and_refuses_without_harm() {
    let case = with_mpi();
    for (major, version) in VERSIONS {
        let library = of_nvidia(&format!("{major}/libcupti.so.{version}"));
        assert_no_figures(
            &measure(&case, 1, &["every_kind"], [("POPMETER_CUPTI", &library)]),
            "CUPTI has refused with",
        );
    }
}

#[test]
fn the_programs_own_profiler_gets_what_it_does_without_popmeter() {
    let case = built(VERSIONS[2], &["-DWITH_PROFILER", "-l:libcupti.so.13", "-Wl,-rpath,$ORIGIN/toolkit/lib64"]);
    let output = case.same_as_bare(&["./app", "own_profiler"]);
    assert!(
        output.stdout.starts_with("subscribing gives 0\n") && output.stdout.matches("kind 10, just now").count() == 1
    );
    let profile = case.profile();
    assert_no_figures(&profile, "the program's own profiler uses CUPTI");
    assert_eq!(profile.at("visits", "before"), [0.0, 1.0]);
}

#[test]
fn the_drivers_variable_is_set_only_where_cuda_may_be_used() {
    let case = Case::new(MpiFamily::Mpich);
    let is_set =
        |setting| case.preloaded(&["env"]).env("POPMETER_GPU", setting).run().stdout.contains("CUDA_INJECTION64_PATH");
    let has_driver = ["/dev/nvidiactl", "/dev/dxg"].iter().any(|device| std::path::Path::new(device).exists());
    assert_eq!(["on", "auto", "off"].map(is_set), [true, has_driver, false]);
}

/// Empty libraries stand in for these runtimes, since popmeter goes by their names.
#[test]
fn runtimes_that_are_not_measured_are_named() {
    let case = Case::new(MpiFamily::Mpich);
    case.build("robustness/endings.c", &[]);
    let with = |library| {
        case.command(&["gcc", "-shared", "-x", "c", "/dev/null", "-o", library]).run();
        case.measured(1, &["./app"]).env("LD_PRELOAD", case.path(library)).profile()
    };
    assert_no_figures(&with("libamdhip64.so.6"), "AMD's HIP runtime is loaded, which popmeter does not measure");
    for (library, is_named) in [("libcudart.so.12", true), ("libcuda.so.1", false)] {
        assert_eq!(with(library).has_note("A GPU runtime is loaded"), is_named);
    }
}
