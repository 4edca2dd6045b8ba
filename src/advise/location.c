/* Finds the call sites that account for most of a finding. */
#include "advise/advice.h"
#include "trace/python_sites.h"

/* A site is named only if it costs this fraction of the costliest site. */
static const double WORTH_NAMING = 0.2;

typedef struct site_total {
    il_id id;
    double seconds;
    size_t calls;
    const il_host_step *costliest;
    double costliest_seconds;
} site_total;

static int compare_sites(const void *one, const void *other) {
    const site_total *a = one;
    const site_total *b = other;
    return a->seconds != b->seconds ? IL_ORDER(b->seconds, a->seconds)
                                    : IL_ORDER(a->costliest, b->costliest);
}

static const il_gpu_op *kernel_of(const il_task_graph *graph, const il_host_step *step) {
    const il_gpu_op *op =
        il_task_count(step) == 1 ? il_op_of(graph, &graph->tasks.items[step->first_task]) : NULL;
    return op && op->kind == IL_GPU_KERNEL ? op : NULL;
}

/* Names the range that accounts for most of the host's time before the call. */
static void name_work_before(const il_trace *trace, const il_trace_call *call, double gap,
                             il_location *at) {
    const il_trace_range *best = NULL;
    double most = gap / 4;
    IL_EACH(const il_trace_range, range, trace->ranges) {
        const double inside =
            il_fmin(range->end, call->start) - il_fmax(range->start, call->start - gap);
        if (range->thread == call->thread && range->kind != IL_RANGE_PAGE_IN && inside > most &&
            2 * inside > range->end - range->start) {
            best = range;
            most = inside;
        }
    }
    if (best)
        IL_APPEND(at->text, "%s, ", il_truncate_text(il_name(trace, best->name), 72).text);
    IL_APPEND(at->text, "before ");
}

/* Among nested operators the outermost is named, because that is the one that the program
 * called. */
static void name_ranges_around(const il_trace *trace, const il_trace_call *call, double gap,
                               il_location *at) {
    const il_trace_range *around[IL_RANGE_RUN + 1] = {0};
    IL_EACH(const il_trace_range, range, trace->ranges) {
        if (range->thread == call->thread && range->start <= call->start &&
            range->end >= call->end && (range->kind != IL_RANGE_OPERATOR || !around[range->kind]))
            around[range->kind] = range;
    }
    if (call->function != IL_NONE) /* The call's site has named that frame already. */
        around[IL_RANGE_PYTHON] = NULL;
    static const il_trace_range_kind outward[] = {IL_RANGE_OPERATOR, IL_RANGE_PYTHON,
                                                  IL_RANGE_ANNOTATION};
    for (size_t i = 0; i < IL_COUNT_OF(outward); i++) {
        const il_trace_range *range = around[outward[i]];
        /* The host's work before a call may also precede the ranges that enclose the call. */
        if (range)
            IL_APPEND(at->text, range->start <= call->start - gap / 2 ? ", in %s" : ", before %s",
                      il_truncate_text(il_name(trace, range->name), 60).text);
    }
}

static il_location describe(const il_task_graph *graph, const site_total *p, bool in_gap) {
    const il_trace *trace = graph->trace;
    const il_gpu_op *kernel = kernel_of(graph, p->costliest);
    il_location at = {.call = il_call_of(graph, p->costliest),
                      .calls = p->calls,
                      .kernel_site = kernel ? il_source_of_kernel(trace, kernel->name) : IL_NONE,
                      .host_work = IL_NONE};
    if (in_gap)
        name_work_before(trace, at.call, p->costliest->gap, &at);
    IL_APPEND(at.text, "%s", il_truncate_text(il_name(trace, at.call->name), 60).text);
    if (kernel)
        IL_APPEND(at.text, " of %s", il_kernel_label(il_name(trace, kernel->name)).text);
    if (at.kernel_site != IL_NONE)
        IL_APPEND(at.text, " (%s)", il_truncate_text(il_name(trace, at.kernel_site), 60).text);
    if (at.call->site != IL_NONE)
        IL_APPEND(at.text, " at %s", il_truncate_text(il_name(trace, at.call->site), 120).text);
    if (at.call->function != IL_NONE)
        IL_APPEND(at.text, " in %s", il_truncate_text(il_name(trace, at.call->function), 60).text);
    if (at.call->library != IL_NONE)
        IL_APPEND(at.text, IL_THROUGH "%s",
                  il_truncate_text(il_name(trace, at.call->library), 150).text);
    name_ranges_around(trace, at.call, in_gap ? p->costliest->gap : 0, &at);
    return at;
}

