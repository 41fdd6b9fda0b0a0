"""Multiplies matrices on a real GPU with the package that the argument names, and prints JSON as planted.cu does."""

import importlib
import json
import sys
from collections.abc import Callable

SIZE = 8192
STEPS = 20


def multiply(step: Callable[[], object], synchronise: Callable[[], object]) -> None:
    for _ in range(STEPS):
        step()
    synchronise()


def with_cupy() -> dict[str, float]:
    cupy = importlib.import_module("cupy")
    matrix = cupy.ones((SIZE, SIZE), dtype="float32")
    result = float((matrix @ matrix)[0, 0])
    start, end = cupy.cuda.Event(), cupy.cuda.Event()
    start.record()
    multiply(lambda: matrix @ matrix, lambda: (end.record(), end.synchronize()))
    return {"result": result, "kernels": cupy.cuda.get_elapsed_time(start, end) / 1e3}


def with_torch() -> dict[str, float]:
    torch = importlib.import_module("torch")
    matrix = torch.ones(SIZE, SIZE, device="cuda")
    result = float((matrix @ matrix)[0, 0])
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    multiply(lambda: matrix @ matrix, lambda: (end.record(), end.synchronize()))
    return {"result": result, "kernels": start.elapsed_time(end) / 1e3}


def with_torch_profiler() -> dict[str, float]:
    """The result is the number of kernels that PyTorch's own profiler has seen, which also gives their time."""
    torch = importlib.import_module("torch")
    matrix = torch.ones(SIZE, device="cuda")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        multiply(lambda: matrix + matrix, torch.cuda.synchronize)
    kernels = [event for event in profile.events() if event.device_type == torch.autograd.DeviceType.CUDA]
    return {"result": len(kernels), "kernels": sum(event.time_range.elapsed_us() for event in kernels) / 1e6}


print(json.dumps({"cupy": with_cupy, "torch": with_torch, "torch_profiler": with_torch_profiler}[sys.argv[1]]()))
