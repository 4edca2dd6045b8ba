/* Selection and partition. A tile publishes the number of its marks before it reads an element, so
 * the ranks are known by the time that each warp has sorted its strip. */
#include "scan/forms/cuda/marks.cuh"

namespace il {

template <class Word> struct selection {
    static constexpr unsigned tile_bits = IL_MOST_TILE_BITS - (sizeof(Word) == sizeof(uint64_t));
    using marks_type = tile_marks<tile_bits>;

    struct storage {
        Word strips[block_warps][marks_type::strip_items];
        typename marks_type::storage marks;
        ticket drawn;
    };

    const il_form &form;
    storage &shared;
    marks_type marks;

    IL_DEVICE_INLINE void run() const {
        const bool is_last = marks.drawn.index == marks.length >> tile_bits;
        const bool moves = form.request.in != nullptr;
        marks.prefetch_later(form.marking.array, form.marking.bytes);
        if (moves && form.request.in != form.marking.array)
            marks.prefetch_later(form.request.in, sizeof(Word));
        marks.read();
        marks.count();
        __syncthreads();
        marks.publish();
        if (!moves && !is_last)
            return;
        if (moves && form.purpose == IL_TO_PARTITION)
            sort_strip<true>();
        else if (moves)
            sort_strip<false>();
        marks.gather();
        __syncthreads();
        if (moves)
            write_strip();
        if (is_last && threadIdx.x == 0 && form.found)
            *form.found = marks.rank_of_strip(block_warps);
    }

  private:
    IL_DEVICE_INLINE Word *strip() const {
        return shared.strips[own_warp()];
    }
    IL_DEVICE_INLINE unsigned chosen_count() const {
        return shared.marks.counts[own_warp()];
    }

    /* The chosen come first, and the others after them. */
    template <bool KeepsOthers> IL_DEVICE_INLINE void sort_strip() const {
        constexpr unsigned batch_rows = 128 / sizeof(Word) < 32 ? 128 / sizeof(Word) : 32;
        const Word *in = static_cast<const Word *>(form.request.in) + marks.strip_start();
        const unsigned count = marks.strip_count();
        unsigned chosen = 0;
#pragma unroll 1
        for (unsigned first = 0; first < marks_type::strip_rows; first += batch_rows) {
            const unsigned own = first * warp_lanes + own_lane();
            Word held[batch_rows];
#pragma unroll
            for (unsigned row = 0; row < batch_rows; row++)
                held[row] = own + row * warp_lanes < count ? (in + own)[row * warp_lanes] : Word{};
#pragma unroll
            for (unsigned row = 0; row < batch_rows; row++) {
                const uint32_t set = marks.own_rows()[first + row];
                const unsigned rank = chosen + marks_before_own_lane(set);
                if (set >> own_lane() & 1)
                    strip()[rank] = held[row];
                else if (KeepsOthers)
                    strip()[chosen_count() + own + row * warp_lanes - rank] = held[row];
                chosen += __popc(set);
            }
        }
    }

    IL_DEVICE_INLINE void write_strip() const {
        const size_t rank = marks.rank_of_strip(own_warp());
        write(form.request.out, form.room, rank, strip(), chosen_count());
        if (form.purpose != IL_TO_PARTITION)
            return;
        const size_t others = marks.strip_start() - rank;
        write(form.rest ? form.rest : form.request.out, form.rest ? form.rest_room : form.room,
              form.rest ? others : marks.launch.common.scratch->all_marks + others,
              strip() + chosen_count(), marks.strip_count() - chosen_count());
    }

    /* Each row of stores is aligned, so that only the two ends write parts of sectors. */
    static IL_DEVICE_INLINE void write(void *array, size_t room, size_t first, const Word *from,
                                       unsigned count) {
        Word *to = static_cast<Word *>(array) + first;
        const auto end = static_cast<int>(::min(room - ::min(first, room), size_t{count}));
        const auto skew = static_cast<int>(reinterpret_cast<uintptr_t>(to) / sizeof(Word) % warp_lanes);
        int at = static_cast<int>(own_lane()) - skew;
        if (at >= 0 && at < end)
            to[at] = from[at];
#pragma unroll 8
        for (at += warp_lanes; at < end; at += warp_lanes)
            store_once(to + at, from[at]);
    }
};

constexpr unsigned selection_blocks_per_sm = 6;

template <class Word>
__global__ void __launch_bounds__(IL_TILE_THREADS, selection_blocks_per_sm)
    select_marked(const __grid_constant__ il_form_launch launch) {
    __shared__ typename selection<Word>::storage shared;
    size_t length = 0;
    if (!begin_block(launch, length))
        return;
    if (threadIdx.x == 0)
        shared.drawn = draw_ticket(launch);
    __syncthreads();
    const ticket drawn = shared.drawn;
    if (is_foreign(launch, drawn))
        return;
    if (drawn.index <= length >> selection<Word>::tile_bits)
        selection<Word>{launch.form, shared, {launch, shared.marks, drawn, length}}.run();
    end_block(launch, drawn);
}

} // namespace il

const void *il_selection_kernel(const il_form *form) {
    using namespace il;
    void (*const kernels[])(il_form_launch) = {select_marked<uint8_t>, select_marked<uint16_t>,
                                               select_marked<uint32_t>, select_marked<uint64_t>};
    return reinterpret_cast<const void *>(kernels[il_bits_for(form->request.in_bytes)]);
}
