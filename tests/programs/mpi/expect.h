/* For programs on three ranks that state, beside each MPI call, what popmeter must count for it.
 *
 * CALL and SIZED make a call and state its visit; sent, received and exchanged then state what that call moves. Each
 * rank writes these statements as lines of "function call metric value" to the file expected.<rank>. With -DLARGE,
 * SIZED makes the large-count form of a call, whose name ends in _c. */
#ifndef EXPECT_H
#define EXPECT_H

#include <mpi.h>

#include "../common/support.h"
#include "size_classes.h"

#ifdef LARGE
typedef MPI_Count Count;
typedef MPI_Aint Displacement;
#define SIZED(function, ...) CALL(function##_c, __VA_ARGS__)
#else
typedef int Count;
typedef int Displacement;
#define SIZED(function, ...) CALL(function, __VA_ARGS__)
#endif

/* NO_TYPE is passed for datatypes that MPI ignores. A tool that asked for their size would abort the program. */
#define NO_TYPE MPI_DATATYPE_NULL
#define WORLD MPI_COMM_WORLD

#define CALL(function, ...) (visit(__func__, #function), REQUIRE(function(__VA_ARGS__) == MPI_SUCCESS))
#define WAIT(request) CALL(MPI_Wait, request, MPI_STATUS_IGNORE)

static FILE *expected;
static const char *last_caller, *last_call;
static int rank, left, right;
static double out[1000], in[1000];

/* States that the latest call adds `value` to `metric`. */
static inline void expect(const char *metric, long value) {
    REQUIRE(fprintf(expected, "%s %s %s %ld\n", last_caller, last_call, metric, value) > 0);
}

static inline void visit(const char *caller, const char *call) {
    last_caller = caller;
    last_call = call;
    expect("visits", 1);
}

static inline void message_of(long bytes) { expect(size_metric(bytes), 1); }

/* States one send. Cube counts a message without data as a synchronisation. */
static inline void sent(long bytes) {
    expect(bytes ? "comms_send" : "syncs_send", 1);
    expect("bytes_sent", bytes);
    message_of(bytes);
}

static inline void received(long bytes) {
    expect(bytes ? "comms_recv" : "syncs_recv", 1);
    expect("bytes_rcvd", bytes);
    message_of(bytes);
}

/* States one collective operation, with the size of its message and the bytes that this rank gives and gets. */
static inline void exchanged_as(long size, long outgoing, long incoming) {
    const char *kinds[2][2] = {{"syncs_coll", "comms_cdst"}, {"comms_csrc", "comms_cxch"}};
    expect(kinds[outgoing > 0][incoming > 0], 1);
    expect("bytes_cout", outgoing);
    expect("bytes_cin", incoming);
    message_of(size);
}

/* The same for an operation in which each block has a place of its own in the buffers. */
static inline void exchanged(long outgoing, long incoming) { exchanged_as(larger(outgoing, incoming), outgoing, incoming); }

#define BARRIER() (CALL(MPI_Barrier, WORLD), exchanged(0, 0))

/* Starts MPI and opens the file of statements. With any argument, such as "multiple", the program asks for
 * MPI_THREAD_MULTIPLE, under which popmeter tracks requests in a thread-safe way. */
static inline void begin(int argc, char **argv) {
    int provided;
    MPI_Init_thread(&argc, &argv, argc > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    rank = world_rank();
    left = (rank + 2) % 3;
    right = (rank + 1) % 3;
    char name[] = "expected.0";
    name[sizeof name - 2] = "012"[rank];
    expected = fopen(name, "w");
    REQUIRE(expected != NULL);
}

static inline int end(void) {
    REQUIRE(fclose(expected) == 0);
    return MPI_Finalize();
}

#endif
