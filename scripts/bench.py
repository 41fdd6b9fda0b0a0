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
# As shares of the bare construct on libomp, for both runtimes.
OPENMP_LIMITS = {"parallel": 0.3, "barrier": 0.35, "task": 0.4}


@dataclass
class Suite:
    """One build of one kernel program, which prints lines of "kernel nanoseconds"."""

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
    launcher = ["mpiexec.openmpi", "-n", str(suite.ranks), "--bind-to", "core" if suite.ranks > 1 else "none"]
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

    def run(suite: Suite) -> dict[str, Figure]:
        return measure(suite, popmeter, arguments.runs)

    mpi = run(Suite("mpi_calls.c", ranks=2))
    met = [show("MPI calls", mpi, dict.fromkeys(mpi, mpi["self_message"].bare))]
    libomp, libgomp = (
        run(Suite("omp_constructs.c", 1, ["-fopenmp"], {"OMPI_CC": compiler, "OMP_NUM_THREADS": "2"}))
        for compiler in ("clang", "gcc")
    )
    limits = {kernel: share * libomp[kernel].bare for kernel, share in OPENMP_LIMITS.items()}
    met += [show("OpenMP on libomp", libomp, limits), show("OpenMP on libgomp", libgomp, limits)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
