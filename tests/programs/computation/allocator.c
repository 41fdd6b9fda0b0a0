/* A program with a malloc of its own, which writes to a file under its lock. It shows that popmeter does not call the
 * program's malloc while it records that write, which would deadlock. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <unistd.h>

#include "../common/support.h"

void *__libc_malloc(size_t size); /* NOLINT(bugprone-reserved-identifier): the C library's own name */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static volatile int trace = -1;

void *malloc(size_t size) {
    pthread_mutex_lock(&lock);
    if (trace >= 0) REQUIRE(write(trace, "m", 1) == 1);
    pthread_mutex_unlock(&lock);
    return __libc_malloc(size);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    trace = open("trace", O_CREAT | O_WRONLY, 0640);
    void *volatile block = malloc(10);
    free(block);
    trace = -1;
    return MPI_Finalize();
}
