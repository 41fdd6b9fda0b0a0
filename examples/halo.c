/* Heat diffusion on a strip of rows per rank, with a halo exchange in every step.
 *
 *   mpicc -O2 -g halo.c -o halo && mpirun -n 2 popmeter run ./halo [steps]
 *
 * The strips are unequal on purpose: rank r has 2r + 1 times as many rows as rank 0.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { COLUMNS = 512, BASE_ROWS = 128, STEPS_PER_CHECK = 20 };

typedef double Row[COLUMNS];

/* One rank's part of the grid. It owns rows 1 to `rows`. Rows 0 and rows + 1 are halos, copied from the neighbours. */
typedef struct {
    MPI_Comm line;
    int rows, above, below;
    Row *now, *next;
} Strip;

static void exchange_halos(Strip *strip) {
    MPI_Request requests[4];
    MPI_Irecv(strip->now[0], COLUMNS, MPI_DOUBLE, strip->above, 0, strip->line, &requests[0]);
    MPI_Irecv(strip->now[strip->rows + 1], COLUMNS, MPI_DOUBLE, strip->below, 1, strip->line, &requests[1]);
    MPI_Isend(strip->now[1], COLUMNS, MPI_DOUBLE, strip->above, 1, strip->line, &requests[2]);
    MPI_Isend(strip->now[strip->rows], COLUMNS, MPI_DOUBLE, strip->below, 0, strip->line, &requests[3]);
    MPI_Status statuses[4];
    MPI_Waitall(4, requests, statuses);
}

static void diffuse(Strip *strip) {
    Row *now = strip->now, *next = strip->next;
    for (int i = 1; i <= strip->rows; i++)
        for (int j = 1; j < COLUMNS - 1; j++)
            next[i][j] = 0.25 * (now[i - 1][j] + now[i + 1][j] + now[i][j - 1] + now[i][j + 1]);
    strip->now = next;
    strip->next = now;
}

static double total_heat(const Strip *strip) {
    double heat = 0;
    for (int i = 1; i <= strip->rows; i++)
        for (int j = 0; j < COLUMNS; j++) heat += strip->now[i][j];
    MPI_Allreduce(MPI_IN_PLACE, &heat, 1, MPI_DOUBLE, MPI_SUM, strip->line);
    return heat;
}

static double simulate(Strip *strip, long steps) {
    double heat = 0;
    for (long step = 1; step <= steps; step++) {
        exchange_halos(strip);
        diffuse(strip);
        if (step % STEPS_PER_CHECK == 0) heat = total_heat(strip);
    }
    return heat;
}

int main(int argc, char **argv) {
    int rank, size, periodic = 0;
    Strip strip;
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Cart_create(MPI_COMM_WORLD, 1, &size, &periodic, 0, &strip.line);
    MPI_Comm_rank(strip.line, &rank);
    MPI_Cart_shift(strip.line, 0, 1, &strip.above, &strip.below);

    strip.rows = BASE_ROWS * (2 * rank + 1);
    Row *memory = calloc(2 * ((size_t)strip.rows + 2), sizeof(Row));
    if (!memory) return MPI_Abort(MPI_COMM_WORLD, 1);
    strip.now = memory;
    strip.next = memory + strip.rows + 2;
    for (int i = 1; i <= strip.rows; i++)
        for (int j = 1; j < COLUMNS - 1; j++) strip.now[i][j] = 1;

    long steps = argc > 1 ? strtol(argv[1], NULL, 10) : 5000;
    double heat = simulate(&strip, steps);
    if (rank == 0) printf("heat left after %ld steps: %.1f\n", steps, heat);
    free(memory);
    MPI_Finalize();
    return 0;
}
