#include "scan/recurrence/cuda/launcher.h"

#include "core/status.h"
#include "scan/cuda/launcher.h"
#include "scan/recurrence/cuda/params.h"

/* The kernels are in a module for each type of state, which is compiled and loaded separately. */
extern const il_gpu_module il_recurrence_f32_module, il_recurrence_f64_module,
    il_recurrence_c64_module, il_recurrence_c128_module;

#define KERNEL(module, name, threads) {&(module), "il_recurrence_" #name, threads}
#define LAYOUTS(module, name, along, across)                                                       \
    {KERNEL(module, name##_along, along), KERNEL(module, name##_across, across)}
#define PASSES(module, name, ...)                                                                  \
    {LAYOUTS(module, forward_##name, __VA_ARGS__), LAYOUTS(module, backward_##name, __VA_ARGS__)}
#define KERNELS(module, name, factor, value, threads)                                              \
    [IL_##value][IL_##factor != IL_##value] = PASSES(module, name, threads, threads),
#define TUNED(name, type)                                                                          \
    [IL_##type] = PASSES(il_recurrence_f32_module, tuned_##name, IL_TUNED_THREADS(false),          \
                         IL_TUNED_THREADS(true)),
#define IN_F32(...) KERNELS(il_recurrence_f32_module, __VA_ARGS__)
#define IN_F64(...) KERNELS(il_recurrence_f64_module, __VA_ARGS__)
#define IN_C64(...) KERNELS(il_recurrence_c64_module, __VA_ARGS__)
#define IN_C128(...) KERNELS(il_recurrence_c128_module, __VA_ARGS__)

/* Returns the kernels along lines and across them. */
static const il_gpu_kernel *kernels_for(const il_scan_problem *problem, bool is_tuned) {
    /* The indices are the values' type, whether the factors are wider, and the pass. */
    static const il_gpu_kernel kernels[IL_TYPE_COUNT][2][2][2] = {IL_F32_RECURRENCES(
        IN_F32) IL_F64_RECURRENCES(IN_F64) IL_C64_RECURRENCES(IN_C64) IL_C128_RECURRENCES(IN_C128)};
    static const il_gpu_kernel tuned[IL_TYPE_COUNT][2][2] = {IL_TUNED_RECURRENCES(TUNED)};
    const il_recurrence_problem *r = &problem->recurrence;
    if (is_tuned)
        return tuned[problem->request.type][r->is_backward];
    return kernels[problem->request.type][r->factor_type != problem->request.type][r->is_backward];
}

il_status il_launch_recurrence(il_scan_launcher *launcher, const il_scan_problem *problem,
                               void *stream) {
    const il_sm_limits *chip = &launcher->device->chip;
    il_recurrence_params params;
    params.length = problem->length;
    il_walk_init(&params.walk, problem);
    const il_tile_choice choice =
        il_choose_tiles(problem, &params.walk, kernels_for(problem, false)->threads,
                        (size_t)launcher->device->info.processors, il_max_block_shared_bytes(chip));
    const size_t blocks = il_plan_tiles(&params.plan, problem, &params.walk, choice);
    IL_TRY(il_check_tiles(&problem->request, blocks));
    IL_TRY(il_scan_scratch_acquire(&launcher->scratch, stream, blocks * params.plan.slot_words));
    params.common = il_scan_make_params(launcher, &problem->request);
    return il_scan_launcher_start(launcher,
                                  &kernels_for(problem, choice.is_tuned)[choice.is_across], blocks,
                                  params.plan.shared_bytes, &params, stream);
}
