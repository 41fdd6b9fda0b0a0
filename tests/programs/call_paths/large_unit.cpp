// A compilation unit with a megabyte of debug information, and one MPI call. A test links hundreds of copies. With
// -DMAIN it is the main program, which prints by how many megabytes its own memory has grown at most in MPI_Finalize.
#include <mpi.h>

#ifndef MAIN
#include <regex>

static bool call_mpi() {
    if (getenv("PATTERN")) return std::regex_search("text", std::regex(getenv("PATTERN")));
    return MPI_Barrier(MPI_COMM_SELF) != MPI_SUCCESS;
}

__attribute__((used, section("units"))) static bool (*const UNIT)() = call_mpi;
#else
#include <atomic>
#include <fstream>
#include <iostream>
#include <string>
#include <thread>

extern bool (*const __start_units[])(), (*const __stop_units[])();

// The kilobytes that the system cannot reclaim: anonymous memory, and files in memory.
static long unreclaimable() {
    std::ifstream status("/proc/self/status");
    long sum = 0;
    for (std::string word; status >> word;)
        if (word == "RssAnon:" || word == "RssShmem:") status >> word, sum += std::stol(word);
    return sum;
}

int main() {
    MPI_Init(nullptr, nullptr);
    for (auto unit = __start_units; unit != __stop_units; unit++) (*unit)();
    std::atomic<bool> is_done{false};
    const long before = unreclaimable();
    long most = before;
    std::thread watcher([&] {
        for (; !is_done; std::this_thread::sleep_for(std::chrono::milliseconds(2))) most = std::max(most, unreclaimable());
    });
    MPI_Finalize();
    is_done = true;
    watcher.join();
    std::cout << (most - before) / 1024 << '\n';
}
#endif
