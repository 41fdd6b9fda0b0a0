/* A second executable for a job with the scenario `balanced` of advised.c. It joins the barriers and does no work, so a
 * report by executable must tell the two apart. */
#include <mpi.h>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    for (int step = 0; step < 3; step++) MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
