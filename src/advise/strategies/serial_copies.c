/* Finds uploads, kernels and downloads that run one after another with no overlap. The remedy
 * pipelines them. */
#include <math.h>

#include "advise/engine.h"
#include "advise/staging.h"
#include "plan/run.h"
#include "plan/split.h"
#include "plan/traffic.h"

/* Shorter copies are not worth a pipeline's fixed costs. */
static const double LEAST_COPY_SECONDS = 100e-6;

/* A run with more kernels than this is taken to be a whole iteration, such as a training step. It
 * is not split into chunks, but overlapped with the next iteration's copies if there are at least
 * LEAST_ROUNDS iterations. */
enum { MOST_SPLIT_KERNELS = 16, LEAST_ROUNDS = 3 };

/* Kernels that fill the GPU for fewer chunks than this gain little from being split. They too are
 * overlapped with the next iteration's copies. */
static const double LEAST_CHUNKS = 4;

/* Creating the streams and events takes about this long. */
static const double STREAMS_SECONDS = 200e-6;

static const double MOST_CHUNKS = 64;
static const double WAVES_IN_CHUNK = 2;

/* The arrays are indexed by engine. Memsets and device copies count as kernels. */
typedef struct stage_times {
    double seconds[IL_ENGINES];
    size_t counts[IL_ENGINES];
    double most_chunks;
    bool awaits_download; /* The next round's input may then depend on this round's output. */
} stage_times;

/* This describes the overlapped copies that use pageable memory, and so have to be staged. */
typedef struct staged_copies {
    il_staging_rings rings;
    double setup_seconds;
    il_intern_table buffers;
    IL_LIST_OF(uint64_t) buffer_bytes;
} staged_copies;

typedef struct totals {
    size_t whole_runs; /* These runs are not to be split. */
    bool counting;     /* The first pass only counts them, and edits nothing. */
    bool has_first_round;
    staged_copies staged;
    size_t count;
    double seconds[IL_ENGINES];
    stage_times longest;
    il_chunking longest_plan;
    il_intern_table planned;
    IL_LIST_OF(il_chunking) plans;
} totals;

static il_gpu_op_kind stage_of(const il_task_graph *graph, const il_gpu_task *task) {
    const il_gpu_op *op = il_op_of(graph, task);
    return il_is_pcie_copy(op) ? op->kind : IL_GPU_KERNEL;
}

static int rank_of(const il_task_graph *graph, const il_host_step *step) {
    static const int ranks[] = {[IL_GPU_UPLOAD] = 0, [IL_GPU_KERNEL] = 1, [IL_GPU_DOWNLOAD] = 2};
    return ranks[stage_of(graph, &graph->tasks.items[step->first_task])];
}

static il_step_action classify(const il_graph_edit *edit, const il_step_run *run,
                               const il_host_step *step) {
    const il_task_graph *graph = edit->graph;
    if (il_task_count(step) == 0)
        return IL_STEP_SKIP;
    IL_EACH_TASK(task, graph, step) {
        if (!task->no_cross_engine_overlap)
            return IL_STEP_END_RUN;
    }
    return run->count > 0 && rank_of(graph, step) < rank_of(graph, run->items[run->count - 1])
               ? IL_STEP_START_RUN
               : IL_STEP_APPEND;
}

/* The number of chunks is limited so that a chunk of the longest kernel still fills the GPU. */
static stage_times stage_times_of(const il_task_graph *graph, const il_step_run *run) {
    stage_times s = {.most_chunks = MOST_CHUNKS};
    double longest = 0;
    IL_EACH(il_host_step *const, step, *run) {
        IL_EACH_TASK(task, graph, *step) {
            const il_kernel_shape *shape = il_shape_of(graph->trace, il_op_of(graph, task));
            s.seconds[stage_of(graph, task)] += task->duration;
            s.counts[stage_of(graph, task)]++;
            s.awaits_download |=
                stage_of(graph, task) == IL_GPU_DOWNLOAD && (*step)->await == IL_AWAIT_OWN_COPY;
            if (shape && task->duration > longest && graph->trace->gpu.processors > 0) {
                longest = task->duration;
                s.most_chunks =
                    il_fclamp(il_blocks_of(shape) / WAVES_IN_CHUNK / graph->trace->gpu.processors,
                              1, MOST_CHUNKS);
            }
        }
    }
    return s;
}

static double sum_of(const double seconds[IL_ENGINES]) {
    return seconds[IL_GPU_UPLOAD] + seconds[IL_GPU_KERNEL] + seconds[IL_GPU_DOWNLOAD];
}

