/* Runs known numbers of instructions between measured calls.
 * Usage: instructions SCENARIO LENGTH ROUNDS */
#include <mpi.h>
#include <omp.h>

#include "../common/support.h"

static long length, rounds;
static int rank, size;

/* Runs `count` instructions, less the dozen that the loop around it and the following call take. */
static inline __attribute__((always_inline)) void plant(long count) {
    long turns = (count - 12) / 2;
#ifdef __aarch64__
    __asm__ volatile("1: subs %0, %0, #1; b.ne 1b" : "+r"(turns) : : "cc");
#else
    __asm__ volatile("1: dec %0; jnz 1b" : "+r"(turns) : : "cc");
#endif
}

/* In these loops the work follows each call, so that the computation after the last call is like all others. Only some
 * computations are read, and an empty one among those would lower the estimate by all that it stands for. */
static FRAME void with_barriers(long count) {
    for (long round = 0; round < rounds; round++) MPI_Barrier(MPI_COMM_SELF), plant(count);
}

static FRAME void with_messages(long count) {
    int sent = 0, received;
    MPI_Request request;
    for (long round = 0; round < rounds; round++) {
        MPI_Irecv(&received, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &request), plant(count);
        MPI_Send(&sent, 1, MPI_INT, 0, 0, MPI_COMM_SELF), plant(count);
        MPI_Wait(&request, MPI_STATUS_IGNORE), plant(count);
    }
}

/* Rank 1 does twice the work of rank 0, which spins in MPI meanwhile. */
static FRAME void uneven_ranks(void) {
    with_barriers(length * (rank + 1));
    MPI_Barrier(MPI_COMM_WORLD);
    with_messages(length * (rank + 1));
    MPI_Barrier(MPI_COMM_WORLD);
}

static FRAME void with_locks(long count) {
    omp_lock_t lock;
    omp_init_lock(&lock);
    for (long round = 0; round < rounds; round++) omp_set_lock(&lock), plant(count), omp_unset_lock(&lock), plant(count);
}

/* Thread 1 does twice the work of thread 0, which spins at the barrier meanwhile. */
static FRAME void uneven_threads(void) {
#pragma omp parallel num_threads(2)
    {
        with_locks(length * (omp_get_thread_num() + 1));
#pragma omp barrier
    }
}

/* Each rank does the same work, however many there are. They take turns and wait asleep, so one core is enough. */
static FRAME void replicated(void) {
    for (int turn = 0; turn < size; turn++) {
        MPI_Request request;
        if (turn == rank) with_barriers(length);
        MPI_Ibarrier(MPI_COMM_WORLD, &request);
        for (int is_done = 0; MPI_Test(&request, &is_done, MPI_STATUS_IGNORE), !is_done;) work(10);
    }
}

int main(int argc, char **argv) {
    REQUIRE(argc == 4);
    length = strtol(argv[2], NULL, 10), rounds = strtol(argv[3], NULL, 10);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    SCENARIO(uneven_ranks);
    SCENARIO(uneven_threads);
    SCENARIO(replicated);
    return MPI_Finalize();
}
