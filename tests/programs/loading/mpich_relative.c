/* A layer over MPICH that stands in for a library which is made from it. popmeter takes the layer for the MPI library,
 * since it has PMPI_Comm_rank.
 *
 * Its version text is that of ParaStation MPI. With -DERRATUM, the partitioned calls have the signatures of the MPI
 * Forum's header for the standard ABI: an int for the count, and large-count forms. */
#define _GNU_SOURCE
#include <dlfcn.h>

/* These are MPICH's handles. Its header would contradict the signatures below. */
typedef int Handle;

int PMPI_Comm_rank(Handle comm, int *rank) {
    return ((int (*)(Handle, int *))dlsym(RTLD_NEXT, "PMPI_Comm_rank"))(comm, rank);
}

#ifdef ERRATUM
#define PARTITIONED(name, real, Count)                                                                              \
    int name(void *data, int parts, Count count, Handle type, int peer, int tag, Handle comm, Handle info, Handle *made) { \
        typedef int Real(void *, int, long, Handle, int, int, Handle, Handle, Handle *);                            \
        return ((Real *)dlsym(RTLD_NEXT, real))(data, parts, count, type, peer, tag, comm, info, made);             \
    }
PARTITIONED(MPI_Psend_init, "PMPI_Psend_init", int)
PARTITIONED(MPI_Precv_init, "PMPI_Precv_init", int)
PARTITIONED(MPI_Psend_init_c, "PMPI_Psend_init", long)
PARTITIONED(MPI_Precv_init_c, "PMPI_Precv_init", long)
PARTITIONED(PMPI_Psend_init_c, "PMPI_Psend_init", long)
PARTITIONED(PMPI_Precv_init_c, "PMPI_Precv_init", long)
#else
int PMPI_Get_library_version(char *text, int *length) {
    const char own[] = "=== ParaStation MPI 5.14.0-1 ===\nVersion(PSMPI): 5.14.0-1+confset(gcc)\nMPICH Version:      4.3.2\n";
    for (*length = 0; *length < (int)sizeof own; ++*length) text[*length] = own[*length];
    return 0;
}
#endif
