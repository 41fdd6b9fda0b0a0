/* CUDA programs of known timing, for the stand-in driver. With WITH_MPI they run on several ranks, and with WITH_PROFILER one
 * of them uses CUPTI itself. */
#include <cuda_runtime_api.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

#include "../common/support.h"
#include "stand_in.h"

static int rank;
/* The handles of the contexts of the two devices, and of the streams after the default one. */
// NOLINTBEGIN(performance-no-int-to-ptr)
static const CUcontext contexts[] = {(CUcontext)1, (CUcontext)2};
static const CUstream streams[] = {NULL, (CUstream)1, (CUstream)2};
// NOLINTEND(performance-no-int-to-ptr)

FRAME static void launch(const char *name, long microseconds, int stream) {
    cudaLaunchKernel(&(struct kernel){name, microseconds}, (dim3){1, 1, 1}, (dim3){1, 1, 1}, NULL, 0, streams[stream]);
}

static void barrier(void) {
#ifdef WITH_MPI
    MPI_Barrier(MPI_COMM_WORLD);
#endif
}

/* In units of 100 ms, rank 0 has kernels from 0 to 4 and from 3 to 6, and a copy from 5 to 7. Rank 1 has a kernel from 1 to
 * 5, and a copy from 5 to 9. The run ends at 10. */
FRAME static void two_devices(void) {
    if (rank == 0) {
        launch("_Z5saxpyPf", 400000, 0);
        work(300);
        launch("stencil", 300000, 1);
        work(200);
        cuMemcpyHtoDAsync(0, NULL, 200000000, streams[2]);
        cudaDeviceSynchronize();
    } else {
        work(100);
        launch("_Z5saxpyPf", 400000, 0);
        cuMemcpyHtoDAsync(0, NULL, 400000000, streams[0]);
        cudaDeviceSynchronize();
        work(100);
    }
    barrier();
}

/* Two ranks have a kernel each, from 0 to 4 and from 3 to 8. The run ends at 10. */
FRAME static void in_turns(void) {
    if (rank == 1) work(300);
    launch("stencil", 400000 + 100000 * rank, 0);
    cudaDeviceSynchronize();
    if (rank == 1) work(200);
    barrier();
}

FRAME static void both_devices(void) {
    for (int device = 0; device < 2; device++) {
        cuCtxSetCurrent(contexts[device]);
        launch("stencil", 400000, 0);
    }
    cudaDeviceSynchronize();
}

FRAME static void every_kind(void) {
    CUdeviceptr pointer;
    cuMemAlloc(&pointer, 8);
    cuMemcpyHtoDAsync(pointer, NULL, 1000000, NULL);
    cuMemsetD8Async(pointer, 0, 2000000, NULL);
    cuMemcpyPeerAsync(pointer, NULL, pointer, NULL, 3000000, NULL);
    static const struct kernel graph[] = {{"first_node", 4000}, {"second_node", 5000}, {NULL, 0}};
    for (int repeat = 0; repeat < 3; repeat++) cuGraphLaunch((CUgraphExec)graph, NULL);
    cuLaunchKernel((CUfunction) & (struct kernel){"ncclDevKernel_AllReduce", 200000}, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL);
    cuStreamSynchronize(NULL);
}

#ifdef WITH_MPI
/* MPI calls this from inside MPI_Reduce, so it does what a GPU-aware MPI library does. */
static void reduce_on_device(void *in, void *out, int *count, MPI_Datatype *type) {
    REQUIRE(in && out && count && type);
    cuMemcpyHtoDAsync(0, NULL, 200000000, NULL);
    cuStreamSynchronize(NULL);
}

FRAME static void inside_mpi(void) {
    MPI_Op operation;
    int in = 1, out = 1;
    MPI_Op_create(reduce_on_device, 1, &operation);
    MPI_Reduce(&in, &out, 1, MPI_INT, operation, 0, MPI_COMM_WORLD);
}
#endif

