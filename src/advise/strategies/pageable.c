/* Finds large copies to or from pageable memory, which the driver stages on one thread. The remedy
 * pins each buffer or stages it on several threads, whichever is quicker with its set-up.
 *
 * Under PyTorch a model's weights, a loader's batches and other tensors each need another fix, so
 * the finding covers only the kind that matters most. */
#include "advise/copy_purposes.h"
#include "advise/staging.h"
#include "plan/run.h"

static const double NOTABLE_SHARE = 0.05;

/* A loader's worker sends its batch in shared memory, and unmapping a byte of that takes at most
 * this long. See advise/python/train. */
static const double RELEASE_SECONDS_PER_BYTE = 0.25e-9;

typedef enum treatment { LEFT, PINNED, STAGED, TREATMENTS } treatment;

typedef struct buffer {
    uint64_t bytes;
    size_t copies;
    size_t recorded_copies; /* This includes those outside the analysed interval. */
    bool has_address;
    bool is_steady;             /* It is copied in the steady state. */
    double seconds[TREATMENTS]; /* All its copies take this long, without set-up. */
    treatment choice;
} buffer;

typedef struct buffers {
    il_intern_table keys;
    IL_LIST_OF(buffer) all;
    il_copy_purpose *purposes; /* There is one for each step. */
    il_copy_purpose purpose;   /* The finding covers the copies that have this one. */
} buffers;

/* Pinning a download's destination does not help if the data goes through a temporary. */
static il_pageable_copy large_copy_of(const il_task_graph *graph, const il_host_step *step) {
    const il_pageable_copy copy = il_pageable_copy_of(graph, step);
    return copy.bytes > IL_SMALL_COPY_BYTES && !il_conversion_after(graph, step)
               ? copy
               : (il_pageable_copy){0};
}

static il_pageable_copy covered_copy_of(const il_task_graph *graph, const buffers *known,
                                        const il_host_step *step) {
    return known->purposes[step - graph->steps.items] == known->purpose ? large_copy_of(graph, step)
                                                                        : (il_pageable_copy){0};
}

/* A recording may stand for a far longer run. So copies that take a notable share of the main loop
 * come before the weights, which are loaded once. */
static il_copy_purpose costliest_purpose(const il_graph_edit *edit,
                                         const il_copy_purpose *purposes) {
    const il_task_graph *graph = edit->graph;
    double seconds[IL_COPY_PURPOSES] = {0};
    double in_loop = 0;
    IL_EACH(const il_host_step, step, graph->steps) {
        const double own = large_copy_of(graph, step).seconds;
        seconds[purposes[step - graph->steps.items]] += own;
        in_loop += il_is_in_loop(&edit->context->loop, step->call) ? own : 0;
    }
    const il_copy_purpose repeated =
        seconds[IL_COPY_OF_BATCH] > seconds[IL_COPY_OF_OTHER] ? IL_COPY_OF_BATCH : IL_COPY_OF_OTHER;
    return seconds[IL_COPY_OF_WEIGHTS] > seconds[repeated] &&
                   (seconds[repeated] == 0 ||
                    in_loop < NOTABLE_SHARE * il_steady_seconds_of(edit->context))
               ? IL_COPY_OF_WEIGHTS
               : repeated;
}

static bool gains_from_staging(const il_graph_edit *edit, const il_pageable_copy *copy) {
    return copy->bytes >= IL_LEAST_STAGED_BYTES && il_staged_seconds(edit, copy) < copy->seconds;
}

/* The addresses of batches are ignored, because a loader that pins them reuses its pinned memory.
 */
static buffer *buffer_of(const il_task_graph *graph, buffers *known, const il_host_step *step,
                         const il_pageable_copy *copy) {
    const uint64_t address =
        known->purpose == IL_COPY_OF_BATCH ? 0 : il_host_address_of(graph, step, copy);
    buffer *b = IL_AT(known->all, il_host_buffer_index(&known->keys, address, copy));
    b->has_address = address != 0;
    return b;
}

