/* Solves a block's tiles of a recurrence or of its backward pass.
 *
 * The code is a sequence of phases, each of which the threads run before a barrier. All that is
 * particular to CUDA is in the class `Block`, so the tests can run the same code on the CPU. See
 * kernel.cuh for what that class provides. */
#ifndef IL_SCAN_RECURRENCE_CUDA_TILE_CUH
#define IL_SCAN_RECURRENCE_CUDA_TILE_CUH

#include "scan/recurrence/cuda/tree.cuh"

namespace il::recurrence {

/* A thread keeps this from one phase of a tile to the next. */
struct own_run {
    unsigned steps;
    il_run_edges edges;
    il_state beyond; /* The tile's last runs need the saved result just after them. */
};

/* A `Tuned` solver is compiled for one fixed shape of tile, and unrolls its loops. */
template <class Block, class Factor, class Value, bool Backward, bool Across, bool Tuned>
struct solver {
    static constexpr unsigned unrolled_batches = Tuned ? IL_RUN_BATCHES : 1;

    Block &block;
    const il_walk &walk;
    const il_tile_plan &plan;
    size_t length;
    unsigned group;
    unsigned lines; /* The last group may have fewer lines than a tile. */

    /* A tile's outputs replace its inputs, and the factors' gradients replace the factors. */
    struct tile {
        size_t first;
        unsigned steps;
        plane<Block, Factor, Across> factors;
        plane<Block, Value, Across> values;
        plane<Block, Value, Across> results;
    };

    /* With look-back the groups vary fastest, so that few of the tiles that a tile waits for are
     * still loading. */
    static IL_DEVICE_INLINE void run(Block &block, const il_recurrence_params &params,
                                     size_t length, unsigned index) {
        const il_tile_plan &plan = params.plan;
        const unsigned first = plan.looks_back ? index / plan.groups : 0;
        solver s{block, params.walk, plan, length, index - first * plan.groups, 0};
        const size_t rest = params.walk.lines - s.first_line();
        s.lines = rest < s.nodes().lines() ? static_cast<unsigned>(rest) : s.nodes().lines();
        s.solve(first, plan.looks_back ? first + 1 : plan.tiles);
    }

    /* Solves the tiles from `first` up to `end`, or as many of them as the length reaches. */
    IL_DEVICE_INLINE void solve(unsigned first, unsigned end) const {
        const size_t reached = (length + tile_steps() - 1) >> (map().run_bits + IL_RUN_BITS);
        end = end < reached ? end : static_cast<unsigned>(reached);
        if (first >= end)
            return;
        block.all([&](unsigned thread) { locate_lines(thread); });
        const unsigned ahead = plan.loads_ahead;
#pragma unroll 1
        for (unsigned loading = first; loading < end + ahead; loading++) {
            const bool is_due = loading >= first + ahead;
            const tile t = tile_at(loading - ahead);
            block.all([&](unsigned thread) {
                if (loading < end)
                    start_loading(thread, tile_at(loading));
                if (is_due)
                    block.own(thread) = describe_run(thread, t);
                block.await_loads(ahead);
            });
            if (!is_due)
                continue;
            block.all([&](unsigned thread) { nodes().node(thread) = total_of_run(thread, t); });
            nodes().solve(loading - ahead, Backward);
            block.all([&](unsigned thread) { solve_run(thread, t); });
            block.all([&](unsigned thread) { store(thread, t); });
        }
    }

    /* ---- What is constant in a tuned kernel ---- */

    IL_DEVICE_INLINE thread_map<Across> map() const {
        constexpr unsigned line_bits = IL_TUNED_LINE_BITS(Across);
        constexpr unsigned thread_bits = bits_of(Block::threads);
        if constexpr (Tuned)
            return {thread_bits - line_bits, line_bits};
        else
            return {plan.run_bits, plan.line_bits};
    }

    IL_DEVICE_INLINE bool descends() const {
        return Tuned ? Backward : walk.descends;
    }

    IL_DEVICE_INLINE il_step_form form() const {
        if constexpr (Backward)
            return Tuned || walk.form == IL_BACKWARD ? IL_BACKWARD : IL_BACKWARD_EXCLUSIVE;
        return Tuned || walk.form == IL_FORWARD ? IL_FORWARD : IL_FORWARD_EXCLUSIVE;
    }

