"""Read the result of marked.py in `out` with popmeter's Python module, and print the barriers in each focus."""

import popmeter

for options in ["--focus", "größe"], ["--focus", "decorated"], ["--focus", "failing"], [], ["--whole"]:
    functions = popmeter.report("out", *options)["mpi_functions"]
    print(*(int(function["calls"]) for function in functions if function["name"] == "MPI_Barrier"))
try:
    popmeter.report("--missing")
except popmeter.ReportError as error:
    print("refused" if "--missing" in str(error) else error)
