"""Measure what a tool adds to each MPI call and OpenMP construct, with the programs in scripts/kernels."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from .common import Peer, launcher, line

KERNELS = Path(__file__).parent.parent / "kernels"
# What popmeter may add to each kernel, as a share of what TALP adds in the same run. For OpenMP, that is on libomp.
MPI_TARGETS = {"warm": 0.33, "cold": 0.45} | dict.fromkeys(
    ["self_message", "ping_pong", "allreduce", "empty_poll"], 0.33
)
OPENMP_TARGETS = {"parallel": 0.6, "barrier": 0.5, "task": 0.5}
# What popmeter may add to a task on libgomp, as a multiple of what it adds to one on libomp.
LIBGOMP_TASK_FACTOR = 1.2
# What popmeter may add to each hard case, as a multiple of what it adds to self_message.
HARD_TARGETS = {"many_sites": 2, "deep_stack": 100 / 8, "pending_requests": 2, "new_communicator": 2, "two_threads": 2}
# The range for popmeter's own estimate of its cost per call, as shares of what it really adds to self_message.
ESTIMATE_RANGE = 0.5, 1.5
# What the event log may take for each call, in bare calls and in bytes.
LOGGING_CALLS = 0.3
BYTES_PER_EVENT = 16
# What ten Python frames may add to the cost of a call, in bare calls.
PYTHON_CALLS = 3
OWN = "popmeter"


@dataclass(frozen=True)
class Suite:
    """One build of one kernel program, which prints lines of "kernel nanoseconds"."""

    source: str
    ranks: int
    flags: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    arguments: list[str] = field(default_factory=list)
    program: list[str] = field(default_factory=lambda: ["./kernel"])


@dataclass(frozen=True)
class Figure:
    """One kernel's nanoseconds in the base run, and what each tool adds to them. All are medians over the runs."""

    base: float
    added: dict[str, float]


@dataclass(frozen=True)
class PerCall:
    """What popmeter's own summaries say of one call and of the whole run, as medians over the runs."""

    log_bytes: float
    estimated_nanoseconds: float
    estimated_overhead: float


def times(command: list[str], suite: Suite, directory: str) -> dict[str, float]:
    """Run a suite once, and return each kernel's nanoseconds. Lines that other tools print are ignored."""
    ran = subprocess.run(
        command, env=os.environ | suite.environment, cwd=directory, text=True, capture_output=True, check=False
    )
    # The loader only warns of a library that it cannot preload.
    if ran.returncode or "ld.so" in ran.stderr:
        sys.exit(f"This has failed, so there is no table: {' '.join(command)}\n{ran.stderr}")
    known = {*MPI_TARGETS, *HARD_TARGETS, *OPENMP_TARGETS, "launch"}
    return {
        words[0]: float(words[1]) for words in map(str.split, ran.stdout.splitlines()) if words and words[0] in known
    }


def build_kernel(suite: Suite, directory: str) -> None:
    """Compile a suite's program as `kernel` in `directory`."""
    build = ["mpicc.openmpi", "-O2", "-g", str(KERNELS / suite.source), "-o", "kernel", *suite.flags]
    subprocess.check_call(build, env=os.environ | suite.environment, cwd=directory)


@cache
def bare_call_seconds() -> float:
    """Measure a warm call of cold_calls.c without any tool.

    Targets that are no ratio to another tool are multiples of this time, so that they follow the processor's speed.
    """
    suite = Suite("cold_calls.c", ranks=1)
    with tempfile.TemporaryDirectory() as directory:
        build_kernel(suite, directory)
        nanoseconds = statistics.median(
            times([*launcher(1), *suite.program], suite, directory)["warm"] for _ in range(5)
        )
    print(f"\nA bare call takes {nanoseconds:.1f} ns, and the targets for times are multiples of that.")
    return nanoseconds / 1e9


