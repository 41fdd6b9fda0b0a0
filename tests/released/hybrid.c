/* The program behind the stored profile and pieces: 2 ranks with 2 OpenMP threads each, a helper thread that calls MPI,
 * file I/O, marked regions, and enough uneven computation for samples and wait states.
 *
 * With an argument it hangs before MPI_Finalize, so that it can be killed and leaves only its snapshots. */
#include <fcntl.h>
#include <mpi.h>
#include <omp.h>
#include <popmeter.h>
#include <pthread.h>
#include <unistd.h>

#include "../programs/common/support.h"

static long cpu_milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Uses CPU time, since a sleeping thread is not sampled. */
static FRAME void compute(long milliseconds) {
    for (long end = cpu_milliseconds() + milliseconds; cpu_milliseconds() < end;)
        for (int step = 0; step < 1000000; step++) __asm__ volatile("");
}

static FRAME void solve(int rank) {
#pragma omp parallel num_threads(2)
    {
        compute(10L * (1 + rank + omp_get_thread_num()));
#pragma omp barrier
#pragma omp critical
        compute(2);
    }
}

static FRAME void exchange(int rank) {
    double halo[64] = {0};
    MPI_Sendrecv_replace(halo, 64, MPI_DOUBLE, 1 - rank, 0, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 0) compute(5);
    MPI_Allreduce(MPI_IN_PLACE, halo, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static FRAME void checkpoint(int rank) {
    static char block[1 << 16];
    const int file = open(rank ? "checkpoint.1" : "checkpoint.0", O_CREAT | O_WRONLY, 0600);
    REQUIRE(file >= 0 && write(file, block, sizeof block) == sizeof block && close(file) == 0);
}

static FRAME void *helper(void *unused) {
    MPI_Barrier(MPI_COMM_SELF);
    return unused;
}

int main(int argc, char **argv) {
    int provided;
    pthread_t thread;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &provided);
    const int rank = world_rank();
    REQUIRE(pthread_create(&thread, NULL, helper, NULL) == 0 && pthread_join(thread, NULL) == 0);
    for (int step = 0; step < 4; step++) {
        popmeter_region_begin("step");
        solve(rank);
        exchange(rank);
        popmeter_region_end("step");
    }
    popmeter_region_begin("output");
    checkpoint(rank);
    popmeter_region_end("output");
    if (argc > 1 && rank == 0) MPI_Recv(NULL, 0, MPI_BYTE, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    while (argc > 1) pause();
    return MPI_Finalize();
}
