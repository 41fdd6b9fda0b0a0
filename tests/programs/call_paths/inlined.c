/* One call from an inlined function, whose name and line only debug information can give. */
#include <mpi.h>

#include "../common/support.h"

static inline __attribute__((always_inline)) void inlined(void) { MPI_Barrier(MPI_COMM_WORLD); }

static FRAME void outer(void) { inlined(); }

int main(void) {
    MPI_Init(NULL, NULL);
    outer();
    return MPI_Finalize();
}
