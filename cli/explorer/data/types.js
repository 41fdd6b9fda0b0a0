// What `popmeter html` puts into the page. This module has only types, and is no part of the script.

/** @typedef {Record<string, number | null>} Figures */
/** @typedef {"standard" | "multiplicative" | "additive" | "cube"} Model */

/**
 * @typedef {object} Index
 * @property {string} version
 * @property {{name: string, label: string | null, threads: number | null, totals: Record<string, number>}[]} runs
 * @property {{name: string, totals: Record<string, number>}[]} references Only for external percent.
 * @property {string | null} model
 * @property {Record<string, Factor[]> | null} trees By model.
 * @property {Record<string, Table> | null} scaling By model, as `popmeter scaling --json` prints it.
 */
/** @typedef {{key: string, name: string, depth: number}} Factor */
/** @typedef {{value: number, spread: {min: number, max: number} | null, grade: string | null}} Cell */
/** @typedef {Factor & {unit: string, cells: (Cell | null)[]}} TableRow */
/**
 * @typedef {object} Check
 * @property {string} name
 * @property {string} size
 * @property {number | null} value
 * @property {number} threshold
 * @property {string} verdict
 * @property {string | null} issue
 * @property {number | null} saving
 * @property {{path: string[], extra: number}[]} functions
 * @property {string | null} cure
 */
/**
 * @typedef {object} Table
 * @property {string} program
 * @property {string} scaling
 * @property {{label: string, threads: number, work: number, runs: string[]}[]} columns
 * @property {TableRow[]} rows
 * @property {Check[]} checks
 * @property {string[]} warnings
 * @property {string[]} notes
 */

/**
 * One run. Each tree is in pre-order. A "start" is a place in the run's array of numbers.
 * @typedef {object} Description
 * @property {Metric[]} metrics
 * @property {number[]} presence The metrics that show that a location has visited a call path.
 * @property {{name: string, description: string, file: string, line: number | null}[]} regions
 * @property {{parent: number | null, region: number, site: {file: string, line: number} | null}[]} calls
 * @property {{parent: number | null, name: string}[]} nodes
 * @property {{node: number, name: string, rank: number}[]} groups
 * @property {{group: number, name: string}[]} locations
 * @property {{name: string, dimensions: {name: string, size: number}[], coordinates: [number, number[]][]}[]} topologies
 * @property {{rows: [number, number][][], summary: Summary | null}} values Rows: by metric, call path and start.
 * @property {Measured | null} measured
 * @property {string | null} whyNoReport
 * @property {boolean} isDifference
 * @property {Matrix | null} matrix
 */
/**
 * @typedef {object} Metric
 * @property {number | null} parent
 * @property {string} name
 * @property {string} title
 * @property {string} unit
 * @property {string} description
 * @property {"sum" | "min" | "max"} combine
 */
/** @typedef {{name: string, group: number | null, node: number | null, locations: number[]}} Column */
/**
 * With this, a row has a value for each column and not for each location.
 * @typedef {object} Summary
 * @property {Column[]} columns
 * @property {number[] | null} whole By metric, the start of each location's value over all call paths.
 * @property {[number, number, number][][][]} spreads As `html/spread.rs` describes them.
 */
/**
 * @typedef {object} Measured
 * @property {Report} report
 * @property {{keys: string[], starts: (number | null)[]}} byCallPath
 * @property {{numbers: number[], threads: number[], seconds: Record<string, number[] | undefined>}} ranks
 */
/**
 * Each list of three is of messages, bytes and seconds waited.
 * @typedef {object} Matrix
 * @property {number} ranks
 * @property {number} block The ranks on the side of a cell.
 * @property {[number, number, number[]][]} cells
 * @property {[number, number, number][]} largest Value, rank and partner.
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
 * @property {Figures} standard
 * @property {Figures} multiplicative
 * @property {Figures} additive
 * @property {Figures} cube
 * @property {string | null} ideal_method
 * @property {number | null} ipc
 * @property {Slice[] | null} over_time
 * @property {{metric: string, title: string, time: number, path: string[], worst: Wait[]}[] | null} wait_states
 * @property {{path: string[], time: number, samples: number}[] | null} computation
 * @property {{path: string[], time: number}[]} mpi_call_paths
 * @property {{path: string[], lost: number}[]} parallel_regions
 * @property {{path: string[], cost: number}[] | null} causes
 * @property {boolean | null} healthy
 * @property {Finding[]} findings
 * @property {{check: string, needs: string}[]} unchecked
 * @property {string[]} warnings
 * @property {string[]} notes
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
/** @typedef {{length: number, start: number, rank: number, partner: number, path: string[]}} Wait */
/**
 * @typedef {object} Finding
 * @property {string} pattern
 * @property {string} aspect
 * @property {string} title
 * @property {string | null} metric
 * @property {number | null} value
 * @property {number | null} threshold
 * @property {string | null} bad
 * @property {number | null} saving
 * @property {{path: string[], time: number}[]} call_paths
 * @property {number[]} ranks
 * @property {string} cure
 */

export {};
