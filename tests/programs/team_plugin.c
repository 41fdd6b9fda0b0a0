/* A library for dlopen, whose region and barrier are both reached by tail calls. */
#include <omp.h>
#include <stdio.h>

static int numbers;

static void region(void) {
#pragma omp parallel num_threads(2)
    {
#pragma omp atomic
        numbers += omp_get_thread_num() + 1;
#pragma omp barrier
    }
}

void (*volatile start)(void) = region;

void whole_run(void) {
    start();
    printf("%d\n", numbers);
}
