/* The least that a tool can do which times each call: it reads the processor's clock twice, and adds up the difference.
 * scripts/bench preloads it beside the real tools, as the floor under their cost.
 *
 *   OMPI_CC=clang mpicc -O2 -shared -fPIC -ftls-model=initial-exec clock_only.c -o clock_only.so
 *
 * It wraps only the MPI calls of the kernels in this directory. It is also an OMPT tool, which
 * reads the clock once for each event of a parallel region, a barrier or a task. */
#include <mpi.h>
#include <omp-tools.h>
#include <stdint.h>

/* This is volatile, so that the compiler cannot leave out the additions. */
static _Thread_local volatile uint64_t total;

static inline uint64_t ticks(void) {
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    uint64_t value;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(value));
    return value;
#endif
}

#define TIMED(call) \
    const uint64_t start = ticks(); \
    const int result = call; \
    total += ticks() - start; \
    return result

int MPI_Send(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm) {
    TIMED(PMPI_Send(buf, count, datatype, dest, tag, comm));
}

int MPI_Isend(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm, MPI_Request *request) {
    TIMED(PMPI_Isend(buf, count, datatype, dest, tag, comm, request));
}

int MPI_Recv(void *buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm, MPI_Status *status) {
    TIMED(PMPI_Recv(buf, count, datatype, source, tag, comm, status));
}

int MPI_Irecv(void *buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm, MPI_Request *request) {
    TIMED(PMPI_Irecv(buf, count, datatype, source, tag, comm, request));
}

int MPI_Wait(MPI_Request *request, MPI_Status *status) { TIMED(PMPI_Wait(request, status)); }

int MPI_Waitall(int count, MPI_Request requests[], MPI_Status *statuses) { TIMED(PMPI_Waitall(count, requests, statuses)); }

int MPI_Iprobe(int source, int tag, MPI_Comm comm, int *flag, MPI_Status *status) {
    TIMED(PMPI_Iprobe(source, tag, comm, flag, status));
}

int MPI_Allreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op, MPI_Comm comm) {
    TIMED(PMPI_Allreduce(sendbuf, recvbuf, count, datatype, op, comm));
}

/* One function serves all events, since it uses none of their arguments. */
static void on_event(void) { total += ticks(); }

static int initialize(ompt_function_lookup_t lookup, int device, ompt_data_t *data) {
    (void)device, (void)data;
    const ompt_callbacks_t events[] = {ompt_callback_parallel_begin, ompt_callback_parallel_end, ompt_callback_implicit_task,
                                       ompt_callback_sync_region_wait,   ompt_callback_task_create,  ompt_callback_task_schedule};
    const ompt_set_callback_t set_callback = (ompt_set_callback_t)lookup("ompt_set_callback");
    for (unsigned i = 0; i < sizeof events / sizeof *events; i++) set_callback(events[i], on_event);
    return 1;
}

static void finalize(ompt_data_t *data) { (void)data; }

ompt_start_tool_result_t *ompt_start_tool(unsigned version, const char *runtime) {
    (void)version, (void)runtime;
    static ompt_start_tool_result_t tool = {initialize, finalize, {0}};
    return &tool;
}
