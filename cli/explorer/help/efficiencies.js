// The help on POP's efficiencies: a sentence on what each means, and the thresholds that grade them. Their values are
// always computed by the command.

/**
 * The name of each model in the command's JSON, and its label.
 * @type {[string, string][]}
 */
export const MODELS = [
  ["standard", "Standard model"],
  ["multiplicative", "Multiplicative model"],
  ["additive", "Additive model"],
  ["cube", "Cube's model"],
];

/** @type {Record<string, string>} */
export const MODEL_MEANINGS = {
  standard: "All threads are peers, and each value is the product of those below it.",
  multiplicative: "MPI and OpenMP apart; each value is the product of those below it.",
  additive: "Processes and threads apart; the losses below a value add up to its own.",
  cube: "As Cube's advisor has it; each value is the product of those below it.",
};

const SERIALISATION = "Falls when ranks wait for each other in turn.";
const TRANSFER = "Falls with the time that moving data takes.";

/**
 * The meaning of each efficiency by its key, or by `model.key` where the key means something else in that model.
 * @type {Record<string, string | undefined>}
 */
const MEANINGS = {
  global: "The share of the cores' time that the reference's computation would need.",
  parallel: "The share of all time that is computation.",
  load_balance: "The mean thread's computation against the busiest thread's.",
  communication: "The share of the run in which the busiest thread computes.",
  io: "Falls with the time in file calls.",
  serialisation: SERIALISATION,
  transfer: TRANSFER,
  mpi_parallel: "The share of time that the masters spend outside MPI.",
  mpi_load_balance: "The mean rank's time outside MPI against the busiest rank's.",
  mpi_communication: "The share of the run that the busiest rank spends outside MPI.",
  mpi_serialisation: SERIALISATION,
  mpi_transfer: TRANSFER,
  "multiplicative.openmp_parallel": "The loss that MPI leaves unexplained; it may exceed 1.",
  "multiplicative.openmp_load_balance": "Falls with unequal work on threads, serial code included.",
  openmp_communication: "Falls with the busiest thread's time in OpenMP's runtime.",
  process: "Falls with the time in MPI outside parallel regions.",
  process_load_balance: "Falls when ranks have unequal work.",
  process_communication: "Falls with the busiest rank's time in MPI.",
  process_serialisation: SERIALISATION,
  process_transfer: TRANSFER,
  thread: "Falls with all that is lost among a rank's threads.",
  serial_region: "Falls while the master computes alone.",
  openmp_parallel: "Falls with all that is lost in parallel regions.",
  openmp_load_balance: "Falls when threads have unequal work.",
  openmp_other: "Falls with forks, locks and MPI in regions.",
  "cube.process": "The share of time in computation or in parallel regions.",
  "cube.load_balance": "The mean rank's share of that against the busiest rank's.",
  "cube.communication": "The busiest rank's share of that against the runtime.",
  amdahl: "Falls while the master runs serial code.",
  openmp_region: "Falls with all that is lost in parallel regions.",
  computation_scaling: "The reference's computation against this size's, for the same work.",
  instruction_scaling: "Falls when the same work takes more instructions.",
  ipc_scaling: "Instructions per cycle against the reference's.",
  frequency_scaling: "The clock rate against the reference's.",
  gpu_global: "The reference's time in kernels against all time of this size's devices.",
  gpu_parallel: "The share of the devices' time that is in kernels.",
  gpu_load_balance: "The mean device's time in kernels against the busiest one's.",
  gpu_pop_orchestration: "The busiest device's time in kernels against the runtime. POP calls this Orchestration.",
  gpu_communication: "Falls when devices move data while they run no kernel.",
  gpu_orchestration: "Falls when even the busiest device has no work.",
  gpu_computation_scaling: "The reference's time in kernels against this size's, for the same work.",
  gpu_offload: "Falls with the time that the host spends in calls of a GPU runtime.",
};

/**
 * What a row of the scaling table means. The tree of a single run brings its own meanings.
 * @param {string} model
 * @param {string} key
 */
export function meaningOf(model, key) {
  return MEANINGS[`${model}.${key}`] ?? MEANINGS[key] ?? "";
}

/**
 * Why a call path lacks factors although all was measured, by the numbers of
 * cli/commands/src/html/data/efficiencies.rs.
 */
export const WHY_MEANINGLESS = [
  "this lies inside a parallel region",
  "a part of a parallel region is left out",
  "this has no computation",
  "an ideal network moves waiting into this part",
];

/** POP regards an efficiency under `low` as worth investigating. One under `poor` is marked more strongly. */
export const THRESHOLDS = { low: 0.8, poor: 0.6 };

/** @param {number} value */
export function gradeOf(value) {
  return value < THRESHOLDS.poor ? "poor" : value < THRESHOLDS.low ? "low" : "good";
}
