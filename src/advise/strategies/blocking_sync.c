/* Finds loops that synchronise with the GPU before they queue more work, only to fetch a small
 * result or to finish an upload. The remedy removes the waits. */
#include "advise/staging.h"

enum { LEAST_WAITS = 3 };

/* The fix is the one for uploads if this fraction of the waits are for those. */
static const double MOSTLY = 0.9;

/* This describes the large copies that a thread has queued. */
typedef struct bulk_copies {
    bool has_download; /* One of those since its last wait is a download. */
    bool is_latest;    /* The thread has queued nothing else since. */
    double end;
} bulk_copies;

typedef struct waits {
    il_intern_table sites;
    IL_LIST_OF(size_t) counts;
    bulk_copies *bulk; /* There is one for each thread. */
    const il_gpu_op **next_ops;
} waits;

static bool is_small_copy(const il_task_graph *graph, const il_host_step *step) {
    const il_gpu_task *task = il_pcie_copy_of(graph, step);
    return task && il_op_of(graph, task)->bytes <= IL_SMALL_COPY_BYTES;
}

static bool downloads(const il_task_graph *graph, const il_host_step *step) {
    const il_gpu_task *task = il_pcie_copy_of(graph, step);
    return task && il_op_of(graph, task)->kind == IL_GPU_DOWNLOAD;
}

static void track_copies(const il_task_graph *graph, const il_host_step *step, bulk_copies *bulk) {
    IL_EACH_TASK(task, graph, step) {
        const il_gpu_op *op = il_op_of(graph, task);
        bulk->is_latest = il_is_pcie_copy(op) && op->bytes > IL_SMALL_COPY_BYTES;
        if (bulk->is_latest) {
            bulk->has_download |= op->kind == IL_GPU_DOWNLOAD;
            bulk->end = il_fmax(bulk->end, op->end);
        }
    }
}

/* A thread that polls or waits for an event among its large copies is passing them through a ring
 * of buffers, as il_copy and pipelines do. It has to wait until a buffer is free. */
static bool awaits_buffer(const il_trace_call *call, const bulk_copies *bulk) {
    return (call->role == IL_CALL_QUERY || call->role == IL_CALL_EVENT_SYNC) &&
           (bulk->is_latest || bulk->end > call->start);
}

/* Tracks the step's copies, and returns the wait counter of its call site. Returns NULL unless
 * the step is a wait that could be removed. */
static size_t *visit_wait(const il_graph_edit *edit, waits *w, const il_host_step *step) {
    const il_task_graph *graph = edit->graph;
    if (!il_is_steady(edit, step) || step->dropped)
        return NULL;
    const il_trace_call *call = il_call_of(graph, step);
    bulk_copies *bulk = &w->bulk[call->thread];
    track_copies(graph, step, bulk);
    const bool blocks = step->await == IL_AWAIT_OWN_COPY;
    if (!blocks && !il_role_synchronises(call->role) && call->role != IL_CALL_QUERY)
        return NULL;
    const il_gpu_op *next = w->next_ops[step - graph->steps.items];
    const bool fetches_bulk = bulk->has_download || (next && next->kind == IL_GPU_DOWNLOAD &&
                                                     next->bytes > IL_SMALL_COPY_BYTES);
    const bool needed = fetches_bulk || awaits_buffer(call, bulk) ||
                        (blocks && !is_small_copy(graph, step)) ||
                        step[1].first_task == graph->tasks.count;
    bulk->has_download = false;
    if (needed)
        return NULL;
    const il_id site[] = {call->name, call->site};
    return IL_AT(w->counts, il_intern(&w->sites, site, sizeof site));
}

/* Plain CUDA reads a result later from pinned memory. A framework's fix keeps it on the GPU. */
static bool needs_pinning(const il_graph_edit *edit, const il_host_step *step) {
    const il_pageable_copy copy = il_pageable_copy_of(edit->graph, step);
    return edit->context->framework == IL_PLAIN_CUDA && copy.bytes > 0 &&
           copy.direction == IL_GPU_DOWNLOAD;
}

