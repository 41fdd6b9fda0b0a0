"""Runs parallel regions in a pool of worker processes, which the pool ends with SIGTERM.

The arguments are the pool's start method, and the path of a library whose function ``compute`` has a parallel region.
"""

import ctypes
import multiprocessing
import multiprocessing.synchronize
import sys
import time


def work(library: str, done: multiprocessing.synchronize.Barrier) -> None:
    """Runs a region, and then waits to be ended."""
    ctypes.CDLL(library).compute()
    done.wait()
    time.sleep(60)


def main() -> None:
    """Starts two workers, and leaves the pool once both have run their region."""
    context = multiprocessing.get_context(sys.argv[1])
    done = context.Barrier(3)
    with context.Pool(2, initializer=work, initargs=(sys.argv[2], done)):
        done.wait()
    print("done")


if __name__ == "__main__":
    main()
