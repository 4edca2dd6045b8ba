/* The kernels of recurrences, and the block of CUDA threads on which tile.cuh runs. */
#ifndef IL_SCAN_RECURRENCE_CUDA_KERNEL_CUH
#define IL_SCAN_RECURRENCE_CUDA_KERNEL_CUH

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>

#include "scan/cuda/tile_state.cuh"
#include "scan/recurrence/cuda/tile.cuh"

namespace il::recurrence {

template <unsigned Threads> struct cuda_block {
    static constexpr unsigned threads = Threads;
    static constexpr unsigned total_words = sizeof(il_total) / sizeof(uint32_t);

    const il_scan_params &params;
    uint32_t tag;
    own_run mine;

    /* ---- Phases ---- */

    template <class Phase> IL_DEVICE_INLINE void all(Phase phase) const {
        phase(threadIdx.x);
        __syncthreads();
    }

    /* The other warps wait while the first one runs phases of its `lanes`. */
    template <class Phases> IL_DEVICE_INLINE void first_warp(Phases phases) const {
        if (threadIdx.x < warp_lanes)
            phases();
        __syncthreads();
    }

    template <class Phase> IL_DEVICE_INLINE void lanes(Phase phase) const {
        phase(threadIdx.x);
        __syncwarp();
    }

    IL_DEVICE_INLINE own_run &own(unsigned /*thread*/) {
        return mine;
    }

    IL_DEVICE_INLINE char *shared() const {
        extern __shared__ __align__(IL_BANKS_BYTES) uint4 memory[];
        return reinterpret_cast<char *>(memory);
    }

    /* ---- Numbers ---- */

    static IL_DEVICE_INLINE unsigned highest_bit(unsigned bits) {
        return 31 - __clz(static_cast<int>(bits));
    }

    static IL_DEVICE_INLINE il_state widen(il_state stored) {
        return stored;
    }
    static IL_DEVICE_INLINE float widen(f16 stored) {
        return __half2float(__ushort_as_half(stored.bits));
    }
    static IL_DEVICE_INLINE float widen(bf16 stored) {
        return __uint_as_float(unsigned{stored.bits} << 16);
    }

    static IL_DEVICE_INLINE void narrow(il_state &stored, il_state value) {
        stored = value;
    }
    static IL_DEVICE_INLINE void narrow(f16 &stored, float value) {
        stored.bits = __half_as_ushort(__float2half_rn(value));
    }
    static IL_DEVICE_INLINE void narrow(bf16 &stored, float value) {
        stored.bits = __bfloat16_as_ushort(__float2bfloat16_rn(value));
    }

    /* ---- Memory ---- */

    /* These two make one access of a pack, which the compiler would split into its elements. */
    template <class Pack> static IL_DEVICE_INLINE Pack read_whole(const Pack &from) {
        const uint4 words = reinterpret_cast<const uint4 &>(from);
        Pack pack;
        memcpy(&pack, &words, sizeof pack);
        return pack;
    }

    template <class Pack> static IL_DEVICE_INLINE void write_whole(Pack &to, const Pack &pack) {
        uint4 words;
        memcpy(&words, &pack, sizeof pack);
        reinterpret_cast<uint4 &>(to) = words;
    }

    /* Addresses come from shared memory, so the compiler must be told that they are global. */
    template <class T> static IL_DEVICE_INLINE T load(const T &from) {
        __builtin_assume(__isGlobal(&from));
        return from;
    }

    template <class T> static IL_DEVICE_INLINE void store(T &to, const T &value) {
        __builtin_assume(__isGlobal(&to));
        if constexpr (alignof(T) == IL_PACK_BYTES)
            write_whole(to, read_whole(value));
        else
            to = value;
    }

    /* A copy must be aligned to its size, and a complex number is aligned only to its parts. */
    template <class T> IL_DEVICE_INLINE void start_load(T &to, const T &from) const {
#pragma unroll
        for (unsigned at = 0; at < sizeof(T); at += alignof(T))
            __pipeline_memcpy_async(reinterpret_cast<char *>(&to) + at,
                                    reinterpret_cast<const char *>(&from) + at, alignof(T));
    }

    /* Waits for this thread's loads, except those that it has started in this phase if `ahead`. */
    IL_DEVICE_INLINE void await_loads(bool ahead) const {
        __pipeline_commit();
        if (ahead)
            __pipeline_wait_prior(1);
        else
            __pipeline_wait_prior(0);
    }

    /* ---- Look-back. The words of one total are `spacing` apart. ---- */

    IL_DEVICE_INLINE void publish_total(size_t first, unsigned spacing, il_total total) const {
        uint32_t parts[total_words];
        memcpy(parts, &total, sizeof total);
#pragma unroll
        for (unsigned i = 0; i < total_words; i++)
            ptx::store_relaxed(published_words(params) + first + size_t{i} * spacing,
                               tagged(parts[i], tag));
    }

    IL_DEVICE_INLINE il_total await_total(size_t first, unsigned spacing) const {
        uint32_t parts[total_words];
        for (uint64_t polls = 1;; polls++) {
            bool arrived = true;
            bool overwritten = false;
#pragma unroll
            for (unsigned i = 0; i < total_words; i++) {
                const uint64_t word =
                    ptx::load_relaxed(published_words(params) + first + size_t{i} * spacing);
                parts[i] = static_cast<uint32_t>(word);
                arrived &= tag_of(word) == tag;
                overwritten |= tag_of(word) > tag;
            }
            if (arrived || abandon_if_stuck(params, overwritten, polls))
                break;
        }
        il_total total;
        memcpy(&total, parts, sizeof total);
        return total;
    }
};

/* Every thread calls this. The ticket passes through memory that the tree overwrites later. */
template <class Block> IL_DEVICE_INLINE ticket take_ticket(const Block &block) {
    ticket &taken = *reinterpret_cast<ticket *>(block.shared());
    if (threadIdx.x == 0)
        taken = ticket::take(block.params);
    __syncthreads();
    return taken;
}

template <unsigned Threads, class Factor, class Value, bool Backward, bool Across, bool Tuned>
IL_DEVICE_INLINE void solve_block(const il_recurrence_params &params) {
    using block_type = cuda_block<Threads>;
    const size_t most = params.walk.axes.dimensions[0].length;
    block_type block{params.common, 0, {}};
    ptx::await_earlier_kernel();
    const size_t length = params.length ? *params.length : most;
    if (!accept_length(params.common, length, most))
        return;

    const ticket taken = params.plan.looks_back ? take_ticket(block) : ticket{blockIdx.x, 0};
    if (taken.index >= gridDim.x) {
        abandon(params.common, IL_SCAN_FAULT_COLLISION);
        return;
    }
    block.tag = taken.tag;
    solver<block_type, Factor, Value, Backward, Across, Tuned>::run(block, params, length,
                                                                    taken.index);
    if (block.tag == ticket::last_tag && count_finished_block(params.common))
        clear_published_words(params.common);
}

/* This limits the registers, so that they allow about as many blocks as shared memory does. */
constexpr unsigned blocks_per_sm(unsigned threads, bool backward, bool tuned) {
    if (tuned)
        return 1024 / threads;
    return backward ? 6 : 8;
}

} // namespace il::recurrence

