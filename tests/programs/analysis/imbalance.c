/* A program whose efficiencies are known in closed form, to show that popmeter computes them rightly.
 *
 * Rank r works (r + 1) x 200 ms in `uneven`. Then rank 0 alone works 400 ms in `serial`, while the others wait. Then
 * the last rank alone works 200 ms, while the others are in MPI_Finalize. The 300 ms before MPI_Init must not count.
 * Each barrier on MPI_COMM_SELF makes the sleep after it lie between two calls of one function, and so belong to that
 * function. */
#include <mpi.h>

#include "../common/support.h"

static FRAME void uneven(int rank) {
    MPI_Barrier(MPI_COMM_SELF);
    work(200L * (rank + 1));
    MPI_Barrier(MPI_COMM_WORLD);
}

static FRAME void serial(int rank) {
    MPI_Barrier(MPI_COMM_SELF);
    if (rank == 0) work(400);
    MPI_Bcast(&rank, 1, MPI_INT, 0, MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
    int size;
    work(300);
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    uneven(world_rank());
    serial(world_rank());
    if (world_rank() == size - 1) work(200);
    MPI_Finalize();
    return 0;
}
