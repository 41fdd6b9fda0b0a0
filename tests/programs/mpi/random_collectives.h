/* The collective and one-sided steps of random.c. */
#ifndef RANDOM_COLLECTIVES_H
#define RANDOM_COLLECTIVES_H

#include "random.h"

enum { BLOCK = 4, SPAN = BLOCK * MAX_RANKS };

/* A collective operation, which may stay under way during later steps. */
typedef struct {
    MPI_Request request;
    int out[SPAN], in[SPAN], counts[MAX_RANKS], own_counts[MAX_RANKS], places[MAX_RANKS];
    /* The number of elements of `in` that the standard defines after the operation. */
    int defined;
} Collective;

/* Completes the operation if it is still under way, and adds its result to the checksum. */
static void finish(Collective *c) {
    if (c->request != MPI_REQUEST_NULL) CALL(MPI_Wait, &c->request, MPI_STATUS_IGNORE);
    absorb(c->in, c->defined);
    c->defined = 0;
}

#define EITHER(blocking, immediate, ...) \
    (is_blocking ? CALL(MPI_##blocking, __VA_ARGS__, comm) : CALL(MPI_##immediate, __VA_ARGS__, comm, &c->request))

/* Starts one random collective operation. Its bytes count as if each block were a message, including a rank's block for
 * itself unless the call is in place. */
static FRAME void collective(Dice *dice, Group group, Collective *c) {
    const MPI_Comm comm = group.comm;
    const int rank = group.rank, size = group.size, n = 1 + roll(dice, BLOCK), root = roll(dice, size);
    const int is_blocking = roll(dice, 2), in_place = roll(dice, 3) == 0, is_root = rank == root;
    long total = 0;
    for (int i = 0; i < size; i++) c->counts[i] = roll(dice, BLOCK + 1), c->places[i] = BLOCK * i, total += 4L * c->counts[i];
    for (int i = 0; i < size; i++) c->own_counts[i] = c->counts[rank];
    int *out = fill(c->out, SPAN, rank), *in = fill(c->in, SPAN, 100 + rank), *counts = c->counts, *places = c->places;
    void *source = in_place ? MPI_IN_PLACE : out, *at_root = is_root ? source : out;
    const int mine = counts[rank], root_in_place = is_root && in_place;
    const long block = 4L * n, all = block * (size - in_place), rooted = is_root ? all : 0, own = root_in_place ? 0 : block;
    const long own_part = root_in_place ? 0 : 4L * mine, all_parts = total - 4L * mine * in_place;
    c->defined = SPAN;
    switch (roll(dice, 15)) {
    case 0:
        is_blocking ? CALL(MPI_Barrier, comm) : CALL(MPI_Ibarrier, comm, &c->request);
        return exchanged(0, 0);
    case 1: return EITHER(Bcast, Ibcast, in, n, MPI_INT, root), exchanged_as(block, is_root ? block * size : 0, block);
    case 2:
        EITHER(Reduce, Ireduce, at_root, in, n, MPI_INT, MPI_SUM, root), c->defined *= is_root;
        return exchanged_as(block, own, rooted);
    case 3: return EITHER(Gather, Igather, at_root, n, MPI_INT, in, n, MPI_INT, root), exchanged(own, rooted);
    case 4:
        EITHER(Gatherv, Igatherv, at_root, mine, MPI_INT, in, counts, places, MPI_INT, root);
        return exchanged(own_part, is_root ? all_parts : 0);
    case 5:
        EITHER(Scatter, Iscatter, out, n, MPI_INT, root_in_place ? MPI_IN_PLACE : in, n, MPI_INT, root);
        return exchanged(rooted, own);
    case 6:
        EITHER(Scatterv, Iscatterv, out, counts, places, MPI_INT, root_in_place ? MPI_IN_PLACE : in, mine, MPI_INT, root);
        return exchanged(is_root ? all_parts : 0, own_part);
    case 7: return EITHER(Allreduce, Iallreduce, source, in, n, MPI_INT, MPI_MAX), exchanged_as(block, all, all);
    case 8: return EITHER(Allgather, Iallgather, source, n, MPI_INT, in, n, MPI_INT), exchanged_as(larger(block, all), all, all);
    case 9:
        EITHER(Allgatherv, Iallgatherv, source, mine, MPI_INT, in, counts, places, MPI_INT);
        return exchanged_as(larger(4L * mine, all_parts), 4L * mine * (size - in_place), all_parts);
    case 10: return EITHER(Alltoall, Ialltoall, source, n, MPI_INT, in, n, MPI_INT), exchanged(all, all);
    case 11:
        EITHER(Alltoallv, Ialltoallv, out, counts, places, MPI_INT, in, c->own_counts, places, MPI_INT);
        return exchanged(total, 4L * mine * size);
    case 12:
        EITHER(Reduce_scatter_block, Ireduce_scatter_block, source, in, n, MPI_INT, MPI_SUM), c->defined = n;
        return exchanged_as(larger(block, all), all, all);
    case 13:
        EITHER(Scan, Iscan, source, in, n, MPI_INT, MPI_SUM);
        return exchanged_as(block, block * (size - rank - in_place), block * (rank + 1 - in_place));
    default:
        EITHER(Exscan, Iexscan, out, in, n, MPI_INT, MPI_SUM), c->defined *= rank > 0;
        return exchanged_as(block, block * (size - rank - 1), block * rank);
    }
}

static FRAME void neighbours(Dice *dice, Group group) {
    MPI_Comm line;
    int out[BLOCK], in[2 * BLOCK] = {0};
    const int is_ring = roll(dice, 2) && group.size > 2, n = 1 + roll(dice, BLOCK);
    CALL(MPI_Cart_create, group.comm, 1, &group.size, &is_ring, 0, &line);
    const long bytes = 4L * n * (is_ring ? 2 : (group.rank > 0) + (group.rank < group.size - 1));
    CALL(MPI_Neighbor_allgather, fill(out, BLOCK, group.rank), n, MPI_INT, in, n, MPI_INT, line), exchanged(bytes, bytes);
    absorb(in, 2 * BLOCK);
    CALL(MPI_Comm_free, &line);
}

/* Splits the group in two, and communicates over an intercommunicator between the parts. */
static FRAME void between_groups(Dice *dice, Group group, int tag) {
    if (group.size < 2) return;
    MPI_Comm half, inter, merged;
    const int lower = 1 + roll(dice, group.size - 1), is_upper = group.rank >= lower;
    const long remote = is_upper ? lower : group.size - lower;
    int sum = 0;
    CALL(MPI_Comm_split, group.comm, is_upper, 0, &half);
    CALL(MPI_Intercomm_create, half, 0, group.comm, is_upper ? 0 : lower, tag, &inter);
    CALL(MPI_Allreduce, &group.rank, &sum, 1, MPI_INT, MPI_SUM, inter), exchanged_as(4, 4 * remote, 4 * remote);
    if (group.rank == 0) CALL(MPI_Send, &sum, 1, MPI_INT, (int)remote - 1, 0, inter), sent(4);
    if (group.rank == group.size - 1) CALL(MPI_Recv, &sum, 1, MPI_INT, MPI_ANY_SOURCE, 0, inter, MPI_STATUS_IGNORE), received(4);
    CALL(MPI_Intercomm_merge, inter, !is_upper, &merged);
    CALL(MPI_Bcast, &sum, 1, MPI_INT, 0, merged), exchanged_as(4, group.rank == lower ? 4L * group.size : 0, 4);
    absorb(&sum, 1);
    CALL(MPI_Comm_free, &merged), CALL(MPI_Comm_free, &inter), CALL(MPI_Comm_free, &half);
}

static void accessed(const char *kind, long put, long got) {
    expect(kind, 1), expect("bytes_put", put), expect("bytes_get", got), message_of(larger(put, got));
}

static void synchronised(long partners) { expect("syncs_rma_active", 1), expect("mpi_rma_pairsync_count", partners); }
#define PASSIVE(function, ...) (CALL(function, __VA_ARGS__), expect("syncs_rma_passive", 1))

/* Makes a window, and accesses it in a fence, lock or lock-all epoch. The window has a block for each origin to put
 * into, one that all read, and one that all add to. */
static FRAME void one_sided(Dice *dice, Group group) {
    enum { READ = SPAN, SUM = SPAN + BLOCK, LENGTH = SPAN + 2 * BLOCK };
    MPI_Win win;
    int *memory, out[BLOCK], in[BLOCK] = {0};
    const int n = 1 + roll(dice, BLOCK), target = (group.rank + roll(dice, group.size)) % group.size, style = roll(dice, 3);
    CALL(MPI_Win_allocate, LENGTH * sizeof(int), sizeof(int), MPI_INFO_NULL, group.comm, &memory, &win);
    fill(memory, LENGTH, group.rank), fill(out, BLOCK, 50 + group.rank);
    CALL(MPI_Win_fence, MPI_MODE_NOPRECEDE | (style ? MPI_MODE_NOSUCCEED : 0), win), synchronised(0);
    if (style) CALL(MPI_Barrier, group.comm), exchanged(0, 0);
    if (style == 1) PASSIVE(MPI_Win_lock, roll(dice, 2) ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, target, 0, win);
    if (style == 2) PASSIVE(MPI_Win_lock_all, 0, win);
    CALL(MPI_Put, out, n, MPI_INT, target, (long)BLOCK * group.rank, n, MPI_INT, win), accessed("comms_rma_puts", 4L * n, 0);
    CALL(MPI_Get, in, n, MPI_INT, target, READ, n, MPI_INT, win), accessed("comms_rma_gets", 0, 4L * n);
    CALL(MPI_Accumulate, out, n, MPI_INT, target, SUM, n, MPI_INT, MPI_SUM, win), accessed("comms_rma_atomics", 4L * n, 0);
    if (style == 0) CALL(MPI_Win_fence, MPI_MODE_NOSUCCEED, win), synchronised(group.size);
    if (style == 1) PASSIVE(MPI_Win_unlock, target, win);
    if (style == 2) PASSIVE(MPI_Win_flush, target, win), PASSIVE(MPI_Win_unlock_all, win);
    CALL(MPI_Barrier, group.comm), exchanged(0, 0);
    PASSIVE(MPI_Win_lock, MPI_LOCK_SHARED, group.rank, 0, win);
    absorb(memory, LENGTH), absorb(in, BLOCK);
    PASSIVE(MPI_Win_unlock, group.rank, win);
    CALL(MPI_Win_free, &win);
}

#endif
