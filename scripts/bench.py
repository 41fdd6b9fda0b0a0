"""Measure what popmeter adds to calls and to programs, and what its analysis takes, against its targets."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks import analysis, applications, calls, dense, instructions, predictions
from benchmarks.common import Peer

PARTS = [
    "instructions",
    "cold",
    "mpi",
    "hard",
    "python",
    "openmp",
    "dense",
    "opencl",
    "log",
    "lammps",
    "gromacs",
    "openfoam",
    "threads",
    "paths",
    "bystander",
    "ring",
    "report",
    "predictions",
]


def peer(text: str) -> Peer:
    """Parse the value of --peer, which is NAME=LIBRARY."""
    name, _, path = text.partition("=")
    if not Path(path).is_file():
        message = f"{text!r} names no file, so nothing was run. Give NAME=LIBRARY, with an absolute path."
        raise argparse.ArgumentTypeError(message)
    return Peer(name, Path(path).absolute())


def count(text: str) -> int:
    """Parse a number of runs, which must be positive."""
    if int(text) < 1:
        raise ValueError
    return int(text)


def main() -> int:
    """Run the chosen parts, and return the exit status: 1 if a target is missed."""
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--target", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--runs", type=count, default=9, help="rounds of each kernel (default: 9)")
    parser.add_argument("--pairs", type=count, default=200, help="pairs of runs of each program (default: 200)")
    parser.add_argument("--only", choices=PARTS, action="append", help="run this part; may be repeated")
    parser.add_argument(
        "--peer",
        type=peer,
        action="append",
        default=[],
        metavar="NAME=LIBRARY",
        help="also run the kernels with this library preloaded; may be repeated. The name TALP sets DLB_ARGS",
    )
    arguments = parser.parse_args()
    if arguments.pairs < applications.FEWEST_PAIRS:
        parser.error(f"fewer than {applications.FEWEST_PAIRS} pairs give no confidence interval. Ask for more.")
    release = arguments.target.resolve() / "release"
    runs, pairs, peers = arguments.runs, arguments.pairs, arguments.peer
    popmeter = [str(release / "popmeter"), "run"]
    # The kernels have printed their times before the replay begins, so it is cut short.
    short_replay = [*popmeter, "--replay-time", "1ms"]

    def tools() -> list[Peer]:
        return [calls.build_floor(release.parent), *peers]

    parts: dict[str, Callable[[], list[bool]]] = {
        "instructions": lambda: instructions.per_call(release / "libpopmeter.so"),
        "cold": lambda: calls.cold(short_replay, tools(), runs),
        "mpi": lambda: calls.mpi(short_replay, tools(), runs),
        "hard": lambda: calls.hard_cases(short_replay, peers, runs),
        "python": lambda: calls.python(short_replay, runs),
        "openmp": lambda: calls.openmp(short_replay, tools(), runs),
        "dense": lambda: dense.all_scenarios(popmeter, runs),
        "opencl": lambda: calls.opencl(short_replay, runs),
        "log": lambda: calls.log(short_replay, runs),
        "lammps": lambda: applications.lammps(popmeter, pairs),
        "gromacs": lambda: applications.gromacs(popmeter, pairs),
        "openfoam": lambda: applications.openfoam(popmeter, pairs),
        "paths": lambda: applications.path_memory(popmeter, max(1, runs // 3)),
        "threads": lambda: applications.thread_memory(popmeter, max(1, runs // 3)),
        "bystander": lambda: applications.bystander(release / "libpopmeter.so", 5 * pairs),
        "ring": lambda: analysis.ring(popmeter, max(1, runs // 2)),
        "report": lambda: analysis.report(release, runs),
        "predictions": lambda: predictions.accuracy(popmeter[0], runs // 2 + 1),
    }
    print("Kernels give their fastest batch, and in brackets the mean of a long run.")
    met = [verdict for name in PARTS if name in (arguments.only or PARTS) for verdict in parts[name]()]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
