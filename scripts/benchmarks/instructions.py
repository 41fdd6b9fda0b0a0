"""Counts the instructions that popmeter executes in each MPI call. Unlike a time, this does not depend on the load."""

import os
import subprocess
import tempfile
from pathlib import Path

from .calls import KERNELS, build_floor
from .common import line

# The kernel is run with both numbers of steps, so that the cost of the first calls cancels in the difference.
FEW_STEPS, MANY_STEPS = 50, 550
# For each step that it is given, the kernel makes 20 warm exchanges of 3 calls.
WARM_CALLS_PER_STEP = 20 * 3
TARGET = 220


def executed_in(library: Path, profile: Path) -> int:
    """Sum the instructions of the library's own code in a profile that callgrind has written without compression."""
    total, is_in_library = 0, False
    lines = iter(profile.read_text().splitlines())
    for text in lines:
        if text.startswith("ob="):
            is_in_library = text == f"ob={library}"
        elif text.startswith("calls="):
            # The next line has the inclusive cost of the function that is called.
            next(lines)
        elif is_in_library and text[:1].isdigit():
            total += int(text.split()[1])
    return total


def count_per_call(library: Path) -> float:
    """Return the library's count for the warm loop of cold_calls.c on one rank of MPICH, with sampling off."""
    environment = os.environ | {"LD_PRELOAD": str(library), "POPMETER_SAMPLE": "off"}
    callgrind = ["valgrind", "--tool=callgrind", "--compress-strings=no", "--compress-pos=no"]
    # The first call of this function is the warm loop, and its profile gets the suffix ".1".
    callgrind += ["--toggle-collect=median_call", "--dump-after=median_call"]
    counts = []
    with tempfile.TemporaryDirectory() as directory:
        build = ["mpicc.mpich", "-O2", "-g", "-fno-inline", str(KERNELS / "cold_calls.c"), "-o", "kernel"]
        subprocess.check_call(build, cwd=directory)
        for steps in FEW_STEPS, MANY_STEPS:
            command = [*callgrind, f"--callgrind-out-file={steps}", "./kernel", str(steps)]
            subprocess.run(command, env=environment, cwd=directory, capture_output=True, check=True)
            counts.append(executed_in(library, Path(directory) / f"{steps}.1"))
    calls = (MANY_STEPS - FEW_STEPS) * WARM_CALLS_PER_STEP
    return (counts[1] - counts[0]) / calls


def per_call(library: Path) -> list[bool]:
    """Print popmeter's count, and that of the tool that only reads the clock."""
    count = count_per_call(library)
    is_met = line(f"\n{count:.1f} instructions of popmeter in each MPI call; target {TARGET}", is_met=count <= TARGET)
    with tempfile.TemporaryDirectory() as directory:
        floor = build_floor(Path(directory).resolve(), "mpicc.mpich")
        print(f"  a tool that only reads the clock executes {count_per_call(floor.library):.1f}")
    return [is_met]