    template <class T>
    IL_DEVICE_INLINE window window_of(il_scan_operand operand, const tile &t) const {
        const ptrdiff_t stride =
            Tuned && !Across ? ptrdiff_t{sizeof(T)} : walk.axes.dimensions[0].strides[operand];
        const bool has_packs = Tuned || (plan.has_packs[operand] &&
                                         (Across || t.steps * sizeof(T) % IL_PACK_BYTES == 0));
        return {origins(operand), descends() ? -stride : stride, t.first, t.steps, lines,
                has_packs};
    }

    /* ---- Where things are ---- */

    IL_DEVICE_INLINE tree<Block, Across> nodes() const {
        return {block, plan, map(), group};
    }

    IL_DEVICE_INLINE unsigned tile_steps() const {
        return unsigned{IL_RUN_STEPS} << map().run_bits;
    }

    IL_DEVICE_INLINE size_t first_line() const {
        return size_t{group} << map().line_bits;
    }

    IL_DEVICE_INLINE char **origins(unsigned operand) const {
        return reinterpret_cast<char **>(block.shared() + plan.origins_at) +
               (operand << map().line_bits);
    }

    IL_DEVICE_INLINE tile tile_at(unsigned number) const {
        const size_t first = size_t{number} * tile_steps();
        const bool interleaves = !Tuned && plan.interleaves;
        char *factors =
            block.shared() + (plan.planes_at + (number & plan.loads_ahead) * plan.stage_bytes);
        char *values = factors + il_plane_bytes(Block::threads, sizeof(Factor));
        return {first,
                length - first < tile_steps() ? static_cast<unsigned>(length - first)
                                              : tile_steps(),
                {factors, map(), descends(), interleaves},
                {values, map(), descends(), interleaves},
                {values + il_plane_bytes(Block::threads, sizeof(Value)), map(), descends(),
                 interleaves}};
    }

    IL_DEVICE_INLINE bool has_results() const {
        return Backward && walk.arrays[IL_RESULTS];
    }

    IL_DEVICE_INLINE bool stores_factor_gradients() const {
        return has_results() && (Tuned || !walk.sums_factor_gradients);
    }

    IL_DEVICE_INLINE void locate_lines(unsigned thread) const {
        const unsigned line = thread & (nodes().lines() - 1);
        /* The last group may lack some lines, whose runs then have no steps. */
        const size_t located = first_line() + (line < lines ? line : 0);
#pragma unroll 1
        for (unsigned operand = thread >> map().line_bits; operand < IL_MOST_OPERANDS;
             operand += 1U << map().run_bits) {
            char *origin =
                walk.arrays[operand] ? il_line_origin(&walk, operand, located, length) : nullptr;
            origins(operand)[line] = origin;
            if (operand == IL_INITIAL)
                nodes().initial(line) =
                    origin ? Block::load(*reinterpret_cast<const il_state *>(origin))
                           : il_shared_initial(&walk);
        }
    }

    /* ---- Loading and storing ---- */

    IL_DEVICE_INLINE void start_loading(unsigned thread, const tile &t) const {
        t.values.start_loading(block, thread, window_of<Value>(IL_INPUT, t));
        if (has_results())
            t.results.start_loading(block, thread, window_of<Value>(IL_RESULTS, t));
        const window factors = window_of<Factor>(IL_FACTORS, t);
        if (factors.stride == 0)
            t.factors.fill(thread, factors);
        else
            t.factors.start_loading(block, thread, factors);
    }

    IL_DEVICE_INLINE void store(unsigned thread, const tile &t) const {
        t.values.store(thread, window_of<Value>(IL_OUTPUT, t));
        if (stores_factor_gradients())
            t.factors.store(thread, window_of<Factor>(IL_FACTOR_GRADIENTS, t));
    }

