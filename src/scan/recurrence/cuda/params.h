/* The parameters and the layout of shared memory that the host shares with the kernels. */
#ifndef IL_SCAN_RECURRENCE_CUDA_PARAMS_H
#define IL_SCAN_RECURRENCE_CUDA_PARAMS_H

#include "scan/cuda/params.h"
#include "scan/recurrence/walk.h"

/* X(name, factor type, value type, threads), for each type of state. Each row has kernels for both
 * passes, along lines and across them. A thread takes one run of each tile. */
#define IL_F32_RECURRENCES(X)                                                                      \
    X(f32, F32, F32, 128)                                                                          \
    X(f16, F16, F16, 128)                                                                          \
    X(bf16, BF16, BF16, 128)                                                                       \
    X(f32_f16, F32, F16, 128)                                                                      \
    X(f32_bf16, F32, BF16, 128)
#define IL_F64_RECURRENCES(X) X(f64, F64, F64, 64)
#define IL_C64_RECURRENCES(X) X(c64, C64, C64, 64)
#define IL_C128_RECURRENCES(X) X(c128, C128, C128, 32)

/* The kernels for 16-bit types are limited by their instructions rather than by memory. So these
 * types also have tuned kernels, in which the compiler knows the tiles' shape and most of the plan.
 * They serve the usual recurrences, which plan.c describes. */
#define IL_TUNED_RECURRENCES(X) X(f16, F16) X(bf16, BF16)

/* A tuned tile across lines has 128 bytes of each step, and one along them 1024 steps. */
#define IL_TUNED_THREADS(across) ((across) ? 256U : 128U)
#define IL_TUNED_LINE_BITS(across) ((across) ? 6U : 2U)

/* A pack is the widest load or store of a thread. The banks of shared memory hold eight. */
enum { IL_PACK_BYTES = 16, IL_BANKS_BYTES = 128 };

/* A plane holds one operand's elements of a tile. */
IL_HOST_DEVICE unsigned il_plane_bytes(unsigned threads, size_t element_bytes) {
    return threads * IL_RUN_STEPS * (unsigned)element_bytes;
}

/* The tree's levels have strides that are powers of two, so a node is skipped after every 32. */
IL_HOST_DEVICE unsigned il_node_slot(unsigned thread) {
    return thread + thread / 32;
}

/* A tile has 2^run_bits runs of each of 2^line_bits lines, and those lines are a group. */
typedef struct il_tile_plan {
    unsigned run_bits;
    unsigned line_bits;
    unsigned groups;
    unsigned tiles; /* Each group has this many tiles. */
    /* Each tile has a block of its own, which gets the earlier tiles' totals by look-back.
     * Otherwise one block loops over all tiles of a group. */
    bool looks_back;
    bool is_across; /* Adjacent threads have the same run of adjacent lines. */
    /* The tile is along lines, but adjacent threads copy the same step of adjacent lines. */
    bool interleaves;
    bool loads_ahead; /* There are two stages of planes, and the next tile is loaded early. */
    bool has_packs[IL_MOST_OPERANDS];
    unsigned slot_words; /* A tile publishes this many words. */

    /* These are places in shared memory, which begins with the tree's nodes. The planes begin at
     * the first bank. */
    unsigned planes_at;
    unsigned stage_bytes;
    unsigned origins_at;
    unsigned states_at;
    unsigned stack_at;
    unsigned shared_bytes;
} il_tile_plan;

typedef struct il_recurrence_params {
    il_scan_params common;
    const size_t *length;
    il_tile_plan plan;
    il_walk walk;
} il_recurrence_params;

#ifndef __CUDACC__

/* These are the choices that affect only the speed. */
typedef struct il_tile_choice {
    unsigned threads;
    unsigned line_bits;
    bool is_across;
    bool looks_back;
    bool loads_ahead;
    bool is_tuned; /* The tuned kernel is launched. */
} il_tile_choice;

/* `threads` is the size of the general kernel's blocks. */
il_tile_choice il_choose_tiles(const il_scan_problem *problem, const il_walk *walk,
                               unsigned threads, size_t sms, size_t most_shared_bytes);

/* Fills in the plan, and returns the number of blocks. The plan is valid only if il_check_tiles
 * accepts that number. */
size_t il_plan_tiles(il_tile_plan *plan, const il_scan_problem *problem, const il_walk *walk,
                     il_tile_choice choice);

#endif
#endif
