/* Writes the HTML report: page.html, its style and scripts, and as JSON the advice and the recorded
 * and predicted timelines. page.h describes their encoding. */
#include "advise/report/page.h"

#include "advise/replay.h"

extern const unsigned char il_page_html[];
extern const unsigned char il_page_css[];
extern const unsigned char il_page_js[];
extern const unsigned char il_roofline_js[];

/* Threads and streams beyond this many rows are merged into shared rows. */
enum { MOST_ROWS = 40 };

/* The page shows the threads and streams of this many processes of a job with collectives. */
enum { MOST_PROCESSES = 3 };

/* Rows are sorted by these fields. */
typedef struct row_key {
    il_id process; /* It is IL_NONE unless the rows are grouped by rank. */
    uint32_t of_gpu;
    il_id owner; /* This is a thread or a stream. */
    /* A thread has rows for its ranges and its calls. A stream has one for each copy direction, and
     * one for the rest. */
    uint32_t part;
} row_key;

typedef struct page {
    const il_trace *trace;
    il_json json;
    il_strategy_mask gap_marks; /* These findings concern the host's time before a call. */
    il_intern_table names;      /* These are the trace's names that the bars use. */
    il_intern_table rows;
    /* Each process has its position from 1 on here, or 0 if it is not shown. It is NULL unless the
     * rows are grouped by rank. */
    il_id *positions;
    IL_LIST_OF(il_page_bar) bars;
} page;

static void add_bar(page *p, row_key key, il_page_bar b) {
    if (!p->positions)
        key.process = IL_NONE;
    else if (p->positions[key.process] == 0)
        return;
    il_id row = il_intern_find(&p->rows, &key, sizeof key);
    if (row == IL_NONE && p->rows.keys.count >= MOST_ROWS)
        key.process = key.owner = IL_NONE;
    b.row = (uint8_t)il_intern(&p->rows, &key, sizeof key);
    b.name = il_intern(&p->names, &b.name, sizeof b.name);
    b.start = il_fmax(b.start, 0);
    IL_PUSH(p->bars, b);
}

static void add_step(page *p, const il_host_step *step, double start, double end) {
    const il_trace_call *call = &p->trace->calls.items[step->call];
    const row_key key = {p->trace->threads.items[call->thread].process, false, call->thread, true};
    if (step->marks & p->gap_marks)
        add_bar(p, key,
                (il_page_bar){start - step->gap, (float)step->gap, IL_NONE,
                              step->marks & p->gap_marks, IL_BAR_HOST_WORK, 0});
    add_bar(p, key,
            (il_page_bar){start, (float)(end - start), call->name, step->marks & ~p->gap_marks,
                          step->await == IL_AWAIT_NOTHING ? IL_BAR_CALL : IL_BAR_WAIT, 0});
}

/* The task waits for other ranks for `wait` before `start`. */
static void add_task(page *p, const il_task_graph *graph, const il_gpu_task *task, double wait,
                     double start, double end) {
    const il_gpu_op *op = il_op_of(graph, task);
    /* Overlapped copies would be drawn under the kernels, so each direction has its own row. */
    const row_key key = {il_process_of_op(p->trace, op), true, task->stream,
                         il_is_pcie_copy(op) ? op->kind : 0U};
    if (wait > 1e-9)
        add_bar(p, key, (il_page_bar){start - wait, (float)wait, op->name, 0, IL_BAR_PEER_WAIT, 0});
    add_bar(p, key,
            (il_page_bar){start, (float)(end - start), op->name, task->marks & ~p->gap_marks,
                          op->communication ? IL_BAR_TRANSFER : op->kind, 0});
}

