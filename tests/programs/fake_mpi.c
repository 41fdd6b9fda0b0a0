/* An MPI with an ABI of its own, and a program for it. It prints the arguments that arrive.
 * With -DSERIAL it has no profiling interface, like the stand-ins that serial builds of solvers bring. */
#include "support.h"

int MPI_Init(int *argc, char ***argv) { return argc || argv; }
int MPI_Finalize(void) { return 0; }
#ifndef SERIAL
int PMPI_Comm_rank(void) { return 0; }
#endif

int PMPI_Get_library_version(char *text, int *length) {
    const char name[] = "Fake MPI";
    for (*length = 0; *length < (int)sizeof name; ++*length) text[*length] = name[*length];
    return 0;
}

int MPI_Rget_accumulate(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k, long l, long m) {
    printf("%ld %ld %ld %ld %ld %ld %ld %ld %ld %ld %ld %ld %ld\n", a, b, c, d, e, f, g, h, i, j, k, l, m);
    return 42;
}

void whole_run(void) {
    REQUIRE(MPI_Init(NULL, NULL) == 0);
    REQUIRE(MPI_Rget_accumulate(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 1L << 40) == 42);
    REQUIRE(MPI_Finalize() == 0);
}
