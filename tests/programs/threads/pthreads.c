/* Scenarios in which plain POSIX threads with small stacks call MPI. They show that each thread gets its own exact
 * counts, and that a thread may start MPI, or exit inside a call. */
#include <mpi.h>

#include <pthread.h>

#include "../common/support.h"

enum { THREADS = 4, ROUNDS = 2000, SMALL_STACK = 64 * 1024 };

static const int tags[THREADS] = {0, 1, 2, 3};

static void start_mpi(void) {
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    REQUIRE(provided == MPI_THREAD_MULTIPLE);
}

static pthread_t spawn(void *(*body)(void *), const void *argument, size_t stack) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack);
    REQUIRE(pthread_create(&thread, &attributes, body, (void *)argument) == 0);
    return thread;
}

/* Thread t sends itself messages of t + 1 bytes. The library's pool hands one thread's freed request handles to the
 * others. */
static FRAME void *exchange(void *argument) {
    const int tag = *(const int *)argument, rank = world_rank();
    char outgoing[THREADS] = {0}, incoming[THREADS];
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Request requests[2];
        MPI_Status statuses[2];
        MPI_Irecv(incoming, THREADS, MPI_CHAR, rank, tag, MPI_COMM_WORLD, &requests[0]);
        MPI_Isend(outgoing, tag + 1, MPI_CHAR, rank, tag, MPI_COMM_WORLD, &requests[1]);
        MPI_Waitall(2, requests, statuses);
    }
    return NULL;
}

static FRAME void *finish(void *request) {
    MPI_Wait(request, MPI_STATUS_IGNORE);
    return NULL;
}

/* Four threads communicate at once, and then a fifth completes a request that the main thread has started. */
static FRAME void at_once(void) {
    pthread_t threads[THREADS];
    MPI_Request request;
    double value = 0, copy;
    start_mpi();
    for (int i = 0; i < THREADS; i++) threads[i] = spawn(exchange, &tags[i], SMALL_STACK);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    MPI_Irecv(&copy, 1, MPI_DOUBLE, 0, 0, MPI_COMM_SELF, &request);
    /* The send comes first: even without popmeter, MPICH 4.0 can lose a message on MPI_COMM_SELF while another thread waits. */
    MPI_Send(&value, 1, MPI_DOUBLE, 0, 0, MPI_COMM_SELF);
    pthread_join(spawn(finish, &request, SMALL_STACK), NULL);
    MPI_Finalize();
}

static FRAME void on_thread_exit(void *value) { (void)value, MPI_Barrier(MPI_COMM_SELF); }

static void exiting_handler(MPI_Comm *comm, int *code, ...) { (void)comm, (void)code, pthread_exit(NULL); }

/* The thread exits from an error handler inside MPI_Send, and calls MPI again from a thread-specific destructor. */
static FRAME void *leave(void *argument) {
    pthread_key_t key;
    pthread_key_create(&key, on_thread_exit);
    pthread_setspecific(key, &key);
    MPI_Send(&key, 1, MPI_INT, 99, 0, MPI_COMM_WORLD);
    return argument;
}

static FRAME void exiting(void) {
    MPI_Errhandler handler;
    start_mpi();
    MPI_Comm_create_errhandler(exiting_handler, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    pthread_join(spawn(leave, NULL, SMALL_STACK), NULL);
    MPI_Finalize();
}

static FRAME void *whole_run(void *argument) {
    start_mpi();
    work(300L * (world_rank() + 1));
    MPI_Finalize();
    return argument;
}

static FRAME void off_the_main_thread(void) { pthread_join(spawn(whole_run, NULL, 3UL * SMALL_STACK), NULL); }

int main(int argc, char **argv) {
    SCENARIO(at_once);
    SCENARIO(exiting);
    SCENARIO(off_the_main_thread);
    return 0;
}
