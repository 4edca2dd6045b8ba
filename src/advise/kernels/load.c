#include <math.h>

#include "advise/kernels/kernel.h"

/* A kernel that is bound by one unit alone reaches this fraction of the unit's peak on an H100. */
static const double ACHIEVABLE[IL_UNITS] = {
    [IL_UNIT_ISSUE] = 0.97,       [IL_UNIT_ARITHMETIC] = 0.97, [IL_UNIT_LOAD_STORE] = 0.95,
    [IL_UNIT_L1] = 0.95,          [IL_UNIT_L2] = 0.9,          [IL_UNIT_DRAM] = 0.9,
    [IL_UNIT_BLOCK_STARTS] = 0.95};
static const double ACHIEVABLE_L2_SECTORS = 0.5;

/* The GPU starts at most about one block per cycle. */
static const double BLOCK_START_CYCLES = 1;

const il_report_term il_bottlenecks[] = {{"issue", "instruction issue"},
                                         {"arithmetic", "arithmetic"},
                                         {"load_store", "loads and stores"},
                                         {"l1", "L1 and shared memory"},
                                         {"l2", "the L2 cache"},
                                         {"dram", "memory bandwidth"},
                                         {"block_starts", "starting blocks"},
                                         {"latency", "latency"}};

/* Units overlap, but not perfectly: two equal demands take 1.19 times as long as one. */
static double combine(double a, double b) {
    return sqrt(sqrt(a * a * a * a + b * b * b * b));
}

static double ratio(double part, double whole) {
    return whole > 0 && part >= 0 ? il_fmin(part / whole, 1) : 1;
}

static double demand_on(const il_kernel_load *load, il_gpu_unit unit) {
    return load->demands[unit] / (unit < IL_UNIT_L2 ? load->active_sms : 1);
}

/* The units come in pairs that are stages of the same work, so within a pair they overlap fully. */
static double busy_seconds(const il_kernel_load *load) {
    double seconds = demand_on(load, IL_UNIT_BLOCK_STARTS);
    for (il_gpu_unit unit = 0; unit < IL_UNIT_BLOCK_STARTS; unit += 2)
        seconds = combine(seconds, il_fmax(demand_on(load, unit), demand_on(load, unit + 1)));
    return seconds;
}

static double stall_seconds(const il_kernel_load *load) {
    return load->stalls[IL_STALL_GLOBAL] + load->stalls[IL_STALL_SHARED] +
           load->stalls[IL_STALL_OTHER];
}

double il_kernel_load_seconds(const il_kernel_load *load) {
    return combine(busy_seconds(load), stall_seconds(load)) + load->serial_seconds;
}

/* The two kernels also share each SM's warp slots, so their stall times add up. */
double il_seconds_together(const il_kernel_load *one, double ones, const il_kernel_load *other,
                           double others) {
    il_kernel_load both = {.active_sms = il_fmax(one->active_sms, other->active_sms)};
    for (il_gpu_unit unit = 0; unit < IL_UNITS; unit++)
        both.demands[unit] = ones * one->demands[unit] + others * other->demands[unit];
    both.stalls[IL_STALL_OTHER] = ones * stall_seconds(one) + others * stall_seconds(other);
    both.serial_seconds = il_fmax(ones * one->serial_seconds, others * other->serial_seconds);
    return il_kernel_load_seconds(&both);
}

il_gpu_unit il_bottleneck_of(const il_kernel_load *load) {
    il_gpu_unit most = 0;
    for (il_gpu_unit unit = 0; unit < IL_UNITS; unit++)
        most = demand_on(load, unit) > demand_on(load, most) ? unit : most;
    return stall_seconds(load) > demand_on(load, most) ? IL_UNITS : most;
}

/* ---- From counters ---- */

bool il_knows_limits(const il_kernel_profile *kernel) {
    return il_has_counters(kernel, IL_NEEDS_FOR_LIMITS);
}

