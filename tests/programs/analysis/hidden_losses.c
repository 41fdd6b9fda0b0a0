/* Has one scenario for each loss that POP's efficiencies do not name, and one that computes soundly. In each, `compute`
 * takes a part of the run, and the function that has the scenario's name holds the loss. */
#include <fcntl.h>
#include <malloc.h>
#include <mpi.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../common/support.h"

static volatile double result;

/* Does arithmetic for so many seconds, and reads the clock too seldom for that to count. */
static FRAME void compute(double seconds) {
    for (double end = MPI_Wtime() + seconds; MPI_Wtime() < end;)
        for (int step = 0; step < 100000; step++) result = result * 0.5 + 1;
}

static int has_time_left(double start) { return MPI_Wtime() - start < 0.4; }

static FRAME void sound(void) { compute(0.4); }

static FRAME void post_process(void) {
    if (world_rank() == 0) compute(0.4);
}

/* The block goes back to the kernel each time. It is too small for a huge page, so each of its pages faults again. */
static FRAME void temporaries(void) {
    enum { BYTES = 1 << 20, PAGE = 4096 };
    mallopt(M_MMAP_THRESHOLD, BYTES / 2);
    for (double start = MPI_Wtime(); has_time_left(start);) {
        volatile char *block = malloc(BYTES);
        REQUIRE(block != NULL);
        for (int at = 0; at < BYTES; at += PAGE) block[at] = 1;
        free((void *)block);
    }
}

static FRAME void system_calls(void) {
    static char bytes[1 << 16];
    for (double start = MPI_Wtime(); has_time_left(start);) REQUIRE(syscall(SYS_getrandom, bytes, sizeof bytes, 0) > 0);
}

static FRAME void text_output(void) {
    FILE *file = fopen("text", "w");
    REQUIRE(file != NULL);
    for (double start = MPI_Wtime(); has_time_left(start);) fprintf(file, "%.17e %.17e\n", start, 1 / start);
    REQUIRE(fclose(file) == 0);
}

static FRAME void records(void) {
    static const char record[200];
    const int file = open("records", O_CREAT | O_WRONLY, 0600);
    for (double start = MPI_Wtime(); has_time_left(start);) REQUIRE(pwrite(file, record, sizeof record, 0) > 0);
    REQUIRE(close(file) == 0);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    compute(0.4);
    SCENARIO(sound);
    SCENARIO(post_process);
    SCENARIO(temporaries);
    SCENARIO(system_calls);
    SCENARIO(text_output);
    SCENARIO(records);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
