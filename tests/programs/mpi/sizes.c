/* Sends messages with the least and the most bytes of each class of sizes around three ranks, and states their counts
 * through expect.h. */
#include "expect.h"

enum { SIZES = 20, LARGEST = 128 << 20, SMALL_SIZES = 14 };

static char *outgoing, *incoming;

/* The sizes are 0, 1, 7, 8, 63, 64 and so on. */
static int size_at(int index) { return (1 << (3 * (index / 2))) - (index % 2 == 0); }

/* A receive counts with the size that has arrived, and not with the room that it had. */
static FRAME void one_by_one(void) {
    for (int index = 0; index < SIZES; index++) {
        const int size = size_at(index);
        SIZED(MPI_Sendrecv, outgoing, size, MPI_BYTE, right, 0, incoming, LARGEST, MPI_BYTE, left, 0, WORLD, MPI_STATUS_IGNORE);
        sent(size), received(size);
    }
}

/* One wait completes messages of many classes, and counts each receive by itself. */
static FRAME void all_at_once(void) {
    MPI_Request requests[2 * SMALL_SIZES];
    MPI_Status statuses[2 * SMALL_SIZES];
    char *place = incoming;
    for (int index = 0; index < SMALL_SIZES; index++) {
        const int size = size_at(index);
        SIZED(MPI_Irecv, place, size, MPI_BYTE, left, index, WORLD, &requests[index]);
        SIZED(MPI_Isend, outgoing, size, MPI_BYTE, right, index, WORLD, &requests[SMALL_SIZES + index]), sent(size);
        place += size;
    }
    CALL(MPI_Waitall, 2 * SMALL_SIZES, requests, statuses);
    for (int index = 0; index < SMALL_SIZES; index++) received(size_at(index));
}

int main(int argc, char **argv) {
    begin(argc, argv);
    outgoing = calloc(LARGEST, 1);
    incoming = malloc(LARGEST);
    REQUIRE(outgoing != NULL && incoming != NULL && size_at(SIZES - 1) == LARGEST);
    one_by_one();
    all_at_once();
    free(outgoing), free(incoming);
    return end();
}
