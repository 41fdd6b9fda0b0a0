//! The programs of `gpu/opencl.c` on PoCL.

use popmeter_tests::{Case, CheckedProfile, JobOutput, MpiFamily, TestJob, assert_near, skip};

use super::{assert_efficiencies, finding, place_of};

/// `None` on Arm, where the planted kernel cannot read a clock.
fn built(with_mpi: bool) -> Option<Case> {
    if Case::is_arm() {
        skip("the planted OpenCL kernel reads the time-stamp counter of x86-64");
        return None;
    }
    let case = Case::new(MpiFamily::Mpich);
    match with_mpi {
        true => case.build("gpu/opencl.c", &["-DWITH_MPI", "-lOpenCL"]),
        false => case.compile("gcc", "app", "gpu/opencl.c", &["-lOpenCL"]),
    };
    Some(case)
}

/// Runs a job on PoCL with so many worker threads.
fn on_pocl(job: TestJob<'_>, workers: &str) -> JobOutput {
    job.envs([("OCL_ICD_VENDORS", "pocl.icd"), ("POCL_MAX_PTHREAD_COUNT", workers), ("POCL_CACHE_DIR", "pocl")]).run()
}

/// Runs a scenario on a machine's two cores, bare and then measured, and requires the same output.
fn measure(case: &Case, ranks: u32, scenario: &str) -> (CheckedProfile, JobOutput) {
    let workers = (2 / ranks).to_string();
    let bare = on_pocl(case.bare(ranks, &["./app", scenario]), &workers);
    let measured = on_pocl(case.measured(ranks, &["./app", scenario]), &workers);
    assert!(bare.stdout.contains("result") && bare.stdout == measured.stdout);
    (case.profile(), measured)
}

#[test]
fn an_idle_device_is_found_with_the_host_code_that_kept_it_idle() {
    let Some(case) = built(true) else { return };
    let (profile, _) = measure(&case, 2, "idle_device");
    assert_efficiencies(&profile.summary, [0.6, 1.0, 1.0, 0.6]);
    assert_near(profile.number("/gpu/offload"), 0.6, 0.03);
    assert_eq!((profile.number("/gpu/devices"), profile.number("/locations")), (2.0, 2.0));
    assert_eq!(finding(&profile, "idle_device").unwrap()["call_paths"][0]["path"][2], "prepare_input");
    assert_eq!(finding(&profile, "placement"), None);
    assert_eq!(profile.at("visits", "idle_device/launch/clEnqueueNDRangeKernel/stencil"), [0.0, 5.0, 0.0, 5.0]);
    assert_near(profile.at("opencl_sync", "idle_device/clFinish/[waiting for stencil]")[0], 0.6, 0.05);
    assert_efficiencies(&case.report(&["--focus", "idle_device", "--exclude", "prepare_input"]), [1.0; 4]);
    assert_eq!(case.report(&[])["gpu"], profile.summary["gpu"]);
}

#[test]
fn unequal_devices_are_found_with_the_kernel_that_differs() {
    let Some(case) = built(true) else { return };
    let (profile, _) = measure(&case, 2, "imbalance");
    assert_efficiencies(&profile.summary, [0.75, 0.75, 1.0, 1.0]);
    assert_eq!(place_of(&profile, "device_imbalance"), "chemistry");
    assert_eq!(finding(&profile, "device_imbalance").unwrap()["ranks"], serde_json::json!([1]));
    assert_eq!(finding(&profile, "idle_device"), None);
    assert_efficiencies(&case.report(&["--ranks", "0"]), [0.5, 1.0, 1.0, 0.5]);
}

#[test]
fn copies_cost_only_if_no_kernel_runs_meanwhile() {
    let Some(case) = built(true) else { return };
    let (profile, output) = measure(&case, 1, "copies_in_turn");
    let copying: f64 = output.stderr.split("copying took ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
    let communication = 1.0 / (1.0 + copying);
    assert_efficiencies(&profile.summary, [communication, 1.0, communication, 1.0]);
    let calls = profile.at("visits", "clEnqueueWriteBuffer")[0];
    assert_eq!(
        profile.at("popmeter_gpu_bytes", "clEnqueueWriteBuffer/[copy to device]")[1],
        calls * f64::from(64 << 20)
    );
    assert_eq!(place_of(&profile, "device_transfers"), "[copy to device]");

    let (profile, _) = measure(&case, 1, "copies_overlapped");
    assert_efficiencies(&profile.summary, [1.0; 4]);
    assert!(profile.total("popmeter_gpu_transfers") > 0.2 && finding(&profile, "device_transfers").is_none());
}

#[test]
fn a_program_that_never_waits_has_all_of_its_short_kernels_counted() {
    let Some(case) = built(true) else { return };
    let (profile, _) = measure(&case, 1, "short_kernels");
    assert_eq!(profile.at("visits", "stencil"), [0.0, 50_000.0]);
    assert_eq!(place_of(&profile, "short_kernels"), "clEnqueueNDRangeKernel");
}

#[test]
fn a_program_without_mpi_is_measured_and_does_not_notice() {
    let Some(case) = built(false) else { return };
    let bare = on_pocl(case.command(&["./app", "looks_around"]), "2").stdout;
    assert!(bare.contains("profiling gives -7 and no time") && bare.contains("profiling gives 0 and a time"));
    assert_eq!(on_pocl(case.preloaded(&["./app", "looks_around"]), "2").stdout, bare);
    let profile = case.profile();
    assert_eq!(profile.at("visits", "clEnqueueFillBuffer/[memset]"), [0.0, 7.0]);
    assert_eq!(profile.at("popmeter_gpu_bytes", "clEnqueueReadBufferRect/[copy to host]"), [0.0, 24.0]);
    assert_eq!((profile.number("/gpu/devices"), profile.number("/pool_threads")), (1.0, 0.0));

    let off = on_pocl(case.preloaded(&["./app", "looks_around"]).env("POPMETER_GPU", "off"), "2");
    assert!(off.stdout == bare && !case.path("out").exists());
}
