/* Loops of known kinds, each of which runs for a known CPU time. A comment that ends in "!" marks a line for the tests.
 * Usage: loops SCENARIO MILLISECONDS */
#include <math.h>
#include <mpi.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../common/support.h"

#ifdef __x86_64__
#define NEEDS(feature) __attribute__((target(feature)))
#else
#define NEEDS(feature)
#endif

enum { TURNS = 20000, LENGTH = 1000 };

static double seconds;
static volatile double input = 1.0000001, output;
/* These are not static, or the compiler would know that they hold zeros. */
double first[LENGTH], second[LENGTH];
static struct Link {
    struct Link *next;
} links[LENGTH];
/* The compiler must not know the length, or it vectorises at -O2. */
static volatile int length = LENGTH;

static double cpu_time(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* Calls `kernel` again and again, for `factor` times the CPU time that the command line gives. */
static void repeat(void (*kernel)(void), double factor) {
    for (double end = cpu_time() + factor * seconds; cpu_time() < end;) {
        for (int call = 0; call < 10; call++) kernel();
    }
}

/* The last instruction of a loop's body may get no samples on some processors, so the bodies are made long. */
#define UNROLLED _Pragma("GCC unroll 16")

/* The body of a kernel with a chain of multiplications on `bytes` at once. */
#define MULTIPLY(bytes)                                                                                  \
    typedef double Vector __attribute__((vector_size(bytes)));                                           \
    Vector factor = (Vector){0} + input, value = factor;                                                 \
    UNROLLED for (int turn = 0; turn < TURNS; turn++) value = value * factor * factor * factor * factor; \
    for (size_t lane = 0; lane < (bytes) / sizeof(double); lane++) output = value[lane]

static FRAME void scalar(void) {
    double factor = input, value = factor;
    UNROLLED for (int turn = 0; turn < TURNS; turn++) {    /* scalar loop! */
        value = value * factor * factor * factor * factor; /* scalar line! */
    }
    output = value;
}

static FRAME void vector_128(void) { MULTIPLY(16); }
NEEDS("avx") static FRAME void vector_256(void) { MULTIPLY(32); }
NEEDS("avx512f") static FRAME void vector_512(void) { MULTIPLY(64); }

static inline double quotient(double value, double divisor) {
    return value / divisor / divisor / divisor / divisor; /* division line! */
}

static FRAME void division(void) {
    double divisor = input, value = divisor;
    UNROLLED for (int turn = 0; turn < TURNS; turn++) value = quotient(value, divisor); /* division loop! */
    output = value;
}

static FRAME void chase(void) {
    const struct Link *at = links;
    UNROLLED for (int turn = 0; turn < TURNS; turn++) at = at->next->next->next->next; /* chase line! */
    output = at == NULL;
}

static FRAME void kinds(void) {
    for (int at = 0; at < LENGTH; at++) links[at].next = &links[(at + 77) % LENGTH];
    repeat(scalar, 1), repeat(vector_128, 1), repeat(division, 1), repeat(chase, 1);
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx")) repeat(vector_256, 1);
    if (__builtin_cpu_supports("avx512f")) repeat(vector_512, 1);
#endif
}

/* Rank 1 has three times the multiplications of rank 0, and both have the same divisions. */
static FRAME void uneven(void) { repeat(scalar, world_rank() == 1 ? 3 : 1), repeat(division, 1); }

/* The second loop has three times the work of the first. */
static FRAME void worksharing(void) {
    double factor = input, sum = 0;
#pragma omp parallel num_threads(2) reduction(+ : sum)
    {
#pragma omp for
        for (long turn = 0; turn < (long)(seconds * 4e8); turn++) sum = sum * factor / factor; /* first share! */
#pragma omp for
        for (long turn = 0; turn < (long)(seconds * 12e8); turn++) sum = sum / factor * factor; /* second share! */
    }
    output = sum;
}

static FRAME void polynomial(void) {
    for (int turn = 0, count = length; turn < 100; turn++) {
        for (int at = 0; at < count; at++) first[at] = (second[at] * 3 + 2) * second[at] + 1; /* array loop! */
        output = first[turn];
    }
}

static FRAME void powers(void) {
    for (int turn = 0; turn < LENGTH; turn++) output = pow(input + turn, input); /* maths line! */
}

static FRAME void system_calls(void) {
    static char bytes[1 << 16];
    REQUIRE(syscall(SYS_getrandom, bytes, sizeof bytes, 0) > 0);
}

static FRAME void arrays(void) { repeat(polynomial, 1); }
static FRAME void divisions(void) { repeat(division, 1); }
static FRAME void libraries(void) { repeat(powers, 2), repeat(system_calls, 1), repeat(scalar, 1); }

int main(int argc, char **argv) {
    REQUIRE(argc == 3);
    seconds = strtod(argv[2], NULL) / 1000;
    MPI_Init(&argc, &argv);
    SCENARIO(kinds);
    SCENARIO(uneven);
    SCENARIO(worksharing);
    SCENARIO(arrays);
    SCENARIO(divisions);
    SCENARIO(libraries);
    return MPI_Finalize();
}
