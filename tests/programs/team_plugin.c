/* A library for dlopen, whose region and barrier are both reached by tail calls. */
#include <dlfcn.h>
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

void locked_run(void) {
    omp_nest_lock_t lock;
    omp_init_nest_lock(&lock), omp_set_nest_lock(&lock), omp_unset_nest_lock(&lock);
    whole_run();
}

void nothing(void) {}

void go_global(void) { dlopen("./b.so", RTLD_NOW | RTLD_GLOBAL); }

#ifdef AT_LOAD
__attribute__((constructor)) static void on_load(void) { whole_run(); }
#endif
