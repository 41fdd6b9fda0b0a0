/* To install its memory hooks, UCX first overwrites the start of the C library's mmap or munmap with an endless loop, and waits
 * for some milliseconds before it writes the hook. A signal handler that calls the function meanwhile hangs the thread.
 *
 * This program holds both functions in such a state, with a trap in place of the loop. Meanwhile it takes samples with many
 * different stacks, so that popmeter needs memory in its handler. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../common/support.h"

/* Exchanges the first instruction of a function of the C library with `code`. */
static void exchange(const char *name, uint32_t *code) {
    uint32_t *function = dlsym(dlopen("libc.so.6", RTLD_NOW), name);
    const size_t offset = (uintptr_t)function % (size_t)getpagesize();
    const uint32_t replacement = *code;
    REQUIRE(mprotect((char *)function - offset, offset + sizeof *code, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
    *code = *function;
    *function = replacement;
    __builtin___clear_cache((char *)function, (char *)(function + 1));
}

static void descend(unsigned long turns, int depth);
static FRAME void left(unsigned long turns, int depth) { descend(turns, depth); }
static FRAME void right(unsigned long turns, int depth) { descend(turns, depth); }

static FRAME void descend(unsigned long turns, int depth) {
    if (depth > 0) return (turns >> depth % 64 & 1 ? left : right)(turns, depth - 1);
    for (volatile int count = 0; count < 100000; count++) continue;
}

int main(void) {
    /* This is ud2 on x86-64, and udf on aarch64. */
    uint32_t of_mmap = 0x0b0f, of_munmap = 0x0b0f;
#pragma omp parallel num_threads(1)
    work(1);
    exchange("mmap", &of_mmap), exchange("munmap", &of_munmap);
    unsigned long turns = 1;
    for (const clock_t end = clock() + CLOCKS_PER_SEC / 2; clock() < end; turns *= 6364136223846793005UL) descend(turns, 200);
    exchange("mmap", &of_mmap), exchange("munmap", &of_munmap);
    puts("done");
}
