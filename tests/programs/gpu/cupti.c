/* A stand-in for CUPTI, which writes the newest records of the headers that it is compiled against.
 *
 * It is as awkward as the real one may be. Records come late: only when a thousand have been made, or at a flush. They come
 * in reverse order, among records of a kind that was not asked for, and after an empty buffer. Work that has not ended at a
 * forced flush has no times. The variable DROP_EVERY makes it drop every so many records, and HAS_SUBSCRIBER makes it act as
 * under another tool. After its exit handler, it must not be flushed. */
#include "../common/support.h"
#include "stand_in.h"

#if CUDA_VERSION >= 13000
typedef CUpti_ActivityKernel13 kernel_record;
typedef CUpti_ActivityMemcpy7 copy_record;
typedef CUpti_ActivityMemcpyPtoP5 peer_record;
typedef CUpti_ActivityMemset5 memset_record;
#elif CUDA_VERSION >= 12000
typedef CUpti_ActivityKernel9 kernel_record;
typedef CUpti_ActivityMemcpy6 copy_record;
typedef CUpti_ActivityMemcpyPtoP4 peer_record;
typedef CUpti_ActivityMemset4 memset_record;
#else
typedef CUpti_ActivityKernel8 kernel_record;
typedef CUpti_ActivityMemcpy5 copy_record;
typedef CUpti_ActivityMemcpyPtoP4 peer_record;
typedef CUpti_ActivityMemset4 memset_record;
#endif

enum { BATCH = 1000, IDS = 1024, KINDS = 128 };

static CUpti_CallbackFunc callback;
static char is_enabled[CUPTI_CB_DOMAIN_SIZE][IDS], is_recorded[KINDS];
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static CUpti_TimestampCallbackFunc timestamp;
/* The work that has not been handed over, with its times on the clock of `timestamp`. */
static struct work held[BATCH];
static size_t held_count, made, dropped;

static int is_shut_down;

static void shut_down(void) { is_shut_down = 1; }

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return timestamp ? timestamp() : time.tv_sec * 1000000000ULL + time.tv_nsec;
}

static size_t size_of(CUpti_ActivityKind kind) {
    return kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL ? sizeof(kernel_record)
           : kind == CUPTI_ACTIVITY_KIND_MEMCPY          ? sizeof(copy_record)
           : kind == CUPTI_ACTIVITY_KIND_MEMCPY2         ? sizeof(peer_record)
           : kind == CUPTI_ACTIVITY_KIND_MEMSET          ? sizeof(memset_record)
                                                         : 40;
}

/* Writes a record in which all fields that are not set here are full of ones. */
static size_t write_record(uint8_t *at, const struct work *work) {
    for (size_t index = 0; index < size_of(work->kind); index++) at[index] = 0xff;
    ((CUpti_Activity *)at)->kind = work->kind;
#define FILL(type)                                                                                              \
    type *record = (type *)at;                                                                                  \
    record->start = work->start, record->end = work->end, record->correlationId = work->correlation;            \
    record->deviceId = work->device, record->contextId = work->device + 1, record->streamId = work->stream + 7
    if (work->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
        FILL(kernel_record), record->name = work->name;
    } else if (work->kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
        FILL(copy_record), record->bytes = work->bytes, record->copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD;
    } else if (work->kind == CUPTI_ACTIVITY_KIND_MEMCPY2) {
        FILL(peer_record), record->bytes = work->bytes;
    } else if (work->kind == CUPTI_ACTIVITY_KIND_MEMSET) {
        FILL(memset_record), record->bytes = work->bytes;
    }
    return size_of(work->kind);
}

static void hand_over(size_t count) {
    uint8_t *buffer = NULL;
    size_t size = 0, most = 0, used = 0;
    request(&buffer, &size, &most);
    REQUIRE(buffer && (uintptr_t)buffer % 8 == 0 && size > (BATCH + 1) * sizeof(kernel_record));
    if (count > 0) used += write_record(buffer, &(struct work){.kind = CUPTI_ACTIVITY_KIND_OVERHEAD});
    for (; count > 0; count--) used += write_record(buffer + used, &held[--held_count]);
    complete(NULL, 0, buffer, size, used);
}