static void add_recorded(page *p, const il_task_graph *graph) {
    IL_EACH(const il_host_step, step, graph->steps) {
        const il_trace_call *call = il_call_of(graph, step);
        if (call)
            add_step(p, step, call->start, call->end);
        IL_EACH_TASK(task, graph, step) {
            const il_gpu_op *op = il_op_of(graph, task);
            const double start =
                op->communication ? il_fmax(op->end - task->duration, op->start) : op->start;
            add_task(p, graph, task, start - op->start, start, op->end);
        }
    }
    /* Only the innermost ranges are shown, since bars in a row must not hide each other. */
    /* Each thread's row is filled from the end of the run backwards, and this is the length filled
     * so far. */
    double *occupied_tails = IL_NEW(double, p->trace->threads.count);
    for (size_t i = p->trace->ranges.count; i-- > 0;) {
        const il_trace_range *range = &p->trace->ranges.items[i];
        double *occupied = &occupied_tails[range->thread];
        if (range->kind != IL_RANGE_ANNOTATION || range->end > p->trace->seconds - *occupied)
            continue;
        *occupied = p->trace->seconds - range->start;
        add_bar(
            p,
            (row_key){p->trace->threads.items[range->thread].process, false, range->thread, false},
            (il_page_bar){range->start, (float)(range->end - range->start), range->name, 0,
                          IL_BAR_RANGE, 0});
    }
    free(occupied_tails);
}

static void add_predicted(page *p, const il_advice *advice) {
    il_task_graph graph = il_remedied_graph(advice, advice->marks);
    il_replay replay = il_replay_of(&graph);
    IL_EACH(const il_host_step, step, graph.steps) {
        const size_t index = (size_t)(step - graph.steps.items);
        if (step->dropped)
            continue;
        if (step->call != IL_NONE)
            add_step(p, step, replay.step_starts[index], replay.step_ends[index]);
        IL_EACH_TASK(task, &graph, step) {
            const double end = replay.task_ends[task - graph.tasks.items];
            const double earlier =
                il_op_of(&graph, task)->kind == IL_GPU_DOWNLOAD ? task->hidden : 0;
            add_task(p, &graph, task, replay.task_waits[task - graph.tasks.items],
                     end - task->duration - earlier, end + task->hidden - earlier);
        }
    }
    il_replay_free(&replay);
    il_task_graph_free(&graph);
}

/* The processes that the findings point to are shown, and then the first of the others. */
static il_id *positions_of(const il_advice *advice) {
    const il_trace *trace = advice->trace;
    const il_ranks *ranks = &advice->ranks;
    il_intern_table shown = {0};
    for (const il_finding *f = advice->findings; f < advice->findings + advice->finding_count;
         f++) {
        if (f->location_count > 0 && shown.keys.count < MOST_PROCESSES)
            il_intern(&shown, &trace->threads.items[f->locations[0].call->thread].process,
                      sizeof(il_id));
    }
    il_id *positions = IL_NEW(il_id, trace->processes.count);
    il_id count = 0;
    IL_EACH(const il_id, gpu, ranks->order) {
        const il_id process = ranks->gpus.items[*gpu].process;
        if (shown.keys.count < MOST_PROCESSES && !il_is_gpu_only(trace, process))
            il_intern(&shown, &process, sizeof process);
        // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): every GPU has a process
        if (positions[process] == 0 && il_intern_find(&shown, &process, sizeof process) != IL_NONE)
            positions[process] = ++count;
    }
    il_intern_table_free(&shown);
    return positions;
}

/* ---- Writing ---- */

static void put_number(FILE *file, uint64_t number) {
    for (; number >= 32; number /= 32)
        putc_unlocked('0' + (int)(number % 32), file);
    putc_unlocked(']' + (int)number, file);
}

static uint64_t nanoseconds_in(double seconds) {
    return (uint64_t)il_fclamp(seconds * 1e9 + 0.5, 0, 0x1p53);
}

void il_page_write_bars(il_json *json, const il_page_bar *bars, size_t count) {
    fputs(", \"bars\": \"", json->file);
    uint64_t latest = 0;
    for (size_t i = 0; i < count; i++) {
        const il_page_bar *b = &bars[i];
        put_number(json->file, nanoseconds_in(b->start) - latest);
        put_number(json->file, nanoseconds_in(b->seconds));
        put_number(json->file, b->kind + (uint64_t)IL_BAR_KINDS * b->name);
        put_number(json->file, b->marks);
        latest = nanoseconds_in(b->start);
    }
    fputc('"', json->file);
}

static int compare_bars(const void *one, const void *other) {
    const il_page_bar *a = one;
    const il_page_bar *b = other;
    return a->row != b->row ? IL_ORDER(a->row, b->row) : IL_ORDER(a->start, b->start);
}