    IL_DEVICE_INLINE own_run describe_run(unsigned thread, const tile &t) const {
        const unsigned line = map().line(thread);
        const unsigned step = map().run(thread) * IL_RUN_STEPS;
        own_run own = {};
        if (line >= lines || step >= t.steps)
            return own;
        own.steps = t.steps - step < IL_RUN_STEPS ? t.steps - step : unsigned{IL_RUN_STEPS};
        own.edges =
            il_find_edges(&walk, Tuned ? nullptr : origins(IL_FLAGS)[line], t.first + step, length);
        if (Tuned)
            own.edges.restarts = 0;
        if constexpr (Backward) {
            if (has_results() && is_last_run(thread) && t.first + tile_steps() < length)
                own.beyond = Block::widen(Block::load(*reinterpret_cast<const Value *>(
                    window_of<Value>(IL_RESULTS, t).at(line, tile_steps()))));
        }
        return own;
    }

    /* ---- Runs ---- */

    IL_DEVICE_INLINE bool is_last_run(unsigned thread) const {
        return map().run(thread) + 1 == 1U << map().run_bits;
    }

    IL_DEVICE_INLINE bool is_flipped() const {
        return !Across && descends();
    }

    /* An ordinary run is whole and lies within one segment, and has unrolled code. */
    IL_DEVICE_INLINE bool is_ordinary(const own_run &own) const {
        return own.steps == IL_RUN_STEPS && own.edges.restarts == 0 &&
               form() != IL_BACKWARD_EXCLUSIVE;
    }

    /* Returns false if the product of the factors has left the normal range. */
    template <il_step_form Form, bool Flipped>
    IL_DEVICE_INLINE bool try_plain_total(unsigned thread, const tile &t, il_total &total) const {
        il_real least = 1;
#pragma unroll unrolled_batches
        for (unsigned index = 0; index < IL_RUN_BATCHES; index++) {
            batch factors;
            batch inputs;
            t.factors.template read<Flipped>(thread, index, factors);
            t.values.template read<Flipped>(thread, index, inputs);
            il_state product = total.factor.mantissa;
#pragma unroll
            for (unsigned i = 0; i < IL_BATCH_STEPS; i++) {
                product = il_times(product, factors[i]);
                least = il_track_least(least, product);
                total.addend =
                    il_take_step(Form, total.addend, factors[i], inputs[i], false, {}).state;
            }
            total.factor = il_normalise_state(product, total.factor.exponent);
        }
        return il_stayed_normal(least, total.factor.mantissa);
    }

    template <bool Flipped>
    IL_DEVICE_INLINE bool try_plain_total(unsigned thread, const tile &t, il_total &total) const {
        return form() == IL_BACKWARD ? try_plain_total<IL_BACKWARD, Flipped>(thread, t, total)
                                     : try_plain_total<IL_FORWARD, Flipped>(thread, t, total);
    }

    IL_DEVICE_INLINE il_total total_of_run(unsigned thread, const tile &t) const {
        const own_run &own = block.own(thread);
        if (Backward && il_conjugates(&walk))
            t.values.conjugate(thread);
        il_total total = il_identity_total();
        /* No state depends on a line's last run unless it is whole. */
        if (own.steps < IL_RUN_STEPS)
            return total;
        if (own.edges.restarts == 0 && (is_flipped() ? try_plain_total<true>(thread, t, total)
                                                     : try_plain_total<false>(thread, t, total)))
            return total;
        total = il_identity_total();
        const il_state initial = nodes().initial(map().line(thread));
#pragma unroll 1
        for (unsigned i = 0; i < IL_RUN_STEPS; i++)
            total = il_append_step(total, form(), t.factors.get(thread, i), t.values.get(thread, i),
                                   own.edges.restarts >> i & 1, initial);
        return total;
    }

    /* Returns the value to which the forward pass applied step i of the run. */
    IL_DEVICE_INLINE il_state forward_state(unsigned thread, const tile &t, unsigned i) const {
        const own_run &own = block.own(thread);
        if (form() == IL_BACKWARD_EXCLUSIVE)
            return t.results.get(thread, i);
        if (own.edges.ends >> i & 1)
            return nodes().initial(map().line(thread));
        if (i + 1 < IL_RUN_STEPS)
            return t.results.get(thread, i + 1);
        return is_last_run(thread) ? own.beyond : t.results.get(thread + nodes().distance(0), 0);
    }

