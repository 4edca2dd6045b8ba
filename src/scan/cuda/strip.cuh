/* A strip is one warp's part of a tile. Here it moves between the caller's arrays and shared
 * memory, where it lies aligned, converted and in the scan's direction, whatever the arrays are. */
#ifndef IL_SCAN_CUDA_STRIP_CUH
#define IL_SCAN_CUDA_STRIP_CUH

#include <cuda_pipeline_primitives.h>

#include "scan/cuda/algebra.cuh"
#include "scan/cuda/launch.h"
#include "scan/cuda/ptx.cuh"

namespace il {

/* The most that a lane moves at once. */
constexpr unsigned pack_bytes = sizeof(uint4);
constexpr unsigned packs_per_lane = IL_TILE_BYTES / IL_TILE_THREADS / pack_bytes;

template <class Kept> struct alignas(pack_bytes) pack {
    static constexpr unsigned count = pack_bytes / sizeof(Kept);
    Kept items[count];
};

/* Bytes come and go with the alignment that they have in their array, which can take one more pack.
 */
struct alignas(128) strip_storage {
    uint4 packs[warp_lanes * packs_per_lane + 1];
    uint64_t barrier;
};

/* Copies bytes as they are, between an array and a strip, and touches none around them. */
class byte_mover {
  public:
    const unsigned skew;

    IL_DEVICE_INLINE byte_mover(const void *array, size_t place, unsigned count,
                                size_t element_bytes)
        : byte_mover(const_cast<char *>(static_cast<const char *>(array)) + place * element_bytes,
                     count * static_cast<unsigned>(element_bytes)) {}

    IL_DEVICE_INLINE void start_fetch(strip_storage &shared, bool bulk) const {
        uint4 *to = shared.packs + first_pack();
        const uint4 *from = reinterpret_cast<const uint4 *>(aligned) + first_pack();
        if (!bulk) {
            each_pack([&](unsigned i) { __pipeline_memcpy_async(to + i, from + i, pack_bytes); });
            __pipeline_commit();
        } else if (whole_packs() > 0 && detail::lane() == 0) {
            ptx::start_bulk_load(to, from, whole_packs() * pack_bytes, &shared.barrier);
        }
    }

    IL_DEVICE_INLINE void finish_fetch(strip_storage &shared, bool bulk) const {
        each_stray_byte(
            [&](unsigned at) { reinterpret_cast<char *>(shared.packs)[at] = aligned[at]; });
        if (!bulk)
            __pipeline_wait_prior(0);
        __syncwarp();
        if (bulk && whole_packs() > 0)
            ptx::await_bulk_load(&shared.barrier);
    }

    /* In scan/large the lanes' own stores are faster than bulk copies. They are marked as not
     * wanted again, which leaves the cache to the prefetched tiles. */
    IL_DEVICE_INLINE void flush(const strip_storage &shared) const {
        const uint4 *from = shared.packs + first_pack();
        uint4 *to = reinterpret_cast<uint4 *>(aligned) + first_pack();
        each_pack([&](unsigned i) { __stcs(to + i, from[i]); });
        each_stray_byte(
            [&](unsigned at) { aligned[at] = reinterpret_cast<const char *>(shared.packs)[at]; });
    }

  private:
    char *aligned;
    unsigned end;

    IL_DEVICE_INLINE byte_mover(char *start, unsigned bytes)
        : skew(reinterpret_cast<uintptr_t>(start) % pack_bytes), aligned(start - skew),
          end(skew + bytes) {}

    IL_DEVICE_INLINE unsigned first_pack() const {
        return skew > 0;
    }
    IL_DEVICE_INLINE unsigned whole_packs() const {
        return ::max(end / pack_bytes, first_pack()) - first_pack();
    }

    template <class Move> IL_DEVICE_INLINE void each_pack(Move move) const {
#pragma unroll
        for (unsigned row = 0; row < packs_per_lane; row++) {
            if (const unsigned i = row * warp_lanes + detail::lane(); i < whole_packs())
                move(i);
        }
    }

