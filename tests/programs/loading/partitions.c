/* Sends 2 partitions of 5 doubles from rank 0 to rank 1, for a library whose MPI_Psend_init takes an int as its count:
 * first with that call, then with its large-count form. */
#include <mpi.h>

#include "../common/support.h"

typedef int Partitioned(void *, int, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Info, MPI_Request *);
Partitioned send_c __asm__("MPI_Psend_init_c"), receive_c __asm__("MPI_Precv_init_c");

static void transfer(Partitioned *prepare, MPI_Count count) {
    double data[10] = {0};
    MPI_Request request;
    int rank = world_rank();
    REQUIRE(prepare(data, 2, count, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &request) == MPI_SUCCESS);
    MPI_Start(&request);
    if (rank == 0) MPI_Pready_range(0, 1, request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
}

/* The upper half of a register that holds an int is arbitrary, so a compiler may leave this there. */
static FRAME void with_int(void) {
    transfer(world_rank() == 0 ? (Partitioned *)MPI_Psend_init : (Partitioned *)MPI_Precv_init, 7LL << 32 | 5);
}

static FRAME void with_count(void) { transfer(world_rank() == 0 ? send_c : receive_c, 5); }

int main(void) {
    MPI_Init(NULL, NULL);
    with_int();
    with_count();
    return MPI_Finalize();
}
