/* A fake MPI library with an ABI of its own, and in `whole_run` a program that calls it. The library prints the
 * arguments that arrive, which shows that popmeter forwards the calls of an unknown ABI untouched.
 *
 * With -DSERIAL it has no profiling interface, like the stubs that serial builds of solvers bring. -DNAME gives its
 * name. -DABI and -DSTANDARD give the versions of the standard ABI and of MPI that it claims. */
#include "../common/support.h"

int MPI_Init(int *argc, char ***argv) { return argc || argv; }
int MPI_Finalize(void) { return 0; }
#ifndef SERIAL
int PMPI_Comm_rank(void) { return 0; }
#endif

#ifdef ABI
int PMPI_Abi_get_version(int *major, int *minor) { return *major = ABI, *minor = 0; }
int PMPI_Get_version(int *major, int *minor) { return *major = STANDARD, *minor = 0; }
#endif

#ifndef NAME
#define NAME "Fake MPI"
#endif

int PMPI_Get_library_version(char *text, int *length) {
    const char name[] = NAME;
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
