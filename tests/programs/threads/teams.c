/* Scenarios of OpenMP constructs with known times and counts, to show that popmeter measures them alike on each
 * runtime. The work is done in sleeps, so threads need no core. With -DWITH_MPI it is a hybrid program. */
#ifdef WITH_MPI
#include <mpi.h>
#endif

#include <omp.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../common/support.h"

#define ME omp_get_thread_num()

static FRAME void uneven(void) {
#pragma omp parallel num_threads(3)
    {
        work(100L * (ME + 1));
#pragma omp barrier
        work(ME == 0 ? 200 : 100);
    }
}

static FRAME void smaller_team(void) {
#pragma omp parallel num_threads(2)
    work(200);
}

/* Three threads run for 1.0 s. Of those 3.0 s, 1.7 are useful, 0.5 are in barriers and 0.8 are idle. The run ends in
 * serial code, long after the last region, which must count as idle and not as a wait in that barrier. */
static FRAME void barriers(void) {
    work(100);
    uneven();
    smaller_team();
    work(200);
}

/* The threads take turns to be late, at more barriers than popmeter settles in one batch. */
static FRAME void many_barriers(void) {
#pragma omp parallel num_threads(2)
    for (int i = 0; i < 200; i++) {
        if (i % 50 == 49 && ME == i / 50 % 2) work(100);
#pragma omp barrier
    }
}

/* Thread 1 waits 200 ms for a critical section, 100 ms for a lock, and 100 ms for an ordered section. */
static FRAME void locks(void) {
    omp_lock_t lock;
    omp_nest_lock_t nest;
    omp_init_lock(&lock), omp_init_nest_lock(&nest);
#pragma omp parallel num_threads(2)
    {
        work(50L * ME);
#pragma omp critical
        work(ME ? 0 : 250);
#pragma omp barrier
        work(50L * ME);
        if (ME) REQUIRE(!omp_test_lock(&lock));
        omp_set_lock(&lock);
        work(ME ? 0 : 150);
        omp_unset_lock(&lock);
        omp_set_nest_lock(&nest), omp_set_nest_lock(&nest), omp_unset_nest_lock(&nest), omp_unset_nest_lock(&nest);
#pragma omp barrier
#pragma omp for ordered schedule(static, 1)
        for (int i = 0; i < 2; i++) {
#pragma omp ordered
            work(i ? 0 : 100);
        }
    }
}

/* The tasks run in the region's closing barrier, where they must count as work and not as waiting. */
static FRAME void tasks_in_barrier(void) {
#pragma omp parallel num_threads(2)
#pragma omp master
    for (int i = 0; i < 6; i++) {
#pragma omp task
        work(100);
    }
}

static FRAME long fibonacci(int n) {
    long a = 0, b = 0;
    if (n < 2) return n;
#pragma omp task shared(a) untied
    a = fibonacci(n - 1);
#pragma omp task shared(b) if (n > 5)
    b = fibonacci(n - 2);
#pragma omp taskwait
    return a + b;
}

static FRAME void task_kinds(void) {
    long sum = 0, array[8] = {1, 2, 3, 4, 5, 6, 7, 8}, order = 0;
#pragma omp parallel num_threads(2)
#pragma omp single
    {
        REQUIRE(fibonacci(12) == 144);
#pragma omp taskloop num_tasks(4) firstprivate(array)
        for (int i = 0; i < 8; i++) {
#pragma omp atomic
            sum += array[i];
        }
#pragma omp taskgroup
        {
#pragma omp task depend(out : order)
            order = 1;
#pragma omp task depend(inout : order)
            order *= 5;
        }
    }
    REQUIRE(sum == 36 && order == 5);
}

/* Runs seven regions in forms that need different entry points of GCC's runtime. */
static FRAME void combined_forms(void) {
    long sum = 0, copied = 0;
#pragma omp parallel for schedule(dynamic) num_threads(2)
    for (int i = 0; i < 4; i++) work(1);
#pragma omp parallel for schedule(guided) num_threads(2)
    for (int i = 0; i < 4; i++) work(1);
#pragma omp parallel for schedule(runtime) num_threads(2)
    for (int i = 0; i < 4; i++) work(1);
#pragma omp parallel sections num_threads(2)
    {
#pragma omp section
        work(1);
#pragma omp section
        work(1);
    }
#pragma omp parallel reduction(task, + : sum) num_threads(2)
#pragma omp task in_reduction(+ : sum)
    sum += 21;
#pragma omp parallel num_threads(2) firstprivate(copied)
    {
#pragma omp single copyprivate(copied)
        copied = 7;
        REQUIRE(copied == 7);
    }
#pragma omp parallel if (sum == 0)
    work(1);
    REQUIRE(sum == 42);
}

static FRAME void inner_team(long milliseconds) {
#pragma omp parallel num_threads(2)
    work(milliseconds);
}

