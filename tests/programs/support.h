/* What the test programs share. */
#ifndef SUPPORT_H
#define SUPPORT_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* A function that keeps its own frame and name. */
#ifdef __clang__
#define FRAME __attribute__((noinline, disable_tail_calls))
#else
#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#endif

#define REQUIRE(condition) require(condition, #condition, __LINE__)

static inline void require(int holds, const char *condition, int line) {
    if (holds) return;
    printf("line %d: %s is false\n", line, condition);
    exit(3);
}

/* Work of known length that needs no core. */
static inline void work(long milliseconds) {
    struct timespec time = {milliseconds / 1000, milliseconds % 1000 * 1000000};
    REQUIRE(nanosleep(&time, NULL) == 0);
}

/* A program with several scenarios runs the one that its first argument names. */
#define SCENARIO(name) \
    if (argc > 1 && strcmp(argv[1], #name) == 0) name()

#ifdef MPI_VERSION
static inline int world_rank(void) {
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}
#endif

#endif
