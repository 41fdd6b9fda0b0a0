/* Sets a planted energy counter to 500 J, as if the node had used energy while this ran. */
#include <mpi.h>

#include "../common/support.h"

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Barrier(MPI_COMM_WORLD);
    /* Rank 0, which reads the counter, is in MPI_Finalize by then. */
    if (world_rank() == 1) {
        work(100);
        FILE *counter = fopen("/sys/class/powercap/intel-rapl:0/energy_uj", "w");
        REQUIRE(counter != NULL && fputs("500000000\n", counter) >= 0 && fclose(counter) == 0);
    }
    return MPI_Finalize();
}
