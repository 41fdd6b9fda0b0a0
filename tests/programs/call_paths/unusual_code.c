/* Scenarios in which code is generated, or is loaded late and then deleted, in which a return address is wrong, and in
 * which the program blocks. With -DPLUGIN it is the library that one of them loads. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../common/support.h"

static inline __attribute__((always_inline)) void burn(double seconds) {
    const clock_t end = clock() + (clock_t)(seconds * CLOCKS_PER_SEC);
    while (clock() < end)
        for (volatile int i = 0; i < 300000;) i = i + 1;
}

#ifdef PLUGIN
FRAME void late_kernel(void) { burn(0.5); }
#else

static FRAME void loaded_late(void) {
    void (*kernel)(void) = (void (*)(void))dlsym(dlopen("plugin.so", RTLD_NOW), "late_kernel");
    REQUIRE(kernel != NULL);
    kernel();
}

static FRAME void deleted(void) {
    REQUIRE(dlopen("plugin.so", RTLD_NOW) != NULL && unlink("plugin.so") == 0);
    loaded_late();
}

static FRAME void called_back(void) { burn(0.2), MPI_Barrier(MPI_COMM_WORLD); }

#ifdef __aarch64__
/* stp x29, x30, [sp, -32]!; mov x29, sp; blr x0; ldp x29, x30, [sp], 32; ret */
static const unsigned CODE[] = {0xa9be7bfd, 0x910003fd, 0xd63f0000, 0xa8c27bfd, 0xd65f03c0};
#else
/* The generated function keeps a frame pointer, and calls its argument: push rbp; mov rbp, rsp; call rdi; pop rbp; ret */
static const unsigned char CODE[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
#endif
static unsigned char *page;

static FRAME void unnamed(void) {
    page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    page += 64;
    for (size_t i = 0; i < sizeof CODE; i++) page[i] = ((const unsigned char *)CODE)[i];
    __builtin___clear_cache((char *)page, (char *)page + sizeof CODE);
    ((void (*)(void (*)(void)))page)(called_back);
}

static char *map_path;

static FRAME void with_perf_map(void) {
    unnamed();
    REQUIRE(asprintf(&map_path, "/tmp/perf-%d.map", getpid()) > 0);
    const int file = open(map_path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    REQUIRE(dprintf(file, "%lx %zx stencil <3.5>\n", (unsigned long)page, sizeof CODE) > 0 && close(file) == 0);
}

static FRAME void with_jitdump(void) {
    unnamed();
    const uint32_t header[10] = {0x4a695444, 1, sizeof header, 62, 0, (uint32_t)getpid()};
    const struct {
        uint32_t kind, size;
        uint64_t time, thread, place, start, length, index;
        char name[16];
    } record = {0, sizeof record + sizeof CODE, 0, 0, (uint64_t)page, (uint64_t)page, sizeof CODE, 0, "julia_step!_12"};
    char *path;
    REQUIRE(asprintf(&path, "jit-%d.dump", getpid()) > 0);
    const int file = open(path, O_RDWR | O_CREAT, 0600);
    free(path);
    REQUIRE(write(file, header, sizeof header) > 0 && write(file, &record, sizeof record) > 0);
    REQUIRE(write(file, CODE, sizeof CODE) > 0 && mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, file, 0) != MAP_FAILED);
}

/* Puts other numbers in the place of its return address for a while. An unwinder reads such numbers wherever the unwind
 * information does not fit the code. The small ones would lie in this program if that were loaded at address 0. */
static FRAME void wrong_return_address(void) {
    volatile uintptr_t *slot = (uintptr_t *)__builtin_frame_address(0) + 1;
    const uintptr_t right = *slot;
    const uintptr_t wrong[] = {1, 0x100, 0x1100, (uintptr_t)&page, (uintptr_t)slot, UINTPTR_MAX};
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
        *slot = wrong[i];
        called_back();
    }
    *slot = right;
}

static FRAME void exchange(void) { MPI_Barrier(MPI_COMM_WORLD); }
static FRAME void compute(void) { burn(0.02); }
static FRAME void in_a_sleep(void) { usleep(10000); }

static FRAME void in_short_sleeps(void) {
    for (int i = 0; i < 50; i++) usleep(200);
}

static FRAME void on_a_condition(void) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_nsec += 20000000;
    until.tv_sec += until.tv_nsec / 1000000000, until.tv_nsec %= 1000000000;
    pthread_mutex_lock(&lock), pthread_cond_timedwait(&never, &lock, &until), pthread_mutex_unlock(&lock);
}

static void *rest(void *nothing) { return work(30), nothing; }

static FRAME void in_a_join(void) {
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, rest, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

static FRAME void blocking(void) {
    for (int step = 0; step < 20; step++) {
        exchange(), compute();
        in_a_sleep(), in_short_sleeps(), on_a_condition(), in_a_join();
    }
}

/* It blocks in a way that popmeter does not intercept, so no sample accounts for that time. */
static FRAME void blocking_unseen(void) {
    const struct timespec time = {0, 30000000};
    for (int step = 0; step < 20; step++) {
        exchange(), compute();
        pselect(0, NULL, NULL, NULL, &time, NULL);
    }
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    SCENARIO(loaded_late);
    SCENARIO(deleted);
    SCENARIO(unnamed);
    SCENARIO(with_perf_map);
    SCENARIO(with_jitdump);
    SCENARIO(wrong_return_address);
    SCENARIO(blocking);
    SCENARIO(blocking_unseen);
    MPI_Finalize();
    return map_path ? unlink(map_path) : 0;
}
#endif
