/* Finds kernels that read the same bytes of global memory many times. The remedy reads them from a
 * tile in shared memory. */
#include "advise/kernels/remedy.h"

static const double LEAST_REUSE = 4;

/* Each byte of a tile is used at most this many times, which is the tile's side. */
static const double TILE_REUSE = 32;

/* Shared memory is the same hardware as L1. A tile only saves tag lookups and 64-bit addresses, and
 * lets neighbouring reads merge. On an H100 that leaves about this fraction of a read's cost. */
static const double TILE_COST = 0.7;
static const double SAVED_INSTRUCTIONS = 1.5;

/* A tile leaves this fraction of the read latency, since most reads would have hit in L1 anyway. */
static const double TILE_LATENCY = 0.5;

/* A ratio of bytes above this cannot come from partial tiles or from the counters' noise. */
static const double CLEARLY_MORE = 1.25;

/* A kernel cannot read more distinct bytes than it fetched from L2, or than its buffers hold. */
static double distinct_bytes(const il_kernel_profile *k) {
    return il_fmin(il_footprint_bytes(k), IL_COUNT(k, L2_READ_BYTES));
}

/* Returns the bytes that the tiled kernel would fetch from L2. */
static double fetched_with_tiles(const il_kernel_profile *k) {
    return il_fmax(distinct_bytes(k), IL_COUNT(k, LOADED_BYTES) / TILE_REUSE) +
           il_local_read_bytes(k);
}

static bool has_scattered_reads(const il_kernel_profile *k) {
    return IL_COUNT(k, L2_READ_BYTES) - il_local_read_bytes(k) >
           CLEARLY_MORE * IL_COUNT(k, LOADED_BYTES);
}

static double surplus_sectors(double requests, double sectors, double bytes) {
    return il_fmax(sectors - il_fmax(requests * IL_WAVEFRONT_BYTES, bytes) / IL_SECTOR_BYTES, 0);
}

/* A tile is filled by coalesced reads and can be read in any order, so it also removes the passes
 * over L1 that strided reads take. Returns how many those are. */
static double strided_read_wavefronts(const il_kernel_profile *k) {
    const double of_loads =
        surplus_sectors(IL_COUNT(k, LOADS), IL_KNOWN(k, LOADED_SECTORS), IL_COUNT(k, LOADED_BYTES));
    const double of_stores = surplus_sectors(IL_KNOWN(k, STORES), IL_KNOWN(k, STORED_SECTORS),
                                             IL_KNOWN(k, STORED_BYTES));
    const double needed =
        il_fmax(IL_COUNT(k, LOADS) + IL_KNOWN(k, STORES),
                (IL_COUNT(k, LOADED_BYTES) + IL_KNOWN(k, STORED_BYTES)) / IL_WAVEFRONT_BYTES);
    if (of_loads == 0 || has_scattered_reads(k))
        return 0;
    return il_fmax(il_global_wavefronts(k) - needed, 0) * of_loads / (of_loads + of_stores);
}

static const char *doubt_about(const il_kernel_profile *k) {
    if (IL_COUNT(k, L2_READ_BYTES) < CLEARLY_MORE * fetched_with_tiles(k) &&
        CLEARLY_MORE * strided_read_wavefronts(k) < IL_COUNT(k, LOADS))
        return "gains more from cheaper reads than filling a tile costs it. That is doubtful, "
               "since L1 already serves its repeated reads";
    if (has_scattered_reads(k))
        return "reads within a tile. That is doubtful, since its reads are scattered, as those of "
               "a search or a gather are";
    return NULL;
}

static bool tile(const il_kernel_profile *k, il_kernel_load *load, il_phrase *found) {
    const double loaded = IL_COUNT(k, LOADED_BYTES);
    const double footprint = il_footprint_bytes(k);
    const double distinct = distinct_bytes(k);
    if (!(distinct > 0 && loaded >= LEAST_REUSE * distinct))
        return false;

    const double loads = IL_COUNT(k, LOADS);
    const double before = load->instructions;
    il_remove_instructions(load, il_fmin(SAVED_INSTRUCTIONS * loads, (1 - TILE_COST) * before),
                           (1 - TILE_COST) * loads);
    if (before > 0)
        load->demands[IL_UNIT_ARITHMETIC] *= load->instructions / before;
    /* An earlier remedy may have removed the strided reads already. */
    const double unstrided = IL_COUNT(k, L1_WAVEFRONTS) - strided_read_wavefronts(k);
    if (load->wavefronts > unstrided) {
        il_shorten_load_queues(load, k, unstrided / load->wavefronts);
        il_lower_wavefronts(load, unstrided);
    }
    const double global =
        il_fmin((il_global_wavefronts(k) - strided_read_wavefronts(k)) / unstrided, 1);
    il_lower_wavefronts(load, load->wavefronts * (1 - global * (1 - TILE_COST)));
    il_lower_traffic(load, k, fetched_with_tiles(k),
                     il_fmax(footprint, load->l2_written_bytes / TILE_REUSE));
    load->stalls[IL_STALL_GLOBAL] *= TILE_LATENCY;
    IL_APPEND(found->text, "reads each byte of global memory at least %.0f times on average",
              loaded / distinct);
    return true;
}

const il_strategy il_no_reuse_strategy = {
    .id = "no_reuse",
    .level = IL_MEMORY_ACCESS,
    .effort = IL_EFFORT_STRUCTURE,
    .title = "The same global memory is read again and again",
    .assumption = "The threads of a block read the same data, at places that are known beforehand.",
    .needs = IL_NEEDS(LOADS) | IL_NEEDS(LOADED_BYTES) | IL_NEEDS(L2_READ_BYTES) |
             IL_NEEDS(L1_WAVEFRONTS),
    .remedy = tile,
    .doubt = doubt_about,
    .lines = il_uncoalesced_lines,
    .apply = il_apply_remedy};
