/* Runs the GPU's code for recurrences on the CPU, one block and one thread at a time. The threads
 * of a phase run in either order, loads arrive as late as they may, and shared memory starts as
 * NaN, so that a missing barrier or wait changes the results. */
#ifndef TESTS_RECURRENCE_TILES_BLOCK_H
#define TESTS_RECURRENCE_TILES_BLOCK_H

#include <cfloat>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

/* The library's headers then leave out their parts that are only C. */
// NOLINTBEGIN(bugprone-reserved-identifier): these stand in for CUDA's
#define __CUDACC__
#define __host__
#define __device__
#define __forceinline__ inline
#define __noinline__
// NOLINTEND(bugprone-reserved-identifier)
#define IL_DEVICE_INLINE inline
using std::isfinite;
using std::isinf;

#include "scan/half.h"
#include "scan/recurrence/cuda/tile.cuh"

// NOLINTNEXTLINE(misc-anonymous-namespace-in-header): each file has its own type of state
namespace {

using namespace il::recurrence;

void require(bool condition, const char *what) {
    if (!condition) {
        std::fprintf(stderr, "a recurrence's kernel %s\n", what);
        std::abort();
    }
}

template <class T> T &aligned(T &object) {
    require(reinterpret_cast<uintptr_t>(&object) % alignof(T) == 0, "makes a misaligned access");
    return object; // NOLINT(bugprone-return-const-ref-from-parameter): none is a temporary
}

struct pending_load {
    void *to;
    const void *from;
    size_t bytes;
};

/* Each file has its own il_total, so no template may be instantiated with that type itself. */
struct published_word {
    bool has_arrived;
    il_total total;
};

struct alignas(IL_PACK_BYTES) shared_pack {
    unsigned char bytes[IL_PACK_BYTES];
};

/* The members are those of cuda_block. */
template <unsigned Threads> struct emulated_block {
    static constexpr unsigned threads = Threads;

    std::vector<published_word> &published;
    std::vector<shared_pack> memory;
    bool runs_backwards;
    unsigned running = 0;
    own_run runs[Threads] = {};
    std::vector<pending_load> started[Threads] = {};
    std::vector<pending_load> committed[Threads] = {};

    template <class Phase> void run_threads(unsigned count, Phase phase) {
        for (unsigned i = 0; i < count; i++)
            phase(running = runs_backwards ? count - 1 - i : i);
    }
    template <class Phase> void all(Phase phase) {
        run_threads(Threads, phase);
    }
    template <class Phases> void first_warp(Phases phases) {
        phases();
    }
    template <class Phase> void lanes(Phase phase) {
        run_threads(32, phase);
    }
    own_run &own(unsigned thread) {
        return runs[thread];
    }
    char *shared() {
        return reinterpret_cast<char *>(memory.data());
    }

    static unsigned highest_bit(unsigned bits) {
        return 31U - static_cast<unsigned>(__builtin_clz(bits));
    }
    static il_state widen(il_state stored) {
        return stored;
    }
    static float widen(f16 stored) {
        return il_float_of_f16(stored.bits);
    }
    static float widen(bf16 stored) {
        return il_float_of_bf16(stored.bits);
    }
    static void narrow(il_state &stored, il_state value) {
        stored = value;
    }
    static void narrow(f16 &stored, float value) {
        stored.bits = il_f16_of_float(value);
    }
    static void narrow(bf16 &stored, float value) {
        stored.bits = il_bf16_of_float(value);
    }

    template <class T> static T read_whole(const T &from) {
        return aligned(from);
    }
    template <class T> static void write_whole(T &to, const T &value) {
        aligned(to) = value;
    }
    template <class T> static T load(const T &from) {
        return aligned(from);
    }
    template <class T> static void store(T &to, const T &value) {
        aligned(to) = aligned(value);
    }

    template <class T> void start_load(T &to, const T &from) {
        std::memset(static_cast<void *>(&aligned(to)), 0xFF, sizeof to);
        started[running].push_back({&to, &aligned(from), sizeof to});
    }

    void await_loads(bool ahead) {
        for (unsigned round = ahead; round < 2; round++) {
            for (const pending_load &load : committed[running])
                std::memcpy(load.to, load.from, load.bytes);
            committed[running] = std::move(started[running]);
            started[running].clear();
        }
    }

    void publish_total(size_t first, unsigned spacing, il_total total) {
        for (size_t word = 0; word < sizeof total / sizeof(uint32_t); word++) {
            require(!published.at(first + word * spacing).has_arrived, "publishes a word twice");
            published[first + word * spacing] = {true, total};
        }
    }

    /* Blocks run in the order of their tickets, so every total that one may wait for is there. */
    il_total await_total(size_t first, unsigned /*spacing*/) {
        const published_word &word = published.at(first);
        require(word.has_arrived, "waits for a total that no earlier block has published");
        return word.total;
    }
};

template <unsigned Threads, class Factor, class Value, bool Backward, bool Across, bool Tuned>
void run_grid(const il_recurrence_params &params, size_t blocks) {
    using block_type = emulated_block<Threads>;
    const il_tile_plan &plan = params.plan;
    const size_t length = params.length ? *params.length : params.walk.axes.dimensions[0].length;
    std::vector<published_word> published(blocks * plan.slot_words);
    for (unsigned index = 0; index < blocks; index++) {
        block_type block{published, std::vector<shared_pack>(plan.shared_bytes / IL_PACK_BYTES),
                         (index + length) % 2 == 0};
        std::memset(block.shared(), 0xFF, plan.shared_bytes);
        solver<block_type, Factor, Value, Backward, Across, Tuned>::run(block, params, length,
                                                                        index);
    }
}

template <unsigned Along, unsigned Across, class Factor, class Value, bool Tuned>
void run_kernel(const il_recurrence_params &params, size_t blocks) {
    using kernel = void(const il_recurrence_params &, size_t);
    kernel *const kernels[2][2] = {{run_grid<Along, Factor, Value, false, false, Tuned>,
                                    run_grid<Across, Factor, Value, false, true, Tuned>},
                                   {run_grid<Along, Factor, Value, true, false, Tuned>,
                                    run_grid<Across, Factor, Value, true, true, Tuned>}};
    kernels[il_is_backward(params.walk.form)][params.plan.is_across](params, blocks);
}

} // namespace

#define DEFINE_EMULATED_KERNELS(name, factor, value, threads)                                      \
    extern "C" void emulate_##name(const il_recurrence_params *params, size_t blocks) {            \
        run_kernel<threads, threads, stored_##factor, stored_##value, false>(*params, blocks);     \
    }

#define DEFINE_EMULATED_TUNED_KERNELS(name, type)                                                  \
    extern "C" void emulate_tuned_##name(const il_recurrence_params *params, size_t blocks) {      \
        run_kernel<IL_TUNED_THREADS(false), IL_TUNED_THREADS(true), stored_##type, stored_##type,  \
                   true>(*params, blocks);                                                         \
    }

#endif
