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
        return within_strip(static_cast<int64_t>(length - strip_start()));
    }

    IL_DEVICE_INLINE void prefetch_later(const void *array, size_t element_bytes) const {
        const size_t first = size_t{drawn.index + launch.common.tiles_ahead} << TileBits;
        if (launch.common.tiles_ahead && first + tile_items <= length)
            prefetch_elements(array,
                              launch.form.request.reverse ? length - first - tile_items : first,
                              tile_items, element_bytes);
    }

    /* Sets the warp's own rows. */
    IL_DEVICE_INLINE void read() const {
        const il_form &form = launch.form;
        with_word_of(form.marking.bytes, [&](auto word) {
            if (form.marking.compares)
                read_rows<decltype(word), true>();
            else
                read_rows<decltype(word), false>();
        });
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

    /* Reads in the array's own order. Going backwards, a head is the element before one that the
     * array marks. */
    template <class Word, bool Compares> IL_DEVICE_INLINE void read_rows() const {
        constexpr unsigned most_rows = sizeof(Word) <= 4 ? warp_lanes : warp_lanes / 2;
        constexpr unsigned batch_rows = most_rows < strip_rows ? most_rows : strip_rows;
        const il_marking &marking = launch.form.marking;
        const auto origin = static_cast<int64_t>(
            launch.form.request.reverse ? length + 1 - strip_start() - strip_items : strip_start());
        const unsigned begin = within_strip(-origin);
        const unsigned count = within_strip(static_cast<int64_t>(length) - origin) - begin;
        const Word *words = static_cast<const Word *>(marking.array) + origin;
        Word last = Compares && origin > 0 && count > 0 ? words[-1] : Word{};
#pragma unroll 1
        for (unsigned first = 0; first < strip_rows; first += batch_rows) {
            const unsigned own = first * warp_lanes + own_lane();
            Word held[batch_rows];
#pragma unroll
            for (unsigned row = 0; row < batch_rows; row++)
                held[row] = own - begin + row * warp_lanes < count ? (words + own)[row * warp_lanes]
                                                                   : Word{};
            uint32_t own_row = 0;
#pragma unroll
            for (unsigned row = 0; row < batch_rows; row++) {
                Word differences = held[row] & static_cast<Word>(marking.mask);
                if constexpr (Compares) {
                    const Word offered = own_lane() == warp_lanes - 1 ? last : held[row];
                    differences = held[row] ^ detail::value_in_lane(offered, own_lane() - 1);
                    last = held[row];
                }
                const uint32_t set = __ballot_sync(detail::all_lanes, differences != 0);
                own_row = own_lane() == row ? set : own_row;
            }
            if (own_lane() < batch_rows)
                keep_row(first + own_lane(), own_row);
        }
    }

    static IL_DEVICE_INLINE unsigned within_strip(int64_t position) {
        return static_cast<unsigned>(::min(::max(position, int64_t{0}), int64_t{strip_items}));
    }

    /* A reduction has one more mark, just past the end. */
    IL_DEVICE_INLINE void keep_row(unsigned row, uint32_t set) const {
        const il_form &form = launch.form;
        if (form.request.reverse) {
            row = strip_rows - 1 - row;
            set = __brev(set);
        }
        const size_t position = strip_start() + row * warp_lanes;
        set = (form.marking.inverts ? ~set : set) | (form.marking.marks_heads && position == 0);
        if (position + warp_lanes > length) {
            const uint32_t end = position <= length ? 1U << (length - position) : 0;
            set = end ? (set & (end - 1)) | (form.purpose == IL_TO_REDUCE ? end : 0) : 0;
        }
        own_rows()[row] = set;
    }
};

} // namespace il

#endif
