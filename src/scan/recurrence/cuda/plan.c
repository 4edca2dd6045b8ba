/* Cuts a recurrence into the tiles of a GPU's kernels. The cases python/recurrence and
 * python/backward of bench/python/recurrences.py measure the constants. */
#include "core/numbers.h"
#include "scan/recurrence/cuda/params.h"

/* A tile across lines takes as many as have this many bytes of state, unless they are short. */
enum { ACROSS_STATE_BYTES = 128 };

/* Fewer adjacent lines would not fill the memory sectors that a tile across them touches. */
enum { FEWEST_LINES_ACROSS = 5 };

/* Blocks loop over whole lines if that gives each SM at least this many. */
enum { LOOPING_BLOCKS_PER_SM = 6 };

static size_t total_bytes(const il_scan_problem *problem) {
    return IL_STATES_PER_TOTAL * il_operand_bytes(problem, IL_INITIAL);
}

static size_t runs_of(const il_walk *walk) {
    return il_div_up(walk->axes.dimensions[0].length, IL_RUN_STEPS);
}

/* Returns whether the tiles divide the operand into aligned packs of adjacent elements. */
static bool has_packs(const il_tile_plan *plan, const il_scan_problem *problem, const il_walk *walk,
                      il_scan_operand operand) {
    const size_t bytes = il_operand_bytes(problem, operand);
    const il_scan_dimension *packed = &walk->axes.dimensions[plan->is_across];
    size_t misalignment = (uintptr_t)walk->arrays[operand];
    for (size_t i = 0; i < walk->axes.count; i++) {
        if (&walk->axes.dimensions[i] != packed)
            misalignment |= il_magnitude(walk->axes.dimensions[i].strides[operand]);
    }
    if (plan->is_across)
        misalignment |= packed->length * bytes | bytes << plan->line_bits;
    else if (walk->descends)
        misalignment |= problem->length ? bytes : packed->length * bytes;
    return packed->strides[operand] == (ptrdiff_t)bytes && misalignment % IL_PACK_BYTES == 0;
}

/* Returns where `bytes` more bytes of shared memory begin. */
static unsigned reserve_shared(il_tile_plan *plan, size_t bytes) {
    const unsigned at = plan->shared_bytes;
    plan->shared_bytes += (unsigned)il_round_up(bytes, IL_PACK_BYTES);
    return at;
}

static void lay_out_shared(il_tile_plan *plan, const il_scan_problem *problem, unsigned threads) {
    const size_t lines = (size_t)1 << plan->line_bits;
    const unsigned value_plane = il_plane_bytes(threads, problem->request.in_bytes);
    plan->stage_bytes = il_plane_bytes(threads, il_operand_bytes(problem, IL_FACTORS)) +
                        value_plane + (problem->recurrence.results ? value_plane : 0);
    reserve_shared(plan, il_round_up(il_node_slot(threads) * total_bytes(problem), IL_BANKS_BYTES));
    plan->planes_at = reserve_shared(plan, (size_t)plan->stage_bytes << plan->loads_ahead);
    plan->origins_at = reserve_shared(plan, lines * IL_MOST_OPERANDS * sizeof(char *));
    const size_t states = 2 + (plan->looks_back ? 0 : il_bits_for(plan->tiles));
    plan->states_at = reserve_shared(plan, lines * states * il_operand_bytes(problem, IL_INITIAL));
    plan->stack_at = reserve_shared(plan, lines * il_bits_for(plan->tiles) * total_bytes(problem));
}

size_t il_plan_tiles(il_tile_plan *plan, const il_scan_problem *problem, const il_walk *walk,
                     il_tile_choice choice) {
    const unsigned run_bits = il_bits_for(choice.threads) - choice.line_bits;
    const size_t lines = (size_t)1 << choice.line_bits;
    const size_t groups = il_div_up(walk->lines, lines);
    const size_t tiles = il_max(il_div_up(runs_of(walk), (size_t)1 << run_bits), 1);
    *plan = (il_tile_plan){.run_bits = run_bits,
                           .line_bits = choice.line_bits,
                           .groups = (unsigned)groups,
                           .tiles = (unsigned)tiles,
                           .is_across = choice.is_across,
                           .interleaves =
                               walk->is_across && !choice.is_across && run_bits >= IL_RUN_BITS,
                           .looks_back = choice.looks_back && tiles > 1,
                           .loads_ahead = choice.loads_ahead && !choice.looks_back && tiles > 1};
    if (plan->looks_back)
        plan->slot_words =
            (unsigned)il_round_up(lines * total_bytes(problem) / sizeof(uint32_t), IL_SECTOR_WORDS);
    for (il_scan_operand operand = IL_INPUT; operand < IL_MOST_OPERANDS; operand++)
        plan->has_packs[operand] = walk->arrays[operand] && has_packs(plan, problem, walk, operand);
    lay_out_shared(plan, problem, choice.threads);
    return plan->looks_back ? groups * tiles : groups;
}

