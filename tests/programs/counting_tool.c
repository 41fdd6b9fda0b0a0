/* A second PMPI tool. It counts each call that -DCALLS names, as X(MPI_Send) X(MPI_Recv), and writes seen.<rank>.
 * It leaves out the calls that MPI makes inside others. With -DCHAINED it goes on to the next MPI_ function. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdatomic.h>

#include "support.h"

#ifndef CALLS
#define CALLS X(MPI_Barrier)
#endif

#ifdef CHAINED
#define NEXT(name) ((Function *)dlsym(RTLD_NEXT, #name))
#else
#define NEXT(name) P##name
#endif

/* No call has more arguments, and all are integers or pointers. */
#define PARAMETERS long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k, long l, long m
typedef int Function(PARAMETERS);

static _Thread_local int depth;

#define X(name)                                                         \
    Function P##name;                                                   \
    static atomic_long name##_seen;                                     \
    int name(PARAMETERS) {                                              \
        name##_seen += depth++ == 0;                                    \
        int result = NEXT(name)(a, b, c, d, e, f, g, h, i, j, k, l, m); \
        depth--;                                                        \
        return result;                                                  \
    }
CALLS
#undef X

static __attribute__((destructor)) void report(void) {
    const char *rank = getenv("PMI_RANK") ? getenv("PMI_RANK") : getenv("OMPI_COMM_WORLD_RANK");
    char name[] = "seen.0";
    if (rank) name[sizeof name - 2] = rank[0];
    FILE *file = fopen(name, "w");
    REQUIRE(file != NULL);
#define X(name) REQUIRE(fprintf(file, "any " #name " visits %ld\n", (long)name##_seen) > 0);
    CALLS
    REQUIRE(fclose(file) == 0);
}