static il_sentence label_of(const il_trace *trace, const row_key *key) {
    static const char *const parts[] = {"", " up", " down"};
    il_sentence label = {""};
    if (key->process != IL_NONE)
        IL_APPEND(label.text, "%s: ", il_rank_label(trace, key->process).text);
    if (!key->of_gpu && key->owner != IL_NONE)
        IL_APPEND(label.text, "thread %lld", (long long)trace->threads.items[key->owner].number);
    else if (key->of_gpu && key->owner < trace->streams.count)
        IL_APPEND(label.text, "GPU %u stream %u", trace->streams.items[key->owner].device,
                  trace->streams.items[key->owner].number);
    else
        IL_APPEND(label.text, "%s %s", key->owner == IL_NONE ? "other" : "new",
                  key->of_gpu ? "stream" : "thread");
    IL_APPEND(label.text, "%s", key->of_gpu ? parts[key->part] : key->part ? "" : " ranges");
    return label;
}

static const il_page_bar *write_row(page *p, const il_page_bar *b, const il_page_bar *end) {
    const uint8_t row = b->row;
    const row_key *key = (const void *)p->rows.keys.items[row].bytes;
    il_json_begin_object(&p->json, NULL);
    il_json_string(&p->json, "label", label_of(p->trace, key).text);
    const size_t position =
        key->process == IL_NONE ? MOST_PROCESSES + 1 : p->positions[key->process];
    il_json_count(&p->json, "order",
                  ((2 * position + key->of_gpu) << 32 | key->owner) * 4 + key->part);
    size_t count = 0;
    while (b + count < end && b[count].row == row)
        count++;
    il_page_write_bars(&p->json, b, count);
    il_json_end_object(&p->json);
    return b + count;
}

static void write_timeline(page *p, const char *key) {
    IL_SORT(p->bars, compare_bars);
    il_json_begin_array(&p->json, key);
    for (const il_page_bar *b = p->bars.items;
         p->bars.count > 0 && b < p->bars.items + p->bars.count;)
        b = write_row(p, b, p->bars.items + p->bars.count);
    il_json_end_array(&p->json);
    p->bars.count = 0;
}

static void write_data(FILE *file, const il_advice *advice, const char *title) {
    page p = {.trace = advice->trace, .json = {.file = file, .in_html = true}};
    il_json *json = &p.json;
    il_json_begin_object(json, NULL);
    il_json_string(json, "title", title);
    il_write_advice(json, advice);
    il_json_begin_array(json, "marks");
    for (const il_finding *f = advice->findings; f < advice->findings + advice->finding_count;
         f++) {
        il_json_count(json, NULL, f->mark);
        p.gap_marks |= f->edits_gaps ? f->mark : 0;
    }
    il_json_end_array(json);
    il_write_own_remarks(json, advice);
    il_json_string(json, "run_offer", il_run_offer_of(advice).text);
    il_json_microseconds(json, "startup_gain_us", advice->gain.seconds - advice->gain.steady);
    il_json_bool(json, "loop_has_warm_up", advice->context.loop.warm_up > 0);
    if (il_ranks_are_several(&advice->ranks)) {
        il_page_write_ranks(json, &advice->ranks, &p.names);
        p.positions = positions_of(advice);
    }
    add_recorded(&p, &advice->graph);
    write_timeline(&p, "recorded");
    if (advice->finding_count > 0)
        add_predicted(&p, advice);
    write_timeline(&p, "predicted");
    il_json_begin_array(json, "names");
    IL_EACH(const il_intern_key, key, p.names.keys) {
        il_id name;
        memcpy(&name, key->bytes, sizeof name);
        il_json_string(json, NULL, il_name(p.trace, name));
    }
    il_json_end_array(json);
    il_json_end_object(json);
    il_intern_table_free(&p.names);
    il_intern_table_free(&p.rows);
    free(p.positions);
    free(p.bars.items);
}

void il_write_page(FILE *file, const il_advice *advice, const char *title) {
    fprintf(file, "%s<style>\n%s</style>\n<script type=\"application/json\" id=\"data\">",
            il_page_html, il_page_css);
    write_data(file, advice, title);
    fprintf(file, "</script>\n<script>\n%s%s</script>\n", il_page_js, il_roofline_js);
}
