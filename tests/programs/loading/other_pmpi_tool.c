/* A second PMPI tool, which counts barriers and prints the count. It shows that popmeter hides no call from a tool that
 * is preloaded before or after it. */
#include <mpi.h>
#include <stdio.h>

static int barriers;

int MPI_Init(int *argc, char ***argv) { return PMPI_Init(argc, argv); }

int MPI_Barrier(MPI_Comm comm) {
    int result = PMPI_Barrier(comm);
    barriers++;
    return result;
}

int MPI_Finalize(void) {
    printf("the other tool saw %d barriers\n", barriers);
    return PMPI_Finalize();
}
