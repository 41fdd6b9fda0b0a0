"""Run the overhead kernels bare and measured, in turns, and compare what popmeter adds with its limits."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

KERNELS = Path(__file__).parent / "kernels"
# As shares of the bare construct on libomp, for both runtimes.
OPENMP_LIMITS = {"parallel": 0.3, "barrier": 0.35, "task": 0.4}
LOGGING_NANOSECONDS = 15
BYTES_PER_EVENT = 16
REPLAY_NANOSECONDS = 1000
# Of the time per event and of the memory, with ten times the events.
REPLAY_GROWTH = 1.25, 1.05
REPORT_LOCATIONS, REPORT_CALL_PATHS = 10_000, 2_000
REPORT_SECONDS, REPORT_MEGABYTES = 2, 300
PARTS = ["mpi", "openmp", "log", "replay", "report"]


@dataclass
class Suite:
    """One build of one kernel program, which prints lines of "kernel nanoseconds"."""

    source: str
    ranks: int
    flags: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    arguments: list[str] = field(default_factory=list)


@dataclass
class Figure:
    """Medians over the runs, in nanoseconds."""

    base: float
    added: float


def times(command: list[str], environment: dict[str, str], directory: str) -> dict[str, float]:
    """One run's nanoseconds, by kernel."""
    output = subprocess.check_output(command, env=os.environ | environment, cwd=directory, text=True)
    return {kernel: float(nanoseconds) for kernel, nanoseconds in map(str.split, output.splitlines())}


def measure(suite: Suite, tools: tuple[list[str], list[str]], runs: int) -> tuple[dict[str, Figure], float]:
    """Give what the second tool adds to the first, and its log's bytes per logged call.

    The runs are interleaved, so that a change in the machine's speed hits both kinds alike.
    """
    launcher = ["mpiexec.openmpi", "-n", str(suite.ranks), "--bind-to", "core" if suite.ranks > 1 else "none"]
    with tempfile.TemporaryDirectory() as directory:
        build = ["mpicc.openmpi", "-O2", "-g", str(KERNELS / suite.source), "-o", "kernel", *suite.flags]
        subprocess.check_call(build, env=os.environ | suite.environment, cwd=directory)
        pairs = [
            [times([*launcher, *tool, "./kernel", *suite.arguments], suite.environment, directory) for tool in tools]
            for _ in range(runs)
        ]
        summaries = (json.loads(path.read_text()) for path in Path(directory).glob("*/summary.json"))
        summary = next(summary for summary in summaries if summary["replay"])
    figures = {
        kernel: Figure(
            statistics.median(base[kernel] for base, _ in pairs),
            statistics.median(measured[kernel] - base[kernel] for base, measured in pairs),
        )
        for kernel in pairs[0][0]
    }
    logged = summary["measurement"]["calls"] - summary["measurement"]["empty_polls"]
    return figures, summary["replay"]["log_bytes"] / logged


def line(text: str, *, is_met: bool) -> bool:
    """Print a line with its verdict, and pass that on."""
    print(text + ("" if is_met else "  MISSED"))
    return is_met


def show(title: str, base: str, figures: dict[str, Figure], limits: dict[str, float]) -> list[bool]:
    """Print a table, and return which figures are within their limits."""
    print(f"\n{title:<24}{base:>12}{'added ns':>10}{'limit ns':>10}")
    return [
        line(
            f"{kernel:<24}{figure.base:>12.1f}{figure.added:>10.1f}{limits[kernel]:>10.1f}",
            is_met=figure.added <= limits[kernel],
        )
        for kernel, figure in figures.items()
    ]


def replay(program: Path, runs: int) -> list[bool]:
    """Print the replay's time and memory for a short run and for one ten times as long."""
    outputs = [subprocess.check_output([program], text=True).splitlines() for _ in range(runs)]
    rows = [[text.split() for text in repeats] for repeats in zip(*outputs, strict=True)]
    print(f"\n{'Replay, simulated':<24}{'ns/event':>12}{'10 x':>10}{'MB/rank':>10}{'10 x':>10}")
    met = []
    for pair in zip(rows[::2], rows[1::2], strict=True):
        nanos = [statistics.median(float(row[1]) for row in repeats) for repeats in pair]
        memory = [float(repeats[0][2]) / 1e6 for repeats in pair]
        is_flat = nanos[1] <= REPLAY_GROWTH[0] * nanos[0] and memory[1] <= REPLAY_GROWTH[1] * memory[0]
        text = f"{pair[0][0][0]:<24}{nanos[0]:>12.0f}{nanos[1]:>10.0f}{memory[0]:>10.2f}{memory[1]:>10.2f}"
        met.append(line(text, is_met=is_flat and nanos[1] <= REPLAY_NANOSECONDS))
    return met