/* Look-back costs instructions, but blocks that loop keep the SMs equally busy only if there are
 * many of them, or about as many for each SM. */
static il_tile_choice with_order(il_tile_choice choice, const il_scan_problem *problem,
                                 const il_walk *walk, size_t sms) {
    const size_t groups = il_div_up(walk->lines, (size_t)1 << choice.line_bits);
    const bool is_narrow = il_operand_bytes(problem, IL_FACTORS) == 2;
    const bool is_even = groups > sms && 10 * groups >= 9 * il_round_up(groups, il_max(sms, 1));
    choice.looks_back = groups < LOOPING_BLOCKS_PER_SM * sms && !(is_narrow && is_even);
    choice.loads_ahead = is_narrow && choice.is_across && !problem->recurrence.is_backward;
    return choice;
}

/* The usual recurrence is inclusive and ascending, and has no segments. */
static bool is_usual(const il_scan_problem *problem, const il_walk *walk) {
    const il_scan_request *request = &problem->request;
    return !request->exclusive && !request->reverse && !problem->length &&
           !walk->arrays[IL_FLAGS] && !walk->sums_factor_gradients;
}

static bool fills_tuned_tiles(const il_scan_problem *problem, const il_walk *walk, bool is_across) {
    const size_t lines = (size_t)1 << IL_TUNED_LINE_BITS(is_across);
    const size_t length = walk->axes.dimensions[0].length;
    return il_operand_bytes(problem, IL_FACTORS) == 2 &&
           2 * runs_of(walk) * lines > IL_TUNED_THREADS(is_across) &&
           (is_across ? 2 * walk->axes.dimensions[1].length > lines
                      : walk->lines >= 4 * lines && length * 2 % IL_PACK_BYTES == 0);
}

static bool has_only_packs(const il_tile_plan *plan, const il_walk *walk) {
    const bool *packs = plan->has_packs;
    return packs[IL_INPUT] && packs[IL_OUTPUT] && packs[IL_FACTORS] && !plan->interleaves &&
           (!walk->arrays[IL_RESULTS] || (packs[IL_RESULTS] && packs[IL_FACTOR_GRADIENTS]));
}

il_tile_choice il_choose_tiles(const il_scan_problem *problem, const il_walk *walk,
                               unsigned threads, size_t sms, size_t most_shared_bytes) {
    const size_t adjacent = walk->is_across ? walk->axes.dimensions[1].length : 1;
    const bool is_across = adjacent >= FEWEST_LINES_ACROSS;
    il_tile_plan plan;
    if (is_usual(problem, walk) && fills_tuned_tiles(problem, walk, is_across)) {
        const il_tile_choice tuned =
            with_order((il_tile_choice){.threads = IL_TUNED_THREADS(is_across),
                                        .line_bits = IL_TUNED_LINE_BITS(is_across),
                                        .is_across = is_across,
                                        .is_tuned = true},
                       problem, walk, sms);
        il_plan_tiles(&plan, problem, walk, tuned);
        if (has_only_packs(&plan, walk) && plan.shared_bytes <= most_shared_bytes)
            return tuned;
    }
    const unsigned thread_bits = il_bits_for(threads);
    const size_t line_bits = il_max(
        thread_bits - il_min(il_bits_for(runs_of(walk)), thread_bits),
        il_bits_for(il_min(adjacent, ACROSS_STATE_BYTES / il_operand_bytes(problem, IL_INITIAL))));
    il_tile_choice choice = with_order((il_tile_choice){.threads = threads,
                                                        .line_bits = (unsigned)line_bits,
                                                        .is_across = is_across},
                                       problem, walk, sms);
    /* The stacks of very long lines need room, which fewer lines make on a GPU that lacks it. */
    for (;; choice.line_bits--) {
        il_plan_tiles(&plan, problem, walk, choice);
        if (plan.shared_bytes <= most_shared_bytes || choice.line_bits == 0)
            return choice;
    }
}
