#include "advise/kernels/kernel.h"

#include <math.h>

#include "advise/kernels/launch_groups.h"
#include "trace/counter_samples.h"

/* If a kernel's traffic exceeds its buffers' size by more than this factor, it is assumed to follow
 * pointers stored in them. */
static const double MAX_TRAFFIC_RATIO = 32;

static const double LEAST_KERNEL_SECONDS = 10e-6;

/* These facts hold for all launch groups of one kernel group. */
typedef struct group_info {
    size_t launches;
    const il_launch_metrics *metrics; /* This is any sample with counters, or NULL. */
    bool has_changing_buffers;
    bool has_host_memory;
    bool seems_resident;
} group_info;

static bool is_percentage(il_counter counter) {
    return strstr(il_counter_name(counter), IL_BUSY) != NULL;
}

/* Percentages are summed with the duration as their weight, and take_mean divides by it. */
static void add_sample(il_kernel_profile *kernel, const il_launch_metrics *metrics) {
    il_launch_metrics *sum = &kernel->metrics;
    if (kernel->samples++ == 0)
        *sum = (il_launch_metrics){0};
    for (il_counter c = 0; c < IL_COUNTER_IDS; c++)
        sum->counters[c] += metrics->counters[c] *
                            (is_percentage(c) ? metrics->counters[IL_COUNTER_NANOSECONDS] : 1);
    for (size_t i = 0; i < IL_MAX_LAUNCH_BUFFERS; i++)
        il_add_buffer(sum, metrics->buffers[i]);
    sum->buffer_bytes = il_max(sum->buffer_bytes, metrics->buffer_bytes);
    il_copy_wasteful_lines(sum, metrics);
}

static void take_mean(il_kernel_profile *kernel) {
    const double nanoseconds = IL_COUNT(kernel, NANOSECONDS);
    for (il_counter c = 0; c < IL_COUNTER_IDS; c++)
        kernel->metrics.counters[c] /= is_percentage(c) ? nanoseconds : (double)kernel->samples;
}

static void join_launches(const il_trace *trace, const il_launch_groups *groups,
                          il_kernel_profile *profiles, group_info *infos) {
    for (size_t i = 0; i < trace->ops.count; i++) {
        const il_gpu_op *op = &trace->ops.items[i];
        const il_id group = groups->of_op[i];
        if (group >= groups->all.count)
            continue;
        il_kernel_profile *kernel = &profiles[group];
        if (kernel->launches == 0)
            *kernel = (il_kernel_profile){.name = il_name(trace, op->name),
                                          .shape = il_shape_at(trace, op->shape),
                                          .metrics = il_empty_launch_metrics()};
        kernel->launches++;
        kernel->seconds += op->end - op->start;
        group_info *info = &infos[groups->all.items[group].kernel_group];
        info->launches++;
        info->seems_resident |= il_seems_resident(trace, op);
    }
}

static bool has_buffers_of(il_launch_metrics all, const il_launch_metrics *some) {
    for (size_t i = 0; i < IL_MAX_LAUNCH_BUFFERS && some->buffers[i] != 0; i++) {
        if (il_add_buffer(&all, some->buffers[i]))
            return false;
    }
    return true;
}

/* The order is ignored, because a kernel may swap its input and its output. */
static bool have_same_buffers(const il_launch_metrics *one, const il_launch_metrics *other) {
    return has_buffers_of(*one, other) && has_buffers_of(*other, one);
}

static void join_samples(const il_trace *trace, const il_launch_groups *groups,
                         il_kernel_profile *profiles, group_info *infos) {
    for (size_t i = 0; i < trace->samples.count; i++) {
        const il_launch_metrics *metrics = &trace->samples.items[i].metrics;
        const il_id group = groups->of_sample[i];
        if (group >= groups->all.count)
            continue;
        group_info *info = &infos[groups->all.items[group].kernel_group];
        if (metrics->has_host_memory) {
            info->has_host_memory = true;
            continue;
        }
        info->has_changing_buffers |= info->metrics && !have_same_buffers(info->metrics, metrics);
        info->metrics = metrics;
        /* The grids of a group can differ, and the counters describe a sampled one. */
        profiles[group].shape = il_shape_at(trace, trace->samples.items[i].shape);
        add_sample(&profiles[group], metrics);
    }
}

