/* MPICH spins while it waits, so with more ranks than cores each message takes a time slice. This makes it yield. */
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
