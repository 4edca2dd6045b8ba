/* Runs a list of copies: first all routes that involve the device, together, and then the CPU's. */
#include "core/clock.h"
#include "core/numbers.h"
#include "core/pages.h"
#include "core/text.h"
#include "plan/staging_costs.h"
#include "transfer/copies.h"

static const double REPORT_SECONDS = 0.05;

/* Direct copies are queued this much at a time, so that the deadline sees progress and a
 * cancellation takes effect. */
static const size_t DIRECT_BATCH_BYTES = 256 * IL_MIB;

/* Linux lets one thread at a time write into a file's page cache, so more would only spin. One
 * thread writes, one waits for its turn, and the others start writeback and feed the copy engine.
 * See load/save in bench/python. */
static const size_t MAX_WRITING_THREADS = 4;

/* ---- Progress and early ends ---- */

static il_status report(il_copies *copies) {
    const il_copy_many_options *options = &copies->options;
    const int code =
        options->progress(atomic_load(&copies->copied_bytes), copies->total_bytes, options->user);
    copies->next_report = il_now() + REPORT_SECONDS;
    return code == 0 ? IL_OK : IL_FAIL(IL_ERR_CANCELLED, "the progress function returned %d", code);
}

/* Reports progress if that is due, and fails if the copies must end early. */
static il_status check_in(il_copies *copies) {
    if (copies->options.progress && il_now() >= copies->next_report)
        IL_TRY(report(copies));
    if (atomic_load(&copies->failed))
        return IL_FAIL(IL_ERR_SYSTEM, "a file has failed");
    if (atomic_load(&copies->cancelled))
        return IL_FAIL(IL_ERR_CANCELLED, "the copies were cancelled");
    return IL_OK;
}

static il_status wait_for_stream(il_copies *copies) {
    for (;;) {
        bool passed;
        IL_TRY(check_in(copies));
        IL_TRY(il_transfer_has_stream_passed(copies->transfer, &passed));
        if (passed)
            return IL_OK;
        if (!il_backoff_wait(&copies->backoff))
            return IL_FAIL(IL_ERR_TIMEOUT,
                           "il_copy_many gave up after %s waiting for earlier work on stream %p; "
                           "nothing was copied",
                           il_seconds_text(il_backoff_stalled_seconds(&copies->backoff)).text,
                           copies->options.stream);
    }
}

/* ---- Threads ---- */

static bool only_writes_one_file(const il_copies *copies) {
    for (size_t i = 0; i < copies->count; i++) {
        if (copies->pieces[i].to)
            return false;
    }
    return copies->file_count == 1;
}

/* The device's rates are those of copies from memory. Files add page faults and waits for the disk,
 * so they get all the threads. */
static size_t threads_for(const il_copies *copies, size_t bytes) {
    const size_t threads =
        il_min(copies->device->info.threads, il_div_up(bytes, IL_BYTES_PER_THREAD));
    return only_writes_one_file(copies) ? il_min(threads, MAX_WRITING_THREADS) : threads;
}

static size_t staging_threads(const il_copies *copies, const il_traffic *traffic) {
    const size_t bytes = traffic->up.staged_bytes + traffic->down.staged_bytes;
    if (bytes == 0 || copies->file_count > 0)
        return threads_for(copies, bytes);
    const il_rates rates = il_rates_for_planning(copies->device);
    return il_plan_staging_threads(&rates, traffic);
}

/* ---- The device's routes ---- */

typedef struct direct_feed {
    const il_route *route;
    size_t next; /* The next batch starts at `offset` of this piece. */
    size_t offset;
    il_copy_fence *fence; /* This follows the batch that is in flight. */
    il_direction direction;
    size_t bytes_in_flight;
} direct_feed;

static void push_batch(il_transfer *transfer, direct_feed *feed) {
    const il_route *route = feed->route;
    feed->direction = route->pieces[feed->next].direction;
    while (feed->next < route->count && route->pieces[feed->next].direction == feed->direction &&
           feed->bytes_in_flight < DIRECT_BATCH_BYTES &&
           il_transfer_room(transfer, feed->direction) > 1) {
        const il_piece *piece = &route->pieces[feed->next];
        const il_copy2d part = il_copy1d(piece->to + feed->offset, piece->from + feed->offset,
                                         il_min(piece->bytes - feed->offset, DIRECT_BATCH_BYTES));
        il_transfer_copy(transfer, feed->direction, piece->path, &part);
        feed->bytes_in_flight += part.row_bytes;
        feed->offset = (feed->offset + part.row_bytes) % piece->bytes;
        feed->next += feed->offset == 0;
    }
    il_transfer_fence(transfer, feed->direction, feed->fence);
}

/* Leaves no bytes in flight only when the whole direct route has arrived. */
static il_status feed_direct(il_copies *copies, direct_feed *feed) {
    if (feed->bytes_in_flight > 0) {
        bool arrived;
        IL_TRY(il_transfer_has_reached(copies->transfer, feed->direction, feed->fence, &arrived));
        if (!arrived)
            return IL_OK;
        atomic_fetch_add(&copies->copied_bytes, feed->bytes_in_flight);
        feed->bytes_in_flight = 0;
    }
    if (feed->next < feed->route->count)
        push_batch(copies->transfer, feed);
    return IL_OK;
}

