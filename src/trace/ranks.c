#include "trace/ranks.h"

#include <limits.h>
#include <math.h>

#include "core/text.h"

/* The advisor needs about this many bytes for each item of a rank that it replays. */
enum { OP_BYTES = 400, CALL_BYTES = 100, RANGE_BYTES = 64 };
static const double USUAL_REPLAY_MIB = 768;

static int parse_rank(const char *text) {
    char *end;
    const long number = strtol(text, &end, 10);
    return end > text && !*end && number >= 0 && number < INT_MAX ? (int)number : -1;
}

int il_rank_number(const il_trace *trace, il_id process) {
    static const char suffix[] = ", rank "; /* The recorder appends this to a program's name. */
    const char *named = strstr(il_name(trace, trace->processes.items[process].name), suffix);
    if (named)
        return parse_rank(named + strlen(suffix));
    return process < trace->ranks.count ? trace->ranks.items[process].number : -1;
}

il_phrase il_rank_label(const il_trace *trace, il_id process) {
    const int number = il_rank_number(trace, process);
    const il_trace_rank *rank = process < trace->ranks.count ? &trace->ranks.items[process] : NULL;
    il_phrase label = {""};
    if (number >= 0)
        IL_APPEND(label.text, "rank %d", number);
    else if (rank && rank->has_own_file)
        label = il_truncate_text(il_name(trace, rank->file), 48);
    else
        IL_APPEND(label.text, "process %lld", (long long)trace->processes.items[process].pid);
    return label;
}

static void widen(const il_trace *trace, il_traced_span *of_files, il_id process, double start,
                  double end) {
    il_traced_span *span = &of_files[trace->ranks.items[process].clock];
    *span = (il_traced_span){il_fmin(span->start, start), il_fmax(span->end, end)};
}

il_traced_span *il_traced_spans(const il_trace *trace) {
    il_traced_span *spans = IL_NEW(il_traced_span, trace->processes.count);
    for (size_t i = 0; i < trace->processes.count; i++)
        spans[i] = (il_traced_span){0, trace->seconds};
    if (trace->file < 2)
        return spans;
    il_traced_span *of_files = IL_NEW(il_traced_span, trace->ranks.count);
    for (size_t i = 0; i < trace->ranks.count; i++)
        of_files[i] = (il_traced_span){INFINITY, -INFINITY};
    IL_EACH(const il_gpu_op, op, trace->ops)
        widen(trace, of_files, il_process_of_op(trace, op), op->start, op->end);
    IL_EACH(const il_trace_call, call, trace->calls)
        widen(trace, of_files, trace->threads.items[call->thread].process, call->start, call->end);
    IL_EACH(const il_trace_range, range, trace->ranges) {
        if (range->kind != IL_RANGE_PYTHON)
            widen(trace, of_files, trace->threads.items[range->thread].process, range->start,
                  range->end);
    }
    for (il_id i = 0; i < trace->ranks.count; i++) {
        if (il_rank_number(trace, i) >= 0 || trace->ranks.items[i].communication > 0)
            spans[i] = of_files[trace->ranks.items[i].clock];
    }
    free(of_files);
    return spans;
}

/* ---- Measuring the ranks of a file ---- */

static il_trace_rank *rank_of_thread(const il_trace *trace, il_id thread) {
    return &trace->ranks.items[trace->threads.items[thread].process];
}

static void measure_ranks(il_trace *trace, const il_trace_position *first) {
    for (size_t i = first->ops; i < trace->ops.count; i++) {
        const il_gpu_op *op = &trace->ops.items[i];
        il_trace_rank *rank = &trace->ranks.items[il_process_of_op(trace, op)];
        rank->replay_bytes += OP_BYTES;
        rank->start = il_fmin(rank->start, op->start);
        rank->end = il_fmax(rank->end, op->end);
        rank->communication += op->communication ? op->end - op->start : 0;
    }
    for (size_t i = first->calls; i < trace->calls.count; i++) {
        il_trace_rank *rank = rank_of_thread(trace, trace->calls.items[i].thread);
        rank->replay_bytes += CALL_BYTES;
        rank->has_failed_call |= trace->calls.items[i].result != 0;
    }
    for (size_t i = first->ranges; i < trace->ranges.count; i++)
        rank_of_thread(trace, trace->ranges.items[i].thread)->replay_bytes += RANGE_BYTES;
}

