/* Integrates 4 / (1 + x^2) over ranks and threads, in a region that popmeter can focus on. */
#include <mpi.h>
#include <popmeter.h>
#include <stdio.h>

enum { STEPS = 20000000 };

int main(int argc, char **argv) {
    int provided, rank, ranks;
    double part = 0, pi = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    popmeter_region_begin("integrate");
#pragma omp parallel for reduction(+ : part)
    for (int step = rank; step < STEPS; step += ranks) {
        double x = (step + 0.5) / STEPS;
        part += 4 / (1 + x * x) / STEPS;
    }
    MPI_Reduce(&part, &pi, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    popmeter_region_end("integrate");

    if (rank == 0) printf("%.6f\n", pi);
    return MPI_Finalize();
}
