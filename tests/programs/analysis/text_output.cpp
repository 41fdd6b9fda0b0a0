// Writes numbers through a C++ stream. It shows that formatting them is found, under the function that asks for it.
#include <mpi.h>

#include <fstream>

#include "../common/support.h"

static FRAME void text_output() {
    std::ofstream file("text");
    file.precision(17);
    for (double start = MPI_Wtime(); MPI_Wtime() - start < 0.4;) file << start << ' ' << 1 / start << '\n';
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    text_output();
    return MPI_Finalize();
}