    template <bool Flipped>
    IL_DEVICE_INLINE void write_factor_gradients(unsigned thread, const tile &t, unsigned index,
                                                 const batch &outputs, il_run_sums &sums) const {
        batch results;
        batch gradients;
        t.results.template read<Flipped>(thread, index, results);
        const il_state last = index + 1 < IL_RUN_BATCHES
                                  ? t.results.get(thread, (index + 1) * IL_BATCH_STEPS)
                                  : forward_state(thread, t, IL_RUN_STEPS - 1);
#pragma unroll
        for (unsigned i = 0; i < IL_BATCH_STEPS; i++) {
            gradients[i] = il_times(outputs[i], i + 1 < IL_BATCH_STEPS ? results[i + 1] : last);
            sums.of_factors = il_plus(sums.of_factors, gradients[i]);
        }
        if (stores_factor_gradients())
            t.factors.template write<Flipped>(thread, index, gradients);
    }

    template <bool Flipped>
    IL_DEVICE_INLINE il_run_sums solve_ordinary_run(unsigned thread, const tile &t) const {
        il_state state = nodes().state_before(thread);
        il_run_sums sums = {};
#pragma unroll unrolled_batches
        for (unsigned index = 0; index < IL_RUN_BATCHES; index++) {
            batch factors;
            batch values;
            t.factors.template read<Flipped>(thread, index, factors);
            t.values.template read<Flipped>(thread, index, values);
#pragma unroll
            for (unsigned i = 0; i < IL_BATCH_STEPS; i++) {
                const il_step_outcome outcome = il_take_step(Backward ? IL_BACKWARD : form(), state,
                                                             factors[i], values[i], false, {});
                state = outcome.state;
                values[i] = outcome.output;
            }
            if (index + 1 == IL_RUN_BATCHES && form() == IL_FORWARD)
                values[IL_BATCH_STEPS - 1] = nodes().state_after(thread);
            t.values.template write<Flipped>(thread, index, values);
            if (has_results())
                write_factor_gradients<Flipped>(thread, t, index, values, sums);
        }
        if (block.own(thread).edges.ends != 0)
            sums.of_initial = il_plus(sums.of_initial, state);
        return sums;
    }

    IL_DEVICE_INLINE il_run_sums solve_any_run(unsigned thread, const tile &t) const {
        const own_run &own = block.own(thread);
        const il_state initial = nodes().initial(map().line(thread));
        il_step_outcome outcome = {nodes().state_before(thread), {}};
        il_run_sums sums = {};
#pragma unroll 1
        for (unsigned i = 0; i < own.steps; i++) {
            outcome = il_take_step(form(), outcome.state, t.factors.get(thread, i),
                                   t.values.get(thread, i), own.edges.restarts >> i & 1, initial);
            t.values.set(thread, i, outcome.output);
            if (has_results()) {
                const il_state gradient = il_times(outcome.output, forward_state(thread, t, i));
                t.factors.set(thread, i, gradient);
                sums.of_factors = il_plus(sums.of_factors, gradient);
            }
            if (own.edges.ends >> i & 1)
                sums.of_initial = il_plus(sums.of_initial, outcome.state);
        }
        if (own.steps == IL_RUN_STEPS && form() == IL_FORWARD)
            t.values.set(thread, IL_RUN_STEPS - 1, nodes().state_after(thread));
        return sums;
    }

    IL_DEVICE_INLINE void solve_run(unsigned thread, const tile &t) const {
        const own_run &own = block.own(thread);
        if (own.steps == 0)
            return;
        il_run_sums sums;
        if (is_ordinary(own))
            sums = is_flipped() ? solve_ordinary_run<true>(thread, t)
                                : solve_ordinary_run<false>(thread, t);
        else
            sums = solve_any_run(thread, t);
        if constexpr (Backward) {
            if (il_conjugates(&walk)) {
                t.values.conjugate(thread);
                t.factors.conjugate(thread);
            }
            const unsigned line = map().line(thread);
            il_store_run_sums(&walk, sums, origins(IL_FACTOR_GRADIENTS)[line],
                              origins(IL_INITIAL_GRADIENTS)[line],
                              t.first + map().run(thread) * IL_RUN_STEPS, length);
        }
    }
};

} // namespace il::recurrence

#endif
