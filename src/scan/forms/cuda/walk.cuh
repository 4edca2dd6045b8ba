/* A tile's way between strided arrays and shared memory; see box.h. */
#ifndef IL_SCAN_FORMS_CUDA_WALK_CUH
#define IL_SCAN_FORMS_CUDA_WALK_CUH

#include <cuda_pipeline_primitives.h>

#include "scan/forms/cuda/block.cuh"

namespace il {

/* Where a tile's first element is. */
struct corner {
    ptrdiff_t offsets[IL_OPERAND_COUNT];
    uint32_t coordinates; /* so high that the first element outside the array overflows them */
    uint32_t along;       /* the number of the tile among those of its lines */
};

/* All groups of lines take their first tile before any takes its second, so few tiles wait. */
IL_DEVICE_INLINE corner corner_of(const il_form_launch &launch, unsigned tile, size_t length) {
    corner found = {{}, 0, tile / launch.box.groups};
    unsigned group = tile % launch.box.groups;
#pragma unroll 1
    for (unsigned d = 0; d < launch.form.axes.count; d++) {
        const il_dimension &dimension = launch.form.axes.dimensions[d];
        const il_box_cut cut = launch.box.cuts[d];
        const size_t end = d == 0 ? length : dimension.length;
        const size_t first = size_t{d == 0 ? found.along : group % cut.parts} << cut.bits;
        const size_t index = d == 0 && launch.form.request.reverse ? end - 1 - first : first;
        group /= d == 0 ? 1 : cut.parts;
#pragma unroll
        for (unsigned k = 0; k < IL_OPERAND_COUNT; k++)
            found.offsets[k] += static_cast<ptrdiff_t>(index) * dimension.strides[k];
        if (const size_t past = first + (size_t{1} << cut.bits); past > end)
            found.coordinates += static_cast<uint32_t>(past - ::max(end, first)) << cut.field;
    }
    return found;
}

/* An index of the walk is, from its low end: thread, step and batch. */
template <unsigned TileBits> class box_walk {
  public:
    IL_DEVICE_INLINE box_walk(const il_form_launch &launch, il_operand operand, const void *array,
                              const corner &from)
        : bits(launch.box.walks[operand]), overflows(launch.box.overflows),
          origin{const_cast<char *>(static_cast<const char *>(array)) + from.offsets[operand],
                 from.coordinates, 0} {}

    /* Elements arrive as they are, after __pipeline_wait_prior. */
    template <class Element> IL_DEVICE_INLINE void start_fetch(char *tile) const {
        const unsigned base = ptx::opaque(ptx::shared_address(tile)); /* or each step finds it */
        each_batch([&](cursor batch) {
            batch.place += base;
            each_step(batch, [&](unsigned /*step*/, cursor at) {
                if (is_inside(at))
                    ptx::start_load<Element>(at.place, at.address);
            });
        });
    }

    template <class Item, class Element> IL_DEVICE_INLINE void load(char *tile) const {
        each_batch([&](cursor batch) {
            Element held[steps];
            each_step(batch, [&](unsigned step, cursor at) {
                held[step] = is_inside(at) ? *reinterpret_cast<Element *>(at.address) : Element{};
            });
            each_step(batch, [&](unsigned step, cursor at) {
                *reinterpret_cast<Item *>(tile + at.place) = convert<Item>(held[step]);
            });
        });
    }

    template <class Item, class Element, bool Once = true>
    IL_DEVICE_INLINE void store(const char *tile) const {
        each_batch([&](cursor batch) {
            Item held[steps];
            each_step(batch, [&](unsigned step, cursor at) {
                held[step] = *reinterpret_cast<const Item *>(tile + at.place);
            });
            each_step(batch, [&](unsigned step, cursor at) {
                if (is_inside(at) && Once)
                    store_once(reinterpret_cast<Element *>(at.address),
                               convert<Element>(held[step]));
                if (is_inside(at) && !Once)
                    *reinterpret_cast<Element *>(at.address) = convert<Element>(held[step]);
            });
        });
    }

    /* A tile without gaps is two lines of the cache for each thread. */
    IL_DEVICE_INLINE void prefetch() const {
        constexpr unsigned line_bits = TileBits - IL_THREAD_BITS - 1;
        cursor at = moved(origin, threadIdx.x, line_bits, IL_THREAD_BITS);
        if (is_inside(at))
            ptx::prefetch_to_l2(at.address);
        at.add(bits[TileBits - 1]);
        if (is_inside(at))
            ptx::prefetch_to_l2(at.address);
    }

  private:
    static constexpr unsigned step_bits = 4;
    static constexpr unsigned steps = 1U << step_bits;
    static constexpr unsigned batch_bits = TileBits - IL_THREAD_BITS - step_bits;

    struct cursor {
        char *address;
        uint32_t coordinates;
        uint32_t place;

        IL_DEVICE_INLINE void add(il_box_bit bit) {
            *this = {address + bit.stride, coordinates + bit.coordinates, place + bit.place};
        }
        IL_DEVICE_INLINE void subtract(il_box_bit bit) {
            *this = {address - bit.stride, coordinates - bit.coordinates, place - bit.place};
        }
    };

    const il_box_bit *bits;
    uint32_t overflows;
    cursor origin;

    IL_DEVICE_INLINE bool is_inside(cursor at) const {
        return (at.coordinates & overflows) == 0;
    }

    IL_DEVICE_INLINE cursor moved(cursor at, unsigned index, unsigned lowest, int count) const {
#pragma unroll
        for (int bit = 0; bit < count; bit++) {
            if (index >> bit & 1)
                at.add(bits[lowest + bit]);
        }
        return at;
    }

    template <class Visit> IL_DEVICE_INLINE void each_batch(Visit visit) const {
        const cursor own = moved(origin, threadIdx.x, 0, IL_THREAD_BITS);
#pragma unroll 1
        for (unsigned batch = 0; batch < 1U << batch_bits; batch++)
            visit(moved(own, batch, IL_THREAD_BITS + step_bits, batch_bits));
    }

    /* In a Gray code, which changes one bit from each step to the next. */
    template <class Visit> IL_DEVICE_INLINE void each_step(cursor at, Visit visit) const {
        visit(0, at);
#pragma unroll
        for (unsigned step = 1; step < steps; step++) {
            const unsigned bit = detail::log2(step & -step);
            if (step >> bit & 2)
                at.subtract(bits[IL_THREAD_BITS + bit]);
            else
                at.add(bits[IL_THREAD_BITS + bit]);
            visit(step, at);
        }
    }
};

} // namespace il

#endif
