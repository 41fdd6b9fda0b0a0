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


start, threaded = time.monotonic(), 0.0
values = numpy.random.rand(1500, 1500)
for _ in range(6):
    before = time.monotonic()
    multiply(values)
    threaded += time.monotonic() - before
    order(values)
    MPI.COMM_WORLD.Barrier()
print(0.5 + 0.5 * threaded / (time.monotonic() - start))
