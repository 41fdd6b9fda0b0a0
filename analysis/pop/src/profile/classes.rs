//! What kind of time a region's own time is, by the paradigms, roles and names of Score-P.

use popmeter_cube::Region;

use crate::convention::{GPU_COMPUTATION_METRIC, io};

const DEVICE_PARADIGMS: [&str; 6] = ["cuda", "hip", "opencl", "openacc", "openmp target", "kokkos"];

/// The innermost metric of the time tree that the region's time on a CPU thread belongs to.
pub fn class(region: &Region) -> &'static str {
    let name = if region.mangled_name.is_empty() { &*region.name } else { &*region.mangled_name };
    match (&*region.paradigm, name) {
        ("measurement", "TRACE BUFFER FLUSH" | "TRACING") | ("cuda" | "opencl", "BUFFER FLUSH") => "overhead",
        // Old versions put the whole program under a region of this name.
        ("mpi", "PARALLEL") => "comp",
        ("mpi", _) => mpi_class(name, &region.role),
        ("openmp", _) => openmp_class(name, &region.role),
        ("io", _) => io::TIME,
        ("pthread", _) if is_pthread_call(name) => "pthread_time",
        ("shmem", _) => "shmem_time",
        ("cuda", _) => "cuda_time",
        ("hip", _) => "hip_time",
        ("opencl", _) => "opencl_time",
        ("openacc", _) => "openacc_time",
        ("openmp target", _) => "omp_target_time",
        _ => "comp",
    }
}

/// Whether counters count there. As in Cube's advisor, they do not in any region of MPI nor where tasks are made.
pub fn is_counted(region: &Region) -> bool {
    class(region) == "comp" && region.paradigm != "mpi" && region.role != "task create"
}

/// The class on an accelerator, where nothing but kernels has a class.
pub fn class_on_device(region: &Region) -> Option<&'static str> {
    let is_kernel = DEVICE_PARADIGMS.contains(&&*region.paradigm) && matches!(&*region.role, "function" | "kernel");
    (is_kernel && region.name != "COMPUTE IDLE").then_some(GPU_COMPUTATION_METRIC)
}

fn is_pthread_call(name: &str) -> bool {
    let Some(call) = name.strip_prefix("pthread_") else { return false };
    matches!(call, "create" | "join" | "detach" | "cancel" | "exit") || starts_with_any(call, &["mutex_", "cond_"])
}

fn starts_with_any(text: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| text.starts_with(start))
}

fn mpi_class(name: &str, role: &str) -> &'static str {
    const REQUESTS: [&str; 6] = ["Wait", "Test", "Start", "Cancel", "Request_free", "Request_get_status"];
    const COMMUNICATORS: [&str; 5] = ["Comm_", "Cart", "Graph", "Dist_graph_", "Intercomm_"];
    let call = name.strip_prefix("MPI_").unwrap_or(name);
    if let Some(verb) = call.strip_prefix("File_") {
        return match starts_with_any(verb, &["read", "write", "iread", "iwrite"]) {
            true if verb.contains("_all") || verb.contains("_ordered") => "mpi_io_collective",
            true => "mpi_io_individual",
            false => "mpi_mgmt_file",
        };
    }
    match (role, call.strip_prefix("Win_")) {
        (_, Some("fence" | "post" | "start" | "complete" | "wait" | "test")) => "mpi_rma_sync_active",
        (_, Some(verb)) if starts_with_any(verb, &["lock", "unlock", "flush", "sync"]) => "mpi_rma_sync_passive",
        (_, Some(_)) => "mpi_mgmt_win",
        ("point2point", _) => "mpi_point2point",
        ("one2all" | "all2one" | "all2all" | "other collective", _) => "mpi_collective",
        ("barrier", _) => "mpi_sync_collective",
        ("rma" | "atomic", _) => "mpi_rma_communication",
        _ if starts_with_any(call, &["Init", "Finalize", "Session_"]) => "mpi_init_exit",
        _ if starts_with_any(call, &REQUESTS) && call != "Test_cancelled" => "mpi_point2point",
        _ if starts_with_any(call, &COMMUNICATORS) => "mpi_mgmt_comm",
        _ => "mpi",
    }
}

fn openmp_class(name: &str, role: &str) -> &'static str {
    match role {
        "barrier" => "omp_ebarrier",
        "implicit barrier" => "omp_ibarrier",
        "critical" | "atomic" => "omp_critical",
        "ordered" => "omp_ordered",
        "taskwait" => "omp_taskwait",
        "flush" => "omp_flush",
        _ if name.starts_with("omp_") && name.contains("_lock") => "omp_lock_api",
        _ => "comp",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn regions_get_the_class_that_cubes_remapper_gives_them() {
        for (paradigm, role, name, expected) in [
            ("mpi", "function", "MPI_Waitall", "mpi_point2point"),
            ("mpi", "function", "MPI_Init_thread", "mpi_init_exit"),
            ("mpi", "function", "MPI_Type_commit", "mpi"),
            ("mpi", "artificial", "PARALLEL", "comp"),
            ("mpi", "file io", "MPI_File_write_at_all_begin", "mpi_io_collective"),
            ("mpi", "file io", "MPI_File_iread_shared", "mpi_io_individual"),
            ("mpi", "file io metadata", "MPI_File_open", "mpi_mgmt_file"),
            ("mpi", "rma", "MPI_Win_flush_all", "mpi_rma_sync_passive"),
            ("mpi", "rma", "MPI_Put", "mpi_rma_communication"),
            ("openmp", "critical sblock", "!$omp critical sblock @a.c:3", "comp"),
            ("openmp", "wrapper", "omp_set_nest_lock", "omp_lock_api"),
            ("pthread", "wrapper", "pthread_cond_wait", "pthread_time"),
            ("pthread", "thread", "worker", "comp"),
            ("io", "file io", "fwrite", "io_time"),
            ("libwrap:fftw", "wrapper", "fftw_execute", "comp"),
            ("measurement", "artificial", "TRACE BUFFER FLUSH", "overhead"),
        ] {
            let region =
                Region { name: name.into(), paradigm: paradigm.into(), role: role.into(), ..Region::default() };
            assert_eq!(class(&region), expected, "{name}");
        }
    }
}
