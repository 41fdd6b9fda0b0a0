"""Measure programs whose locks, tasks or calls on files are too frequent to time, and what popmeter says they cost."""

import json
import statistics
import subprocess
import tempfile
from pathlib import Path

from .common import line

PROGRAM = Path(__file__).parent.parent.parent / "tests/programs/threads/dense.c"
# The scenarios that use no OpenMP construct, and those that do, each with its size.
FILE_SCENARIOS = {"recursive_io": 26, "recursive_system_calls": 23, "characters": 100_000_000, "formatted": 10_000_000}
OPENMP_SCENARIOS = {
    "recursive_critical": 25,
    "free_locks": 20_000_000,
    "contended": 1_000_000,
    "tasks": 2_000_000,
    "fibonacci": 30,
}
# A scenario must take at most this many times as long, or else at most these nanoseconds more for each event.
MOST_SLOWDOWN = 1.5
MOST_NANOSECONDS = 4
# The estimate of the overhead must be within this factor of the true one, unless that is too small to measure.
ESTIMATE_FACTOR = 2
SMALLEST_OVERHEAD = 0.1


def measure(popmeter: list[str], directory: Path, label: str, arguments: list[str], runs: int) -> bool:
    """Print one scenario's line, from the medians of interleaved runs, and return whether it meets both targets."""

    def seconds(tool: list[str]) -> float:
        ran = subprocess.run([*tool, "./dense", *arguments], cwd=directory, text=True, capture_output=True, check=True)
        return float(ran.stdout)

    outputs = [directory / f"{label} {run}" for run in range(runs)]
    rounds = [(seconds([]), seconds([*popmeter, "--output", str(output)])) for output in outputs]
    bare, measured = map(statistics.median, zip(*rounds, strict=True))
    summaries = [json.loads((output / "summary.json").read_text()) for output in outputs]
    events = summaries[0]["measurement"]["calls"]
    # Events are per working thread. The second thread is idle unless a scenario has a team of two.
    threads = 1 if arguments[0] in {*FILE_SCENARIOS, "recursive_critical"} else 2
    nanoseconds = 1e9 * (measured - bare) * threads / events
    estimate = statistics.median(own["measurement"]["estimated_overhead"] for own in summaries)
    overhead = 1 - bare / measured
    is_cheap = measured <= MOST_SLOWDOWN * bare or nanoseconds <= MOST_NANOSECONDS
    is_honest = overhead / ESTIMATE_FACTOR <= estimate <= ESTIMATE_FACTOR * max(overhead, SMALLEST_OVERHEAD)
    text = f"{label:<30}{bare:>8.2f}{measured / bare:>10.2f}{nanoseconds:>12.1f}{overhead:>10.0%}{estimate:>11.0%}"
    return line(text, is_met=is_cheap and (is_honest or max(overhead, estimate) < SMALLEST_OVERHEAD))


def all_scenarios(popmeter: list[str], runs: int) -> list[bool]:
    """Measure the scenarios on files once, and the others on both OpenMP runtimes."""
    print(f"\n{'Dense events':<30}{'bare, s':>8}{'slowdown':>10}{'ns / event':>12}{'overhead':>10}{'estimated':>11}")
    met = []
    for compiler, scenarios in ("gcc", FILE_SCENARIOS | OPENMP_SCENARIOS), ("clang", OPENMP_SCENARIOS):
        with tempfile.TemporaryDirectory() as directory:
            subprocess.check_call([compiler, "-O2", "-g", "-fopenmp", str(PROGRAM), "-o", "dense"], cwd=directory)
            for name, size in scenarios.items():
                met.append(measure(popmeter, Path(directory), f"{name}, {compiler}", [name, str(size)], runs))
    return met
