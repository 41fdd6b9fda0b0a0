/* A stand-in for what other OpenMP runtimes have: entry points that GCC's has gained or may gain, and parallel regions
 * through LLVM's interface without OMPT. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>

#include "../common/support.h"

/* It calls libgomp directly, as a function inside libgomp would. */
void GOMP_barrier_ext(int kind) {
    (void)kind;
    ((void (*)(void))dlsym(dlopen("libgomp.so.1", RTLD_NOW | RTLD_NOLOAD), "GOMP_barrier"))();
}

void GOMP_not_yet_known(void) {}

static void *run_worker(void *body) {
    ((void (*)(void))body)();
    return NULL;
}

void __kmpc_fork_call(void *place, int arguments, void (*body)(void)) {
    (void)place, (void)arguments;
    pthread_t worker;
    REQUIRE(pthread_create(&worker, NULL, run_worker, (void *)body) == 0);
    body();
    pthread_join(worker, NULL);
}
