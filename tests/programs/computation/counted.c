/* Scenarios that cause known numbers of page faults in known places, to show that counters are read on the right
 * threads and call paths. Others check that the descriptors of counters do not harm the program. */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <mpi.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../common/support.h"

enum { PAGE = 4096 };

/* Causes exactly one page fault for each page. */
FRAME static void touch(long pages) {
    char *memory = mmap(NULL, pages * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(memory != MAP_FAILED && madvise(memory, pages * PAGE, MADV_NOHUGEPAGE) == 0);
    for (long page = 0; page < pages; page++) ((volatile char *)memory)[page * PAGE] = 1;
    munmap(memory, pages * PAGE);
}

static long cpu_milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Computes without page faults. */
FRAME static void quiet(long milliseconds) {
    for (long end = cpu_milliseconds() + milliseconds; cpu_milliseconds() < end;)
        for (int step = 0; step < 100000; step++) __asm__ volatile("");
}

FRAME static void faulting(long milliseconds) {
    for (long end = cpu_milliseconds() + milliseconds; cpu_milliseconds() < end;) touch(200);
}

static int touch_inside_mpi(MPI_Comm comm, int key, void *value, void *state) {
    (void)comm, (void)key, (void)value, (void)state;
    touch(5000);
    return MPI_SUCCESS;
}

/* In their own code, the masters of ranks 0 and 1 cause 5,000 and 8,000 faults, and each worker 2,000. The 5,000 faults
 * inside MPI must not count, nor must the time in which rank 0 spins there. */
FRAME static void planted(void) {
    int key;
    MPI_Comm copy;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, touch_inside_mpi, &key, NULL);
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Comm_set_attr(copy, key, NULL);
    touch(3000L * (1 + world_rank()));
    if (world_rank() == 1) quiet(300);
    MPI_Barrier(copy);
    MPI_Comm_free(&copy);
#pragma omp parallel num_threads(2)
    touch(2000);
}

FRAME static void two_functions(void) {
    faulting(400);
    quiet(400);
}

/* Makes calls too close together for counters to be read at each, so that popmeter must estimate. */
FRAME static void dense(void) {
    for (int step = 0; step < 40000; step++) {
        MPI_Barrier(MPI_COMM_SELF);
        touch(1);
    }
}

/* Returns the number of this process's descriptors that are counters. */
static int open_counters(void) {
    int count = 0;
    DIR *directory = opendir("/proc/self/fd");
    REQUIRE(directory != NULL);
    for (struct dirent *entry; (entry = readdir(directory));) {
        char target[64] = "";
        count += readlinkat(dirfd(directory), entry->d_name, target, 63) > 0 && strstr(target, "perf_event");
    }
    closedir(directory);
    return count;
}

static void *call_mpi(void *unused) {
    MPI_Barrier(MPI_COMM_SELF);
    return unused;
}

FRAME static void descriptors(void) {
    int before = open_counters(), status;
    for (int round = 0; round < 20; round++) {
        pthread_t thread;
        REQUIRE(pthread_create(&thread, NULL, call_mpi, NULL) == 0 && pthread_join(thread, NULL) == 0);
    }
    REQUIRE(before == 1 && open_counters() == 1);
    if (fork() == 0) _exit(execlp("sh", "sh", "-c", "! ls -l /proc/self/fd | grep perf_event", NULL));
    REQUIRE(wait(&status) > 0 && status == 0);
    /* The program puts a file of its own under the counter's descriptor, which is a high one. popmeter must not read
     * from it. */
    int file = open("/proc/self/exe", O_RDONLY), stolen = 0;
    for (int number = 700; number < 4200; number++) stolen += fcntl(number, F_GETFD) >= 0 && dup2(file, number) >= 0;
    for (int step = 0; step < 5; step++) MPI_Barrier(MPI_COMM_SELF), quiet(30);
    REQUIRE(stolen == 1 && lseek(file, 0, SEEK_CUR) == 0);
}

/* Makes perf_event_open fail, as a container's seccomp profile does. */
static void refuse_perf(void) {
    struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EACCES),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    struct sock_fprog program = {4, rules};
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

int main(int argc, char **argv) {
    int provided;
    SCENARIO(refuse_perf);
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &provided);
    SCENARIO(planted);
    SCENARIO(two_functions);
    SCENARIO(dense);
    SCENARIO(descriptors);
    return MPI_Finalize();
}
