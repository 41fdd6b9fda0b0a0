// The metrics and the time class that the script picks by name. No other module spells such a name out, except for the
// help texts. cli/commands/src/html/page/metric_name_tests.rs checks each of these against support/metrics.

/** The unique names of metrics. */
export const METRIC = {
  time: "time",
  execution: "execution",
  computation: "comp",
  io: "io_time",
  mpi: "mpi",
  mpiIo: "mpi_io",
  openmp: "omp_time",
  idleThreads: "omp_idle_threads",
  coreWait: "popmeter_core_wait",
  delay: "delay",
  gpuKernels: "popmeter_gpu_computation",
  gpuTransfers: "popmeter_gpu_transfers",
  gpuIdle: "idle_gpus",
  cudaLaunches: "cuda_kernel_launches",
  openClLaunches: "opencl_kernel_launches",
};

/** The key of the time class that is useful computation. */
export const USEFUL_CLASS = "useful";
