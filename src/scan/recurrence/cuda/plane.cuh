/* Moves one operand's elements of a tile between global memory, shared memory and registers.
 *
 * The threads copy a tile together, so that adjacent threads touch adjacent addresses. Each thread
 * then works on its own run. A plane's layout lets both steps avoid bank conflicts:
 *
 *     across lines   Row i has step i of every thread's run.
 *     along lines    Each run is contiguous, and its packs are swizzled within each 128 bytes. */
#ifndef IL_SCAN_RECURRENCE_CUDA_PLANE_CUH
#define IL_SCAN_RECURRENCE_CUDA_PLANE_CUH

#include "scan/recurrence/cuda/params.h"
#include "scan/recurrence/steps.h"

namespace il::recurrence {

struct f16 {
    uint16_t bits;
};

struct bf16 {
    uint16_t bits;
};

using stored_F16 = f16;
using stored_BF16 = bf16;
using stored_F32 = float;
using stored_F64 = double;
using stored_C64 = il_state;
using stored_C128 = il_state;

IL_DEVICE_INLINE constexpr unsigned bits_of(unsigned power_of_two) {
    unsigned bits = 0;
    while (power_of_two >> bits > 1)
        bits++;
    return bits;
}

/* Numbers the threads so that adjacent ones have the runs that are nearest in memory. */
template <bool Across> struct thread_map {
    unsigned run_bits;
    unsigned line_bits;

    IL_DEVICE_INLINE unsigned line_shift() const {
        return Across ? 0 : run_bits;
    }
    IL_DEVICE_INLINE unsigned run_shift() const {
        return Across ? line_bits : 0;
    }
    IL_DEVICE_INLINE unsigned line(unsigned thread) const {
        return thread >> line_shift() & ((1U << line_bits) - 1);
    }
    IL_DEVICE_INLINE unsigned run(unsigned thread) const {
        return thread >> run_shift() & ((1U << run_bits) - 1);
    }
    IL_DEVICE_INLINE unsigned thread(unsigned line, unsigned run) const {
        return line << line_shift() | run << run_shift();
    }
};

/* This is the part of one operand that a tile covers. */
struct window {
    char *const *origins; /* These are the addresses of the lines' first positions. */
    ptrdiff_t stride;
    size_t first; /* This is the tile's first position. */
    unsigned steps;
    unsigned lines;
    bool has_packs; /* It consists of whole, aligned packs. */