static void stop_waiting(il_graph_edit *edit, il_host_step *step) {
    if (step->await == IL_AWAIT_OWN_COPY && !downloads(edit->graph, step)) {
        il_mark_step(edit, step);
        step->await = IL_AWAIT_NOTHING;
        step->cost = edit->context->rates.launch_seconds;
    } else {
        il_drop_step(edit, step);
    }
}

/* These are the last task that a thread queued and the last that it waited for. Each is stored as
 * its id + 1, with 0 for none. */
typedef struct thread_tasks {
    il_id queued;
    il_id awaited;
    bool has_download; /* It has queued one since its last wait. */
} thread_tasks;

/* A wait also orders later work on other streams after the earlier work. Once the wait is removed
 * an event has to do that, so the dependency is kept. */
static void keep_order(il_task_graph *graph, const il_host_step *step, thread_tasks *p,
                       bool stops_waiting) {
    IL_EACH_TASK(task, graph, step) {
        if (p->awaited > 0 && task->after == IL_NONE &&
            task->stream != graph->tasks.items[p->awaited - 1].stream) {
            task->after = p->awaited - 1;
            task->lag = task->pause;
        }
        p->queued = (il_id)(task - graph->tasks.items) + 1;
        p->has_download |= il_op_of(graph, task)->kind == IL_GPU_DOWNLOAD;
    }
    if (stops_waiting)
        p->awaited = p->queued;
}

/* Returns whether the last thing that the thread queued is an upload, with no download since its
 * last wait. */
static bool follows_upload(const il_task_graph *graph, const thread_tasks *p) {
    return p->queued > 0 && !p->has_download &&
           il_op_of(graph, &graph->tasks.items[p->queued - 1])->kind == IL_GPU_UPLOAD;
}

static void describe(il_graph_edit *edit, double waiting, size_t after_uploads) {
    const bool is_for_uploads = (double)after_uploads >= MOSTLY * (double)edit->marked;
    edit->situation |= is_for_uploads ? IL_FACT_AFTER_UPLOADS : 0;
    IL_APPEND(edit->evidence,
              "The host waited for the GPU %zu times, for %s in all, %s. "
              "Each time the GPU then had to wait for its next work.",
              edit->marked, il_seconds_text(waiting).text,
              is_for_uploads ? "after uploads" : "with no large result to fetch");
}

static void apply(il_graph_edit *edit) {
    il_task_graph *graph = edit->graph;
    const size_t threads = graph->trace->threads.count;
    waits w = {.bulk = IL_NEW(bulk_copies, threads), .next_ops = il_next_ops_of(graph)};
    IL_EACH(const il_host_step, step, graph->steps) {
        size_t *count = visit_wait(edit, &w, step);
        if (count)
            ++*count;
    }
    memset(w.bulk, 0, threads * sizeof *w.bulk);
    thread_tasks *by_thread = IL_NEW(thread_tasks, threads);
    double waiting = 0;
    size_t after_uploads = 0;
    bool pins = false;
    IL_EACH(il_host_step, step, graph->steps) {
        const il_trace_call *call = il_call_of(graph, step);
        if (!call)
            continue;
        const size_t *count = visit_wait(edit, &w, step);
        const bool stops = count && *count >= LEAST_WAITS;
        const bool is_wait = step->await != IL_AWAIT_NOTHING || il_role_synchronises(call->role);
        if (stops) {
            waiting += call->end - call->start;
            pins |= needs_pinning(edit, step);
            stop_waiting(edit, step);
        }
        thread_tasks *tasks = &by_thread[call->thread];
        keep_order(graph, step, tasks, stops);
        after_uploads += stops && follows_upload(graph, tasks);
        tasks->has_download &= !is_wait;
    }
    free(by_thread);
    if (pins)
        il_add_setup(edit, IL_LEAST_PINNING_SECONDS);
    describe(edit, waiting, after_uploads);
    il_intern_table_free(&w.sites);
    free(w.counts.items);
    free(w.bulk);
    free((void *)w.next_ops);
}

const il_strategy il_blocking_sync_strategy = {
    .id = "blocking_sync",
    .level = IL_DATA_PARTITIONING,
    .effort = IL_EFFORT_LOOP,
    .title = "The host waits for the GPU before it queues more",
    .assumption = "The next work can be queued before the host has seen the result of the last.",
    .apply = apply};
