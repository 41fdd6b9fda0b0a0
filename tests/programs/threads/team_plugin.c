/* A library for dlopen with one parallel region, which prints 3 if both threads have asked the right runtime for their
 * number. It shows that popmeter forwards each module's calls to that module's own runtime.
 *
 * The region and its barrier are both reached by tail calls, so their return addresses do not tell the calling
 * module. */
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
