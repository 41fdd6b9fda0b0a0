/* Rank 1 waits for messages from rank 0, in the way that the first argument names.
 *
 * In each of 10 steps, rank 0 works for 60 ms and rank 1 for 12 ms. So Load Balance is 0.6, and the waiting 0.48 s. */
#include <errno.h>
#include <mpi.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/select.h>
#include <threads.h>
#include <unistd.h>

#include "../common/support.h"

#define IGNORE MPI_STATUS_IGNORE

static int values[2], done;
static MPI_Request requests[2];

static void post(int tag) { MPI_Irecv(values + tag, 1, MPI_INT, 0, tag, MPI_COMM_WORLD, requests + tag); }

static void receive(int tag) { MPI_Recv(values + tag, 1, MPI_INT, 0, tag, MPI_COMM_WORLD, IGNORE); }

/* The message with tag 0 is the late one. That with tag 1 is sent at the start of each step. */
static void test_with(void (*between)(void)) {
    receive(1), post(0);
    while (MPI_Test(requests, &done, IGNORE), !done) between();
}

static void nothing(void) {}

static void yield(void) { sched_yield(); }

static void sleep_in_each_way(void) {
    static int turn;
    const struct timespec moment = {0, 100000};
    struct timeval timeout = {0, 100};
    switch (turn++ % 6) {
    case 0: REQUIRE(usleep(100) == 0); break;
    case 1: REQUIRE(nanosleep(&moment, NULL) == 0); break;
    case 2: REQUIRE(clock_nanosleep(CLOCK_MONOTONIC, 0, &moment, NULL) == 0); break;
    case 3: REQUIRE(thrd_sleep(&moment, NULL) == 0); break;
    case 4: REQUIRE(select(0, NULL, NULL, NULL, &timeout) == 0); break;
    default: REQUIRE(poll(NULL, 0, 1) == 0);
    }
}

static FRAME void compute_for(double seconds) {
    for (const double end = MPI_Wtime() + seconds; MPI_Wtime() < end;) {}
}

static void compute(void) { compute_for(20e-6); }

/* On a busy machine a yield lasts several time slices, and the work must still be over a twentieth of that. */
static void compute_and_yield(void) { compute_for(4e-3), sched_yield(); }

static void sleep_long(void) { work(24); }

static FRAME void blocking(void) { receive(1), post(0), MPI_Wait(requests, IGNORE); }
static FRAME void spinning(void) { test_with(nothing); }
static FRAME void yielding(void) { test_with(yield); }
static FRAME void sleeping(void) { test_with(sleep_in_each_way); }
static FRAME void computing(void) { test_with(compute); }
static FRAME void computing_and_yielding(void) { test_with(compute_and_yield); }
static FRAME void sleeping_long(void) { test_with(sleep_long); }

static FRAME void testing_all(void) {
    static MPI_Status statuses[2];
    post(0), post(1);
    do MPI_Testall(2, requests, &done, statuses);
    while (!done);
}

static FRAME void testing_some(void) {
    static MPI_Status statuses[2];
    int count, indices[2];
    post(0), post(1);
    do MPI_Testsome(2, requests, &count, indices, statuses);
    while (count != MPI_UNDEFINED);
}

static FRAME void test_early(int *is_done) { MPI_Test(requests + 1, is_done, IGNORE); }

/* Polls from two call paths, and goes on testing the request that it has completed. */
static FRAME void in_turn(void) {
    post(0), post(1);
    int is_early_done;
    do test_early(&is_early_done), MPI_Test(requests, &done, IGNORE);
    while (!done || !is_early_done);
}

static FRAME void probing(void) {
    receive(1);
    do MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &done, IGNORE);
    while (!done);
    receive(0);
}

static FRAME void matching(void) {
    MPI_Message message;
    receive(1);
    do MPI_Improbe(0, 0, MPI_COMM_WORLD, &done, &message, IGNORE);
    while (!done);
    MPI_Mrecv(values, 1, MPI_INT, &message, IGNORE);
}

static FRAME void asking(void) {
    receive(1), post(0);
    do MPI_Request_get_status(requests[0], &done, IGNORE);
    while (!done);
    MPI_Wait(requests, IGNORE);
}

/* Polls for half of the wait, and then blocks. */
static FRAME void giving_up(void) {
    receive(1), post(0);
    const double end = MPI_Wtime() + 0.024;
    do MPI_Test(requests, &done, IGNORE);
    while (!done && MPI_Wtime() < end);
    MPI_Wait(requests, IGNORE);
}

static void poll_in_vain(void) { MPI_Iprobe(0, 9, MPI_COMM_WORLD, &done, IGNORE); }

static volatile sig_atomic_t handled;

static void sleep_in_handler(int number) { handled = number + poll(NULL, 0, 0); }

static void *cancel_in_sleep(void *unused) {
    poll_in_vain();
    pthread_cancel(pthread_self());
    usleep(1000);
    return unused;
}

/* Requires that the sleeps after an empty poll fail, and are cancelled, as they are without popmeter. */
static FRAME void disturbed(void) {
    poll_in_vain();
    errno = EDOM;
    REQUIRE(sched_yield() == 0 && usleep(1) == 0 && errno == EDOM);
    REQUIRE(clock_nanosleep(CLOCK_MONOTONIC, 0, &(struct timespec){0, -1}, NULL) == EINVAL && errno == EDOM);
    REQUIRE(nanosleep(&(struct timespec){0, -1}, NULL) == -1 && errno == EINVAL);
    REQUIRE(signal(SIGUSR1, sleep_in_handler) != SIG_ERR && raise(SIGUSR1) == 0 && handled == SIGUSR1);
    pthread_t thread;
    void *result = NULL;
    REQUIRE(pthread_create(&thread, NULL, cancel_in_sleep, NULL) == 0 && pthread_join(thread, &result) == 0);
    REQUIRE(result == PTHREAD_CANCELED);
    spinning();
}

int main(int argc, char **argv) {
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &level);
    const int rank = world_rank();
    for (int step = 0; step < 10; step++) {
        if (rank == 0) {
            MPI_Send(&step, 1, MPI_INT, 1, 1, MPI_COMM_WORLD);
            work(60);
            MPI_Send(&step, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
            continue;
        }
        work(12);
        SCENARIO(blocking);
        SCENARIO(spinning);
        SCENARIO(yielding);
        SCENARIO(sleeping);
        SCENARIO(computing);
        SCENARIO(computing_and_yielding);
        SCENARIO(sleeping_long);
        SCENARIO(testing_all);
        SCENARIO(testing_some);
        SCENARIO(in_turn);
        SCENARIO(probing);
        SCENARIO(matching);
        SCENARIO(asking);
        SCENARIO(giving_up);
        SCENARIO(disturbed);
        REQUIRE(values[0] == step && values[1] == step);
    }
    MPI_Finalize();
}
