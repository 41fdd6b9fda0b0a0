/* An instrumented allocator that calls one of its own functions while it holds its lock, on a thread that popmeter has
 * not seen before. With -DIN_CONSTRUCTOR, this is instead a library whose constructor runs a large team, each member
 * of which finds new call paths while the loader's lock is held. */
#include <pthread.h>

#include "../common/support.h"

#ifdef IN_CONSTRUCTOR
static int visits;

static void descend(int number);
static FRAME void left(int number) { descend(number); }
static FRAME void right(int number) { descend(number); }

static FRAME void descend(int number) {
    if (number > 1) return (number % 2 ? left : right)(number / 2);
#pragma omp critical
    visits++;
}

__attribute__((constructor)) static void run_team(void) {
#pragma omp parallel num_threads(32)
    for (int number = 0; number < 300; number++) descend(number);
}

void report(void) { printf("%d\n", visits); }
#else
#define UNINSTRUMENTED __attribute__((no_instrument_function))

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): glibc's names for its own allocator */
extern void *__libc_malloc(size_t size), *__libc_calloc(size_t count, size_t size), *__libc_realloc(void *block, size_t size);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int is_counting, allocations;

static FRAME void count(void) { allocations++; }

static UNINSTRUMENTED void *counted(void *block) {
    pthread_mutex_lock(&lock);
    if (is_counting) count();
    pthread_mutex_unlock(&lock);
    return block;
}

UNINSTRUMENTED void *malloc(size_t size) { return counted(__libc_malloc(size)); }
UNINSTRUMENTED void *calloc(size_t count, size_t size) { return counted(__libc_calloc(count, size)); }
UNINSTRUMENTED void *realloc(void *block, size_t size) { return counted(__libc_realloc(block, size)); }

static UNINSTRUMENTED void *allocate(void *unused) {
    (void)unused;
    return malloc(1);
}

int main(void) {
    pthread_t thread;
    is_counting = 1;
    free(allocate(NULL));
    REQUIRE(pthread_create(&thread, NULL, allocate, NULL) == 0 && pthread_join(thread, NULL) == 0);
    printf("%d\n", allocations > 2);
    return 0;
}
#endif
