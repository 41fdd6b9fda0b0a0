"""Scenarios whose call paths are known, for any version of Python. The first argument names one.

MPICH is called through ctypes, so no package is needed.
"""

from __future__ import annotations

import ctypes
import sys
import threading
import time
from collections.abc import Callable, Iterator

ctypes.CDLL("libmpich.so.12", ctypes.RTLD_GLOBAL)
# Calls through the first release the GIL, and calls through the second hold it.
C, C_WITH_GIL = ctypes.CDLL(None), ctypes.PyDLL(None)
SELF, THREAD_MULTIPLE = 0x44000001, 3


def shared() -> None:
    C.MPI_Barrier(SELF)


def first() -> None:
    shared()


def second() -> None:
    shared()


class Solver:
    def __init__(self) -> None:
        shared()

    def step(self) -> None:
        def größe() -> None:
            C_WITH_GIL.MPI_Barrier(SELF)  # The call that holds the GIL.

        größe()


def callers() -> None:
    """From Python 3.11, all of these have the same native stack."""
    for turn in range(300):
        (first if turn % 3 else second)()
        Solver().step()


def descend(depth: int) -> None:
    if depth:
        descend(depth - 1)
    else:
        shared()


def recursion() -> None:
    descend(2)
    descend(300)


def produce() -> Iterator[int]:
    while True:
        shared()
        yield 1


def one_consumer(source: Iterator[int]) -> None:
    next(source)


def other_consumer(source: Iterator[int]) -> None:
    for _ in source:
        break


def generators() -> None:
    source = produce()
    for _ in range(5):
        one_consumer(source)
        other_consumer(source)
        other_consumer(produce())


def fail() -> None:
    try:
        raise ValueError
    finally:
        shared()


def exceptions() -> None:
    for _ in range(4):
        try:
            fail()
        except ValueError:
            shared()


def threads() -> None:
    for function in (first, second):
        thread = threading.Thread(target=function)
        thread.start()
        thread.join()


def compiled(number: int, body: str) -> Callable[[], None]:
    """Returns a new function, which is freed with its last reference."""
    names: dict[str, Callable[[], None]] = {}
    exec(f"def made_{number}():\n    {body}", globals(), names)
    return names.popitem()[1]


def replaced() -> None:
    """Each function is likely to get the memory of the one before it."""
    for number in range(10, 60):
        compiled(number, "shared()")()


def compare(_left: int, _right: int) -> int:
    shared()
    return 0


def callback() -> None:
    comparison = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare)
    C.bsearch(None, (ctypes.c_int * 1)(), ctypes.c_size_t(1), ctypes.c_size_t(4), comparison)


def imports() -> None:
    with open("imported.py", "w") as module:
        module.write("import __main__\n__main__.shared()\n")
    sys.path.insert(0, ".")
    __import__("imported")


def burn(seconds: float) -> None:
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(2000):
            pass


def heavy() -> None:
    burn(0.15)


def light() -> None:
    burn(0.05)


def rest() -> None:
    time.sleep(0.03)


def shares() -> None:
    for _ in range(10):
        heavy()
        light()
        rest()
        shared()


def count(depth: int) -> Iterator[int]:
    if depth:
        yield from count(depth - 1)
    yield sum(map(lambda value: value, [depth]))


def stress() -> None:
    """Builds and frees frames and code objects, until the given number of samples has interrupted that."""
    signal_soon, turn = ctypes.CDLL("./dense_signals.so").signal_soon, 0
    while signal_soon() <= int(sys.argv[2]):
        turn += 1
        compiled(turn % 20, "sorted(count(4), key=lambda value: -value)")()
        for _ in range(20):
            signal_soon()
            try:
                next(iter(lambda: list(count(2))[9], None))
            except IndexError:
                continue


def daemon() -> None:
    """Leaves a thread that writes to a file while the interpreter shuts down."""

    def write() -> None:
        with open("written", "wb", buffering=0) as file:
            while True:
                file.write(b"x")

    threading.Thread(target=write, daemon=True).start()
    time.sleep(0.1)
    C_WITH_GIL.Py_AtExit(C.MPI_Finalize)
    sys.exit()


C.MPI_Init_thread(None, None, THREAD_MULTIPLE, ctypes.byref(ctypes.c_int()))
globals()[sys.argv[1]]()
C.MPI_Finalize()
