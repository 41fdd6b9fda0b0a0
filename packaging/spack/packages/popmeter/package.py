"""The recipe for Spack. It builds the clone that it lies in."""

# Spack gives a recipe its names through this import, and it is not installed where the linters run.
# ruff: noqa: F403, F405
# mypy: disable-error-code="name-defined,misc"
from pathlib import Path

from spack.package import *


class Popmeter(Package):
    """Reports the POP efficiencies and the wait states of an unmodified MPI, OpenMP or GPU program."""

    # A site that copies this recipe into a repository of its own puts the address of popmeter's repository here.
    git = Path(__file__).resolve().parents[4].as_uri()
    license("MIT OR Apache-2.0")  # type: ignore[call-arg]  # mypy takes this for Python's built-in of the same name.

    version("main", branch="main")

    # One build serves all MPI libraries, so none is a dependency. The C compiler only links.
    depends_on("c", type="build")
    depends_on("rust@1.94:", type="build")
    requires("platform=linux")

    sanity_check_is_file = ["bin/popmeter", "lib/libpopmeter.so", "include/popmeter.h"]

    def install(self, _spec: object, prefix: str) -> None:
        """Build with cargo, which downloads the crates, and install the whole tree."""
        Executable("scripts/install")(prefix)
