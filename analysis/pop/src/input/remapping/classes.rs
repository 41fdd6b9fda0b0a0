//! The *class* of a region in another tool's profile: the innermost metric of the time tree that gets the region's
//! exclusive time. It follows from the paradigm, the role and the name that Score-P gives the region.

use popmeter_cube::Region;
use popmeter_metrics::{Metric, Paradigm};

use crate::input::call_tree::paradigm_of;

/// Score-P's names of the paradigms that run kernels on accelerators.
const DEVICE_PARADIGMS: [&str; 6] = ["cuda", "hip", "opencl", "openacc", "openmp target", "kokkos"];

/// The class of the region's time on a CPU thread.
pub(super) fn class_on_cpu(region: &Region) -> Metric {
    let name = if region.mangled_name.is_empty() { &*region.name } else { &*region.mangled_name };
    match (paradigm_of(region), name) {
        (Some(Paradigm::Measurement), "TRACE BUFFER FLUSH" | "TRACING") => Metric::Overhead,
        // Old versions of Score-P put the whole program under a region of this name.
        (Some(Paradigm::Mpi), "PARALLEL") => Metric::Computation,
        (Some(Paradigm::Mpi), _) => mpi_class(name, &region.role),
        (Some(Paradigm::OpenMp), _) => openmp_class(name, &region.role),
        (Some(Paradigm::Io), _) => Metric::Io,
        _ => class_in_other_paradigm(&region.paradigm, name),
    }
}

/// The class of a region that is not MPI, OpenMP or file I/O, by Score-P's name of its paradigm.
fn class_in_other_paradigm(paradigm: &str, name: &str) -> Metric {
    match paradigm {
        "cuda" | "opencl" if name == "BUFFER FLUSH" => Metric::Overhead,
        "pthread" if is_pthread_call(name) => Metric::Pthread,
        "shmem" => Metric::Shmem,
        "cuda" => Metric::Cuda,
        "hip" => Metric::Hip,
        "opencl" => Metric::OpenCl,
        "openacc" => Metric::OpenAcc,
        "openmp target" => Metric::OmpTarget,
        _ => Metric::Computation,
    }
}

/// Whether the region's hardware counts are counts of useful time. As in Cube's advisor, that excludes all regions of
/// MPI and those that create tasks, even if their time is computation.
pub(super) fn is_counted(region: &Region) -> bool {
    class_on_cpu(region) == Metric::Computation
        && paradigm_of(region) != Some(Paradigm::Mpi)
        && region.role != "task create"
}

/// The class of the region's time on an accelerator. Only kernels have a class there.
pub(super) fn class_on_device(region: &Region) -> Option<Metric> {
    let is_kernel = DEVICE_PARADIGMS.contains(&&*region.paradigm) && matches!(&*region.role, "function" | "kernel");
    (is_kernel && region.name != "COMPUTE IDLE").then_some(Metric::GpuComputation)
}

/// Whether this is a call of POSIX threads, as opposed to a thread's start function, which has the same paradigm.
fn is_pthread_call(name: &str) -> bool {
    let Some(call) = name.strip_prefix("pthread_") else { return false };
    matches!(call, "create" | "join" | "detach" | "cancel" | "exit") || starts_with_any(call, &["mutex_", "cond_"])
}

fn starts_with_any(text: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| text.starts_with(start))
}

/// The class of an MPI call. Score-P gives many calls the plain role "function", so those go by their name.
fn mpi_class(name: &str, role: &str) -> Metric {
    const REQUESTS: [&str; 6] = ["Wait", "Test", "Start", "Cancel", "Request_free", "Request_get_status"];
    const COMMUNICATORS: [&str; 5] = ["Comm_", "Cart", "Graph", "Dist_graph_", "Intercomm_"];
    let call = name.strip_prefix("MPI_").unwrap_or(name);
    if let Some(verb) = call.strip_prefix("File_") {
        return match starts_with_any(verb, &["read", "write", "iread", "iwrite"]) {
            true if verb.contains("_all") || verb.contains("_ordered") => Metric::MpiIoCollective,
            true => Metric::MpiIoIndividual,
            false => Metric::MpiFileManagement,
        };
    }
    match (role, call.strip_prefix("Win_")) {
        (_, Some("fence" | "post" | "start" | "complete" | "wait" | "test")) => Metric::MpiRmaActive,
        (_, Some(verb)) if starts_with_any(verb, &["lock", "unlock", "flush", "sync"]) => Metric::MpiRmaPassive,
        (_, Some(_)) => Metric::MpiWindowManagement,
        ("point2point", _) => Metric::MpiPointToPoint,
        ("one2all" | "all2one" | "all2all" | "other collective", _) => Metric::MpiCollective,
        ("barrier", _) => Metric::MpiBarrier,
        ("rma" | "atomic", _) => Metric::MpiRmaCommunication,
        _ if starts_with_any(call, &["Init", "Finalize", "Session_"]) => Metric::MpiInitExit,
        _ if starts_with_any(call, &REQUESTS) && call != "Test_cancelled" => Metric::MpiPointToPoint,
        _ if starts_with_any(call, &COMMUNICATORS) => Metric::MpiCommunicatorManagement,
        _ => Metric::Mpi,
    }
}

fn openmp_class(name: &str, role: &str) -> Metric {
    match role {
        "barrier" => Metric::OmpExplicitBarrier,
        "implicit barrier" => Metric::OmpImplicitBarrier,
        "critical" | "atomic" => Metric::OmpCritical,
        "ordered" => Metric::OmpOrdered,
        "taskwait" => Metric::OmpTaskwait,
        "flush" => Metric::OmpFlush,
        _ if name.starts_with("omp_") && name.contains("_lock") => Metric::OmpLockApi,
        _ => Metric::Computation,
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
            assert_eq!(class_on_cpu(&region).name(), expected, "{name}");
        }
    }
}
