#include "advise/staging.h"

#include <math.h>

#include "plan/run.h"
#include "plan/staging.h"

/* The driver prepares a copy in less than this, so a longer lag has another cause. */
static const double PREPARING_SECONDS = 2e-3;

/* Hosts differ by this factor in the driver's rate. A download that is slower still is the first to
 * touch its pages. The staging threads share those page faults, which then take up to this many
 * times less time. See run/torch/download. */
static const double SLOWEST_HOST = 2;
static const double FIRST_TOUCH_SPEEDUP = 10;

/* Threads that fault on nearby pages contend for the same page tables, so a shorter copy gains
 * less. The speedup is the square root of its size in this unit, which fits 64 MiB and 1 GiB. */
static const double FIRST_TOUCH_UNIT_BYTES = 4 * IL_MIB;

/* The operators of one tensor copy lie within this many ranges of each other. */
enum { NEARBY_RANGES = 64 };

static double preparing_seconds(const il_gpu_task *task) {
    return task->after == IL_NONE && task->lag < PREPARING_SECONDS ? task->lag : 0;
}

il_pageable_copy il_pageable_copy_of(const il_task_graph *graph, const il_host_step *step) {
    if (step->dropped || !il_role_copies(il_role_in(graph, step)))
        return (il_pageable_copy){0};
    il_pageable_copy copy = {.seconds = step->await == IL_AWAIT_OWN_COPY ? step->cost : 0};
    IL_EACH_TASK(task, graph, step) {
        const il_gpu_op *op = il_op_of(graph, task);
        if (!il_is_pcie_copy(op) || op->host_memory != IL_HOST_PAGEABLE ||
            (copy.bytes > 0 && op->kind != copy.direction))
            return (il_pageable_copy){0};
        copy.direction = op->kind;
        copy.bytes += op->bytes;
        copy.seconds += task->duration + preparing_seconds(task);
    }
    return copy;
}

uint64_t il_host_address_of(const il_task_graph *graph, const il_host_step *step,
                            const il_pageable_copy *copy) {
    const il_call_operands *operands = il_operands_of(graph, step);
    if (!operands)
        return 0;
    return copy->direction == IL_GPU_UPLOAD ? operands->from : operands->to;
}

il_id il_host_buffer_index(il_intern_table *buffers, uint64_t address,
                           const il_pageable_copy *copy) {
    const uint64_t key[] = {address, address != 0 ? 0 : copy->bytes,
                            address != 0 ? 0 : copy->direction};
    return il_intern(buffers, key, sizeof key);
}

static double first_touch_speedup(uint64_t bytes, size_t threads) {
    const double most = il_fmin(FIRST_TOUCH_SPEEDUP, (double)threads);
    return il_fclamp(sqrt((double)bytes / FIRST_TOUCH_UNIT_BYTES), 1, most);
}

double il_staged_seconds(const il_graph_edit *edit, const il_pageable_copy *copy) {
    const size_t threads = edit->context->staging_threads;
    const double touching =
        copy->direction == IL_GPU_DOWNLOAD
            ? il_fmax(copy->seconds - SLOWEST_HOST * il_run_driver_copy_seconds(copy->bytes), 0)
            : 0;
    return il_fmax(il_typical_staged_seconds(copy->bytes, threads) +
                       touching / first_touch_speedup(copy->bytes, threads),
                   il_pcie_seconds(edit, copy->direction, copy->bytes));
}

static double pieces_in(size_t ring_bytes, const il_pageable_copy *copy) {
    const size_t piece_bytes =
        il_min(il_plan_piece_bytes(copy->bytes), ring_bytes / IL_STAGING_SLOTS);
    return (double)copy->bytes / (double)piece_bytes;
}

