/* Scenarios for sanitizers, valgrind and other preloaded libraries: one without a fault, and one for each kind of fault
 * that those tools find. Each has a parallel region. */
#ifdef WITH_MPI
#include <mpi.h>
#endif

#include <omp.h>

#include "../common/support.h"

static int shared_count;

static FRAME void is_clean(void) {
#pragma omp parallel num_threads(1)
    shared_count++;
}

/* The threads write one after the other, since ThreadSanitizer can miss two writes at the same instant. */
static FRAME void races(void) {
#pragma omp parallel num_threads(2)
    work(50L * omp_get_thread_num()), shared_count = 1;
}

static FRAME void overflows(void) {
    is_clean();
    volatile char *volatile block = malloc(8);
    block[7 + shared_count] = 1;
    free((void *)block);
}

int main(int argc, char **argv) {
#ifdef WITH_MPI
    MPI_Init(&argc, &argv);
#endif
    SCENARIO(is_clean);
    SCENARIO(races);
    SCENARIO(overflows);
#ifdef WITH_MPI
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
#endif
    printf("%d\n", shared_count);
    return 0;
}
