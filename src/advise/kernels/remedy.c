#include "advise/kernels/remedy.h"

#include <math.h>

/* A smaller gain is within the model's error. */
static const double LEAST_SPEEDUP = 1.15;

static const double EMPTY_KERNEL_SECONDS = 2e-6;

/* This caps the predicted speedup of a kernel whose next bottleneck is unknown. */
static const double MOST_GUESSED_SPEEDUP = 4;

enum { NAMED_KERNELS = 4 };

typedef struct change {
    double speedup; /* It is 0 if the kernel is unchanged. */
    double saved;
} change;

double il_local_wavefronts(const il_kernel_profile *k) {
    const double sectors = IL_KNOWN(k, LOCAL_LOADED_SECTORS) + IL_KNOWN(k, LOCAL_STORED_SECTORS);
    return sectors * IL_SECTOR_BYTES / IL_WAVEFRONT_BYTES;
}

double il_global_wavefronts(const il_kernel_profile *k) {
    return il_fmax(
        IL_KNOWN(k, L1_WAVEFRONTS) - IL_KNOWN(k, SHARED_WAVEFRONTS) - il_local_wavefronts(k), 0);
}

double il_local_read_bytes(const il_kernel_profile *k) {
    return IL_KNOWN(k, LOCAL_MISSED_SECTORS) * IL_SECTOR_BYTES;
}

void il_shorten_task(il_graph_edit *edit, il_host_step *step, il_gpu_task *task, double factor) {
    const double fixed = il_fmin(task->duration, EMPTY_KERNEL_SECONDS);
    task->duration = fixed + (task->duration - fixed) * factor;
    task->marks |= edit->mark;
    step->marks |= edit->mark;
    edit->marked++;
}

static bool is_eligible(const il_kernel_profile *kernel, const il_strategy *strategy) {
    return !kernel->is_vendor && !kernel->waits_on_others &&
           (!kernel->roofline.is_at_roof || strategy->raises_roof) &&
           !kernel->lacks_similar_sample && !(kernel->is_from_batch && strategy->fills_gpu) &&
           !il_is_short_kernel(kernel) && il_has_counters(kernel, strategy->needs);
}

/* If the next bottleneck is unknown, the guess is the geometric mean of no gain and the full
 * gain. */
static double speedup_from(const il_kernel_profile *kernel, const il_kernel_load *before,
                           const il_kernel_load *after) {
    const double speedup = il_kernel_load_seconds(before) / il_kernel_load_seconds(after);
    if (!il_knows_limits(kernel))
        return il_fmin(sqrt(speedup), MOST_GUESSED_SPEEDUP);
    return il_fmin(speedup, il_kernel_load_seconds(before) / EMPTY_KERNEL_SECONDS);
}

/* A remedy that fills the GPU skips launches that ran beside other kernels, since together they
 * filled it already. */
static void shorten_tasks(il_graph_edit *edit, change *changes) {
    il_task_graph *graph = edit->graph;
    IL_EACH(il_host_step, step, graph->steps) {
        IL_EACH_TASK(task, graph, step) {
            const il_id kernel = edit->kernels->of_op[task->op];
            if (kernel >= edit->kernels->all.count || changes[kernel].speedup == 0 ||
                step->call == IL_NONE || step->dropped ||
                (edit->strategy->fills_gpu && task->shared_its_engine))
                continue;
            const double before = task->duration;
            il_shorten_task(edit, step, task, 1 / changes[kernel].speedup);
            if (edit->strategy->fills_gpu && task->duration > 0)
                task->share = (float)il_fmin(task->share * before / task->duration, 1);
            changes[kernel].saved += before - task->duration;
        }
    }
}

/* A kernel that the profiler could replay alone does not wait for other work. For a kernel without
 * counters, that is unknown. */
static const char *doubt_about(const il_kernel_profile *kernel, const il_strategy *strategy) {
    if (kernel->seems_resident)
        return "does not wait for the copies or kernels that came and went while it ran";
    if (kernel->samples == 0)
        return "spends its time working, and not waiting for the CPU or another kernel";
    return strategy->doubt ? strategy->doubt(kernel) : NULL;
}

bool il_is_guess(const il_kernel_profile *kernel, const il_strategy *strategy) {
    return !il_knows_limits(kernel) || doubt_about(kernel, strategy);
}

