/* Makes each of 131,072 MPI calls from a stack of its own, for measuring the memory that a tool takes for call paths.
 *   mpicc -O2 -g many_paths.c -o many_paths && mpiexec -n 2 popmeter run ./many_paths */
#include <mpi.h>
#include <stddef.h>

/* A level has two functions, and each calls both of the level below, which doubles the number of stacks. A recursion
 * would not do, since profilers fold its frames. The text in the assembler comment keeps the two from being merged. */
#define FUNCTION(name, below)                          \
    __attribute__((noinline)) static void name(void) { \
        below##_left();                                \
        below##_right();                               \
        __asm__ volatile("/* " #name " */");           \
    }
#define LEVEL(name, below) FUNCTION(name##_left, below) FUNCTION(name##_right, below)
#define FOUR_LEVELS(name, below) LEVEL(name##1, below) LEVEL(name##2, name##1) LEVEL(name##3, name##2) LEVEL(name, name##3)

static void leaf_left(void) { MPI_Barrier(MPI_COMM_SELF); }
static void leaf_right(void) { MPI_Bcast(NULL, 0, MPI_INT, 0, MPI_COMM_SELF); }

FOUR_LEVELS(first, leaf)
FOUR_LEVELS(second, first)
FOUR_LEVELS(third, second)
FOUR_LEVELS(fourth, third)
FUNCTION(all, fourth)

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    all();
    MPI_Finalize();
}