static void name_host_work(const il_task_graph *graph, const il_id *site_of_step, il_id site,
                           il_location *at) {
    bool *is_chosen = IL_NEW(bool, graph->steps.count);
    for (size_t i = 0; i < graph->steps.count; i++)
        is_chosen[i] = site_of_step[i] == site + 1;
    const il_host_work work = il_host_work_before(graph, is_chosen);
    free(is_chosen);
    at->host_work = work.name;
    if (work.name == IL_NONE)
        return;
    const char *name = il_name(graph->trace, work.name);
    const char *library = strstr(name, IL_THROUGH);
    char line[IL_LOG_NAME_BYTES] = "";
    IL_APPEND(line, "%.*s", (int)(library ? (size_t)(library - name) : strlen(name)), name);
    IL_APPEND(at->text, "; %.0f%% of that time is in %s%s", 100 * work.share,
              il_truncate_text(line, 150).text, il_truncate_text(library ? library : "", 159).text);
}

static double seconds_of(const il_task_graph *graph, const il_host_step *step) {
    double seconds = il_call_of(graph, step)->end - il_call_of(graph, step)->start;
    IL_EACH_TASK(task, graph, step)
        seconds = il_fmax(seconds, task->duration);
    return seconds;
}

/* A report shows a kernel by its label, so the instances of one template are one place. `known` has
 * an entry for each name, which holds an id + 1, or 0. */
static il_id label_id(const il_trace *trace, il_id name, il_intern_table *labels, il_id *known) {
    if (known[name] == 0) {
        const il_phrase label = il_kernel_label(il_name(trace, name));
        known[name] = il_intern(labels, label.text, strlen(label.text)) + 1;
    }
    return known[name] - 1;
}

void il_find_locations(il_finding *finding, const il_task_graph *recorded,
                       const il_task_graph *edited) {
    const bool in_gap = finding->edits_gaps;
    const il_trace *trace = recorded->trace;
    il_intern_table keys = {0};
    il_intern_table labels = {0};
    il_id *known_labels = IL_NEW(il_id, trace->names.keys.count);
    IL_LIST_OF(site_total) sites = {0};
    il_id *site_of_step = IL_NEW(il_id, recorded->steps.count); /* It holds ids + 1, or 0. */
    IL_EACH(const il_host_step, step, recorded->steps) {
        const il_host_step *changed = &edited->steps.items[step - recorded->steps.items];
        if (!(changed->marks & finding->mark))
            continue;
        const il_trace_call *call = il_call_of(recorded, step);
        const il_gpu_op *kernel = kernel_of(recorded, step);
        const il_id key[] = {call->name, call->site,
                             kernel ? label_id(trace, kernel->name, &labels, known_labels)
                                    : IL_NONE};
        const il_id id = il_intern(&keys, key, sizeof key);
        site_total *p = IL_AT(sites, id);
        site_of_step[step - recorded->steps.items] = id + 1;
        const double seconds = in_gap ? step->gap - changed->gap : seconds_of(recorded, step);
        if (!p->costliest || seconds > p->costliest_seconds)
            *p = (site_total){id, p->seconds, p->calls, step, seconds};
        p->seconds += seconds;
        p->calls++;
    }
    IL_SORT(sites, compare_sites);
    IL_EACH(const site_total, p, sites) {
        if (finding->location_count == IL_MAX_LOCATIONS ||
            p->seconds < WORTH_NAMING * sites.items[0].seconds)
            break;
        il_location *at = &finding->locations[finding->location_count++];
        *at = describe(recorded, p, in_gap);
        if (in_gap)
            name_host_work(recorded, site_of_step, p->id, at);
    }
    il_intern_table_free(&keys);
    il_intern_table_free(&labels);
    free(known_labels);
    free(sites.items);
    free(site_of_step);
}
