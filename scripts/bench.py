"""Run the overhead kernels bare and measured, in turns, and compare what popmeter adds with its limits."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

KERNELS = Path(__file__).parent / "kernels"


@dataclass
class Suite:
    """One build of one kernel program, which prints lines of "kernel nanoseconds"."""

    title: str
    source: str
    ranks: int
    flags: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)


@dataclass
class Figure:
    """Medians over the runs, in nanoseconds."""

    bare: float
    added: float


def times(command: list[str], environment: dict[str, str], directory: str) -> dict[str, float]:
    """One run's nanoseconds, by kernel."""
    output = subprocess.check_output(command, env=os.environ | environment, cwd=directory, text=True)
    return {kernel: float(nanoseconds) for kernel, nanoseconds in map(str.split, output.splitlines())}


def measure(suite: Suite, popmeter: Path, runs: int) -> dict[str, Figure]:
    """Interleave the runs, so that a change in the machine's speed hits both kinds alike."""
    launcher = ["mpiexec.openmpi", "-n", str(suite.ranks)]
    preload = [str(popmeter), "run", "--summary", "off"]
    with tempfile.TemporaryDirectory() as directory:
        build = ["mpicc.openmpi", "-O2", "-g", str(KERNELS / suite.source), "-o", "kernel", *suite.flags]
        subprocess.check_call(build, env=os.environ | suite.environment, cwd=directory)
        pairs = [
            [times([*launcher, *tool, "./kernel"], suite.environment, directory) for tool in ([], preload)]
            for _ in range(runs)
        ]
    return {
        kernel: Figure(
            statistics.median(bare[kernel] for bare, _ in pairs),
            statistics.median(measured[kernel] - bare[kernel] for bare, measured in pairs),
        )
        for kernel in pairs[0][0]
    }


def show(title: str, figures: dict[str, Figure], limits: dict[str, float]) -> bool:
    """Print a table, and return whether all figures are within their limits."""
    print(f"\n{title:<24}{'bare ns':>9}{'added ns':>10}{'limit ns':>10}")
    for kernel, figure in figures.items():
        verdict = "" if figure.added <= limits[kernel] else "  MISSED"
        print(f"{kernel:<24}{figure.bare:>9.1f}{figure.added:>10.1f}{limits[kernel]:>10.1f}{verdict}")
    return all(figure.added <= limits[kernel] for kernel, figure in figures.items())


def main() -> int:
    """Exit with 1 if a limit is missed."""
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--target", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--runs", type=int, default=7, help="pairs of runs (default: 7)")
    arguments = parser.parse_args()
    popmeter = arguments.target.resolve() / "release" / "popmeter"

    suite = Suite("MPI calls", "mpi_calls.c", ranks=2)
    figures = measure(suite, popmeter, arguments.runs)
    return 0 if show(suite.title, figures, dict.fromkeys(figures, figures["self_message"].bare)) else 1


if __name__ == "__main__":
    sys.exit(main())
