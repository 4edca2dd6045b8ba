/* Turns the totals of a tile's runs into the states between them.
 *
 * The node of a run first holds its total. The upsweep replaces that with the total of the largest
 * aligned block that ends there, and the downsweep replaces its addend with the state after it.
 *
 * Tiles are combined in the same way. Entry k of a line's stack has the total of the block of 2^k
 * tiles that bit k of the tile's number stands for. A block of threads that loops over the tiles
 * keeps its stack. With look-back, each tile publishes the block of tiles that ends with it, and
 * fetches its stack from the tiles before it. */
#ifndef IL_SCAN_RECURRENCE_CUDA_TREE_CUH
#define IL_SCAN_RECURRENCE_CUDA_TREE_CUH

#include "scan/recurrence/cuda/plane.cuh"

namespace il::recurrence {

template <class Block, bool Across> struct tree {
    /* The levels from this one up have at most a warp's worth of nodes, so one warp takes them. */
    static constexpr unsigned narrow_level = Block::threads / 128;
    static_assert(Block::threads >> (narrow_level + 1) <= 32, "a warp holds a narrow level");

    Block &block;
    const il_tile_plan &plan;
    thread_map<Across> map;
    unsigned group;

    IL_DEVICE_INLINE unsigned lines() const {
        return 1U << map.line_bits;
    }

    IL_DEVICE_INLINE il_total &node(unsigned thread) const {
        return reinterpret_cast<il_total *>(block.shared())[il_node_slot(thread)];
    }

    IL_DEVICE_INLINE il_total &root(unsigned line) const {
        return node(map.thread(line, (1U << map.run_bits) - 1));
    }

    IL_DEVICE_INLINE il_total &stack(unsigned bit, unsigned line) const {
        return reinterpret_cast<il_total *>(block.shared() + plan.stack_at)[bit * lines() + line];
    }

    IL_DEVICE_INLINE il_state &before_tile(unsigned line) const {
        return reinterpret_cast<il_state *>(block.shared() + plan.states_at)[line];
    }

    IL_DEVICE_INLINE il_state &initial(unsigned line) const {
        return before_tile(lines() + line);
    }

    /* A block of threads that loops keeps the state after each entry of its stack. */
    IL_DEVICE_INLINE il_state &after_entry(unsigned bit, unsigned line) const {
        return before_tile((2 + bit) * lines() + line);
    }

    /* Returns the state before the block of 2^level runs that ends with this thread's. */
    IL_DEVICE_INLINE il_state state_before(unsigned thread, unsigned level = 0) const {
        return map.run(thread) >> level == 0 ? before_tile(map.line(thread))
                                             : node(thread - distance(level)).addend;
    }

    IL_DEVICE_INLINE il_state state_after(unsigned thread) const {
        return node(thread).addend;
    }

    /* Solves for the states, once every thread has set its node. */
    IL_DEVICE_INLINE void solve(unsigned tile, bool starts_at_zero) const {
        const unsigned wide = map.run_bits > narrow_level ? narrow_level : map.run_bits;
#pragma unroll 1
        for (unsigned level = 0; level < wide; level++)
            block.all([&](unsigned thread) { sweep_up(thread, level); });
        block.first_warp([&] {
#pragma unroll 1
            for (unsigned level = wide; level < map.run_bits; level++)
                block.lanes([&](unsigned lane) { sweep_up(lane, level); });
        });
        if (plan.looks_back)
            look_back(tile, starts_at_zero);
        else
            push_tile(tile, starts_at_zero);
        block.first_warp([&] {
#pragma unroll 1
            for (unsigned level = map.run_bits; level-- > wide;)
                block.lanes([&](unsigned lane) { sweep_down(lane, level); });
        });
#pragma unroll 1
        for (unsigned level = wide; level-- > 0;)
            block.all([&](unsigned thread) { sweep_down(thread, level); });
    }

    /* ---- Within a tile ---- */

    /* Returns the difference between the threads whose runs are 2^level apart. */
    IL_DEVICE_INLINE unsigned distance(unsigned level) const {
        return 1U << (map.run_shift() + level);
    }

    /* Returns the thread with which the left half of a level's pair of blocks ends. */
    IL_DEVICE_INLINE unsigned left_of(unsigned pair, unsigned level) const {
        const unsigned low = pair & (distance(0) - 1);
        return ((pair - low) << (level + 1)) + distance(level) - distance(0) + low;
    }

    IL_DEVICE_INLINE void sweep_up(unsigned pair, unsigned level) const {
        if (pair >= Block::threads >> (level + 1))
            return;
        const unsigned left = left_of(pair, level);
        il_total &right = node(left + distance(level));
        right = il_compose(node(left), right);
    }

    IL_DEVICE_INLINE void sweep_down(unsigned pair, unsigned level) const {
        if (pair >= Block::threads >> (level + 1))
            return;
        const unsigned left = left_of(pair, level);
        node(left).addend = il_apply(state_before(left, level), node(left));
    }

    /* ---- Between tiles ---- */

    IL_DEVICE_INLINE size_t first_word(unsigned tile, unsigned line) const {
        return (size_t{tile} * plan.groups + group) * plan.slot_words + line;
    }

    /* Fills the stack's entries for these bits of the tile's number. */
    IL_DEVICE_INLINE void fetch(unsigned tile, unsigned bits) const {
        block.all([&](unsigned thread) {
            const unsigned line = thread & (lines() - 1);
#pragma unroll 1
            for (unsigned bit = thread >> map.line_bits; bit < IL_TICKET_BITS && bits >> bit != 0;
                 bit += 1U << map.run_bits) {
                if (bits >> bit & 1)
                    stack(bit, line) =
                        block.await_total(first_word((tile >> bit << bit) - 1, line), lines());
            }
        });
    }

    /* Applies the stack's entries for these bits, from the highest down. */
    IL_DEVICE_INLINE il_state apply_stack(il_state state, unsigned bits, unsigned line) const {
#pragma unroll 1
        for (; bits != 0; bits ^= 1U << Block::highest_bit(bits))
            state = il_apply(state, stack(Block::highest_bit(bits), line));
        return state;
    }

    /* Makes the root the total of the largest block of tiles that ends with this one. */
    IL_DEVICE_INLINE void extend_root(unsigned tile, unsigned line) const {
        il_total total = root(line);
#pragma unroll 1
        for (unsigned bit = 0; tile >> bit & 1; bit++)
            total = il_compose(stack(bit, line), total);
        root(line) = total;
    }

    /* ---- Each line's states before and after the tile ----
     * The bits `inside` of the tile's number stand for blocks that are part of the extended root,
     * and the bits `outside` for those before it. */

    IL_DEVICE_INLINE il_state first_state(unsigned line, bool starts_at_zero) const {
        return starts_at_zero ? il_state_of(0) : initial(line);
    }

    /* A tile publishes before it waits for the rest, or the tiles would form one chain. */
    IL_DEVICE_INLINE void look_back(unsigned tile, bool starts_at_zero) const {
        const unsigned outside = tile & (tile + 1);
        const unsigned inside = tile - outside;
        fetch(tile, inside);
        block.all([&](unsigned line) {
            if (line >= lines())
                return;
            extend_root(tile, line);
            block.publish_total(first_word(tile, line), lines(), root(line));
        });
        fetch(tile, outside);
        block.all([&](unsigned line) {
            if (line >= lines())
                return;
            const il_state base = apply_stack(first_state(line, starts_at_zero), outside, line);
            before_tile(line) = apply_stack(base, inside, line);
            root(line).addend = il_apply(base, root(line));
        });
    }

    static IL_DEVICE_INLINE unsigned lowest_bit(unsigned bits) {
        return Block::highest_bit(bits & -bits);
    }

    IL_DEVICE_INLINE void push_tile(unsigned tile, bool starts_at_zero) const {
        block.all([&](unsigned line) {
            if (line >= lines())
                return;
            const auto state_after_tiles = [&](unsigned count) {
                return count == 0 ? first_state(line, starts_at_zero)
                                  : after_entry(lowest_bit(count), line);
            };
            before_tile(line) = state_after_tiles(tile);
            extend_root(tile, line);
            const il_state after = il_apply(state_after_tiles(tile & (tile + 1)), root(line));
            if (tile + 1 < plan.tiles) {
                stack(lowest_bit(tile + 1), line) = root(line);
                after_entry(lowest_bit(tile + 1), line) = after;
            }
            root(line).addend = after;
        });
    }
};

} // namespace il::recurrence

#endif
