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
    static constexpr unsigned pack_bytes = sizeof(pack<Kept>);
    static constexpr unsigned pack_items = pack<Kept>::count;
    static constexpr unsigned capacity = warp_lanes * packs_per_lane * pack_items;

    /* Bytes arrive with the alignment that they had, which can take one more pack. */
    struct alignas(128) storage {
        pack<Kept> packs[warp_lanes * packs_per_lane + 1];
        uint64_t barrier;
    };

    storage &shared;
    int64_t
        origin; /* which of the request's elements is at position 0; negative before the first */
    unsigned begin; /* the positions that have elements */
    unsigned end;

    IL_DEVICE_INLINE strip(storage &room, int64_t element, size_t count)
        : shared(room), origin(element), begin(within(-element)),
          end(within(static_cast<int64_t>(count) - element)) {}

    IL_DEVICE_INLINE Kept &operator[](unsigned position) const {
        return reinterpret_cast<Kept *>(shared.packs)[position];
    }

    /* The warp must synchronise before it reads the strip. */
    IL_DEVICE_INLINE void load(const il_launch &launch) const {
        const il_request &r = launch.request;
        if (begin == end)
            return;
        const char *from = static_cast<const char *>(r.in) + place(r) * r.in_bytes;
        const unsigned skew = reinterpret_cast<uintptr_t>(from) % pack_bytes;
        fetch(from - skew, skew, skew + (end - begin) * static_cast<unsigned>(r.in_bytes),
              launch.hopper);
        if (skew > 0 || begin > 0 || r.reverse || !is_kept(r.in_bytes))
            with_input_type<Kept>(
                r.type, [&](auto element) { arrange<decltype(element)>(skew, r.reverse); });
    }

    /* Stores by the lanes themselves are faster than bulk copies, in scan/large. */
    IL_DEVICE_INLINE void store(const il_request &r) const {
        auto *to = reinterpret_cast<uint4 *>(static_cast<char *>(r.out) + place(r) * r.out_bytes);
        if (begin > 0 || end < capacity || !is_kept(r.out_bytes) ||
            reinterpret_cast<uintptr_t>(to) % pack_bytes != 0) {
            with_output_type<Kept>(r, [&](auto element) {
                store_elements(reinterpret_cast<decltype(element) *>(to), r.reverse);
            });
        } else if (r.reverse) {
            each_pack([&](unsigned /*row*/, unsigned i) {
                store_once(to + i, shared.packs[capacity / pack_items - 1 - i].reversed());
            });
        } else {
            each_pack([&](unsigned /*row*/, unsigned i) { store_once(to + i, shared.packs[i]); });
        }
    }

  private:
    static constexpr int lanes = warp_lanes;

    static IL_DEVICE_INLINE unsigned within(int64_t position) {
        return static_cast<unsigned>(::min(::max(position, int64_t{0}), int64_t{capacity}));
    }

    static IL_DEVICE_INLINE bool is_kept(size_t element_bytes) {
        return !is_scaled<Kept> && element_bytes == sizeof(Kept);
    }

    /* Of the strip's elements in their arrays. */
    IL_DEVICE_INLINE size_t place(const il_request &r) const {
        return il_place_of(&r, origin + begin, end - begin);
    }

    /* Of the element that is so far from the lowest address. */
    IL_DEVICE_INLINE int position_of(int offset, bool reverse) const {
        return reverse ? static_cast<int>(end) - 1 - offset : static_cast<int>(begin) + offset;
    }

    template <class Move> static IL_DEVICE_INLINE void each_pack(Move move) {
#pragma unroll
        for (unsigned row = 0; row < packs_per_lane; row++)
            move(row, row * warp_lanes + detail::lane());
    }

    /* Marked as not wanted again, which leaves the cache to the prefetched tiles. */
    template <class Value> static IL_DEVICE_INLINE void store_once(void *to, Value value) {
        using word = unsigned_of_size<sizeof(Value)>;
        __stcs(static_cast<word *>(to), bits_as<word>(value));
    }

    /* Copies the bytes from `first` up to `last`, as they are, and reads none around them. */
    IL_DEVICE_INLINE void fetch(const char *aligned, unsigned first, unsigned last,
                                bool bulk) const {
        const unsigned first_pack = first > 0;
        const unsigned whole = ::max(last / pack_bytes, first_pack) - first_pack;
        const auto *from = reinterpret_cast<const uint4 *>(aligned) + first_pack;
        auto *to = reinterpret_cast<uint4 *>(shared.packs) + first_pack;
        if (bulk && whole > 0 && detail::lane() == 0)
            ptx::start_bulk_load(to, from, whole * pack_bytes, &shared.barrier);
        if (!bulk)
            fetch_packs(to, from, whole);

        /* Half of the warp takes the broken pack at each end. */
        const bool at_start = detail::lane() < pack_bytes;
        const unsigned at =
            (at_start ? 0 : (first_pack + whole) * pack_bytes) + detail::lane() % pack_bytes;
        if (at >= first && at < last && (!at_start || first > 0))
            reinterpret_cast<char *>(shared.packs)[at] = aligned[at];
        __syncwarp();
        if (bulk && whole > 0)
            ptx::await_bulk_load(&shared.barrier);
    }

    /* A load waits long in a busy GPU's queues, so all of them are under way at once. */
    static IL_DEVICE_INLINE void fetch_packs(uint4 *to, const uint4 *from, unsigned count) {
        uint4 loaded[packs_per_lane];
        each_pack([&](unsigned row, unsigned i) {
            loaded[row] = i < count ? __ldcg(from + i) : uint4{};
        });
        each_pack([&](unsigned row, unsigned i) {
            if (i < count)
                to[i] = loaded[row];
        });
    }

    /* Turns the fetched bytes into items, in place. Registers hold the whole strip meanwhile, or
     * half of one of f16 or bf16, which only ever moves down. */
    template <class Element> IL_DEVICE_INLINE void arrange(unsigned skew, bool reverse) const {
        constexpr int batch = capacity / warp_lanes / (is_half<Kept> ? 2 : 1);
        const auto *fetched =
            reinterpret_cast<const Element *>(shared.packs) + skew / sizeof(Element);
        const auto count = static_cast<int>(end - begin);
#pragma unroll 1
        for (int first = 0; first < int{capacity}; first += batch * lanes) {
            const int offset = first + static_cast<int>(detail::lane());
            Element held[batch];
#pragma unroll
            for (int i = 0; i < batch; i++)
                held[i] = fetched[offset + i * lanes];
            __syncwarp();
            Kept *to = &(*this)[position_of(offset, reverse)];
#pragma unroll
            for (int i = 0; i < batch; i++, to += reverse ? -lanes : lanes) {
                if (i * lanes < count - offset)
                    *to = convert<Kept>(held[i]);
            }
        }
    }

    /* Rows begin where sectors of memory do, so that few stores write only part of one. */
    template <class Element> IL_DEVICE_INLINE void store_elements(Element *to, bool reverse) const {
        const auto early =
            static_cast<int>(reinterpret_cast<uintptr_t>(to) / sizeof(Element) % warp_lanes);
        const auto count = static_cast<int>(end - begin);
#pragma unroll 8
        for (int row = -early; row < count; row += lanes) {
            if (const int offset = row + static_cast<int>(detail::lane());
                offset >= 0 && offset < count)
                store_once(to + offset, convert<Element>((*this)[position_of(offset, reverse)]));
        }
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
