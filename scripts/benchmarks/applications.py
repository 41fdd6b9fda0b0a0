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

from .calls import Suite, bare_call_seconds, build_floor, build_kernel
from .common import launcher, line
from .footprint import Shares, private_megabytes, sampled_shares

T = TypeVar("T")

FEWEST_PAIRS = 6
# How many runs of each kind are sampled with perf, and how many have their memory read.
WATCHED_RUNS = 9
# What popmeter may add to a program's main loop, and to the memory of a rank and of each further thread.
LOOP_SHARE = 0.005
MEGABYTES = 5
THREAD_KILOBYTES = 100
# What it may add to the rest of a run and to a process that makes no MPI call, in bare calls.
START_AND_END_CALLS = 3_000_000
BYSTANDER_CALLS = 20_000
# The sizes of the two teams whose memory is compared.
FEW_THREADS, MANY_THREADS = 8, 128
MELT = "/usr/share/lammps/examples/melt/in.melt"
CAVITY = "/usr/share/doc/openfoam-examples/examples/incompressible/icoFoam/cavity/cavity"
# What is appended to each file of that example. OpenFOAM takes the last entry with a name.
CAVITY_CHANGES = {
    "blockMeshDict": "blocks (hex (0 1 2 3 4 5 6 7) (100 100 1) simpleGrading (1 1 1));\n",
    "controlDict": "deltaT 0.0005; endTime 0.03; writeInterval 1000;\n",
    "decomposeParDict": "FoamFile { version 2.0; format ascii; class dictionary; object decomposeParDict; }\n"
    "numberOfSubdomains 2; method simple; coeffs { n (2 1 1); }\n",
}
# This edge in nm gives eight whole copies of GROMACS's equilibrated box of water, which need no energy minimisation.
WATER_EDGE = str(2 * 1.86206)
WATER = {
    "water.top": '#include "oplsaa.ff/forcefield.itp"\n#include "oplsaa.ff/spce.itp"\n[system]\nwater\n[molecules]\n',
    "water.mdp": "nsteps = 200\ndt = 0.002\ncoulombtype = PME\nnstlist = 20\ngen-vel = yes\ngen-seed = 1\n",
}


@dataclass(frozen=True)
class Program:
    """A program whose loop takes the time in the last match of `loop_time`, in its run.log or else in its output."""

    name: str
    ranks: int
    command: list[str]
    loop_time: str
    directory: str

    def job(self, tool: list[str]) -> list[str]:
        """Return the command of a run, with the words of `tool` between the launcher and the program."""
        return [*launcher(self.ranks), *tool, *self.command]

    def seconds(self, tool: list[str]) -> tuple[float, float]:
        """Run the program once, and return its seconds in the main loop and outside it."""
        log = Path(self.directory) / "run.log"
        log.write_text("")
        start = time.perf_counter()
        output = subprocess.run(self.job(tool), cwd=self.directory, capture_output=True, text=True, check=True).stdout
        seconds = time.perf_counter() - start
        loop = float(re.findall(self.loop_time, output + log.read_text())[-1])
        self.remove_results()
        return loop, seconds - loop

    def remove_results(self) -> float:
        """Remove what popmeter has written, and return the megabytes that a rank has logged in those runs."""
        logged = 0.0
        for output in Path(self.directory).glob("popmeter_*"):
            logged += json.loads((output / "summary.json").read_text())["replay"]["log_bytes"] / self.ranks / 1e6
            shutil.rmtree(output)
        return logged


def in_turns(bare: Callable[[], T], measured: Callable[[], T], pairs: int) -> list[tuple[T, T]]:
    """Return pairs of a bare and a measured result. The two take turns to run first, so that neither gains by it."""
    return [(bare(), measured()) if pair % 2 else (measured(), bare())[::-1] for pair in range(pairs)]


def median_and_interval(values: list[float]) -> tuple[float, float, float]:
    """Return the median, and the bounds that hold the true median with 95% confidence whatever the distribution."""
    ordered = sorted(values)
    outside = max(0, math.floor((len(values) - 1.96 * math.sqrt(len(values))) / 2) - 1)
    return statistics.median(ordered), ordered[outside], ordered[-1 - outside]


def wall_times(program: Program, popmeter: list[str], pairs: int) -> tuple[bool, float]:
    """Print the overhead in the main loop. Return its verdict, and the added seconds outside the loop."""
    runs = in_turns(lambda: program.seconds([]), lambda: program.seconds(popmeter), pairs)
    share, low, high = median_and_interval([measured[0] / bare[0] - 1 for bare, measured in runs])
    loop = statistics.median(bare[0] for bare, _ in runs)
    text = f"\n{program.name}: loop of {loop:.3f} s {share:+.2%} ({low:+.2%} to {high:+.2%}); target {LOOP_SHARE:.1%}"
    unresolved = "; more --pairs would decide" if low <= LOOP_SHARE < high else ""
    added = statistics.median(measured[1] - bare[1] for bare, measured in runs)
    return line(text + unresolved, is_met=high <= LOOP_SHARE), added


def sampled_share(program: Program, popmeter: list[str]) -> bool:
    """Print the share of the loop that is in popmeter, and the kernel's share beyond that of a bare run.

    The same figures follow for the tool that only reads the clock.
    """
    floor = build_floor(Path(program.directory))

    def shares(tool: list[str], library: str) -> Shares:
        return sampled_shares(program.job(tool), program.command[0], library, program.directory, WATCHED_RUNS)

    bare, measured = shares([], "libpopmeter.so"), shares(popmeter, "libpopmeter.so")
    clock_only = shares(floor.prefix(has_openmp=False), floor.library.name)
    program.remove_results()
    kernel = measured.kernel - bare.kernel
    text = f"  of {measured.samples:,} samples, {measured.library:.2%} in popmeter and {kernel:+.2%} in the kernel"
    is_met = line(f"{text}; target {LOOP_SHARE:.1%}", is_met=measured.library + max(kernel, 0) <= LOOP_SHARE)
    print(f"  clock only: {clock_only.library:.2%} in it and {clock_only.kernel - bare.kernel:+.2%} in the kernel")
    return is_met


