/* Models a launch's time as the demands on the GPU's units, plus the stalls that its warps cannot
 * hide. A remedy lowers some of these, and the next largest then caps its gain. */
#ifndef IL_ADVISE_KERNELS_LOAD_H
#define IL_ADVISE_KERNELS_LOAD_H

#include <stdbool.h>

#include "advise/term.h"

typedef struct il_kernel_profile il_kernel_profile;

typedef enum il_gpu_unit {
    /* Each SM has these units. */
    IL_UNIT_ISSUE,
    IL_UNIT_ARITHMETIC,
    IL_UNIT_LOAD_STORE,
    IL_UNIT_L1, /* This includes shared memory. */
    /* The whole GPU shares these units. */
    IL_UNIT_L2,
    IL_UNIT_DRAM,
    IL_UNIT_BLOCK_STARTS,
    IL_UNITS
} il_gpu_unit;

typedef enum il_stall { IL_STALL_GLOBAL, IL_STALL_SHARED, IL_STALL_OTHER, IL_STALLS } il_stall;

typedef struct il_kernel_load {
    /* These are the seconds that each unit needs at its achievable rate, with all SMs at work. */
    double demands[IL_UNITS];
    /* This would be the L2's demand if all sectors came in whole cache lines. */
    double coalesced_l2_seconds;
    /* These are the seconds spent on latency alone, with the present number of warps. */
    double stalls[IL_STALLS];
    /* A remedy adds this time to each launch, and nothing overlaps it. */
    double serial_seconds;

    double active_sms; /* This fraction of the SMs is at work. */
    double warps;      /* Each active SM runs this many warps on average. */

    /* The demands are proportional to these amounts. */
    double instructions;
    double load_store_instructions;
    double wavefronts;
    double l2_read_bytes;
    double l2_written_bytes;
    double dram_bytes;
} il_kernel_load;

/* A kernel without counters has all its time counted as stalls. */
il_kernel_load il_kernel_load_of(const il_kernel_profile *kernel);

/* Returns whether the counters give every main unit's demand, and the main stall reason. */
bool il_knows_limits(const il_kernel_profile *kernel);

double il_kernel_load_seconds(const il_kernel_load *load);

/* Returns the time for `ones` launches of one load and `others` of another, when they share every
 * SM. */
double il_seconds_together(const il_kernel_load *one, double ones, const il_kernel_load *other,
                           double others);

/* Returns the unit with the largest demand, or IL_UNITS if stalls take longer. */
il_gpu_unit il_bottleneck_of(const il_kernel_load *load);

extern const il_report_term il_bottlenecks[IL_UNITS + 1];

/* ---- For remedies. None of them makes anything worse. ---- */

void il_remove_instructions(il_kernel_load *load, double all, double load_store);
void il_lower_wavefronts(il_kernel_load *load, double wavefronts);

/* Scales the stalls on shared memory and on the special function units. */
void il_lower_short_stalls(il_kernel_load *load, const il_kernel_profile *kernel, double factor);

/* Scales the stalls on global memory, but not below the memory's own latency. */
void il_shorten_load_queues(il_kernel_load *load, const il_kernel_profile *kernel, double factor);

/* Lowers the traffic between L1 and L2 to these byte counts, and the DRAM traffic with it. */
void il_lower_traffic(il_kernel_load *load, const il_kernel_profile *kernel, double read,
                      double written);

void il_raise_parallelism(il_kernel_load *load, double active_sms, double warps);

#endif
