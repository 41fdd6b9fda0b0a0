/* OpenCL programs of known timing, for PoCL's CPU device on x86-64. Their kernel spins for a given number of the processor's
 * time-stamp ticks, so it takes the same time however busy the machine is. Each prints its results. */
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif
#include <stdatomic.h>
#include <x86intrin.h>

#include "../common/support.h"

#define CHECK(call) REQUIRE((call) == CL_SUCCESS)

enum { STEPS = 5, LARGE = 64 << 20 };

static const char *source = "ulong now(void) {"
                            "    uint low, high;"
                            "    __asm__ volatile(\"rdtsc\" : \"=a\"(low), \"=d\"(high));"
                            "    return upsample(high, low);"
                            "}"
                            "void spin(global int *sum, ulong ticks) {"
                            "    for (ulong start = now(); now() - start < ticks;) {}"
                            "    *sum = *sum * 3 + 1;"
                            "}"
                            "kernel void stencil(global int *sum, ulong ticks) { spin(sum, ticks); }"
                            "kernel void chemistry(global int *sum, ulong ticks) { spin(sum, ticks); }";

static int rank;
static double ticks_per_millisecond;
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_kernel stencil, chemistry;
static cl_mem sum, large;
static char *on_host;

static double milliseconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

FRAME static void launch(cl_kernel kernel, double length, cl_event *event) {
    cl_ulong ticks = (cl_ulong)(length * ticks_per_millisecond);
    CHECK(clSetKernelArg(kernel, 0, sizeof(cl_mem), &sum));
    CHECK(clSetKernelArg(kernel, 1, sizeof ticks, &ticks));
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){1}, NULL, 0, NULL, event));
}

static void barrier(void) {
#ifdef WITH_MPI
    MPI_Barrier(MPI_COMM_WORLD);
#endif
}

/* This comes before MPI_Init, and runs each kernel once, since PoCL compiles it then. */
static void set_up(void) {
    double start = milliseconds();
    unsigned long long ticks = __rdtsc();
    cl_platform_id platform;
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &device, NULL));
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    CHECK(clBuildProgram(program, 1, &device, NULL, NULL, NULL));
    stencil = clCreateKernel(program, "stencil", NULL);
    chemistry = clCreateKernel(program, "chemistry", NULL);
    sum = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof(int), &(int){0}, NULL);
    on_host = calloc(LARGE, 1);
    large = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, LARGE, on_host, NULL);
    launch(stencil, 0, NULL);
    launch(chemistry, 0, NULL);
    CHECK(clFinish(queue));
    work(100);
    ticks_per_millisecond = (double)(__rdtsc() - ticks) / (milliseconds() - start);
}

FRAME static void prepare_input(void) { work(120); }

/* The device works for 180 of 300 ms. For 60 of those, the host is busy too. */
FRAME static void idle_device(void) {
    for (int step = 0; step < STEPS; step++) {
        prepare_input();
        launch(stencil, 180, NULL);
        CHECK(clFlush(queue));
        work(60);
        CHECK(clFinish(queue));
        barrier();
    }
}

/* Rank 0's device works for 150 ms, and rank 1's for 300. */
FRAME static void imbalance(void) {
    for (int step = 0; step < STEPS; step++) {
        launch(stencil, 100, NULL);
        launch(chemistry, 50 + 150 * rank, NULL);
        CHECK(clFinish(queue));
        barrier();
    }
}

/* Each step has a kernel of 200 ms, and copies for at least 50 ms. The program measures their exact time. */
static void with_copies(int overlap) {
    cl_command_queue for_copies = clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, NULL);
    double copying = 0;
    for (int step = 0; step < STEPS; step++) {
        launch(stencil, 200, NULL);
        CHECK(overlap ? clFlush(queue) : clFinish(queue));
        for (double enough = copying + 50; copying < enough;) {
            double start = milliseconds();
            CHECK(clEnqueueWriteBuffer(for_copies, large, CL_TRUE, 0, LARGE, on_host, 0, NULL, NULL));
            copying += milliseconds() - start;
        }
        CHECK(clFinish(queue));
    }
    fprintf(stderr, "copying took %f s\n", copying / 1e3);
}

FRAME static void copies_in_turn(void) { with_copies(0); }
FRAME static void copies_overlapped(void) { with_copies(1); }

