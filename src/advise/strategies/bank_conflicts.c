/* Finds shared-memory loads and stores that take several wavefronts. After the remedy each takes
 * one. Atomics are left alone, since it is their data that makes them collide. */
#include "advise/kernels/remedy.h"

/* Conflicts must cause this fraction of the shared-memory wavefronts, because the counters also
 * count a few that other traffic causes. */
static const double LEAST_SHARE = 0.25;

static bool spread_over_banks(const il_kernel_profile *k, il_kernel_load *load, il_phrase *found) {
    const double conflicts = IL_COUNT(k, LOAD_CONFLICTS) + IL_COUNT(k, STORE_CONFLICTS);
    const double share = conflicts / IL_COUNT(k, SHARED_WAVEFRONTS);
    if (!(share >= LEAST_SHARE && share < 1))
        return false;
    il_lower_wavefronts(load, load->wavefronts - conflicts);
    load->stalls[IL_STALL_SHARED] *= 1 - share;
    IL_APPEND(found->text,
              "takes %.1f times the passes over shared memory that it needs, mostly in %s",
              1 / (1 - share), IL_COUNT(k, LOAD_CONFLICTS) > conflicts / 2 ? "loads" : "stores");
    return true;
}

static const char *lines_in(const il_kernel_profile *k) {
    return k->metrics.wasteful_lines[IL_WASTE_WAVEFRONTS].text;
}

const il_strategy il_bank_conflicts_strategy = {
    .id = "bank_conflicts",
    .level = IL_MEMORY_ACCESS,
    .title = "Shared memory has bank conflicts",
    .assumption = "The conflicts come from the layout, and not from indices that are data.",
    .needs = IL_NEEDS(LOAD_CONFLICTS) | IL_NEEDS(STORE_CONFLICTS) | IL_NEEDS(SHARED_WAVEFRONTS) |
             IL_NEEDS(L1_WAVEFRONTS),
    .remedy = spread_over_banks,
    .lines = lines_in,
    .apply = il_apply_remedy};
