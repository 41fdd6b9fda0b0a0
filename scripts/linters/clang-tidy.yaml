# Four checks are off. The MPI checker knows only some kinds of request, and the other three flag what the test programs
# do on purpose.
Checks: >
  clang-diagnostic-*, clang-analyzer-*, bugprone-*,
  -clang-analyzer-optin.mpi.MPI-Checker, -bugprone-easily-swappable-parameters, -bugprone-exception-escape,
  -bugprone-reserved-identifier
WarningsAsErrors: "*"
HeaderFilterRegex: "tests/programs/|include/popmeter"
