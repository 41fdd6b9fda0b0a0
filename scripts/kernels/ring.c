/* A long series of cheap MPI calls, for measuring how fast the replay is on real ranks. Each rank passes a number to its
 * right neighbour a million times, and all ranks sum one after every tenth time.
 *   mpicc -O2 -g ring.c -o ring && mpiexec -n 2 popmeter run ./ring */
#include <mpi.h>

enum { STEPS = 1000000, STEPS_PER_SUM = 10 };

int main(int argc, char **argv) {
    int rank, size, sent = 1, received;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int right = (rank + 1) % size, left = (rank + size - 1) % size;
    for (int step = 0; step < STEPS; step++) {
        MPI_Sendrecv(&sent, 1, MPI_INT, right, 0, &received, 1, MPI_INT, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (step % STEPS_PER_SUM == 0) MPI_Allreduce(&sent, &received, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    }
    MPI_Finalize();
}
