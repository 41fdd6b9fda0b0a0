"""The checks of scripts/test-gpu. It takes the popmeter command, the two test programs, and a directory for results."""

import importlib.util
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

EFFICIENCY_TOLERANCE = 0.03
KERNEL_TOLERANCE = 0.02
LAUNCH_COST_AIM = 3e-6

popmeter, planted, script, scratch = sys.argv[1:]
failures: list[str] = []


@dataclass
class Run:
    """What a program has printed bare and under popmeter, and the report on its focus."""

    bare: dict[str, float]
    measured: dict[str, float]
    report: dict[str, Any]

    def kernels(self) -> list[dict[str, Any]]:
        return list((self.report["gpu"] or {}).get("kernels", []))


def expect(what: str, *, holds: bool, found: object) -> None:
    print(f"  {'ok    ' if holds else 'FAILED'} {what}: {found}")
    if not holds:
        failures.append(what)


def json_of(*command: str) -> dict[str, Any]:
    return dict(json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout))


def run(*command: str, focus: str | None) -> Run:
    print(f"{command[-1]}:")
    output = str(Path(scratch, command[-1]))
    bare = json_of(*command)
    measured = json_of(popmeter, "run", "--summary=off", "--output", output, *command)
    expect("the result is the bare run's", holds=bare["result"] == measured["result"], found=measured["result"])
    report = json_of(popmeter, "report", "--json", output, *(["--focus", focus] if focus else []))
    if not (report["gpu"] or {}).get("parallel"):
        print("  The report's notes:", *report["notes"], sep="\n    ")
    return Run(bare, measured, report)


def expect_efficiency(found: Run, key: str, expected: float) -> None:
    value = (found.report["gpu"] or {}).get(key)
    is_near = value is not None and abs(value - expected) <= EFFICIENCY_TOLERANCE
    expect(f"{key} is {expected:.3f}", holds=is_near, found=value)


def expect_kernel_time(found: Run) -> None:
    time, by_events = sum(kernel["time"] for kernel in found.kernels()), found.measured["kernels"]
    is_near = abs(time - by_events) <= KERNEL_TOLERANCE * by_events
    expect(f"kernels take the {by_events:.4f} s between their events", holds=is_near, found=time)


def expect_finding(found: Run, pattern: str, function: str) -> None:
    findings = [finding for finding in found.report["findings"] if finding["pattern"] == pattern]
    paths = [place["path"] for finding in findings for place in finding["call_paths"]]
    expect(f"{pattern} is found in {function}", holds=bool(paths) and function in paths[0], found=paths)


def expect_calls(found: Run, launch: str, calls: int) -> None:
    launches = [(kernel["path"][-2:], kernel["calls"]) for kernel in found.kernels()]
    expect(f"{launch} has run {calls} kernels", holds=launches == [([launch, "spin"], calls)], found=launches)


def check_planted() -> None:
    found = run(planted, "idle_device", focus="idle_device")
    expect_kernel_time(found)
    expect_efficiency(found, "orchestration", 0.6)
    expect_finding(found, "idle_device", "prepare_input")
    expect_calls(found, "cudaLaunchKernel", 5)
    for scenario in ["two_streams", "copies_overlapped", "graph"]:
        found = run(planted, scenario, focus=scenario)
        expect_kernel_time(found)
        expect_efficiency(found, "parallel", 1)
    expect_calls(found, "cudaGraphLaunch", 20)
    found = run(planted, "copies_in_turn", focus="copies_in_turn")
    kernels, copies = found.measured["kernels"], found.measured["copies"]
    expect_efficiency(found, "communication", kernels / (kernels + copies))
    expect_finding(found, "device_transfers", "cudaMemcpyAsync")
    found = run(planted, "short_kernels", focus="short_kernels")
    expect_calls(found, "cudaLaunchKernel", 200_000)
    expect_finding(found, "short_kernels", "short_kernels")
    bare, cost = found.bare["launch"], found.measured["launch"] - found.bare["launch"]
    print(f"  A launch takes {bare * 1e6:.2f} us, and {cost * 1e6:.2f} us more under popmeter.", end=" ")
    print(f"The aim is {LAUNCH_COST_AIM * 1e6:.0f} us.")


def check_python() -> None:
    packages = [name for name in ["cupy", "torch"] if importlib.util.find_spec(name)]
    expect("CuPy or PyTorch is installed", holds=bool(packages), found=packages)
    for package in packages:
        found = run(sys.executable, script, package, focus="multiply")
        expect_kernel_time(found)
        expect_efficiency(found, "parallel", 1)
    if "torch" in packages:
        found = run(sys.executable, script, "torch_profiler", focus=None)
        expect("PyTorch's profiler sees kernels", holds=found.measured["result"] > 0, found=found.measured["result"])
        times = [found.bare["kernels"], found.measured["kernels"]]
        expect("it gives them about the bare run's time", holds=max(times) < 2 * min(times), found=times)
        notes = [note for note in found.report["notes"] if "own profiler" in note]
        expect("the report says why it has no figures", holds=bool(notes), found=notes)


check_planted()
check_python()
sys.exit(f"{len(failures)} checks have failed." if failures else 0)