static il_model model_of(const il_rates *rates, const stage_times *s) {
    const double copies = (double)(s->counts[IL_GPU_UPLOAD] + s->counts[IL_GPU_DOWNLOAD]);
    const double kernels = (double)s->counts[IL_GPU_KERNEL];
    return (il_model){.upload = {s->seconds[IL_GPU_UPLOAD],
                                 (double)s->counts[IL_GPU_UPLOAD] * rates->copy_seconds},
                      .compute = {s->seconds[IL_GPU_KERNEL], kernels * rates->round_trip_seconds},
                      .download = {s->seconds[IL_GPU_DOWNLOAD],
                                   (double)s->counts[IL_GPU_DOWNLOAD] * rates->copy_seconds},
                      .duplex_slowdown = il_fmax(il_duplex_slowdown(rates), 1),
                      .issue_seconds = (copies + kernels) * rates->launch_seconds,
                      .least_share = 1 / floor(s->most_chunks),
                      .most_share = 1,
                      .depth = IL_MODEL_MAX_DEPTH,
                      .least_lanes = 3,
                      .most_lanes = 4};
}

/* Planning is slow, so runs whose times agree within about a tenth share one plan. */
static il_chunking plan_for(const il_graph_edit *edit, totals *t, const stage_times *s) {
    const il_model model = model_of(&edit->context->rates, s);
    long key[IL_ENGINES + 1] = {[IL_ENGINES] = (long)s->most_chunks};
    for (size_t stage = 0; stage < IL_ENGINES; stage++)
        key[stage] = lround(10 * log1p(s->seconds[stage] / LEAST_COPY_SECONDS));
    const il_id id = il_intern(&t->planned, key, sizeof key);
    if (id == t->plans.count)
        IL_PUSH(t->plans, il_plan_best(&model));
    il_chunking shape = t->plans.items[id];
    il_model_predict(&model, &shape);
    return shape;
}

/* Returns the share of the data in the plan's last chunk. */
static double last_share(const il_chunking *plan) {
    double share = 0;
    for (double done = 0; done < IL_ALL_SHARES;) {
        share = il_chunking_next(plan, done);
        done += share;
    }
    return share;
}

/* Each copy shrinks to the part that the plan leaves exposed, which is the first chunk's upload and
 * the last chunk's download. The kernels are stretched to cover the rest of the planned time. */
static void overlap(il_graph_edit *edit, const il_step_run *run, const stage_times *s,
                    const il_chunking *plan) {
    const double up = plan->chunks > 0 ? il_chunking_next(plan, 0) : 0;
    const double down = plan->chunks > 0 ? last_share(plan) : 0;
    const double exposed_seconds =
        up * s->seconds[IL_GPU_UPLOAD] + down * s->seconds[IL_GPU_DOWNLOAD];
    const double stretched = (plan->seconds - exposed_seconds) / s->seconds[IL_GPU_KERNEL];
    IL_EACH(il_host_step *const, step, *run) {
        il_mark_step(edit, *step);
        IL_EACH_TASK(task, edit->graph, *step) {
            const il_gpu_op_kind stage = stage_of(edit->graph, task);
            const bool copies = stage != IL_GPU_KERNEL;
            const double exposed = stage == IL_GPU_UPLOAD ? up : down;
            task->hidden = copies ? (float)(task->duration * (1 - exposed)) : 0;
            task->duration *= copies ? exposed : stretched;
        }
    }
}

static void add_staged_copies(const il_task_graph *graph, const il_step_run *run,
                              staged_copies *staged) {
    IL_EACH(il_host_step *const, step, *run) {
        const il_pageable_copy copy = il_pageable_copy_of(graph, *step);
        if (copy.bytes <= IL_SMALL_COPY_BYTES)
            continue;
        staged->setup_seconds += il_grow_rings(&staged->rings, &copy);
        const il_id buffer =
            il_host_buffer_index(&staged->buffers, il_host_address_of(graph, *step, &copy), &copy);
        uint64_t *bytes = IL_AT(staged->buffer_bytes, buffer);
        *bytes = il_max(*bytes, copy.bytes);
    }
}

/* Training on a part of a batch would change the result. */
static bool cannot_split(const il_graph_edit *edit, const stage_times *s) {
    return edit->situation & IL_FACT_TRAINS || s->counts[IL_GPU_KERNEL] > MOST_SPLIT_KERNELS;
}

