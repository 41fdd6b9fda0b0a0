"""What all benchmarks share: launching and timing a run, the other tools to compare with, and printing a verdict."""

import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

# The variables that another tool needs in order to measure MPI, and MPI with OpenMP, by the tool's name.
PEER_SETTINGS = {"talp": ["DLB_ARGS=--talp"]}
PEER_OPENMP_SETTINGS = {"talp": ["DLB_ARGS=--talp --talp-openmp --ompt"]}


@dataclass(frozen=True)
class Peer:
    """Another measurement tool, which is preloaded for comparison."""

    name: str
    library: Path

    def prefix(self, *, has_openmp: bool) -> list[str]:
        """Return the words to put between the launcher and the program."""
        settings = (PEER_OPENMP_SETTINGS if has_openmp else PEER_SETTINGS).get(self.name.lower(), [])
        return ["env", f"LD_PRELOAD={self.library}", f"OMP_TOOL_LIBRARIES={self.library}", *settings]


def launcher(ranks: int) -> list[str]:
    """Return the launcher command. It binds each rank to a core, but a single rank keeps all cores for its threads."""
    return ["mpiexec.openmpi", "-n", str(ranks), "--bind-to", "core" if ranks > 1 else "none"]


def line(text: str, *, is_met: bool) -> bool:
    """Print a line, marked if its target is missed, and return `is_met`."""
    print(text + ("" if is_met else "  MISSED"))
    return is_met


def cost(command: list[str], directory: str | None = None) -> tuple[float, float]:
    """Run a command, and return its seconds and the peak resident memory of its largest process in MB."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, cwd=directory) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6
