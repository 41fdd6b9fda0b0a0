/* Scenarios in which a run ends early, hangs, loses its files or starts other processes. They show that popmeter saves
 * what it has measured, and that the process ends as it would have.
 *
 * Each rank first makes three barriers, which every profile must have. If the variable STATUS is set, a run that
 * reaches its end exits with status 9. */
#include <dlfcn.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../common/support.h"

FRAME static void step(void) {
    work(10);
    MPI_Barrier(MPI_COMM_WORLD);
}

FRAME static void wait_for_rank_1(void) { MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); }

FRAME static void aborts(void) {
    if (world_rank() == 1) MPI_Abort(MPI_COMM_WORLD, 7);
    wait_for_rank_1();
}

FRAME static void exits(void) { exit(5); }

/* Dies of SIGTERM. Although popmeter handles that signal, the program must find the default action there. */
FRAME static void terminated(void) {
    struct sigaction before;
    REQUIRE(sigaction(SIGTERM, NULL, &before) == 0 && before.sa_handler == SIG_DFL);
    REQUIRE(signal(SIGTERM, SIG_IGN) == SIG_DFL && signal(SIGTERM, SIG_DFL) == SIG_IGN);
    kill(getpid(), SIGTERM);
    pause();
    puts("alive");
}

static volatile sig_atomic_t is_told;
static void tell(int signal) { is_told = signal; }

FRAME static void handles_term(void) {
    signal(SIGTERM, tell);
    raise(SIGTERM);
    REQUIRE(is_told == SIGTERM);
}

FRAME static void spin(void) {
    for (;;) __asm__ volatile("");
}

FRAME static void hangs(void) {
    if (world_rank() == 1) spin();
    wait_for_rank_1();
}

/* Opens descriptors and forks while snapshots are saved. popmeter's thread must neither take the lowest free
 * descriptor, nor hold a lock that a child would inherit. */
FRAME static void meddles(void) {
    int expected = dup(0), status;
    for (double end = MPI_Wtime() + 0.5; MPI_Wtime() < end;) {
        for (int round = 0; round < 2000; round++) REQUIRE(close(expected) == 0 && dup(0) == expected);
        if (fork() == 0) _exit(dlopen("libm.so.6", RTLD_NOW) == NULL || dlopen("libresolv.so.2", RTLD_NOW) == NULL);
        REQUIRE(wait(&status) > 0 && status == 0);
    }
}

#ifdef IN_CONSTRUCTOR
/* Makes a whole run inside a library's constructor, and so with the loader's lock held. */
__attribute__((constructor)) static void whole_run(void) {
    MPI_Init(NULL, NULL);
    step();
    MPI_Finalize();
}
#endif

FRAME static void lingers(void) { work(400); }

/* Replaces the output directory, which holds the snapshots and the spilled event log, with a plain file. */
FRAME static void loses_its_directory(void) {
    work(200);
    if (world_rank() == 0) REQUIRE(system("rm -r out && touch out") == 0);
    MPI_Barrier(MPI_COMM_WORLD);
    work(200);
}

FRAME static void fills_the_disk_of_rank_1(void) {
    struct rlimit little = {100, 100};
    if (world_rank() == 1) REQUIRE(setrlimit(RLIMIT_FSIZE, &little) == 0);
    for (int call = 0; call < 200000; call++) {
        MPI_Sendrecv(NULL, 0, MPI_BYTE, 0, 0, NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
        if (call % 1000 == 0) work(1);
    }
}

FRAME static void spawns(void) {
    MPI_Comm children;
    MPI_Comm_spawn("./app", (char *[]){"child", NULL}, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &children, MPI_ERRCODES_IGNORE);
    MPI_Barrier(children);
    MPI_Comm_disconnect(&children);
}

/* The scenario of the process that `spawns` starts. */
FRAME static void child(void) {
    MPI_Comm parent;
    MPI_Comm_get_parent(&parent);
    MPI_Barrier(parent);
    MPI_Comm_disconnect(&parent);
}

/* Checks the results of a ring and a sum. The wildcard receive would take any message that a tool sent on
 * MPI_COMM_WORLD. */
FRAME static void sums(void) {
    int rank = world_rank(), size, sum = 0, from_left = -1;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Sendrecv(&rank, 1, MPI_INT, (rank + 1) % size, 0, &from_left, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    REQUIRE(from_left == (rank + size - 1) % size && sum == size * (size - 1) / 2);
}

static void *make_and_free(void *unused) {
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_SELF, &copy);
    for (int call = 0; call < 200; call++) MPI_Sendrecv(NULL, 0, MPI_BYTE, 0, 0, NULL, 0, MPI_BYTE, 0, 0, copy, MPI_STATUS_IGNORE);
    MPI_Comm_free(&copy);
    return unused;
}

/* Returns the number that a shell command prints. */
static long number_from(const char *command) {
    char text[32] = "";
    FILE *output = popen(command, "r");
    REQUIRE(output != NULL && fgets(text, sizeof text, output) != NULL && pclose(output) == 0);
    return strtol(text, NULL, 10);
}

/* Prints the resident kilobytes, the descriptors and the timers after each of ten batches of threads. */
FRAME static void churns(void) {
    const char *threads = getenv("THREADS_PER_BATCH");
    for (int batch = 0; batch < 10; batch++) {
        for (long round = threads ? strtol(threads, NULL, 10) : 300; round > 0; round--) {
            pthread_t thread;
            REQUIRE(pthread_create(&thread, NULL, make_and_free, NULL) == 0 && pthread_join(thread, NULL) == 0);
        }
        printf("%ld ", number_from("awk '/RssAnon/ {print $2}' /proc/$PPID/status"));
        printf("%ld ", number_from("ls /proc/$PPID/fd | wc -l"));
        printf("%ld\n", number_from("cat /proc/$PPID/timers 2>/dev/null | wc -l"));
    }
}

int main(int argc, char **argv) {
    int provided;
    /* A second argument is a build of this file with -DIN_CONSTRUCTOR, which runs as it is loaded. */
    if (argc > 2) return dlopen(argv[2], RTLD_NOW | RTLD_GLOBAL) == NULL;
#if MPI_VERSION >= 4
    MPI_Session session;
    if (getenv("WITH_SESSION")) MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
#endif
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &provided);
    SCENARIO(sums);
    for (int round = 0; round < 3; round++) step();
    SCENARIO(aborts);
    SCENARIO(exits);
    SCENARIO(terminated);
    SCENARIO(handles_term);
    SCENARIO(hangs);
    SCENARIO(meddles);
    SCENARIO(lingers);
    SCENARIO(loses_its_directory);
    SCENARIO(fills_the_disk_of_rank_1);
    SCENARIO(spawns);
    SCENARIO(child);
    SCENARIO(churns);
#if MPI_VERSION >= 4
    if (getenv("WITH_SESSION")) MPI_Session_finalize(&session);
#endif
    MPI_Finalize();
    return getenv("STATUS") ? 9 : 0;
}
