/* What the steps of random.c share: the random generator, the tally of what popmeter must count, and the checksum of
 * all results. */
#ifndef RANDOM_H
#define RANDOM_H

#include <mpi.h>

#include <stdatomic.h>
#include <stdint.h>

#include "../common/support.h"
#include "size_classes.h"

enum { MAX_RANKS = 8 };

/* A random number generator. All ranks that take part in a step draw the same numbers. */
typedef struct {
    uint64_t state;
} Dice;

static inline uint64_t scramble(uint64_t value) {
    value = (value ^ value >> 31) * 0x9e3779b97f4a7c15U;
    value = (value ^ value >> 29) * 0xd6e8feb86659fd93U;
    return value ^ value >> 32;
}

/* Returns a random number from 0 to `sides` - 1. */
static inline int roll(Dice *dice, int sides) { return (int)(scramble(++dice->state) % (unsigned)sides); }

/* Splits off a generator for a part in which the ranks draw different amounts of numbers, or none, so that the parent
 * stays the same on all. */
static inline Dice fork_dice(Dice *dice) { return (Dice){scramble(++dice->state)}; }

typedef struct {
    MPI_Comm comm;
    int rank, size;
} Group;

static inline Group group_of(MPI_Comm comm) {
    Group group = {comm, 0, 0};
    if (comm != MPI_COMM_NULL) MPI_Comm_rank(comm, &group.rank), MPI_Comm_size(comm, &group.size);
    return group;
}

/* The file of the tally. It has lines of "function call metric value", as in expect.h. */
static FILE *tally;
static _Thread_local const char *last_call;

static inline void expect(const char *metric, long value) {
    REQUIRE(fprintf(tally, "any %s %s %ld\n", last_call, metric, value) > 0);
}

static inline void visit(const char *call) { last_call = call, expect("visits", 1); }
static inline void message_of(long bytes) { expect(size_metric(bytes), 1); }

#define CALL(function, ...) (visit(#function), REQUIRE(function(__VA_ARGS__) == MPI_SUCCESS))

static inline void sent(long bytes) {
    expect(bytes ? "comms_send" : "syncs_send", 1), expect("bytes_sent", bytes), message_of(bytes);
}

static inline void received(long bytes) {
    expect(bytes ? "comms_recv" : "syncs_recv", 1), expect("bytes_rcvd", bytes), message_of(bytes);
}

static inline void exchanged_as(long size, long outgoing, long incoming) {
    const char *kinds[2][2] = {{"syncs_coll", "comms_cdst"}, {"comms_csrc", "comms_cxch"}};
    expect(kinds[outgoing > 0][incoming > 0], 1), expect("bytes_cout", outgoing), expect("bytes_cin", incoming);
    message_of(size);
}

/* The same for an operation in which each block has a place of its own in the buffers. */
static inline void exchanged(long outgoing, long incoming) { exchanged_as(larger(outgoing, incoming), outgoing, incoming); }

/* The checksum of all results. It is a sum, so that it does not depend on the order in which messages arrive. */
static _Atomic uint64_t result;

/* Adds these values to the checksum. */
static inline void absorb(const int *values, int count) {
    uint64_t hash = 1;
    for (int i = 0; i < count; i++) hash = scramble(hash + (unsigned)values[i]);
    result += hash;
}

/* Fills a buffer with values that are small enough to be summed over all ranks, and returns it. */
static inline int *fill(int *values, int count, int salt) {
    if (!values) abort();
    for (int i = 0; i < count; i++) values[i] = (salt + 7 * i) % 10007;
    return values;
}

#endif