def added_megabytes(program: Program, popmeter: list[str], runs: int) -> tuple[float, float]:
    """Return what popmeter adds to a rank's own memory beyond its log, for most of the run and at the peak."""

    def without_log(tool: list[str]) -> tuple[float, float]:
        usual, peak = private_megabytes(program.job(tool), program.directory)
        # The log grows evenly, so half of it is there in the middle of the run.
        logged = program.remove_results()
        return usual - logged / 2, peak - logged

    pairs = in_turns(lambda: without_log([]), lambda: without_log(popmeter), runs)
    usual, peak = (statistics.median(measured[part] - bare[part] for bare, measured in pairs) for part in (0, 1))
    return usual, peak


def memory(program: Program, popmeter: list[str]) -> bool:
    """Print what popmeter adds to a rank's memory."""
    usual, peak = added_megabytes(program, popmeter, WATCHED_RUNS)
    text = f"  memory beyond the log {usual:+.1f} MB, and {peak:+.1f} at the peak; target {MEGABYTES}"
    return line(text, is_met=max(usual, peak) <= MEGABYTES)


def compare(program: Program, popmeter: list[str], pairs: int, most_seconds: float | None = None) -> list[bool]:
    """Print all that popmeter adds to a program. `most_seconds` is the target for its start and its end."""
    loop, seconds = wall_times(program, popmeter, pairs)
    text = f"  start and end {seconds:+.3f} s" + (f"; target {most_seconds:.3f}" if most_seconds else "")
    ends = line(text, is_met=most_seconds is None or seconds <= most_seconds)
    return [loop, ends, sampled_share(program, popmeter), memory(program, popmeter)]


def lammps(popmeter: list[str], pairs: int) -> list[bool]:
    """Measure LAMMPS's melt example on two ranks."""
    command = ["lmp", "-in", MELT, "-screen", "none", "-log", "run.log"]
    with tempfile.TemporaryDirectory() as directory:
        program = Program("LAMMPS, 2 ranks", 2, command, r"Loop time of (\S+)", directory)
        return compare(program, popmeter, pairs, START_AND_END_CALLS * bare_call_seconds())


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
            program = Program(f"GROMACS, {layout}", ranks, command, r"\n +Time: +\S+ +(\S+)", directory)
            met += compare(program, popmeter, pairs)
    return met


def openfoam(popmeter: list[str], pairs: int) -> list[bool]:
    """Measure icoFoam's cavity example on two ranks, with a finer mesh and without output of fields."""
    os.environ.setdefault("WM_PROJECT_DIR", "/usr/share/openfoam")
    with tempfile.TemporaryDirectory() as directory:
        shutil.copytree(CAVITY, directory, dirs_exist_ok=True)
        for name, text in CAVITY_CHANGES.items():
            with (Path(directory) / "system" / name).open("a") as file:
                file.write(text)
        for step in "blockMesh", "decomposePar":
            subprocess.run([step], cwd=directory, capture_output=True, check=True)
        program = Program("OpenFOAM, 2 ranks", 2, ["icoFoam", "-parallel"], r"ExecutionTime = (\S+)", directory)
        return compare(program, popmeter, pairs)


def thread_memory(popmeter: list[str], runs: int) -> list[bool]:
    """Measure how much more memory popmeter adds to a large team of OpenMP threads than to a small one."""
    met = []
    for runtime, compiler in ("libomp", "clang"), ("libgomp", "gcc"):
        with tempfile.TemporaryDirectory() as directory:
            build_kernel(Suite("many_threads.c", 1, ["-fopenmp"], {"OMPI_CC": compiler}), directory)
            commands = (["env", f"OMP_NUM_THREADS={threads}", "./kernel"] for threads in (FEW_THREADS, MANY_THREADS))
            few, many = (
                added_megabytes(Program("", 1, command, "", directory), popmeter, runs) for command in commands
            )
        usual, peak = (1000 * (many[part] - few[part]) / (MANY_THREADS - FEW_THREADS) for part in (0, 1))
        text = f"\nEach thread on {runtime}: {usual:+.0f} kB, and {peak:+.0f} at the peak; target {THREAD_KILOBYTES}"
        met.append(line(text, is_met=max(usual, peak) <= THREAD_KILOBYTES))
    return met


def path_memory(popmeter: list[str], runs: int) -> list[bool]:
    """Measure the peak memory of a rank whose call tree fills all that its setting allows."""
    met = []
    with tempfile.TemporaryDirectory() as directory:
        build_kernel(Suite("many_paths.c", 2), directory)
        for setting in 1, 4, 16:
            limited = [*popmeter, "--path-memory", f"{setting}MiB"]
            _, peak = added_megabytes(Program("", 2, ["./kernel"], "", directory), limited, runs)
            target = MEGABYTES + setting * 2**20 / 1e6
            text = f"A full call tree of {setting} MiB: {peak:+.0f} MB at the peak; target {target:.0f}"
            met.append(line(text, is_met=peak <= target))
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
    limit = 1e3 * BYSTANDER_CALLS * bare_call_seconds()
    return [line(f"\n/bin/true: {base:.2f} ms {added:+.2f}; target {limit:.2f}", is_met=added <= limit)]
