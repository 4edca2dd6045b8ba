/* Finds uploads of data that the GPU already had: data sent twice, or downloaded and sent back
 * unchanged. Only `interlace record` stores the fingerprints that show this. */
#include "advise/strategy.h"

/* This fraction of the GPU's memory may be spent on keeping data there. */
static const double SPARE_MEMORY = 0.5;

/* This describes data with one fingerprint, as of its latest copy. */
typedef struct contents {
    uint64_t bytes;
    uint64_t on_gpu;
    size_t writers_before; /* Its GPU had been given this many operations that may write. */
    bool came_from_gpu;
    bool is_overwritten; /* A download from its place on the GPU brought other data. */
    bool was_ever_overwritten;
    bool kept;
} contents;

/* This is an upload of contents that the GPU has had before. */
typedef struct repeat {
    il_host_step *step;
    il_id contents;
    bool is_unproven; /* Operations that may write have run in between. */
    bool is_refilled; /* Its host buffer has been filled again in between. */
} repeat;

typedef struct upload_history {
    il_intern_table keys;
    IL_LIST_OF(contents) seen;
    IL_LIST_OF(repeat) repeats;
    il_intern_table addresses;
    IL_LIST_OF(il_id) occupants; /* Each address has the id + 1 of what was last copied there. */
    size_t *writers;             /* This counts each GPU's kernels, memsets and device copies. */
    size_t unproven;             /* Some of those ran before this many of the repeats. */
    double filling_seconds;
    uint64_t kept_bytes;
    size_t counts[2]; /* Both arrays are indexed by came_from_gpu. */
    uint64_t bytes[2];
} upload_history;

/* Notes that an address holds these contents. Returns what it held before, or IL_NONE. */
static il_id occupy(upload_history *history, il_id gpu, uint64_t address, il_id id) {
    const uint64_t key[] = {gpu, address};
    il_id *occupant = IL_AT(history->occupants, il_intern(&history->addresses, key, sizeof key));
    const il_id before = *occupant - 1;
    *occupant = id + 1;
    return before;
}

static bool try_keep(const il_trace *trace, upload_history *history, contents *c, uint64_t bytes) {
    if (!c->kept &&
        (trace->gpu.memory_bytes == 0 ||
         (double)(history->kept_bytes + bytes) <= SPARE_MEMORY * (double)trace->gpu.memory_bytes)) {
        c->kept = true;
        history->kept_bytes += bytes;
    }
    return c->kept;
}

/* Equal data that goes to two places with no kernel in between is two arrays, and the kernels need
 * both. */
static bool is_needless(const contents *earlier, const contents *now) {
    return !earlier->is_overwritten && (earlier->came_from_gpu || earlier->on_gpu == now->on_gpu ||
                                        earlier->writers_before < now->writers_before);
}

/* A library such as CuPy first copies the data into a pinned buffer of its own, which takes longer
 * than the upload. */
static void drop_filling(const il_graph_edit *edit, upload_history *history, il_host_step *step,
                         uint64_t bytes) {
    const double copying = (double)bytes / il_memcpy_bytes_per_second(edit);
    /* In a longer gap the program does other work too. CuPy's own filling is known to be slow. */
    const bool is_slow =
        edit->context->framework == IL_CUPY || step->gap <= IL_SLOWEST_FILL * copying;
    const double seconds = is_slow ? il_fmin(step->gap, IL_SLOWEST_FILL * copying) : copying;
    step->gap -= seconds;
    history->filling_seconds += seconds;
}

