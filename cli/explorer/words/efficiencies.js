// What each efficiency means, in a sentence. Its value always comes from `pop`.

/** @type {[string, string][]} */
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

const SERIALISATION = "Ranks would wait in turn even on an ideal network.";
const TRANSFER = "An ideal network would move the data faster.";

/** @type {Record<string, string | undefined>} By key, or by model and key where the models differ. */
const MEANINGS = {
  global: "The share of the cores' time that the reference's computation would need.",
  parallel: "The share of all time that is computation.",
  load_balance: "The mean thread's computation against the busiest thread's.",
  communication: "The share of the run in which the busiest thread computes.",
  serialisation: SERIALISATION,
  transfer: TRANSFER,
  mpi_parallel: "The share of time that the masters spend outside MPI.",
  mpi_load_balance: "The mean rank's time outside MPI against the busiest rank's.",
  mpi_communication: "The share of the run that the busiest rank spends outside MPI.",
  mpi_serialisation: SERIALISATION,
  mpi_transfer: TRANSFER,
  "multiplicative.openmp_parallel": "The loss that MPI leaves unexplained; it may exceed 1.",
  "multiplicative.openmp_load_balance": "Threads have unequal work, serial code included.",
  openmp_communication: "Even the busiest thread spends time in the OpenMP runtime.",
  process: "Time is lost to MPI outside parallel regions.",
  process_load_balance: "Ranks have unequal work.",
  process_communication: "Even the busiest rank spends time in MPI.",
  process_serialisation: SERIALISATION,
  process_transfer: TRANSFER,
  thread: "Time is lost among the threads of a rank.",
  serial_region: "Workers are idle while the master computes alone.",
  openmp_parallel: "Time is lost inside parallel regions.",
  openmp_load_balance: "The threads of a region have unequal work.",
  openmp_other: "Forks, locks and MPI take time in regions.",
  "cube.process": "The share of time in computation or in parallel regions.",
  "cube.load_balance": "The mean rank's share of that against the busiest rank's.",
  "cube.communication": "The busiest rank's share of that against the runtime.",
  amdahl: "Workers are idle while the master runs serial code.",
  openmp_region: "Time is lost inside parallel regions.",
  computation_scaling: "The reference's computation against this size's, for the same work.",
  instruction_scaling: "More threads run more instructions for the same work.",
  ipc_scaling: "Instructions per cycle against the reference's.",
  frequency_scaling: "The clock rate against the reference's.",
};

/**
 * @param {string} model
 * @param {string} key
 * @param {string | null} [idealMethod] What Serialisation and Transfer rest on.
 */
export function meaningOf(model, key, idealMethod) {
  const meaning = MEANINGS[`${model}.${key}`] ?? MEANINGS[key] ?? "";
  if (idealMethod !== "cube_formula") return meaning;
  if (meaning === SERIALISATION) return "By Cube's formula: the time that ranks wait for each other.";
  return meaning === TRANSFER ? "By Cube's formula: the time in MPI that is not waiting." : meaning;
}

/** POP regards an efficiency under the first as worth investigating. */
export const THRESHOLDS = { low: 0.8, poor: 0.6 };

/** @param {number} value */
export function gradeOf(value) {
  return value < THRESHOLDS.poor ? "poor" : value < THRESHOLDS.low ? "low" : "good";
}
