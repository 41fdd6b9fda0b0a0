"""Watch the ranks of a job from outside: the share of their time that popmeter takes, and the memory of their own."""

import re
import statistics
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

SAMPLES_PER_SECOND = 5000


@dataclass(frozen=True)
class Shares:
    """The shares of perf's samples that are in a tool's library and in the kernel, and the number of all samples."""

    library: float
    kernel: float
    samples: int


def sampled_shares(command: list[str], program: str, library: str, directory: str, runs: int) -> Shares:
    """Sample the processes named `program` with perf. Only the middle third of a run counts, which is in its loop."""
    files = []
    for _ in range(runs):
        record = ["perf", "record", "--event", "cpu-clock", "--freq", str(SAMPLES_PER_SECOND), "--no-buildid"]
        record += ["--output", "perf.data"]
        subprocess.run([*record, *command], cwd=directory, capture_output=True, check=True)
        script = ["perf", "script", "--input", "perf.data", "--comms", program, "--fields", "ip,dso"]
        samples = subprocess.check_output(script, cwd=directory, text=True).splitlines()
        files += samples[len(samples) // 3 : 2 * len(samples) // 3]
    tool, kernel = (sum(name in file for file in files) for name in (library, "[kernel"))
    if kernel == 0:
        message = "perf has no samples of the kernel, so its share is unknown. Set kernel.perf_event_paranoid to 1."
        raise RuntimeError(message)
    return Shares(tool / len(files), kernel / len(files), len(files))


def private_megabytes(command: list[str], directory: str) -> tuple[float, float]:
    """Return the median and the peak of a rank's resident anonymous memory, for the rank that has most.

    That leaves out the pages of files, which all ranks on a node share. It is read about once a millisecond.
    """
    readings: dict[str, list[int]] = {}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, cwd=directory) as launcher:
        while launcher.poll() is None:
            # A rank may end at any moment.
            with suppress(FileNotFoundError, ProcessLookupError):
                for rank in Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split():
                    found = re.findall(r"RssAnon:\s+(\d+)", Path(f"/proc/{rank}/status").read_text())
                    readings.setdefault(rank, []).extend(map(int, found))
            time.sleep(0.001)
    if launcher.returncode:
        raise subprocess.CalledProcessError(launcher.returncode, command)
    ranks = [kibibytes for kibibytes in readings.values() if kibibytes]
    return max(statistics.median(kibibytes) for kibibytes in ranks) * 1024 / 1e6, max(map(max, ranks)) * 1024 / 1e6
