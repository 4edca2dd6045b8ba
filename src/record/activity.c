/* Logs CUPTI's activity records of GPU work. CUPTI returns a buffer only when it is flushed or
 * full, and only once all work in it has ended. */
#include <stdatomic.h>
#include <stdlib.h>

#include "core/clock.h"
#include "core/numbers.h"
#include "core/threads.h"
#include "core/wait.h"
#include "record/record.h"

/* These two bound what a crash loses: about 300 kernels, or FLUSH_SECONDS of work. */
static const size_t BUFFER_BYTES = 64 * IL_KIB;
static const double FLUSH_SECONDS = 0.02;

enum { LAST_FLUSH_SECONDS = 10 };

static atomic_size_t buffers_in_flight;
static il_eventcount exiting;
static pthread_t flusher;

/* CUPTI reports a time of 0 when it could not collect one. */
static void write_op(il_log_kind kind, const il_log_op *op) {
    if (op->start == 0 || op->end < op->start)
        il_log_count_dropped(1);
    else
        il_log_write_activity(kind, op, sizeof *op);
}

#define OP_OF(record, ...)                                                                         \
    &(il_log_op){.start = (record)->start,                                                         \
                 .end = (record)->end,                                                             \
                 .device = (record)->deviceId,                                                     \
                 .stream = (record)->streamId,                                                     \
                 .correlation = (record)->correlationId,                                           \
                 __VA_ARGS__}

#define COPY_OF(record)                                                                            \
    OP_OF(record, .bytes = (record)->bytes, .direction = (record)->copyKind,                       \
          .from = (record)->srcKind, .to = (record)->dstKind)

static void write_kernel(const CUpti_ActivityKernel9 *k) {
    const il_kernel_shape shape = {
        .grid = {(uint32_t)k->gridX, (uint32_t)k->gridY, (uint32_t)k->gridZ},
        .block = {(uint32_t)k->blockX, (uint32_t)k->blockY, (uint32_t)k->blockZ},
        .registers = k->registersPerThread,
        .shared_bytes = (uint32_t)(k->staticSharedMemory + k->dynamicSharedMemory)};
    write_op(IL_LOG_KERNEL, OP_OF(k, .name = il_log_activity_name_of(k->name), .shape = shape));
}

static void write_memset(const CUpti_ActivityMemset4 *set) {
    write_op(IL_LOG_MEMSET, OP_OF(set, .bytes = set->bytes, .to = (uint8_t)set->memoryKind));
}

static void write_migration(const CUpti_ActivityUnifiedMemoryCounter3 *m) {
    const bool up =
        m->counterKind == CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD;
    write_op(IL_LOG_MIGRATION, &(il_log_op){.start = m->start,
                                            .end = m->end,
                                            .bytes = m->value,
                                            .device = up ? m->dstId : m->srcId,
                                            .direction = up ? CUPTI_ACTIVITY_MEMCPY_KIND_HTOD
                                                            : CUPTI_ACTIVITY_MEMCPY_KIND_DTOH});
}

static void write_link(uint32_t correlation, uint32_t stream, uint32_t event) {
    il_log_write_activity(IL_LOG_LINK, &(il_log_link){correlation, stream, event},
                          sizeof(il_log_link));
}

static void write_stream(uint32_t stream, uint32_t flag) {
    il_log_write_activity(IL_LOG_STREAM,
                          &(il_log_stream){stream, flag & CUPTI_ACTIVITY_STREAM_CREATE_MASK},
                          sizeof(il_log_stream));
}

static void write_device(const CUpti_ActivityDevice5 *d) {
    const il_log_device device = {
        .name = il_log_activity_name_of(d->name),
        .memory_bytes = d->globalMemorySize,
        .number = d->id,
        .processors = d->numMultiprocessors,
        .capability = {d->computeCapabilityMajor, d->computeCapabilityMinor}};
    if (d->isCudaVisible)
        il_log_write_activity(IL_LOG_DEVICE, &device, sizeof device);
}

/* Later versions of CUPTI's records only add fields, so these versions can read them. */
static void write_record(const CUpti_Activity *record) {
    const union {
        CUpti_ActivityKernel9 kernel;
        CUpti_ActivityMemcpy5 copy;
        CUpti_ActivityMemcpyPtoP4 peer_copy;
        CUpti_ActivityMemset4 set;
        CUpti_ActivityUnifiedMemoryCounter3 migration;
        CUpti_ActivitySynchronization2 sync;
        CUpti_ActivityCudaEvent2 event;
        CUpti_ActivityStream stream;
        CUpti_ActivityContext3 context;
        CUpti_ActivityDevice5 device;
    } *as = (const void *)record;
    switch (record->kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
        write_kernel(&as->kernel);
        break;
    case CUPTI_ACTIVITY_KIND_MEMCPY:
        write_op(IL_LOG_COPY, COPY_OF(&as->copy));
        break;
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
        write_op(IL_LOG_COPY, COPY_OF(&as->peer_copy));
        break;
    case CUPTI_ACTIVITY_KIND_MEMSET:
        write_memset(&as->set);
        break;
    case CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER:
        write_migration(&as->migration);
        break;
    case CUPTI_ACTIVITY_KIND_SYNCHRONIZATION:
        write_link(as->sync.correlationId, as->sync.streamId, as->sync.cudaEventId);
        break;
    case CUPTI_ACTIVITY_KIND_CUDA_EVENT:
        write_link(as->event.correlationId, as->event.streamId, as->event.eventId);
        break;
    case CUPTI_ACTIVITY_KIND_STREAM:
        write_stream(as->stream.streamId, as->stream.flag);
        break;
    case CUPTI_ACTIVITY_KIND_CONTEXT:
        write_stream(as->context.nullStreamId, CUPTI_ACTIVITY_STREAM_CREATE_FLAG_NULL);
        break;
    case CUPTI_ACTIVITY_KIND_DEVICE:
        write_device(&as->device);
        break;
    default:
        break;
    }
}

