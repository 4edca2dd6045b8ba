/* A strip is one warp's part of a tile. Here it moves between the caller's arrays and shared
 * memory, where it lies aligned, converted and in the scan's direction, whatever the arrays are. */
#ifndef IL_SCAN_CUDA_STRIP_CUH
#define IL_SCAN_CUDA_STRIP_CUH

#include "scan/cuda/algebra.cuh"
#include "scan/cuda/launch.h"
#include "scan/cuda/ptx.cuh"

namespace il {

/* The most that a lane moves at once. */
template <class Kept> struct alignas(16) pack {
    static constexpr unsigned count = 16 / sizeof(Kept);
    Kept items[count];

    IL_DEVICE_INLINE pack reversed() const {
        pack result;
#pragma unroll
        for (unsigned i = 0; i < count; i++)
            result.items[i] = items[count - 1 - i];
        return result;
    }
};

constexpr unsigned packs_per_lane = IL_TILE_BYTES / IL_TILE_THREADS / 16;

template <class Kept> struct strip {
    static constexpr unsigned pack_items = pack<Kept>::count;
    static constexpr unsigned capacity = warp_lanes * packs_per_lane * pack_items;

    pack<Kept> *packs;
    int64_t
        origin; /* which of the request's elements is at position 0; negative before the first */
    unsigned begin; /* the positions that have elements */
    unsigned end;

    IL_DEVICE_INLINE strip(pack<Kept> *storage, int64_t element, size_t count)
        : packs(storage), origin(element), begin(within(-element)),
          end(within(static_cast<int64_t>(count) - element)) {}

    IL_DEVICE_INLINE Kept &operator[](unsigned position) const {
        return reinterpret_cast<Kept *>(packs)[position];
    }

    /* The warp must synchronise before it reads the strip. */
    IL_DEVICE_INLINE void load(const il_launch &launch, uint64_t *barrier) const {
        const il_request &r = launch.request;
        const auto *from = first_pack(r, static_cast<const Kept *>(r.in));
        const unsigned whole = whole_packs(from, r.in_bytes);
        if (whole > 0 && launch.hopper && !r.reverse) {
            if (detail::lane() == 0)
                ptx::start_bulk_load(packs, from, whole * sizeof *from, barrier);
            __syncwarp();
            ptx::await_bulk_load(barrier);
        } else if (whole > 0) {
            load_packs(from, whole, r.reverse);
        }
        if (const unsigned done = begin + whole * pack_items; done < end)
            with_input_type<Kept>(r.type,
                                  [&](auto element) { load_elements<decltype(element)>(r, done); });
    }

    /* Stores by the lanes themselves are faster than bulk copies, in scan/large. */
    IL_DEVICE_INLINE void store(const il_request &r) const {
        auto *to = const_cast<pack<Kept> *>(first_pack(r, static_cast<const Kept *>(r.out)));
        const unsigned whole = whole_packs(to, r.out_bytes);
        if (r.reverse) {
            each_pack(whole, [&](int i) { store_pack(to - i, packs[i].reversed()); });
        } else {
            each_pack(whole, [&](int i) { store_pack(to + i, packs[i]); });
        }
        if (const unsigned done = begin + whole * pack_items; done < end)
            with_output_type<Kept>(
                r, [&](auto element) { store_elements<decltype(element)>(r, done); });
    }

  private:
    /* Loads that a lane has under way at once. */
    static constexpr unsigned batch = 16;

    static IL_DEVICE_INLINE unsigned within(int64_t position) {
        return static_cast<unsigned>(::min(::max(position, int64_t{0}), int64_t{capacity}));
    }

    IL_DEVICE_INLINE const pack<Kept> *first_pack(const il_request &r, const Kept *array) const {
        return reinterpret_cast<const pack<Kept> *>(array + il_place_of(&r, origin, pack_items));
    }

    /* How many can move as they are. */
    IL_DEVICE_INLINE unsigned whole_packs(const void *first, size_t element_bytes) const {
        const bool alike = !is_scaled<Kept> && element_bytes == sizeof(Kept);
        const bool aligned = reinterpret_cast<uintptr_t>(first) % sizeof(pack<Kept>) == 0;
        return alike && aligned && begin == 0 ? end / pack_items : 0;
    }

    template <class Move> static IL_DEVICE_INLINE void each_pack(unsigned whole, Move move) {
#pragma unroll
        for (unsigned row = 0; row < packs_per_lane; row++) {
            if (const unsigned i = row * warp_lanes + detail::lane(); i < whole)
                move(static_cast<int>(i));
        }
    }

    /* Marked as not wanted again, which leaves the cache to the prefetched tiles. */
    static IL_DEVICE_INLINE void store_pack(pack<Kept> *to, pack<Kept> items) {
        __stcs(reinterpret_cast<uint4 *>(to), bits_as<uint4>(items));
    }

    IL_DEVICE_INLINE void load_packs(const pack<Kept> *from, unsigned whole, bool reverse) const {
        uint4 loaded[packs_per_lane];
#pragma unroll
        for (unsigned row = 0; row < packs_per_lane; row++) {
            const auto i = static_cast<int>(::min(row * warp_lanes + detail::lane(), whole - 1));
            loaded[row] = __ldcg(reinterpret_cast<const uint4 *>(from + (reverse ? -i : i)));
        }
#pragma unroll
        for (unsigned row = 0; row < packs_per_lane; row++) {
            const auto items = bits_as<pack<Kept>>(loaded[row]);
            if (const unsigned i = row * warp_lanes + detail::lane(); i < whole)
                packs[i] = reverse ? items.reversed() : items;
        }
    }

    template <class Element>
    IL_DEVICE_INLINE void load_elements(const il_request &r, unsigned first) const {
        const Element *from = static_cast<const Element *>(r.in) + il_place_of(&r, origin, 1);
        const int step = r.reverse ? -1 : 1;
#pragma unroll 1
        for (unsigned at = first + detail::lane(); at < end; at += batch * warp_lanes) {
            Element loaded[batch];
#pragma unroll
            for (unsigned i = 0; i < batch; i++)
                loaded[i] = from[step * static_cast<int>(::min(at + i * warp_lanes, end - 1))];
#pragma unroll
            for (unsigned i = 0; i < batch; i++) {
                if (at + i * warp_lanes < end)
                    (*this)[at + i * warp_lanes] = convert<Kept>(loaded[i]);
            }
        }
    }

    template <class Element>
    IL_DEVICE_INLINE void store_elements(const il_request &r, unsigned first) const {
        Element *to = static_cast<Element *>(r.out) + il_place_of(&r, origin, 1);
        const int step = r.reverse ? -1 : 1;
#pragma unroll 8
        for (unsigned at = first + detail::lane(); at < end; at += warp_lanes)
            to[step * static_cast<int>(at)] = convert<Element>((*this)[at]);
    }
};

/* Every tile waits for the slowest load among those before it. A load from L2 is quick and even, so
 * each block asks for a later block's tile before it does anything else. */
IL_DEVICE_INLINE void prefetch_tile(const il_request &r, int64_t element, unsigned count) {
    constexpr unsigned line_bytes = 128;
    if (element < 0 || static_cast<size_t>(element) + count > r.count)
        return;
    const char *start =
        static_cast<const char *>(r.in) + il_place_of(&r, element, count) * r.in_bytes;
    const auto bytes = static_cast<unsigned>(count * r.in_bytes);
#pragma unroll 1
    for (unsigned at = threadIdx.x * line_bytes; at < bytes; at += IL_TILE_THREADS * line_bytes)
        ptx::prefetch_to_l2(start + at);
}

} // namespace il

#endif
