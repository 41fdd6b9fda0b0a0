// CUDA programs of known timing, for a real GPU. scripts/test-gpu runs them. Each prints its result and its own
// measurements as JSON. All that they are planted to do lies in functions that are named after the scenario.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>

#define FRAME __attribute__((noinline))
#define CHECK(call) check(call, #call)

static void check(cudaError_t status, const char *call) {
    if (status == cudaSuccess) return;
    fprintf(stderr, "%s: %s\n", call, cudaGetErrorString(status));
    exit(3);
}

__device__ unsigned long long device_nanoseconds() {
    unsigned long long time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

__global__ void spin(unsigned *sum, unsigned long long milliseconds) {
    for (const unsigned long long start = device_nanoseconds(); device_nanoseconds() - start < milliseconds * 1000000;) {}
    atomicAdd(sum, 1);
}

static const int STEPS = 5;
static const size_t LARGE = 256 << 20;
static unsigned *sum;
static cudaStream_t streams[2];
static char *on_host, *on_device;
// What the scenario has measured itself, in seconds.
static double in_kernels, in_copies, per_launch;

// Runs `enqueue` between two events, waits for it, and returns the seconds between the events.
template <class Enqueue> static double timed(cudaStream_t stream, Enqueue enqueue) {
    cudaEvent_t start, end;
    CHECK(cudaEventCreate(&start));
    CHECK(cudaEventCreate(&end));
    CHECK(cudaEventRecord(start, stream));
    enqueue();
    CHECK(cudaEventRecord(end, stream));
    CHECK(cudaEventSynchronize(end));
    float milliseconds = 0;
    CHECK(cudaEventElapsedTime(&milliseconds, start, end));
    return milliseconds / 1e3;
}

FRAME void prepare_input() { std::this_thread::sleep_for(std::chrono::milliseconds(120)); }

// The device works for 180 of 300 ms.
FRAME void idle_device() {
    for (int step = 0; step < STEPS; step++) {
        prepare_input();
        in_kernels += timed(streams[0], [] { spin<<<1, 1, 0, streams[0]>>>(sum, 180); });
    }
}

// Two kernels run at once, so the device is busy for half of their time.
FRAME void two_streams() {
    for (int step = 0; step < STEPS; step++) {
        spin<<<1, 1, 0, streams[1]>>>(sum, 200);
        in_kernels += 2 * timed(streams[0], [] { spin<<<1, 1, 0, streams[0]>>>(sum, 200); });
        CHECK(cudaDeviceSynchronize());
    }
}

static void copy_large() {
    in_copies += timed(streams[1], [] {
        for (int copy = 0; copy < 4; copy++) CHECK(cudaMemcpyAsync(on_device, on_host, LARGE, cudaMemcpyHostToDevice, streams[1]));
    });
}

FRAME void copies_in_turn() {
    for (int step = 0; step < STEPS; step++) {
        in_kernels += timed(streams[0], [] { spin<<<1, 1, 0, streams[0]>>>(sum, 200); });
        copy_large();
    }
}

FRAME void copies_overlapped() {
    for (int step = 0; step < STEPS; step++) {
        in_kernels += timed(streams[0], [] {
            spin<<<1, 1, 0, streams[0]>>>(sum, 300);
            copy_large();
        });
    }
}

FRAME void graph() {
    cudaGraph_t captured;
    cudaGraphExec_t executable;
    CHECK(cudaStreamBeginCapture(streams[0], cudaStreamCaptureModeGlobal));
    for (int node = 0; node < 4; node++) spin<<<1, 1, 0, streams[0]>>>(sum, 50);
    CHECK(cudaStreamEndCapture(streams[0], &captured));
    CHECK(cudaGraphInstantiateWithFlags(&executable, captured, 0));
    for (int step = 0; step < STEPS; step++) in_kernels += timed(streams[0], [&] { CHECK(cudaGraphLaunch(executable, streams[0])); });
}

FRAME void short_kernels() {
    const int launches = 200000;
    const auto start = std::chrono::steady_clock::now();
    for (int launch = 1; launch <= launches; launch++) {
        spin<<<1, 1, 0, streams[0]>>>(sum, 0);
        if (launch % 500 == 0) CHECK(cudaStreamSynchronize(streams[0]));
    }
    per_launch = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / launches;
}

int main(int argc, char **argv) {
    CHECK(cudaMalloc(&sum, sizeof *sum));
    CHECK(cudaMemset(sum, 0, sizeof *sum));
    CHECK(cudaMalloc(&on_device, LARGE));
    CHECK(cudaMallocHost(&on_host, LARGE));
    for (cudaStream_t &stream : streams) CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    // The first launch loads the kernel.
    spin<<<1, 1>>>(sum, 0);
    CHECK(cudaDeviceSynchronize());
#define SCENARIO(name) \
    if (argc > 1 && argv[1] == std::string(#name)) name()
    SCENARIO(idle_device);
    SCENARIO(two_streams);
    SCENARIO(copies_in_turn);
    SCENARIO(copies_overlapped);
    SCENARIO(graph);
    SCENARIO(short_kernels);
    unsigned result = 0;
    CHECK(cudaMemcpy(&result, sum, sizeof result, cudaMemcpyDeviceToHost));
    printf("{\"result\": %u, \"kernels\": %g, \"copies\": %g, \"launch\": %g}\n", result, in_kernels, in_copies, per_launch);
}
