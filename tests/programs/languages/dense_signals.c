/* A library that has popmeter take samples far more often than its own timers can, which wait for the scheduler's tick.
 * It sends the signal that those send, on the wall clock. */
#define _GNU_SOURCE
#include <signal.h>
#include <unistd.h>

#include "../common/support.h"

static timer_t timer;
static long sent;

static void create_timer(void) {
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGURG};
    /* This is "popmeter" in ASCII. */
    const union {
        unsigned long number;
        void *pointer;
    } value = {0x706f706d65746572};
    event.sigev_value.sival_ptr = value.pointer;
    event._sigev_un._tid = gettid();
    REQUIRE(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
}

/* Has a signal come within the next 60 us, unless one is still due. Returns how many have been set up so far. */
long signal_soon(void) {
    struct itimerspec time;
    if (sent == 0) create_timer();
    REQUIRE(timer_gettime(timer, &time) == 0);
    if (time.it_value.tv_nsec > 0) return sent;
    time.it_value.tv_nsec = 5000 + sent * 7919 % 55000;
    REQUIRE(timer_settime(timer, 0, &time, NULL) == 0);
    return ++sent;
}