#define IL_DEFINE_RECURRENCE_KERNEL(name, factor, value, threads, tuned, backward, across)         \
    extern "C" __global__ void __launch_bounds__(                                                  \
        threads, il::recurrence::blocks_per_sm(threads, backward, tuned))                          \
        il_recurrence_##name(const __grid_constant__ il_recurrence_params params) {                \
        using namespace il::recurrence;                                                            \
        solve_block<threads, stored_##factor, stored_##value, backward, across, tuned>(params);    \
    }

#define IL_DEFINE_PASSES(name, across, ...)                                                        \
    IL_DEFINE_RECURRENCE_KERNEL(forward_##name, __VA_ARGS__, false, across)                        \
    IL_DEFINE_RECURRENCE_KERNEL(backward_##name, __VA_ARGS__, true, across)

#define IL_DEFINE_RECURRENCE_KERNELS(name, ...)                                                    \
    IL_DEFINE_PASSES(name##_along, false, __VA_ARGS__, false)                                      \
    IL_DEFINE_PASSES(name##_across, true, __VA_ARGS__, false)

#define IL_DEFINE_TUNED_KERNELS(name, type)                                                        \
    IL_DEFINE_PASSES(tuned_##name##_along, false, type, type, IL_TUNED_THREADS(false), true)       \
    IL_DEFINE_PASSES(tuned_##name##_across, true, type, type, IL_TUNED_THREADS(true), true)

#endif
