#include "advise/page_ins.h"

bool il_is_one_time_page_in(const il_trace *trace, const il_loop *loop,
                            const il_trace_range *range) {
    if (range->kind != IL_RANGE_PAGE_IN)
        return false;
    const size_t first = il_max(loop->warm_up, 1);
    if (first >= loop->iterations.count)
        return true;
    const il_iteration *iterations = loop->iterations.items;
    return range->end <= trace->calls.items[iterations[first - 1].last_call].end ||
           range->start >= trace->calls.items[iterations[loop->iterations.count - 1].last_call].end;
}

typedef struct thread_state {
    il_host_step *latest;
    double waited_since; /* The thread has waited this long since that step's call ended. */
} thread_state;

/* A wait lies either inside one call or between two, so its middle shows which. */
static void remove_wait(const il_task_graph *graph, thread_state *thread,
                        const il_trace_range *wait) {
    const double seconds = wait->end - wait->start;
    if (thread->latest && wait->start + seconds / 2 < il_call_of(graph, thread->latest)->end)
        thread->latest->cost -= il_fclamp(thread->latest->cost, 0, seconds);
    else
        thread->waited_since += seconds;
}

/* Shortens the gaps of the steps whose calls start by `until`, and returns the next step. */
static size_t pass_steps(il_task_graph *graph, thread_state *threads, size_t next, double until) {
    for (; next < graph->steps.count; next++) {
        il_host_step *step = &graph->steps.items[next];
        const il_trace_call *call = il_call_of(graph, step);
        if (!call)
            continue;
        if (call->start > until)
            break;
        step->gap -= il_fclamp(step->gap, 0, threads[call->thread].waited_since);
        threads[call->thread] = (thread_state){.latest = step};
    }
    return next;
}

bool il_remove_page_ins(il_task_graph *graph, const il_loop *loop) {
    const il_trace *trace = graph->trace;
    thread_state *threads = IL_NEW(thread_state, trace->threads.count);
    size_t next = 0;
    bool found = false;
    IL_EACH(const il_trace_range, range, trace->ranges) {
        if (!il_is_one_time_page_in(trace, loop, range))
            continue;
        next = pass_steps(graph, threads, next, range->start);
        remove_wait(graph, &threads[range->thread], range);
        found = true;
    }
    if (found)
        pass_steps(graph, threads, next, trace->seconds);
    free(threads);
    return found;
}
