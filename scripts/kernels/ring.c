/* Long series of cheap MPI calls, for measuring how fast the replay is on real ranks. Each rank passes COUNT numbers to
 * its right neighbour. With `steps` it passes one at a time, and all ranks sum one after every tenth. With `pending` it
 * starts all receives and sends before it completes any.
 *   mpicc -O2 -g ring.c -o ring && mpiexec -n 2 popmeter run ./ring steps|pending COUNT */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

enum { STEPS_PER_SUM = 10 };

static void pass_in_steps(int count, int left, int right) {
    int sent = 1, received;
    for (int step = 0; step < count; step++) {
        MPI_Sendrecv(&sent, 1, MPI_INT, right, 0, &received, 1, MPI_INT, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (step % STEPS_PER_SUM == 0) MPI_Allreduce(&sent, &received, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    }
}

static void pass_all_at_once(int count, int left, int right) {
    int sent = 1, *received = calloc(count, sizeof(int));
    MPI_Request *requests = calloc(count, 2 * sizeof(MPI_Request));
    MPI_Status *statuses = calloc(count, 2 * sizeof(MPI_Status));
    if (!received || !requests || !statuses) abort();
    for (int i = 0; i < count; i++) MPI_Irecv(&received[i], 1, MPI_INT, left, 0, MPI_COMM_WORLD, &requests[i]);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < count; i++) MPI_Isend(&sent, 1, MPI_INT, right, 0, MPI_COMM_WORLD, &requests[count + i]);
    MPI_Waitall(2 * count, requests, statuses);
    free(statuses);
    free(requests);
    free(received);
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    int rank, size, count = (int)strtol(argv[2], NULL, 10);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int right = (rank + 1) % size, left = (rank + size - 1) % size;
    if (strcmp(argv[1], "pending") == 0) {
        pass_all_at_once(count, left, right);
    } else {
        pass_in_steps(count, left, right);
    }
    MPI_Finalize();
}
