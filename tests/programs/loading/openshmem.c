/* A program with one OpenSHMEM barrier. With -DWITH_INIT it starts MPI itself, and gets to the barrier only if it has an
 * argument: Debian's Open MPI cannot end both in one process. */
#include <mpi.h>

/* These are declared here, since only Open MPI has the header. */
void shmem_init(void);
void shmem_barrier_all(void);
void shmem_finalize(void);

int main(int argc, char **argv) {
#ifdef WITH_INIT
    MPI_Init(&argc, &argv);
    if (argc == 1) return MPI_Finalize();
#else
    (void)argc, (void)argv;
#endif
    shmem_init();
    shmem_barrier_all();
    shmem_finalize();
    return 0;
}
