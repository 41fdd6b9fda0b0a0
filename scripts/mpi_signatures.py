"""Print the C signatures of the MPI standard, from the MPI Forum's machine-readable API.

Usage: python scripts/mpi_signatures.py > interposer/api/signatures.txt
"""

from collections.abc import Iterator
from typing import Any

import pympistandard

HEADER = """\
# The C procedures of MPI 5, without their MPI_ prefix: name(type parameter, ...).
# Written by scripts/mpi_signatures.py from the MPI Forum's pympistandard package."""


def parameter(declared: Any) -> str:
    """Format one parameter as "type name", with arrays written as pointers."""
    if declared.kind.name == "VARARGS":
        return "... rest"
    stars = "*" * (str(declared).count("*") + str(declared).count("["))
    return f"{declared.base_type.removeprefix('MPI_')}{stars} {declared.name}"


def signatures() -> Iterator[str]:
    """Yield the signature of every procedure, followed by its large-count form if it has one."""
    pympistandard.use_api_version(1)
    for procedure in pympistandard.all_iso_c_procedures():
        forms = [procedure.express.iso_c]
        if procedure.has_embiggenment():
            forms.append(procedure.express.embiggen.iso_c)
        for form in forms:
            yield f"{form.name.removeprefix('MPI_')}({', '.join(map(parameter, form.parameters))})"


if __name__ == "__main__":
    print(HEADER, *signatures(), sep="\n")
