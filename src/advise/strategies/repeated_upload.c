/* Finds uploads of data that the GPU already had: data sent twice, or downloaded and sent back
 * unchanged. Only `interlace record` stores the fingerprints that show this. */
#include "advise/strategy.h"

/* This fraction of the GPU's memory may be spent on keeping data there. */
static const double SPARE_MEMORY = 0.5;

/* Data that has seen more uploads and frees than this since its last copy counts as displaced. */
enum { MOST_EVICTIONS = 256 };

/* An upload or a free ends whatever these addresses of a GPU held. */
typedef struct eviction {
    il_id process;
    uint64_t start;
    uint64_t end;
} eviction;

/* This describes data with one fingerprint, as of its latest copy. */
typedef struct contents {
    uint64_t bytes;
    uint64_t on_gpu;
    size_t writers_before; /* Its GPU had been given this many operations that may write. */
    size_t evictions_before;
    uint64_t downloaded_before; /* Its GPU had downloaded this many bytes. */
    size_t work_before;         /* Its process had done this many spells of host work. */
    bool came_from_gpu;
    bool is_overwritten; /* A download from its place on the GPU brought other data. */
    bool was_ever_overwritten;
    bool kept;
} contents;

/* This is an upload of contents that the GPU has had before. */
typedef struct repeat {
    il_host_step *step;
    il_id contents;
    bool is_unproven;  /* Operations that may write have run in between. */
    bool is_refilled;  /* Its host buffer has been filled again in between. */
    bool is_displaced; /* It goes to another address, or the old one was freed or uploaded to. */
    bool follows_work; /* The host has worked in between. */
    /* This much has been downloaded since the earlier copy began, and may all have to be kept. */
    uint64_t downloaded_bytes;
} repeat;

typedef struct upload_history {
    il_intern_table keys;
    IL_LIST_OF(contents) seen;
    IL_LIST_OF(repeat) repeats;
    il_intern_table addresses;
    IL_LIST_OF(il_id) occupants; /* Each address has the id + 1 of what was last copied there. */
    size_t *writers;             /* This counts each GPU's kernels, memsets and device copies. */
    size_t *host_work;           /* This counts each process's spells of host work. */
    uint64_t *downloaded;        /* This counts the bytes that each GPU has downloaded. */
    IL_LIST_OF(eviction) evictions;
    il_id visited_calls;
    il_intern_table blocks;
    IL_LIST_OF(uint64_t) block_bytes;
    double filling_seconds;
    uint64_t kept_bytes;
} upload_history;

/* Notes that an address holds these contents. Returns what it held before, or IL_NONE. */
static il_id occupy(upload_history *history, il_id gpu, uint64_t address, il_id id) {
    const uint64_t key[] = {gpu, address};
    il_id *occupant = IL_AT(history->occupants, il_intern(&history->addresses, key, sizeof key));
    const il_id before = *occupant - 1;
    *occupant = id + 1;
    return before;
}

static bool has_room(const il_trace *trace, uint64_t bytes) {
    return trace->gpu.memory_bytes == 0 ||
           (double)bytes <= SPARE_MEMORY * (double)trace->gpu.memory_bytes;
}

