"""Mark regions with the Python module of popmeter's wheel. Each region has another number of barriers."""

import contextlib

import popmeter
from mpi4py import MPI


def barriers(count: int) -> None:
    for _ in range(count):
        MPI.COMM_WORLD.Barrier()


@popmeter.region("decorated")
def twice() -> None:
    barriers(2)


with popmeter.region("größe"):
    barriers(1)
twice()
with contextlib.suppress(KeyError), popmeter.region("failing"):
    barriers(3)
    raise KeyError
popmeter.stop()
barriers(4)
popmeter.start()
barriers(5)
