"""Measure what popmeter adds to whole programs, in pairs of a bare and a measured run."""

import json
import math
import os
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from .common import cost, launcher, line

T = TypeVar("T")

FEWEST_PAIRS = 6
# The targets: what popmeter may add to a program's main loop, to the rest of its run, to a rank's memory, and to a
# process that makes no MPI call.
LOOP_SHARE = 0.01
START_AND_END_SECONDS = 0.15
MEGABYTES = 10
BYSTANDER_MILLISECONDS = 1
MELT = "/usr/share/lammps/examples/melt/in.melt"
# This edge in nm gives eight whole copies of GROMACS's equilibrated box of water, which need no energy minimisation.
WATER_EDGE = str(2 * 1.86206)
WATER = {
    "water.top": '#include "oplsaa.ff/forcefield.itp"\n#include "oplsaa.ff/spce.itp"\n[system]\nwater\n[molecules]\n',
    "water.mdp": "nsteps = 200\ndt = 0.002\ncoulombtype = PME\nnstlist = 20\ngen-vel = yes\ngen-seed = 1\n",
}


@dataclass(frozen=True)
class Run:
    """One run: the seconds in the main loop and outside it, and a rank's peak memory without its event log."""

    loop: float
    rest: float
    megabytes: float


@dataclass(frozen=True)
class Program:
    """A program that writes the time of its main loop to run.log, where the regular expression `loop_time` finds it."""

    name: str
    ranks: int
    command: list[str]
    loop_time: str

    def run(self, tool: list[str], directory: str) -> Run:
        """Run the program once, with the words of `tool` between the launcher and the program."""
        seconds, megabytes = cost([*launcher(self.ranks), *tool, *self.command], directory)
        log = Path(directory) / "run.log"
        loop = sum(map(float, re.findall(self.loop_time, log.read_text())))
        log.unlink()
        for output in Path(directory).glob("popmeter_*"):
            megabytes -= json.loads((output / "summary.json").read_text())["replay"]["log_bytes"] / self.ranks / 1e6
            shutil.rmtree(output)
        return Run(loop, seconds - loop, megabytes)


def in_turns(bare: Callable[[], T], measured: Callable[[], T], pairs: int) -> list[tuple[T, T]]:
    """Return pairs of a bare and a measured result. The two take turns to run first, so that neither gains by it."""
    return [(bare(), measured()) if pair % 2 else (measured(), bare())[::-1] for pair in range(pairs)]


def median_and_interval(values: list[float]) -> tuple[float, float, float]:
    """Return the median, and the bounds that hold the true median with 95% confidence whatever the distribution."""
    ordered = sorted(values)
    outside = max(0, math.floor((len(values) - 1.96 * math.sqrt(len(values))) / 2) - 1)
    return statistics.median(ordered), ordered[outside], ordered[-1 - outside]


def compare(program: Program, popmeter: list[str], pairs: int, directory: str) -> tuple[list[bool], float, float]:
    """Print the overhead in the main loop. Return its verdict, the added seconds outside the loop, and the added MB."""
    runs = in_turns(lambda: program.run([], directory), lambda: program.run(popmeter, directory), pairs)
    share, low, high = median_and_interval([measured.loop / bare.loop - 1 for bare, measured in runs])
    loop = statistics.median(bare.loop for bare, _ in runs)
    text = f"{program.name}: loop of {loop:.3f} s {share:+.2%} ({low:+.2%} to {high:+.2%}); target {LOOP_SHARE:.0%}"
    unresolved = "; more --pairs would decide" if low <= LOOP_SHARE < high else ""
    return (
        [line(text + unresolved, is_met=high <= LOOP_SHARE)],
        statistics.median(measured.rest - bare.rest for bare, measured in runs),
        statistics.median(measured.megabytes - bare.megabytes for bare, measured in runs),
    )


def memory(megabytes: float) -> bool:
    """Print the verdict on a rank's memory."""
    return line(f"  peak memory beyond the log {megabytes:+.1f} MB; target {MEGABYTES}", is_met=megabytes <= MEGABYTES)


def lammps(popmeter: list[str], pairs: int) -> list[bool]:
    """Measure LAMMPS's melt example on two ranks."""
    command = ["lmp", "-in", MELT, "-screen", "none", "-log", "run.log"]
    program = Program("\nLAMMPS, 2 ranks", 2, command, r"Loop time of (\S+)")
    with tempfile.TemporaryDirectory() as directory:
        met, seconds, megabytes = compare(program, popmeter, pairs, directory)
    text = f"  start and end {seconds:+.3f} s; target {START_AND_END_SECONDS}"
    return [*met, line(text, is_met=seconds <= START_AND_END_SECONDS), memory(megabytes)]


def gromacs(popmeter: list[str], pairs: int) -> list[bool]:
    """Measure a box of water on two ranks and on two threads, with self-tuning off so that all runs do equal work."""
    met = []
    with tempfile.TemporaryDirectory() as directory:
        for name, text in WATER.items():
            (Path(directory) / name).write_text(text)
        for step in (
            f"solvate -cs spc216.gro -o water.gro -p water.top -box {WATER_EDGE}",
            "grompp -f water.mdp -c water.gro -p water.top -o water.tpr",
        ):
            subprocess.run(["gmx", *step.split()], cwd=directory, capture_output=True, check=True)
        for layout, ranks, threads in ("2 ranks", 2, 1), ("2 threads", 1, 2):
            options = f"-s water.tpr -deffnm run -ntomp {threads} -pin off -dlb no -notunepme -noconfout -resetstep 20"
            command = ["gmx_mpi", "-quiet", "-nobackup", "mdrun", *options.split()]
            program = Program(f"\nGROMACS, {layout}", ranks, command, r"\n +Time: +\S+ +(\S+)")
            loop, seconds, megabytes = compare(program, popmeter, pairs, directory)
            print(f"  start and end {seconds:+.3f} s")
            met += [*loop, memory(megabytes)]
    return met


def bystander(library: Path, pairs: int) -> list[bool]:
    """Measure what the preload adds to a process that makes no MPI or OpenMP call."""

    def milliseconds(environment: dict[str, str]) -> float:
        start = time.perf_counter()
        os.waitpid(os.posix_spawn("/bin/true", ["true"], environment), 0)
        return (time.perf_counter() - start) * 1e3

    runs = in_turns(lambda: milliseconds({}), lambda: milliseconds({"LD_PRELOAD": str(library)}), pairs)
    added = statistics.median(measured - bare for bare, measured in runs)
    base = statistics.median(bare for bare, _ in runs)
    text = f"\n/bin/true: {base:.2f} ms {added:+.2f}; target {BYSTANDER_MILLISECONDS}"
    return [line(text, is_met=added <= BYSTANDER_MILLISECONDS)]