static void on_buffer_requested(uint8_t **buffer, size_t *bytes, size_t *most_records) {
    *buffer = malloc(BUFFER_BYTES);
    *bytes = *buffer ? BUFFER_BYTES : 0;
    *most_records = 0;
    buffers_in_flight += *buffer != NULL;
}

static void on_buffer_completed(CUcontext context, uint32_t stream, uint8_t *buffer, size_t bytes,
                                size_t used_bytes) {
    (void)bytes;
    CUpti_Activity *record = NULL;
    while (used_bytes > 0 &&
           il_cupti.ActivityGetNextRecord(buffer, used_bytes, &record) == CUPTI_SUCCESS)
        write_record(record);
    size_t dropped = 0;
    if (il_cupti.ActivityGetNumDroppedRecords(context, stream, &dropped) == CUPTI_SUCCESS)
        il_log_count_dropped(dropped);
    buffers_in_flight -= buffer != NULL;
    free(buffer);
}

static bool wait_for_exit(void) {
    il_eventcount_wait(&exiting, 0, FLUSH_SECONDS);
    return exiting.notifications > 0;
}

static void *flush_thread_main(void *unused) {
    while (!wait_for_exit()) {
        il_log_prepare_window();
        il_cupti.ActivityFlushAll(0);
    }
    /* Threads that still call CUDA may make CUPTI request another buffer, so the flush is repeated.
     * A buffer that never comes back has gone to another profiler. */
    bool all_returned = false;
    for (int tries = 0; tries < 8 && !all_returned; tries++) {
        il_cupti.ActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
        all_returned = buffers_in_flight == 0;
    }
    il_log_set_state(all_returned ? IL_LOG_FINISHED : IL_LOG_OTHER_PROFILER, "");
    return unused;
}

CUptiResult il_activity_start(void) {
    /* The kind KERNEL, unlike CONCURRENT_KERNEL, would serialise the kernels. */
    static const CUpti_ActivityKind kinds[] = {
        CUPTI_ACTIVITY_KIND_DEVICE, CUPTI_ACTIVITY_KIND_CONTEXT,
        CUPTI_ACTIVITY_KIND_STREAM, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
        CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2,
        CUPTI_ACTIVITY_KIND_MEMSET, CUPTI_ACTIVITY_KIND_SYNCHRONIZATION};
    CUptiResult result = il_cupti.ActivityRegisterTimestampCallback(il_log_now);
    if (result == CUPTI_SUCCESS)
        result = il_cupti.ActivityRegisterCallbacks(on_buffer_requested, on_buffer_completed);
    for (size_t i = 0; i < IL_COUNT_OF(kinds) && result == CUPTI_SUCCESS; i++)
        result = il_cupti.ActivityEnable(kinds[i]);
    /* CUPTI 12 refuses this kind, and gives its records together with those of SYNCHRONIZATION. */
    if (result == CUPTI_SUCCESS)
        il_cupti.ActivityEnable(CUPTI_ACTIVITY_KIND_CUDA_EVENT);
    if (result == CUPTI_SUCCESS &&
        il_thread_start(&flusher, "il-record", flush_thread_main, NULL) != IL_OK)
        return CUPTI_ERROR_OUT_OF_MEMORY;
    return result;
}

/* Many systems lack unified-memory counters. A failure only loses the migration records. */
void il_activity_watch_migrations(void) {
    static atomic_bool tried;
    CUpti_ActivityUnifiedMemoryCounterConfig counters[] = {
        {.scope = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES,
         .kind = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD,
         .enable = 1},
        {.scope = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES,
         .kind = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH,
         .enable = 1}};
    if (!atomic_exchange(&tried, true) && il_cupti.ActivityConfigureUnifiedMemoryCounter(
                                              counters, IL_COUNT_OF(counters)) == CUPTI_SUCCESS)
        il_cupti.ActivityEnable(CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER);
}

void il_activity_finish(void) {
    il_eventcount_notify(&exiting);
    pthread_timedjoin_np(flusher, NULL, &(struct timespec){time(NULL) + LAST_FLUSH_SECONDS, 0});
}
