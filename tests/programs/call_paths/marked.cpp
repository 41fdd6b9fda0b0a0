// Scenarios that mark regions through popmeter.h, and that stop and start the measurement. They show that regions
// become nodes of the call tree however they are named or nested, and that a pause is left out of the run.
#include <mpi.h>
#include <omp.h>

#include <initializer_list>

#include "popmeter.h"
#include "../common/support.h"

FRAME void exchange() { MPI_Barrier(MPI_COMM_WORLD); }

FRAME void phases() {
    for (int step = 0; step < 2; step++) {
        const popmeter::Region whole("step");
        popmeter_region_begin("uneven");
        work(100L * (1 + world_rank()));
        exchange();
        popmeter_region_end("uneven");
        work(50);
    }
}

FRAME void unbalanced() {
    popmeter_region_end("never begun");
    popmeter_region_begin("outer");
    popmeter_region_begin("never ended");
    popmeter_region_end("outer");
    exchange();
}

FRAME void stop_in_a_team() {
#pragma omp parallel num_threads(2)
#pragma omp master
    popmeter_stop();
}

FRAME void odd_names() {
    for (const char *name : {"<a href=\"x\">&amp;", "\x1b[31mred\n", "caf\xc3\xa9", "caf\xe9", ""}) {
        const popmeter::Region region(name);
        exchange();
    }
}

// Works for 200 ms with the measurement on, and in between for 300 ms with it off. `set` switches it.
template <typename Switch> static void with_pause(Switch set) {
    work(100);
    set(false);
    work(300);
    exchange();
    set(true);
    work(100);
}

FRAME void header() {
    with_pause([](bool is_on) { is_on ? popmeter_start() : popmeter_stop(); });
}

FRAME void pcontrol() {
    with_pause([](bool is_on) { REQUIRE(MPI_Pcontrol(is_on) == MPI_SUCCESS); });
}

#ifdef __clang__
FRAME void control_tool() {
    omp_get_max_threads();
    with_pause([](bool is_on) {
        REQUIRE(omp_control_tool(is_on ? omp_control_tool_start : omp_control_tool_pause, 0, nullptr) == 0);
    });
}
#endif

FRAME void one_rank_stops() {
    MPI_Pcontrol(7);
    if (world_rank() == 0) MPI_Pcontrol(0);
    for (int step = 0; step < 10; step++) exchange();
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    SCENARIO(phases);
    SCENARIO(unbalanced);
    SCENARIO(stop_in_a_team);
    SCENARIO(odd_names);
    SCENARIO(header);
    SCENARIO(pcontrol);
#ifdef __clang__
    SCENARIO(control_tool);
#endif
    SCENARIO(one_rank_stops);
    return MPI_Finalize();
}
