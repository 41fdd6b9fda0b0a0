// The data that `popmeter html` puts into the page, as cli/commands/src/html writes it. This module has only
// types, and is no part of the script.
//
// The page has one `Index`, and for each run a `Description` and an array of numbers. A "start" is an index into that
// array. A "row" is the values of one metric at one call path, for each location (thread).

/** @typedef {Record<string, number | null>} Figures */
/** @typedef {"standard" | "multiplicative" | "additive" | "cube"} Model */

/**
 * What concerns all runs of the page.
 * @typedef {object} Index
 * @property {string} version
 * @property {{name: string, label: string | null, threads: number | null, totals: Record<string, number>}[]} runs
 * @property {{name: string, totals: Record<string, number>}[]} references The profiles of `--against`.
 * @property {string[]} focus The patterns of `--focus`.
 * @property {TimeClass[]} timeClasses All classes that reports show, in their order.
 * @property {string | null} model The efficiency model that the page opens with, unless no run has efficiencies.
 * @property {Record<string, Table> | null} scaling For each model, what `popmeter scaling --json` prints.
 */
/**
 * One of the parts into which all time is split, as support/metrics declares them.
 * @typedef {object} TimeClass
 * @property {string} key Its key in a slice's `time` and in the ranks' `seconds`.
 * @property {string} name Its label in legends.
 */
/** @typedef {{key: string, name: string, depth: number}} Factor */
/** @typedef {{value: number, spread: {min: number, max: number} | null, grade: string | null}} Cell */
/** @typedef {Factor & {unit: string, cells: (Cell | null)[]}} TableRow */
/**
 * A test of the scaling table against one of POP's thresholds.
 * @typedef {object} Check
 * @property {string} metric
 * @property {string} name
 * @property {string} size
 * @property {number} threshold
 * @property {string} verdict
 * @property {string | null} issue
 * @property {string | null} cure
 */
/**
 * An efficiency that loses time at one size.
 * @typedef {object} Loss
 * @property {string} metric
 * @property {string} name
 * @property {string} size
 * @property {number} value
 * @property {number} lost Seconds, as a mean over the threads.
 * @property {number} share
 * @property {boolean} within_spread
 * @property {string} meaning
 * @property {{path: string[], extra: number}[]} functions
 * @property {string} cure
 */
/**
 * @typedef {object} Table
 * @property {string} program
 * @property {string} scaling
 * @property {{label: string, threads: number, work: number, runs: string[]}[]} columns
 * @property {TableRow[]} rows
 * @property {TableRow[] | null} rows_io_apart The rows with file I/O as a factor of its own, if any run has some.
 * @property {Check[]} checks
 * @property {Loss[]} losses
 * @property {boolean} healthy
 * @property {string[]} warnings
 * @property {string[]} notes
 */

/**
 * One run. Each tree is in pre-order. As in Cube, `nodes` are machines and hosts, and `groups` are processes.
 * @typedef {object} Description
 * @property {Metric[]} metrics
 * @property {number[]} presence The metrics that show that a location has visited a call path.
 * @property {{name: string, description: string, file: string, line: number | null}[]} regions
 * @property {{parent: number | null, region: number, site: {file: string, line: number} | null}[]} calls
 * @property {{parent: number | null, name: string}[]} nodes
 * @property {{node: number, name: string, rank: number}[]} groups
 * @property {{group: number, name: string}[]} locations
 * @property {{name: string, dimensions: {name: string, size: number}[], coordinates: [number, number[]][]}[]}
 *   topologies
 * @property {{rows: [number, number][][], summary: Summary | null}} values `rows` has for each metric the call paths
 *   with values, each with the start of its row.
 * @property {number[]} covered The outermost call paths of the focus, or the roots if there is none.
 * @property {Measured | null} measured The efficiencies, unless the profile has none.
 * @property {string | null} whyNoReport The reason if it has none.
 * @property {boolean} isDifference Whether `popmeter diff` has made the profile, so that values may be negative.
 * @property {Matrix | null} matrix
 * @property {TraceData | null} trace
 */
