/* Scenarios whose locks, tasks or calls on files are too frequent to time. The second argument sets the size, and each
 * scenario prints the seconds that its loop has taken. The benchmarks use it too. */
#define _GNU_SOURCE
#include <omp.h>
#include <unistd.h>

#include "../common/support.h"

static long size;
static FILE *file;
static volatile long sink;

static double thread_seconds(void) {
    struct timespec now;
    REQUIRE(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now) == 0);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static FRAME void write_leaf(void) { REQUIRE(fputc('x', file) == 'x'); }

static FRAME void seek_leaf(void) { REQUIRE(lseek(fileno(file), 0, SEEK_SET) == 0); }

static FRAME void critical_leaf(void) {
#pragma omp critical
    sink++;
}

/* Reaches `leaf` through 2^depth different stacks. */
static FRAME void walk(long depth, void (*leaf)(void)) {
    if (depth == 0) return leaf();
    walk(depth - 1, leaf);
    walk(depth - 1, leaf);
}

static FRAME void recursive_io(void) { walk(size, write_leaf); }

static FRAME void recursive_system_calls(void) { walk(size, seek_leaf); }

static FRAME void recursive_critical(void) {
#pragma omp parallel num_threads(1)
    walk(size, critical_leaf);
}

static FRAME void characters(void) {
    REQUIRE(ftruncate(fileno(file), size) == 0);
    for (long i = 0; i < size; i++) sink += fgetc(file);
}

static FRAME void formatted(void) {
    for (long i = 0; i < size; i++) REQUIRE(fprintf(file, "%d ", (int)i & 7) == 2);
}

static FRAME void formatted_reals(void) {
    for (long i = 0; i < size; i++) REQUIRE(fprintf(file, "%.12e ", 1.0 / (double)(i + 1)) > 0);
}

/* Each line is longer than the stream's buffer, so each call makes a system call. */
static FRAME void long_lines(void) {
    static char buffer[1024];
    REQUIRE(setvbuf(file, buffer, _IOFBF, sizeof buffer) == 0);
    for (long i = 0; i < size; i++) {
        REQUIRE(fprintf(file, "%1100d\n", (int)i & 7) == 1101);
        if (i % 1000 == 0) rewind(file);
    }
}

/* Prints to a stream that is not a file. The arguments fill the registers of both kinds, and go on to the stack. */
static FRAME void formatted_to_pipe(void) {
    int ends[2];
    REQUIRE(pipe(ends) == 0 && dup2(ends[1], STDERR_FILENO) == STDERR_FILENO);
    for (long i = 0; i < size; i++) {
        char *expected = NULL, found[100];
        const char *format = "%s %f %ld %d %d %d %d %f\n";
        const int length = asprintf(&expected, format, "text", 0.5, i, 1, 2, 3, 4, 1.5);
        REQUIRE(fprintf(stderr, format, "text", 0.5, i, 1, 2, 3, 4, 1.5) == length);
        REQUIRE(read(ends[0], found, sizeof found) == length && memcmp(found, expected, (size_t)length) == 0);
        free(expected);
    }
}

static FRAME void tasks(void) {
#pragma omp parallel num_threads(2)
#pragma omp single
    for (long i = 0; i < size; i++) {
#pragma omp task
        sink++;
    }
}

static FRAME long fibonacci_of(long n) {
    long a = 0, b = 0;
    if (n < 2) return n;
#pragma omp task shared(a)
    a = fibonacci_of(n - 1);
#pragma omp task shared(b)
    b = fibonacci_of(n - 2);
#pragma omp taskwait
    return a + b;
}

static FRAME void fibonacci(void) {
    long result = 0, expected[2] = {0, 1};
#pragma omp parallel num_threads(2)
#pragma omp single
    result = fibonacci_of(size);
    for (long n = 2; n <= size; n++) expected[n % 2] += expected[(n + 1) % 2];
    REQUIRE(result == expected[size % 2]);
}

/* LLVM's runtime runs each of these tasks in several parts. They do no work, so nearly all time is the runtime's. */
static FRAME void branch(long depth) {
    if (depth == 0) return;
#pragma omp task untied
    branch(depth - 1);
#pragma omp task untied
    branch(depth - 1);
#pragma omp taskwait
}

static FRAME void untied_tasks(void) {
#pragma omp parallel num_threads(2)
#pragma omp single
    branch(size);
}

static FRAME void free_locks(void) {
#pragma omp parallel num_threads(2)
    {
        omp_lock_t lock;
        omp_init_lock(&lock);
        for (long i = 0; i < size; i++) omp_set_lock(&lock), omp_unset_lock(&lock);
    }
}

static FRAME void contended(void) {
#pragma omp parallel num_threads(2)
    for (long i = 0; i < size; i++) {
#pragma omp critical
        for (int step = 0; step < 100; step++) sink++;
    }
}

/* Thread 1 takes a lock very often. Once, in the middle, thread 0 holds it while it computes for 0.5 s of CPU time, and
 * thread 1 prints for how long it has waited. */
static FRAME void one_long_wait(void) {
    omp_lock_t lock;
    omp_init_lock(&lock);
    volatile int stage = 0;
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num() == 0) {
        while (stage == 0) work(1);
        omp_set_lock(&lock);
        stage = 2;
        for (double end = thread_seconds() + 0.5; thread_seconds() < end;)
            for (int step = 0; step < 10000; step++) sink++;
        omp_unset_lock(&lock);
    } else {
        double began = 0;
        for (long i = 0; i < size; i++) {
            if (i == size / 2) {
                for (stage = 1; stage == 1;) {}
                began = omp_get_wtime();
            }
            omp_set_lock(&lock), omp_unset_lock(&lock);
            if (i == size / 2) printf("%f ", omp_get_wtime() - began);
        }
    }
}

int main(int argc, char **argv) {
    REQUIRE(argc == 3);
    size = strtol(argv[2], NULL, 10);
#pragma omp parallel num_threads(2)
    sink = 0;
    file = tmpfile();
    const double began = omp_get_wtime();
    SCENARIO(recursive_io);
    SCENARIO(recursive_system_calls);
    SCENARIO(recursive_critical);
    SCENARIO(characters);
    SCENARIO(formatted);
    SCENARIO(formatted_reals);
    SCENARIO(long_lines);
    SCENARIO(formatted_to_pipe);
    SCENARIO(tasks);
    SCENARIO(fibonacci);
    SCENARIO(untied_tasks);
    SCENARIO(free_locks);
    SCENARIO(contended);
    SCENARIO(one_long_wait);
    printf("%f\n", omp_get_wtime() - began);
    return 0;
}
