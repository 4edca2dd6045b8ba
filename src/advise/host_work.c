/* Finds the function in which the host spent the time between calls, from stack samples. */
#include "advise/advice.h"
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