FRAME static void short_kernels(void) {
    for (int step = 0; step < 50000; step++) launch(stencil, 0, NULL);
}

static void print_queue(cl_command_queue shown) {
    cl_command_queue_properties flags = 99;
    cl_queue_properties list[5] = {9, 9, 9, 9, 9};
    size_t size = 99;
    CHECK(clGetCommandQueueInfo(shown, CL_QUEUE_PROPERTIES, sizeof flags, &flags, NULL));
    int status = clGetCommandQueueInfo(shown, CL_QUEUE_PROPERTIES_ARRAY, sizeof list, list, &size);
    printf("flags %lu, list %d of %zu bytes: %lu %lu %lu %lu\n", flags, status, size, list[0], list[1], list[2], list[3]);
    cl_event event;
    cl_ulong end = 0;
    CHECK(clEnqueueFillBuffer(shown, large, &(char){7}, 1, 0, 4096, 0, NULL, &event));
    CHECK(clWaitForEvents(1, &event));
    status = clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL);
    /* PoCL's worker gives its own reference up a moment after the wait has returned. */
    work(50);
    cl_uint references;
    CHECK(clGetEventInfo(event, CL_EVENT_REFERENCE_COUNT, sizeof references, &references, NULL));
    printf("profiling gives %d and %s time; the event has %u references\n", status, end ? "a" : "no", references);
    CHECK(clReleaseEvent(event));
    CHECK(clReleaseCommandQueue(shown));
}

static void on_completion(cl_event event, cl_int status, void *count) {
    REQUIRE(event && status == CL_COMPLETE);
    atomic_fetch_add((atomic_int *)count, 1);
}

/* Prints all that could show a program that its queues are profiled. */
FRAME static void looks_around(void) {
    print_queue(clCreateCommandQueue(context, device, 0, NULL));
    print_queue(clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, NULL));
    print_queue(clCreateCommandQueueWithProperties(context, device, NULL, NULL));
    for (cl_queue_properties flags = 0; flags < 4; flags++) {
        cl_queue_properties list[] = {CL_QUEUE_PROPERTIES, flags, 0};
        print_queue(clCreateCommandQueueWithProperties(context, device, list, NULL));
    }
    cl_int status = 0;
    cl_command_queue refused = clCreateCommandQueueWithProperties(context, device, (cl_queue_properties[]){12345, 1, 0}, &status);
    printf("a bad property gives %d and %p\n", status, (void *)refused);
    cl_event event = NULL;
    status = clEnqueueReadBuffer(queue, sum, CL_TRUE, 0, 1000, on_host, 0, NULL, &event);
    printf("a bad size gives %d and %p\n", status, (void *)event);

    size_t origin[] = {0, 0, 0}, region[] = {4, 3, 2};
    CHECK(clEnqueueReadBufferRect(queue, large, CL_TRUE, origin, origin, region, 0, 0, 0, 0, on_host, 0, NULL, &event));
    CHECK(clReleaseEvent(event));
    char *mapped = clEnqueueMapBuffer(queue, large, CL_TRUE, CL_MAP_READ, 0, 16, 0, NULL, NULL, &status);
    printf("read %d %d, mapped %d with %d\n", on_host[23], on_host[24], mapped[0], status);
    CHECK(clEnqueueUnmapMemObject(queue, large, mapped, 0, NULL, NULL));

    atomic_int completions = 0;
    launch(chemistry, 1, &event);
    CHECK(clSetEventCallback(event, CL_COMPLETE, on_completion, &completions));
    CHECK(clReleaseEvent(event));
    CHECK(clFinish(queue));
    while (atomic_load(&completions) == 0) work(1);
}

int main(int argc, char **argv) {
    set_up();
#ifdef WITH_MPI
    MPI_Init(&argc, &argv);
    rank = world_rank();
#endif
    SCENARIO(idle_device);
    SCENARIO(imbalance);
    SCENARIO(copies_in_turn);
    SCENARIO(copies_overlapped);
    SCENARIO(short_kernels);
    SCENARIO(looks_around);
    int result;
    CHECK(clEnqueueReadBuffer(queue, sum, CL_TRUE, 0, sizeof result, &result, 0, NULL, NULL));
    if (rank == 0) printf("result %d\n", result);
#ifdef WITH_MPI
    MPI_Finalize();
#endif
}