static void finish_profile(il_kernel_profile *kernel, const group_info *info,
                           const il_trace_gpu_info *gpu) {
    if (kernel->samples > 0)
        take_mean(kernel);
    kernel->is_split = kernel->launches < info->launches;
    kernel->lacks_similar_sample = kernel->samples == 0 && info->metrics;
    kernel->has_changing_buffers = info->has_changing_buffers;
    kernel->is_vendor =
        il_is_vendor_kernel(kernel->name, info->metrics ? info->metrics->launcher : "");
    kernel->is_from_batch = il_is_batch_kernel(kernel->name);
    kernel->waits_on_others = info->has_host_memory || il_waits_on_others(kernel->name);
    kernel->seems_resident = info->seems_resident;
    if (kernel->shape)
        kernel->occupancy = il_occupancy_of(gpu, kernel->shape);
    kernel->load = il_kernel_load_of(kernel);
    kernel->roofline = il_roofline_of(kernel);
}

static int compare_profiles(const void *one, const void *other, void *all) {
    const il_id a = *(const il_id *)one;
    const il_id b = *(const il_id *)other;
    const il_kernel_profile *profiles = all;
    const int order = IL_ORDER(profiles[b].seconds, profiles[a].seconds);
    return order ? order : IL_ORDER(a, b);
}

/* Returns the profiles that have launches, longest first. Takes ownership of groups->of_op. */
static il_kernels rank(const il_trace *trace, il_launch_groups *groups,
                       il_kernel_profile *profiles) {
    const size_t count = groups->all.count;
    il_kernels kernels = {.of_op = groups->of_op};
    groups->of_op = NULL;
    il_id *order = IL_NEW(il_id, count);
    il_id *ranks = IL_NEW(il_id, count);
    for (il_id id = 0; id < count; id++)
        order[id] = id;
    qsort_r(order, count, sizeof *order, compare_profiles, profiles);
    for (size_t i = 0; i < count; i++) {
        const il_kernel_profile *kernel = &profiles[order[i]];
        if (kernel->launches == 0)
            continue;
        ranks[order[i]] = (il_id)kernels.all.count;
        IL_PUSH(kernels.all, *kernel);
        kernels.seconds += kernel->seconds;
        kernels.counted += kernel->samples > 0;
    }
    for (size_t op = 0; op < trace->ops.count; op++) {
        if (kernels.of_op[op] < count)
            kernels.of_op[op] = ranks[kernels.of_op[op]];
    }
    free(order);
    free(ranks);
    return kernels;
}

il_kernels il_kernels_of(const il_trace *trace) {
    il_launch_groups groups = il_launch_groups_of(trace);
    il_kernel_profile *profiles = IL_NEW(il_kernel_profile, groups.all.count);
    group_info *infos = IL_NEW(group_info, groups.kernel_groups);
    join_launches(trace, &groups, profiles, infos);
    join_samples(trace, &groups, profiles, infos);
    for (size_t i = 0; i < groups.all.count; i++) {
        if (profiles[i].launches > 0)
            finish_profile(&profiles[i], &infos[groups.all.items[i].kernel_group], &trace->gpu);
    }
    const il_kernels kernels = rank(trace, &groups, profiles);
    free(infos);
    free(profiles);
    il_launch_groups_free(&groups);
    return kernels;
}

void il_kernels_free(il_kernels *kernels) {
    free(kernels->all.items);
    free(kernels->of_op);
    *kernels = (il_kernels){0};
}

bool il_is_short_kernel(const il_kernel_profile *kernel) {
    return kernel->seconds < LEAST_KERNEL_SECONDS * (double)kernel->launches;
}

bool il_has_counters(const il_kernel_profile *kernel, uint64_t needs) {
    for (il_counter counter = 0; (int)counter < IL_COMMON_COUNTERS; counter++) {
        if (needs >> counter & 1 && isnan(kernel->metrics.counters[counter]))
            return false;
    }
    return true;
}

double il_tensor_busy(const il_kernel_profile *kernel) {
    const double newer = IL_COUNT(kernel, TENSOR_BUSY_V2);
    return isnan(newer) ? IL_COUNT(kernel, TENSOR_BUSY) : newer;
}

double il_footprint_bytes(const il_kernel_profile *kernel) {
    const double bytes = (double)kernel->metrics.buffer_bytes;
    return bytes > 0 && IL_COUNT(kernel, DRAM_BYTES) <= MAX_TRAFFIC_RATIO * bytes ? bytes
                                                                                  : INFINITY;
}
