/* A second PMPI tool, for preloading beside popmeter. It shows that each tool sees every call.
 *
 * It wraps the calls that -DCALLS names, as in "X(MPI_Send) X(MPI_Recv)", counts those that are not nested in another,
 * and writes the counts to seen.<rank> in the format of expect.h. A wrapper goes on to the PMPI_ function, or with
 * -DCHAINED to the next definition of the MPI_ function. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdatomic.h>

#include "../common/support.h"

#ifndef CALLS
#define CALLS X(MPI_Barrier)
#endif

#ifdef CHAINED
#define NEXT(name) ((Function *)dlsym(RTLD_NEXT, #name))
#else
#define NEXT(name) P##name
#endif

/* One signature serves for all calls: none has more than 13 arguments, and each is an integer or a pointer. */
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
