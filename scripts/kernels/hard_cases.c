/* Measures nanoseconds per MPI call for messages to oneself, in the ways that are hard on popmeter's caches.
 *
 *   mpicc -O2 -g -pthread hard_cases.c -o hard_cases && mpirun -n 1 --bind-to none ./hard_cases [threads]
 *
 * Prints "<kernel> <ns per MPI call>": the fastest of 15 batches. With an argument it runs two_threads alone,
 * since MPI_THREAD_MULTIPLE changes what the others cost.
 */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>

#define NOINLINE __attribute__((noinline))
/* KEEP at the end of a function prevents a tail call, and keeps the compiler from merging it with its like. */
#define KEEP(number) __asm__ volatile("" ::"r"(number) : "memory")

enum { BATCHES = 15, CALLS = 30000, PLAIN_DEPTH = 8, DEEP = 100, PENDING = 1000 };

static MPI_Comm own_comms[2];

static inline __attribute__((always_inline)) void exchange(MPI_Comm comm) {
    double out = 1, in;
    MPI_Request requests[2];
    MPI_Irecv(&in, 1, MPI_DOUBLE, 0, 1, comm, &requests[0]);
    MPI_Isend(&out, 1, MPI_DOUBLE, 0, 1, comm, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static NOINLINE void self_message(void) { exchange(MPI_COMM_WORLD); }

/* These macros define 334 functions with three call sites each. */
#define TEN(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7) X(n##8) X(n##9)
#define FIFTY(X, n, a, b, c, d, e) TEN(X, n##a) TEN(X, n##b) TEN(X, n##c) TEN(X, n##d) TEN(X, n##e)
#define HUNDRED(X, n) FIFTY(X, n, 0, 1, 2, 3, 4) FIFTY(X, n, 5, 6, 7, 8, 9)
#define ALL(X) HUNDRED(X, 1) HUNDRED(X, 2) HUNDRED(X, 3) TEN(X, 1) TEN(X, 2) TEN(X, 3) X(1) X(2) X(3) X(4)
#define DEFINE(n) \
    static NOINLINE void site_##n(void) { \
        exchange(MPI_COMM_WORLD); \
        KEEP(n); \
    }
#define CALL(n) site_##n();
ALL(DEFINE)

static NOINLINE void many_sites(void) { ALL(CALL) KEEP(0); }

static NOINLINE void pending_requests(void) {
    static double out = 1, in[PENDING / 2];
    static MPI_Request requests[PENDING];
    for (int i = 0; i < PENDING / 2; i++) MPI_Irecv(&in[i], 1, MPI_DOUBLE, 0, i, MPI_COMM_WORLD, &requests[i]);
    for (int i = 0; i < PENDING / 2; i++)
        MPI_Isend(&out, 1, MPI_DOUBLE, 0, i, MPI_COMM_WORLD, &requests[PENDING / 2 + i]);
    MPI_Waitall(PENDING, requests, MPI_STATUSES_IGNORE);
}

static NOINLINE void new_communicator(void) {
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    exchange(comm);
    MPI_Comm_free(&comm);
}

static NOINLINE void *on_own_comm(void *comm) {
    for (int i = 0; i < CALLS / 3; i++) exchange(*(MPI_Comm *)comm);
    return NULL;
}

static NOINLINE void two_threads(void) {
    pthread_t other;
    if (pthread_create(&other, NULL, on_own_comm, &own_comms[1]) != 0) MPI_Abort(MPI_COMM_WORLD, 2);
    on_own_comm(&own_comms[0]);
    pthread_join(other, NULL);
}

static NOINLINE void repeat(int depth, void (*kernel)(void), int iterations) {
    if (depth > 0) repeat(depth - 1, kernel, iterations);
    else for (int i = 0; i < iterations; i++) kernel();
    KEEP(0);
}

static void report(const char *name, void (*kernel)(void), int calls, int depth) {
    const int iterations = CALLS / calls;
    double best = 1e9;
    for (int batch = 0; batch < BATCHES; batch++) {
        double start = MPI_Wtime();
        repeat(depth - 3, kernel, iterations);
        double elapsed = MPI_Wtime() - start;
        if (elapsed < best) best = elapsed;
    }
    printf("%s %.1f\n", name, best * 1e9 / iterations / calls);
}

int main(int argc, char **argv) {
    int provided;
    const int level = argc > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    MPI_Init_thread(&argc, &argv, level, &provided);
    if (provided < level) MPI_Abort(MPI_COMM_WORLD, 2);
    if (level == MPI_THREAD_MULTIPLE) {
        MPI_Comm_dup(MPI_COMM_WORLD, &own_comms[0]);
        MPI_Comm_dup(MPI_COMM_WORLD, &own_comms[1]);
        report("two_threads", two_threads, CALLS, PLAIN_DEPTH);
    } else {
        report("self_message", self_message, 3, PLAIN_DEPTH);
        report("many_sites", many_sites, 3 * 334, PLAIN_DEPTH);
        report("deep_stack", self_message, 3, DEEP);
        report("pending_requests", pending_requests, PENDING + 1, PLAIN_DEPTH);
        report("new_communicator", new_communicator, 5, PLAIN_DEPTH);
    }
    MPI_Finalize();
    return 0;
}