static bool stays_whole(const il_graph_edit *edit, const stage_times *s) {
    return cannot_split(edit, s) || (s->most_chunks < LEAST_CHUNKS && !s->awaits_download);
}

static void process_run(il_graph_edit *edit, const il_step_run *run, void *total) {
    totals *t = total;
    const stage_times s = stage_times_of(edit->graph, run);
    const double computing = s.seconds[IL_GPU_KERNEL];
    const double copying = sum_of(s.seconds) - computing;
    if (copying < LEAST_COPY_SECONDS || computing <= 0)
        return;
    t->whole_runs += t->counting && stays_whole(edit, &s);
    const bool splits = !stays_whole(edit, &s) || t->whole_runs < LEAST_ROUNDS;
    if (t->counting || (splits && cannot_split(edit, &s)))
        return;
    /* The first round has no earlier one to overlap. */
    if (!splits && !t->has_first_round) {
        t->has_first_round = true;
        return;
    }
    const il_chunking plan =
        splits ? plan_for(edit, t, &s) : (il_chunking){.seconds = il_fmax(computing, copying)};
    if (plan.seconds >= sum_of(s.seconds))
        return;
    overlap(edit, run, &s, &plan);
    t->count++;
    add_staged_copies(edit->graph, run, &t->staged);
    for (size_t stage = 0; stage < IL_ENGINES; stage++)
        t->seconds[stage] += s.seconds[stage];
    if (sum_of(s.seconds) > sum_of(t->longest.seconds)) {
        t->longest = s;
        t->longest_plan = plan;
    }
}

/* Only staged or pinned copies can overlap. If an earlier remedy has added set-up, it is that of
 * these copies. */
static void add_setup(il_graph_edit *edit, const totals *t) {
    il_add_setup(edit, STREAMS_SECONDS + (edit->graph->setup == 0 ? t->staged.setup_seconds : 0));
}

static void describe_staging(il_graph_edit *edit, const staged_copies *staged) {
    uint64_t bytes = 0;
    IL_EACH(const uint64_t, buffer, staged->buffer_bytes)
        bytes += *buffer;
    const double pinning = il_fmax(il_run_driver_pinning_seconds(bytes), IL_LEAST_PINNING_SECONDS);
    if (bytes > 0)
        IL_APPEND(edit->evidence,
                  " The memory is pageable, so this assumes staging through a small pinned ring, "
                  "as il_pipeline does. Pinning all %s would cost %s.",
                  il_bytes_text(bytes).text, il_seconds_text(pinning).text);
}

static void apply(il_graph_edit *edit) {
    totals t = {.counting = true};
    il_for_each_step_run(edit, &t, classify, process_run);
    t.counting = false;
    il_for_each_step_run(edit, &t, classify, process_run);
    if (t.count > 0)
        add_setup(edit, &t);
    if (t.longest_plan.chunks == 0)
        edit->situation |= IL_FACT_UNSPLIT;
    IL_APPEND(edit->evidence, "In %zu round%s, copies (%s in all) and kernels (%s) ran in turn. ",
              t.count, il_plural(t.count),
              il_seconds_text(t.seconds[IL_GPU_UPLOAD] + t.seconds[IL_GPU_DOWNLOAD]).text,
              il_seconds_text(t.seconds[IL_GPU_KERNEL]).text);
    if (t.longest_plan.chunks > 0)
        IL_APPEND(edit->evidence, "In %zu chunks%s on %zu streams", t.longest_plan.chunks,
                  il_chunking_is_equal(&t.longest_plan) ? "" : " of varying size",
                  t.longest_plan.lanes);
    else
        IL_APPEND(edit->evidence, "With its copies beside the kernels of the round before");
    IL_APPEND(edit->evidence, ", the longest would take %s instead of %s.",
              il_seconds_text(t.longest_plan.seconds).text,
              il_seconds_text(sum_of(t.longest.seconds)).text);
    describe_staging(edit, &t.staged);
    il_intern_table_free(&t.staged.buffers);
    free(t.staged.buffer_bytes.items);
    il_intern_table_free(&t.planned);
    free(t.plans.items);
}

const il_strategy il_serial_copies_strategy = {
    .id = "serial_copies",
    .level = IL_DATA_PARTITIONING,
    .effort = IL_EFFORT_STRUCTURE,
    .title = "Copies and kernels run in turn",
    .assumption =
        "The kernels can work on a part of the data while another part is copied, through "
        "pinned memory.",
    .apply = apply};
