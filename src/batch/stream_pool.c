#include "batch/stream_pool.h"

#include "core/clock.h"
#include "core/numbers.h"
#include "device/stream.h"

enum {
    FIRST_NORMAL = IL_POOL_HIGH_PRIORITY_STREAMS,
    FIRST_UNPAIRED = FIRST_NORMAL + IL_POOL_NORMAL_STREAMS,
    FIRST_PARTITIONED = FIRST_UNPAIRED + IL_POOL_UNPAIRED_STREAMS,
    /* A job may queue behind this many launches of other jobs. More would weaken priorities. */
    MAX_FOREIGN_LAUNCHES = 1
};

static il_pending_launch *pending_at(il_batch_stream *stream, size_t number) {
    return &stream->ring[number % IL_COUNT_OF(stream->ring)];
}

static size_t load_of(const il_batch_stream *stream) {
    return stream->launched - stream->completed;
}

/* ---- Lifetime ---- */

static il_status make_event(il_device *device, void **event) {
    return *event ? IL_OK : device->backend->event_create(device, true, event);
}

static il_status create_resources(il_stream_pool *pool, il_batch_stream *stream) {
    il_device *device = pool->device;
    const bool normal =
        stream >= &pool->streams[FIRST_NORMAL] && stream < &pool->streams[FIRST_UNPAIRED];
    if (!stream->handle)
        IL_TRY(device->backend->stream_create(device, !normal, &stream->handle));
    IL_TRY(make_event(device, &stream->begin_event));
    return make_event(device, &pending_at(stream, stream->launched)->end_event);
}

il_status il_stream_pool_open(il_stream_pool *pool, il_device *device) {
    pool->device = pool->partitions.device = device;
    IL_TRY(create_resources(pool, &pool->streams[0]));
    IL_TRY(create_resources(pool, &pool->streams[FIRST_NORMAL]));
    return create_resources(pool, &pool->streams[FIRST_NORMAL + 1]);
}

void il_stream_pool_close(il_stream_pool *pool) {
    il_device *device = pool->device;
    for (size_t i = 0; i < IL_POOL_STREAMS; i++) {
        il_batch_stream *stream = &pool->streams[i];
        for (size_t slot = 0; slot < IL_COUNT_OF(stream->ring); slot++) {
            if (stream->ring[slot].end_event)
                device->backend->event_destroy(device, stream->ring[slot].end_event);
        }
        if (stream->begin_event)
            device->backend->event_destroy(device, stream->begin_event);
        if (stream->handle && i < FIRST_PARTITIONED)
            device->backend->stream_destroy(device, stream->handle);
    }
    il_partitions_free(&pool->partitions);
}

static il_status adopt_next_partition(il_stream_pool *pool) {
    il_device *device = pool->device;
    const size_t index = pool->usable_partitions;
    const size_t first = FIRST_PARTITIONED + IL_PARTITION_STREAMS * index;
    for (size_t i = 0; i < IL_PARTITION_STREAMS; i++) {
        // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): index is below IL_MOST_PARTITIONS
        il_batch_stream *stream = &pool->streams[first + i];
        stream->handle = pool->partitions.items[index].streams[i];
        IL_TRY(create_resources(pool, stream));
        /* If the driver refuses events from another context, this finds out before any launch. */
        IL_TRY(device->backend->event_record(device, stream->begin_event, stream->handle));
    }
    pool->usable_partitions++;
    return IL_OK;
}

bool il_stream_pool_partition(il_stream_pool *pool, size_t processors, il_batch_stream_kind *kind) {
    size_t index;
    if (!il_partitions_get(&pool->partitions, processors, &index)) {
        if (pool->partitions.has_failed)
            pool->partition_error = pool->partitions.error;
        return false;
    }
    while (pool->usable_partitions <= index && pool->partition_error.status == IL_OK)
        il_error_keep(&pool->partition_error, adopt_next_partition(pool));
    *kind = IL_POOL_PARTITION + IL_PARTITION_STREAMS * index;
    return index < pool->usable_partitions;
}

/* ---- Launching ---- */

static il_batch_stream *first_of(il_stream_pool *pool, il_batch_stream_kind kind) {
    static const size_t firsts[] = {0, FIRST_NORMAL, FIRST_UNPAIRED};
    return &pool->streams[kind < IL_POOL_PARTITION ? firsts[kind]
                                                   : FIRST_PARTITIONED + kind - IL_POOL_PARTITION];
}

