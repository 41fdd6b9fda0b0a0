/* Scenarios of an OpenMP program in which a process begins or ends, or a call is left, in an unusual way. */
#define _GNU_SOURCE
#include <omp.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../common/support.h"

static FRAME void region(long milliseconds) {
#pragma omp parallel num_threads(2)
    work(milliseconds);
}

static FRAME void compute(void) {
    for (clock_t end = clock() + CLOCKS_PER_SEC / 2; clock() < end;)
        for (volatile int i = 0; i < 100000; i++) {}
}

static FRAME void computes(void) {
#pragma omp parallel num_threads(1)
    compute();
}

static FRAME void short_run(void) { region(1); }

static FRAME void long_run(void) { region(700); }

static FRAME void forks_late(void) {
    work(1000);
    if (fork() == 0) region(300);
    else REQUIRE(wait(NULL) > 0);
}

static FRAME void exits_at_once(void) { region(300), _exit(4); }

static FRAME void exits_quickly(void) { region(300), quick_exit(4); }

static void exit_from_handler(int signal) { (void)signal, _exit(4); }

/* The signal most likely interrupts malloc or free. */
static FRAME void exits_from_a_handler(void) {
    region(300);
    REQUIRE(signal(SIGALRM, exit_from_handler) != SIG_ERR && ualarm(2000, 0) == 0);
    for (;;) {
        void *volatile block = malloc(100000);
        free(block);
    }
}

static FRAME void replaces_itself(void) {
    region(300);
    execlp("sh", "sh", "-c", "echo $0 $1 $2 $3 $4; exit 4", "a", "b", "c", "d", "e", NULL);
}

static FRAME void fails_to_replace_itself(void) {
    region(100);
    REQUIRE(execl("./missing", "missing", NULL) == -1);
    region(200);
}

static sigjmp_buf timed_out;
static void jump_out(int signal) { (void)signal, siglongjmp(timed_out, 1); }

/* Leaves a write by a jump from a signal handler, at least 20 ms after the first began. A signal does not interrupt a
 * write to a file, so it prints the seconds that have really passed. */
static FRAME void time_out_writing(void) {
    static char block[1 << 20];
    const int descriptor = fileno(tmpfile());
    /* The workers inherit the blocked signal. POSIX lets any other thread get it, and only this one may jump. */
    sigset_t alarm;
    REQUIRE(sigemptyset(&alarm) == 0 && sigaddset(&alarm, SIGALRM) == 0);
    REQUIRE(sigprocmask(SIG_BLOCK, &alarm, NULL) == 0);
    region(1);
    REQUIRE(sigprocmask(SIG_UNBLOCK, &alarm, NULL) == 0);
    REQUIRE(signal(SIGALRM, jump_out) != SIG_ERR);
    const double began = omp_get_wtime();
    if (sigsetjmp(timed_out, 1) != 0) {
        printf("%f", omp_get_wtime() - began);
        return;
    }
    ualarm(20000, 0);
    for (;;) REQUIRE(pwrite(descriptor, block, sizeof block, 0) > 0);
}

static FRAME void jumps_and_computes(void) { time_out_writing(), compute(), region(1); }

static FRAME void jumps_and_sleeps(void) { time_out_writing(), work(500); }

static volatile int is_spinning;

static void *spin_until_cancelled(void *unused) {
#pragma omp parallel num_threads(1)
    is_spinning = 0;
    /* NOLINTNEXTLINE(cert-pos47-c): that is the case to test */
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
    for (is_spinning = 1; is_spinning;) {}
    return unused;
}

/* Each cancellation is likely to meet a sample, if those are frequent. */
static FRAME void cancels_asynchronously(void) {
    for (int round = 0; round < 300; round++) {
        pthread_t thread;
        void *result = NULL;
        is_spinning = 0;
        REQUIRE(pthread_create(&thread, NULL, spin_until_cancelled, NULL) == 0);
        while (!is_spinning) usleep(50);
        usleep(3000 + 13 * round);
        REQUIRE(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
    }
}

static void say_goodbye(void *unused) { (void)unused, puts("cleaned up"); }

static void *write_until_cancelled(void *file) {
#pragma omp parallel num_threads(1)
    is_spinning = 1;
    pthread_cleanup_push(say_goodbye, NULL);
    while (pwrite(fileno(file), "x", 1, 0) == 1) {}
    pthread_cleanup_pop(0);
    return NULL;
}

/* The cancellation unwinds through popmeter's wrapper. */
static FRAME void cancels_a_write(void) {
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, write_until_cancelled, tmpfile()) == 0);
    work(50);
    REQUIRE(pthread_cancel(thread) == 0 && pthread_join(thread, NULL) == 0);
}

int main(int argc, char **argv) {
    SCENARIO(computes);
    SCENARIO(short_run);
    SCENARIO(long_run);
    SCENARIO(forks_late);
    SCENARIO(exits_at_once);
    SCENARIO(exits_quickly);
    SCENARIO(exits_from_a_handler);
    SCENARIO(replaces_itself);
    SCENARIO(fails_to_replace_itself);
    SCENARIO(jumps_and_computes);
    SCENARIO(jumps_and_sleeps);
    SCENARIO(cancels_asynchronously);
    SCENARIO(cancels_a_write);
    return 0;
}
