/* A stand-in for an interpreter of a version that popmeter does not know. It must be linked with -rdynamic. */
#include <mpi.h>

#include "../common/support.h"

const unsigned long Py_Version = 0x036300f0;

const char *Py_GetVersion(void) { return "3.99.0"; }

FRAME void _PyEval_EvalFrameDefault(void) { MPI_Barrier(MPI_COMM_WORLD); }

int main(void) {
    MPI_Init(NULL, NULL);
    _PyEval_EvalFrameDefault();
    return MPI_Finalize();
}
