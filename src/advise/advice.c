#include "advise/advice.h"

#include "advise/overhead.h"
#include "advise/page_ins.h"
#include "advise/replay.h"
#include "advise/run/edits.h"

/* A finding must save this fraction of the steady state, as less is within the replay's error. */
static const double LEAST_GAIN = 0.03;
static const double LEAST_GAIN_SECONDS = 20e-6;

/* It may instead save that fraction of the main loop, if that comes to this much. */
static const double LEAST_LOOP_GAIN_SECONDS = 1e-3;

/* CUPTI adds up to this much to a call, besides what the recorder measures of its own work.
 * advise/overhead_waited in the benchmarks measures it. Other profilers add at least as much. */
static const double CALL_OVERHEAD_SECONDS = 2e-6;

/* The host's times vary by this much between runs of a process, or by this fraction of a shorter
 * trace. */
static const double HOST_NOISE_SECONDS = 1e-3;
static const double HOST_NOISE = 0.005;

/* A set-up may take this fraction longer than the model says. */
static const double SETUP_ERROR = 0.5;

static const double SATURATED = 0.85;

#define ADDRESS_OF(id) &il_##id##_strategy,
const il_strategy *const il_strategies[] = {IL_STRATEGIES(ADDRESS_OF) NULL};
_Static_assert(IL_COUNT_OF(il_strategies) <= IL_MAX_FINDINGS, "a mark needs more bits");

static il_kernel_load *recorded_loads(const il_advice *advice) {
    il_kernel_load *loads = IL_NEW(il_kernel_load, advice->kernels.all.count);
    for (size_t i = 0; i < advice->kernels.all.count; i++)
        loads[i] = advice->kernels.all.items[i].load;
    return loads;
}

static il_graph_edit edit_by(const il_advice *advice, size_t index, il_task_graph *graph,
                             il_kernel_load *loads) {
    return (il_graph_edit){.strategy = il_strategies[index],
                           .situation = advice->context.situation,
                           .context = &advice->context,
                           .kernels = &advice->kernels,
                           .graph = graph,
                           .loads = loads,
                           .mark = (il_strategy_mask)1 << index};
}

/* Returns a copy of the graph as the program runs the next time, with no profiler. A call is never
 * made quicker than a launch is on that machine. */
static il_task_graph unprofiled_graph(const il_advice *advice) {
    il_task_graph graph = il_task_graph_copy(&advice->graph);
    il_remove_page_ins(&graph, &advice->context.loop);
    il_remove_measured_overhead(&graph);
    if (advice->context.framework == IL_PYTORCH)
        il_remove_framework_overhead(&graph);
    IL_EACH(il_host_step, step, graph.steps) {
        const double excess = step->cost + graph.least_gap - advice->context.rates.launch_seconds;
        step->cost -= il_fclamp(il_fmin(excess, step->cost), 0, CALL_OVERHEAD_SECONDS);
    }
    return graph;
}

il_task_graph il_remedied_graph(const il_advice *advice, il_strategy_mask marks) {
    il_task_graph graph = unprofiled_graph(advice);
    il_kernel_load *loads = recorded_loads(advice);
    for (size_t i = 0; il_strategies[i]; i++) {
        il_graph_edit edit = edit_by(advice, i, &graph, loads);
        if (marks & edit.mark)
            edit.strategy->apply(&edit);
    }
    free(loads);
    return graph;
}

typedef struct run_times {
    double whole;
    double startup;
    double iteration;
} run_times;

static run_times replay(const il_advice *advice, const il_task_graph *graph) {
    il_replay times = il_replay_of(graph);
    const size_t first = advice->first_steady_step;
    const run_times run = {times.seconds, first > 0 ? times.step_ends[first - 1] : 0,
                           il_iteration_seconds(&advice->context.loop, graph, &times)};
    il_replay_free(&times);
    return run;
}

static il_gain gain_from(const il_advice *advice, const il_task_graph *graph) {
    const run_times run = replay(advice, graph);
    const double seconds = advice->replayed - advice->overhead - run.whole;
    const double steady = seconds + graph->setup - (advice->replayed_startup - run.startup);
    const double iteration = advice->iteration_seconds - advice->iteration_overhead - run.iteration;
    return (il_gain){seconds, il_fmax(steady, 0), graph->setup, il_fmax(iteration, 0)};
}

static double seconds_of_page_ins(const il_advice *advice, double recorded) {
    il_task_graph graph = il_task_graph_copy(&advice->graph);
    const bool has_any = il_remove_page_ins(&graph, &advice->context.loop);
    const double seconds = has_any ? recorded - replay(advice, &graph).whole : 0;
    il_task_graph_free(&graph);
    return seconds;
}