static void find_parallelism(const il_kernel_profile *k, il_kernel_load *load) {
    const il_occupancy *o = &k->occupancy;
    const double rounds = ceil(o->waves);
    load->active_sms = o->blocks > 0 ? il_fmin(o->waves * (double)o->blocks, 1) : 1;
    load->warps = o->blocks > 0 ? (double)o->warps * o->waves / rounds / load->active_sms : 1;
    const double active = IL_COUNT(k, ACTIVE_CYCLES);
    if (active > 0 && IL_COUNT(k, CYCLES) > 0 && IL_COUNT(k, WARP_CYCLES) > 0 && o->blocks > 0) {
        load->active_sms = il_fclamp(active / IL_COUNT(k, CYCLES), 1e-4, 1);
        load->warps = il_fclamp(IL_COUNT(k, WARP_CYCLES) / active / (double)o->processors, 0.1,
                                (double)o->warps);
    }
}

static double busiest_arithmetic(const il_kernel_profile *k) {
    const double pipes[] = {IL_COUNT(k, FMA_BUSY), IL_COUNT(k, FMA_HEAVY_BUSY),
                            IL_COUNT(k, ALU_BUSY), IL_COUNT(k, FP64_BUSY),
                            il_tensor_busy(k),     IL_COUNT(k, SPECIAL_BUSY)};
    double most = 0;
    for (size_t i = 0; i < IL_COUNT_OF(pipes); i++)
        most = il_fmax(pipes[i], most);
    return most;
}

static void find_demands(const il_kernel_profile *k, double seconds, il_kernel_load *load) {
    const double starts = il_blocks_of(k->shape) * BLOCK_START_CYCLES / IL_COUNT(k, CYCLES);
    const double percents[IL_UNITS] = {IL_COUNT(k, ISSUE_BUSY),
                                       busiest_arithmetic(k),
                                       IL_COUNT(k, LSU_BUSY),
                                       IL_COUNT(k, L1_BUSY),
                                       IL_COUNT(k, L2_BUSY),
                                       IL_COUNT(k, DRAM_BUSY),
                                       100 * starts};
    for (il_gpu_unit unit = 0; unit < IL_UNITS; unit++)
        load->demands[unit] = seconds * il_fclamp(percents[unit] / 100, 0, 1) / ACHIEVABLE[unit];
    load->coalesced_l2_seconds =
        il_fmin(seconds * IL_COUNT(k, L2_SECTORS_BUSY) / 100 / ACHIEVABLE_L2_SECTORS,
                load->demands[IL_UNIT_L2]);
    load->instructions = IL_KNOWN(k, INSTRUCTIONS);
    load->load_store_instructions = IL_KNOWN(k, LSU_INSTRUCTIONS);
    load->wavefronts = IL_KNOWN(k, L1_WAVEFRONTS);
    load->l2_read_bytes = IL_KNOWN(k, L2_READ_BYTES);
    load->l2_written_bytes = IL_KNOWN(k, L2_WRITTEN_BYTES);
    load->dram_bytes = IL_KNOWN(k, DRAM_BYTES);
}

/* Warps stall for these cycles on shared memory and on the special function units, which have one
 * queue. */
static double short_stall_cycles(const il_kernel_profile *k) {
    return IL_KNOWN(k, AWAITING_SHARED) + IL_KNOWN(k, QUEUED_FOR_SHARED);
}

static double long_stall_cycles(const il_kernel_profile *k) {
    return IL_KNOWN(k, AWAITING_GLOBAL) + IL_KNOWN(k, AWAITING_STORES) +
           IL_KNOWN(k, QUEUED_FOR_GLOBAL);
}

/* The time that the demands leave unexplained is stall time, and is divided in proportion to the
 * warps' stall reasons. Stalls at barriers and in the queues for arithmetic and issue result from
 * the others, so they are left out. */
static void find_stalls(const il_kernel_profile *k, double seconds, il_kernel_load *load) {
    const double busy = il_fmin(busy_seconds(load) / seconds, 1);
    const double waiting = seconds * sqrt(sqrt(1 - busy * busy * busy * busy));
    const double stall_cycles = IL_KNOWN(k, WARP_CYCLES) - IL_KNOWN(k, AWAITING_BARRIER) -
                                IL_KNOWN(k, QUEUED_FOR_ARITHMETIC) - IL_KNOWN(k, QUEUED_FOR_ISSUE);
    /* Shared-memory instructions queue behind global-memory ones, so part of their stalls is
     * global. */
    const double in_l1 = short_stall_cycles(k);
    const double shared = in_l1 * ratio(IL_COUNT(k, SHARED_WAVEFRONTS), load->wavefronts);
    const double global = long_stall_cycles(k) + in_l1 - shared;
    const double all = il_fmax(il_fmax(stall_cycles, global + shared), 1);
    load->stalls[IL_STALL_GLOBAL] = waiting * global / all;
    load->stalls[IL_STALL_SHARED] = waiting * shared / all;
    load->stalls[IL_STALL_OTHER] = waiting * (all - global - shared) / all;
}

