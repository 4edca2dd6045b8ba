#include <math.h>

#include "core/text.h"
#include "trace/trace.h"

#define KEEP(list, wanted)                                                                         \
    do {                                                                                           \
        size_t kept = 0;                                                                           \
        IL_EACH(__typeof__(*(list).items), item, list) {                                           \
            if (wanted)                                                                            \
                (list).items[kept++] = *item;                                                      \
        }                                                                                          \
        (list).count = kept;                                                                       \
    } while (0)

/* Returns whether any of the interval is left. */
static bool clip_interval(double *start, double *end, double from, double to) {
    const bool overlaps = *start <= to && *end >= from;
    *start = il_fmax(*start, from);
    *end = il_fmin(*end, to);
    return overlaps;
}

/* Work that was queued before the window still occupies the GPU, so it is kept as if its launch had
 * no record. */
static bool keep_op(il_gpu_op *op, size_t first_call, size_t calls, double from, double to) {
    if (op->call != IL_NONE && op->call >= first_call) {
        op->call -= (il_id)first_call;
        op->start = il_fmax(op->start, from);
        op->end = il_fmax(op->end, from);
        return op->call < calls;
    }
    op->call = IL_NONE;
    return clip_interval(&op->start, &op->end, from, to);
}

void il_trace_crop(il_trace *trace, double from, double to) {
    size_t first_call = 0;
    while (first_call < trace->calls.count && trace->calls.items[first_call].start < from)
        first_call++;
    KEEP(trace->calls, item->start >= from && item->start <= to);
    double end = to;
    IL_EACH(const il_trace_call, call, trace->calls)
        end = il_fmax(end, call->end);
    IL_EACH(const il_gpu_op, op, trace->ops) {
        if (op->call != IL_NONE && op->call >= first_call &&
            op->call - first_call < trace->calls.count)
            end = il_fmax(end, op->end);
    }
    KEEP(trace->ops, keep_op(item, first_call, trace->calls.count, from, end));
    KEEP(trace->ranges, clip_interval(&item->start, &item->end, from, end));
    KEEP(trace->migrations, clip_interval(&item->start, &item->end, from, end));
    il_trace_shift(trace, &(il_trace_position){0}, -from);
    trace->cropped = true;
    trace->offset += from;
    trace->seconds = end - from;
}

static bool find_ranges(const il_trace *trace, const char *name, size_t length, double *from,
                        double *to) {
    *from = INFINITY;
    *to = 0;
    IL_EACH(const il_trace_range, range, trace->ranges) {
        if (range->kind != IL_RANGE_SAMPLE && range->kind != IL_RANGE_PAGE_IN &&
            strncmp(il_name(trace, range->name), name, length) == 0) {
            *from = il_fmin(*from, il_fmax(range->start, 0));
            *to = il_fmax(*to, il_fmin(range->end, trace->seconds));
        }
    }
    return *from <= *to;
}

il_status il_trace_find_range(const il_trace *trace, const char *name, double *from, double *to) {
    if (find_ranges(trace, name, strlen(name) + 1, from, to) ||
        find_ranges(trace, name, strlen(name), from, to))
        return IL_OK;
    char some[300] = "";
    il_intern_table listed = {0};
    IL_EACH(const il_trace_range, range, trace->ranges) {
        if (range->kind == IL_RANGE_ANNOTATION && listed.keys.count < 5 &&
            il_intern_insert(&listed, &range->name, sizeof range->name))
            IL_APPEND(some, "%s\"%s\"", *some ? ", " : "",
                      il_truncate_text(il_name(trace, range->name), 48).text);
    }
    il_intern_table_free(&listed);
    return IL_FAIL(IL_ERR_ARGUMENT, "no range is called \"%s\"; the trace has %s%s", name,
                   *some ? "ranges such as " : "no NVTX ranges or annotations", some);
}