static void replay_unchanged(il_advice *advice) {
    const run_times recorded = replay(advice, &advice->graph);
    il_task_graph graph = unprofiled_graph(advice);
    const run_times unprofiled = replay(advice, &graph);
    il_task_graph_free(&graph);
    advice->replayed = recorded.whole;
    advice->overhead = recorded.whole - unprofiled.whole;
    advice->page_ins = seconds_of_page_ins(advice, recorded.whole);
    advice->replayed_startup = unprofiled.startup;
    advice->iteration_seconds = recorded.iteration;
    advice->iteration_overhead = recorded.iteration - unprofiled.iteration;
}

static size_t first_steady_step(const il_advice *advice) {
    size_t first = 0;
    IL_EACH(const il_host_step, step, advice->graph.steps) {
        if (step->call != IL_NONE &&
            il_call_of(&advice->graph, step)->start < advice->context.steady_start)
            first = (size_t)(step - advice->graph.steps.items) + 1;
    }
    return first;
}

il_gain il_gain_of(const il_advice *advice, il_strategy_mask marks) {
    il_task_graph graph = il_remedied_graph(advice, marks);
    const il_gain gain = gain_from(advice, &graph);
    il_task_graph_free(&graph);
    return gain;
}

bool il_is_worth_reporting(double gain_seconds, double steady_seconds) {
    return gain_seconds >= il_fmax(LEAST_GAIN * steady_seconds, LEAST_GAIN_SECONDS);
}

/* In a short run, the copies before and after the main loop can dwarf what a fix gains inside it.
 * That gain still grows with the length of the run. */
static bool speeds_up_loop(const il_advice *advice, const il_gain *gain) {
    return gain->seconds >= LEAST_LOOP_GAIN_SECONDS && gain->iteration > 0 &&
           gain->iteration >= LEAST_GAIN * advice->iteration_seconds;
}

/* A gain on the host must exceed what the model may have wrong, or the fix could lose time. That is
 * the error in its set-up, and half of the overhead that is assumed for each call that it changes.
 * A fix inside a kernel has no set-up, and is timed by the GPU. */
static bool is_clear_gain(const il_advice *advice, const il_graph_edit *edit, const il_gain *gain) {
    if (strcmp(edit->strategy->level, IL_DATA_PARTITIONING) != 0)
        return true;
    const double error =
        SETUP_ERROR * gain->setup + (double)edit->marked * CALL_OVERHEAD_SECONDS / 2;
    const double noise = il_fmin(HOST_NOISE_SECONDS, HOST_NOISE * advice->replayed);
    return gain->seconds >= il_fmax(error, noise);
}

static void keep_marks(il_task_graph *recorded, const il_task_graph *edited) {
    for (size_t i = 0; i < recorded->steps.count; i++)
        recorded->steps.items[i].marks = edited->steps.items[i].marks;
    for (size_t i = 0; i < recorded->tasks.count; i++)
        recorded->tasks.items[i].marks = edited->tasks.items[i].marks;
}

static void keep_best_remedies(il_advice *advice, const il_graph_edit *edit) {
    for (size_t i = 0; i < advice->kernels.all.count; i++) {
        if (edit->speedups[i] > advice->best_remedies[i].speedup)
            advice->best_remedies[i] = (il_best_remedy){edit->strategy, edit->speedups[i]};
    }
}

static void describe_setup(il_graph_edit *edit) {
    if (edit->graph->setup > 0)
        IL_APPEND(edit->evidence, " The gain is net of %s of set-up.",
                  il_seconds_text(edit->graph->setup).text);
    if (edit->earlier_setup > 0)
        IL_APPEND(edit->evidence, " The fix costs %s once, before this part of the run.",
                  il_seconds_text(edit->earlier_setup).text);
}