static void on_work(const struct work *work) {
    if (!is_recorded[work->kind]) return;
    const char *drop_every = getenv("DROP_EVERY");
    if (drop_every && ++made % strtoul(drop_every, NULL, 10) == 0) {
        dropped++;
        return;
    }
    if (held_count == BATCH) hand_over(BATCH);
    uint64_t time = now();
    held[held_count] = *work;
    held[held_count].start += time;
    held[held_count++].end += time;
}

FRAME static void on_call(CUpti_CallbackDomain domain, CUpti_CallbackId id, const CUpti_CallbackData *data) {
    if (callback && is_enabled[domain][id]) callback(NULL, domain, id, data);
}

CUptiResult cuptiActivityFlushAll(uint32_t flag) {
    REQUIRE(!is_shut_down);
    uint64_t time = now();
    for (size_t index = 0; index < held_count; index++) {
        /* The two clocks were read a moment apart. */
        if (held[index].end < time + 5000000) continue;
        if (flag != CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) return CUPTI_SUCCESS;
        held[index].start = held[index].end = 0;
    }
    hand_over(0);
    hand_over(held_count);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t used, CUpti_Activity **record) {
    *record = (CUpti_Activity *)(*record ? (uint8_t *)*record + size_of((*record)->kind) : buffer);
    return (uint8_t *)*record < buffer + used ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *count) {
    REQUIRE(!context && !stream);
    *count = dropped;
    dropped = 0;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc function, void *data) {
    if (callback || getenv("HAS_SUBSCRIBER")) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    REQUIRE(!data && atexit(shut_down) == 0);
    *subscriber = (CUpti_SubscriberHandle)&callback;
    callback = function;
    stand_in_observers = (struct observers){on_call, on_work};
    return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber) {
    REQUIRE(subscriber == (CUpti_SubscriberHandle)&callback);
    callback = NULL;
    for (int domain = 0; domain < CUPTI_CB_DOMAIN_SIZE; domain++)
        for (int id = 0; id < IDS; id++) is_enabled[domain][id] = 0;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber, CUpti_CallbackDomain domain, CUpti_CallbackId id) {
    REQUIRE(subscriber == (CUpti_SubscriberHandle)&callback && id < IDS);
    is_enabled[domain][id] = (char)enable;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name) {
#define DRIVER(function) [CUPTI_CB_DOMAIN_DRIVER_API][CUPTI_DRIVER_TRACE_CBID_##function] = #function
#define RUNTIME(function) [CUPTI_CB_DOMAIN_RUNTIME_API][CUPTI_RUNTIME_TRACE_CBID_##function] = #function
#define EXPANDED_RUNTIME(function) RUNTIME(function)
    static const char *const names[CUPTI_CB_DOMAIN_SIZE][IDS] = {
        DRIVER(cuCtxSetCurrent),     DRIVER(cuLaunchKernel),          DRIVER(cuGraphLaunch),
        DRIVER(cuMemcpyHtoDAsync_v2), DRIVER(cuMemcpyPeerAsync),      DRIVER(cuMemsetD8Async),
        DRIVER(cuMemAlloc_v2),       DRIVER(cuStreamSynchronize),     EXPANDED_RUNTIME(LAUNCH_CALLBACK),
        RUNTIME(cudaDeviceSynchronize_v3020)};
    _Static_assert((int)CUPTI_DRIVER_TRACE_CBID_SIZE < IDS && (int)CUPTI_RUNTIME_TRACE_CBID_SIZE < IDS, "popmeter tries twice as many");
    *name = id < IDS ? names[domain][id] : NULL;
    return *name ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc requested, CUpti_BuffersCallbackCompleteFunc completed) {
    REQUIRE(!getenv("HAS_SUBSCRIBER") && held_count == 0);
    request = requested;
    complete = completed;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc function) {
    for (int kind = 0; kind < KINDS; kind++) REQUIRE(!is_recorded[kind]);
    timestamp = function;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
    /* This kind would make the real device run one kernel at a time. */
    REQUIRE(kind != CUPTI_ACTIVITY_KIND_KERNEL);
    is_recorded[kind] = 1;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
    is_recorded[kind] = 0;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **text) {
    *text = result == CUPTI_SUCCESS ? "CUPTI_SUCCESS" : "CUPTI_ERROR_UNKNOWN";
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetLastError(void) { return CUPTI_SUCCESS; }
