# Left out: the MPI checker knows only some kinds of request, and the others flag what the tests do on purpose.
Checks: >
  clang-diagnostic-*, clang-analyzer-*, bugprone-*,
  -clang-analyzer-optin.mpi.MPI-Checker, -bugprone-easily-swappable-parameters, -bugprone-exception-escape,
  -bugprone-reserved-identifier
WarningsAsErrors: "*"
HeaderFilterRegex: "tests/programs/|include/popmeter"
