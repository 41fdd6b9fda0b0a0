/* Has one scenario for each performance issue that times alone can show, and two balanced ones. It shows that the
 * advice names the planted issue first, and invents none. */
#include <mpi.h>
#include <omp.h>

#include "../common/support.h"

enum { STEPS = 3, STEP_MS = 60, MEGABYTE = 1 << 20 };

static char outgoing[8 * MEGABYTE], incoming[8 * MEGABYTE];

static FRAME void balanced(void) {
    for (int step = 0; step < STEPS; step++) {
        work(2L * STEP_MS);
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

static FRAME void uneven_ranks(void) {
    for (int step = 0; step < STEPS; step++) {
        MPI_Barrier(MPI_COMM_SELF);
        work(world_rank() == 1 ? 2 * STEP_MS : STEP_MS / 3);
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

/* Both ranks have the same work, but only the one that holds the token does any. */
static FRAME void in_turn(void) {
    int token = 0, other = 1 - world_rank();
    for (int turn = 0; turn < 2 * STEPS; turn++) {
        if (turn % 2 == world_rank()) {
            work(STEP_MS);
            MPI_Send(&token, 1, MPI_INT, other, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(&token, 1, MPI_INT, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
    }
}

static FRAME void large_messages(void) {
    int other = 1 - world_rank();
    for (int step = 0; step < 100; step++)
        MPI_Sendrecv(outgoing, sizeof outgoing, MPI_CHAR, other, 0, incoming, sizeof incoming, MPI_CHAR, other, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static FRAME void checkpoints(void) {
    MPI_File file;
    MPI_File_open(MPI_COMM_SELF, "checkpoint", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    for (int step = 0; step < 100; step++)
        MPI_File_write_at(file, 0, outgoing, sizeof outgoing, MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

static FRAME void balanced_threads(void) {
    for (int step = 0; step < STEPS; step++) {
#pragma omp parallel num_threads(2)
        work(2L * STEP_MS);
    }
}

static FRAME void uneven_threads(void) {
    for (int step = 0; step < STEPS; step++) {
#pragma omp parallel num_threads(2)
        work(omp_get_thread_num() == 1 ? 2 * STEP_MS : STEP_MS / 3);
    }
}

static FRAME void mostly_serial(void) {
    for (int step = 0; step < STEPS; step++) {
        MPI_Barrier(MPI_COMM_SELF);
        work(2L * STEP_MS);
#pragma omp parallel num_threads(2)
        work(STEP_MS / 3);
    }
}

static FRAME void under_a_lock(void) {
    for (int step = 0; step < STEPS; step++) {
#pragma omp parallel num_threads(2)
#pragma omp critical
        work(STEP_MS);
    }
}

static FRAME void tiny_tasks(void) {
    enum { TASKS = 500000 };
    static int done;
#pragma omp parallel num_threads(1)
    for (int task = 0; task < TASKS; task++) {
#pragma omp task
        done++;
    }
    REQUIRE(done == TASKS);
}

/* Spins for 300 ms, so that two ranks on one core take it from each other. */
static FRAME void busy(void) {
    for (double start = MPI_Wtime(); MPI_Wtime() - start < 0.3;) continue;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    SCENARIO(balanced);
    SCENARIO(uneven_ranks);
    SCENARIO(in_turn);
    SCENARIO(large_messages);
    SCENARIO(checkpoints);
    SCENARIO(balanced_threads);
    SCENARIO(uneven_threads);
    SCENARIO(mostly_serial);
    SCENARIO(under_a_lock);
    SCENARIO(tiny_tasks);
    SCENARIO(busy);
    MPI_Finalize();
    return 0;
}
