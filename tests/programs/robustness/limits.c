/* Scenarios that need memory, threads or descriptors, to be run under limits on those. Each prints a result that is the
 * same in every run. With -DWITH_MPI, the program is an MPI program, and each scenario ends in a sum over the ranks. */
#define _GNU_SOURCE
#ifdef WITH_MPI
#include <mpi.h>
#endif

#include <dirent.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "../common/support.h"

static long result;

/* Makes one measured call. */
static FRAME void leaf(void) {
#ifdef WITH_MPI
    int size, rank = world_rank(), from_left;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Sendrecv(&rank, 1, MPI_INT, (rank + 1) % size, 0, &from_left, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    result += 1 + from_left;
#else
#pragma omp parallel num_threads(1)
    result++;
#endif
}

/* Defines a function that calls `next` from one of two places, as the lowest bit of its number says. */
#define BRANCH(name, next)                         \
    static FRAME void name(long number) {          \
        if (number % 2) next(number / 2), turns++; \
        else next(number / 2);                     \
    }
#define FIVE_BRANCHES(name, next) BRANCH(name##4, next) BRANCH(name##3, name##4) BRANCH(name##2, name##3) BRANCH(name##1, name##2) BRANCH(name, name##1)

static volatile long turns;
static FRAME void bottom(long number) { (void)number, leaf(); }
FIVE_BRANCHES(lower, bottom)
FIVE_BRANCHES(middle, lower)
FIVE_BRANCHES(upper, middle)

/* Reaches the leaf through `count` different call paths. */
static void visit_paths(long count) {
    for (long number = 0; number < count; number++) upper(number);
}

static FRAME void team(void) {
#pragma omp parallel reduction(+ : result)
    result++;
}

static void compute(double seconds) {
    for (clock_t end = clock() + (clock_t)(seconds * CLOCKS_PER_SEC); clock() < end;)
        for (volatile int i = 0; i < 100000; i++) {}
}

/* Needs most of its stack and its memory only after popmeter has taken what it can get. */
static FRAME void grows(void) {
    team();
    visit_paths(300);
    for (int step = 0; step < 100000; step++) leaf();
    volatile char deep[64 << 10];
    deep[0] = 1;
    char *volatile memory = malloc(16 << 20);
    REQUIRE(memory != NULL);
    free(memory);
    result += deep[0];
}

static FRAME void briefly(void) { team(), visit_paths(20); }

static FRAME void many_paths(void) { visit_paths(30000); }

static FRAME void many_teams(void) {
    for (int step = 0; step < 10; step++) team();
}

/* Sets the limit on the address space to what is in use, for the middle of the run. */
static FRAME void squeezed(void) {
    struct rlimit before;
    team();
    REQUIRE(getrlimit(RLIMIT_AS, &before) == 0 && setrlimit(RLIMIT_AS, &(struct rlimit){1 << 20, before.rlim_max}) == 0);
    visit_paths(30000);
    REQUIRE(setrlimit(RLIMIT_AS, &before) == 0);
    work(300);
}

static FRAME void locks_memory(void) {
    REQUIRE(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    team(), visit_paths(1000);
    char *volatile memory = malloc(2 << 20);
    REQUIRE(memory != NULL);
    /* Paging out is refused only if they are locked. */
    REQUIRE(madvise((char *)&result - (size_t)&result % 4096, 1, MADV_COLD) == -1);
    free(memory);
}

static FRAME void uses_all_descriptors(void) {
    briefly();
    while (dup(STDIN_FILENO) >= 0) {}
}

static FRAME void enters_a_namespace(void) {
    leaf();
    result = unshare(CLONE_NEWUSER);
}

static void *leaf_and_compute(void *unused) {
    leaf(), compute(0.1);
    return unused;
}

static FRAME void on_a_small_stack(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN);
    REQUIRE(pthread_create(&thread, &attributes, leaf_and_compute, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

static int count_threads(void) {
    int entries = 0;
    DIR *tasks = opendir("/proc/self/task");
    while (readdir(tasks) != NULL) entries++;
    closedir(tasks);
    return entries - 2;
}

/* Prints the number of threads early and late in a run without further calls, and is then killed. */
static FRAME void ages(void) {
    leaf(), compute(0.5);
    printf("%d ", count_threads());
    compute(6);
    printf("%d\n", count_threads());
    REQUIRE(fflush(stdout) == 0);
    work(5500);
    REQUIRE(raise(SIGKILL) == 0);
}

int main(int argc, char **argv) {
#ifdef WITH_MPI
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
#endif
    SCENARIO(grows);
    SCENARIO(briefly);
    SCENARIO(many_paths);
    SCENARIO(many_teams);
    SCENARIO(squeezed);
    SCENARIO(locks_memory);
    SCENARIO(uses_all_descriptors);
    SCENARIO(enters_a_namespace);
    SCENARIO(on_a_small_stack);
    SCENARIO(ages);
#ifdef WITH_MPI
    MPI_Allreduce(MPI_IN_PLACE, &result, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    MPI_Finalize();
#endif
    printf("%ld\n", result);
    return 0;
}