/* Launches as many kernels of no length as the variable LAUNCHES says, and a few long ones. */
FRAME static void many_launches(void) {
    const char *launches = getenv("LAUNCHES");
    REQUIRE(launches != NULL);
    for (long left = launches ? strtol(launches, NULL, 10) : 0; left > 0; left--) {
        launch(left % 100 ? "tiny" : "larger", left % 100 ? 0 : 1, 0);
        if (left % 500 == 0) cudaDeviceSynchronize();
    }
    cudaDeviceSynchronize();
}

FRAME static void never_waits(void) {
    launch("endless", 100000000, 1);
    for (int step = 0; step < 200; step++) launch("tiny", 0, 0);
    work(50);
}

FRAME static void stops_abruptly(void) {
    launch("stencil", 100000, 0);
    cudaDeviceSynchronize();
    _exit(0);
}

static void exit_now(int signal) { exit(signal != SIGALRM); }  // NOLINT(bugprone-signal-handler): programs do this.

FRAME static void exits_in_handler(void) {
    REQUIRE(signal(SIGALRM, exit_now) != SIG_ERR);
    launch("tiny", 0, 0);
    ualarm(5000, 0);
    for (;;) launch("tiny", 0, 0);
}

FRAME static void drops_context(void) {
    launch("stencil", 1000, 0);
    cuCtxSetCurrent(NULL);
}

static void *launch_and_wait(void *unused) {
    launch("stencil", 100000, 0);
    cudaDeviceSynchronize();
    return unused;
}

FRAME static void from_helper(void) {
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, launch_and_wait, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

#ifdef WITH_PROFILER
static void lend(uint8_t **buffer, size_t *size, size_t *most) {
    *size = 1 << 20;
    *buffer = malloc(*size);
    *most = 0;
}

static void print_records(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t used) {
    REQUIRE(!context && !stream && used <= size);
    for (CUpti_Activity *record = NULL; cuptiActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS;) {
        /* All versions of the record of a kernel have its start in their third word. */
        long age = time(NULL) - (long)(((uint64_t *)record)[2] / 1000000000);
        printf("kind %d, %s\n", record->kind, labs(age) < 60 ? "just now" : "at another time");
    }
    free(buffer);
}

static void ignore(void *data, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *call) {
    printf("unexpected callback %p %d %u %p\n", data, domain, id, call);
}

FRAME static void own_profiler(void) {
    launch("before", 1000, 0);
    cudaDeviceSynchronize();
    CUpti_SubscriberHandle subscriber;
    printf("subscribing gives %d\n", cuptiSubscribe(&subscriber, ignore, NULL));
    cuptiActivityRegisterCallbacks(lend, print_records);
    cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    launch("profiled", 1000, 0);
    cuMemsetD8Async(0, 0, 1, NULL);
    cudaDeviceSynchronize();
    cuptiActivityFlushAll(0);
}
#endif

#ifdef WITH_MPI
static void finalize(void) { MPI_Finalize(); }
#endif

int main(int argc, char **argv) {
    /* Without a scenario, CUDA is started as early as an MPI library does that. */
    if (argc == 1) cuInit(0);
#ifdef WITH_MPI
    MPI_Init(&argc, &argv);
    /* This runs after the exit handlers of CUDA. */
    if (getenv("FINALIZE_AT_EXIT")) REQUIRE(atexit(finalize) == 0);
    rank = world_rank();
#endif
    cuInit(0);
    /* A further argument gives each rank a device of its own. */
    if (argc > 1) cuCtxSetCurrent(contexts[argc > 2 ? rank : 0]);
    barrier();
    SCENARIO(two_devices);
    SCENARIO(in_turns);
    SCENARIO(both_devices);
    SCENARIO(every_kind);
    SCENARIO(many_launches);
    SCENARIO(never_waits);
    SCENARIO(stops_abruptly);
    SCENARIO(exits_in_handler);
    SCENARIO(drops_context);
    SCENARIO(from_helper);
#ifdef WITH_PROFILER
    SCENARIO(own_profiler);
#endif
#ifdef WITH_MPI
    SCENARIO(inside_mpi);
    if (!getenv("FINALIZE_AT_EXIT")) finalize();
#endif
}
