/* A library for dlopen that calls MPI. -DINNER=name names its inner function, so that two builds have the same layout
 * and different names. */
#include <mpi.h>

#include "../common/support.h"

#ifndef INNER
#define INNER inner
#endif

static FRAME void INNER(void) { MPI_Barrier(MPI_COMM_SELF); }

FRAME void entry(void) { INNER(); }

FRAME void nothing(void) {}

FRAME void whole_run(void) {
    MPI_Init(NULL, NULL);
    entry();
    MPI_Finalize();
}