static void describe_change(il_graph_edit *edit, const il_kernel_profile *kernel, double speedup) {
    il_kernel_load load = kernel->load;
    il_phrase found = {""};
    edit->strategy->remedy(kernel, &load, &found);
    const double each = kernel->seconds / (double)kernel->launches;
    edit->is_guess = il_is_guess(kernel, edit->strategy);
    IL_APPEND(edit->evidence, "%s %s. A launch %s take %s instead of %s", il_label_of(kernel).text,
              found.text, edit->is_guess ? "might" : "would", il_seconds_text(each / speedup).text,
              il_seconds_text(each).text);
    if (il_knows_limits(kernel))
        IL_APPEND(edit->evidence, ", limited then by %s.",
                  il_bottlenecks[il_bottleneck_of(&load)].text);
    else
        IL_APPEND(edit->evidence, ": a guess, since no counters show its next limit.");
    const char *lines = edit->strategy->lines ? edit->strategy->lines(kernel) : "";
    if (*lines)
        IL_APPEND(edit->evidence, " The waste is greatest at %s.", lines);
}

static void add_doubt(il_graph_edit *edit, const il_kernel_profile *kernel) {
    const char *doubt = doubt_about(kernel, edit->strategy);
    if (doubt && !*edit->doubt)
        IL_APPEND(edit->doubt, " Also, %s %s.", il_label_of(kernel).text, doubt);
}

static void name_others(il_graph_edit *edit, const change *changes, size_t count,
                        size_t described) {
    il_intern_table labels = {0};
    const il_phrase first = il_label_of(&edit->kernels->all.items[described]);
    il_intern(&labels, first.text, strlen(first.text));
    for (size_t i = 0; i < count; i++) {
        if (changes[i].saved <= 0)
            continue;
        const il_phrase label = il_label_of(&edit->kernels->all.items[i]);
        if (il_intern_insert(&labels, label.text, strlen(label.text)) &&
            labels.keys.count <= NAMED_KERNELS)
            IL_APPEND(edit->evidence, "%s %s",
                      labels.keys.count == 2 ? " The same fault is in" : ",", label.text);
    }
    if (labels.keys.count > NAMED_KERNELS)
        IL_APPEND(edit->evidence, " and %zu more", labels.keys.count - NAMED_KERNELS);
    if (labels.keys.count > 1)
        IL_APPEND(edit->evidence, ".");
    il_intern_table_free(&labels);
}

static void explain(il_graph_edit *edit, const change *changes, size_t count) {
    const il_kernel_profile *kernels = edit->kernels->all.items;
    size_t most = 0;
    for (size_t i = 0; i < count; i++) {
        most = changes[i].saved > changes[most].saved ? i : most;
        if (edit->speedups && changes[i].saved > 0)
            edit->speedups[i] = changes[i].speedup;
    }
    if (changes[most].saved <= 0)
        return;
    describe_change(edit, &kernels[most], changes[most].speedup);
    name_others(edit, changes, count, most);
    add_doubt(edit, &kernels[most]);
    for (size_t i = 0; i < count; i++) {
        if (changes[i].saved > 0)
            add_doubt(edit, &kernels[i]);
    }
}

/* Applies the remedy to the load and returns its speedup. Returns 0, and leaves the load as it is,
 * if the remedy does not apply or gains too little. */
static double try_remedy(const il_kernel_profile *kernel, const il_strategy *strategy,
                         il_kernel_load *load) {
    il_kernel_load after = *load;
    if (!is_eligible(kernel, strategy) || !strategy->remedy(kernel, &after, &(il_phrase){""}))
        return 0;
    const double speedup = speedup_from(kernel, load, &after);
    if (!(speedup >= LEAST_SPEEDUP))
        return 0;
    *load = after;
    return speedup;
}

bool il_has_fault_on_lines(const il_kernel_profile *kernel) {
    il_kernel_load load = kernel->load;
    return try_remedy(kernel, &il_uncoalesced_strategy, &load) > 0 ||
           try_remedy(kernel, &il_bank_conflicts_strategy, &load) > 0;
}

const char *il_uncoalesced_lines(const il_kernel_profile *kernel) {
    return kernel->metrics.wasteful_lines[IL_WASTE_SECTORS].text;
}

void il_apply_remedy(il_graph_edit *edit) {
    const size_t count = edit->kernels->all.count;
    change *changes = IL_NEW(change, count);
    bool any = false;
    for (size_t i = 0; i < count; i++) {
        changes[i].speedup =
            try_remedy(&edit->kernels->all.items[i], edit->strategy, &edit->loads[i]);
        any |= changes[i].speedup > 0;
    }
    if (any) {
        shorten_tasks(edit, changes);
        explain(edit, changes, count);
    }
    free(changes);
}
