/* A layer between popmeter and MPI, which lets the program act just before some calls return. That is when MPI has let
 * go of the call's objects, and popmeter has yet to count it. */
#include <mpi.h>

void (*before_return)(void);

static int returning(int result) {
    if (before_return) before_return();
    return result;
}

int MPI_Alltoallw(const void *out, const int out_counts[], const int out_places[], const MPI_Datatype out_types[], void *in,
                  const int in_counts[], const int in_places[], const MPI_Datatype in_types[], MPI_Comm comm) {
    return returning(PMPI_Alltoallw(out, out_counts, out_places, out_types, in, in_counts, in_places, in_types, comm));
}

int MPI_Neighbor_allgather(const void *out, int out_count, MPI_Datatype out_type, void *in, int in_count, MPI_Datatype in_type,
                           MPI_Comm comm) {
    return returning(PMPI_Neighbor_allgather(out, out_count, out_type, in, in_count, in_type, comm));
}

/* Open MPI and MPICH hold on to the group until the epoch ends, but a library need not. So they get a copy of it, which
 * must have one member. */
int MPI_Win_start(MPI_Group group, int assertions, MPI_Win window) {
    MPI_Group copy;
    PMPI_Group_incl(group, 1, (int[]){0}, &copy);
    int result = PMPI_Win_start(copy, assertions, window);
    PMPI_Group_free(&copy);
    return returning(result);
}