static il_batch_stream *less_loaded(il_batch_stream *best, il_batch_stream *stream) {
    return !best || load_of(stream) < load_of(best) ? stream : best;
}

il_batch_stream *il_stream_pool_choose(il_stream_pool *pool, il_batch_stream_kind kind,
                                       const il_job *job, size_t streams) {
    il_batch_stream *own = NULL;
    il_batch_stream *other = NULL;
    size_t owned = 0;
    for (il_batch_stream *stream = first_of(pool, kind); stream < first_of(pool, kind + 1);
         stream++) {
        const il_pending_launch *last =
            load_of(stream) > 0 ? pending_at(stream, stream->launched - 1) : NULL;
        if (last && last->untimed)
            continue;
        if (last && last->launch.job == job) {
            own = less_loaded(own, stream);
            owned++;
        } else if (load_of(stream) <= MAX_FOREIGN_LAUNCHES) {
            other = less_loaded(other, stream);
        }
    }
    if (other && (!own || (owned < streams && load_of(other) == 0)))
        return other;
    return own && load_of(own) < IL_POOL_STREAM_DEPTH ? own : NULL;
}

/* Makes the stream wait for the job's launches of steps before `step`. */
static il_status wait_for_earlier_steps(il_stream_pool *pool, const il_batch_stream *stream,
                                        const il_job *job, size_t step) {
    il_device *device = pool->device;
    for (il_batch_stream *other = pool->streams;
         job->state.in_flight > 0 && other < pool->streams + IL_POOL_STREAMS; other++) {
        for (size_t number = other->launched; other != stream && number-- > other->completed;) {
            const il_pending_launch *pending = pending_at(other, number);
            if (pending->launch.job == job && pending->launch.step < step && !pending->untimed) {
                IL_TRY(
                    device->backend->stream_wait_event(device, stream->handle, pending->end_event));
                break;
            }
        }
    }
    return IL_OK;
}

/* This describes another job's launches on one stream that a new launch may have to wait for. */
typedef struct residency_conflict {
    const il_pending_launch *newest;
    size_t displaced_blocks; /* One of them keeps out at most this many blocks of the new launch. */
} residency_conflict;

static residency_conflict find_conflict(il_batch_stream *stream, const il_pending_launch *own) {
    residency_conflict found = {0};
    for (size_t number = stream->completed; number < stream->launched; number++) {
        const il_pending_launch *pending = pending_at(stream, number);
        const il_batch_residency *theirs = &pending->residency;
        if (pending->untimed || pending->launch.job == own->launch.job)
            continue;
        if (theirs->exclusive || own->residency.exclusive) {
            found = (residency_conflict){pending, SIZE_MAX};
        } else if (theirs->blocks > 0 && own->residency.blocks > 0) {
            const size_t each = il_div_up(own->residency.per_sm, theirs->per_sm);
            found = (residency_conflict){pending,
                                         il_max(found.displaced_blocks, theirs->blocks * each)};
        }
    }
    return found;
}

static int compare_newest_first(const void *a, const void *b) {
    const double one = ((const residency_conflict *)a)->newest->start;
    const double other = ((const residency_conflict *)b)->newest->start;
    return (one < other) - (one > other);
}

/* Two kernels with grid-wide barriers deadlock if each gets only some of its blocks resident. The
 * new launch therefore runs beside the newest such launches only while they are sure to leave room
 * for all its blocks, and waits for the rest. An exclusive launch runs beside no other. */
static il_status wait_for_residency(il_stream_pool *pool, const il_batch_stream *stream,
                                    const il_pending_launch *pending) {
    il_device *device = pool->device;
    residency_conflict conflicts[IL_POOL_STREAMS];
    size_t count = 0;
    for (il_batch_stream *other = pool->streams; other < pool->streams + IL_POOL_STREAMS; other++) {
        conflicts[count] =
            other == stream ? (residency_conflict){0} : find_conflict(other, pending);
        count += conflicts[count].newest != NULL;
    }
    qsort(conflicts, count, sizeof *conflicts, compare_newest_first);
    const il_batch_residency *own = &pending->residency;
    size_t spare_blocks = own->exclusive ? 0 : device->chip.processors * own->per_sm - own->blocks;
    for (const residency_conflict *r = conflicts; r < conflicts + count; r++) {
        if (r->displaced_blocks <= spare_blocks)
            spare_blocks -= r->displaced_blocks;
        else
            IL_TRY(
                device->backend->stream_wait_event(device, stream->handle, r->newest->end_event));
    }
    return IL_OK;
}

