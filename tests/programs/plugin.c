/* A library for dlopen. -DINNER=name names its inner function. */
#include <mpi.h>

#include "support.h"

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
