/* A library that has popmeter take samples far more often than its own timers can, which wait for the scheduler's tick.
 * It sends the signal that those send, on the wall clock. */
#define _GNU_SOURCE
#include <signal.h>
#include <unistd.h>

#include "../common/support.h"

void start_signals(int nanoseconds) {
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGURG};
    /* This is "popmeter" in ASCII. */
    const union {
        unsigned long number;
        void *pointer;
    } value = {0x706f706d65746572};
    event.sigev_value.sival_ptr = value.pointer;
    event._sigev_un._tid = gettid();
    const struct itimerspec every = {{0, nanoseconds}, {0, nanoseconds}};
    timer_t timer;
    REQUIRE(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 && timer_settime(timer, 0, &every, NULL) == 0);
}
