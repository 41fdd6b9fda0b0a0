/* A team of many OpenMP threads, for measuring the memory that a tool takes for each. Every thread computes for long
 * enough to be sampled, passes barriers and runs tasks.
 *   mpicc -O2 -g -fopenmp many_threads.c -o many_threads && OMP_NUM_THREADS=64 popmeter run ./many_threads */
#include <mpi.h>
#include <time.h>

enum { STEPS = 20, NANOSECONDS_PER_PIECE = 1000000 };

static long cpu_time(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void compute(void) {
    const long end = cpu_time() + NANOSECONDS_PER_PIECE;
    while (cpu_time() < end)
        for (volatile int i = 0; i < 10000;) i = i + 1;
}

int main(int argc, char **argv) {
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    // Clang would unroll a loop with a plain counter, and each copy of the region would have call paths of its own.
    for (volatile int step = 0; step < STEPS; step = step + 1) {
#pragma omp parallel
        {
            compute();
#pragma omp barrier
#pragma omp task
            compute();
        }
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Finalize();
}