static void visit_copy(il_graph_edit *edit, upload_history *history, il_host_step *step) {
    const il_task_graph *graph = edit->graph;
    const il_gpu_task *task = il_pcie_copy_of(graph, step);
    const il_call_operands *operands = il_operands_of(graph, step);
    if (!task || !operands || operands->fingerprint == 0)
        return;
    const bool uploads = il_op_of(graph, task)->kind == IL_GPU_UPLOAD;
    /* An asynchronous download had not yet arrived when its fingerprint was taken. */
    if (!uploads && step->await != IL_AWAIT_OWN_COPY)
        return;
    const il_id gpu = il_stream_of(graph, task)->gpu;
    contents now = {.bytes = operands->bytes,
                    .on_gpu = uploads ? operands->to : operands->from,
                    .writers_before = history->writers[gpu],
                    .came_from_gpu = !uploads};
    /* The key has no address, because a library may stage the data through buffers of its own. */
    const uint64_t key[] = {gpu, operands->bytes, operands->fingerprint};
    const il_id id = il_intern(&history->keys, key, sizeof key);
    /* CuPy fills its pinned buffer for each upload, even if the buffer still holds that data. */
    const bool is_refilled =
        occupy(history, gpu, uploads ? operands->from : operands->to, id) != id ||
        il_is_filled_by_library(edit, il_op_of(graph, task));
    const il_id replaced = occupy(history, gpu, now.on_gpu, id);
    if (!uploads && replaced != id && replaced < history->seen.count &&
        history->seen.items[replaced].bytes == now.bytes) {
        history->seen.items[replaced].is_overwritten = true;
        history->seen.items[replaced].was_ever_overwritten = true;
    }
    if (id == history->seen.count) {
        IL_PUSH(history->seen, now);
        return;
    }
    contents *c = &history->seen.items[id];
    if (uploads && is_needless(c, &now))
        IL_PUSH(history->repeats,
                (repeat){step, id, c->writers_before < now.writers_before, is_refilled});
    /* A download shows what the GPU holds now, whatever happened before. */
    now.is_overwritten = uploads && c->is_overwritten;
    now.came_from_gpu = c->came_from_gpu;
    now.was_ever_overwritten = c->was_ever_overwritten;
    *c = now;
}

/* If a later download shows that kernels overwrite the data, so did the earlier kernels. */
static void drop_repeat(il_graph_edit *edit, upload_history *history, const repeat *r) {
    contents *c = &history->seen.items[r->contents];
    if ((r->is_unproven && c->was_ever_overwritten) ||
        (!c->came_from_gpu && !try_keep(edit->graph->trace, history, c, c->bytes)))
        return;
    history->counts[c->came_from_gpu]++;
    history->bytes[c->came_from_gpu] += c->bytes;
    history->unproven += r->is_unproven;
    il_drop_step(edit, r->step);
    if (r->is_refilled && !c->came_from_gpu)
        drop_filling(edit, history, r->step, c->bytes);
}

static void apply(il_graph_edit *edit) {
    const il_task_graph *graph = edit->graph;
    upload_history history = {.writers = IL_NEW(size_t, graph->gpus)};
    IL_EACH(il_host_step, step, graph->steps) {
        visit_copy(edit, &history, step);
        IL_EACH_TASK(task, graph, step)
            history.writers[il_stream_of(graph, task)->gpu] +=
                !il_is_pcie_copy(il_op_of(graph, task));
    }
    IL_EACH(const repeat, r, history.repeats)
        drop_repeat(edit, &history, r);
    if (history.counts[false] > 0)
        IL_APPEND(edit->evidence,
                  "%zu upload%s of %s in all sent again what had been sent before (%s).%s",
                  history.counts[false], il_plural(history.counts[false]),
                  il_bytes_text(history.bytes[false]).text, il_bytes_text(history.kept_bytes).text,
                  history.counts[true] > 0 ? " " : "");
    if (history.counts[true] > 0)
        IL_APPEND(edit->evidence, "%zu upload%s of %s in all sent back what had been downloaded.",
                  history.counts[true], il_plural(history.counts[true]),
                  il_bytes_text(history.bytes[true]).text);
    if (history.filling_seconds > 0)
        IL_APPEND(edit->evidence, " Filling their host buffers again took %s.",
                  il_seconds_text(history.filling_seconds).text);
    if (history.unproven > 0) {
        edit->situation |= IL_FACT_MAYBE_WRITTEN;
        edit->is_guess = true;
    }
    il_intern_table_free(&history.keys);
    il_intern_table_free(&history.addresses);
    free(history.seen.items);
    free(history.repeats.items);
    free(history.occupants.items);
    free(history.writers);
}

const il_strategy il_repeated_upload_strategy = {
    .id = "repeated_upload",
    .level = IL_DATA_PARTITIONING,
    .effort = IL_EFFORT_LINE,
    .title = "The same data is uploaded again",
    .assumption = "It is unchanged on the host (only samples were compared). No kernel ran in "
                  "between, so the GPU's copy is intact.",
    .apply = apply};