il_kernel_load il_kernel_load_of(const il_kernel_profile *kernel) {
    il_kernel_load load = {0};
    find_parallelism(kernel, &load);
    if (kernel->samples == 0) {
        load.stalls[IL_STALL_OTHER] = kernel->seconds / (double)kernel->launches;
        return load;
    }
    const double seconds = 1e-9 * IL_COUNT(kernel, NANOSECONDS);
    find_demands(kernel, seconds, &load);
    find_stalls(kernel, seconds, &load);
    return load;
}

/* ---- Changes ---- */

static double lower(double *amount, double to) {
    const double factor = ratio(il_fmax(to, 0), *amount);
    *amount *= factor;
    return factor;
}

void il_remove_instructions(il_kernel_load *load, double all, double load_store) {
    const double factor = lower(&load->instructions, load->instructions - all);
    load->demands[IL_UNIT_ISSUE] *= factor;
    load->stalls[IL_STALL_OTHER] *= factor;
    load->demands[IL_UNIT_LOAD_STORE] *=
        lower(&load->load_store_instructions, load->load_store_instructions - load_store);
}

void il_lower_wavefronts(il_kernel_load *load, double wavefronts) {
    load->demands[IL_UNIT_L1] *= lower(&load->wavefronts, wavefronts);
}

void il_lower_short_stalls(il_kernel_load *load, const il_kernel_profile *k, double factor) {
    const double as_global = short_stall_cycles(k) * (1 - ratio(IL_COUNT(k, SHARED_WAVEFRONTS),
                                                                IL_KNOWN(k, L1_WAVEFRONTS)));
    load->stalls[IL_STALL_SHARED] *= factor;
    load->stalls[IL_STALL_GLOBAL] *=
        ratio(long_stall_cycles(k) + factor * as_global, long_stall_cycles(k) + as_global);
}

/* A coalesced load still waits for the L2 cache, and only a few loads share that wait. Unless they
 * are unrolled by hand, kernels wait at least about this many cycles for each load. */
static const double LEAST_CYCLES_PER_LOAD = 100;

void il_shorten_load_queues(il_kernel_load *load, const il_kernel_profile *k, double factor) {
    const double least = k->load.stalls[IL_STALL_GLOBAL] *
                         ratio(LEAST_CYCLES_PER_LOAD * IL_KNOWN(k, LOADS), long_stall_cycles(k));
    lower(&load->stalls[IL_STALL_GLOBAL], il_fmax(factor * load->stalls[IL_STALL_GLOBAL], least));
}

/* DRAM traffic beyond the kernel's footprint comes from evictions, so it falls with L2 traffic. */
void il_lower_traffic(il_kernel_load *load, const il_kernel_profile *kernel, double read,
                      double written) {
    const double before = load->l2_read_bytes + load->l2_written_bytes;
    lower(&load->l2_read_bytes, read);
    lower(&load->l2_written_bytes, written);
    const double after = load->l2_read_bytes + load->l2_written_bytes;
    const double factor = ratio(after, before);
    load->demands[IL_UNIT_L2] *= factor;
    load->coalesced_l2_seconds *= factor;
    const double evicted = il_fmax(load->dram_bytes - il_footprint_bytes(kernel), 0);
    if (factor < 1)
        load->demands[IL_UNIT_DRAM] *=
            lower(&load->dram_bytes, il_fmin(load->dram_bytes - evicted * (1 - factor), after));
}

void il_raise_parallelism(il_kernel_load *load, double active_sms, double warps) {
    const double before = load->active_sms * load->warps;
    load->active_sms = il_fmax(active_sms, load->active_sms);
    load->warps = il_fmax(warps, load->warps);
    for (il_stall stall = 0; stall < IL_STALLS; stall++)
        load->stalls[stall] *= before / (load->active_sms * load->warps);
}
