/* Finds warps that touch more sectors than their bytes would fill. The remedy coalesces the
 * accesses. */
#include "advise/kernels/remedy.h"

/* The threshold is well above 1, because a misaligned row already touches a quarter more
 * sectors. */
static const double LEAST_EXCESS = 1.6;

/* A request for at most one cache line's sectors is cheap, however little of them it uses. */
static const double LINE_SECTORS = 4;

/* A request needs at least one sector, even if all its threads read the same word. */
static double needed_bytes(double requests, double sectors, double bytes) {
    return sectors <= LINE_SECTORS * requests
               ? sectors * IL_SECTOR_BYTES
               : il_fclamp(bytes, requests * IL_SECTOR_BYTES, sectors * IL_SECTOR_BYTES);
}

static bool coalesce(const il_kernel_profile *k, il_kernel_load *load, il_phrase *found) {
    const double read =
        needed_bytes(IL_COUNT(k, LOADS), IL_COUNT(k, LOADED_SECTORS), IL_COUNT(k, LOADED_BYTES));
    const double written =
        needed_bytes(IL_COUNT(k, STORES), IL_COUNT(k, STORED_SECTORS), IL_COUNT(k, STORED_BYTES));
    const double wasted_read = IL_COUNT(k, LOADED_SECTORS) * IL_SECTOR_BYTES - read;
    const double wasted_written = IL_COUNT(k, STORED_SECTORS) * IL_SECTOR_BYTES - written;
    const double excess = 1 + (wasted_read + wasted_written) / (read + written);
    if (!(excess >= LEAST_EXCESS) || read + written <= 0)
        return false;

    const double requests = IL_COUNT(k, LOADS) + IL_COUNT(k, STORES);
    const double needed = il_fmax(requests, (read + written) / IL_WAVEFRONT_BYTES);
    const double global = il_global_wavefronts(k);
    il_lower_wavefronts(load, load->wavefronts - il_fmax(global - needed, 0));
    /* Reads that hit in L1 never reached L2. */
    const double local_read = il_local_read_bytes(k);
    il_lower_traffic(load, k, read + local_read, load->l2_written_bytes - wasted_written);
    load->demands[IL_UNIT_L2] = load->coalesced_l2_seconds;
    il_shorten_load_queues(load, k, 1 / excess);

    IL_APPEND(found->text, "touches %.1f times the sectors that its %s need", excess,
              wasted_read > 4 * wasted_written   ? "loads"
              : wasted_written > 4 * wasted_read ? "stores"
                                                 : "loads and stores");
    return true;
}

const il_strategy il_uncoalesced_strategy = {
    .id = "uncoalesced",
    .level = IL_MEMORY_ACCESS,
    .effort = IL_EFFORT_LOOP,
    .title = "Global memory is accessed uncoalesced",
    .assumption = "The order of the accesses, or of the data, can be changed. Where the indices "
                  "are data, as in a gather or a search, there may be no cheap cure.",
    .needs = IL_NEEDS(LOADS) | IL_NEEDS(STORES) | IL_NEEDS(LOADED_BYTES) | IL_NEEDS(STORED_BYTES) |
             IL_NEEDS(LOADED_SECTORS) | IL_NEEDS(STORED_SECTORS) | IL_NEEDS(L1_WAVEFRONTS) |
             IL_NEEDS(L2_READ_BYTES) | IL_NEEDS(L2_WRITTEN_BYTES),
    .remedy = coalesce,
    .lines = il_uncoalesced_lines,
    .apply = il_apply_remedy};