static void try_strategy(il_advice *advice, size_t index) {
    il_task_graph graph = unprofiled_graph(advice);
    il_graph_edit edit = edit_by(advice, index, &graph, recorded_loads(advice));
    edit.speedups = IL_NEW(double, advice->kernels.all.count);
    edit.strategy->apply(&edit);
    keep_best_remedies(advice, &edit);
    const il_gain gain = edit.marked > 0 ? gain_from(advice, &graph) : (il_gain){0};
    const bool is_large = il_is_worth_reporting(gain.seconds, il_steady_seconds(advice)) ||
                          speeds_up_loop(advice, &gain);
    if (is_large && is_clear_gain(advice, &edit, &gain)) {
        describe_setup(&edit);
        il_finding *finding = &advice->findings[advice->finding_count++];
        *finding = (il_finding){
            .strategy = edit.strategy, .mark = edit.mark, .gain = gain, .is_guess = edit.is_guess};
        finding->fix = il_fix_for(edit.strategy, advice->context.framework, edit.situation);
        memcpy(finding->evidence, edit.evidence, sizeof edit.evidence);
        IL_APPEND(finding->assumption, "%s%s", finding->fix.assumption, edit.doubt);
        finding->edits_gaps = edit.strategy->edits_gaps || edit.edits_gaps;
        il_find_locations(finding, &advice->graph, &graph);
        keep_marks(&advice->graph, &graph);
        advice->marks |= edit.mark;
    }
    free(edit.speedups);
    free(edit.loads);
    il_task_graph_free(&graph);
}

/* Remedies can interfere, so the best one alone is reported if it gains more than all together. */
static il_gain combined_gain(const il_advice *advice) {
    const il_gain best = advice->findings[0].gain;
    const il_gain together =
        advice->marks != advice->findings[0].mark ? il_gain_of(advice, advice->marks) : best;
    return together.seconds > best.seconds ? together : best;
}

/* Returns what `interlace run` would gain with a set of its remedies. */
static il_gain gain_of_run(const il_advice *advice, unsigned remedies) {
    il_task_graph graph = unprofiled_graph(advice);
    il_graph_edit edit = {.context = &advice->context, .graph = &graph};
    bool changed = il_run_edit_copies(&edit, remedies);
    changed |= il_run_edit_allocations(&edit, remedies);
    changed |= il_run_edit_migrations(&edit, remedies);
    const il_gain gain = changed ? gain_from(advice, &graph) : (il_gain){0};
    il_task_graph_free(&graph);
    return gain;
}

static void predict_run(il_advice *advice) {
    advice->run_gain = gain_of_run(advice, (1U << IL_RUN_REMEDIES) - 1);
    advice->recommends_run =
        il_is_worth_reporting(advice->run_gain.seconds, il_steady_seconds(advice));
    for (il_finding *f = advice->findings; f < advice->findings + advice->finding_count; f++) {
        unsigned remedy;
        if (il_run_parse_remedies(f->strategy->id, &remedy) != NULL)
            continue;
        const double seconds = gain_of_run(advice, remedy).seconds;
        f->run_gain_seconds = seconds >= LEAST_GAIN_SECONDS ? seconds : 0;
        advice->recommends_run |= il_is_automatic(f) && advice->run_gain.seconds > 0;
    }
}

il_advice *il_advise(const il_trace *whole) {
    il_advice *advice = IL_NEW(il_advice, 1);
    advice->ranks = il_ranks_of(whole);
    const il_trace *trace = &advice->ranks.replayed;
    advice->trace = trace;
    advice->context = il_advice_context_of(trace);
    advice->totals = il_totals_of(whole);
    advice->failures = il_failures_of(trace);
    advice->graph = il_task_graph_of(trace);
    il_rendezvous_init(&advice->rendezvous, &advice->graph, &advice->ranks);
    advice->usage = il_gpu_usage_of(&advice->graph, &advice->context);
    advice->kernels = il_kernels_of(trace);
    advice->best_remedies = IL_NEW(il_best_remedy, advice->kernels.all.count);
    advice->first_steady_step = first_steady_step(advice);
    replay_unchanged(advice);
    for (size_t i = 0; il_strategies[i] && trace->ops.count > 0; i++)
        try_strategy(advice, i);
    il_rank_findings(advice);
    predict_run(advice);

    const il_gpu_usage *usage = &advice->usage;
    if (advice->finding_count > 0)
        advice->gain = combined_gain(advice);
    else if (usage->kernels >= SATURATED && usage->communication > 1 - SATURATED)
        advice->limit = IL_LIMIT_COMMUNICATION;
    else if (il_fmax(usage->kernels, usage->pcie) >= SATURATED)
        advice->limit = usage->kernels >= usage->pcie ? IL_LIMIT_GPU : IL_LIMIT_PCIE;
    return advice;
}

void il_advice_free(il_advice *advice) {
    il_task_graph_free(&advice->graph);
    il_advice_context_free(&advice->context);
    il_kernels_free(&advice->kernels);
    il_rendezvous_free(&advice->rendezvous);
    il_ranks_free(&advice->ranks);
    free(advice->best_remedies);
    free(advice);
}
