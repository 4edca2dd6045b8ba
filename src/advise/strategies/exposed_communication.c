/* Finds transfers between GPUs during which nothing computes. The remedy splits the data, and sends
 * each piece beside the computation of the next. Waiting for another rank cannot be hidden like
 * that, so it is left to the straggler strategy. */
#include "advise/intervals.h"
#include "advise/rendezvous.h"
#include "advise/strategy.h"

/* The data goes in ten pieces, and nothing is left to overlap the last one. */
static const double HIDEABLE = 0.9;

typedef struct gpu_state {
    il_busy_intervals compute;
    double communicated_until;
    double spare; /* This much recent computation has no transfer beside it yet. */
    size_t kernels;
    size_t unmatched;
    double exposed;
    double hidden;
    double of_kinds[IL_COMMUNICATIONS];
} gpu_state;

static void hide_transfer(il_graph_edit *edit, gpu_state *gpu, il_host_step *step,
                          il_gpu_task *task) {
    const il_gpu_op *op = il_op_of(edit->graph, task);
    const double start = il_fmax(op->end - task->duration, gpu->communicated_until);
    if (op->end <= start || op->start < edit->context->steady_start)
        return;
    /* Spare computation does not add up, since a transfer can only move near to where it is. */
    const double since = il_fmax(gpu->communicated_until, edit->context->steady_start);
    gpu->spare = il_fmax(gpu->spare, il_busy_between(&gpu->compute, since, start));
    gpu->communicated_until = op->end;
    const double exposed = op->end - start - il_busy_between(&gpu->compute, start, op->end);
    if (exposed < 1e-9)
        return;
    const double hidden = HIDEABLE * il_fmin(exposed, gpu->spare);
    gpu->spare -= hidden / HIDEABLE;
    gpu->kernels++;
    gpu->unmatched += il_collective_of_task(edit->graph, task) == IL_NONE;
    gpu->exposed += exposed;
    gpu->hidden += hidden;
    gpu->of_kinds[op->communication] += exposed;
    task->duration -= hidden;
    task->hidden += (float)hidden;
    /* A graph's launch also has kernels that compute, which must not be marked. */
    task->marks |= edit->mark;
    step->marks |= step->call != IL_NONE ? edit->mark : 0;
    edit->marked++;
}

static void describe(il_graph_edit *edit, const gpu_state *worst, const il_rank_usage *rank) {
    const il_ranks *ranks = edit->graph->rendezvous->ranks;
    il_communication kind = IL_ALL_REDUCE;
    for (il_communication other = kind; other < IL_COMMUNICATIONS; other++)
        kind = worst->of_kinds[other] > worst->of_kinds[kind] ? other : kind;
    if (kind == IL_ALL_GATHER || kind == IL_REDUCE_SCATTER)
        edit->situation |= IL_FACT_SHARDED;
    else if (kind == IL_SEND_RECEIVE)
        edit->situation |= IL_FACT_EXCHANGE;
    else if (kind == IL_ALL_REDUCE || kind == IL_UNNAMED_COLLECTIVE)
        edit->situation |= IL_FACT_ALL_REDUCE;
    IL_APPEND(edit->evidence, "Nothing computed for %s of %zu transfer%s",
              il_seconds_text(worst->exposed).text, worst->kernels, il_plural(worst->kernels));
    if (ranks->order.count > 1)
        IL_APPEND(edit->evidence, " on %s", il_rank_usage_label(ranks, rank).text);
    if (kind != IL_UNNAMED_COLLECTIVE)
        IL_APPEND(edit->evidence, ", most of it %s", il_communication_names[kind]);
    IL_APPEND(edit->evidence, ". The computation nearby could hide %s of that.",
              il_seconds_text(worst->hidden).text);
    edit->is_guess = 2 * worst->unmatched > worst->kernels;
    if (edit->is_guess)
        IL_APPEND(edit->doubt, " None of that time is waiting for a late rank, which only the "
                               "traces of the other ranks can show.");
}

/* This is a communication kernel's place in the graph. */
typedef struct queued_kernel {
    il_id op;
    il_host_step *step;
    il_gpu_task *task;
} queued_kernel;

static int compare_kernels(const void *a, const void *b) {
    return IL_ORDER(((const queued_kernel *)a)->op, ((const queued_kernel *)b)->op);
}

static void apply(il_graph_edit *edit) {
    il_task_graph *graph = edit->graph;
    const il_ranks *ranks = graph->rendezvous->ranks;
    if (!ranks->most_exposed)
        return;
    gpu_state *gpus = IL_NEW(gpu_state, ranks->gpus.count);
    IL_EACH(const il_gpu_op, op, graph->trace->ops) {
        if (op->kind == IL_GPU_KERNEL && !op->communication)
            il_busy_intervals_add(&gpus[ranks->gpu_of_stream[op->stream]].compute, op->start,
                                  op->end);
    }
    IL_LIST_OF(queued_kernel) kernels = {0};
    IL_EACH(il_host_step, step, graph->steps) {
        IL_EACH_TASK(task, graph, step) {
            if (il_op_of(graph, task)->communication)
                IL_PUSH(kernels, (queued_kernel){task->op, step, task});
        }
    }
    IL_SORT(kernels, compare_kernels);
    IL_EACH(const queued_kernel, k, kernels)
        hide_transfer(edit, &gpus[ranks->gpu_of_stream[il_op_of(graph, k->task)->stream]], k->step,
                      k->task);
    size_t worst = 0;
    for (size_t gpu = 0; gpu < ranks->gpus.count; gpu++) {
        worst = gpus[gpu].exposed > gpus[worst].exposed ? gpu : worst;
        free(gpus[gpu].compute.items);
    }
    if (edit->marked > 0)
        describe(edit, &gpus[worst], &ranks->gpus.items[worst]);
    free(kernels.items);
    free(gpus);
}

const il_strategy il_exposed_communication_strategy = {
    .id = "exposed_communication",
    .level = IL_DATA_PARTITIONING,
    .title = "Communication overlaps no computation",
    .assumption = "The data can be sent in pieces, each while the next is computed, and neither "
                  "slows the other; so this is the most it can gain.",
    .apply = apply};
