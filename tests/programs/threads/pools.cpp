// Scenarios in which the master and one other thread, which is not OpenMP's, share some work. The program prints the
// Parallel Efficiency that its own timers imply, and then the seconds of the serial parts, of the other thread's share
// and of the master's waiting. With -DALONE it does not use MPI.
#ifndef ALONE
#include <mpi.h>
#endif
#include <tbb/global_control.h>
#include <tbb/parallel_for.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <future>
#include <mutex>
#include <thread>

#include "../common/support.h"

static std::atomic<long> useful_nanoseconds, serial_nanoseconds, threads_nanoseconds, waited_nanoseconds;

static long now() { return std::chrono::steady_clock::now().time_since_epoch().count(); }

// The time for which the thread has run, or has waited for a core as when the other thread had it. popmeter counts both as
// useful, but not the time that a hypervisor has taken.
static long runnable_time() {
    timespec time{};
    long running = 0, waiting = 0;
    if (FILE *file = fopen("/proc/thread-self/schedstat", "r")) {
        REQUIRE(fscanf(file, "%ld %ld", &running, &waiting) == 2);  // NOLINT(cert-err34-c): the kernel writes valid numbers
        fclose(file);
    }
    REQUIRE(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time) == 0);
    return time.tv_sec * 1'000'000'000 + time.tv_nsec + waiting;
}

// Adds the time for which it exists, by some clock, to a sum.
struct Timer {
    long (*clock)();
    std::atomic<long> &sum;
    long start = clock();
    ~Timer() { sum += clock() - start; }
};

static FRAME void burn(long microseconds) {
    const Timer timer{runnable_time, useful_nanoseconds};
    const long start = now();
    while (now() < start + 1000 * microseconds)
        for (volatile int i = 0; i < 1000;) i = i + 1;
}

static FRAME void serial_part() {
    const Timer timer{now, serial_nanoseconds};
    burn(70'000);
}

static FRAME void masters_share() { burn(30'000); }

static FRAME void threads_share() {
    const Timer timer{runnable_time, threads_nanoseconds};
    burn(110'000);
}

// Each step has a new thread, for which the master waits in a join.
static FRAME void fresh_threads() {
    for (int step = 0; step < 12; step++) {
        serial_part();
        std::thread thread(threads_share);
        masters_share();
        const Timer timer{now, waited_nanoseconds};
        thread.join();
    }
}

// The master waits in a system call that popmeter does not intercept.
static FRAME void futures() {
    for (int step = 0; step < 12; step++) {
        serial_part();
        std::packaged_task<void()> task(threads_share);
        std::future<void> done = task.get_future();
        std::thread thread(std::move(task));
        done.get();
        thread.join();
    }
}

// No thread lives for as long as the time between two samples.
static FRAME void short_threads() {
    for (int step = 0; step < 300; step++) {
        std::thread thread(burn, 5000);
        burn(7000);
        thread.join();
    }
}

// The thread of the next two scenarios is started before MPI is.
static std::mutex lock;
static std::condition_variable changed;
static std::atomic<bool> has_work;
static bool spins;

static FRAME void wait_until_work_is(bool wanted) {
    while (spins && has_work != wanted) std::this_thread::yield();
    std::unique_lock<std::mutex> guard(lock);
    changed.wait(guard, [wanted] { return has_work == wanted; });
}

static void set_work(bool value) {
    const std::lock_guard<std::mutex> guard(lock);
    has_work = value;
    changed.notify_all();
}

static FRAME void serve() {
    for (int step = 0; step < 12; step++) {
        wait_until_work_is(true);
        threads_share();
        set_work(false);
    }
}

static FRAME void sleeping_pool() {
    for (int step = 0; step < 12; step++) {
        serial_part();
        set_work(true);
        masters_share();
        const Timer timer{now, waited_nanoseconds};
        wait_until_work_is(false);
    }
}

static FRAME void spinning_pool() { sleeping_pool(); }

static FRAME void with_tbb() {
    const tbb::global_control two(tbb::global_control::max_allowed_parallelism, 2);
    for (int step = 0; step < 12; step++) {
        serial_part();
        tbb::parallel_for(0, 20, [](int) { burn(10'000); });
    }
}

// The other thread only sleeps, and computes a little.
static FRAME void monitor() {
    std::thread thread([] {
        for (int step = 0; step < 10; step++) burn(2000), work(90);
    });
    burn(1'000'000);
    thread.join();
}

// The thread is started before MPI. It blocks all signals only later, and must never find one pending.
static FRAME void await_signal() {
    wait_until_work_is(true);
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    burn(100'000);
    const timespec at_once = {0, 0};
    REQUIRE(sigtimedwait(&all, nullptr, &at_once) == -1);
    set_work(false);
}

static FRAME void late_mask() { set_work(true), wait_until_work_is(false); }

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    spins = strcmp(argv[1], "spinning_pool") == 0;
    std::thread early;
    if (strstr(argv[1], "_pool")) early = std::thread(serve);
    if (strcmp(argv[1], "late_mask") == 0) early = std::thread(await_signal);
#ifndef ALONE
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
#endif
    const long start = now();
    SCENARIO(fresh_threads);
    SCENARIO(futures);
    SCENARIO(short_threads);
    SCENARIO(sleeping_pool);
    SCENARIO(spinning_pool);
    SCENARIO(with_tbb);
    SCENARIO(monitor);
    SCENARIO(late_mask);
    if (early.joinable()) early.join();
    printf("%f\n", static_cast<double>(useful_nanoseconds) / 2 / static_cast<double>(now() - start));
    for (const long time : {serial_nanoseconds.load(), threads_nanoseconds.load(), waited_nanoseconds.load()})
        printf("%f\n", static_cast<double>(time) / 1e9);
#ifndef ALONE
    MPI_Finalize();
#endif
}
