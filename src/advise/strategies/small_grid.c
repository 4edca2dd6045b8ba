/* Finds grids that do not fill the GPU, or whose last wave does not. The remedy spreads their work
 * over many waves. */
#include <math.h>

#include "advise/kernels/remedy.h"

/* A grid is too small if it fills at most this fraction of its waves. The bar is stricter without
 * counters, because nothing then shows that the kernel needs more warps. */
static const double MOST_FILLED = 0.8;
static const double MOST_FILLED_IN_A_GUESS = 0.55;

/* A large grid keeps this fraction of the SMs active, as blocks start and end. */
static const double ACHIEVED_ACTIVE_SMS = 0.97;

/* A warp with fewer instructions than this has too little work to split. */
static const double LEAST_WARP_INSTRUCTIONS = 50;

/* The new warps repeat the set-up of the old ones, read halos and combine their partial results.
 * That adds this fraction to the work. A large grid also takes this long to fill the GPU and to
 * drain from it. Both are typical values, and some kernels pay several times as much. */
static const double SPLITTING_WORK = 0.1;
static const double RAMP_SECONDS = 3e-6;

/* Returns the number of warps among which one warp's work can be split. */
static double divisibility_of(const il_kernel_profile *k) {
    const double warps = il_blocks_of(k->shape) * (double)il_div_up(k->occupancy.threads, IL_WARP);
    const double instructions = IL_COUNT(k, INSTRUCTIONS);
    return instructions > 0 ? il_fmax(instructions / warps / LEAST_WARP_INSTRUCTIONS, 1) : INFINITY;
}

static void describe(const il_kernel_profile *k, il_phrase *found) {
    const il_occupancy *o = &k->occupancy;
    const size_t capacity = o->blocks * o->processors;
    const size_t blocks = (size_t)il_blocks_of(k->shape);
    IL_APPEND(found->text, "has %zu block%s, where %zu multiprocessors hold %zu at once", blocks,
              il_plural(blocks), o->processors, capacity);
    if (o->waves > 1)
        IL_APPEND(found->text, ", so its last wave is only %.0f%% full",
                  100 * (o->waves - floor(o->waves)));
}

/* `added` is the fraction of the running warps that the split has added. */
static void pay_for_splitting(il_kernel_load *load, double added) {
    const double factor = 1 + SPLITTING_WORK * added;
    for (il_gpu_unit unit = 0; unit < IL_UNITS; unit++)
        load->demands[unit] *= factor;
    for (il_stall stall = 0; stall < IL_STALLS; stall++)
        load->stalls[stall] *= factor;
    load->serial_seconds += RAMP_SECONDS * added;
}

static bool spread_out(const il_kernel_profile *k, il_kernel_load *load, il_phrase *found) {
    const il_occupancy *o = &k->occupancy;
    if (o->blocks == 0 || il_has_thin_blocks(o) || (k->samples == 0 && il_is_one_warp(k->shape)) ||
        o->waves / ceil(o->waves) > (il_knows_limits(k) ? MOST_FILLED : MOST_FILLED_IN_A_GUESS))
        return false;
    const double before = load->active_sms * load->warps;
    const double most = divisibility_of(k) * before;
    const double active_sms = il_fmin(ACHIEVED_ACTIVE_SMS, most);
    il_raise_parallelism(load, active_sms,
                         il_fmin(IL_ACHIEVED_OCCUPANCY * (double)o->warps, most / active_sms));
    pay_for_splitting(load, 1 - before / (load->active_sms * load->warps));
    describe(k, found);
    return true;
}

const il_strategy il_small_grid_strategy = {
    .id = "small_grid",
    .level = IL_KERNEL_ACCELERATION,
    .title = "The grid leaves multiprocessors idle",
    .assumption = "The work of a thread or a block can be split among several. A sum that is split "
                  "is rounded differently.",
    .fills_gpu = true,
    .remedy = spread_out,
    .apply = il_apply_remedy};
