/* What all test programs share: checks, work of known length, and the choice of a scenario. */
#ifndef SUPPORT_H
#define SUPPORT_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Marks a function that must appear in call paths: it is not inlined, cloned or merged, and makes no tail calls. */
#ifdef __clang__
#define FRAME __attribute__((noinline, disable_tail_calls))
#else
#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#endif

/* Ends the program with status 3 unless the condition holds. Unlike assert, it always evaluates the condition. */
#define REQUIRE(condition) require(condition, #condition, __LINE__)

static inline void require(int holds, const char *condition, int line) {
    if (holds) return;
    printf("line %d: %s is false\n", line, condition);
    exit(3);
}

/* Stands in for computation of known length. It sleeps, so that a test may have more ranks and threads than cores. */
static inline void work(long milliseconds) {
    struct timespec time = {milliseconds / 1000, milliseconds % 1000 * 1000000};
    REQUIRE(nanosleep(&time, NULL) == 0);
}

/* Returns a factor between 0.6 and 1.4 for the length of a step, which is the same on all ranks and has a mean of 1. Short
 * steps that all spin for the same time can fall into step with the kernel's timer tick. The samples, which come at a tick,
 * then keep hitting the same part of the step. */
static inline double varied(unsigned step) {
    unsigned hash = step * 2654435761U;
    hash = (hash ^ hash >> 15) * 2246822519U;
    return 0.6 + 0.8 * (hash >> 8) / (1 << 24);
}

/* For use in main: runs the function `name` if the first argument of the program is that name. */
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
