"""Predict the effect of a change from one run, then really make the change, and compare."""

import json
import os
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .applications import MELT
from .common import line

MEDIAN_ERROR = 0.05
# No error may be larger than this, unless the prediction has a warning.
LARGEST_ERROR = 0.15
PREDICTION_SECONDS = 2.0


@dataclass(frozen=True)
class Pair:
    """A run, the options of `popmeter whatif` for a change, and the run with that change. Each is a list of words."""

    title: str
    before: list[str]
    change: list[str]
    after: list[str]


def planted(title: str, scenario: str, change: str, program: str = "./spinning") -> Pair:
    return Pair(title, [program, scenario], change.split(), [program, scenario, "changed"])


def on_network(title: str, words: list[str], change: str, variable: str) -> Pair:
    """Both runs have the PMPI layer, which adds nothing without its variables."""
    preload = ["env", "LD_PRELOAD=./slow_network.so"]
    return Pair(title, [*preload, "--", *words], change.split(), [*preload, variable, "--", *words])


def pairs() -> list[Pair]:
    melt = ["lmp", "-in", "in.melt", "-screen", "none", "-log", "none"]
    found = [
        planted("The busier rank's function is halved", "faster_on_path", "--faster solve=50%"),
        planted("The other rank's is, which gains nothing", "faster_off_path", "--faster assemble=50%"),
        planted("An imbalance is evened out", "imbalance", "--balance solve"),
        planted("One of two opposite ones is, which loses", "opposite_imbalances", "--balance solve"),
        planted("A barrier is removed", "needless_barrier", "--remove MPI_Barrier"),
        planted("A serial phase is shared out", "serial_phase", "--balance assemble"),
        planted("One rank's work in each tenth step is cut", "periodic_work", "--faster assemble=75%"),
        planted("A pipeline's slower stage is halved", "pipeline", "--faster solve=50%"),
        planted("Hybrid: threads are balanced", "hybrid_threads", "--balance-threads solve", "./sleeping"),
        planted("Hybrid: serial code is halved", "hybrid_serial", "--faster assemble=50%", "./sleeping"),
        planted("Output is halved", "output", "--faster-io 50%"),
        planted("An imbalance, from a trace of windows", "dense", "--balance solve"),
        on_network(
            "Small messages, 20 us more", ["./spinning", "small_messages"], "--latency +20us", "ADDED_LATENCY=20e-6"
        ),
        on_network("Large messages at 1 GB/s", ["./spinning", "large_messages"], "--bandwidth 1GB/s", "BANDWIDTH=1e9"),
        Pair(
            "halo.c with equal strips", ["./halo"], ["--balance", "diffuse", "--balance", "total_heat"], ["./even_halo"]
        ),
        on_network("halo.c, 200 us more", ["./halo"], "--latency +200us", "ADDED_LATENCY=200e-6"),
        on_network("LAMMPS, 10 us more", melt, "--latency +10us", "ADDED_LATENCY=10e-6"),
        on_network("LAMMPS, 50 us more", melt, "--latency +50us", "ADDED_LATENCY=50e-6"),
    ]
    if minife := os.environ.get("MINIFE"):
        words = [minife, "nx=100", "ny=100", "nz=100"]
        found.append(Pair("miniFE without its imbalance", [*words, "load_imbalance=40"], ["--balance", "main"], words))
    else:
        print("SKIPPED: miniFE: set MINIFE to the path of its executable, built with Open MPI")
    return found


def build(directory: Path) -> None:
    halo = Path("examples/halo.c").read_text()
    (directory / "even_halo.c").write_text(halo.replace("BASE_ROWS * (2 * rank + 1)", "BASE_ROWS * size"))
    # A smaller box than the example's has less computation between its messages.
    melt = re.sub(r"(?m)^run.*", "run 5000", Path(MELT).read_text().replace("0 10 0 10 0 10", "0 6 0 6 0 6"))
    (directory / "in.melt").write_text(melt)
    changes = "tests/programs/analysis/changes.c"
    for output, words in {
        "spinning": [changes, "-fopenmp", "-DSPIN"],
        "sleeping": [changes, "-fopenmp"],
        "slow_network.so": ["scripts/kernels/slow_network.c", "-shared", "-fPIC"],
        "halo": ["examples/halo.c"],
        "even_halo": [str(directory / "even_halo.c")],
    }.items():
        subprocess.run(["mpicc.openmpi", "-O2", "-g", "-o", directory / output, *words], check=True)


def measure(popmeter: str, words: list[str], directory: Path) -> float:
    """Run on two ranks, leave the result in `out`, and return its runtime. popmeter goes in place of a word `--`."""
    shutil.rmtree(directory / "out", ignore_errors=True)
    split = words.index("--") if "--" in words else 0
    run = [*words[:split], popmeter, "run", "--summary=off", "--output=out", *words[split:]]
    environment = {**os.environ, "OMP_WAIT_POLICY": "passive"}
    launch = ["mpiexec.openmpi", "-n", "2", "--bind-to", "core", *run]
    subprocess.run(launch, cwd=directory, env=environment, check=True, capture_output=True)
    return float(json.loads((directory / "out/summary.json").read_text())["runtime"])


def predict(popmeter: str, change: list[str], directory: Path) -> tuple[dict[str, Any], float]:
    """Return the prediction for the result in `out`, and the seconds that it took."""
    start = time.perf_counter()
    output = subprocess.run(
        [popmeter, "whatif", "--json", *change, "out"], cwd=directory, check=True, stdout=subprocess.PIPE
    )
    return json.loads(output.stdout), time.perf_counter() - start


def accuracy(popmeter: str, runs: int) -> list[bool]:
    """Each figure is the median of so many runs, in which the two of a pair take turns."""
    print("\nPredictions on 2 ranks: seconds before, predicted with its error, and after the real change")
    errors, met, longest = [], [], 0.0
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        build(directory)
        for pair in pairs():
            predictions, real = [], []
            for _ in range(runs):
                measure(popmeter, pair.before, directory)
                prediction, seconds = predict(popmeter, pair.change, directory)
                predictions.append(prediction)
                longest = max(longest, seconds)
                real.append(measure(popmeter, pair.after, directory))
            before, predicted, stated = (
                statistics.median(each[key] for each in predictions) for key in ["measured", "predicted", "error"]
            )
            after, is_warned = statistics.median(real), all(each["warnings"] for each in predictions)
            errors.append(predicted / after - 1)
            text = f"  {pair.title:42} {before:5.2f} {predicted:5.2f} +- {stated:4.2f} {after:5.2f} {errors[-1]:+6.1%}"
            met.append(line(text + " with a warning" * is_warned, is_met=is_warned or abs(errors[-1]) <= LARGEST_ERROR))
    median = statistics.median(map(abs, errors))
    return [
        *met,
        line(f"  median error {median:.1%}; target {MEDIAN_ERROR:.0%}", is_met=median <= MEDIAN_ERROR),
        line(
            f"  longest prediction {longest:.2f} s; target {PREDICTION_SECONDS}", is_met=longest <= PREDICTION_SECONDS
        ),
    ]
