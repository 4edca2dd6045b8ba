/* The CPU's kernels, which work on one block in the first-level cache. kernels_body.h is compiled
 * once for each instruction set. */
#ifndef IL_SCAN_HOST_KERNELS_H
#define IL_SCAN_HOST_KERNELS_H

#include "scan/algebra.h"
#include "scan/types.h"

enum {
    IL_BLOCK_BYTES = 16384, /* of accumulators, at most; see host/scan/cached in interlace-bench */
    IL_WIDEST_VECTOR_BYTES = 64,
    /* Kernels work in pairs of vectors, so they read and write this much of even a smaller block.
     */
    IL_TOUCHED_BYTES = 2 * IL_WIDEST_VECTOR_BYTES,
    IL_TREE_BYTES = IL_BLOCK_BYTES + 64 * IL_WIDEST_VECTOR_BYTES
};

typedef struct il_block_kernels {
    size_t bytes; /* of an accumulator */
    il_value (*combine)(il_value left, il_value right);
    /* Returns the total of 2^levels items, and leaves the totals of their blocks in the tree. */
    il_value (*build)(char *tree, const char *items, unsigned levels);
    /* Writes their inclusive prefixes, given those at the two ends. `out` may be `items`. */
    void (*descend)(char *out, char *tree, const char *items, unsigned levels, il_value before,
                    il_value through);
    /* Combines the initial value with each result. */
    void (*finish)(char *results, size_t count, il_value initial);
    void (*reverse)(char *to, const char *from, size_t count);
} il_block_kernels;

typedef void il_conversion(void *restrict to, const void *restrict from, size_t count);

typedef struct il_host_kernels {
    il_block_kernels algebras[IL_ALGEBRA_COUNT];
    il_conversion *load[IL_ACCUMULATOR_COUNT][IL_TYPE_COUNT];
    il_conversion *store[IL_ACCUMULATOR_COUNT][IL_TYPE_COUNT];
    /* Copies past the caches, while it prefetches as much from `upcoming`. Other threads may not
     * see the bytes until after `publish`. */
    void (*stream)(char *to, const char *from, size_t bytes, const char *upcoming);
    void (*publish)(void);
} il_host_kernels;

extern const il_host_kernels il_generic_kernels;
extern const il_host_kernels il_avx2_kernels;
extern const il_host_kernels il_avx512_kernels;

#endif