static buffers buffers_of(const il_graph_edit *edit) {
    const il_task_graph *graph = edit->graph;
    buffers known = {.purposes = il_copy_purposes_of(edit)};
    known.purpose = costliest_purpose(edit, known.purposes);
    IL_EACH(const il_host_step, step, graph->steps) {
        const il_pageable_copy copy = covered_copy_of(graph, &known, step);
        if (copy.bytes == 0)
            continue;
        buffer *b = buffer_of(graph, &known, step, &copy);
        b->bytes = il_max(b->bytes, copy.bytes);
        b->copies++;
        b->is_steady |= il_is_steady(edit, step);
        b->seconds[LEFT] += copy.seconds;
        b->seconds[PINNED] += il_pcie_seconds(edit, copy.direction, copy.bytes);
        b->seconds[STAGED] +=
            gains_from_staging(edit, &copy) ? il_staged_seconds(edit, &copy) : copy.seconds;
    }
    /* Cropping a trace keeps the operands of all its calls. */
    IL_EACH(const il_call_operands, operands, graph->trace->operands) {
        const uint64_t keys[2][3] = {{operands->from}, {operands->to}};
        for (size_t i = 0; i < 2 && operands->bytes > IL_SMALL_COPY_BYTES; i++) {
            const il_id id = il_intern_find(&known.keys, keys[i], sizeof keys[i]);
            if (id < known.all.count)
                known.all.items[id].recorded_copies++;
        }
    }
    return known;
}

/* A part of a run stands for a loop that goes on. A buffer that serves the other turns too is
 * pinned before it. One that only the warm-up copies, such as a model's weights, serves no turn. */
static bool is_pinned_earlier(const il_graph_edit *edit, const buffer *b) {
    return il_is_part_of_run(edit) &&
           (b->has_address ? b->recorded_copies > b->copies
                           : edit->context->framework == IL_PYTORCH && b->is_steady);
}

/* Returns the time to pin the chosen buffers, apart from those that are pinned earlier. */
static double pinning_seconds(const il_graph_edit *edit, const buffers *known) {
    double seconds = 0;
    IL_EACH(const buffer, b, known->all) {
        if (b->choice == PINNED && !is_pinned_earlier(edit, b))
            seconds += il_run_driver_pinning_seconds(b->bytes);
    }
    return seconds > 0 ? il_fmax(seconds, IL_LEAST_PINNING_SECONDS) : 0;
}

/* Returns the set-up of the rings for the copies that are chosen to be staged. */
static double staging_seconds(const il_graph_edit *edit, buffers *known) {
    il_staging_rings rings = {0};
    double seconds = 0;
    IL_EACH(const il_host_step, step, edit->graph->steps) {
        const il_pageable_copy copy = covered_copy_of(edit->graph, known, step);
        if (gains_from_staging(edit, &copy) &&
            buffer_of(edit->graph, known, step, &copy)->choice == STAGED)
            seconds += il_grow_rings(&rings, &copy);
    }
    return seconds;
}

enum { MAY_PIN = 1, MAY_STAGE = 2 };

/* Chooses each buffer's treatment among those that are allowed, and returns the time of all copies
 * with their set-up. A buffer that is pinned earlier costs nothing here, so that is always allowed.
 */
static double choose(const il_graph_edit *edit, buffers *known, unsigned allowed) {
    double total = 0;
    IL_EACH(buffer, b, known->all) {
        const bool is_free = is_pinned_earlier(edit, b);
        const double pinning = is_free ? 0 : il_run_driver_pinning_seconds(b->bytes);
        b->choice = allowed & MAY_STAGE && b->seconds[STAGED] < b->seconds[LEFT] ? STAGED : LEFT;
        if (known->purpose != IL_COPY_OF_WEIGHTS && (is_free || allowed & MAY_PIN) &&
            b->seconds[PINNED] + pinning < b->seconds[b->choice])
            b->choice = PINNED;
        total += b->seconds[b->choice];
    }
    return total + pinning_seconds(edit, known) + staging_seconds(edit, known);
}

/* Pinning and staging each have a fixed cost that no single buffer accounts for. So the choice is
 * made with and without each of them. */
static void choose_cheapest(const il_graph_edit *edit, buffers *known) {
    const unsigned most = known->purpose == IL_COPY_OF_BATCH ? MAY_PIN : MAY_PIN | MAY_STAGE;
    unsigned best = 0;
    double least = choose(edit, known, best);
    for (unsigned allowed = 1; allowed <= most; allowed++) {
        const double seconds = choose(edit, known, allowed);
        best = seconds < least ? allowed : best;
        least = il_fmin(seconds, least);
    }
    choose(edit, known, best);
}

