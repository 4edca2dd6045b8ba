/* Finds the function in which the host spent the time between calls, from stack samples. It also
 * tells a framework's own work from the program's. */
#include "advise/advice.h"
#include "advise/intervals.h"
#include "trace/patterns.h"
#include "trace/python_sites.h"

/* A function is named only with this many samples, and this share of all. */
enum { LEAST_SAMPLES = 3 };
static const double LEAST_SHARE = 0.25;

/* A sample's name is a function, which " at " and a line may follow, and then a library's frame. */
static size_t line_length(const char *name) {
    const char *library = strstr(name, IL_THROUGH);
    return library ? (size_t)(library - name) : strlen(name);
}

static bool is_python_line(const char *name) {
    const size_t length = line_length(name);
    return memmem(name, length, ".py:", 4) || memmem(name, length, ">:", 2);
}

/* Python's functions are told apart by their files too, since many are called <module>. */
static size_t function_length(const char *name) {
    const char *end =
        is_python_line(name) ? memrchr(name, ':', line_length(name)) : strstr(name, " at ");
    return end ? (size_t)(end - name) : strlen(name);
}

/* Counts the samples of each name in the chosen gaps, and returns their sum. The ranges and the
 * steps are both in order of time, so each thread's next step is found by walking backwards. */
static size_t count_samples(const il_task_graph *graph, const bool *is_chosen, size_t *counts) {
    const il_trace *trace = graph->trace;
    size_t *next_steps = IL_NEW(size_t, trace->threads.count); /* It holds indices + 1, or 0. */
    size_t passed = graph->steps.count;
    size_t all = 0;
    for (size_t i = trace->ranges.count; i-- > 0;) {
        const il_trace_range *sample = &trace->ranges.items[i];
        if (sample->kind != IL_RANGE_SAMPLE)
            continue;
        for (; passed > 0; passed--) {
            const il_trace_call *call = il_call_of(graph, &graph->steps.items[passed - 1]);
            if (call && call->start < sample->start)
                break;
            if (call)
                next_steps[call->thread] = passed;
        }
        const size_t next = next_steps[sample->thread];
        if (next == 0 || !is_chosen[next - 1])
            continue;
        const il_host_step *step = &graph->steps.items[next - 1];
        if (sample->start >= il_call_of(graph, step)->start - step->gap) {
            counts[sample->name]++;
            all++;
        }
    }
    free(next_steps);
    return all;
}

typedef struct name_group {
    size_t samples;
    il_id busiest;
} name_group;

/* Joins the names that begin alike, and moves each group's count to its busiest name. Returns the
 * largest group. */
static name_group join_names(const il_trace *trace, size_t *counts,
                             size_t (*length_of)(const char *)) {
    il_intern_table keys = {0};
    IL_LIST_OF(name_group) groups = {0};
    for (il_id id = 0; id < trace->names.keys.count; id++) {
        const char *name = il_name(trace, id);
        if (counts[id] == 0 || !*name)
            continue;
        name_group *group = IL_AT(groups, il_intern(&keys, name, length_of(name)));
        if (group->samples == 0 || counts[id] > counts[group->busiest])
            group->busiest = id;
        group->samples += counts[id];
    }
    memset(counts, 0, trace->names.keys.count * sizeof *counts);
    name_group best = {0, IL_NONE};
    IL_EACH(const name_group, group, groups) {
        counts[group->busiest] = group->samples;
        best = group->samples > best.samples ? *group : best;
    }
    free(groups.items);
    il_intern_table_free(&keys);
    return best;
}

static bool is_worth_naming(name_group group, size_t all) {
    return group.samples >= LEAST_SAMPLES && (double)group.samples >= LEAST_SHARE * (double)all;
}

/* One Python function often holds a whole training loop, so its lines are tried first. */
il_host_work il_host_work_before(const il_task_graph *graph, const bool *is_chosen) {
    const il_trace *trace = graph->trace;
    size_t *counts = IL_NEW(size_t, trace->names.keys.count);
    const size_t all = count_samples(graph, is_chosen, counts);
    name_group best = join_names(trace, counts, line_length);
    if (!is_worth_naming(best, all) || !is_python_line(il_name(trace, best.busiest)))
        best = join_names(trace, counts, function_length);
    free(counts);
    if (!is_worth_naming(best, all))
        return (il_host_work){IL_NONE, 0};
    return (il_host_work){best.busiest, (double)best.samples / (double)all};
}

/* ---- A framework's own work ---- */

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