def measure(suite: Suite, base: list[str], tools: dict[str, list[str]], runs: int) -> tuple[dict[str, Figure], PerCall]:
    """Give what each tool adds to the base, and what popmeter says of itself.

    The runs are interleaved, so that a change in the machine's speed hits all alike.
    """
    with tempfile.TemporaryDirectory() as directory:
        build_kernel(suite, directory)

        def run(tool: list[str]) -> dict[str, float]:
            return times([*launcher(suite.ranks), *tool, *suite.program, *suite.arguments], suite, directory)

        rounds = [(run(base), {name: run(tool) for name, tool in tools.items()}) for _ in range(runs)]
        summaries = [json.loads(path.read_text()) for path in Path(directory).glob("popmeter*/summary.json")]
    figures = {
        kernel: Figure(
            statistics.median(bare[kernel] for bare, _ in rounds),
            {name: statistics.median(other[name][kernel] - bare[kernel] for bare, other in rounds) for name in tools},
        )
        for kernel in rounds[0][0]
    }
    logged = [(summary["measurement"], summary["replay"]) for summary in summaries if summary["replay"]]
    return figures, PerCall(
        statistics.median(replay["log_bytes"] / (own["calls"] - own["empty_polls"]) for own, replay in logged),
        statistics.median(1e9 * own["estimated_overhead"] / own["calls_per_second"] for own, _ in logged),
        statistics.median(own["estimated_overhead"] for own, _ in logged),
    )


def show(title: str, figures: dict[str, Figure], targets: dict[str, float], means: dict[str, Figure]) -> list[bool]:
    """Print a table, and return which figures are within their targets."""
    tools = next(iter(figures.values())).added
    print(f"\n{title + ', ns':<26}{'base':>10}{'target':>10}" + "".join(f"{name + ' adds':>18}" for name in tools))
    met = []
    for kernel, figure in figures.items():
        mean = {name: f" ({means[kernel].added[name]:.0f})" if kernel in means else "" for name in tools}
        target = f"{targets[kernel]:.0f}" if kernel in targets else "-"
        text = f"{kernel:<26}{figure.base:>10.0f}{target:>10}"
        text += "".join(f"{f'{added:.0f}{mean[name]}':>18}" for name, added in figure.added.items())
        met.append(line(text, is_met=kernel not in targets or figure.added[OWN] <= targets[kernel]))
    return met


def shares_of_talp(figures: dict[str, Figure], shares: dict[str, float]) -> dict[str, float]:
    """Turn shares of what TALP adds into targets in nanoseconds. There are none if TALP has not run."""
    targets = {
        kernel: shares[kernel] * added
        for kernel, figure in figures.items()
        for name, added in figure.added.items()
        if name.lower() == "talp"
    }
    if not targets:
        print("\nThe targets of the next table are ratios to TALP, and were not checked. Add --peer TALP=LIBRARY.")
    return targets


def build_floor(directory: Path, compiler: str = "mpicc.openmpi") -> Peer:
    """Build the tool that only reads the clock, whose cost no tool that times each call can get under."""
    library = directory / "clock_only.so"
    flags = ["-O2", "-shared", "-fPIC", "-ftls-model=initial-exec"]
    build = [compiler, *flags, str(KERNELS / "clock_only.c"), "-o", str(library)]
    subprocess.check_call(build, env=os.environ | {"OMPI_CC": "clang", "MPICH_CC": "clang"})
    return Peer("clock only", library)


def all_tools(suite: Suite, popmeter: list[str], peers: list[Peer]) -> dict[str, list[str]]:
    """Return the words to put between the launcher and the program, by the tool's name."""
    return {OWN: popmeter} | {peer.name: peer.prefix(has_openmp="-fopenmp" in suite.flags) for peer in peers}


def compare(suite: Suite, popmeter: list[str], peers: list[Peer], runs: int) -> dict[str, Figure]:
    """Measure all tools against the bare run."""
    return measure(suite, [], all_tools(suite, popmeter, peers), runs)[0]


