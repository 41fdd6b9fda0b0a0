/* Multiplies matrices for half a second, with whichever BLAS the loader finds. */
#include <mpi.h>

enum { ORDER = 200 };

void dgemm_(const char *, const char *, const int *, const int *, const int *, const double *, const double *,
            const int *, const double *, const int *, const double *, double *, const int *);

static double factor[ORDER * ORDER], product[ORDER * ORDER];

int main(int argc, char **argv) {
    const int order = ORDER;
    const double one = 1;
    MPI_Init(&argc, &argv);
    for (int at = 0; at < ORDER * ORDER; at++) factor[at] = at;
    for (double end = MPI_Wtime() + 0.5; MPI_Wtime() < end;) {
        dgemm_("N", "N", &order, &order, &order, &one, factor, &order, factor, &order, &one, product, &order);
    }
    return MPI_Finalize();
}
