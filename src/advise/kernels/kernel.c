#include "advise/kernels/kernel.h"

#include <math.h>

#include "trace/readings.h"

/* Traffic so far beyond its buffers went through pointers that lie in them. */
static const double FAR_BEYOND = 32;

static bool is_percentage(il_counter counter) {
    return strstr(il_counter_name(counter), IL_BUSY) != NULL;
}

/* Percentages are weighted by time, until take_mean. */
static void add_reading(il_kernel_profile *kernel, const il_readout *readout) {
    il_readout *sum = &kernel->readout;
    if (readout->has_host_memory) {
        kernel->waits_on_others = true;
        return;
    }
    if (kernel->readings++ == 0)
        *sum = (il_readout){0};
    for (il_counter c = 0; c < IL_COUNTER_IDS; c++)
        sum->counters[c] += readout->counters[c] *
                            (is_percentage(c) ? readout->counters[IL_COUNTER_NANOSECONDS] : 1);
    for (size_t i = 0; i < IL_MOST_BUFFERS; i++)
        il_add_buffer(sum, readout->buffers[i]);
    sum->buffer_bytes = il_max(sum->buffer_bytes, readout->buffer_bytes);
    memcpy(sum->launcher, readout->launcher, sizeof sum->launcher);
}

static void take_mean(il_kernel_profile *kernel) {
    const double nanoseconds = IL_COUNT(kernel, NANOSECONDS);
    for (il_counter c = 0; c < IL_COUNTER_IDS; c++)
        kernel->readout.counters[c] /= is_percentage(c) ? nanoseconds : (double)kernel->readings;
}

static void study(il_kernel_profile *kernel, const il_gpu_facts *gpu) {
    if (kernel->readings > 0)
        take_mean(kernel);
    kernel->is_vendors = il_is_vendors(kernel->name, kernel->readout.launcher);
    kernel->is_scheduled = il_is_scheduled(kernel->name);
    kernel->waits_on_others |= il_waits_on_others(kernel->name);
    if (kernel->shape)
        kernel->occupancy = il_occupancy_of(gpu, kernel->shape);
    kernel->load = il_load_of(kernel);
    kernel->roofline = il_roofline_of(kernel);
}

il_kernels il_kernels_of(const il_trace *trace) {
    il_kernel_groups groups = il_group_kernels(trace, -INFINITY, INFINITY);
    il_kernels kernels = {.of_op = groups.of_op, .seconds = groups.seconds};
    il_id *order = il_groups_by_time(&groups);
    il_id *ranks = IL_NEW(il_id, groups.all.count);
    for (il_id rank = 0; rank < groups.all.count; rank++) {
        const il_kernel_group *group = &groups.all.items[order[rank]];
        ranks[order[rank]] = rank;
        IL_PUSH(kernels.all, (il_kernel_profile){.name = il_name(trace, group->name),
                                                 .shape = il_shape_at(trace, group->shape),
                                                 .launches = group->launches,
                                                 .seconds = group->seconds,
                                                 .readout = il_empty_readout()});
    }
    for (size_t op = 0; op < trace->ops.count; op++) {
        if (groups.of_op[op] >= kernels.all.count)
            continue;
        kernels.of_op[op] = ranks[groups.of_op[op]];
        kernels.all.items[kernels.of_op[op]].waits_on_others |=
            il_seems_resident(trace, &trace->ops.items[op]);
    }
    IL_EACH(const il_reading, reading, trace->readings) {
        const il_id group = il_group_of(&groups, trace, reading->name, reading->shape);
        if (group < kernels.all.count)
            add_reading(&kernels.all.items[ranks[group]], &reading->readout);
    }
    IL_EACH(il_kernel_profile, kernel, kernels.all) {
        study(kernel, &trace->gpu);
        kernels.counted += kernel->readings > 0;
    }
    groups.of_op = NULL;
    il_kernel_groups_free(&groups);
    free(order);
    free(ranks);
    return kernels;
}

void il_kernels_free(il_kernels *kernels) {
    free(kernels->all.items);
    free(kernels->of_op);
    *kernels = (il_kernels){0};
}

bool il_has_counters(const il_kernel_profile *kernel, uint64_t needs) {
    for (il_counter counter = 0; counter < IL_COUNTER_IDS; counter++) {
        if (needs >> counter & 1 && isnan(kernel->readout.counters[counter]))
            return false;
    }
    return true;
}

double il_footprint_bytes(const il_kernel_profile *kernel) {
    const double bytes = (double)kernel->readout.buffer_bytes;
    return bytes > 0 && IL_COUNT(kernel, DRAM_BYTES) <= FAR_BEYOND * bytes ? bytes : INFINITY;
}
