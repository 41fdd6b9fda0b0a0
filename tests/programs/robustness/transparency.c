/* Scenarios that do what a program may do and a tool could break. They show that each goes under popmeter as it does in
 * a bare run. Each scenario starts and ends MPI itself. */
#define _GNU_SOURCE
#include <mpi.h>

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fenv.h>
#include <pthread.h>
#include <setjmp.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../common/support.h"

static FRAME void barrier(void) { MPI_Barrier(MPI_COMM_SELF); }

static FRAME void plain(void) {
    MPI_Init(NULL, NULL);
    barrier();
    MPI_Finalize();
}

/* MPI is started and ended by early.c. */
static FRAME void started_by_a_library(void) { barrier(); }

static FRAME void exit_code(void) {
    plain();
    printf("result\n");
    exit(7);
}

static FRAME void no_finalize(void) { MPI_Init(NULL, NULL); }

static FRAME void queries_only(void) {
    int flag, version;
    MPI_Initialized(&flag), MPI_Finalized(&flag), MPI_Get_version(&version, &flag);
}

static FRAME void errno_and_floating_point(void) {
    MPI_Init(NULL, NULL);
    feclearexcept(FE_ALL_EXCEPT);
    fesetround(FE_UPWARD);
    feenableexcept(FE_DIVBYZERO | FE_INVALID | FE_OVERFLOW);
    errno = EDOM;
    barrier(), barrier();
    REQUIRE(errno == EDOM && fetestexcept(FE_ALL_EXCEPT) == 0);
    MPI_Finalize();
    volatile double third = 1;
    third /= 3;
    REQUIRE(third > 1.0 / 3 && fetestexcept(FE_DIVBYZERO | FE_INVALID) == 0);
}

/* The first call of an MPI function must not make popmeter call the loader, which would clear the pending dlerror. */
static FRAME void loader_error(void) {
    MPI_Init(NULL, NULL);
    REQUIRE(!dlopen("./missing.so", RTLD_NOW));
    barrier();
    REQUIRE(dlerror() != NULL);
    MPI_Finalize();
}

static FRAME void *call_mpi(void *argument) {
    barrier();
    return argument;
}

/* The constructor of calls_back.c calls this function, so the thread makes its first MPI call while the loader's lock
 * is held. */
FRAME void while_loading(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, call_mpi, NULL);
    pthread_join(thread, NULL);
}

static FRAME void loader_lock(void) {
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &provided);
    REQUIRE(dlopen("./calls_back.so", RTLD_NOW) != NULL);
    MPI_Finalize();
}

/* Looks up MPI functions by name, and must find exactly those that the MPI library has. */
static FRAME void probes(void) {
#if 10 * MPI_VERSION + MPI_SUBVERSION < 41
    extern int MPI_Session_flush_buffer(void) __attribute__((weak));
    REQUIRE(!MPI_Session_flush_buffer && !dlsym(RTLD_DEFAULT, "MPI_Buffer_flush"));
#else
    REQUIRE(dlsym(RTLD_DEFAULT, "MPI_Buffer_flush") != NULL);
#endif
    REQUIRE(!!dlsym(RTLD_DEFAULT, "MPI_Send_c") == (MPI_VERSION >= 4) && dlsym(RTLD_DEFAULT, "MPI_Send"));
    plain();
}

static jmp_buf back;

static void *unseen_back[5];
static int jumps_made;

/* The first jump goes through the C library, where popmeter sees it. The second is only a few instructions. */
static void jumping_handler(MPI_Comm *comm, int *code, ...) {
    (void)comm, (void)code;
    if (jumps_made++ == 0) longjmp(back, 1);
    __builtin_longjmp(unseen_back, 1);
}

/* Calls MPI from deeper in the stack than the call that was left by longjmp. The buffer lies over that call's dead
 * frames and leaves them as they were, so they could pass for a call that is still running. */
static FRAME void deeper(void) {
    char untouched[16384];
    __asm__ volatile("" : : "r"(untouched) : "memory");
    barrier();
}

/* Leaves MPI_Send twice by longjmp from an error handler. */
static FRAME void jumps(void) {
    MPI_Errhandler handler;
    MPI_Init(NULL, NULL);
    MPI_Comm_create_errhandler(jumping_handler, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    if (!setjmp(back)) MPI_Send(&back, 1, MPI_INT, 99, 0, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_SELF);
    if (!__builtin_setjmp(unseen_back)) MPI_Send(&back, 1, MPI_INT, 99, 0, MPI_COMM_WORLD);
    deeper(), deeper();
    MPI_Finalize();
}

/* Rank 1 reaches MPI_Finalize only after a message that rank 0 sends from inside its own. */
static int farewell(MPI_Comm comm, int key, void *value, void *state) {
    (void)comm, (void)value, (void)state;
    return MPI_Ssend(&key, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
}

static FRAME void message_from_finalize(void) {
    int key;
    MPI_Init(NULL, NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, farewell, &key, NULL);
    if (world_rank() == 0) MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    else MPI_Recv(&key, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Finalize();
}

static FRAME void forks(void) {
    int status;
    MPI_Init(NULL, NULL);
    if (fork() == 0) exit(0);
    REQUIRE(wait(&status) > 0 && status == 0);
    barrier();
    MPI_Finalize();
}

static FRAME void changes_directory(void) {
    MPI_Init(NULL, NULL);
    REQUIRE(chdir("/") == 0);
    MPI_Finalize();
}

static FRAME void reuses_stderr(void) {
    MPI_Init(NULL, NULL);
    close(STDERR_FILENO);
    REQUIRE(open("data", O_WRONLY | O_CREAT, 0600) == STDERR_FILENO && write(STDERR_FILENO, "data", 4) == 4);
    MPI_Finalize();
}

static FRAME void limits_file_size(void) {
    const struct rlimit limit = {4096, 4096};
    MPI_Init(NULL, NULL);
    REQUIRE(setrlimit(RLIMIT_FSIZE, &limit) == 0);
    MPI_Finalize();
}

static FRAME void polls(void) {
    int found;
    MPI_Init(NULL, NULL);
    for (int i = 0; i < 1000000; i++) MPI_Iprobe(0, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    MPI_Finalize();
}

static FRAME void sessions(void) {
#if MPI_VERSION >= 4
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    int one = 1, sum;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm);
    REQUIRE(sum == 2);
    MPI_Group_free(&group), MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
#endif
}

/* Makes the same 2 x 2 grid twice, and then its rows. */
static FRAME void grids(void) {
    const int sizes[] = {2, 2}, periodic[] = {1, 0}, kept[] = {0, 1};
    MPI_Comm grid, row;
    MPI_Init(NULL, NULL);
    for (int i = 0; i < 2; i++) MPI_Cart_create(MPI_COMM_WORLD, 2, sizes, periodic, 0, &grid);
    if (grid != MPI_COMM_NULL) MPI_Cart_sub(grid, kept, &row);
    MPI_Finalize();
}

int main(int argc, char **argv) {
    SCENARIO(plain);
    SCENARIO(started_by_a_library);
    SCENARIO(exit_code);
    SCENARIO(no_finalize);
    SCENARIO(queries_only);
    SCENARIO(errno_and_floating_point);
    SCENARIO(loader_error);
    SCENARIO(loader_lock);
    SCENARIO(probes);
    SCENARIO(jumps);
    SCENARIO(message_from_finalize);
    SCENARIO(forks);
    SCENARIO(changes_directory);
    SCENARIO(reuses_stderr);
    SCENARIO(limits_file_size);
    SCENARIO(polls);
    SCENARIO(sessions);
    SCENARIO(grids);
    return 0;
}
