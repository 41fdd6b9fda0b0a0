/* Scenarios with OpenMP constructs that a runtime reports in unusual ways. With -DNEW_ENTRY_POINTS, it also calls those
 * of new_runtime.c as a compiler would. With -DWITH_MPI it is a hybrid program. */
#ifdef WITH_MPI
#include <mpi.h>
#endif

#include <omp.h>

#include "../common/support.h"

#pragma omp declare target
static FRAME void on_the_host(void) {
    const struct timespec time = {0, 300000000};
    nanosleep(&time, NULL);
}
#pragma omp end declare target

static FRAME void deferred_target(void) {
#pragma omp parallel num_threads(1)
    {
#pragma omp target nowait
        on_the_host();
#pragma omp taskwait
    }
}

static FRAME void region_in_teams(void) {
#pragma omp parallel num_threads(2)
    work(200);
#pragma omp teams num_teams(1) thread_limit(2)
#pragma omp parallel num_threads(2)
    work(200);
}

/* The runtime divides the second loop among the threads with tasks of its own. */
static FRAME void taskloops(void) {
#pragma omp parallel num_threads(2)
#pragma omp single
    {
#pragma omp taskloop num_tasks(4)
        for (int i = 0; i < 4; i++) work(1);
#pragma omp taskloop num_tasks(100)
        for (int i = 0; i < 100; i++) work(1);
    }
}

#ifdef NEW_ENTRY_POINTS
void GOMP_barrier_ext(int kind);
void GOMP_not_yet_known(void);
void __kmpc_fork_call(void *place, int arguments, void (*body)(void));

static FRAME void new_barrier(void) {
#pragma omp parallel num_threads(2)
    {
        work(omp_get_thread_num() == 0 ? 300 : 60);
        GOMP_barrier_ext(2);
        GOMP_not_yet_known();
    }
}

static void body(void) { work(50); }

static FRAME void without_ompt(void) { __kmpc_fork_call(NULL, 0, body); }
#endif

int main(int argc, char **argv) {
#ifdef WITH_MPI
    MPI_Init(&argc, &argv);
#endif
    SCENARIO(deferred_target);
    SCENARIO(region_in_teams);
    SCENARIO(taskloops);
#ifdef NEW_ENTRY_POINTS
    SCENARIO(new_barrier);
    SCENARIO(without_ompt);
#endif
#ifdef WITH_MPI
    MPI_Finalize();
#endif
    return 0;
}
