/* Scans and reductions for your own kernels, over a warp or a block. Needs C++17 and no library.
 *
 *     __shared__ il::block_storage<float, 256> storage;
 *     float items[4] = ...;                                  each thread has four in a row
 *     float total = il::block_inclusive_scan(items, -0.0f, il::plus{}, storage);
 *
 * An operator is any associative `T op(T left, T right)`; it need not commute. T is any trivial
 * type. Operands are grouped as il_scan groups them, so a float sum has il_scan's bits, whatever
 * the shape of the block, unless compiler flags flush subnormals. The identity of a float sum is
 * -0.0, and a first exclusive result is the identity, where il_scan gives +0.
 *
 * Every thread of the warp or block must make the call. Threads count in CUDA's own order, x first.
 */
#ifndef INTERLACE_SCAN_CUH
#define INTERLACE_SCAN_CUH

#include <string.h>

#define IL_DEVICE_INLINE __device__ __forceinline__

namespace il {

struct plus {
    template <class T> IL_DEVICE_INLINE T operator()(T left, T right) const {
        return left + right;
    }
};

constexpr unsigned warp_lanes = 32;

template <class T> struct prefixes {
    T exclusive; /* of all that comes before an item or a range */
    T inclusive; /* the same, with the item or range itself */
};

/* Declare it __shared__. Put a __syncthreads() between two uses. */
template <class T, unsigned Threads> struct block_storage {
    static_assert(Threads > 0 && Threads % warp_lanes == 0 && Threads <= 1024,
                  "Threads must be the size of the block, in whole warps");
    T warp_totals[Threads / warp_lanes];
};

/* Not part of the interface: it may change in any release. */
namespace detail {

constexpr unsigned all_lanes = 0xFFFFFFFF;

/* Rounded up. */
__host__ __device__ constexpr unsigned log2(unsigned count) {
    unsigned bits = 0;
    while ((1U << bits) < count)
        bits++;
    return bits;
}

IL_DEVICE_INLINE unsigned thread_rank() {
    return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

IL_DEVICE_INLINE unsigned lane() {
    return thread_rank() % warp_lanes;
}

template <class T> IL_DEVICE_INLINE T value_in_lane(T value, unsigned source) {
    unsigned words[(sizeof(T) + 3) / 4] = {};
    memcpy(words, &value, sizeof value);
#pragma unroll
    for (unsigned &word : words)
        word = __shfl_sync(all_lanes, word, static_cast<int>(source));
    memcpy(&value, words, sizeof value);
    return value;
}

/* ---- Trees ----
 * A scan takes two steps, so that layers can be stacked. `build` returns the total of a range, and
 * keeps the total of the left half of every aligned block in it. `descend` is told the prefixes at
 * the two ends of the range, and finds the one in the middle of each block. */

/* Over one thread's items. They are visited in the order 0 ^ twist, 1 ^ twist, ..., by which lanes
 * can keep to different banks of shared memory. */
template <class T, unsigned Items> struct thread_tree {
    static_assert(Items > 0 && (Items & (Items - 1)) == 0, "Items must be a power of two");
    static constexpr unsigned half = Items / 2;
    thread_tree<T, half> visited_first, visited_second;
    T left;

    /* read(index) returns an item. */
    template <class Op, class Read>
    IL_DEVICE_INLINE T build(Op op, Read read, unsigned twist = 0, unsigned step = 0) {
        const T first = visited_first.build(op, read, twist, step);
        const T second = visited_second.build(op, read, twist, step + half);
        left = twist & half ? second : first;
        return op(left, twist & half ? first : second);
    }

    /* write(index, prefixes) receives an item's result. */
    template <class Op, class Write>
    IL_DEVICE_INLINE void descend(Op op, prefixes<T> ends, Write write, unsigned twist = 0,
                                  unsigned step = 0) const {
        const T middle = op(ends.exclusive, left);
        const bool twisted = twist & half;
        visited_first.descend(
            op, {twisted ? middle : ends.exclusive, twisted ? ends.inclusive : middle}, write,
            twist, step);
        visited_second.descend(
            op, {twisted ? ends.exclusive : middle, twisted ? middle : ends.inclusive}, write,
            twist, step + half);
    }
};

template <class T> struct thread_tree<T, 1> {
    template <class Op, class Read>
    IL_DEVICE_INLINE T build(Op /*op*/, Read read, unsigned twist = 0, unsigned step = 0) {
        return read(step ^ twist);
    }

    template <class Op, class Write>
    IL_DEVICE_INLINE void descend(Op /*op*/, prefixes<T> ends, Write write, unsigned twist = 0,
                                  unsigned step = 0) const {
        write(step ^ twist, ends);
    }
};

/* Over one value a lane, in each aligned group of 2^Levels lanes. */
template <class T, unsigned Levels = log2(warp_lanes)> struct warp_tree {
    T left[Levels > 0 ? Levels : 1]; /* in this lane's block of 2, of 4, ... */

    template <class Op> IL_DEVICE_INLINE T build(Op op, T value) {
#pragma unroll
        for (int level = 0; level < int{Levels}; level++) {
            const T other = value_in_lane(value, lane() ^ (1U << level));
            const bool on_right = (lane() >> level) & 1;
            left[level] = on_right ? other : value;
            value = op(left[level], on_right ? value : other);
        }
        return value;
    }

    template <class Op> IL_DEVICE_INLINE prefixes<T> descend(Op op, prefixes<T> ends) const {
#pragma unroll
        for (int level = int{Levels} - 1; level >= 0; level--) {
            const T middle = op(ends.exclusive, left[level]);
            const bool on_right = (lane() >> level) & 1;
            ends = {on_right ? middle : ends.exclusive, on_right ? ends.inclusive : middle};
        }
        return ends;
    }
};

/* Over one value a thread. `build` contains a __syncthreads(). */
template <class T, unsigned Threads> struct block_tree {
    static constexpr unsigned warp_count = Threads / warp_lanes;
    static constexpr unsigned padded_warps = 1U << log2(warp_count);
    warp_tree<T> lanes;
    warp_tree<T, log2(warp_count)> warps; /* every warp has a copy, with a lane a warp */

    template <class Op>
    IL_DEVICE_INLINE T build(Op op, T value, T identity, block_storage<T, Threads> &storage) {
        value = lanes.build(op, value);
        if (lane() == 0)
            storage.warp_totals[thread_rank() / warp_lanes] = value;
        __syncthreads();
        return build_warps(op, identity, storage);
    }

    /* The end of `build`. Doing it again later frees its registers in between. */
    template <class Op>
    IL_DEVICE_INLINE T build_warps(Op op, T identity, const block_storage<T, Threads> &storage) {
        const unsigned warp = lane() % padded_warps;
        const T total = warps.build(op, warp < warp_count ? storage.warp_totals[warp] : identity);
        if constexpr (warp_count == padded_warps)
            return total;
        else /* the tree's root would group the last warps in another way than their prefix does */
            return value_in_lane(warps.descend(op, {identity, total}).exclusive, warp_count);
    }

    template <class Op> IL_DEVICE_INLINE prefixes<T> descend(Op op, prefixes<T> ends) const {
        return lanes.descend(op,
                             value_in_lane(warps.descend(op, ends), thread_rank() / warp_lanes));
    }
};

template <class T, unsigned Items, unsigned Threads, class Op>
IL_DEVICE_INLINE T block_scan(T (&items)[Items], T identity, Op op,
                              block_storage<T, Threads> &storage, bool exclusive) {
    thread_tree<T, Items> own;
    block_tree<T, Threads> block;
    const T own_total = own.build(op, [&](unsigned i) { return items[i]; });
    const T total = block.build(op, own_total, identity, storage);
    own.descend(op, block.descend(op, {identity, total}), [&](unsigned i, prefixes<T> found) {
        items[i] = exclusive ? found.exclusive : found.inclusive;
    });
    return total;
}

} // namespace detail

/* ---- A warp ---- */

/* Every lane gets the total. */
template <class T, class Op> IL_DEVICE_INLINE T warp_reduce(T value, Op op) {
    detail::warp_tree<T> tree;
    return tree.build(op, value);
}

template <class T, class Op> IL_DEVICE_INLINE prefixes<T> warp_scan(T value, T identity, Op op) {
    detail::warp_tree<T> tree;
    const T total = tree.build(op, value);
    return tree.descend(op, {identity, total});
}

/* ---- A block ----
 * Each thread has a power of two of consecutive items. All return the total to every thread. */

template <class T, unsigned Items, unsigned Threads, class Op>
IL_DEVICE_INLINE T block_reduce(const T (&items)[Items], T identity, Op op,
                                block_storage<T, Threads> &storage) {
    detail::thread_tree<T, Items> own;
    detail::block_tree<T, Threads> block;
    return block.build(op, own.build(op, [&](unsigned i) { return items[i]; }), identity, storage);
}

template <class T, unsigned Items, unsigned Threads, class Op>
IL_DEVICE_INLINE T block_inclusive_scan(T (&items)[Items], T identity, Op op,
                                        block_storage<T, Threads> &storage) {
    return detail::block_scan(items, identity, op, storage, false);
}

template <class T, unsigned Items, unsigned Threads, class Op>
IL_DEVICE_INLINE T block_exclusive_scan(T (&items)[Items], T identity, Op op,
                                        block_storage<T, Threads> &storage) {
    return detail::block_scan(items, identity, op, storage, true);
}

} // namespace il

#endif
