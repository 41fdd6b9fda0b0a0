/* Makes dense MPI calls for a time, while threads, teams and communicators come and go: soak SECONDS. It shows that
 * popmeter leaks nothing in a long run.
 *
 * After each tenth of the time, rank 0 prints its rounds so far, its bytes of memory, its descriptors and its
 * timers. */
#include <mpi.h>

#include <omp.h>
#include <pthread.h>

#include "../common/resources.h"

static void *exchange(void *comm) {
    int rank, size, in;
    MPI_Comm_rank(*(MPI_Comm *)comm, &rank), MPI_Comm_size(*(MPI_Comm *)comm, &size);
    for (int step = 0; step < 100; step++) {
        MPI_Request requests[2];
        MPI_Irecv(&in, 1, MPI_INT, MPI_ANY_SOURCE, step, *(MPI_Comm *)comm, &requests[0]);
        MPI_Isend(&step, 1, MPI_INT, (rank + 1) % size, step, *(MPI_Comm *)comm, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        REQUIRE(in == step);
    }
    return NULL;
}

static void one_round(void) {
    MPI_Comm comm;
    pthread_t helper;
    int members = 0;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    REQUIRE(pthread_create(&helper, NULL, exchange, &comm) == 0);
    pthread_join(helper, NULL);
    exchange(&comm);
    MPI_Comm_free(&comm);
    /* libgomp starts new threads for each nested team. */
#pragma omp parallel num_threads(2) reduction(+ : members)
#pragma omp parallel num_threads(2) reduction(+ : members)
    members++;
    REQUIRE(members == 4);
}

int main(int argc, char **argv) {
    int provided, rank;
    long rounds = 0;
    REQUIRE(argc == 2);
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    omp_set_max_active_levels(2);
    const double start = MPI_Wtime(), seconds = strtod(argv[1], NULL);
    for (int tenth = 1; tenth <= 10; tenth++) {
        /* Each tenth has at least 100 rounds. So even on a slow machine, the first one already ends more threads than
         * popmeter keeps a location for. */
        for (int goes_on = 1; goes_on; rounds++) {
            one_round();
            goes_on = rounds < 100L * tenth || MPI_Wtime() - start < seconds * tenth / 10;
            MPI_Bcast(&goes_on, 1, MPI_INT, 0, MPI_COMM_WORLD);
        }
        /* Nothing joins the threads of the nested teams, so they get a moment to end before the count. */
        work(20);
        if (rank == 0)
            printf("%ld %ld %ld %ld\n", rounds, memory_in_use(), count_entries("/proc/self/fd"),
                   count_lines("/proc/self/timers", "ID:"));
    }
    return MPI_Finalize();
}
