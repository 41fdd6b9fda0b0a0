/* Makes and frees MPI objects of one kind, each with a new handle, and prints by how many bytes the memory has grown:
 * churn KIND ROUNDS. It shows that popmeter forgets the objects that are gone. */
#include <mpi.h>

#include "../common/resources.h"

static int value, rank;
static MPI_Request request;
static MPI_Win lasting_window;
static MPI_File file;

static void communicators(void) {
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_MAX, comm);
    MPI_Comm_free(&comm);
}

static void windows(void) {
    MPI_Win win;
    int *memory;
    MPI_Win_allocate(sizeof value, 1, MPI_INFO_NULL, MPI_COMM_SELF, &memory, &win);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
}

static void datatypes(void) {
    MPI_Datatype type;
    MPI_Type_contiguous(1, MPI_INT, &type), MPI_Type_commit(&type);
    MPI_Bcast(&value, 1, type, 0, MPI_COMM_SELF);
    MPI_Type_free(&type);
}

static int query(void *state, MPI_Status *status) { return state || !status; }
static int release(void *state) { return state != NULL; }
static int cancel(void *state, int is_complete) { return state && is_complete; }

static void requests(void) {
    MPI_Request both[2];
    MPI_Message message;
    MPI_Grequest_start(query, release, cancel, NULL, &request), MPI_Grequest_complete(request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Send_init(&rank, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &both[0]), MPI_Start(&both[0]);
    MPI_Mprobe(0, 0, MPI_COMM_SELF, &message, MPI_STATUS_IGNORE), MPI_Imrecv(&value, 1, MPI_INT, &message, &both[1]);
    MPI_Waitall(2, both, MPI_STATUSES_IGNORE), MPI_Request_free(&both[0]);
    MPI_Iallreduce(&rank, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_SELF, &request), MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Rget(&value, 1, MPI_INT, 0, 0, 1, MPI_INT, lasting_window, &request), MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void file_requests(void) {
    MPI_File_iread_at(file, 0, &value, 0, MPI_INT, &request), MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Allocates blocks of all small sizes, and adds them to the list `earlier`. They take up what MPI has just freed, so
 * that its next object gets another address. */
static void *occupy(void *earlier) {
    for (size_t size = 24; size < 1040; size += 16) {
        void **block = malloc(size);
        REQUIRE(block != NULL);
        *block = earlier, earlier = block;
    }
    return earlier;
}

static void churn(int argc, char **argv, long rounds) {
    void *occupied = NULL;
    for (long round = 0; round < rounds; round++) {
        SCENARIO(communicators);
        SCENARIO(windows);
        SCENARIO(datatypes);
        SCENARIO(requests);
        SCENARIO(file_requests);
        occupied = occupy(occupied);
    }
    for (void *next; occupied; occupied = next) next = *(void **)occupied, free(occupied);
}

int main(int argc, char **argv) {
    int provided, *memory;
    REQUIRE(argc == 3);
    const long rounds = strtol(argv[2], NULL, 10);
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Win_allocate(sizeof value, 1, MPI_INFO_NULL, MPI_COMM_SELF, &memory, &lasting_window);
    MPI_Win_lock_all(0, lasting_window);
    REQUIRE(MPI_File_open(MPI_COMM_SELF, "empty", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file) == MPI_SUCCESS);
    /* These first rounds let all pools and buffers reach their size. */
    churn(argc, argv, rounds / 2);
    const long before = memory_in_use();
    churn(argc, argv, rounds);
    printf("%ld\n", memory_in_use() - before);
    MPI_File_close(&file), MPI_Win_unlock_all(lasting_window), MPI_Win_free(&lasting_window);
    return MPI_Finalize();
}
