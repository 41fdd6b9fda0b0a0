// Scenarios that compute for known lengths of CPU time, to show that samples land on the right functions. Others do
// things that a sampling signal could disturb, and require that they go as in a bare run.
#include <dlfcn.h>
#include <fcntl.h>
#include <mpi.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <random>
#include <stdexcept>
#include <thread>
#include <vector>

#include "../common/support.h"

static long cpu_micros() {
    timespec now{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

// Uses this many microseconds of CPU time, nearly all in user space, since a perf timer takes no samples in the kernel.
// Reading the clock is a system call, so it is read less often while much time is left.
__attribute__((always_inline)) static inline void burn(long micros) {
    const long end = cpu_micros() + micros;
    for (long left = micros; left > 0; left = end - cpu_micros())
        for (long step = 0; step < 20000 + 50 * left; step++) asm volatile("");
}

FRAME void exchange() { MPI_Barrier(MPI_COMM_WORLD); }
FRAME void heavy(long micros) { burn(3 * micros); }
FRAME void light(long micros) { burn(micros); }

// Spends three quarters of its time in `heavy`. The lengths are random, so that they cannot be in step with the timer.
FRAME void shares() {
    std::minstd_rand lengths(1);
    for (int step = 0; step < 600; step++) {
        exchange();
        heavy(500 + static_cast<long>(lengths() % 1500));
        light(500 + static_cast<long>(lengths() % 1500));
    }
}

FRAME void sleeper() {
    for (int step = 0; step < 20; step++) {
        exchange();
        work(90);
        light(10000);
    }
}

// The two ranks are balanced at first, and then one has three times the work. The phases are long, so that a stall of a
// shared machine is small against them.
FRAME void drift() {
    for (int step = 0; step < 20; step++) {
        work(step >= 10 && world_rank() == 1 ? 150 : 50);
        exchange();
    }
}

FRAME void uneven() {
    for (int step = 0; step < 20; step++) {
        light(30000);
        if (world_rank() == 1) heavy(10000);
        exchange();
    }
}

FRAME void team() {
#pragma omp parallel num_threads(2)
    light(500000);
}

// Computes on a thread that belongs to no OpenMP team.
FRAME void outsider() { std::thread(light, 300000).join(); }

// A sampling signal must not make a sleep or a poll fail with EINTR.
FRAME void interrupted() {
    for (int step = 0; step < 1500; step++) {
        light(400);
        const timespec moment = {0, 1000};
        REQUIRE(nanosleep(&moment, nullptr) == 0);
        REQUIRE(poll(nullptr, 0, step % 8 == 0) == 0);
    }
}

FRAME void thrower(int depth) {
    const std::vector<char> held(100 << depth);
    if (depth == 0) throw std::runtime_error("planted");
    thrower(depth - 1);
}

// Spends its time in malloc, the unwinder, the loader and fork, whose locks a signal handler must not wait for.
FRAME void stress() {
    for (long step = 0, end = cpu_micros() + 1500000; cpu_micros() < end; step++) {
        try {
            thrower(10);
        } catch (const std::runtime_error &error) {
            REQUIRE(strcmp(error.what(), "planted") == 0);
        }
        void *library = dlopen(step % 2 ? "libresolv.so.2" : "libgfortran.so.5", RTLD_NOW);
        REQUIRE(library != nullptr && dlclose(library) == 0);
        if (step % 50 != 0) continue;
        int status = 1;
        const pid_t child = fork();
        if (child == 0) {
            light(2000);
            _exit(0);
        }
        REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    }
}

static volatile sig_atomic_t received;
static void count_signal(int /*unused*/) { received = received + 1; }

// Installs a handler for SIGURG, which is popmeter's sampling signal. The handler must get only the program's own
// signals.
FRAME void own_handler() {
    REQUIRE(signal(SIGURG, count_signal) == SIG_DFL);
    light(300000);
    REQUIRE(received == 0 && raise(SIGURG) == 0 && received == 1);
    struct sigaction action {};
    REQUIRE(sigaction(SIGURG, nullptr, &action) == 0 && action.sa_handler == count_signal);
    REQUIRE(signal(SIGURG, SIG_IGN) == count_signal);
    light(300000);
    REQUIRE(raise(SIGURG) == 0 && received == 1);
}

// A child of vfork resets a signal while it shares the memory of its parent, as in Python's subprocess module. The
// parent must keep its handler.
FRAME void reset_in_a_child() {
    REQUIRE(signal(SIGURG, count_signal) == SIG_DFL);
    // NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork): that is the case to test
    if (vfork() == 0) _exit(signal(SIGURG, SIG_DFL) != count_signal);
    // NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
    int status = 1;
    REQUIRE(wait(&status) > 0 && status == 0 && raise(SIGURG) == 0 && received == 1);
}

// popmeter's signal handler must not run on the program's alternate stack.
FRAME void alternate_stack() {
    static const std::vector<char> untouched(1 << 16, 'x');
    static std::vector<char> memory = untouched;
    const stack_t stack = {memory.data(), 0, memory.size()};
    REQUIRE(sigaltstack(&stack, nullptr) == 0);
    light(100000);
    REQUIRE(memory == untouched);
}

static long mappings() {
    std::ifstream maps("/proc/self/maps");
    return std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
}

static void *cancelled_late(void *result) {
    exchange();
    pthread_cancel(pthread_self());
    return result;
}

// Threads with a pending cancellation must end normally, and must leave no mapping behind.
FRAME void short_threads() {
    const long before = mappings();
    for (int step = 0; step < 300; step++) {
        pthread_t thread{};
        void *result = nullptr;
        REQUIRE(pthread_create(&thread, nullptr, cancelled_late, &step) == 0);
        REQUIRE(pthread_join(thread, &result) == 0 && result == &step);
    }
    REQUIRE(mappings() < before + 100);
}

// While all signals are blocked, no sampling signal may become pending.
FRAME void waits_for_signals() {
    sigset_t all;
    sigfillset(&all);
    REQUIRE(pthread_sigmask(SIG_BLOCK, &all, nullptr) == 0);
    light(100000);
    const timespec none = {0, 0};
    REQUIRE(sigtimedwait(&all, nullptr, &none) == -1);
    REQUIRE(pthread_sigmask(SIG_UNBLOCK, &all, nullptr) == 0);
    light(300000);
}

// Replaces the process with one that prints its timers and its state of signals.
FRAME void replaced() {
    light(100000);
    execlp("cat", "cat", "/proc/self/timers", "/proc/self/status", nullptr);
}

// Touches 1,000 pages, and then computes for half a second on the same core as the other rank.
FRAME void crowded() {
    const size_t page = 4096, size = 1000 * page;
    auto *memory = static_cast<char *>(mmap(nullptr, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    madvise(memory, size, MADV_NOHUGEPAGE);
    for (size_t place = 0; place < size; place += page) memory[place] = 1;
    int core = sched_getcpu();
    MPI_Bcast(&core, 1, MPI_INT, 0, MPI_COMM_WORLD);
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(core, &only);
    REQUIRE(sched_setaffinity(0, sizeof only, &only) == 0);
    light(500000);
}

static double kernel_seconds() {
    rusage usage{};
    REQUIRE(getrusage(RUSAGE_THREAD, &usage) == 0);
    return static_cast<double>(usage.ru_stime.tv_sec) + static_cast<double>(usage.ru_stime.tv_usec) / 1e6;
}

// Both threads compute, and the worker then has the kernel clear a buffer again and again. Each prints its number and the
// seconds that it has spent in the kernel meanwhile.
FRAME void in_kernel() {
    std::vector<char> buffer(1 << 20);
    const int zeros = open("/dev/zero", O_RDONLY);
#pragma omp parallel for num_threads(2) schedule(static)
    for (int thread = 0; thread < 2; thread++) {
        const double before = kernel_seconds();
        light(200000);
        while (thread == 1 && kernel_seconds() < before + 0.3) REQUIRE(read(zeros, buffer.data(), buffer.size()) > 0);
        printf("%d %f\n", thread, kernel_seconds() - before);
    }
}

int main(int argc, char **argv) {
    int provided = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &provided);
    SCENARIO(shares);
    SCENARIO(sleeper);
    SCENARIO(uneven);
    SCENARIO(drift);
    SCENARIO(team);
    SCENARIO(outsider);
    SCENARIO(interrupted);
    SCENARIO(stress);
    SCENARIO(own_handler);
    SCENARIO(reset_in_a_child);
    SCENARIO(alternate_stack);
    SCENARIO(short_threads);
    SCENARIO(waits_for_signals);
    SCENARIO(replaced);
    SCENARIO(crowded);
    SCENARIO(in_kernel);
    return MPI_Finalize();
}
