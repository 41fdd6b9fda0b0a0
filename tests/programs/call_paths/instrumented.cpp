// A program for -finstrument-functions, whose functions have known visits and times. The scenario `solve` shows that
// popmeter records them exactly. The scenario `disorder` shows that the call tree survives functions that are left
// without their exit hook, and a region that spans functions.
#include <mpi.h>
#include <popmeter.h>

#include <csetjmp>
#include <csignal>

#include "../common/support.h"

static volatile long sink;

static inline void inlined() { work(10); }
FRAME void exchange() { MPI_Barrier(MPI_COMM_WORLD); }
FRAME void slow() { work(world_rank() == 1 ? 40 : 20); }
FRAME void in_team() { work(5); }

namespace grid {
FRAME void step(int) {
    inlined();
    slow();
    exchange();
}
} // namespace grid

FRAME void tiny() { sink = sink + 1; }
FRAME int recurse(int depth) { return depth == 0 ? 0 : 1 + recurse(depth - 1); }

FRAME void solve() {
    for (int step = 0; step < 5; step++) grid::step(step);
    for (int call = 0; call < 200000; call++) tiny();
    recurse(19);
#pragma omp parallel num_threads(2)
    in_team();
}

static jmp_buf back;
FRAME void jumper() { longjmp(back, 1); }
FRAME void thrower() { throw 1; }
FRAME void handler(int) { tiny(); }
FRAME void open_phase() { popmeter_region_begin("phase"); }
FRAME void close_phase() { popmeter_region_end("phase"); }

FRAME void disorder() {
    signal(SIGUSR1, handler);
    for (volatile int round = 0; round < 20; round = round + 1) {
        if (setjmp(back) == 0) jumper();
        try {
            thrower();
        } catch (int) {
            raise(SIGUSR1);
            MPI_Barrier(MPI_COMM_WORLD);
        }
    }
    open_phase();
    exchange();
    close_phase();
    exchange();
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    SCENARIO(solve);
    SCENARIO(disorder);
    return MPI_Finalize();
}
