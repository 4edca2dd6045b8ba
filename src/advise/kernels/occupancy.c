#include "advise/kernels/occupancy.h"

#include "plan/chip.h"

enum { REGISTERS = 65536, MOST_BLOCK_THREADS = 1024 };

const il_term il_limiters[] = {{"threads", "the limit on threads"},
                               {"blocks", "the limit on blocks"},
                               {"registers", "registers"},
                               {"shared_memory", "shared memory"}};

/* False for a compute capability that is not known. */
static bool find_chip(const il_gpu_facts *gpu, il_chip *chip) {
    static const struct {
        uint32_t capability;
        uint32_t blocks;
        uint32_t threads;
        uint32_t shared_kib;
    } known[] = {{60, 32, 2048, 64},   {61, 32, 2048, 96},   {70, 32, 2048, 96},
                 {75, 16, 1024, 64},   {80, 32, 2048, 164},  {86, 16, 1536, 100},
                 {87, 16, 1536, 164},  {89, 24, 1536, 100},  {90, 32, 2048, 228},
                 {100, 32, 2048, 228}, {103, 32, 2048, 228}, {110, 24, 1536, 228},
                 {120, 24, 1536, 100}, {121, 24, 1536, 100}};
    for (size_t i = 0; i < IL_COUNT_OF(known); i++) {
        if (known[i].capability / 10 != gpu->capability[0] ||
            known[i].capability % 10 != gpu->capability[1])
            continue;
        *chip = (il_chip){.processors = gpu->processors,
                          .blocks = known[i].blocks,
                          .threads = known[i].threads,
                          .registers = REGISTERS,
                          .shared_bytes = known[i].shared_kib * IL_KIB,
                          .reserved_shared_bytes = known[i].capability >= 80 ? IL_KIB : 0};
        return gpu->processors > 0;
    }
    return false;
}

static il_footprint footprint_with(const il_chip *chip, const il_kernel_shape *shape,
                                   size_t threads) {
    return il_footprint_of(chip, threads, shape->registers, shape->shared_bytes, chip->blocks);
}

static size_t fitting_blocks(const il_chip *chip, const il_footprint *block) {
    return il_blocks_beside(chip, block, block, 0);
}

static il_limiter limiter_of(const il_chip *chip, const il_footprint *block) {
    const size_t more = fitting_blocks(chip, block) + 1;
    if (more * block->threads > chip->threads)
        return IL_LIMITER_THREADS;
    if (more > chip->blocks)
        return IL_LIMITER_BLOCKS;
    return more * block->registers > chip->registers ? IL_LIMITER_REGISTERS
                                                     : IL_LIMITER_SHARED_MEMORY;
}

/* Of equals, the first: smaller blocks start too slowly for brief threads, and larger ones leave
 * ragged ends. */
static void find_best_block(const il_chip *chip, const il_kernel_shape *shape, il_occupancy *o) {
    static const size_t sizes[] = {256, 128, 512, 384, 768, MOST_BLOCK_THREADS, 64};
    for (size_t i = 0; i < IL_COUNT_OF(sizes); i++) {
        const il_footprint block = footprint_with(chip, shape, sizes[i]);
        const size_t warps = fitting_blocks(chip, &block) * sizes[i] / IL_WARP;
        if (warps > o->best_warps) {
            o->best_threads = sizes[i];
            o->best_warps = warps;
        }
    }
}

il_occupancy il_occupancy_of(const il_gpu_facts *gpu, const il_kernel_shape *shape) {
    const double threads = (double)shape->block[0] * shape->block[1] * shape->block[2];
    il_chip chip;
    if (!find_chip(gpu, &chip) || threads < 1 || threads > (double)MOST_BLOCK_THREADS ||
        shape->registers == 0 || il_blocks_of(shape) < 1)
        return (il_occupancy){0};
    const il_footprint block = footprint_with(&chip, shape, (size_t)threads);
    il_occupancy o = {.processors = chip.processors,
                      .most_warps = chip.threads / IL_WARP,
                      .threads = (size_t)threads,
                      .blocks = fitting_blocks(&chip, &block),
                      .limiter = limiter_of(&chip, &block)};
    if (o.blocks == 0)
        return (il_occupancy){0};
    o.warps = o.blocks * block.threads / IL_WARP;
    o.waves = il_blocks_of(shape) / (double)(o.blocks * chip.processors);
    find_best_block(&chip, shape, &o);
    return o;
}
