/* Runs before a scan by offsets, which then writes nothing unless they are sound. */
#include "scan/forms/cuda/offsets.cuh"

namespace il {

/* The searches have the first blocks, since they take the longest. */
static __global__ void __launch_bounds__(IL_TILE_THREADS)
    survey_offsets(const __grid_constant__ il_form_launch launch) {
    size_t length = 0;
    if (!begin_block(launch, length))
        return;
    const unsigned searchers = launch.tiles / IL_TILE_THREADS + 1;
    with_boundaries(launch.form, length, [&](const il_boundaries &b) {
        const size_t last = b.offsets.segments;
        if (blockIdx.x < searchers) {
            if (const unsigned tile = blockIdx.x * IL_TILE_THREADS + threadIdx.x;
                tile <= launch.tiles)
                boundary_range::write_first(
                    launch.common, tile,
                    il_find_boundary(&b, size_t{tile} << launch.tile_bits, 0, last + 1));
            return;
        }
        const size_t first = size_t{blockIdx.x - searchers} * IL_OFFSETS_PER_BLOCK + threadIdx.x;
        size_t wrong = 0;
#pragma unroll
        for (unsigned i = IL_OFFSETS_PER_BLOCK; i > 0; i -= IL_TILE_THREADS) {
            const size_t index = ::min(first + i - IL_TILE_THREADS, last);
            wrong = il_is_wrong_offset(&b.offsets, index, length) ? ~index : wrong;
        }
        if (wrong) /* as complements, the first is the greatest */
            atomicMax(&launch.common.scratch->wrong_offset, wrong);
    });
}

} // namespace il

const void *il_survey_kernel() {
    return reinterpret_cast<const void *>(il::survey_offsets);
}
