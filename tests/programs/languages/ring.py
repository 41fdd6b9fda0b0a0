"""Exchange a few messages between two ranks through mpi4py.

It shows that popmeter finds an MPI library that is loaded with dlopen, and that Python code can mark a region.
"""

import array
import ctypes

from mpi4py import MPI


def mark(function: str, name: str) -> None:
    """Call a function of popmeter.h with the name of a region, or do nothing if popmeter is not loaded."""
    if call := getattr(ctypes.CDLL(None), function, None):
        call(name.encode())


def main() -> None:
    """Exchange three doubles five times, then sum the ranks."""
    world = MPI.COMM_WORLD
    outgoing, incoming = array.array("d", [world.rank] * 3), array.array("d", [0] * 9)
    for _ in range(5):
        MPI.Request.Waitall([world.Irecv(incoming, 1 - world.rank), world.Isend(outgoing, 1 - world.rank)])
    mark("popmeter_region_begin", "summing")
    world.Allreduce(MPI.IN_PLACE, outgoing)
    mark("popmeter_region_end", "summing")
    if world.rank == 0:
        print(list(incoming[:4]), list(outgoing))


main()