static void add_pinning(il_graph_edit *edit, const buffers *known) {
    edit->graph->setup += pinning_seconds(edit, known);
    IL_EACH(const buffer, b, known->all) {
        /* Without addresses it is unknown how much memory the loop keeps pinned. */
        if (b->choice == PINNED && is_pinned_earlier(edit, b) && b->has_address)
            edit->earlier_setup += il_run_driver_pinning_seconds(b->bytes);
    }
}

/* A statement such as `x = x.to("cuda")` releases the batch just after its upload. A loader that
 * pins its batches does that on a thread of its own. */
static void drop_release(const il_task_graph *graph, il_host_step *upload, uint64_t bytes) {
    const il_id thread = il_call_of(graph, upload)->thread;
    double left = RELEASE_SECONDS_PER_BYTE * (double)bytes;
    for (il_host_step *step = upload + 1; step < graph->steps.items + graph->steps.count; step++) {
        const il_trace_call *call = il_call_of(graph, step);
        if (!call || call->thread != thread)
            continue;
        const double seconds = il_fclamp(step->gap, 0, left);
        step->gap -= seconds;
        left -= seconds;
        if (il_task_count(step) > 0)
            return;
    }
}

static void add_doubt(il_graph_edit *edit, const buffers *known) {
    if (known->purpose == IL_COPY_OF_BATCH)
        return;
    IL_EACH(const buffer, b, known->all) {
        if (b->choice == PINNED && !b->has_address && !is_pinned_earlier(edit, b) && !*edit->doubt)
            IL_APPEND(edit->doubt, " Also, copies of one size reuse one buffer, which the trace "
                                   "does not show. If they do not, stage them.");
    }
}

static void describe(il_graph_edit *edit, il_copy_purpose purpose, const uint64_t bytes[TREATMENTS],
                     double seconds) {
    const uint64_t all = bytes[PINNED] + bytes[STAGED];
    IL_APPEND(edit->evidence, "%zu %s of %s in all ran at %.1f GB/s, where the bus gives %.0f.",
              edit->marked, il_copies_word(edit->marked), il_bytes_text(all).text,
              (double)all / il_fmax(seconds, 1e-9) / 1e9,
              edit->context->rates.upload_bytes_per_second / 1e9);
    if (purpose != IL_COPY_OF_OTHER) {
        edit->situation |= purpose == IL_COPY_OF_WEIGHTS ? IL_FACT_WEIGHTS : IL_FACT_BATCHES;
        return;
    }
    /* The example has to show what most of the bytes need, since pinning those would lose time. */
    if (bytes[STAGED] >= bytes[PINNED])
        edit->situation |= IL_FACT_STAGED;
    if (bytes[PINNED] == 0) {
        IL_APPEND(edit->evidence, " The memory is reused too seldom for pinning it to pay.");
    } else if (bytes[STAGED] > 0) {
        IL_APPEND(edit->evidence, " Pinning pays for the buffers that carried %s of that.",
                  il_bytes_text(bytes[PINNED]).text);
    }
}

static void apply(il_graph_edit *edit) {
    il_task_graph *graph = edit->graph;
    buffers known = buffers_of(edit);
    choose_cheapest(edit, &known);
    graph->setup += staging_seconds(edit, &known);
    add_pinning(edit, &known);
    add_doubt(edit, &known);
    uint64_t bytes[TREATMENTS] = {0};
    double seconds = 0;
    IL_EACH(il_host_step, step, graph->steps) {
        const il_pageable_copy copy = covered_copy_of(graph, &known, step);
        const treatment choice =
            copy.bytes > 0 ? buffer_of(graph, &known, step, &copy)->choice : LEFT;
        if (choice == PINNED)
            il_pin_copy(edit, step);
        else if (choice == STAGED && gains_from_staging(edit, &copy))
            il_stage_copy(edit, step, &copy);
        else
            continue;
        if (known.purpose == IL_COPY_OF_BATCH && edit->context->situation & IL_FACT_HAS_LOADER)
            drop_release(graph, step, copy.bytes);
        il_mark_step(edit, step);
        bytes[choice] += copy.bytes;
        seconds += copy.seconds;
    }
    describe(edit, known.purpose, bytes, seconds);
    il_intern_table_free(&known.keys);
    free(known.all.items);
    free(known.purposes);
}

const il_strategy il_pageable_strategy = {
    .id = "pageable",
    .level = IL_DATA_PARTITIONING,
    .effort = IL_EFFORT_LINE,
    .title = "Copies use pageable memory",
    .assumption = "The host leaves a pinned buffer alone until an asynchronous copy has ended.",
    .apply = apply};
