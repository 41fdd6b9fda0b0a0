/* What the stand-ins for the CUDA driver and for CUPTI share. Both are compiled against NVIDIA's headers.
 *
 * The device exists only as arithmetic: work starts when it is launched or when its stream is free, whichever is later, and
 * a wait sleeps until its end. */
#ifndef STAND_IN_H
#define STAND_IN_H

#include <cupti.h>

/* The function of the runtime that the compiler calls for <<<...>>>. */
#if CUDA_VERSION >= 13000
#define LAUNCH_CALLBACK __cudaLaunchKernel_v13000
#else
#define LAUNCH_CALLBACK cudaLaunchKernel_v7000
#endif

/* What a CUfunction or a CUgraphExec points to. A graph is an array of these that ends in one without a name. */
struct kernel {
    const char *name;
    long microseconds;
};

/* A copy or a memset takes a nanosecond for each byte. */
struct work {
    const char *name;
    CUpti_ActivityKind kind;
    uint32_t device, stream, correlation;
    uint64_t bytes;
    /* The nanoseconds from now to its start and to its end. */
    uint64_t start, end;
};

/* The functions through which the driver tells CUPTI what happens. They are null until CUPTI is in use. */
struct observers {
    void (*call)(CUpti_CallbackDomain, CUpti_CallbackId, const CUpti_CallbackData *);
    void (*work)(const struct work *);
};
extern struct observers stand_in_observers;

#endif
