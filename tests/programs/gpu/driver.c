/* A stand-in for libcuda, with two functions of the CUDA runtime that call it. It has two devices. Their UUIDs differ from
 * process to process only if the variable FIRST_DEVICE does. */
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <stdint.h>

#include "../common/support.h"
#include "stand_in.h"

enum { DEVICES = 2, STREAMS = 4 };

struct observers stand_in_observers;
static int is_initialised;
static CUcontext context;
static uint64_t free_at[DEVICES][STREAMS];
static uint32_t correlation;
static int depth;

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

/* A context is its device's number plus one. */
static uint32_t device(void) { return (uintptr_t)context - 1; }

FRAME static void report(CUpti_CallbackDomain domain, CUpti_CallbackId id, CUpti_ApiCallbackSite site, uint64_t *kept) {
    if (site == CUPTI_API_ENTER && depth++ == 0) correlation++;
    if (site == CUPTI_API_EXIT) depth--;
    CUpti_CallbackData data = {.callbackSite = site, .correlationData = kept, .correlationId = correlation};
    if (stand_in_observers.call) stand_in_observers.call(domain, id, &data);
}

#define REPORTED(domain, id, statement)             \
    uint64_t kept = 0;                              \
    report(domain, id, CUPTI_API_ENTER, &kept);     \
    statement;                                      \
    report(domain, id, CUPTI_API_EXIT, &kept);      \
    return 0
#define DRIVER_CALL(name, statement) REPORTED(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_##name, statement)
#define RUNTIME_CALL(name, statement) REPORTED(CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_##name, statement)
#define EXPANDED_RUNTIME_CALL(name, statement) RUNTIME_CALL(name, statement)

static void submit(CUpti_ActivityKind kind, const char *name, CUstream stream, uint64_t nanoseconds) {
    uint64_t time = now(), *end = &free_at[device()][(uintptr_t)stream];
    uint64_t start = *end > time ? *end : time;
    *end = start + nanoseconds;
    struct work work = {name, kind, device(), (uintptr_t)stream, correlation, nanoseconds, start - time, *end - time};
    if (stand_in_observers.work) stand_in_observers.work(&work);
}

static void run(const struct kernel *kernel, CUstream stream) {
    submit(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, kernel->name, stream, kernel->microseconds * 1000);
}

static void wait_for(CUstream stream) {
    uint64_t end = free_at[device()][(uintptr_t)stream];
    struct timespec time = {(time_t)(end / 1000000000), (long)(end % 1000000000)};
    while (now() < end) clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL);
}

CUresult cuInit(unsigned flags) {
    const char *path = getenv("CUDA_INJECTION64_PATH");
    void *library = path && !is_initialised ? dlopen(path, RTLD_NOW) : NULL;
    int (*initialise)(void) = library ? dlsym(library, "InitializeInjection") : NULL;
    REQUIRE(flags == 0 && (!initialise || initialise() == 1));
    is_initialised = 1;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    *device = ordinal;
    return !is_initialised ? CUDA_ERROR_NOT_INITIALIZED : ordinal < DEVICES ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
    const char *first = getenv("FIRST_DEVICE");
    *uuid = (CUuuid){{1, (char)(device + (first ? *first : '0'))}};
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
    REQUIRE(device < DEVICES && length > 8);
    for (int index = 0; index <= 8; index++) name[index] = "Stand-in"[index];
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *current) {
    *current = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext current) { DRIVER_CALL(cuCtxSetCurrent, context = current); }

#pragma GCC diagnostic ignored "-Wunused-parameter"

CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned block_x, unsigned block_y,
                        unsigned block_z, unsigned shared, CUstream stream, void **parameters, void **extra) {
    DRIVER_CALL(cuLaunchKernel, run((const struct kernel *)function, stream));
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
    DRIVER_CALL(cuGraphLaunch, for (const struct kernel *node = (void *)graph; node->name; node++) run(node, stream));
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    DRIVER_CALL(cuMemcpyHtoDAsync_v2, submit(CUPTI_ACTIVITY_KIND_MEMCPY, NULL, stream, bytes));
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext of_to, CUdeviceptr from, CUcontext of_from, size_t bytes, CUstream stream) {
    DRIVER_CALL(cuMemcpyPeerAsync, submit(CUPTI_ACTIVITY_KIND_MEMCPY2, NULL, stream, bytes));
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
    DRIVER_CALL(cuMemsetD8Async, submit(CUPTI_ACTIVITY_KIND_MEMSET, NULL, stream, bytes));
}

CUresult cuMemAlloc(CUdeviceptr *pointer, size_t bytes) { DRIVER_CALL(cuMemAlloc_v2, *pointer = bytes); }

CUresult cuStreamSynchronize(CUstream stream) { DRIVER_CALL(cuStreamSynchronize, wait_for(stream)); }

cudaError_t cudaLaunchKernel(const void *function, dim3 grid, dim3 block, void **parameters, size_t shared, cudaStream_t stream) {
    EXPANDED_RUNTIME_CALL(LAUNCH_CALLBACK, cuLaunchKernel((CUfunction)function, 1, 1, 1, 1, 1, 1, 0, stream, parameters, NULL));
}

cudaError_t cudaDeviceSynchronize(void) {
    RUNTIME_CALL(cudaDeviceSynchronize_v3020, for (char *stream = 0; (uintptr_t)stream < STREAMS; stream++) cuStreamSynchronize((CUstream)stream));
}