static il_status await_arrival(il_copies *copies, direct_feed *feed) {
    il_transfer *transfer = copies->transfer;
    for (bool progressed = true;; progressed = false) {
        IL_TRY(feed_direct(copies, feed));
        IL_TRY(il_transfer_poll(transfer, &progressed));
        if (feed->bytes_in_flight == 0 && il_transfer_has_staged_all(transfer, IL_UPLOAD) &&
            il_transfer_has_staged_all(transfer, IL_DOWNLOAD))
            return IL_OK;
        IL_TRY(check_in(copies));
        if (progressed)
            il_backoff_note_progress(&copies->backoff);
        else if (!il_backoff_wait(&copies->backoff))
            return IL_FAIL(IL_ERR_TIMEOUT,
                           "il_copy_many gave up after %s waiting for %s's copy engine%s; memory "
                           "that is not pageable stays in use until the device is closed",
                           il_seconds_text(il_backoff_stalled_seconds(&copies->backoff)).text,
                           copies->device->info.name, copies->file_count ? " or for a file" : "");
    }
}

static il_status run_on_device(il_copies *copies, bool *drained) {
    il_transfer *transfer = copies->transfer;
    il_packed_copy *up = &copies->routes[IL_ROUTE_UPLOAD].packed;
    il_packed_copy *down = &copies->routes[IL_ROUTE_DOWNLOAD].packed;
    const il_traffic traffic = {.up = {.staged_bytes = up->bytes, .arrays = up->bytes > 0},
                                .down = {.staged_bytes = down->bytes, .arrays = down->bytes > 0}};
    direct_feed feed = {.route = &copies->routes[IL_ROUTE_DIRECT]};
    for (size_t i = 0; i < copies->count && copies->pieces[i].route != IL_ROUTE_CPU; i++)
        IL_TRY(il_transfer_prepare_stream(transfer, copies->pieces[i].direction));
    if (feed.route->count > 0)
        IL_TRY(il_transfer_own_fence(transfer, &feed.fence));
    IL_TRY(il_transfer_reserve(transfer, &traffic));

    il_transfer_begin(transfer, &traffic, staging_threads(copies, &traffic), NULL);
    il_transfer_copy_packed(transfer, IL_UPLOAD, up);
    il_transfer_copy_packed(transfer, IL_DOWNLOAD, down);
    const il_status status = await_arrival(copies, &feed);
    il_transfer_end(transfer);
    if (status == IL_OK)
        return IL_OK;
    il_backoff_note_progress(&copies->backoff);
    *drained = status != IL_ERR_TIMEOUT && il_transfer_drain(transfer, &copies->backoff);
    if (*drained || status == IL_ERR_TIMEOUT)
        return status;
    return IL_FAIL(IL_ERR_TIMEOUT, "%s, and the queued copies did not end in time",
                   il_last_error());
}

/* ---- The CPU's route ---- */

typedef struct cpu_work {
    il_packed_copy *packed;
    size_t slice_bytes;
    atomic_size_t next;
} cpu_work;

static bool copy_next_slice(void *context) {
    cpu_work *work = context;
    il_packed_copy *packed = work->packed;
    if (atomic_load(&work->next) >= packed->bytes)
        return false;
    const size_t offset = atomic_fetch_add(&work->next, work->slice_bytes);
    if (offset >= packed->bytes)
        return false;
    const size_t bytes = il_min(work->slice_bytes, packed->bytes - offset);
    const il_caching caching = {.non_temporal = packed->bytes >= IL_NON_TEMPORAL_FROM_BYTES};
    packed->stage(packed, NULL, offset, bytes, caching);
    packed->after_stage(packed, offset, bytes);
    return true;
}

/* Long routes go in slices of a huge page, so that threads seldom fault on the same one. */
static il_status run_on_cpu(il_copies *copies) {
    il_packed_copy *packed = &copies->routes[IL_ROUTE_CPU].packed;
    const size_t threads = threads_for(copies, packed->bytes);
    cpu_work work = {.packed = packed,
                     .slice_bytes = il_min(il_div_up(packed->bytes, threads), IL_HUGE_PAGE_BYTES)};
    il_pool_job job = {.step = copy_next_slice, .context = &work, .wanted_helpers = threads - 1};
    if (threads > 1)
        il_pool_post(copies->device->pool, &job);
    il_status status = IL_OK;
    while (status == IL_OK && copy_next_slice(&work))
        status = check_in(copies);
    if (threads > 1)
        il_pool_retract(&job);
    return status;
}

/* ---- All routes ---- */

static il_status run_routes(il_copies *copies, bool *drained) {
    const size_t on_cpu = copies->routes[IL_ROUTE_CPU].count;
    IL_TRY(wait_for_stream(copies));
    if (copies->count > on_cpu)
        IL_TRY(run_on_device(copies, drained));
    return on_cpu > 0 ? run_on_cpu(copies) : IL_OK;
}

il_status il_copies_run(il_copies *copies) {
    copies->backoff = il_device_backoff(copies->device, copies->options.timeout_seconds);
    bool drained = true;
    const il_status status = run_routes(copies, &drained);
    if (drained)
        il_transfer_release(copies->transfer);
    else
        il_transfer_abandon(copies->transfer);
    copies->transfer = NULL;

    /* A file's own error tells more than the failure that it caused. */
    if (status == IL_OK || status == IL_ERR_SYSTEM)
        IL_TRY(il_error_raise(&copies->file_error));
    IL_TRY(status);
    for (size_t i = 0; i < copies->file_count; i++)
        IL_TRY(il_copy_file_finish(&copies->files[i], copies->options.sync_files));
    return copies->options.progress ? report(copies) : IL_OK;
}
