/* Finds downloads for which PyTorch converts the type or the layout on the CPU. The data then goes
 * through a pageable temporary, so the call blocks even if the destination is pinned. The remedy
 * converts on the GPU, and downloads into pinned memory. */
#include "advise/staging.h"
#include "plan/run.h"

/* A kernel converts at least this fast, on any GPU with its own memory. */
static const double CONVERTED_BYTES_PER_SECOND = 200e9;

static void apply(il_graph_edit *edit) {
    il_task_graph *graph = edit->graph;
    /* Each thread has its latest conversion here, until the gap that holds it has been edited. */
    const il_trace_range **pending = IL_NEW(const il_trace_range *, graph->trace->threads.count);
    uint64_t bytes = 0;
    uint64_t largest = 0;
    double converting = 0;
    IL_EACH(il_host_step, step, graph->steps) {
        const il_trace_call *call = il_call_of(graph, step);
        if (!call)
            continue;
        const il_trace_range **conversion = &pending[call->thread];
        if (*conversion && (*conversion)->end <= call->start) {
            step->gap = il_fmax(step->gap - ((*conversion)->end - (*conversion)->start), 0);
            *conversion = NULL;
        }
        const il_trace_range *next = il_conversion_after(graph, step);
        if (!next)
            continue;
        const uint64_t own = il_pageable_copy_of(graph, step).bytes;
        *conversion = next;
        converting += next->end - next->start;
        bytes += own;
        largest = il_max(largest, own);
        il_mark_step(edit, step);
        il_pin_copy(edit, step);
        graph->tasks.items[step->first_task].duration +=
            edit->context->rates.launch_seconds + (double)own / CONVERTED_BYTES_PER_SECOND;
    }
    free((void *)pending);
    il_add_setup(edit, il_fmax(il_run_driver_pinning_seconds(largest), IL_LEAST_PINNING_SECONDS));
    IL_APPEND(edit->evidence,
              "%zu download%s of %s in all blocked on a pageable temporary, and converting that on "
              "the CPU took %s.",
              edit->marked, il_plural(edit->marked), il_bytes_text(bytes).text,
              il_seconds_text(converting).text);
}

const il_strategy il_converting_download_strategy = {
    .id = "converting_download",
    .level = IL_DATA_PARTITIONING,
    .effort = IL_EFFORT_LINE,
    .title = "A download blocks to convert its type",
    .assumption = "The GPU has room for the converted tensor, and one pinned tensor is reused.",
    .apply = apply};
