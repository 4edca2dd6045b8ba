/* Flags and keys as a bit for each position of a tile, and the number of marks before a tile. */
#ifndef IL_SCAN_FORMS_CUDA_MARKS_CUH
#define IL_SCAN_FORMS_CUDA_MARKS_CUH

#include "scan/cuda/bytes.cuh"
#include "scan/cuda/grid.cuh"
#include "scan/forms/cuda/block.cuh"

namespace il {

IL_DEVICE_INLINE unsigned marks_before_own_lane(uint32_t row) {
    return __popc(row & ((1U << own_lane()) - 1));
}

/* A row is the positions that a warp takes at once, and each warp has a strip of them. Positions
 * count in the scan's direction. */
template <unsigned TileBits> struct tile_marks {
    static constexpr unsigned tile_items = 1U << TileBits;
    static constexpr unsigned strip_items = tile_items / block_warps;
    static constexpr unsigned strip_rows = strip_items / warp_lanes;

    struct storage {
        alignas(uint64_t) uint32_t rows[tile_items / warp_lanes];
        unsigned counts[block_warps];
        uint64_t blocks[IL_TICKET_BITS + IL_FANOUT_BITS];
    };

    const il_form_launch &launch;
    storage &shared;
    ticket drawn;
    size_t length;

    IL_DEVICE_INLINE size_t strip_start() const {
        return (size_t{drawn.index} << TileBits) + own_warp() * strip_items;
    }
    IL_DEVICE_INLINE uint32_t *own_rows() const {
        return shared.rows + own_warp() * strip_rows;
    }

    /* How many of the strip's positions have an element. */
    IL_DEVICE_INLINE unsigned strip_count() const {
        return static_cast<unsigned>(
            ::min(length - ::min(strip_start(), length), size_t{strip_items}));
    }

    IL_DEVICE_INLINE void prefetch_later(const void *array, size_t element_bytes) const {
        const size_t first = size_t{drawn.index + launch.common.tiles_ahead} << TileBits;
        if (launch.common.tiles_ahead && first + tile_items <= length)
            prefetch_elements(array,
                              launch.form.request.reverse ? length - first - tile_items : first,
                              tile_items, element_bytes);
    }

    /* Sets the warp's own rows. A reduction has one more mark, just past the end. */
    IL_DEVICE_INLINE void read() const {
        const il_form &form = launch.form;
        with_word_of(form.marking.bytes, [&](auto word) {
            if (form.marking.compares)
                read_rows<decltype(word), true>();
            else
                read_rows<decltype(word), false>();
        });
        if (own_lane() == 0) {
            if (form.marking.marks_heads && strip_start() == 0 && length > 0)
                own_rows()[0] |= 1;
            if (const size_t end = length - strip_start();
                form.purpose == IL_TO_REDUCE && end < strip_items)
                own_rows()[end / warp_lanes] |= 1U << end % warp_lanes;
        }
        __syncwarp();
    }

    /* ---- Ranks: each of these steps needs a barrier after the one before ---- */

    IL_DEVICE_INLINE void count() const {
        unsigned own = 0;
#pragma unroll
        for (unsigned row = own_lane(); row < strip_rows; row += warp_lanes)
            own += __popc(own_rows()[row]);
        own = warp_reduce(own, ops::sum{});
        if (own_lane() == 0)
            shared.counts[own_warp()] = own;
    }

    IL_DEVICE_INLINE void publish() const {
        grid().prefetch_leaf(drawn.index + launch.common.tiles_ahead);
        if (own_warp() == block_warps - 1 && drawn.index < length >> TileBits)
            grid().publish(before_warp(block_warps));
    }

    IL_DEVICE_INLINE void gather() const {
        grid().gather(shared.blocks);
    }

    IL_DEVICE_INLINE size_t rank_of_strip(unsigned warp) const {
        return fold(ops::sum{}, before_warp(warp), shared.blocks, drawn.index);
    }

  private:
    IL_DEVICE_INLINE grid_tree<uint64_t, ops::sum, 0> grid() const {
        return {launch.common, 0, drawn.index, drawn.tag};
    }

    IL_DEVICE_INLINE uint64_t before_warp(unsigned warp) const {
        unsigned marks = 0;
#pragma unroll
        for (unsigned earlier = 0; earlier < block_warps; earlier++)
            marks += earlier < warp ? shared.counts[earlier] : 0;
        return marks;
    }

    /* Going backwards, a head is the element before one that is flagged. */
    template <class Word, bool Compares> IL_DEVICE_INLINE void read_rows() const {
        constexpr unsigned batch_rows = 16;
        const il_marking &marking = launch.form.marking;
        const bool reverse = launch.form.request.reverse;
        const ptrdiff_t step = reverse ? -1 : 1;
        const Word *next = static_cast<const Word *>(marking.array) +
                           (reverse ? length - Compares - strip_start() : strip_start());
        Word last = Compares && strip_start() > 0 && strip_count() > 0 ? next[-step] : Word{};
        next += step * own_lane();
        bool skips = marking.marks_heads && !Compares && strip_start() + own_lane() == 0;
        int left = static_cast<int>(strip_count() - own_lane());
#pragma unroll 1
        for (unsigned first = 0; first < strip_rows; first += batch_rows) {
            Word held[batch_rows];
#pragma unroll
            for (int row = 0; row < int{batch_rows}; row++, next += step * warp_lanes)
                held[row] = row * int{warp_lanes} < left && (row > 0 || !skips) ? *next : Word{};
#pragma unroll
            for (int row = 0; row < int{batch_rows}; row++) {
                bool marked = false;
                if constexpr (Compares) {
                    const Word offered = own_lane() == warp_lanes - 1 ? last : held[row];
                    marked = held[row] != detail::value_in_lane(offered, own_lane() - 1);
                    last = held[row];
                } else {
                    marked = ((held[row] & static_cast<Word>(marking.mask)) != 0) != marking.inverts;
                }
                const uint32_t marks =
                    __ballot_sync(detail::all_lanes, marked && row * int{warp_lanes} < left);
                if (own_lane() == 0)
                    own_rows()[first + row] = marks;
            }
            left -= int{batch_rows * warp_lanes};
            skips = false;
        }
    }
};

} // namespace il

#endif
