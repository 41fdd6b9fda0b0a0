"""Measure the time and memory that the replay and the report take."""

import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

from .calls import KERNELS
from .common import cost, launcher, line

# The limit on the time per event.
REPLAY_NANOSECONDS = 1000
# The factors by which the time per event and the memory may grow in a run with ten times the events.
REPLAY_TIME_GROWTH, REPLAY_MEMORY_GROWTH = 1.25, 1.05
# The size of the generated profile, and the limits on a report of it.
REPORT_LOCATIONS, REPORT_CALL_PATHS = 10_000, 2_000
REPORT_SECONDS, REPORT_MEGABYTES = 2, 300


def ring(popmeter: list[str], runs: int) -> list[bool]:
    """Print what the replay takes on two real ranks, with no limit on its time. It has no target."""
    ranks = 2
    with tempfile.TemporaryDirectory() as directory:
        subprocess.check_call(["mpicc.openmpi", "-O2", "-g", str(KERNELS / "ring.c"), "-o", "ring"], cwd=directory)
        command = [*launcher(ranks), *popmeter, "--replay-time", "1000s", "./ring"]
        megabytes = max(cost(command, directory)[1] for _ in range(runs))
        summaries = [json.loads(path.read_text()) for path in Path(directory).glob("popmeter*/summary.json")]
    loop = statistics.median(summary["runtime"] for summary in summaries)
    seconds = statistics.median(summary["replay"]["seconds"] for summary in summaries)
    micros = 1e6 * seconds / (summaries[0]["measurement"]["calls"] / ranks)
    print(f"\nReplay on real ranks: {seconds:.1f} s for a run of {loop:.1f} s", end="")
    print(f", {micros:.1f} us for each call of a rank, {megabytes:.0f} MB at the peak")
    return []


def replay(program: Path, runs: int) -> list[bool]:
    """Print the replay's time and memory for a short run and for one ten times as long."""
    outputs = [subprocess.check_output([program], text=True).splitlines() for _ in range(runs)]
    # Each pattern gives two lines of "name nanoseconds bytes": one for the short run, and one for the long run.
    rows = [[text.split() for text in repeats] for repeats in zip(*outputs, strict=True)]
    print(f"\n{'Replay, simulated':<24}{'ns/event':>12}{'10 x':>10}{'MB/rank':>10}{'10 x':>10}")
    met = []
    for pair in zip(rows[::2], rows[1::2], strict=True):
        nanos = [statistics.median(float(row[1]) for row in repeats) for repeats in pair]
        memory = [float(repeats[0][2]) / 1e6 for repeats in pair]
        is_flat = nanos[1] <= REPLAY_TIME_GROWTH * nanos[0] and memory[1] <= REPLAY_MEMORY_GROWTH * memory[0]
        text = f"{pair[0][0][0]:<24}{nanos[0]:>12.0f}{nanos[1]:>10.0f}{memory[0]:>10.2f}{memory[1]:>10.2f}"
        met.append(line(text, is_met=is_flat and nanos[1] <= REPLAY_NANOSECONDS))
    return met


def report(release: Path, runs: int) -> list[bool]:
    """Print what a report takes on a generated profile, and on one with a tenth of its locations."""
    sizes = REPORT_LOCATIONS // 10, REPORT_LOCATIONS
    with tempfile.TemporaryDirectory() as directory:
        files = [Path(directory) / f"{locations}.cubex" for locations in sizes]
        for locations, file in zip(sizes, files, strict=True):
            subprocess.check_call(
                [release / "examples" / "large_profile", str(locations), str(REPORT_CALL_PATHS), file]
            )
        # The kernel must not write the profiles to disk during the timed runs.
        os.sync()
        rounds = [[cost([str(release / "popmeter"), "report", str(file)]) for file in files] for _ in range(runs)]
        stored = [file.stat().st_size / 1e6 for file in files]
    print(f"\n{f'Report, {REPORT_CALL_PATHS:,} call paths':<26}{'file MB':>10}{'s':>10}{'peak MB':>10}")
    seconds = [statistics.median(taken for taken, _ in costs) for costs in zip(*rounds, strict=True)]
    memory = [max(peak for _, peak in costs) for costs in zip(*rounds, strict=True)]
    for locations, size, taken, peak in zip(sizes, stored, seconds, memory, strict=True):
        print(f"{f'{locations:,} locations':<26}{size:>10.0f}{taken:>10.3f}{peak:>10.0f}")
    growth, limit = seconds[1] / seconds[0], sizes[1] // sizes[0]
    return [
        line(f"{seconds[1]:.2f} s; limit {REPORT_SECONDS}", is_met=seconds[1] < REPORT_SECONDS),
        line(f"{memory[1]:.0f} MB; limit {REPORT_MEGABYTES}", is_met=memory[1] < REPORT_MEGABYTES),
        line(f"{growth:.1f} times as long with {limit} times the locations; limit {limit}", is_met=growth <= limit),
    ]
