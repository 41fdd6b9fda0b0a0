/* Scenarios whose critical path, delay costs or time on an ideal network are known, and others that push the event log
 * past its limits. The first argument names one. They show that the replay's results are right, or are marked as
 * estimates. */
#include <mpi.h>

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "../common/support.h"

static int value;

static FRAME void link_of_chain(int rank, int size) {
    if (rank > 0) MPI_Recv(&value, 1, MPI_INT, rank - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    else MPI_Barrier(MPI_COMM_SELF);
    work(400);
    if (rank < size - 1) MPI_Send(&value, 1, MPI_INT, rank + 1, 0, MPI_COMM_WORLD);
    else MPI_Barrier(MPI_COMM_SELF);
}

/* Each rank works only after the one before it has finished, so all loss is serialisation. */
static FRAME void chain(void) {
    int size;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    link_of_chain(world_rank(), size);
}

/* Two ranks have equal work and exchange large messages, so all loss is transfer. */
static FRAME void bulk(void) {
    enum { BYTES = 1 << 27 };
    static char out[BYTES], in[BYTES];
    int peer = 1 - world_rank();
    for (int step = 0; step < 8; step++) {
        work(100);
        MPI_Sendrecv(out, BYTES, MPI_BYTE, peer, 0, in, BYTES, MPI_BYTE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

/* Makes enough calls for some megabytes of event log. */
static FRAME void dense(void) {
    for (int step = 0; step < 400000; step++) MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
}

static FRAME void spin(double seconds) {
    for (double end = MPI_Wtime() + seconds; MPI_Wtime() < end;) {}
}

/* In each of many steps rank 1 waits for rank 0, whose message it receives with a wildcard and a new tag. Once, it
 * also waits 0.1 s in a barrier. */
static FRAME void steady(void) {
    int rank = world_rank(), other;
    MPI_Request requests[2];
    for (int step = 0; step < 30000; step++) {
        MPI_Irecv(&other, 1, MPI_INT, MPI_ANY_SOURCE, step, MPI_COMM_WORLD, requests);
        spin(varied(step) * (rank == 0 ? 50e-6 : 10e-6));
        MPI_Isend(&value, 1, MPI_INT, 1 - rank, step, MPI_COMM_WORLD, requests + 1);
        MPI_Waitall(2, requests, (MPI_Status[2]){{0}});
        if (step == 20000) {
            work(rank == 0 ? 100 : 0);
            MPI_Barrier(MPI_COMM_WORLD);
        }
    }
}

static FRAME void polls(void) {
    for (int step = 0; step < 400000; step++) MPI_Iprobe(0, 0, MPI_COMM_WORLD, &value, MPI_STATUS_IGNORE);
}

/* Rank 1 cannot write more than 200 kB to a file, as if its disk were full. */
static FRAME void small_files(void) {
    struct rlimit limit = {200000, 200000};
    if (world_rank() == 1) REQUIRE(setrlimit(RLIMIT_FSIZE, &limit) == 0);
    dense();
}

/* Rank 1 puts a file of its own under the descriptor numbers that popmeter uses, among them that of the spilled log.
 * popmeter must not write to that file. */
static FRAME void takes_descriptors(void) {
    dense();
    int own = world_rank() == 1 ? open("own", O_CREAT | O_WRONLY, 0600) : -1;
    for (int descriptor = 200; own >= 0 && descriptor < 210; descriptor++) dup2(own, descriptor);
    dense();
}

static FRAME void never_received(void) {
    for (int tag = 0; tag < 2; tag++) {
        if (world_rank() == 0) MPI_Send(&value, 1, MPI_INT, 1, tag, MPI_COMM_WORLD);
        else if (tag == 1) MPI_Recv(&value, 1, MPI_INT, 0, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

#ifdef _OPENMP
#include <omp.h>

/* The worker thread of rank 0 keeps all others waiting: first its master, and through the master rank 1. A task on rank
 * 0 then does the same. */
static FRAME void slow_worker(void) {
    int rank = world_rank();
#pragma omp parallel num_threads(2)
    {
        work(rank == 0 && omp_get_thread_num() == 1 ? 400 : 100);
#pragma omp barrier
#pragma omp master
        {
#pragma omp task
            work(rank == 0 ? 300 : 100);
        }
    }
    MPI_Barrier(MPI_COMM_WORLD);
}
#endif

int main(int argc, char **argv) {
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    SCENARIO(chain);
    SCENARIO(bulk);
    SCENARIO(dense);
    SCENARIO(steady);
    SCENARIO(polls);
    SCENARIO(small_files);
    SCENARIO(takes_descriptors);
    SCENARIO(never_received);
#ifdef _OPENMP
    SCENARIO(slow_worker);
#endif
    MPI_Finalize();
    return 0;
}