/* libgomp starts new threads for each inner team. */
static FRAME void nested(void) {
    omp_set_max_active_levels(2);
#pragma omp parallel num_threads(2)
    for (int i = 0; i <= 300; i++) inner_team(i ? 0 : 300);
}

/* Many masters start inner teams at once. LLVM's runtime gives a team's threads to another master before it reports the
 * end of their region. */
static FRAME void nested_with_shared_pool(void) {
    omp_set_max_active_levels(2);
#pragma omp parallel num_threads(4)
    for (int i = 0; i < 1000; i++) inner_team(0);
}

/* The region has one thread, although two are asked for. */
static FRAME void serialised(void) {
#pragma omp parallel if (0) num_threads(2)
    work(100);
}

/* The task's body ends at once, but the task only when its event is fulfilled. */
static FRAME void detached(void) {
    int stage = 0;
#pragma omp parallel num_threads(2)
#pragma omp master
    {
        omp_event_handle_t event = 0;
#pragma omp task detach(event) shared(stage) depend(out : stage)
        stage = 1;
#pragma omp task shared(stage) depend(inout : stage)
        stage *= 2;
        work(100);
        omp_fulfill_event(event);
#pragma omp taskwait
    }
    REQUIRE(stage == 2);
}

static FRAME void league(void) {
    int teams = 0;
#pragma omp teams num_teams(2) reduction(+ : teams)
    {
#pragma omp parallel num_threads(1)
        work(100);
        teams++;
    }
    REQUIRE(teams == 2);
}

static FRAME void cancelled(void) {
#pragma omp parallel num_threads(2)
    {
        if (ME == 0) {
#pragma omp cancel parallel
        }
#pragma omp barrier
        REQUIRE(!omp_get_cancellation());
    }
    smaller_team();
}

static FRAME void *helper(void *argument) {
    inner_team(50);
    return argument;
}

/* Two threads start teams at once, of which only one is the main thread. */
static FRAME void concurrent(void) {
    pthread_t thread;
    inner_team(0);
    pthread_create(&thread, NULL, helper, NULL);
    inner_team(400);
    pthread_join(thread, NULL);
}

static FRAME void exits_in_region(void) {
#pragma omp parallel num_threads(2)
    {
        work(ME ? 9000 : 300);
        exit(0);
    }
}

static FRAME void split(int depth) {
    if (depth == 0) return;
#pragma omp parallel num_threads(1)
    split(depth - 1), split(depth - 1);
}

static FRAME void recursive_regions(void) { split(14); }

static FRAME void forks(void) {
    smaller_team();
    if (fork() == 0) exit(0);
    wait(NULL);
}

#ifndef __clang__
void GOMP_parallel_start(void (*body)(void *), void *data, unsigned threads);
void GOMP_parallel_end(void);

static FRAME void old_body(void *unit) { work(*(long *)unit * (ME + 1)); }

/* Starts a region as GCC before 4.9 did: the caller runs the body itself, between two calls of the runtime. */
static FRAME void old_form(void) {
    long unit = 200;
    GOMP_parallel_start(old_body, &unit, 2);
    old_body(&unit);
    GOMP_parallel_end();
}
#endif

#ifdef WITH_MPI
/* Rank 0 has three threads, and rank 1 has one. The run takes 800 ms. Rank 0 spends 200 ms in serial code and 600 ms in
 * its region, and rank 1 spends 400 ms in its region. */
static FRAME void unequal_teams(void) {
    const int rank = world_rank();
    work(rank ? 0 : 200);
#pragma omp parallel num_threads(rank ? 1 : 3)
    work(rank ? 400 : 600);
}

static FRAME void exchange(int rank) {
    MPI_Sendrecv_replace(&rank, 1, MPI_INT, 1 - rank, ME, 1 - rank, ME, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* Rank 0's worker waits 300 ms in MPI for rank 1's. */
static FRAME void mpi_in_regions(void) {
    const int rank = world_rank();
#pragma omp parallel num_threads(2)
    {
        work(rank && ME ? 600 : 300);
        exchange(rank);
    }
}
#endif

int main(int argc, char **argv) {
#ifdef WITH_MPI
    int provided;
    inner_team(0);
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    SCENARIO(unequal_teams);
    SCENARIO(mpi_in_regions);
#endif
#ifndef __clang__
    SCENARIO(old_form);
#endif
    SCENARIO(barriers);
    SCENARIO(many_barriers);
    SCENARIO(locks);
    SCENARIO(tasks_in_barrier);
    SCENARIO(task_kinds);
    SCENARIO(combined_forms);
    SCENARIO(nested);
    SCENARIO(nested_with_shared_pool);
    SCENARIO(serialised);
    SCENARIO(detached);
    SCENARIO(league);
    SCENARIO(cancelled);
    SCENARIO(concurrent);
    SCENARIO(exits_in_region);
    SCENARIO(recursive_regions);
    SCENARIO(forks);
#ifdef WITH_MPI
    MPI_Finalize();
    inner_team(0);
#endif
    return 0;
}