/* ---- Choosing the ranks to replay ----
 *
 * A rank that others wait for spends the least time in collectives, and that can be seen before the
 * other files are read. The ranks with the least and the most of that time are always kept. Of the
 * rest, those that are most like another rank go first, and those with a CUDA error last. */

typedef struct candidate {
    double share;
    il_id process;
    bool has_failed_call;
} candidate;

static int compare_candidates(const void *one, const void *other) {
    const candidate *a = one;
    const candidate *b = other;
    return a->share != b->share ? IL_ORDER(a->share, b->share) : IL_ORDER(a->process, b->process);
}

static size_t most_redundant(const candidate *sorted, size_t count) {
    size_t best = 1;
    double least = INFINITY;
    for (size_t i = 1; i + 1 < count; i++) {
        const double distance =
            il_fmin(sorted[i].share - sorted[i - 1].share, sorted[i + 1].share - sorted[i].share) +
            (sorted[i].has_failed_call ? 1 : 0);
        if (distance <= least) {
            least = distance;
            best = i;
        }
    }
    return best;
}

static double replay_budget_bytes(void) {
    const char *chosen = getenv("INTERLACE_REPLAY_MIB");
    const double mib = chosen ? strtod(chosen, NULL) : 0;
    return (mib > 0 ? mib : USUAL_REPLAY_MIB) * (double)IL_MIB;
}

/* Returns whether any rank has newly become GPU-only. */
static bool choose_gpu_only_ranks(il_trace *trace) {
    IL_LIST_OF(candidate) kept = {0};
    double excess = -replay_budget_bytes();
    IL_EACH(const il_trace_rank, rank, trace->ranks) {
        if (rank->is_gpu_only || rank->end <= rank->start)
            continue;
        excess += (double)rank->replay_bytes;
        IL_PUSH(kept, (candidate){rank->communication / (rank->end - rank->start),
                                  (il_id)(rank - trace->ranks.items), rank->has_failed_call});
    }
    IL_SORT(kept, compare_candidates);
    const size_t before = kept.count;
    while (excess > 0 && kept.count > 2) {
        const size_t at = most_redundant(kept.items, kept.count);
        il_trace_rank *rank = &trace->ranks.items[kept.items[at].process];
        rank->is_gpu_only = true;
        excess -= (double)rank->replay_bytes;
        memmove(&kept.items[at], &kept.items[at + 1], (--kept.count - at) * sizeof *kept.items);
    }
    free(kept.items);
    return kept.count < before;
}

#define DROP_GPU_ONLY(list, process)                                                               \
    do {                                                                                           \
        size_t kept = 0;                                                                           \
        IL_EACH(__typeof__(*(list).items), item, list) {                                           \
            if (!il_is_gpu_only(trace, process))                                                   \
                (list).items[kept++] = *item;                                                      \
        }                                                                                          \
        (list).count = kept;                                                                       \
    } while (0)

static void drop_host_events(il_trace *trace) {
    DROP_GPU_ONLY(trace->calls, trace->threads.items[item->thread].process);
    DROP_GPU_ONLY(trace->ranges, trace->threads.items[item->thread].process);
    DROP_GPU_ONLY(trace->links, item->process);
}

void il_trace_add_ranks(il_trace *trace, const il_trace_position *first, const char *path) {
    const size_t known = trace->ranks.count;
    const il_trace_rank rank = {.number = trace->has_file_rank ? trace->file_rank : -1,
                                .file = il_trace_intern(trace, il_base_name(path)),
                                .clock = (il_id)known,
                                .migrations_end = trace->migrations.count,
                                .start = INFINITY,
                                .end = -INFINITY};
    while (trace->ranks.count < trace->processes.count)
        IL_PUSH(trace->ranks, rank);
    measure_ranks(trace, first);
    size_t with_gpu_work = 0;
    for (size_t i = known; i < trace->ranks.count; i++)
        with_gpu_work += trace->ranks.items[i].start <= trace->ranks.items[i].end;
    for (size_t i = known; i < trace->ranks.count; i++)
        trace->ranks.items[i].has_own_file = with_gpu_work == 1;
    if (choose_gpu_only_ranks(trace))
        drop_host_events(trace);
}
