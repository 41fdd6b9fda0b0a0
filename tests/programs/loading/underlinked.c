/* A plugin that is linked with neither MPI nor an OpenMP runtime. It needs OpenMP, or with -DNEEDS_MPI it needs MPI.
 * With -DOPTIONAL it uses either only if it is there. */
#include <stddef.h>

#if defined(OPTIONAL)
extern int MPI_Finalize(void) __attribute__((weak));
extern void GOMP_barrier(void) __attribute__((weak));

int compute(void) { return (MPI_Finalize != NULL) + 2 * (GOMP_barrier != NULL); }
#elif defined(NEEDS_MPI)
extern int MPI_Finalize(void);

int compute(void) { return 1 + MPI_Finalize(); }
#else
int compute(void) {
    int result = 0;
#pragma omp parallel shared(result)
#pragma omp single
    result = 42;
    return result;
}
#endif
