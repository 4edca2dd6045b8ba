#include "advise/advice.h"
#include "advise/engine.h"
#include "advise/intervals.h"

const il_report_term il_obstacles[IL_OBSTACLES] = {
    {"pageable", "pageable memory"},
    {"blocking_call", "a blocking call, such as cudaMemcpy"},
    {"default_stream", "the legacy default stream"},
    {"same_stream", "sharing a stream with the kernels"},
    {"no_kernel", "no kernel being ready on another stream"}};

typedef struct device {
    il_interval_union kernels;
    il_interval_union compute;
    il_interval_union anything;
    bool has_work;
    il_traced_span traced;
    double full_seconds;
    double pcie_bytes[IL_GPU_DOWNLOAD + 1];
} device;

static void find_shares(const il_task_graph *graph, const il_advice_context *context,
                        il_gpu_usage *usage) {
    const il_trace *trace = graph->trace;
    il_traced_span *spans = il_traced_spans(trace);
    device *devices = IL_NEW(device, graph->gpus);
    IL_EACH(const il_gpu_op, op, trace->ops) {
        if (op->end <= context->steady_start)
            continue;
        device *d = &devices[graph->streams.items[op->stream].physical_gpu];
        const il_traced_span span = spans[il_process_of_op(trace, op)];
        d->traced.start = d->has_work ? il_fmin(d->traced.start, span.start) : span.start;
        d->traced.end = il_fmax(d->traced.end, span.end);
        d->has_work = true;
        const double start = il_fmax(op->start, context->steady_start);
        il_interval_union_add(&d->anything, start, op->end);
        if (op->kind == IL_GPU_KERNEL) {
            il_interval_union_add(&d->kernels, start, op->end);
            if (op->communication)
                continue;
            il_interval_union_add(&d->compute, start, op->end);
            d->full_seconds += (op->end - start) * il_sm_coverage_of(trace, op);
        } else if (il_is_pcie_copy(op) && op->start == start) {
            d->pcie_bytes[op->kind] += (double)op->bytes;
        }
    }
    const il_rates *rates = &context->rates;
    for (const device *d = devices; d < devices + graph->gpus; d++) {
        /* A GPU is not idle before its rank's trace begins, or after it ends. */
        const double untraced = il_fmax(d->traced.start - context->steady_start, 0) +
                                il_fmax(context->steady_end - d->traced.end, 0);
        double steady = il_steady_seconds_of(context);
        steady = untraced > 0 ? il_fmax(steady - untraced, d->anything.seconds) : steady;
        if (!d->has_work || steady <= 0)
            continue;
        const double up = d->pcie_bytes[IL_GPU_UPLOAD];
        const double down = d->pcie_bytes[IL_GPU_DOWNLOAD];
        const double rate =
            up > down ? rates->upload_bytes_per_second : rates->download_bytes_per_second;
        const double pcie = il_fmin(up, down) / rates->duplex_bytes_per_second +
                            (il_fmax(up, down) - il_fmin(up, down)) / rate;
        usage->kernels = il_fmax(usage->kernels, d->kernels.seconds / steady);
        usage->communication =
            il_fmax(usage->communication, (d->kernels.seconds - d->compute.seconds) / steady);
        usage->anything = il_fmax(usage->anything, d->anything.seconds / steady);
        usage->sm_coverage = il_fmax(usage->sm_coverage, d->full_seconds / steady);
        usage->pcie = il_fmax(usage->pcie, il_fmin(pcie / steady, 1));
    }
    free(devices);
    free(spans);
}

/* ---- Copies with no kernel beside them ---- */

static il_obstacle obstacle_of(const il_task_graph *graph, const il_host_step *step,
                               const il_gpu_task *task, const bool *has_kernels) {
    if (il_op_of(graph, task)->host_memory == IL_HOST_PAGEABLE)
        return IL_OBSTACLE_PAGEABLE;
    if (step->await == IL_AWAIT_OWN_COPY)
        return IL_OBSTACLE_BLOCKING_CALL;
    if (task->held_by_default_stream)
        return IL_OBSTACLE_DEFAULT_STREAM;
    return has_kernels[task->stream] ? IL_OBSTACLE_SAME_STREAM : IL_OBSTACLE_NO_KERNEL;
}

static void find_obstacles(const il_task_graph *graph, il_gpu_usage *usage) {
    il_busy_intervals *kernels = IL_NEW(il_busy_intervals, graph->gpus);
    bool *has_kernels = IL_NEW(bool, graph->streams.count);
    IL_EACH(const il_gpu_op, op, graph->trace->ops) {
        if (op->kind == IL_GPU_KERNEL) {
            il_busy_intervals_add(&kernels[graph->streams.items[op->stream].gpu], op->start,
                                  op->end);
            has_kernels[op->stream] = true;
        }
    }
    IL_EACH(const il_host_step, step, graph->steps) {
        IL_EACH_TASK(task, graph, step) {
            const il_gpu_op *op = il_op_of(graph, task);
            if (!il_is_pcie_copy(op))
                continue;
            const il_busy_intervals *busy = &kernels[graph->streams.items[op->stream].gpu];
            const double exposed = task->duration - il_busy_between(busy, op->start, op->end);
            if (2 * exposed > task->duration) {
                const il_obstacle obstacle = obstacle_of(graph, step, task, has_kernels);
                usage->exposed_copies[obstacle]++;
                usage->exposed_seconds[obstacle] += exposed;
            }
        }
    }
    for (size_t gpu = 0; gpu < graph->gpus; gpu++)
        free(kernels[gpu].items);
    free(kernels);
    free(has_kernels);
}

il_gpu_usage il_gpu_usage_of(const il_task_graph *graph, const il_advice_context *context) {
    il_gpu_usage usage = {0};
    find_shares(graph, context, &usage);
    find_obstacles(graph, &usage);
    return usage;
}