double il_grow_rings(il_staging_rings *rings, const il_pageable_copy *copy) {
    il_modelled_ring *ring = copy->direction == IL_GPU_UPLOAD ? &rings->upload : &rings->download;
    const size_t before = rings->upload.bytes + rings->download.bytes;
    ring->bytes = il_max(ring->bytes, il_plan_first_ring_bytes(IL_STAGING_RING_BYTES));
    while (ring->bytes < IL_STAGING_RING_BYTES &&
           il_plan_ring_doubles(ring->bytes, copy->bytes, ring->outgrown_bytes))
        ring->bytes *= 2;
    double further_pieces = 0;
    if (il_ring_is_too_small(ring->bytes, copy->bytes)) {
        ring->outgrown_bytes += copy->bytes;
        further_pieces = pieces_in(ring->bytes, copy) - pieces_in(IL_STAGING_RING_BYTES, copy);
    }
    const size_t added = rings->upload.bytes + rings->download.bytes - before;
    return (before == 0 ? IL_STAGING_START_SECONDS : 0) +
           (double)added * IL_PINNING_SECONDS_PER_BYTE + further_pieces * IL_PIECE_SECONDS;
}

/* A staged copy ends before its call returns, even if the driver's would not have. */
void il_stage_copy(const il_graph_edit *edit, il_host_step *step, const il_pageable_copy *copy) {
    const double seconds = il_staged_seconds(edit, copy);
    const bool blocked = step->await == IL_AWAIT_OWN_COPY;
    step->cost = blocked ? 0 : seconds;
    IL_EACH_TASK(task, edit->graph, step) {
        task->duration = seconds * (double)il_op_of(edit->graph, task)->bytes / (double)copy->bytes;
        task->share = (float)(il_pcie_seconds(edit, copy->direction, copy->bytes) / seconds);
        task->lag -= preparing_seconds(task);
        task->latency = blocked ? 0 : (float)-seconds;
        task->pause = (float)il_fmin(task->pause, edit->context->rates.copy_seconds);
    }
}

/* An asynchronous upload blocks only because its memory is pageable. A download still blocks,
 * because the host may read the data next. */
void il_pin_copy(const il_graph_edit *edit, il_host_step *step) {
    const il_rates *rates = &edit->context->rates;
    step->cost = rates->launch_seconds;
    IL_EACH_TASK(task, edit->graph, step) {
        const il_gpu_op *op = il_op_of(edit->graph, task);
        task->duration = il_fmin(task->duration, il_pcie_seconds(edit, op->kind, op->bytes));
        task->share = 1;
        task->lag -= preparing_seconds(task);
        task->latency = (float)il_fclamp(task->latency, 0, rates->round_trip_seconds / 2);
        task->pause = (float)il_fmin(task->pause, rates->copy_seconds);
        if (op->kind == IL_GPU_UPLOAD && il_role_in(edit->graph, step) == IL_CALL_ASYNC_COPY)
            step->await = IL_AWAIT_NOTHING;
    }
}

static size_t ranges_begun_before(const il_trace *trace, double time) {
    return IL_PARTITION_POINT(i, trace->ranges.count, trace->ranges.items[i].start < time);
}

static bool is_tensor_copy(const il_trace *trace, const il_trace_range *range, il_id thread) {
    return range->thread == thread && strcmp(il_name(trace, range->name), "aten::copy_") == 0;
}

/* The tensor copy that makes the download holds a second one, which begins after it. */
const il_trace_range *il_conversion_after(const il_task_graph *graph, const il_host_step *step) {
    const il_pageable_copy copy = il_pageable_copy_of(graph, step);
    if (copy.bytes == 0 || copy.direction != IL_GPU_DOWNLOAD)
        return NULL;
    const il_trace *trace = graph->trace;
    const il_trace_call *call = il_call_of(graph, step);
    const size_t next = ranges_begun_before(trace, call->end);
    double enclosed_until = 0;
    for (size_t i = next - il_min(next, NEARBY_RANGES); i < next; i++) {
        const il_trace_range *range = &trace->ranges.items[i];
        if (range->start <= call->start && is_tensor_copy(trace, range, call->thread))
            enclosed_until = il_fmax(enclosed_until, range->end);
    }
    for (size_t i = next; i < il_min(next + NEARBY_RANGES, trace->ranges.count); i++) {
        const il_trace_range *range = &trace->ranges.items[i];
        if (range->end <= enclosed_until && is_tensor_copy(trace, range, call->thread))
            return range;
    }
    return NULL;
}
