#include "advise/strategy.h"

#include <math.h>

/* One thread is assumed to copy at this rate if the trace has no calibration. */
static const double USUAL_MEMCPY_BYTES_PER_SECOND = 7e9;

void il_mark_step(il_graph_edit *edit, il_host_step *step) {
    edit->marked++;
    step->marks |= edit->mark;
    IL_EACH_TASK(task, edit->graph, step)
        task->marks |= edit->mark;
}

void il_drop_step(il_graph_edit *edit, il_host_step *step) {
    il_mark_step(edit, step);
    step->dropped = true;
    step->await = IL_AWAIT_NOTHING;
    step->cost = 0;
    step->gap = il_fmax(step->gap - edit->graph->least_gap, 0);
    IL_EACH_TASK(task, edit->graph, step) {
        task->duration = task->lag = task->pause = task->hidden = 0;
        task->latency = -INFINITY;
    }
}

bool il_is_steady(const il_graph_edit *edit, const il_host_step *step) {
    const il_trace_call *call = il_call_of(edit->graph, step);
    return call && call->start >= edit->context->steady_start &&
           call->start <= edit->context->steady_end;
}

bool il_is_part_of_run(const il_graph_edit *edit) {
    const il_trace *trace = edit->graph->trace;
    return trace->cropped || (edit->context->framework == IL_PYTORCH && !trace->is_recording);
}

void il_add_setup(il_graph_edit *edit, double seconds) {
    *(il_is_part_of_run(edit) ? &edit->earlier_setup : &edit->graph->setup) += seconds;
}

double il_memcpy_bytes_per_second(const il_graph_edit *edit) {
    const double calibrated = edit->context->rates.staging_bytes_per_second[0];
    return calibrated > 0 ? calibrated : USUAL_MEMCPY_BYTES_PER_SECOND;
}

bool il_is_filled_by_library(const il_graph_edit *edit, const il_gpu_op *op) {
    return edit->context->framework == IL_CUPY && op && op->kind == IL_GPU_UPLOAD &&
           op->host_memory == IL_HOST_PINNED;
}

il_gpu_task *il_pcie_copy_of(const il_task_graph *graph, const il_host_step *step) {
    if (step->dropped || il_task_count(step) != 1 || !il_role_copies(il_role_in(graph, step)))
        return NULL;
    il_gpu_task *task = &graph->tasks.items[step->first_task];
    return il_is_pcie_copy(il_op_of(graph, task)) ? task : NULL;
}

const il_call_operands *il_operands_of(const il_task_graph *graph, const il_host_step *step) {
    const il_trace_call *call = il_call_of(graph, step);
    return call && call->operands != IL_NONE ? &graph->trace->operands.items[call->operands] : NULL;
}

const il_gpu_op **il_next_ops_of(const il_task_graph *graph) {
    const il_gpu_op **of_step = IL_NEW(const il_gpu_op *, graph->steps.count);
    const il_gpu_op **of_thread = IL_NEW(const il_gpu_op *, graph->trace->threads.count);
    for (size_t i = graph->steps.count; i-- > 0;) {
        const il_host_step *step = &graph->steps.items[i];
        const il_trace_call *call = il_call_of(graph, step);
        if (call && il_task_count(step) > 0)
            of_thread[call->thread] = il_op_of(graph, &graph->tasks.items[step->first_task]);
        of_step[i] = call ? of_thread[call->thread] : NULL;
    }
    free((void *)of_thread);
    return of_step;
}

double il_pcie_seconds(const il_graph_edit *edit, il_gpu_op_kind direction, uint64_t bytes) {
    const il_rates *rates = &edit->context->rates;
    return rates->copy_seconds + (double)bytes / (direction == IL_GPU_UPLOAD
                                                      ? rates->upload_bytes_per_second
                                                      : rates->download_bytes_per_second);
}

void il_for_each_step_run(il_graph_edit *edit, void *state,
                          il_step_action (*classify)(const il_graph_edit *, const il_step_run *,
                                                     const il_host_step *),
                          void (*process_run)(il_graph_edit *, const il_step_run *, void *state)) {
    const il_task_graph *graph = edit->graph;
    /* This holds the GPU that each thread used last. */
    il_id *gpus = IL_NEW(il_id, graph->trace->threads.count);
    il_intern_table keys = {0};
    IL_LIST_OF(il_step_run) runs = {0};
    IL_EACH(il_host_step, step, graph->steps) {
        if (step->call == IL_NONE || step->dropped)
            continue;
        const il_id thread = il_call_of(graph, step)->thread;
        if (il_task_count(step) > 0)
            gpus[thread] = il_stream_of(graph, &graph->tasks.items[step->first_task])->gpu;
        const il_id key[] = {thread, gpus[thread]};
        il_step_run *run = IL_AT(runs, il_intern(&keys, key, sizeof key));
        const il_step_action action = classify(edit, run, step);
        if (action >= IL_STEP_START_RUN && run->count > 0) {
            process_run(edit, run, state);
            run->count = 0;
        }
        if (action == IL_STEP_APPEND || action == IL_STEP_START_RUN)
            IL_PUSH(*run, step);
    }
    IL_EACH(const il_step_run, run, runs) {
        if (run->count > 0)
            process_run(edit, run, state);
        free((void *)run->items);
    }
    il_intern_table_free(&keys);
    free(runs.items);
    free(gpus);
}
