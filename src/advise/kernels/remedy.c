#include "advise/kernels/remedy.h"

#include <math.h>

/* A smaller gain is within the model's error. */
static const double LEAST_SPEEDUP = 1.15;

static const double EMPTY_KERNEL_SECONDS = 2e-6;
static const double LEAST_KERNEL_SECONDS = 10e-6;

/* Of a gain whose next limit is unknown. */
static const double MOST_GUESSED_SPEEDUP = 4;

typedef struct change {
    double speedup; /* 0 if there is none */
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

void il_shorten_task(il_edit *edit, il_host_step *step, il_gpu_task *task, double factor) {
    const double fixed = il_fmin(task->duration, EMPTY_KERNEL_SECONDS);
    task->duration = fixed + (task->duration - fixed) * factor;
    task->marks |= edit->mark;
    step->marks |= edit->mark;
    edit->marked++;
}

static bool is_open_to(const il_kernel_profile *kernel, const il_strategy *strategy) {
    return !kernel->is_vendors && !kernel->waits_on_others && !kernel->roofline.is_at_roof &&
           !kernel->is_unlike_read && !(kernel->is_scheduled && strategy->fills_gpu) &&
           kernel->seconds >= LEAST_KERNEL_SECONDS * (double)kernel->launches &&
           il_has_counters(kernel, strategy->needs);
}

/* Where the next limit is unknown, it is taken to lie halfway, as ratios go. */
static double speedup_from(const il_kernel_profile *kernel, const il_load *before,
                           const il_load *after) {
    const double speedup = il_seconds_of(before) / il_seconds_of(after);
    if (!il_knows_limits(kernel))
        return il_fmin(sqrt(speedup), MOST_GUESSED_SPEEDUP);
    return il_fmin(speedup, il_seconds_of(before) / EMPTY_KERNEL_SECONDS);
}

/* Kernels that ran together have filled the GPU already. */
static void shorten_tasks(il_edit *edit, change *changes) {
    il_script *script = edit->script;
    IL_EACH(il_host_step, step, script->steps) {
        IL_EACH_TASK(task, script, step) {
            const il_id kernel = edit->kernels->of_op[task->op];
            if (kernel >= edit->kernels->all.count || changes[kernel].speedup == 0 ||
                step->call == IL_NONE || step->dropped ||
                (edit->strategy->fills_gpu && task->accompanied))
                continue;
            const double before = task->duration;
            il_shorten_task(edit, step, task, 1 / changes[kernel].speedup);
            if (edit->strategy->fills_gpu && task->duration > 0)
                task->share = (float)il_fmin(task->share * before / task->duration, 1);
            changes[kernel].saved += before - task->duration;
        }
    }
}

static void explain(il_edit *edit, const change *changes, size_t count) {
    size_t most = 0;
    size_t changed = 0;
    for (size_t i = 0; i < count; i++) {
        most = changes[i].saved > changes[most].saved ? i : most;
        changed += changes[i].saved > 0;
        if (edit->speedups && changes[i].saved > 0)
            edit->speedups[i] = changes[i].speedup;
    }
    if (changed == 0)
        return;
    const il_kernel_profile *kernel = &edit->kernels->all.items[most];
    il_load load = kernel->load;
    il_words found = {""};
    edit->strategy->remedy(kernel, &load, &found);
    const double each = kernel->seconds / (double)kernel->launches;
    edit->is_guess = !il_knows_limits(kernel);
    IL_APPEND(edit->evidence, "%s %s. It %s take %s instead of %s", il_label_of(kernel).text,
              found.text, edit->is_guess ? "might" : "would",
              il_seconds_text(each / changes[most].speedup).text, il_seconds_text(each).text);
    if (edit->is_guess)
        IL_APPEND(edit->evidence, ": a guess, since no counters show its next limit.");
    else
        IL_APPEND(edit->evidence, ", limited then by %s.",
                  il_bottlenecks[il_bottleneck_of(&load)].text);
    if (changed > 1)
        IL_APPEND(edit->evidence, " %zu more kernel%s the same fault.", changed - 1,
                  changed == 2 ? " has" : "s have");
}

void il_apply_remedy(il_edit *edit) {
    const size_t count = edit->kernels->all.count;
    change *changes = IL_NEW(change, count);
    bool any = false;
    for (size_t i = 0; i < count; i++) {
        const il_kernel_profile *kernel = &edit->kernels->all.items[i];
        il_load load = edit->loads[i];
        if (!is_open_to(kernel, edit->strategy) ||
            !edit->strategy->remedy(kernel, &load, &(il_words){""}))
            continue;
        const double speedup = speedup_from(kernel, &edit->loads[i], &load);
        if (speedup >= LEAST_SPEEDUP) {
            edit->loads[i] = load;
            changes[i].speedup = speedup;
            any = true;
        }
    }
    if (any) {
        shorten_tasks(edit, changes);
        explain(edit, changes, count);
    }
    free(changes);
}