def cost(command: list[str]) -> tuple[float, float]:
    """One run's seconds, and its peak resident memory in MB."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def report(release: Path, runs: int) -> list[bool]:
    """Print what a report takes on a generated profile, and on one with a tenth of its locations."""
    sizes = REPORT_LOCATIONS // 10, REPORT_LOCATIONS
    with tempfile.TemporaryDirectory() as directory:
        files = [Path(directory) / f"{locations}.cubex" for locations in sizes]
        for locations, file in zip(sizes, files, strict=True):
            subprocess.check_call(
                [release / "examples" / "large_profile", str(locations), str(REPORT_CALL_PATHS), file]
            )
        # Writing them to disk must not fall into the timed runs.
        os.sync()
        rounds = [[cost([str(release / "popmeter"), "report", str(file)]) for file in files] for _ in range(runs)]
        stored = [file.stat().st_size / 1e6 for file in files]
    print(f"\n{f'Report, {REPORT_CALL_PATHS:,} call paths':<26}{'file MB':>10}{'s':>10}{'peak MB':>10}")
    seconds = [statistics.median(taken for taken, _ in costs) for costs in zip(*rounds, strict=True)]
    memory = [max(peak for _, peak in costs) for costs in zip(*rounds, strict=True)]
    for locations, size, taken, peak in zip(sizes, stored, seconds, memory, strict=True):
        print(f"{f'{locations:,} locations':<26}{size:>10.0f}{taken:>10.3f}{peak:>10.0f}")
    growth, limit = seconds[1] / seconds[0], sizes[1] // sizes[0]
    return [
        line(f"{seconds[1]:.2f} s; limit {REPORT_SECONDS}", is_met=seconds[1] < REPORT_SECONDS),
        line(f"{memory[1]:.0f} MB; limit {REPORT_MEGABYTES}", is_met=memory[1] < REPORT_MEGABYTES),
        line(f"{growth:.1f} times as long with {limit} times the locations; limit {limit}", is_met=growth <= limit),
    ]


def main() -> int:
    """Exit with 1 if a limit is missed."""
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--target", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--runs", type=int, default=7, help="pairs of runs (default: 7)")
    parser.add_argument("--only", choices=PARTS, action="append", help="run this part; may be repeated")
    arguments = parser.parse_args()
    release, parts = arguments.target.resolve() / "release", arguments.only or PARTS
    # The kernels are over before the replay begins, so it need not be waited for.
    popmeter = [str(release / "popmeter"), "run", "--summary", "off", "--replay-time", "1ms"]

    def against_bare(suite: Suite) -> dict[str, Figure]:
        return measure(suite, ([], popmeter), arguments.runs)[0]

    met = []
    if "mpi" in parts:
        mpi = against_bare(Suite("mpi_calls.c", ranks=2))
        met += show("MPI calls", "bare ns", mpi, dict.fromkeys(mpi, mpi["self_message"].base))
    if "openmp" in parts:
        libomp, libgomp = (
            against_bare(Suite("omp_constructs.c", 1, ["-fopenmp"], {"OMPI_CC": compiler, "OMP_NUM_THREADS": "2"}))
            for compiler in ("clang", "gcc")
        )
        limits = {kernel: share * libomp[kernel].base for kernel, share in OPENMP_LIMITS.items()}
        met += show("OpenMP on libomp", "bare ns", libomp, limits)
        met += show("OpenMP on libgomp", "bare ns", libgomp, limits)
    if "log" in parts:
        tools = [*popmeter, "--replay", "off"], [*popmeter, "--memory", "1MiB"]
        log, size = measure(Suite("mpi_calls.c", ranks=2, arguments=["30000", "mean"]), tools, 3 * arguments.runs)
        met += show("Logging, mean", "no log ns", log, dict.fromkeys(log, LOGGING_NANOSECONDS))
        met.append(line(f"{size:.1f} bytes per logged call; limit {BYTES_PER_EVENT}", is_met=size <= BYTES_PER_EVENT))
    if "replay" in parts:
        met += replay(release / "examples" / "speed", max(1, arguments.runs // 3))
    if "report" in parts:
        met += report(release, arguments.runs)
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
