/* Finds long periods of host work during which the GPU is idle. The remedy does that work ahead of
 * time, which is impossible for work on the GPU's own output. It does not apply either to set-up
 * before the first kernel, to work that is done only once, to computing a reference for a result,
 * to filling a ring of staging buffers, or to a framework's own work. */
#include <math.h>

#include "advise/framework_work.h"
#include "advise/strategy.h"
#include "trace/ranks.h"

/* Host code goes through a result at least this fast. */
static const double CONSUMED_BYTES_PER_SECOND = 250e6;

/* A staging buffer is filled at least this fast. A slower fill does more than copy. */
static const double STAGED_BYTES_PER_SECOND = 1e9;

/* Work recurs if there are this many gaps, each at least this fraction of the longest. */
enum { LEAST_GAPS = 3 };
static const double SIMILAR_LENGTH = 0.1;

/* This many threads or processes can work ahead if the trace does not say how many CPUs there were.
 */
enum { ASSUMED_WORKERS = 8 };

/* The GPU had nothing queued for this long before the step. */
typedef struct idle_gap {
    il_host_step *step;
    double seconds;
    bool is_before_upload;
    bool counts_alone; /* It counts even if it does not recur. */
} idle_gap;

typedef IL_LIST_OF(idle_gap) idle_gaps;

/* These are the bytes that a thread has downloaded. */
typedef struct results {
    double queued;
    double unread;    /* The thread has waited for these, and has had no time to go through them. */
    bool has_arrived; /* It has waited for some since it last queued other work. */
} results;

/* Returns how much of the gap is spent on the results. All of it is, unless an upload comes next
 * and the gap is too long for their size. */
static double consume(results *r, double gap, bool is_before_upload) {
    if (!r->has_arrived)
        return 0;
    const double seconds =
        is_before_upload ? il_fmin(gap, r->unread / CONSUMED_BYTES_PER_SECOND) : gap;
    r->unread = il_fmax(r->unread - seconds * CONSUMED_BYTES_PER_SECOND, 0);
    return seconds;
}

static void track_results(const il_task_graph *graph, const il_host_step *step, results *r) {
    IL_EACH_TASK(task, graph, step) {
        const il_gpu_op *op = il_op_of(graph, task);
        if (op->kind == IL_GPU_DOWNLOAD)
            r->queued += (double)op->bytes;
        else
            *r = (results){.queued = r->queued};
    }
    const il_call_role role = il_role_in(graph, step);
    if (r->queued > 0 && (role == IL_CALL_COPY || role == IL_CALL_QUERY ||
                          il_role_synchronises(role) || step->await == IL_AWAIT_OWN_COPY))
        *r = (results){.unread = r->unread + r->queued, .has_arrived = true};
}

static bool is_bulk_pinned_upload(const il_gpu_op *op) {
    return op && op->kind == IL_GPU_UPLOAD && op->host_memory == IL_HOST_PINNED &&
           op->bytes > IL_SMALL_COPY_BYTES;
}

/* A thread that polls or waits for events in a series of large pinned uploads is passing data
 * through a ring of buffers, as il_copy does. */
typedef enum ring_state { NO_RING, UPLOADING, IN_RING } ring_state;

static ring_state ring_after(const il_task_graph *graph, const il_host_step *step,
                             ring_state state) {
    IL_EACH_TASK(task, graph, step) {
        if (!is_bulk_pinned_upload(il_op_of(graph, task)))
            state = NO_RING;
        else if (state == NO_RING)
            state = UPLOADING;
    }
    const il_call_role role = il_role_in(graph, step);
    const bool awaits = role == IL_CALL_QUERY || role == IL_CALL_EVENT_SYNC;
    return state == UPLOADING && awaits ? IN_RING : state;
}

static bool fills_buffer(ring_state state, double gap, const il_gpu_op *next) {
    return state == IN_RING && is_bulk_pinned_upload(next) &&
           gap * STAGED_BYTES_PER_SECOND <= (double)next->bytes;
}