    /* Half of the warp takes the broken pack at each end. */
    template <class Move> IL_DEVICE_INLINE void each_stray_byte(Move move) const {
        const bool at_start = detail::lane() < pack_bytes;
        const unsigned at = (at_start ? 0 : (first_pack() + whole_packs()) * pack_bytes) +
                            detail::lane() % pack_bytes;
        if (at >= skew && at < end && (!at_start || skew > 0))
            move(at);
    }
};

template <class Kept> struct strip {
    static constexpr unsigned capacity = warp_lanes * packs_per_lane * pack<Kept>::count;

    strip_storage &shared;
    int64_t
        origin; /* which of the request's elements is at position 0; negative before the first */
    unsigned begin; /* the first position that has an element */
    unsigned count;

    IL_DEVICE_INLINE strip(strip_storage &room, int64_t element, size_t elements)
        : shared(room), origin(element), begin(within(-element)),
          count(within(static_cast<int64_t>(elements) - element) - begin) {}

    IL_DEVICE_INLINE Kept *items() const {
        return reinterpret_cast<Kept *>(shared.packs);
    }
    IL_DEVICE_INLINE pack<Kept> *packs() const {
        return reinterpret_cast<pack<Kept> *>(shared.packs);
    }

    /* Does something else while the bytes are on their way. The warp must synchronise after this,
     * and before `store`. */
    template <class Task>
    IL_DEVICE_INLINE void load(const il_launch &launch, Task meanwhile) const {
        const il_request &r = launch.request;
        const byte_mover bytes(r.in, place(r), count, r.in_bytes);
        if (count == 0)
            return;
        bytes.start_fetch(shared, launch.hopper);
        meanwhile();
        bytes.finish_fetch(shared, launch.hopper);
        if (!lies_as_kept(bytes.skew, r.in_bytes))
            with_input_type<Kept>(r.type, [&](auto element) {
                rearrange(items() + begin, staged<decltype(element)>(bytes.skew));
            });
        if (r.reverse)
            turn_round();
    }

    IL_DEVICE_INLINE void store(const il_request &r) const {
        const byte_mover bytes(r.out, place(r), count, r.out_bytes);
        if (count == 0)
            return;
        if (r.reverse)
            turn_round();
        if (!lies_as_kept(bytes.skew, r.out_bytes))
            with_output_type<Kept>(r, [&](auto element) {
                rearrange(staged<decltype(element)>(bytes.skew), items() + begin);
            });
        bytes.flush(shared);
    }

  private:
    static IL_DEVICE_INLINE unsigned within(int64_t position) {
        return static_cast<unsigned>(::min(::max(position, int64_t{0}), int64_t{capacity}));
    }

    /* Of the strip's elements in their arrays. */
    IL_DEVICE_INLINE size_t place(const il_request &r) const {
        return il_place_of(&r, origin + begin, count);
    }

    IL_DEVICE_INLINE bool lies_as_kept(unsigned skew, size_t element_bytes) const {
        return skew == 0 && begin == 0 && !is_scaled<Kept> && element_bytes == sizeof(Kept);
    }

    template <class Element> IL_DEVICE_INLINE Element *staged(unsigned skew) const {
        return reinterpret_cast<Element *>(shared.packs) + skew / sizeof(Element);
    }

    /* In place, so what grows or slides up goes from the top, and all else from the bottom. */
    template <class To, class From>
    IL_DEVICE_INLINE void rearrange(To *to, const From *from) const {
        constexpr unsigned rows = 8;
        constexpr unsigned batch_items = rows * warp_lanes;
        const bool from_top = sizeof(To) == sizeof(From) ? static_cast<const void *>(to) > from
                                                         : sizeof(To) > sizeof(From);
        const unsigned batches = (count + batch_items - 1) / batch_items;
#pragma unroll 1
        for (unsigned turn = 0; turn < batches; turn++) {
            const unsigned first =
                (from_top ? batches - 1 - turn : turn) * batch_items + detail::lane();
            const auto left = static_cast<int>(count - first);
            From held[rows];
#pragma unroll
            for (unsigned row = 0; row < rows; row++)
                held[row] = static_cast<int>(row * warp_lanes) < left
                                ? (from + first)[row * warp_lanes]
                                : From{};
            __syncwarp();
#pragma unroll
            for (unsigned row = 0; row < rows; row++) {
                if (static_cast<int>(row * warp_lanes) < left)
                    (to + first)[row * warp_lanes] = convert<To>(held[row]);
            }
        }
        __syncwarp();
    }

    IL_DEVICE_INLINE void turn_round() const {
        Kept *__restrict__ low = items() + begin;
        Kept *__restrict__ high = low + count - 1;
#pragma unroll 8
        for (unsigned i = detail::lane(); i < count / 2; i += warp_lanes) {
            const Kept held = low[i];
            low[i] = *(high - i);
            *(high - i) = held;
        }
        __syncwarp();
    }
};

/* Every tile waits for the slowest load among those before it. A load from L2 is quick and even, so
 * each block prefetches a later block's tile. */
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
