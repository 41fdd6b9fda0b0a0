/* A library whose constructor starts MPI and whose destructor ends it, before and after those of a preloaded library.
 * It shows that popmeter depends on no constructor or destructor of its own. */
#include <mpi.h>
#include <stddef.h>

__attribute__((constructor)) static void start(void) { MPI_Init(NULL, NULL); }
__attribute__((destructor)) static void stop(void) { MPI_Finalize(); }
