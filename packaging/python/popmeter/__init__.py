"""Mark regions of a Python program for popmeter, and read the result of a run.

The marks take effect under `popmeter run`. In any other run they do nothing.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import shutil
import subprocess
import sysconfig
from typing import Any

__all__ = ["ReportError", "region", "report", "start", "stop"]

# The symbols of the process, which include those of libpopmeter.so if that is preloaded. PyDLL keeps the global
# interpreter lock during a call, so that a mark never hands over to another thread.
_process = ctypes.PyDLL(None)


def _function(name: str, *parameters: Any) -> Any:
    """Return a function of popmeter.h, or one that does nothing if popmeter is not loaded."""
    function = getattr(_process, name, None)
    if function is None:
        return lambda *_: None
    function.argtypes, function.restype = parameters, None
    return function


_begin = _function("popmeter_region_begin_sized", ctypes.c_char_p, ctypes.c_size_t)
_end = _function("popmeter_region_end_sized", ctypes.c_char_p, ctypes.c_size_t)
_stop = _function("popmeter_stop")
_start = _function("popmeter_start")


class region(contextlib.ContextDecorator):
    """A named phase of the calling thread. Use it in a `with` statement, or as a function's decorator.

    Regions must nest, so one must not stay open across a `yield` or an `await`.
    """

    def __init__(self, name: str) -> None:
        self._name = name.encode(errors="backslashreplace")

    def __enter__(self) -> None:
        _begin(self._name, len(self._name))

    def __exit__(self, *exception: object) -> None:
        _end(self._name, len(self._name))


def stop() -> None:
    """Leave all that follows out of the reports, until `start` is called."""
    _stop()


def start() -> None:
    """End the phase that `stop` has begun."""
    _start()


class ReportError(Exception):
    """There is no report. The message says why."""


def report(path: str | os.PathLike[str], *options: str) -> dict[str, Any]:
    """Return what `popmeter report --json` prints for an output directory or a profile.

    `options` are further words for that command, as in `report("out", "--focus", "solve")`.
    """
    # pip has put the command beside the interpreter, which need not be in PATH.
    command = shutil.which("popmeter", path=os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]))
    if command is None:
        raise ReportError("the command popmeter was not found, so no profile can be read. Add its directory to PATH.")
    words = [command, "report", "--json", *options, "--", os.fspath(path)]
    result = subprocess.run(words, capture_output=True, encoding="utf-8", errors="backslashreplace", check=False)
    if result.returncode != 0:
        raise ReportError(result.stderr.strip())
    figures: dict[str, Any] = json.loads(result.stdout)
    return figures
