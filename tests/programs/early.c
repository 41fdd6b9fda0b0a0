/* A library whose constructor and destructor start and end MPI, before and after those of a preloaded one. */
#include <mpi.h>
#include <stddef.h>

__attribute__((constructor)) static void start(void) { MPI_Init(NULL, NULL); }
__attribute__((destructor)) static void stop(void) { MPI_Finalize(); }
