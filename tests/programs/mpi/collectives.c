/* Makes every collective call in its blocking, non-blocking and persistent form on three ranks, and states its counts
 * through expect.h. Wherever MPI ignores an argument, the program passes an invalid one. It shows that popmeter counts
 * the right bytes, and reads only significant arguments. */
#include "expect.h"

static MPI_Request request;

#define IMMEDIATE(function, size, bytes_out, bytes_in, ...) \
    SIZED(function, __VA_ARGS__, &request), exchanged_as(size, bytes_out, bytes_in), WAIT(&request)

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
#define PREPARE(name, ...) SIZED(MPI_##name##_init, __VA_ARGS__)
#else
#include <mpi-ext.h>
#define PREPARE(name, ...) CALL(MPIX_##name##_init, __VA_ARGS__)
#endif

#define PERSISTENT(name, size, bytes_out, bytes_in, ...)                                \
    PREPARE(name, __VA_ARGS__, MPI_INFO_NULL, &request);                                \
    CALL(MPI_Start, &request), exchanged_as(size, bytes_out, bytes_in), WAIT(&request); \
    CALL(MPI_Request_free, &request)

/* Makes a collective call in all three forms. On this rank, each must count a message of this size, and these outgoing
 * and incoming bytes. */
#define FORMS_AS(size, name, immediate, bytes_out, bytes_in, ...)               \
    SIZED(MPI_##name, __VA_ARGS__), exchanged_as(size, bytes_out, bytes_in);    \
    IMMEDIATE(MPI_##immediate, size, bytes_out, bytes_in, __VA_ARGS__);         \
    PERSISTENT(name, size, bytes_out, bytes_in, __VA_ARGS__)

/* The same for a call whose message has the size of the larger of those two. */
#define FORMS(name, immediate, bytes_out, bytes_in, ...) \
    FORMS_AS(larger(bytes_out, bytes_in), name, immediate, bytes_out, bytes_in, __VA_ARGS__)

/* In the calls with a count for each rank, rank i has i + 1 elements. */
static const Count counts[] = {1, 2, 3};
static const Displacement places[] = {0, 16, 32};
static const MPI_Aint offsets[] = {0, 64, 128};

static FRAME void rooted(void) {
    const int root = rank == 1, own = rank + 1;
    MPI_Datatype at_root = root ? MPI_INT : NO_TYPE;
    FORMS_AS(20, Bcast, Ibcast, root ? 60 : 0, 20, in, 5, MPI_INT, 1, WORLD);
    FORMS(Bcast, Ibcast, 0, 0, in, 0, MPI_INT, 1, WORLD);
    FORMS(Scatter, Iscatter, root ? 24 : 0, 8, out, 2, at_root, in, 2, MPI_INT, 1, WORLD);
    FORMS(Scatterv, Iscatterv, root ? 24 : 0, 4L * own, out, root ? counts : NULL, places, at_root, in, own, MPI_INT, 1, WORLD);
    FORMS_AS(16, Reduce, Ireduce, 16, root ? 48 : 0, out, in, 2, MPI_DOUBLE, MPI_SUM, 1, WORLD);
    FORMS(Gather, Igather, 8, root ? 24 : 0, out, 2, MPI_INT, in, 2, at_root, 1, WORLD);
    FORMS(Gatherv, Igatherv, 4L * own, root ? 24 : 0, out, own, MPI_INT, in, root ? counts : NULL, places, at_root, 1, WORLD);
}

static FRAME void rooted_in_place(void) {
    const int root = rank == 1, own = rank + 1;
    MPI_Datatype elsewhere = root ? NO_TYPE : MPI_INT;
    void *buffer = root ? MPI_IN_PLACE : out;
    FORMS(Scatter, Iscatter, root ? 16 : 0, root ? 0 : 8, in, 2, MPI_INT, buffer, 2, elsewhere, 1, WORLD);
    FORMS(Scatterv, Iscatterv, root ? 16 : 0, root ? 0 : 4L * own, in, counts, places, MPI_INT, buffer, own, elsewhere, 1, WORLD);
    FORMS_AS(16, Reduce, Ireduce, root ? 0 : 16, root ? 32 : 0, buffer, in, 2, MPI_DOUBLE, MPI_SUM, 1, WORLD);
    FORMS(Gather, Igather, root ? 0 : 8, root ? 16 : 0, buffer, 2, elsewhere, in, 2, MPI_INT, 1, WORLD);
    FORMS(Gatherv, Igatherv, root ? 0 : 4L * own, root ? 16 : 0, buffer, own, elsewhere, in, counts, places, MPI_INT, 1, WORLD);
}

static FRAME void all_to_all(void) {
    const int own = rank + 1;
    const Count mine[] = {own, own, own};
    const MPI_Datatype types[] = {MPI_CHAR, MPI_SHORT, MPI_INT}, my_type[] = {types[rank], types[rank], types[rank]};
    const long size = 1L << rank;
    FORMS_AS(16, Allreduce, Iallreduce, 48, 48, out, in, 2, MPI_DOUBLE, MPI_SUM, WORLD);
    FORMS(Allgather, Iallgather, 24, 24, out, 2, MPI_INT, in, 2, MPI_INT, WORLD);
    FORMS_AS(24, Allgatherv, Iallgatherv, 12L * own, 24, out, own, MPI_INT, in, counts, places, MPI_INT, WORLD);
    FORMS(Alltoall, Ialltoall, 36, 36, out, 3, MPI_INT, in, 3, MPI_INT, WORLD);
    FORMS(Alltoallv, Ialltoallv, 24, 12L * own, out, counts, places, MPI_INT, in, mine, places, MPI_INT, WORLD);
    FORMS(Alltoallw, Ialltoallw, 17, 3 * size * own, out, counts, places, types, in, mine, places, my_type, WORLD);
    FORMS_AS(24, Reduce_scatter, Ireduce_scatter, 24, 12L * own, out, in, counts, MPI_INT, MPI_SUM, WORLD);
    FORMS(Reduce_scatter_block, Ireduce_scatter_block, 24, 24, out, in, 2, MPI_INT, MPI_SUM, WORLD);
    FORMS_AS(4, Scan, Iscan, 4L * (3 - rank), 4L * own, out, in, 1, MPI_INT, MPI_SUM, WORLD);
    FORMS_AS(4, Exscan, Iexscan, 4L * (2 - rank), 4L * rank, out, in, 1, MPI_INT, MPI_SUM, WORLD);
    BARRIER();
    CALL(MPI_Ibarrier, WORLD, &request), exchanged(0, 0), WAIT(&request);
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
    CALL(MPI_Barrier_init, WORLD, MPI_INFO_NULL, &request);
    CALL(MPI_Start, &request), exchanged(0, 0), WAIT(&request), CALL(MPI_Request_free, &request);
#endif
}

static FRAME void all_in_place(void) {
    const int own = rank + 1;
    const Count twos[] = {2, 2, 2};
    const MPI_Datatype ints[] = {MPI_INT, MPI_INT, MPI_INT};
    FORMS_AS(16, Allreduce, Iallreduce, 32, 32, MPI_IN_PLACE, in, 2, MPI_DOUBLE, MPI_SUM, WORLD);
    FORMS(Allgather, Iallgather, 16, 16, MPI_IN_PLACE, 9, NO_TYPE, in, 2, MPI_INT, WORLD);
    FORMS_AS(24 - 4L * own, Allgatherv, Iallgatherv, 8L * own, 24 - 4L * own, MPI_IN_PLACE, 9, NO_TYPE, in, counts, places, MPI_INT, WORLD);
    FORMS(Alltoall, Ialltoall, 24, 24, MPI_IN_PLACE, 9, NO_TYPE, in, 3, MPI_INT, WORLD);
    FORMS(Alltoallv, Ialltoallv, 16, 16, MPI_IN_PLACE, NULL, NULL, NO_TYPE, in, twos, places, MPI_INT, WORLD);
    SIZED(MPI_Alltoallw, MPI_IN_PLACE, NULL, NULL, NULL, in, twos, places, ints, WORLD), exchanged(16, 16);
    FORMS_AS(24 - 4L * own, Reduce_scatter, Ireduce_scatter, 24 - 4L * own, 8L * own, MPI_IN_PLACE, in, counts, MPI_INT, MPI_SUM, WORLD);
    FORMS(Reduce_scatter_block, Ireduce_scatter_block, 16, 16, MPI_IN_PLACE, in, 2, MPI_INT, MPI_SUM, WORLD);
    FORMS_AS(4, Scan, Iscan, 4L * (2 - rank), 4L * rank, MPI_IN_PLACE, in, 1, MPI_INT, MPI_SUM, WORLD);
}

/* In these calls a block goes to many ranks, or is combined from many. It is a message of 48 bytes, in another class of
 * sizes than two or three such blocks would be. */
static FRAME void blocks_count_once(void) {
    MPI_Comm star;
    const int root = rank == 1, hub = 0, others[] = {1, 2}, weights[] = {1, 1};
    const Count only_first[] = {12, 0, 0};
    const long first = rank == 0 ? 48 : 0;
    FORMS_AS(48, Bcast, Ibcast, root ? 144 : 0, 48, in, 12, MPI_INT, 1, WORLD);
    FORMS_AS(48, Reduce, Ireduce, 48, root ? 144 : 0, out, in, 12, MPI_INT, MPI_SUM, 1, WORLD);
    FORMS_AS(48, Allreduce, Iallreduce, 144, 144, out, in, 12, MPI_INT, MPI_SUM, WORLD);
    FORMS_AS(48, Allgatherv, Iallgatherv, 3 * first, 48, out, first / 4, MPI_INT, in, only_first, places, MPI_INT, WORLD);
    FORMS_AS(48, Reduce_scatter, Ireduce_scatter, 48, 3 * first, out, in, only_first, MPI_INT, MPI_SUM, WORLD);
    CALL(MPI_Dist_graph_create_adjacent, WORLD, rank > 0, &hub, weights, rank ? 0 : 2, others, weights, MPI_INFO_NULL, 0, &star);
    FORMS_AS(48, Neighbor_allgather, Ineighbor_allgather, 2 * first, 48 - first, out, 12, MPI_INT, in, 12, MPI_INT, star);
    CALL(MPI_Comm_free, &star);
}

/* Uses an intercommunicator between the group of ranks 0 and 1 and that of rank 2. */
static FRAME void between_groups(void) {
    MPI_Comm group, inter, merged;
    const int alone = rank == 2, root = alone ? 0 : rank == 0 ? MPI_ROOT : MPI_PROC_NULL;
    const long peers = alone ? 2 : 1;
    CALL(MPI_Comm_split, WORLD, alone, 0, &group);
    CALL(MPI_Intercomm_create, group, 0, WORLD, alone ? 0 : 2, 5, &inter);
    FORMS(Bcast, Ibcast, rank == 0 ? 20 : 0, alone ? 20 : 0, in, 5, MPI_INT, root, inter);
    FORMS(Gatherv, Igatherv, alone ? 0 : 4L * (rank + 1), alone ? 12 : 0, out, rank + 1, alone ? NO_TYPE : MPI_INT, in,
          alone ? counts : NULL, places, alone ? MPI_INT : NO_TYPE, alone ? MPI_ROOT : 0, inter);
    FORMS_AS(8, Allreduce, Iallreduce, 8 * peers, 8 * peers, out, in, 1, MPI_DOUBLE, MPI_SUM, inter);
    FORMS(Allgatherv, Iallgatherv, rank == 0 ? 4 : 8, alone ? 12 : 4, out, rank == 1 ? 2 : 1, MPI_INT, in, counts, places, MPI_INT, inter);
    CALL(MPI_Intercomm_merge, inter, alone, &merged);
    CALL(MPI_Comm_free, &merged), CALL(MPI_Comm_free, &inter), CALL(MPI_Comm_free, &group);
}

#define NEIGHBOURS(comm, destinations, sources)                                                                        \
    FORMS(Neighbor_allgather, Ineighbor_allgather, 8L * (destinations), 8L * (sources), out, 2, MPI_INT, in, 2, MPI_INT, comm); \
    FORMS(Neighbor_allgatherv, Ineighbor_allgatherv, 8L * (destinations), 8L * (sources), out, 2, MPI_INT, in, twos, places, MPI_INT, comm); \
    FORMS(Neighbor_alltoall, Ineighbor_alltoall, 8L * (destinations), 8L * (sources), out, 2, MPI_INT, in, 2, MPI_INT, comm); \
    FORMS(Neighbor_alltoallv, Ineighbor_alltoallv, 8L * (destinations), 8L * (sources), out, twos, places, MPI_INT, in, twos, places, MPI_INT, comm); \
    FORMS(Neighbor_alltoallw, Ineighbor_alltoallw, 8L * (destinations), 8L * (sources), out, twos, offsets, ints, in, twos, offsets, ints, comm); \
    CALL(MPI_Comm_free, &(comm))

/* Uses each kind of topology. The arrays go on past the last neighbour, with values that must not be counted. */
static FRAME void neighbours(void) {
    MPI_Comm comm;
    const Count twos[] = {2, 2, 1000};
    const MPI_Datatype ints[] = {MPI_INT, MPI_INT, NO_TYPE};
    const int size = 3, open = 0, ends[] = {1, 3, 4}, edges[] = {1, 0, 2, 1}, others[] = {1, 2}, weights[] = {1, 1};
    const int degree = rank == 1 ? 2 : 1, hub = 0;
    CALL(MPI_Cart_create, WORLD, 1, &size, &open, 0, &comm);
    NEIGHBOURS(comm, degree, degree);
    CALL(MPI_Graph_create, WORLD, 3, ends, edges, 0, &comm);
    NEIGHBOURS(comm, degree, degree);
    CALL(MPI_Dist_graph_create_adjacent, WORLD, rank > 0, &hub, weights, rank ? 0 : 2, others, weights, MPI_INFO_NULL, 0, &comm);
    NEIGHBOURS(comm, rank ? 0 : 2, rank > 0);
}

static int free_inner(MPI_Comm comm, int key, void *inner, void *state) {
    (void)comm, (void)key, (void)state;
    return MPI_Comm_free(inner);
}

/* Communicators of different sizes get the same handle in turn, one of them after it was freed inside a callback. What
 * popmeter has cached for the old one must not be used for the new. */
static FRAME void reused_handles(void) {
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_inner, &key, NULL);
    for (int round = 0; round < 6; round++) {
        MPI_Comm outer, inner;
        const long size = round % 2 ? 1 : 3;
        CALL(MPI_Comm_dup, round % 2 ? MPI_COMM_SELF : WORLD, &inner);
        CALL(MPI_Comm_split, inner, 0, 0, &outer);
        MPI_Comm_set_attr(outer, key, &inner);
        SIZED(MPI_Allreduce, out, in, 1, MPI_INT, MPI_SUM, inner), exchanged_as(4, 4 * size, 4 * size);
        SIZED(MPI_Allreduce, out, in, 1, MPI_INT, MPI_SUM, outer), exchanged_as(4, 4 * size, 4 * size);
        CALL(MPI_Comm_free, &outer);
    }
}

int main(int argc, char **argv) {
    begin(argc, argv);
    rooted();
    rooted_in_place();
    all_to_all();
    all_in_place();
    blocks_count_once();
    between_groups();
    neighbours();
    reused_handles();
    return end();
}
