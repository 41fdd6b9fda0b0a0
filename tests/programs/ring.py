"""A few messages through mpi4py, which loads MPI with dlopen."""

import array
import ctypes

from mpi4py import MPI


def mark(function: str, name: str) -> None:
    """As in the manual."""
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
