/* Scenarios whose stacks are hard to unwind or to cache. Each ends in MPI_Barrier on MPI_COMM_SELF, and shows that
 * popmeter gives that call its true path, or says that it cannot. */
#define _GNU_SOURCE
#include <mpi.h>

#include <alloca.h>
#include <dlfcn.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "../common/support.h"

/* Keeps the compiler from removing a buffer that nothing reads. */
#define KEEP(pointer) ({ __asm__ volatile("" : : "r"(pointer) : "memory"); })

FRAME void leaf(void) { MPI_Barrier(MPI_COMM_SELF); }

static FRAME void shared(void) { leaf(); }
static FRAME void first(void) { shared(); }
static FRAME void second(void) { shared(); }

/* Reaches one call site at one stack depth from two different callers. */
static FRAME void same_depth(void) {
    for (int i = 0; i < 30; i++) i % 3 ? first() : second();
}

/* `outer` and `inner` split 4 KiB of stack between them, so `leaf` is always called with the same stack pointer.
 * Nothing clears the old return addresses in the buffers, so only the saved frame pointer tells which are real. */
static FRAME void inner(size_t bytes) {
    KEEP(alloca(bytes));
    leaf();
}

static FRAME void one_way(size_t bytes) { inner(bytes); }
static FRAME void other_way(size_t bytes) { inner(bytes); }

static FRAME void outer(size_t bytes, void (*way)(size_t)) {
    KEEP(alloca(bytes));
    way(4096 - bytes);
}

static FRAME void realigned(size_t bytes) {
    _Alignas(256) char aligned[256];
    KEEP(aligned), KEEP(alloca(bytes));
    leaf();
}

static FRAME void variable_frames(void) {
    for (size_t i = 0; i < 30; i++) outer(i % 3 ? 1024 : 3072, i % 3 ? one_way : other_way);
    for (size_t i = 0; i < 40; i++) realigned(100 * (i % 5));
}

static FRAME void descend(int depth) { depth ? descend(depth - 1) : leaf(); }

static FRAME void recursion(void) {
    for (int depth = 0; depth < 100; depth++) descend(depth);
    descend(5000);
}

/* These functions give 2^7 distinct call paths. */
static FRAME void go_right(int depth);
static FRAME void go_left(int depth) { depth ? go_left(depth - 1), go_right(depth - 1) : leaf(); }
static FRAME void go_right(int depth) { depth ? go_left(depth - 1), go_right(depth - 1) : leaf(); }
static FRAME void many_paths(void) { go_left(7); }

/* Calls through generated code, which has neither a module nor unwind information. */
static FRAME void generated_code(void) {
#ifdef __aarch64__
    /* stp x29, x30, [sp, -16]!; mov x29, 0; blr x0; ldp x29, x30, [sp], 16; ret */
    const unsigned calls_argument[] = {0xa9bf7bfd, 0xd280001d, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#else
    const unsigned char calls_argument[] = {0x50, 0xff, 0xd7, 0x58, 0xc3}; /* push rax; call rdi; pop rax; ret */
#endif
    /* The page before the code cannot be read. */
    const size_t size = (size_t)sysconf(_SC_PAGESIZE);
    char *page = (char *)mmap(NULL, 2 * size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + size;
    mprotect(page, size, PROT_READ | PROT_WRITE | PROT_EXEC);
    for (size_t i = 0; i < sizeof calls_argument; i++) page[i] = ((const char *)calls_argument)[i];
    __builtin___clear_cache(page, page + sizeof calls_argument);
    for (int i = 0; i < 3; i++) ((void (*)(void (*)(void)))page)(first);
}

#ifdef __ARM_FEATURE_SVE
#include <arm_sve.h>

/* A vector that lives across a call makes the size of the frame depend on the length of vectors. */
static FRAME void scalable_frame(void) {
    static double values[32];
    const svfloat64_t kept = svld1(svptrue_b64(), values);
    for (int i = 0; i < 3; i++) first();
    svst1(svptrue_b64(), values, kept);
}
#endif

/* Each coroutine's stack is unmapped after use, so a cache that read it again would crash. */
static FRAME void coroutines(void) {
    enum { SIZE = 1 << 18 };
    for (int i = 0; i < 6; i++) {
        ucontext_t here, there;
        getcontext(&there);
        there.uc_stack.ss_sp = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        there.uc_stack.ss_size = SIZE;
        there.uc_link = &here;
        makecontext(&there, i % 2 ? first : second, 0);
        swapcontext(&here, &there);
        munmap(there.uc_stack.ss_sp, SIZE);
    }
}

static FRAME void on_signal(int number) { (void)number, leaf(); }

static FRAME void signal_handler(void) {
    const struct sigaction action = {.sa_handler = on_signal};
    sigaction(SIGUSR2, &action, NULL);
    for (int i = 0; i < 3; i++) REQUIRE(raise(SIGUSR2) == 0);
}

/* Two libraries with the same layout but other function names take turns at the same address. */
static FRAME void reloading(void) {
    void *before = NULL;
    for (int i = 0; i < 5; i++) {
        void *library = dlopen(i % 2 ? "./b.so" : "./a.so", RTLD_NOW), *entry = dlsym(library, "entry");
        REQUIRE(entry && (i < 2 || entry == before));
        ((void (*)(void))entry)();
        before = entry;
        dlclose(library);
    }
    REQUIRE(chdir("/") == 0);
}

/* Replaces the files of the library and of the program while they run, as a rebuild does. Names from the new files
 * would be wrong. */
static FRAME void rebuilt(void) {
    ((void (*)(void))dlsym(dlopen("./a.so", RTLD_NOW), "entry"))();
    REQUIRE(link("b.so", "c.so") == 0 && rename("b.so", "a.so") == 0 && rename("c.so", "app") == 0);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    SCENARIO(same_depth);
    SCENARIO(variable_frames);
    SCENARIO(recursion);
    SCENARIO(many_paths);
    SCENARIO(generated_code);
#ifdef __ARM_FEATURE_SVE
    SCENARIO(scalable_frame);
#endif
    SCENARIO(coroutines);
    SCENARIO(signal_handler);
    SCENARIO(reloading);
    SCENARIO(rebuilt);
    MPI_Finalize();
    return 0;
}