static il_status enqueue_launch(il_stream_pool *pool, il_batch_stream *stream,
                                il_pending_launch *pending, const il_job *after) {
    il_device *device = pool->device;
    const il_batch_launch *launch = &pending->launch;
    pending->start = il_now();
    if (pending->starts_idle)
        IL_TRY(device->backend->event_record(device, stream->begin_event, stream->handle));
    IL_TRY(wait_for_earlier_steps(pool, stream, launch->job, launch->step));
    if (after)
        IL_TRY(wait_for_earlier_steps(pool, stream, after, SIZE_MAX));
    if (pending->residency.blocks > 0 || pool->exclusive_in_flight > 0)
        IL_TRY(wait_for_residency(pool, stream, pending));
    IL_TRY(il_batch_launch_enqueue(&pending->launch, stream->handle));
    pending->launch_seconds = il_now() - pending->start;
    return device->backend->event_record(device, pending->end_event, stream->handle);
}

void il_stream_pool_launch(il_stream_pool *pool, il_batch_stream *stream,
                           const il_batch_launch *launch, const il_job *after) {
    il_job *job = launch->job;
    size_t step = launch->step;
    il_status status = create_resources(pool, stream);
    if (status == IL_OK) {
        il_pending_launch *pending = pending_at(stream, stream->launched);
        *pending = (il_pending_launch){
            .launch = *launch,
            .end_event = pending->end_event,
            .starts_idle = load_of(stream) == 0,
            .residency = il_batch_launch_residency(launch),
            .alone_seconds = il_profile_sampled_seconds(job->steps.items[launch->step].profile,
                                                        launch->is_backfill ? 0 : launch->count)};
        status = enqueue_launch(pool, stream, pending, after);
        pending->untimed = status != IL_OK;
        step = il_batch_launch_failed_step(&pending->launch);
        if (stream->launched++ == 0)
            stream->number = pool->opened++;
        pool->in_flight++;
        pool->exclusive_in_flight += pending->residency.exclusive;
        job->state.in_flight++;
        job->state.in_flight_seconds += pending->alone_seconds;
    }
    il_job_fail_in(job, step, status);
}

/* ---- Completion ---- */

/* Events give each launch's duration. The CPU's clock gives the start of a launch on an idle
 * stream, and each later launch starts when the one before it ends. */
static il_status poll_and_time(il_device *device, il_batch_stream *stream,
                               il_pending_launch *pending, bool *ended) {
    IL_TRY(device->backend->event_query(device, pending->end_event, ended));
    if (!*ended)
        return IL_OK;
    const il_pending_launch *before =
        pending->starts_idle ? NULL : pending_at(stream, stream->completed - 1);
    double seconds;
    IL_TRY(device->backend->event_elapsed(device, before ? before->end_event : stream->begin_event,
                                          pending->end_event, &seconds));
    pending->start = before ? before->end : pending->start;
    pending->end = pending->start + seconds;
    return IL_OK;
}

const il_pending_launch *il_stream_pool_pop_completed(il_stream_pool *pool,
                                                      il_batch_stream *stream) {
    if (load_of(stream) == 0)
        return NULL;
    il_device *device = pool->device;
    il_pending_launch *pending = pending_at(stream, stream->completed);
    il_job *job = pending->launch.job;
    bool ended = false;
    if (!pending->untimed) {
        const il_status status = poll_and_time(device, stream, pending, &ended);
        il_job_fail_in(job, pending->launch.step, status);
        pending->untimed = status != IL_OK;
    }
    if (pending->untimed) {
        il_backoff no_wait = il_backoff_begin(&device->eventcount, 0, 0);
        ended = il_stream_drain(device, stream->handle, &no_wait);
        pending->end = il_now();
    }
    if (!ended)
        return NULL;
    il_job_fail_in(job, il_batch_launch_failed_step(&pending->launch),
                   il_batch_launch_outcome(&pending->launch));
    stream->completed++;
    pool->in_flight--;
    pool->exclusive_in_flight -= pending->residency.exclusive;
    job->state.in_flight--;
    job->state.in_flight_seconds -= pending->alone_seconds;
    job->state.latest_end = il_fmax(job->state.latest_end, pending->end);
    return pending;
}