def mpi(popmeter: list[str], peers: list[Peer], runs: int) -> list[bool]:
    """Measure the kernels of mpi_calls.c. In the long run the event log outgrows its memory, and is thinned."""
    suite = Suite("mpi_calls.c", ranks=2)
    fastest, per_call = measure(suite, [], all_tools(suite, popmeter, peers), runs)
    means = compare(replace(suite, arguments=["150000", "mean"]), popmeter, peers, max(1, runs // 3))
    targets = shares_of_talp(fastest, MPI_TARGETS)
    estimate = per_call.estimated_nanoseconds
    low, high = (share * fastest["self_message"].added[OWN] for share in ESTIMATE_RANGE)
    text = f"popmeter estimates {estimate:.0f} ns per call; target {low:.0f} to {high:.0f}"
    return [*show("MPI calls", fastest, targets, means), line(text, is_met=low <= estimate <= high)]


def cold(popmeter: list[str], peers: list[Peer], runs: int) -> list[bool]:
    """Compare a call in a tight loop with one that follows enough computation to empty the core's caches."""
    figures = compare(Suite("cold_calls.c", ranks=1), popmeter, peers, runs)
    return show("Warm and cold calls", figures, shares_of_talp(figures, MPI_TARGETS), {})


def hard_cases(popmeter: list[str], peers: list[Peer], runs: int) -> list[bool]:
    """Measure the variants of self_message that are hard on popmeter's caches."""
    suite = Suite("hard_cases.c", ranks=1, flags=["-pthread"])
    figures = compare(suite, popmeter, peers, runs)
    figures |= compare(replace(suite, arguments=["threads"]), popmeter, peers, runs)
    targets = {kernel: factor * figures["self_message"].added[OWN] for kernel, factor in HARD_TARGETS.items()}
    return show("Hard cases", figures, targets, {})


def python(popmeter: list[str], runs: int) -> list[bool]:
    """Measure how much more a call costs below ten Python frames than in a compiled program."""
    compiled = Suite("mpi_calls.c", ranks=2)
    script = replace(compiled, flags=["-shared", "-fPIC"], program=[sys.executable, str(KERNELS / "from_python.py")])
    # The two take turns, so that a change in the machine's speed hits both alike.
    rounds = [[compare(suite, popmeter, [], 1)["self_message"] for suite in (compiled, script)] for _ in range(runs)]
    plain = statistics.median(in_c.added[OWN] for in_c, _ in rounds)
    more = statistics.median(in_python.added[OWN] - in_c.added[OWN] for in_c, in_python in rounds)
    limit = 1e9 * PYTHON_CALLS * bare_call_seconds()
    text = f"\npopmeter adds {plain:.0f} ns to a call, and ten Python frames {more:.0f} more; limit {limit:.0f}"
    return [line(text, is_met=more <= limit)]


def openmp(popmeter: list[str], peers: list[Peer], runs: int) -> list[bool]:
    """Measure OpenMP constructs on both runtimes. Other tools run only on libomp, since they need OMPT."""
    met, task_on_libomp = [], 0.0
    for runtime, compiler, others in ("libomp", "clang", peers), ("libgomp", "gcc", []):
        suite = Suite("omp_constructs.c", 1, ["-fopenmp"], {"OMPI_CC": compiler, "OMP_NUM_THREADS": "2"})
        fastest = compare(suite, popmeter, others, runs)
        long_run = replace(suite, arguments=["50000", "mean"])
        means, own = measure(long_run, [], all_tools(suite, popmeter, others), max(1, runs // 3))
        if runtime == "libomp":
            targets, task_on_libomp = shares_of_talp(fastest, OPENMP_TARGETS), fastest["task"].added[OWN]
        else:
            targets = {"task": LIBGOMP_TASK_FACTOR * task_on_libomp}
        met += show(f"OpenMP on {runtime}", fastest, targets, means)
        # The long run makes the same number of each construct.
        added = sum(figure.added[OWN] for figure in means.values())
        overhead = added / (added + sum(figure.base for figure in means.values()))
        text = f"popmeter takes {overhead:.0%} of the long run, and estimates {own.estimated_overhead:.0%}"
        met.append(line(f"{text}; target a factor of 2", is_met=overhead / 2 <= own.estimated_overhead <= 2 * overhead))
    return met


def opencl(popmeter: list[str], runs: int) -> list[bool]:
    """Measure the launch of an empty kernel. PoCL gets one thread, which leaves a core for the host."""
    suite = Suite("opencl_launches.c", 1, ["-lOpenCL"], {"POCL_MAX_PTHREAD_COUNT": "1"})
    return show("OpenCL", compare(suite, popmeter, [], runs), {}, {})


def log(popmeter: list[str], runs: int) -> list[bool]:
    """Measure what the event log alone adds, thinning included, against a measured run without a replay."""
    suite = Suite("mpi_calls.c", ranks=2, arguments=["30000", "mean"])
    figures, per_call = measure(suite, [*popmeter, "--replay", "off"], {OWN: [*popmeter, "--memory", "1MiB"]}, 3 * runs)
    size = per_call.log_bytes
    return [
        *show("Logging, mean", figures, dict.fromkeys(figures, 1e9 * LOGGING_CALLS * bare_call_seconds()), {}),
        line(f"{size:.1f} bytes per logged call; limit {BYTES_PER_EVENT}", is_met=size <= BYTES_PER_EVENT),
    ]
