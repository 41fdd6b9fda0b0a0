//! The metric tree that other tools' profiles are shown in. Names and nesting are Scalasca's.

use crate::convention::{GPU_COMPUTATION_METRIC, io};

/// How a metric comes about if the file does not store it.
#[derive(Clone, Copy, PartialEq)]
pub enum Rule {
    /// The time of the regions that are of its class or of one below.
    Class,
    /// The sum of its children.
    Sum,
    /// Only the file can have it.
    Measured,
    /// A rule for this metric alone.
    Special,
}

/// Name, parent, title and rule. Parents come first.
pub type Entry = (&'static str, &'static str, &'static str, Rule);

use Rule::{Class, Measured, Special, Sum};

pub const TREE: &[Entry] = &[
    ("time", "", "Time", Special),
    ("execution", "time", "Execution", Class),
    ("comp", "execution", "Computation", Class),
    (io::TIME, "execution", "File I/O", Class),
    (GPU_COMPUTATION_METRIC, "execution", "GPU computation", Class),
    ("mpi", "execution", "MPI", Class),
    ("mpi_management", "mpi", "Management", Class),
    ("mpi_init_exit", "mpi_management", "Init/Exit", Class),
    ("mpi_init_completion", "mpi_init_exit", "", Measured),
    ("mpi_finalize_wait", "mpi_init_exit", "", Measured),
    ("mpi_mgmt_comm", "mpi_management", "Communicator", Class),
    ("mpi_mgmt_file", "mpi_management", "File", Class),
    ("mpi_mgmt_win", "mpi_management", "Window", Class),
    ("mpi_rma_wait_at_create", "mpi_mgmt_win", "", Measured),
    ("mpi_rma_wait_at_free", "mpi_mgmt_win", "", Measured),
    ("mpi_synchronization", "mpi", "Synchronization", Class),
    ("mpi_sync_collective", "mpi_synchronization", "Collective", Class),
    ("mpi_barrier_wait", "mpi_sync_collective", "", Measured),
    ("mpi_barrier_completion", "mpi_sync_collective", "", Measured),
    ("mpi_rma_synchronization", "mpi_synchronization", "One-sided", Class),
    ("mpi_rma_sync_active", "mpi_rma_synchronization", "Active Target", Class),
    ("mpi_rma_sync_late_post", "mpi_rma_sync_active", "", Measured),
    ("mpi_rma_early_wait", "mpi_rma_sync_active", "", Measured),
    ("mpi_rma_late_complete", "mpi_rma_early_wait", "", Measured),
    ("mpi_rma_wait_at_fence", "mpi_rma_sync_active", "", Measured),
    ("mpi_rma_early_fence", "mpi_rma_wait_at_fence", "", Measured),
    ("mpi_rma_sync_passive", "mpi_rma_synchronization", "Passive Target", Class),
    ("mpi_rma_sync_lock_competition", "mpi_rma_sync_passive", "", Measured),
    ("mpi_rma_sync_wait_for_progress", "mpi_rma_sync_passive", "", Measured),
    ("mpi_communication", "mpi", "Communication", Class),
    ("mpi_point2point", "mpi_communication", "Point-to-point", Class),
    ("mpi_latesender", "mpi_point2point", "", Measured),
    ("mpi_latesender_wo", "mpi_latesender", "", Measured),
    ("mpi_lswo_different", "mpi_latesender_wo", "", Measured),
    ("mpi_lswo_same", "mpi_latesender_wo", "", Measured),
    ("mpi_latereceiver", "mpi_point2point", "", Measured),
    ("mpi_collective", "mpi_communication", "Collective", Class),
    ("mpi_earlyreduce", "mpi_collective", "", Measured),
    ("mpi_earlyscan", "mpi_collective", "", Measured),
    ("mpi_latebroadcast", "mpi_collective", "", Measured),
    ("mpi_wait_nxn", "mpi_collective", "", Measured),
    ("mpi_nxn_completion", "mpi_collective", "", Measured),
    ("mpi_rma_communication", "mpi_communication", "One-sided", Class),
    ("mpi_rma_comm_late_post", "mpi_rma_communication", "", Measured),
    ("mpi_rma_comm_lock_competition", "mpi_rma_communication", "", Measured),
    ("mpi_rma_comm_wait_for_progress", "mpi_rma_communication", "", Measured),
    ("mpi_io", "mpi", "File I/O", Class),
    ("mpi_io_individual", "mpi_io", "Individual", Class),
    ("mpi_io_collective", "mpi_io", "Collective", Class),
    ("omp_time", "execution", "OpenMP", Class),
    ("omp_management", "omp_time", "", Measured),
    ("omp_fork", "omp_management", "", Measured),
    ("omp_synchronization", "omp_time", "Synchronization", Class),
    ("omp_barrier", "omp_synchronization", "Barrier", Class),
    ("omp_ebarrier", "omp_barrier", "Explicit", Class),
    ("omp_ebarrier_wait", "omp_ebarrier", "", Measured),
    ("omp_ibarrier", "omp_barrier", "Implicit", Class),
    ("omp_ibarrier_wait", "omp_ibarrier", "", Measured),
    ("omp_critical", "omp_synchronization", "Critical", Class),
    ("omp_lock_contention_critical", "omp_critical", "", Measured),
    ("omp_lock_api", "omp_synchronization", "Lock API", Class),
    ("omp_lock_contention_api", "omp_lock_api", "", Measured),
    ("omp_ordered", "omp_synchronization", "Ordered", Class),
    ("omp_taskwait", "omp_synchronization", "Task Wait", Class),
    ("omp_flush", "omp_time", "Flush", Class),
    ("omp_target_time", "omp_time", "Target", Class),
    ("pthread_time", "execution", "POSIX threads", Class),
    ("shmem_time", "execution", "SHMEM", Class),
    ("cuda_time", "execution", "CUDA", Class),
    ("hip_time", "execution", "HIP", Class),
    ("opencl_time", "execution", "OpenCL", Class),
    ("openacc_time", "execution", "OpenACC", Class),
    ("overhead", "time", "Overhead", Class),
    ("omp_idle_threads", "time", "Idle threads", Special),
    ("omp_limited_parallelism", "omp_idle_threads", "Limited parallelism", Special),
    ("visits", "", "", Measured),
    (io::OPERATIONS, "", "File operations", Special),
    ("mpi_file_ops", "", "MPI file operations", Special),
    (io::BYTES_READ, "", "", Special),
    (io::BYTES_WRITTEN, "", "", Special),
    ("mpi_file_bytes", "", "MPI file bytes transferred", Sum),
    ("mpi_file_irbytes", "mpi_file_bytes", "Read individually", Special),
    ("mpi_file_iwbytes", "mpi_file_bytes", "Written individually", Special),
    ("mpi_file_crbytes", "mpi_file_bytes", "Read collectively", Special),
    ("mpi_file_cwbytes", "mpi_file_bytes", "Written collectively", Special),
    ("bytes", "", "Bytes transferred", Sum),
    ("bytes_sent", "bytes", "", Measured),
    ("bytes_received", "bytes", "", Measured),
    ("bytes_rcvd", "bytes", "", Measured),
    ("bytes_cout", "bytes", "", Measured),
    ("bytes_cin", "bytes", "", Measured),
    ("bytes_put", "bytes", "", Measured),
    ("bytes_get", "bytes", "", Measured),
    ("critical_path", "", "", Measured),
    ("critical_path_imbalance", "critical_path", "Imbalance", Special),
    ("delay", "", "Delay costs", Sum),
    ("delay_latesender", "delay", "", Measured),
    ("delay_latesender_longterm", "delay", "", Measured),
    ("delay_latereceiver", "delay", "", Measured),
    ("delay_latereceiver_longterm", "delay", "", Measured),
    ("delay_barrier", "delay", "", Measured),
    ("delay_barrier_longterm", "delay", "", Measured),
    ("delay_n2n", "delay", "", Measured),
    ("delay_n2n_longterm", "delay", "", Measured),
    ("delay_12n", "delay", "", Measured),
    ("delay_12n_longterm", "delay", "", Measured),
    ("delay_n21", "delay", "", Measured),
    ("delay_n21_longterm", "delay", "", Measured),
    ("delay_ompbarrier", "delay", "", Measured),
    ("delay_ompbarrier_longterm", "delay", "", Measured),
    ("delay_ompidle", "delay", "", Measured),
    ("delay_ompidle_longterm", "delay", "", Measured),
];

pub fn parent(name: &str) -> Option<&'static str> {
    TREE.iter().find(|entry| entry.0 == name).map(|entry| entry.1).filter(|parent| !parent.is_empty())
}

/// Whether `class` is `metric` or lies below it.
pub fn is_within(class: &'static str, metric: &str) -> bool {
    std::iter::successors(Some(class), |name| parent(name)).any(|name| name == metric)
}
