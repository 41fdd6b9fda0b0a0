"""Measure the time that the replay takes, and the time and memory of a report."""

import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

from .calls import KERNELS, bare_call_seconds
from .common import cost, launcher, line

# The limit on the replay's time for each call of a rank, in bare calls, by the number of ranks.
REPLAY_CALLS = {1: 8, 2: 40}
RING_STEPS = 1_000_000
# The numbers of messages that are pending at once, and the factor by which the time for each may grow with that. It
# does grow, since the larger number no longer fits into the processor's caches.
PENDING_MESSAGES, PENDING_GROWTH = (20_000, 200_000), 1.5
# The size of the generated profile, and the limits on a report of it, in bare calls and in memory.
REPORT_LOCATIONS, REPORT_CALL_PATHS = 10_000, 2_000
REPORT_CALLS, REPORT_MEGABYTES = 40_000_000, 300


def replay_seconds(popmeter: list[str], mpi: str, ranks: int, arguments: list[str], runs: int) -> tuple[float, int]:
    """Return the fewest seconds that an exact replay of ring.c has taken, and the number of calls of each rank."""
    start = launcher(ranks) if mpi == "openmpi" else [f"mpiexec.{mpi}", "-n", str(ranks), "-bind-to", "core"]
    command = [*start, *popmeter, "--memory", "1G", "--replay-time", "10min", "./ring", *arguments]
    with tempfile.TemporaryDirectory() as directory:
        subprocess.check_call([f"mpicc.{mpi}", "-O2", "-g", str(KERNELS / "ring.c"), "-o", "ring"], cwd=directory)
        for _ in range(runs):
            cost(command, directory)
        replays = [json.loads(path.read_text())["replay"] for path in Path(directory).glob("popmeter*/summary.json")]
    if len(replays) != runs or any(replay is None or replay["sampled"] for replay in replays):
        message = f"{' '.join(command)} gave no exact replay, so it was not timed. Run it to see why."
        raise RuntimeError(message)
    return min(replay["seconds"] for replay in replays), replays[0]["events"] // ranks


def ring(popmeter: list[str], runs: int) -> list[bool]:
    """Print what an exact replay takes on real ranks, and how that grows with the number of pending messages."""
    limits = {ranks: 1e6 * calls * bare_call_seconds() for ranks, calls in REPLAY_CALLS.items()}
    print(f"\n{'Replay of a ring':<24}{'s':>10}{'us/call':>10}{'limit':>10}")
    met = []
    for mpi in "openmpi", "mpich":
        for ranks, limit in limits.items():
            seconds, calls = replay_seconds(popmeter, mpi, ranks, ["steps", str(RING_STEPS)], runs)
            micros = 1e6 * seconds / calls
            text = f"{f'{mpi}, -n {ranks}':<24}{seconds:>10.2f}{micros:>10.2f}{limit:>10.2f}"
            met.append(line(text, is_met=micros <= limit))
    # This runs on one rank, since Open MPI itself takes quadratic time for so many messages between two.
    few, many = PENDING_MESSAGES
    short, long = (replay_seconds(popmeter, "openmpi", 1, ["pending", str(count)], runs)[0] for count in (few, many))
    limit = PENDING_GROWTH * many / few
    text = f"{short:.3f} s with {few:,} pending messages, and {long:.3f} s with {many:,}"
    return [*met, line(f"{text}: {long / short:.1f} times as long; limit {limit:.0f}", is_met=long / short <= limit)]


def report(release: Path, runs: int) -> list[bool]:
    """Print what a report takes on a generated profile, and on one with a tenth of its locations."""
    most_seconds = REPORT_CALLS * bare_call_seconds()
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
        line(f"{seconds[1]:.2f} s; limit {most_seconds:.2f}", is_met=seconds[1] < most_seconds),
        line(f"{memory[1]:.0f} MB; limit {REPORT_MEGABYTES}", is_met=memory[1] < REPORT_MEGABYTES),
        line(f"{growth:.1f} times as long with {limit} times the locations; limit {limit}", is_met=growth <= limit),
    ]