/** @typedef {{predictions: Predictions | {whyNot: string}, excerpts: Excerpt[]}} TraceData */
/** @typedef {{change: number, runtime: number}} CurvePoint */
/**
 * What `popmeter whatif --json` gives without a change, with curves.
 * @typedef {object} Predictions
 * @property {number} runtime
 * @property {number} speedUp The share that is taken off each function's time.
 * @property {number} slowdown The share of the runtime that the tolerated latency adds.
 * @property {object} survey
 * @property {{name: string, time: number, most: number, gain: number, error: number, curve?: CurvePoint[]}[]}
 *   survey.functions
 * @property {{added: number, error: number, curve: CurvePoint[]} | null} survey.latency_tolerance
 * @property {string[]} survey.assumptions
 * @property {string[]} survey.warnings
 */
/**
 * A slice of a track: its start, length, kind and depth, and its name and detail as indices into the excerpt's texts.
 * @typedef {[number, number, string, number, number, number]} TrackSlice
 */
/**
 * A stretch of the timeline. Its times are nanoseconds from its start.
 * @typedef {object} Excerpt
 * @property {{title: string, recorded: Wait, time: [number, number]} | null} wait The wait that it is around.
 * @property {number} start The seconds from the start of the run.
 * @property {number} length
 * @property {string[]} texts
 * @property {{rank: number, thread: number | null, name: string, slices: TrackSlice[]}[]} tracks
 * @property {[[number, number], [number, number], number][]} arrows For each message, the track and the slice of its
 *   send and of its receive, and its bytes.
 * @property {[number, number, number][]} criticalPath For each segment, its track, start and end.
 * @property {boolean} lacksDeviceWork
 */
/**
 * @typedef {object} Metric
 * @property {number | null} parent
 * @property {string} name
 * @property {string} title
 * @property {string} unit
 * @property {string} description
 * @property {string | null} standardDescription popmeter's own description of the metric, if the profile gives none.
 * @property {"sum" | "min" | "max" | "derived"} combine A derived metric is one that the user has added in the page.
 */
/**
 * Locations that are shown only together.
 * @typedef {{name: string, group: number | null, node: number | null, locations: number[]}} Column
 */
/**
 * What a run has if its locations did not fit in the page. A row then has a value for each column instead.
 * @typedef {object} Summary
 * @property {Column[]} columns
 * @property {number[] | null} whole For each metric, the start of each location's value over all call paths.
 * @property {[number, number, number][][][]} spreads The statistics of cli/commands/src/html/data/spread.rs.
 */
/**
 * @typedef {object} Measured
 * @property {Report} report On the focus, if the page has one.
 * @property {SourceFile[]} files The one with the most time first.
 * @property {Pick<Report, "tree" | "warnings" | "notes">} wholeRun
 * @property {{keys: string[], starts: (number | null)[], regions: Record<number, number | undefined>}} byCallPath The
 *   names of the efficiencies, and where the list of them starts for each call path, and for regions with several.
 * @property {{numbers: number[], threads: number[], seconds: Record<string, number[] | undefined>}} ranks
 */
/**
 * The communication matrix. Each list of three is for messages, bytes and seconds waited.
 * @typedef {object} Matrix
 * @property {number} ranks
 * @property {number} block The number of ranks along each side of a cell.
 * @property {[number, number, number[]][]} cells The row, the column and the three sums of each cell that has values.
 * @property {[number, number, number][]} largest For each measure, the largest value of a pair, its rank and its
 *   partner.
 */