/* The program cannot fill a library's own buffer ahead. */
static double library_filling_seconds(const il_graph_edit *edit, const il_gpu_op *next) {
    return next && il_is_filled_by_library(edit, next)
               ? IL_SLOWEST_FILL * (double)next->bytes / il_memcpy_bytes_per_second(edit)
               : 0;
}

static int compare_gaps(const void *one, const void *other) {
    return IL_ORDER(((const idle_gap *)other)->seconds, ((const idle_gap *)one)->seconds);
}

static void keep_recurring(idle_gaps *gaps) {
    IL_SORT(*gaps, compare_gaps);
    bool recurs = false;
    size_t kept = 0;
    for (size_t i = 0; i < gaps->count; i++) {
        const idle_gap *gap = &gaps->items[i];
        recurs |= i + LEAST_GAPS <= gaps->count &&
                  gap[LEAST_GAPS - 1].seconds >= SIMILAR_LENGTH * gap->seconds;
        if (recurs || gap->counts_alone)
            gaps->items[kept++] = *gap;
    }
    gaps->count = kept;
}

/* This describes what a thread has done since its last copy over the bus. */
typedef struct copy_interval {
    idle_gaps gaps;
    double longest_gap;
    double longest_kernel;
} copy_interval;

/* Adds the interval's gaps to `all`, and starts a new interval. Host work just before a download
 * cannot have prepared that result's input. In a compiled program, such work that takes longer than
 * the kernels is usually a CPU reference, so its gaps count only if they recur. */
static void end_interval(const il_graph_edit *edit, bool at_download, copy_interval *s,
                         idle_gaps *all) {
    if (at_download && edit->context->framework == IL_PLAIN_CUDA &&
        s->longest_gap > s->longest_kernel)
        keep_recurring(&s->gaps);
    IL_EACH(const idle_gap, gap, s->gaps)
        IL_PUSH(*all, *gap);
    free(s->gaps.items);
    *s = (copy_interval){0};
}

static void extend_interval(const il_graph_edit *edit, const il_host_step *step, copy_interval *s,
                            idle_gaps *all) {
    s->longest_gap = il_fmax(s->longest_gap, step->gap);
    IL_EACH_TASK(task, edit->graph, step) {
        const il_gpu_op *op = il_op_of(edit->graph, task);
        if (op->kind == IL_GPU_KERNEL)
            s->longest_kernel = il_fmax(s->longest_kernel, op->end - op->start);
        else if (il_is_pcie_copy(op))
            end_interval(edit, op->kind == IL_GPU_DOWNLOAD, s, all);
    }
}

static bool has_kernels(const il_trace *trace) {
    IL_EACH(const il_gpu_op, op, trace->ops) {
        if (op->kind == IL_GPU_KERNEL)
            return true;
    }
    return false;
}

