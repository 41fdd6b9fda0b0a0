// The help on each metric: a hint on what to do about it, and a description for profiles that have none.

/** @import { Run } from "../data/run.js" */

/**
 * The first entry whose `names` fit a metric's unique name counts. In those, `*` stands for any text. An entry has a
 * description only where `support/metrics` has none that suits the profiles of other tools.
 *
 * cli/commands/src/html/page/metric_name_tests.rs checks that each name fits a known metric or hardware event.
 * @type {{names: string[], description?: string, hint: string}[]}
 */
const HELP = [
  {
    names: ["time"],
    hint: "Expand it: all that is not Computation is lost to parallelism. Follow the largest part down the call tree.",
  },
  {
    names: ["execution"],
    hint: "Expand it to part computation from MPI and OpenMP.",
  },
  {
    names: ["comp"],
    hint: "Tune the call paths with the most of it. If its box plot is wide, even out the work first.",
  },
  {
    names: ["io_*time", "mpi_io*"],
    description: "Time in calls on files.",
    hint: "Write less often and in larger blocks. If few ranks do it while the rest wait, use collective I/O.",
  },
  {
    names: ["idle_gpus", "popmeter_gpu_time"],
    hint: "Follow Idle down the call tree: it shows what the host does while a device has no work.",
  },
  {
    names: ["*gpu_transfers", "cuda_comm", "opencl_comm"],
    hint: "Keep data on the device, or copy on a second stream while kernels run.",
  },
  {
    names: ["cuda_sync", "opencl_sync"],
    hint: "Waiting is no loss while the device works. The callees of each call name the kernels that it has waited for.",
  },
  {
    names: ["*gpu_computation", "*_kernel_executions"],
    hint: "Compare it with the runtime. If it is far less, the devices wait for the host or for transfers.",
  },
  {
    names: ["mpi"],
    hint: "Expand it. Waiting points to uneven work before the call; the rest to the number and size of messages.",
  },
  {
    names: ["mpi_init_*", "mpi_finalize_wait"],
    description: "Time in starting and ending MPI.",
    hint: "Start-up matters only in short runs. Waiting at the end shows work that a few ranks do last, such as output.",
  },
  {
    names: ["mpi_management", "mpi_mgmt_*", "*wait_communicator", "*wait_at_create", "*wait_at_free"],
    description: "Time in starting MPI and handling its objects.",
    hint: "Make communicators, files and windows once and keep them, rather than in each step.",
  },
  {
    names: ["mpi_latesender_wo", "mpi_lswo_*", "mpi_clswo_count", "mpi_slswo_count"],
    description: "Late Senders while a message that was sent earlier is still to be received.",
    hint: "Receive in the order of sending, or post all receives and take them as they come with MPI_Waitany.",
  },
  {
    names: ["mpi_latesender", "mpi_cls_count", "mpi_sls_count", "*wait_probe"],
    hint: "The sender is late: Delay costs show where and on which rank. Send earlier, or compute before waiting.",
  },
  {
    names: ["*wait_polling"],
    hint: "The other side is late: Delay costs show where and on which rank. Start it earlier, or compute meanwhile.",
  },
  {
    names: ["mpi_latereceiver", "mpi_clr_count", "mpi_slr_count"],
    description: "A send waits for its receive to start.",
    hint: "Large and synchronous sends block until they are received. Post the receive earlier, or send with MPI_Isend.",
  },
  {
    names: ["mpi_barrier_completion", "mpi_nxn_completion"],
    description: "Time in a collective call after its first member has left.",
    hint: "This is the call's own cost. If it is large, look for noise on the nodes, or try another of MPI's algorithms.",
  },
  {
    names: ["mpi_barrier_wait", "mpi_wait_nxn", "*wait_alltoallv", "*wait_neighbours", "*wait_nonblocking"],
    description: "Waiting until the last member enters the call.",
    hint: "The ranks that wait least arrive last. Even out the work before the call; Delay costs show where that is.",
  },
  {
    names: ["mpi_earlyreduce", "mpi_earlyscan"],
    description: "A rank that takes a result waits for those that give to it.",
    hint: "Even out the work before the call, or give the root other work and use the non-blocking form.",
  },
  {
    names: ["mpi_latebroadcast"],
    description: "Members wait until the root enters the call.",
    hint: "Look at what the root does alone before the call, often reading input, and shorten it or share it out.",
  },
  {
    names: ["mpi_synchronization", "mpi_sync_collective"],
    description: "Time in calls that only synchronise.",
    hint: "Few barriers are needed for a right result. Remove the others, and see where the waiting moves.",
  },
  {
    names: ["*lock_competition"],
    description: "Waiting until another origin releases the lock.",
    hint: "Use shared locks or atomic operations, hold locks briefly, and spread the data over more targets.",
  },
  {
    names: ["*wait_for_progress"],
    description: "Waiting until the target enters an MPI call.",
    hint: "Turn on MPI's asynchronous progress, or let the target call MPI now and then.",
  },
  {
    names: ["mpi_rma_pairsync*"],
    description: "Partners synchronised with at the close of an epoch.",
    hint: "If many had no access, use post and start with the true neighbours in place of a fence.",
  },
  {
    names: ["mpi_rma_*"],
    description: "Time in one-sided communication, or in waiting for its partners.",
    hint: "Open exposure epochs early, close access epochs as soon as the data is sent, and put more accesses into each.",
  },
  {
    names: ["mpi_communication", "mpi_point2point"],
    description: "Time in calls that move data between ranks.",
    hint: "Expand it to set waiting apart. For the rest, send fewer and larger messages, and overlap them with computation.",
  },
  {
    names: ["mpi_collective"],
    description: "Time in collective calls that move data.",
    hint: "Expand it to set waiting apart. Join small reductions into one, and make them less often.",
  },
  {
    names: ["omp_management", "omp_fork"],
    description: "Time in starting teams and worksharing constructs.",
    hint: "The regions are too short. Move the parallel directive outwards, around several loops.",
  },
  {
    names: ["*omp_task_management", "omp_taskwait"],
    description: "Time in making tasks, or in waiting for them.",
    hint: "Make fewer and larger tasks, with a cut-off, and state dependences rather than waiting for all.",
  },
  {
    names: ["omp_*barrier*"],
    description: "Time in OpenMP's barriers.",
    hint: "Threads arrive at different times. Try a dynamic or guided schedule, and nowait where nothing depends on the loop.",
  },
  {
    names: ["omp_critical", "omp_lock*", "omp_ordered", "omp_flush"],
    description: "Time in taking turns: critical sections, locks, ordered loops and flushes.",
    hint: "Shorten the guarded code, or give each thread its own data and join those with a reduction.",
  },
  {
    names: ["omp_limited_parallelism"],
    hint: "Look for num_threads and if clauses that make the team smaller than the cores that it holds.",
  },
  {
    names: ["omp_idle_threads"],
    description: "Workers without a team, at the call path that their master is in.",
    hint: "Under computation this is serial code to parallelise. Under MPI calls, overlap those with the threads' work.",
  },
  {
    names: ["*longest_computation"],
    hint: "If it is far above the threads' mean computation, the imbalance moves from thread to thread.",
  },
  {
    names: ["omp_target_time", "cuda_time", "hip_time", "opencl_time", "openacc_time"],
    description: "The host's time in the accelerator's runtime.",
    hint: "Keep data on the device, copy asynchronously, and synchronise less often.",
  },
  {
    names: ["omp_time", "omp_synchronization", "pthread_time", "shmem_time"],
    description: "Time inside this runtime, waiting included.",
    hint: "Find the call paths with the most of it. Where it differs between threads, those with the least hold up the rest.",
  },
  {
    names: ["overhead"],
    description: "The measuring tool's own bulk work.",
    hint: "If it is more than a few percent, it disturbs the run. Give the tool more memory, or measure less.",
  },
  {
    names: ["visits"],
    description: "How often a call path was entered.",
    hint: "Many visits with little time each mean fine-grained calls, which also cost most to measure.",
  },
  {
    names: ["min_time", "max_time"],
    description: "The shortest or longest single visit.",
    hint: "A longest visit far above the usual one points to start-up effects or to noise.",
  },
  {
    names: ["*samples", "hits"],
    description: "The samples that fell here.",
    hint: "A time that rests on n samples is off by some 1/√n. With few, run longer or sample faster.",
  },
  {
    names: ["*cpu_time", "*core_wait", "*context_switches", "*allowed_cores"],
    description: "What the operating system has counted for the thread.",
    hint: "A thread should have a core all the time. If it waits for one, bind the threads and run no more than there are cores.",
  },
  {
    names: ["*page_faults", "*peak_memory"],
    description: "The use of memory, as the operating system has counted it.",
    hint: "Many faults come from memory that is freed and taken again. A rank far above the rest limits the problem's size.",
  },
  {
    names: ["*counted_time", "*estimated_time"],
    hint: "If much is missing or estimated, count fewer events in each run and merge the runs.",
  },
  {
    names: ["*empty_polls"],
    hint: "Work between polls counts as useful. If it only fills the time until a message comes, wait instead.",
  },
  {
    names: ["*waiting_polls"],
    hint: "The time between these counts as MPI. If they have under 0.5 µs of real work between them, poll less often.",
  },
  {
    names: ["io_bytes*", "mpi_file_*", "*io_operations"],
    description: "Operations on files, or their bytes.",
    hint: "Divide bytes by operations. Under about a megabyte each, gather them into larger or collective ones.",
  },
  {
    names: ["bytes*"],
    description: "Bytes that were moved between ranks.",
    hint: "Compare them with MPI's time in the same call path: few bytes in much time is latency or waiting, not bandwidth.",
  },
  {
    names: ["syncs*", "comms*"],
    description: "The number of MPI operations of this kind.",
    hint: "Many operations with few bytes each are bound by latency. Gather them, and check that all ranks have alike counts.",
  },
  {
    names: ["imbalance*"],
    hint: "Move work from the overloaded locations to the others. A single participant is serial code.",
  },
  {
    names: ["popmeter_waits"],
    hint: "A few long waits have one cause to find. Many short ones come from the pattern of communication.",
  },
  {
    names: ["*ideal_time*"],
    hint: "What remains in MPI calls here is the program's own waiting, which no faster network would save.",
  },
  {
    names: ["critical_path_imbalance", "performance_impact*"],
    description: "What uneven work here adds to the critical path.",
    hint: "This is about what perfect balance in this call path could take off the runtime.",
  },
  {
    names: ["critical_path"],
    hint: "Only what is on this path shortens the run when it is made faster.",
  },
  {
    names: ["delay*", "popmeter_delay*"],
    hint: "This is where waiting starts. Give these locations less work here, or move the work behind their next send.",
  },
  {
    names: ["waitstates_*"],
    description: "Waiting, by whether it has come from other waiting or has caused more.",
    hint: "Cure direct and propagating waits first; the others go with them.",
  },
  {
    names: ["PAPI_TOT_INS", "instructions"],
    description: "Instructions that were run.",
    hint: "If they are even over locations while time is not, the cause is speed, not work: look at memory and binding.",
  },
  {
    names: ["PAPI_TOT_CYC", "cycles"],
    description: "Cycles of the core.",
    hint: "Instructions per cycle under about 1 mean stalls, usually on memory.",
  },
  {
    names: ["PAPI_FP*", "PAPI_DP*", "PAPI_SP*", "PAPI_VEC*", "fp_*"],
    description: "Floating-point operations or instructions.",
    hint: "Where scalar ones dominate a hot loop, ask the compiler why it was not vectorised.",
  },
  {
    names: ["PAPI_*", "*cache*", "*stall*"],
    description: "An event that the processor has counted.",
    hint: "Look for call paths with a larger share of it than of the instructions, and improve their use of the caches.",
  },
];

const PATTERNS = HELP.map(({ names }) => RegExp(`^(${names.join("|").replaceAll("*", ".*")})$`));

/** @param {string} name */
function entryFor(name) {
  return HELP.find((_, at) => PATTERNS[at].test(name));
}

/**
 * The description and the hint for a metric. The profile's own description is preferred to all others. A metric that is
 * not listed here takes the hint of its nearest ancestor that is.
 * @param {Run} run
 * @param {number} id
 */
export function helpFor(run, id) {
  const { name, parent, unit, description, standardDescription } = run.metrics[id];
  const inherited = run.metricTree
    .path(id)
    .map((above) => entryFor(run.metrics[above].name))
    .filter(Boolean)
    .at(-1);
  const unknown =
    parent === null ? `A metric in ${unit || "no stated unit"}` : `A part of ${run.metrics[parent].title}`;
  const known = description.trim() || entryFor(name)?.description || standardDescription;
  return {
    description: known || `${unknown}, which the profile does not describe.`,
    hint:
      inherited?.hint ?? "Find the call paths with the most of it, and see in the box plot whether locations differ.",
  };
}