    /* Returns the address of an element, which is `step` positions into the tile. */
    IL_DEVICE_INLINE char *at(unsigned line, unsigned step) const {
        return origins[line] + static_cast<ptrdiff_t>(first) * stride + step * stride;
    }
};

using batch = il_state[IL_BATCH_STEPS];

template <class Block, class T, bool Across> struct plane {
    static constexpr unsigned threads = Block::threads;
    static constexpr unsigned bytes = sizeof(T);
    static constexpr unsigned pack_items = IL_PACK_BYTES / bytes;
    static constexpr unsigned run_packs = IL_RUN_STEPS / pack_items;
    static constexpr unsigned batch_packs = IL_BATCH_STEPS / pack_items;
    static constexpr unsigned row_packs = IL_BANKS_BYTES / IL_PACK_BYTES;

    struct alignas(IL_PACK_BYTES) pack {
        T items[pack_items];
    };

    char *memory;
    thread_map<Across> map;
    bool descends;
    bool interleaves;

    /* ---- Single elements ---- */

    /* Padding would avoid the conflicts too, but cp.async is far slower if one line of the cache
     * goes to several rows of the banks. */
    IL_DEVICE_INLINE pack &pack_at(unsigned thread, unsigned index) const {
        const unsigned swizzle =
            run_packs < row_packs ? thread * run_packs / row_packs % run_packs : thread % row_packs;
        return reinterpret_cast<pack *>(memory)[thread * run_packs + (index ^ swizzle)];
    }

    IL_DEVICE_INLINE T &item(unsigned thread, unsigned i) const {
        if constexpr (Across)
            return reinterpret_cast<T *>(memory)[i * threads + thread];
        else
            return pack_at(thread, i / pack_items).items[(descends ? ~i : i) % pack_items];
    }

    IL_DEVICE_INLINE il_state get(unsigned thread, unsigned i) const {
        return Block::widen(item(thread, i));
    }

    IL_DEVICE_INLINE void set(unsigned thread, unsigned i, il_state value) const {
        Block::narrow(item(thread, i), value);
    }

    IL_DEVICE_INLINE void conjugate(unsigned thread) const {
#pragma unroll 1
        for (unsigned i = 0; i < IL_RUN_STEPS; i++)
            set(thread, i, il_conjugate(get(thread, i)));
    }

    /* ---- A batch of steps in registers. `Flipped` holds along lines that descend. ---- */

    template <bool Flipped>
    IL_DEVICE_INLINE void read(unsigned thread, unsigned index, batch &values) const {
#pragma unroll
        for (unsigned p = 0; p < batch_packs; p++) {
            il_state *part = values + size_t{p} * pack_items;
            const pack loaded =
                Across ? pack{} : Block::read_whole(pack_at(thread, index * batch_packs + p));
#pragma unroll
            for (unsigned i = 0; i < pack_items; i++)
                part[i] = Across ? get(thread, index * IL_BATCH_STEPS + p * pack_items + i)
                                 : Block::widen(loaded.items[Flipped ? pack_items - 1 - i : i]);
        }
    }

    template <bool Flipped>
    IL_DEVICE_INLINE void write(unsigned thread, unsigned index, const batch &values) const {
#pragma unroll
        for (unsigned p = 0; p < batch_packs; p++) {
            const il_state *part = values + size_t{p} * pack_items;
            pack stored = {};
#pragma unroll
            for (unsigned i = 0; i < pack_items; i++)
                Block::narrow(Across ? item(thread, index * IL_BATCH_STEPS + p * pack_items + i)
                                     : stored.items[Flipped ? pack_items - 1 - i : i],
                              part[i]);
            if constexpr (!Across)
                Block::write_whole(pack_at(thread, index * batch_packs + p), stored);
        }
    }

    /* ---- Copies ----
     * A unit is a pack or an element, and each thread copies a run's worth of them. These functions
     * call visit(shared, global, k, is_inside) for `Count` of the thread's units from `first` on,
     * where k counts from 0. */

    /* The threads take the units in the order of the plane. */
    template <class Unit, unsigned Count, class Visit>
    IL_DEVICE_INLINE void visit_across(unsigned thread, const window &w, unsigned first,
                                       Visit visit) const {
        constexpr unsigned items = sizeof(Unit) / bytes;
        const unsigned owner = thread * items % threads;
        const unsigned i = thread * items / threads + first * items;
        const unsigned step = map.run(owner) * IL_RUN_STEPS + i;
        if (map.line(owner) >= w.lines)
            return;
        char *global = w.at(map.line(owner), step);
#pragma unroll
        for (unsigned k = 0; k < Count; k++, global += items * w.stride)
            visit(reinterpret_cast<Unit &>(item(owner, i + k * items)),
                  reinterpret_cast<Unit *>(global), k, step + k * items < w.steps);
    }

    /* Along lines, a thread's units are all at the same step of their runs. */
    template <class Unit> IL_DEVICE_INLINE Unit &unit_at(unsigned owner, unsigned i) const {
        if constexpr (sizeof(Unit) == bytes)
            return reinterpret_cast<Unit &>(item(owner, i));
        else
            return pack_at(owner, i / pack_items);
    }

    /* Returns the unit's lowest address. */
    template <class Unit>
    IL_DEVICE_INLINE char *address_of(const window &w, unsigned line, unsigned step) const {
        return w.at(line, step) - (descends ? sizeof(Unit) - bytes : 0);
    }

    /* Each line has a warp or more, so a thread stays within one. */
    template <class Unit, unsigned Count, class Visit>
    IL_DEVICE_INLINE void visit_long_lines(unsigned thread, const window &w, unsigned first,
                                           Visit visit) const {
        constexpr unsigned items = sizeof(Unit) / bytes;
        const unsigned line = interleaves ? thread & ((1U << map.line_bits) - 1) : map.line(thread);
        const unsigned place = interleaves ? thread >> map.line_bits : map.run(thread);
        const unsigned spacing = items << map.run_bits;
        const unsigned step = place * items + first * spacing;
        if (line >= w.lines)
            return;
        const unsigned owner = map.thread(line, step / IL_RUN_STEPS);
        char *global = address_of<Unit>(w, line, step);
#pragma unroll
        for (unsigned k = 0; k < Count; k++, global += spacing * w.stride)
            visit(unit_at<Unit>(owner + k * (spacing / IL_RUN_STEPS), step % IL_RUN_STEPS),
                  reinterpret_cast<Unit *>(global), k, step + k * spacing < w.steps);
    }

    /* The threads take the units line by line. */
    template <class Unit, unsigned Count, class Visit>
    IL_DEVICE_INLINE void visit_short_lines(unsigned thread, const window &w, unsigned first,
                                            Visit visit) const {
        constexpr unsigned items = sizeof(Unit) / bytes;
        const unsigned i = thread * items % IL_RUN_STEPS;
#pragma unroll
        for (unsigned k = 0; k < Count; k++) {
            const unsigned owner =
                thread * items / IL_RUN_STEPS + (first + k) * (threads * items / IL_RUN_STEPS);
            const unsigned step = map.run(owner) * IL_RUN_STEPS + i;
            visit(unit_at<Unit>(owner, i),
                  reinterpret_cast<Unit *>(address_of<Unit>(w, map.line(owner), step)), k,
                  map.line(owner) < w.lines && step < w.steps);
        }
    }

    template <class Unit, unsigned Count, class Visit>
    IL_DEVICE_INLINE void visit_units(unsigned thread, const window &w, unsigned first,
                                      Visit visit) const {
        if constexpr (Across)
            visit_across<Unit, Count>(thread, w, first, visit);
        else if (map.run_bits >= IL_RUN_BITS)
            visit_long_lines<Unit, Count>(thread, w, first, visit);
        else
            visit_short_lines<Unit, Count>(thread, w, first, visit);
    }

    /* Visits all of the thread's units. */
    template <class Unit, class Visit>
    IL_DEVICE_INLINE void visit_all(unsigned thread, const window &w, Visit visit) const {
        constexpr unsigned count = 4;
        constexpr unsigned units = IL_RUN_STEPS * sizeof(T) / sizeof(Unit);
#pragma unroll 1
        for (unsigned first = 0; first < units; first += count)
            visit_units<Unit, count>(thread, w, first, visit);
    }

    /* No asynchronous copy is as narrow as 16 bits, so several loads go to registers first. */
    IL_DEVICE_INLINE void load_through_registers(unsigned thread, const window &w) const {
#pragma unroll 1
        for (unsigned first = 0; first < IL_RUN_STEPS; first += IL_BATCH_STEPS) {
            T loaded[IL_BATCH_STEPS] = {};
            visit_units<T, IL_BATCH_STEPS>(thread, w, first,
                                           [&](T &, const T *from, unsigned k, bool is_inside) {
                                               if (is_inside)
                                                   loaded[k] = Block::load(*from);
                                           });
            visit_units<T, IL_BATCH_STEPS>(
                thread, w, first, [&](T &to, const T *, unsigned k, bool) { to = loaded[k]; });
        }
    }

    /* The elements have arrived once the block has awaited its loads. */
    IL_DEVICE_INLINE void start_loading(Block &block, unsigned thread, const window &w) const {
        const auto start = [&](auto &to, const auto *from, unsigned, bool is_inside) {
            if (is_inside)
                block.start_load(to, *from);
        };
        if (w.has_packs)
            visit_all<pack>(thread, w, start);
        else if constexpr (bytes < 4)
            load_through_registers(thread, w);
        else
            visit_all<T>(thread, w, start);
    }

    /* Loads an operand that is the same all along each line. */
    IL_DEVICE_INLINE void fill(unsigned thread, const window &w) const {
        if (map.line(thread) >= w.lines)
            return;
        const il_state value =
            Block::widen(Block::load(*reinterpret_cast<const T *>(w.origins[map.line(thread)])));
        batch values;
#pragma unroll
        for (il_state &each : values)
            each = value;
#pragma unroll 1
        for (unsigned index = 0; index < IL_RUN_BATCHES; index++)
            write<false>(thread, index, values);
    }

    IL_DEVICE_INLINE void store(unsigned thread, const window &w) const {
        const auto copy = [](const auto &from, auto *to, unsigned, bool is_inside) {
            if (is_inside)
                Block::store(*to, from);
        };
        if (w.has_packs)
            visit_all<pack>(thread, w, copy);
        else
            visit_all<T>(thread, w, copy);
    }
};

} // namespace il::recurrence

#endif
