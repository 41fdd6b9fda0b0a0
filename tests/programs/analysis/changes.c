/* Programs whose time after a change is known. Each scenario makes its change if a further argument is given.
 *
 * Computation is a sleep, so that there may be more ranks and threads than cores. With SPIN it is a busy loop, for the
 * scenarios whose steps are too short to sleep in. */
#include <fcntl.h>
#include <mpi.h>
#include <omp.h>
#include <unistd.h>

#include "../common/support.h"

enum { STEPS = 20 };

static int rank, ranks, is_changed;

/* This is a macro, so that its time is that of the function which uses it. */
#ifdef SPIN
#define COMPUTE(milliseconds)                                                          \
    for (double end = omp_get_wtime() + (milliseconds) / 1e3; omp_get_wtime() < end;) \
        for (volatile int count = 0; count < 100; count++) continue
#else
#define COMPUTE(milliseconds) REQUIRE(usleep((useconds_t)((milliseconds) * 1e3)) == 0)
#endif

FRAME static void solve(double milliseconds) { COMPUTE(milliseconds); }
FRAME static void assemble(double milliseconds) { COMPUTE(milliseconds); }

static void reduce(void) { MPI_Allreduce(MPI_IN_PLACE, &(double){1}, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); }

/* Rank 0 solves for 50 ms, while the others assemble for 30. */
static void unequal(double solving, double assembling) {
    for (int step = 0; step < STEPS; step++) {
        rank == 0 ? solve(solving) : assemble(assembling);
        reduce();
    }
}

FRAME static void faster_on_path(void) { unequal(is_changed ? 25 : 50, 30); }
FRAME static void faster_off_path(void) { unequal(50, is_changed ? 15 : 30); }

FRAME static void imbalance(void) {
    for (int step = 0; step < STEPS; step++) {
        solve(is_changed ? 40 : rank == 0 ? 50 : 30);
        reduce();
    }
}

/* The imbalances of the two functions cancel each other, so that evening out one of them makes the run longer. */
FRAME static void opposite_imbalances(void) {
    for (int step = 0; step < STEPS; step++) {
        solve(is_changed ? 25 : rank == 0 ? 40 : 10);
        assemble(rank == 0 ? 10 : 40);
        reduce();
    }
}

/* The same, but a barrier keeps them from cancelling. */
FRAME static void needless_barrier(void) {
    for (int step = 0; step < STEPS; step++) {
        solve(rank == 0 ? 30 : 10);
        if (!is_changed) MPI_Barrier(MPI_COMM_WORLD);
        assemble(rank == 0 ? 10 : 30);
        reduce();
    }
}

FRAME static void serial_phase(void) {
    for (int step = 0; step < STEPS; step++) {
        solve(20);
        reduce();
        if (is_changed || rank == 0) assemble(is_changed ? 30.0 / ranks : 30);
        MPI_Bcast(&(int){0}, 1, MPI_INT, 0, MPI_COMM_WORLD);
    }
}

/* Rank 0 also assembles in every tenth step, with no call between that and its solving. */
FRAME static void periodic_work(void) {
    for (int step = 1; step <= STEPS; step++) {
        solve(25);
        if (rank == 0 && step % 10 == 0) assemble(is_changed ? 62.5 : 250);
        reduce();
    }
}

/* Rank 0 takes the results of the others as they come. */
FRAME static void first_come(void) {
    for (int step = 0, item = 0; step < STEPS * (rank == 0 ? ranks - 1 : 1); step++) {
        if (rank == 0) {
            MPI_Recv(&item, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        } else {
            solve(5 * rank);
            MPI_Send(&item, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
        }
    }
}

/* The same with two receives from known sources, of which rank 0 completes whichever is first. It needs three ranks. */
FRAME static void first_done(void) {
    for (int step = 0, items[2] = {0}, index = 0; step < STEPS; step++) {
        if (rank == 0) {
            MPI_Request requests[2];
            MPI_Irecv(&items[0], 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &requests[0]);
            MPI_Irecv(&items[1], 1, MPI_INT, 2, 0, MPI_COMM_WORLD, &requests[1]);
            MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
            MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
        } else {
            solve(5 * rank);
            MPI_Send(items, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
        }
    }
}

/* Rank 0 feeds rank 1, which is the slower stage until it takes half its time. */
FRAME static void pipeline(void) {
    for (int step = 0, item = 0; step < STEPS; step++) {
        if (rank == 0) {
            assemble(35);
            MPI_Send(&item, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(&item, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            solve(is_changed ? 25 : 50);
        }
    }
}

static void exchange(char *buffers, int bytes) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(buffers, bytes, MPI_CHAR, (rank + ranks - 1) % ranks, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(buffers + bytes, bytes, MPI_CHAR, (rank + 1) % ranks, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Waitall(2, requests, statuses);
}

/* Each rank has two threads, of which the second has more to solve, and then assembles alone. */
static void hybrid(int is_balanced, double assembling) {
    for (int step = 0; step < STEPS; step++) {
#pragma omp parallel num_threads(2)
        solve(is_balanced ? 20 + 5 * rank : 10 + (20 + 10 * rank) * omp_get_thread_num());
        assemble(assembling);
        exchange((char[16]){0}, 8);
    }
}

FRAME static void hybrid_threads(void) { hybrid(is_changed, 20); }
FRAME static void hybrid_serial(void) { hybrid(0, is_changed ? 10 : 20); }

/* Rank 0 writes while the others go on to their next reduction. The change writes half as much. */
FRAME static void output(void) {
    static char block[1 << 20];
    int file = rank == 0 ? open("changes.data", O_CREAT | O_WRONLY, 0600) : -1;
    for (int step = 0; step < STEPS; step++) {
        solve(20);
        for (int count = is_changed ? 250 : 500; rank == 0 && count > 0; count--)
            REQUIRE(pwrite(file, block, sizeof block, 0) == sizeof block);
        reduce();
    }
    REQUIRE(rank > 0 || (close(file) == 0 && unlink("changes.data") == 0));
}

/* Too many calls for a bounded trace to hold them all. */
FRAME static void dense(void) {
    for (int step = 0; step < 150000; step++) {
        solve(varied(step) * (is_changed ? 0.015 : rank == 0 ? 0.02 : 0.01));
        exchange((char[16]){0}, 8);
    }
}

/* These two are for a run on another network. */
FRAME static void small_messages(void) {
    for (int step = 0; step < 10000; step++) {
        solve(0.05);
        exchange((char[16]){0}, 8);
        if (step % 4 == 0) reduce();
    }
}

FRAME static void large_messages(void) {
    static char buffers[2 << 20];
    for (int step = 0; step < 500; step++) {
        solve(1 + 0.5 * rank);
        exchange(buffers, sizeof buffers / 2);
    }
}

int main(int argc, char **argv) {
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &(int){0});
    rank = world_rank();
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    is_changed = argc > 2;
    SCENARIO(faster_on_path);
    SCENARIO(faster_off_path);
    SCENARIO(imbalance);
    SCENARIO(opposite_imbalances);
    SCENARIO(needless_barrier);
    SCENARIO(serial_phase);
    SCENARIO(periodic_work);
    SCENARIO(first_come);
    SCENARIO(first_done);
    SCENARIO(pipeline);
    SCENARIO(hybrid_threads);
    SCENARIO(hybrid_serial);
    SCENARIO(output);
    SCENARIO(dense);
    SCENARIO(small_messages);
    SCENARIO(large_messages);
    MPI_Finalize();
}
