/* Finds the host's own time between calls, and where one thread waited for another. Traces do not
 * record CPU synchronisation, so a thread that resumes its CUDA calls just as another stops is
 * assumed to have waited for it. */
#include <math.h>

#include "advise/task_graph.h"

static const double IDLE_SECONDS = 200e-6;

/* A thread that joins another resumes quickly, so a shorter pause is enough to show that wait. */
static const double JOIN_SECONDS = 50e-6;

/* A new thread's creator is looked for among this many steps before its first. */
enum { NEARBY_STEPS = 64 };

/* The profiler adds at most this much between two calls; any more is the program's own time. */
static const double MOST_PROFILER_GAP = 2e-6;

typedef struct gap_search {
    il_task_graph *graph;
    il_id *next_in_thread;   /* Each step has its thread's next step here, or IL_NONE. */
    il_id *latest_of_thread; /* This and the fields below hold step ids + 1, with 0 for none. */
    il_id *latest_of_process;
    il_id *last_of_process; /* This is the final step of each process in the whole run. */
    il_id latest_last;      /* This is the latest final step passed so far. */
} gap_search;

static const il_trace_call *call_at(const gap_search *w, il_id step) {
    return il_call_of(w->graph, &w->graph->steps.items[step]);
}

static il_id process_of(const gap_search *w, const il_trace_call *call) {
    return w->graph->trace->threads.items[call->thread].process;
}

static void link_steps(gap_search *w) {
    il_id *later = IL_NEW(il_id, w->graph->trace->threads.count);
    for (il_id id = (il_id)w->graph->steps.count; id-- > 0;) {
        const il_trace_call *call = call_at(w, id);
        if (!call)
            continue;
        w->next_in_thread[id] = later[call->thread] - 1;
        later[call->thread] = id + 1;
        if (w->last_of_process[process_of(w, call)] == 0)
            w->last_of_process[process_of(w, call)] = id + 1;
    }
    free(later);
}

/* A process that starts after another has ended is assumed to have waited for it. */
static il_id earlier_process(const gap_search *w, const il_trace_call *call) {
    const il_id last = w->latest_last - 1;
    return last != IL_NONE && call_at(w, last)->end < call->start ? last : IL_NONE;
}

/* A thread is created by one that is running, which may be inside its next call by the time the new
 * one makes its first. Without this link the new thread would start at its recorded time, whatever
 * a fix saved before it. */
static il_id step_before_thread(const gap_search *w, const il_trace_call *first, il_id latest) {
    for (il_id back = 0; back <= il_min(latest, NEARBY_STEPS); back++) {
        const il_trace_call *call = call_at(w, latest - back);
        if (call && process_of(w, call) == process_of(w, first) && call->end <= first->start)
            return latest - back;
    }
    return IL_NONE;
}

static il_id awaited_step(const gap_search *w, const il_trace_call *call) {
    const il_id own = w->latest_of_thread[call->thread] - 1;
    const il_id other = w->latest_of_process[process_of(w, call)] - 1;
    if (other == IL_NONE)
        return earlier_process(w, call);
    if (own == IL_NONE)
        return step_before_thread(w, call, other);
    if (other == own || call_at(w, other)->end > call->start)
        return IL_NONE;
    const il_id resumes = w->next_in_thread[other];
    const double idle = call->start - call_at(w, own)->end;
    const double other_idle =
        resumes == IL_NONE ? INFINITY : call_at(w, resumes)->start - call->start;
    return idle > (resumes == IL_NONE ? JOIN_SECONDS : IDLE_SECONDS) && other_idle > IDLE_SECONDS &&
                   call->start - call_at(w, other)->end < idle / 2
               ? other
               : IL_NONE;
}

void il_find_gaps(il_task_graph *graph) {
    const il_trace *trace = graph->trace;
    gap_search w = {graph,
                    IL_NEW(il_id, graph->steps.count),
                    IL_NEW(il_id, trace->threads.count),
                    IL_NEW(il_id, trace->processes.count),
                    IL_NEW(il_id, trace->processes.count),
                    0};
    link_steps(&w);
    double least = MOST_PROFILER_GAP;
    for (il_id id = 0; id < graph->steps.count; id++) {
        il_host_step *step = &graph->steps.items[id];
        const il_trace_call *call = il_call_of(graph, step);
        if (!call)
            continue;
        step->after = awaited_step(&w, call);
        const il_id before =
            step->after != IL_NONE ? step->after : w.latest_of_thread[call->thread] - 1;
        step->gap = call->start - (before == IL_NONE ? 0 : call_at(&w, before)->end);
        if (before != IL_NONE && step->after == IL_NONE)
            least = il_fclamp(step->gap, 0, least);
        w.latest_of_thread[call->thread] = w.latest_of_process[process_of(&w, call)] = id + 1;
        if (w.last_of_process[process_of(&w, call)] == id + 1)
            w.latest_last = id + 1;
    }
    graph->least_gap = least;
    free(w.next_in_thread);
    free(w.latest_of_thread);
    free(w.latest_of_process);
    free(w.last_of_process);
}
