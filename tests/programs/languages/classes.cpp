// Uses templates, MPI's C++ bindings, and an error handler that throws. It shows that C++ names are demangled, and that
// an exception can leave an MPI call through popmeter's wrapper.
#include <mpi.h>

#include <stdexcept>

#include "../common/support.h"

namespace physics {
template <typename Real> struct Field {
    FRAME void operator<<(Real value) { MPI::COMM_WORLD.Allreduce(&value, &sum, 1, MPI::DOUBLE, MPI::SUM); }
    Real sum = 0;
};
} // namespace physics

static void throwing_handler(MPI_Comm *, int *, ...) { throw std::runtime_error("from MPI"); }

static FRAME void fail() {
    int value = 0;
    MPI_Send(&value, 1, MPI_INT, 99, 0, MPI_COMM_WORLD);
}

// MPI is ended by the destructor of a static object.
static const struct Session {
    Session() noexcept { MPI_Init(nullptr, nullptr); }
    ~Session() { MPI_Finalize(); }
} session;

int main() {
    physics::Field<double> field;
    field << 1.5;
    REQUIRE(field.sum == 3);

    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(throwing_handler, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    try {
        fail();
        REQUIRE(false);
    } catch (const std::runtime_error &) {
        work(200);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}
