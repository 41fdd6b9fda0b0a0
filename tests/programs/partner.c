/* A second executable for the scenario `balanced` of advised.c, which only joins its barriers. */
#include <mpi.h>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    for (int step = 0; step < 3; step++) MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
