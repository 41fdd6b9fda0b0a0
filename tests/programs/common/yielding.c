/* Makes Debian's MPICH yield its core while it waits. Link this file into a program with -rdynamic.
 *
 * MPICH spins in UCX's progress function, so with more ranks than cores each message would take a time slice. This
 * replacement calls the real function, and yields once 20 calls in a row have found nothing. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>
#include <stdatomic.h>

typedef unsigned Progress(void *);

unsigned ucp_worker_progress(void *worker) {
    static _Atomic(Progress *) real;
    static _Thread_local int idle;
    if (!real) real = (Progress *)dlsym(dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD), "ucp_worker_progress");
    unsigned events = real(worker);
    idle = events ? 0 : idle + (idle < 20);
    if (idle == 20) sched_yield();
    return events;
}