static idle_gaps idle_gaps_of(const il_graph_edit *edit) {
    il_task_graph *graph = edit->graph;
    const il_trace *trace = graph->trace;
    double *busy_until = IL_NEW(double, trace->processes.count);
    il_traced_span *spans = il_traced_spans(trace);
    for (size_t i = 0; i < trace->processes.count; i++)
        busy_until[i] = spans[i].start;
    free(spans);
    results *by_thread = IL_NEW(results, trace->threads.count);
    ring_state *rings = IL_NEW(ring_state, trace->threads.count);
    copy_interval *intervals = IL_NEW(copy_interval, trace->threads.count);
    const il_gpu_op **next_ops = il_next_ops_of(graph);
    il_framework_work own = il_framework_work_of(trace, edit->context->framework);
    const bool is_part = il_is_part_of_run(edit);
    const bool only_copies = !has_kernels(trace);
    bool has_launched = is_part;
    idle_gaps gaps = {0};
    IL_EACH(il_host_step, step, graph->steps) {
        const il_trace_call *call = il_call_of(graph, step);
        const il_gpu_op *next = next_ops[step - graph->steps.items];
        const bool is_before_upload = next && next->kind == IL_GPU_UPLOAD;
        double movable = 0;
        if (call) {
            results *r = &by_thread[call->thread];
            movable = step->gap - consume(r, step->gap, is_before_upload);
            movable = il_fmin(movable, step->gap - library_filling_seconds(edit, next));
            movable = il_fmin(movable, step->gap - il_framework_seconds(&own, call, step->gap));
            const bool is_set_up = !has_launched && !(only_copies && is_before_upload);
            if (is_set_up || fills_buffer(rings[call->thread], step->gap, next))
                movable = 0;
            rings[call->thread] = ring_after(graph, step, rings[call->thread]);
            track_results(graph, step, r);
        }
        if (call && il_is_steady(edit, step) && movable >= edit->context->overhead) {
            const double since = il_fmax(busy_until[trace->threads.items[call->thread].process],
                                         edit->context->steady_start);
            const double idle = il_fmin(call->start - since, movable);
            /* A part of a run may show only one turn of its loop. */
            if (idle > 0)
                IL_PUSH(intervals[call->thread].gaps,
                        (idle_gap){step, idle, is_before_upload, is_before_upload && is_part});
        }
        IL_EACH_TASK(task, graph, step) {
            const il_gpu_op *op = il_op_of(graph, task);
            double *until = &busy_until[trace->streams.items[op->stream].process];
            *until = il_fmax(*until, op->end);
            has_launched |= op->kind == IL_GPU_KERNEL;
        }
        if (call)
            extend_interval(edit, step, &intervals[call->thread], &gaps);
    }
    for (size_t i = 0; i < trace->threads.count; i++)
        end_interval(edit, false, &intervals[i], &gaps);
    il_framework_work_free(&own);
    free(intervals);
    free((void *)next_ops);
    free(rings);
    free(by_thread);
    free(busy_until);
    return gaps;
}

/* Workers prepare while the rest of the run goes on. Returns the fraction of the idle time that
 * they can remove, and sets the number that this takes. */
static double removable_share(const il_graph_edit *edit, double idle, size_t *workers) {
    const size_t cpus = edit->graph->trace->cpus;
    const double available = cpus > 0 ? (double)il_max(cpus, 2) : (double)ASSUMED_WORKERS;
    const double rest = il_fmax(il_steady_seconds_of(edit->context) - idle, 1e-9);
    *workers = (size_t)il_fclamp(ceil(idle / rest), 1, available);
    return 1 - il_fmax(idle / (double)*workers - rest, 0) / il_fmax(idle, 1e-9);
}

static void apply(il_graph_edit *edit) {
    idle_gaps gaps = idle_gaps_of(edit);
    keep_recurring(&gaps);
    double all_idle = 0;
    double before_uploads = 0;
    double longest = 0;
    IL_EACH(const idle_gap, gap, gaps) {
        all_idle += gap->seconds;
        before_uploads += gap->is_before_upload ? gap->seconds : 0;
        longest = il_fmax(longest, gap->seconds);
    }
    size_t workers;
    const double share = removable_share(edit, all_idle, &workers);
    IL_EACH(const idle_gap, gap, gaps) {
        il_mark_step(edit, gap->step);
        gap->step->gap -= share * gap->seconds;
    }
    free(gaps.items);
    edit->situation |= 2 * before_uploads > all_idle ? IL_FACT_BATCHES : 0;
    IL_APPEND(edit->evidence, "The GPU had nothing queued for %s while the host did other work",
              il_seconds_text(all_idle).text);
    if (edit->marked > 1)
        IL_APPEND(edit->evidence, ", in %zu spells of up to %s", edit->marked,
                  il_seconds_text(longest).text);
    IL_APPEND(edit->evidence, ".");
    if (workers > 1) {
        IL_APPEND(edit->doubt,
                  " Also, it can be split among %zu workers, which the gain counts on.", workers);
        edit->is_guess = edit->context->framework == IL_PLAIN_CUDA;
    }
}

const il_strategy il_host_bound_strategy = {
    .id = "host_bound",
    .level = IL_DATA_PARTITIONING,
    .effort = IL_EFFORT_STRUCTURE,
    .title = "The GPU is starved by the host",
    .assumption = "That work can be done ahead, on other threads or processes.",
    .edits_gaps = true,
    .apply = apply};
