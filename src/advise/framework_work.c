#include "advise/framework_work.h"

#include "advise/intervals.h"
#include "trace/patterns.h"

/* These match the ranges and the stack samples of autograd, of optimizers and of the wrappers for
 * data parallelism. */
static const char *const own_ranges[] = {"autograd::*",
                                         "torch::autograd::*",
                                         "*Backward",
                                         "*Backward[0-9]",
                                         "Optimizer.*",
                                         "DistributedDataParallel.*",
                                         "FullyShardedDataParallel.*",
                                         "FSDP::*",
                                         "nccl:*",
                                         NULL};
static const char *const own_samples[] = {
    "*torch::autograd::Engine*", "*torch/autograd/*",         "*torch/optim/*",
    "*torch/nn/parallel/*",      "*torch/distributed/fsdp/*", NULL};

typedef struct il_thread_work {
    il_busy_intervals ranges;
    /* A wrapper's forward and an optimizer's closure call the program, whose annotations show. */
    il_busy_intervals callbacks;
    IL_LIST_OF(double) samples;
    IL_LIST_OF(double) own_samples;
} il_thread_work;

static void add_range(il_thread_work *thread, const il_trace_range *range, bool is_own) {
    if (range->kind == IL_RANGE_SAMPLE) {
        IL_PUSH(thread->samples, range->start);
        if (is_own)
            IL_PUSH(thread->own_samples, range->start);
    } else if (is_own) {
        il_busy_intervals_add(&thread->ranges, range->start, range->end);
    } else if (range->kind == IL_RANGE_ANNOTATION && thread->ranges.count > 0 &&
               range->end <= thread->ranges.items[thread->ranges.count - 1].end) {
        il_busy_intervals_add(&thread->callbacks, range->start, range->end);
    }
}

il_framework_work il_framework_work_of(const il_trace *trace, il_framework framework) {
    const il_framework_work work = {IL_NEW(il_thread_work, trace->threads.count),
                                    trace->threads.count};
    if (framework != IL_PYTORCH)
        return work;
    enum { UNSEEN, OWN, OTHER };
    uint8_t *owners = IL_NEW(uint8_t, trace->names.keys.count);
    IL_EACH(const il_trace_range, range, trace->ranges) {
        const bool is_sample = range->kind == IL_RANGE_SAMPLE;
        if (range->name == IL_NONE || (range->kind > IL_RANGE_OPERATOR && !is_sample))
            continue;
        if (owners[range->name] == UNSEEN)
            owners[range->name] =
                il_matches_any(il_name(trace, range->name), is_sample ? own_samples : own_ranges)
                    ? OWN
                    : OTHER;
        add_range(&work.threads[range->thread], range, owners[range->name] == OWN);
    }
    free(owners);
    return work;
}

void il_framework_work_free(il_framework_work *work) {
    for (il_thread_work *t = work->threads; t < work->threads + work->count; t++) {
        free(t->ranges.items);
        free(t->callbacks.items);
        free(t->samples.items);
        free(t->own_samples.items);
    }
    free(work->threads);
}

static size_t times_before(const double *times, size_t count, double limit) {
    return IL_PARTITION_POINT(i, count, times[i] < limit);
}

static double times_between(const double *times, size_t count, double from, double to) {
    return (double)(times_before(times, count, to) - times_before(times, count, from));
}

double il_framework_seconds(const il_framework_work *work, const il_trace_call *call, double gap) {
    const il_thread_work *t = &work->threads[call->thread];
    const double to = call->start;
    const double from = to - il_fmax(gap, 0);
    const double samples = times_between(t->samples.items, t->samples.count, from, to);
    const double own = times_between(t->own_samples.items, t->own_samples.count, from, to);
    return il_fmax(il_busy_between(&t->ranges, from, to) - il_busy_between(&t->callbacks, from, to),
                   (to - from) * own / il_fmax(samples, 1));
}