/**
 * What the page uses of `popmeter report --json`.
 * @typedef {object} Report
 * @property {string} program
 * @property {string | null} measured_by
 * @property {boolean} complete
 * @property {number} ranks
 * @property {number} locations
 * @property {number} runtime
 * @property {{command: string | null, start: string | null}} setup
 * @property {Record<string, Line[]>} tree For each model, and for the devices under `gpu`, the efficiencies in pre-order.
 * @property {{devices: number | null, kernels: Place[], transfers: Place[]} | null} gpu
 * @property {{name: string, title: string, time: number, lost: boolean, error: number | null}[]} budget
 * @property {MpiFunction[]} mpi_functions
 * @property {{sampled: boolean, error: number} | null} replay
 * @property {number | null} ipc
 * @property {Slice[] | null} over_time
 * @property {{metric: string, title: string, time: number, path: string[], worst: Wait[]}[] | null} wait_states
 * @property {(Place & {library: string | null, samples: number, mix: Mix | null})[] | null} hot_functions
 * @property {(Place & {flops: number | null, memory_bytes: number | null})[] | null} computation
 * @property {HotLoop[] | null} hot_loops
 * @property {number | null} line_coverage
 * @property {{name: string, time: number, samples: number}[] | null} libraries
 * @property {{count: number}} nodes
 * @property {{flops: number | null, memory_bandwidth: number | null}} peaks
 * @property {{joules: number, watts: number, source: string, may_be_shared: boolean} | null} energy
 * @property {{bytes_per_second: number, by_socket: number[], may_be_shared: boolean} | null} memory_traffic
 * @property {Place[]} mpi_call_paths
 * @property {{path: string[], lost: number}[]} parallel_regions
 * @property {{path: string[], function: string, cost: number}[] | null} causes
 * @property {boolean | null} healthy
 * @property {Finding[]} findings
 * @property {{check: string, needs: string}[]} unchecked
 * @property {string[]} warnings
 * @property {string[]} notes
 */
/** @typedef {Factor & {value: number | null, meaning: string, why_not: string | null, error: number | null}} Line */
/**
 * A call path in a list.
 * @typedef {object} Place
 * @property {string[]} path It may be only the inner end that several call paths share.
 * @property {number} time
 * @property {string} [function] The innermost name in `path` that is the program's own.
 * @property {number} [merged] The number of call paths that it stands for.
 */
/** @typedef {Record<string, number>} Mix Shares of time by the kind of instruction, and their `samples`. */
/**
 * @typedef {object} HotLine
 * @property {string} file
 * @property {number} line
 * @property {string} function
 * @property {number} time
 * @property {number} samples
 * @property {number | null} balance
 * @property {string | null} library
 */
/** @typedef {HotLine & {outer_line: number | null, width: "scalar" | {vector: number} | null}} HotLoop */
/**
 * @typedef {object} SourceFile
 * @property {string} path
 * @property {HotLine[]} lines
 * @property {Record<number, string | undefined>} text Some of its lines by their number, if the page was asked to have them.
 * @property {boolean} isNewer Whether the file was changed after the run had started.
 */
/** @typedef {{from: number, below: number | null, messages: number}} Sizes */
/**
 * @typedef {object} MpiFunction
 * @property {string} name
 * @property {number} time
 * @property {number | null} waiting
 * @property {number} calls
 * @property {number} bytes
 * @property {Sizes[] | null} sizes
 */
/**
 * @typedef {object} Slice
 * @property {number} start
 * @property {number} runtime
 * @property {Figures} time
 * @property {number | null} parallel
 * @property {number | null} load_balance
 * @property {number | null} communication
 */
/** @typedef {{length: number, start: number, rank: number, thread: number, partner: number, path: string[]}} Wait */
/**
 * @typedef {object} Finding
 * @property {string} pattern
 * @property {string} aspect
 * @property {string} title
 * @property {string} evidence
 * @property {number | null} loss
 * @property {number | null} saving
 * @property {boolean} is_bound
 * @property {{change: string, gain: number, error: number, is_uncertain: boolean}} [predicted]
 * @property {Place[]} call_paths
 * @property {boolean} spread_out
 * @property {number[]} ranks
 * @property {boolean} all_ranks
 * @property {{from: number, to: number} | null} when
 * @property {string} cure
 */

export {};
