"""Alternates between products of matrices, which OpenBLAS threads, and serial code.

It prints the Parallel Efficiency that its own timers imply for two threads.
"""

import time

import numpy
from mpi4py import MPI


def multiply(matrix: numpy.ndarray) -> None:
    """Keeps both threads busy."""
    matrix @ matrix


def order(matrix: numpy.ndarray) -> None:
    """Keeps one thread busy."""
    numpy.sort(matrix.ravel())


def other_threads_time() -> float:
    """Returns the CPU time of all threads but this one."""
    return time.process_time() - time.thread_time()


# A thread computes only while it has a core, which a hypervisor may take from it. So work is counted in CPU time.
start, own_before, helped = time.monotonic(), time.thread_time(), 0.0
values = numpy.random.rand(1500, 1500)
for _ in range(6):
    before = other_threads_time()
    multiply(values)
    helped += other_threads_time() - before
    order(values)
    MPI.COMM_WORLD.Barrier()
print((time.thread_time() - own_before + helped) / 2 / (time.monotonic() - start))
