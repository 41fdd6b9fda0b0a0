// A description and a hint for every metric. A profile's own description goes first, and a metric that is not listed
// takes the hint of its nearest ancestor that is.

/** @import { Run } from "../data/run.js" */

/** @type {[RegExp, string, string][]} The first whose pattern fits the unique name counts. */
// prettier-ignore
const WORDS = [
  [/^time$/, "Wall-clock time for which threads were held.",
    "Expand it: all that is not Computation is lost to parallelism. Follow the largest part down the call tree."],
  [/^execution$/, "Time spent running the program.",
    "Expand it to part computation from MPI and OpenMP."],
  [/^comp$/, "Time outside the parallel runtimes and file I/O: POP's useful time.",
    "Tune the call paths with the most of it. If its box plot is wide, even out the work first."],
  [/^(io_\w*time|mpi_io\w*)$/, "Time in calls on files.",
    "Write less often and in larger blocks. If few ranks do it while the rest wait, use collective I/O."],
  [/gpu_computation$/, "The time of kernels on accelerators.",
    "Compare it with the runtime. If it is far less, the devices wait for the host or for transfers."],
  [/^mpi$/, "Time inside MPI calls, waiting included.",
    "Expand it. Waiting points to uneven work before the call; the rest to the number and size of messages."],
  [/^mpi_(init_\w+|finalize_wait)$/, "Time in starting and ending MPI.",
    "Start-up matters only in short runs. Waiting at the end shows work that a few ranks do last, such as output."],
  [/^mpi_(management|mgmt_\w+)$|wait_communicator$|wait_at_(create|free)$/, "Time in starting MPI and handling its objects.",
    "Make communicators, files and windows once and keep them, rather than in each step."],
  [/^mpi_(latesender_wo|lswo_\w+|[cs]lswo_count)$/, "Late Senders while a message that was sent earlier is still to be received.",
    "Receive in the order of sending, or post all receives and take them as they come with MPI_Waitany."],
  [/^mpi_(latesender|[cs]ls_count)$|wait_probe$/, "A receive waits for its send to start.",
    "The sender is late: Delay costs show where and on which rank. Send earlier, or compute before waiting."],
  [/^mpi_(latereceiver|[cs]lr_count)$/, "A send waits for its receive to start.",
    "Large and synchronous sends block until they are received. Post the receive earlier, or send with MPI_Isend."],
  [/^mpi_(barrier|nxn)_completion$/, "Time in a collective call after its first member has left.",
    "This is the call's own cost. If it is large, look for noise on the nodes, or try another of MPI's algorithms."],
  [/^mpi_(barrier_wait|wait_nxn)$|wait_(alltoallv|neighbours|nonblocking)$/, "Waiting until the last member enters the call.",
    "The ranks that wait least arrive last. Even out the work before the call; Delay costs show where that is."],
  [/^mpi_early(reduce|scan)$/, "A rank that takes a result waits for those that give to it.",
    "Even out the work before the call, or give the root other work and use the non-blocking form."],
  [/^mpi_latebroadcast$/, "Members wait until the root enters the call.",
    "Look at what the root does alone before the call, often reading input, and shorten it or share it out."],
  [/^mpi_(synchronization|sync_collective)$/, "Time in calls that only synchronise.",
    "Few barriers are needed for a right result. Remove the others, and see where the waiting moves."],
  [/lock_competition$/, "Waiting until another origin releases the lock.",
    "Use shared locks or atomic operations, hold locks briefly, and spread the data over more targets."],
  [/wait_for_progress$/, "Waiting until the target enters an MPI call.",
    "Turn on MPI's asynchronous progress, or let the target call MPI now and then."],
  [/^mpi_rma_(pairsync\w+)$/, "Partners synchronised with at the close of an epoch.",
    "If many had no access, use post and start with the true neighbours in place of a fence."],
  [/^mpi_rma_/, "Time in one-sided communication, or in waiting for its partners.",
    "Open exposure epochs early, close access epochs as soon as the data is sent, and put more accesses into each."],
  [/^mpi_(communication|point2point)$/, "Time in calls that move data between ranks.",
    "Expand it to set waiting apart. For the rest, send fewer and larger messages, and overlap them with computation."],
  [/^mpi_collective$/, "Time in collective calls that move data.",
    "Expand it to set waiting apart. Join small reductions into one, and make them less often."],
  [/^omp_(management|fork)$/, "Time in starting teams and worksharing constructs.",
    "The regions are too short. Move the parallel directive outwards, around several loops."],
  [/omp_task_management$|^omp_taskwait$/, "Time in making tasks, or in waiting for them.",
    "Make fewer and larger tasks, with a cut-off, and state dependences rather than waiting for all."],
  [/^omp_\w*barrier/, "Time in OpenMP's barriers.",
    "Threads arrive at different times. Try a dynamic or guided schedule, and nowait where nothing depends on the loop."],
  [/^omp_(critical|lock\w+|ordered|flush)$/, "Time in taking turns: critical sections, locks, ordered loops and flushes.",
    "Shorten the guarded code, or give each thread its own data and join those with a reduction."],
  [/^omp_limited_parallelism$/, "Workers left out of a region's team.",
    "Look for num_threads and if clauses that make the team smaller than the cores that it holds."],
  [/^omp_idle_threads$/, "Workers without a team, at the call path that their master is in.",
    "Under computation this is serial code to parallelise. Under MPI calls, overlap those with the threads' work."],
  [/longest_computation$/, "The most that one thread computed in each execution of a region.",
    "If it is far above the threads' mean computation, the imbalance moves from thread to thread."],
  [/^(omp_target|cuda|hip|opencl|openacc)_time$/, "The host's time in the accelerator's runtime.",
    "Keep data on the device, copy asynchronously, and synchronise less often."],
  [/^(omp_time|omp_synchronization|pthread_time|shmem_time)$/, "Time inside this runtime, waiting included.",
    "Find the call paths with the most of it. Where it differs between threads, those with the least hold up the rest."],
  [/^overhead$/, "The measuring tool's own bulk work.",
    "If it is more than a few percent, it disturbs the run. Give the tool more memory, or measure less."],
  [/^visits$/, "How often a call path was entered.",
    "Many visits with little time each mean fine-grained calls, which also cost most to measure."],
  [/^(min|max)_time$/, "The shortest or longest single visit.",
    "A longest visit far above the usual one points to start-up effects or to noise."],
  [/samples$|^hits$/, "The samples that fell here.",
    "A time that rests on n samples is off by some 1/√n. With few, run longer or sample faster."],
  [/cpu_time$|core_wait$|context_switches$|allowed_cores$/, "What the operating system has counted for the thread.",
    "A thread should have a core all the time. If it waits for one, bind the threads and run no more than there are cores."],
  [/page_faults$|peak_memory$/, "The use of memory, as the operating system has counted it.",
    "Many faults come from memory that is freed and taken again. A rank far above the rest limits the problem's size."],
  [/(counted|estimated)_time$/, "The useful time that the counts of events stand for.",
    "If much is missing or estimated, count fewer events in each run and merge the runs."],
  [/empty_polls$/, "Tests and probes that found nothing.",
    "Time between polls counts as useful. If there are many, the efficiencies are too high: wait instead."],
  [/^(io_bytes|mpi_file_)|io_operations$/, "Operations on files, or their bytes.",
    "Divide bytes by operations. Under about a megabyte each, gather them into larger or collective ones."],
  [/^bytes/, "Bytes that were moved between ranks.",
    "Compare them with MPI's time in the same call path: few bytes in much time is latency or waiting, not bandwidth."],
  [/^(syncs|comms)/, "The number of MPI operations of this kind.",
    "Many operations with few bytes each are bound by latency. Gather them, and check that all ranks have alike counts."],
  [/^imbalance/, "How far computation in a call path is from its mean over peers.",
    "Move work from the overloaded locations to the others. A single participant is serial code."],
  [/^popmeter_waits$/, "Instances of all MPI wait states.",
    "A few long waits have one cause to find. Many short ones come from the pattern of communication."],
  [/ideal_time/, "A master's time with no latency and unlimited bandwidth.",
    "What remains in MPI calls here is the program's own waiting, which no faster network would save."],
  [/^critical_path_imbalance$|^performance_impact/, "What uneven work here adds to the critical path.",
    "This is about what perfect balance in this call path could take off the runtime."],
  [/^critical_path$/, "Time on the chain of activities that has set the runtime.",
    "Only what is on this path shortens the run when it is made faster."],
  [/^delay|^popmeter_delay/, "Waiting, charged to the call path and the thread that have caused it.",
    "This is where waiting starts. Give these locations less work here, or move the work behind their next send."],
  [/^waitstates_/, "Waiting, by whether it has come from other waiting or has caused more.",
    "Cure direct and propagating waits first; the others go with them."],
  [/^(PAPI_TOT_INS|instructions)$/, "Instructions that were run.",
    "If they are even over locations while time is not, the cause is speed, not work: look at memory and binding."],
  [/^(PAPI_TOT_CYC|cycles)$/, "Cycles of the core.",
    "Instructions per cycle under about 1 mean stalls, usually on memory."],
  [/^PAPI_(FP|DP|SP|VEC)|^fp_/, "Floating-point operations or instructions.",
    "Where scalar ones dominate a hot loop, ask the compiler why it was not vectorised."],
  [/^PAPI_|cache|stall/, "An event that the processor has counted.",
    "Look for call paths with a larger share of it than of the instructions, and improve their use of the caches."],
];

/** @param {string} name */
function listed(name) {
  return WORDS.find(([pattern]) => pattern.test(name));
}

/**
 * @param {Run} run
 * @param {number} id
 */
export function wordsOn(run, id) {
  const { name, parent, unit, description } = run.metrics[id];
  const inherited = run.metricTree
    .path(id)
    .map((above) => listed(run.metrics[above].name))
    .filter(Boolean)
    .at(-1);
  const unknown =
    parent === null ? `A metric in ${unit || "no stated unit"}` : `A part of ${run.metrics[parent].title}`;
  return {
    description: description.trim() || (listed(name)?.[1] ?? `${unknown}, which the profile does not describe.`),
    hint:
      inherited?.[2] ?? "Find the call paths with the most of it, and see in the box plot whether locations differ.",
  };
}
