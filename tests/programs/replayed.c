/* Programs whose replay is known as a whole. The first argument names one. */
#include <mpi.h>

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "support.h"

static int value;

static FRAME void link_of_chain(int rank, int size) {
    if (rank > 0) MPI_Recv(&value, 1, MPI_INT, rank - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    else MPI_Barrier(MPI_COMM_SELF);
    work(400);
    if (rank < size - 1) MPI_Send(&value, 1, MPI_INT, rank + 1, 0, MPI_COMM_WORLD);
    else MPI_Barrier(MPI_COMM_SELF);
}

/* Each rank works only after the one before it. */
static FRAME void chain(void) {
    int size;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    link_of_chain(world_rank(), size);
}

/* Two ranks work alike, and exchange much. */
static FRAME void bulk(void) {
    enum { BYTES = 1 << 27 };
    static char out[BYTES], in[BYTES];
    int peer = 1 - world_rank();
    for (int step = 0; step < 8; step++) {
        work(100);
        MPI_Sendrecv(out, BYTES, MPI_BYTE, peer, 0, in, BYTES, MPI_BYTE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

/* Some megabytes of log. */
static FRAME void dense(void) {
    for (int step = 0; step < 400000; step++) MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
}

static FRAME void polls(void) {
    for (int step = 0; step < 400000; step++) MPI_Iprobe(0, 0, MPI_COMM_WORLD, &value, MPI_STATUS_IGNORE);
}

/* As on a full disk, rank 1 can write no more. */
static FRAME void small_files(void) {
    struct rlimit limit = {200000, 200000};
    if (world_rank() == 1) REQUIRE(setrlimit(RLIMIT_FSIZE, &limit) == 0);
    dense();
}

/* Rank 1 takes the descriptors of others for a file of its own, which must stay empty. */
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

/* The worker of rank 0 keeps all others waiting: first its master, and through that rank 1. */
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