static bool try_keep(const il_trace *trace, upload_history *history, contents *c, uint64_t bytes) {
    if (!c->kept && has_room(trace, history->kept_bytes + bytes)) {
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

static bool is_displaced(const upload_history *history, il_id process, const contents *earlier,
                         const contents *now) {
    if (earlier->on_gpu != now->on_gpu ||
        history->evictions.count - earlier->evictions_before > MOST_EVICTIONS)
        return true;
    for (size_t i = earlier->evictions_before; i < history->evictions.count; i++) {
        const eviction *e = &history->evictions.items[i];
        if (e->process == process && e->start < now->on_gpu + now->bytes && e->end > now->on_gpu)
            return true;
    }
    return false;
}

/* If the trace lacks a freed block's address or size, the block may have reached anywhere. The
 * calls of a stream's pool have the role of set-up, and no step. */
static void visit_allocation(const il_trace *trace, upload_history *history,
                             const il_trace_call *call) {
    const il_id process = trace->threads.items[call->thread].process;
    const il_call_operands *operands =
        call->operands == IL_NONE ? NULL : &trace->operands.items[call->operands];
    const bool frees =
        call->role == IL_CALL_FREE ||
        (call->role == IL_CALL_SETUP && strstr(il_name(trace, call->name), "FreeAsync"));
    if (frees && !operands)
        IL_PUSH(history->evictions, (eviction){process, 0, UINT64_MAX});
    if (!operands || (!frees && call->role != IL_CALL_ALLOCATE && call->role != IL_CALL_SETUP))
        return;
    const uint64_t key[] = {process, frees ? operands->from : operands->to};
    uint64_t *bytes = IL_AT(history->block_bytes, il_intern(&history->blocks, key, sizeof key));
    if (frees)
        IL_PUSH(history->evictions,
                (eviction){process, key[1], *bytes > 0 ? key[1] + *bytes : UINT64_MAX});
    *bytes = frees ? 0 : operands->bytes;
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

static void visit_copy(il_graph_edit *edit, upload_history *history, il_host_step *step,
                       il_id process) {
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
                    .evictions_before = history->evictions.count + uploads,
                    .downloaded_before = history->downloaded[gpu],
                    .work_before = history->host_work[process],
                    .came_from_gpu = !uploads};
    history->downloaded[gpu] += uploads ? 0 : now.bytes;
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
                (repeat){step, id, c->writers_before < now.writers_before, is_refilled,
                         is_displaced(history, process, c, &now), c->work_before < now.work_before,
                         now.downloaded_before - c->downloaded_before});
    /* A download shows what the GPU holds now, whatever happened before. */
    now.is_overwritten = uploads && c->is_overwritten;
    now.came_from_gpu = c->came_from_gpu;
    now.was_ever_overwritten = c->was_ever_overwritten;
    *c = now;
}

static void visit_step(il_graph_edit *edit, upload_history *history, il_host_step *step) {
    const il_task_graph *graph = edit->graph;
    const il_trace_call *call = il_call_of(graph, step);
    if (call) {
        const il_id process = graph->trace->threads.items[call->thread].process;
        history->host_work[process] += step->gap >= edit->context->overhead;
        while (history->visited_calls <= step->call)
            visit_allocation(graph->trace, history,
                             &graph->trace->calls.items[history->visited_calls++]);
        visit_copy(edit, history, step, process);
        const il_gpu_task *copy = il_pcie_copy_of(graph, step);
        const il_call_operands *operands = il_operands_of(graph, step);
        if (copy && operands && il_op_of(graph, copy)->kind == IL_GPU_UPLOAD)
            IL_PUSH(history->evictions,
                    (eviction){process, operands->to, operands->to + operands->bytes});
    }
    IL_EACH_TASK(task, graph, step)
        history->writers[il_stream_of(graph, task)->gpu] += !il_is_pcie_copy(il_op_of(graph, task));
}

/* If a later download shows that kernels overwrite the data, so did the earlier kernels.
 * A program may download data and free its buffer because it needs the room. */
static bool can_drop(const il_trace *trace, upload_history *history, const repeat *r) {
    contents *c = &history->seen.items[r->contents];
    if (r->is_unproven && c->was_ever_overwritten)
        return false;
    return c->came_from_gpu ? !r->is_displaced || has_room(trace, r->downloaded_bytes)
                            : try_keep(trace, history, c, c->bytes);
}

/* Data that is sent back and data that is sent again need different fixes, so only the kind with
 * more bytes is dropped. */
static void drop_repeats(il_graph_edit *edit, upload_history *history) {
    const il_trace *trace = edit->graph->trace;
    uint64_t bytes[2] = {0}; /* It is indexed by came_from_gpu. */
    IL_EACH(const repeat, r, history->repeats) {
        const contents *c = &history->seen.items[r->contents];
        bytes[c->came_from_gpu] += can_drop(trace, history, r) ? c->bytes : 0;
    }
    const bool sent_back = bytes[true] > bytes[false];
    bool follows_work = false;
    IL_EACH(const repeat, r, history->repeats) {
        const contents *c = &history->seen.items[r->contents];
        if (c->came_from_gpu != sent_back || !can_drop(trace, history, r))
            continue;
        edit->situation |= (sent_back ? IL_FACT_SENT_BACK : 0) |
                           (r->is_unproven ? IL_FACT_MAYBE_WRITTEN : 0) |
                           (r->is_displaced ? IL_FACT_DISPLACED : 0);
        follows_work |= sent_back && r->follows_work;
        il_drop_step(edit, r->step);
        if (r->is_refilled && !sent_back)
            drop_filling(edit, history, r->step, c->bytes);
    }
    IL_APPEND(edit->evidence, "%zu upload%s of %s in all ", edit->marked, il_plural(edit->marked),
              il_bytes_text(bytes[sent_back]).text);
    if (sent_back)
        IL_APPEND(edit->evidence, "sent back what had been downloaded.");
    else
        IL_APPEND(edit->evidence, "sent again what had been sent before (%s).",
                  il_bytes_text(history->kept_bytes).text);
    if (history->filling_seconds > 0)
        IL_APPEND(edit->evidence, " Filling their host buffers again took %s.",
                  il_seconds_text(history->filling_seconds).text);
    if (follows_work)
        IL_APPEND(edit->doubt, " The host worked between the two copies, and may have changed a "
                               "part that the samples missed.");
    edit->is_guess = follows_work || (edit->situation & IL_FACT_MAYBE_WRITTEN);
}

static void apply(il_graph_edit *edit) {
    const il_task_graph *graph = edit->graph;
    upload_history history = {.writers = IL_NEW(size_t, graph->gpus),
                              .downloaded = IL_NEW(uint64_t, graph->gpus),
                              .host_work = IL_NEW(size_t, graph->trace->processes.count)};
    IL_EACH(il_host_step, step, graph->steps)
        visit_step(edit, &history, step);
    drop_repeats(edit, &history);
    il_intern_table_free(&history.blocks);
    il_intern_table_free(&history.keys);
    il_intern_table_free(&history.addresses);
    free(history.seen.items);
    free(history.repeats.items);
    free(history.occupants.items);
    free(history.evictions.items);
    free(history.block_bytes.items);
    free(history.host_work);
    free(history.downloaded);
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
