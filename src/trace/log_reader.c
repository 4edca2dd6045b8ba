/* Reads the recorder's logs into a trace. A process may still be writing its log, and a faulty one
 * may have overwritten it, so nothing in a log is trusted. */
#include <dirent.h>
#include <inttypes.h>
#include <limits.h>
#include <unistd.h>

#include "core/text.h"
#include "trace/host_samples.h"
#include "trace/python_sites.h"

typedef struct key_info {
    il_id name;
    il_id demangled;        /* It is filled in on first use. */
    il_id open_range;       /* This is the latest open range with this key. */
    il_native_frame native; /* Only a stack has this. */
} key_info;

typedef struct open_range {
    il_log_range start;
    il_id outer;
    bool closed;
} open_range;

/* This is the state for reading one log. */
typedef struct log_reader {
    il_trace *trace;
    il_symbols *symbols;
    il_log_header header;
    il_id process;
    il_intern_table key_ids; /* Names, stacks and ranges share this table. */
    IL_LIST_OF(key_info) keys;
    IL_LIST_OF(open_range) ranges;
    il_intern_table python_keys;
    IL_LIST_OF(il_python_site) python_sites;
    uint64_t latest;
} log_reader;

typedef union body {
    il_log_name name;
    il_log_stack stack;
    il_log_call call;
    il_log_op op;
    il_log_link link;
    il_log_stream stream;
    il_log_device device;
    il_log_page_in page_in;
    il_log_range range;
} body;

static key_info *info_for(log_reader *r, uint64_t key) {
    const il_id id = il_intern(&r->key_ids, &key, sizeof key);
    if (id == r->keys.count)
        IL_PUSH(r->keys, (key_info){IL_NONE, IL_NONE, IL_NONE, {IL_NONE, false}});
    return &r->keys.items[id];
}

static const char *text_of(log_reader *r, uint64_t key) {
    return il_name(r->trace, info_for(r, key)->name);
}

static double time_of(log_reader *r, uint64_t nanoseconds) {
    r->latest = nanoseconds > r->latest ? nanoseconds : r->latest;
    return il_trace_time(r->trace, (int64_t)nanoseconds);
}

static il_id thread_of(const log_reader *r, uint32_t number) {
    return il_trace_thread_id(r->trace, r->process, r->header.pid, number);
}

static void read_stack(log_reader *r, const il_log_stack *stack, size_t bytes) {
    il_stack_frame frames[IL_LOG_FRAMES];
    const size_t count = il_min(bytes / sizeof *stack->frames, IL_LOG_FRAMES);
    for (size_t i = 0; i < count; i++)
        frames[i] = (il_stack_frame){text_of(r, stack->frames[i].module), stack->frames[i].offset};
    const il_id site = il_site_of(r->symbols, r->trace, frames, count);
    key_info *info = info_for(r, stack->key);
    info->name = site;
    info->native = il_native_frame_of(r->symbols, r->trace, frames, count);
}

static il_named_line named_line_of(log_reader *r, il_python_line logged) {
    return (il_named_line){text_of(r, logged.code), logged.line};
}

static void read_python_site(log_reader *r, const il_log_call *logged, il_trace_call *call) {
    const il_python_place *at = &logged->python;
    const uint64_t key[] = {at->own.code, at->own.line, at->library.code, at->library.line,
                            logged->stack};
    const il_id id = il_intern(&r->python_keys, key, sizeof key);
    if (id == r->python_sites.count) {
        const il_native_frame native = info_for(r, logged->stack)->native;
        IL_PUSH(r->python_sites, il_python_site_of(r->trace, named_line_of(r, at->own),
                                                   named_line_of(r, at->library), native));
    }
    const il_python_site *found = &r->python_sites.items[id];
    call->site = found->site;
    call->function = found->function;
    call->library = found->library;
}

static void read_call(log_reader *r, const il_log_call *logged) {
    il_trace *trace = r->trace;
    il_trace_call *call = il_trace_add_call(trace, text_of(r, logged->name),
                                            thread_of(r, logged->thread), logged->correlation);
    call->start = time_of(r, logged->start);
    call->end = il_fmax(time_of(r, logged->end), call->start);
    call->overhead = (float)il_fclamp(call->end - il_trace_time(trace, (int64_t)logged->returned),
                                      0, call->end - call->start);
    call->result = (uint16_t)il_min(logged->result, UINT16_MAX);
    call->site = logged->stack ? info_for(r, logged->stack)->name : IL_NONE;
    if (logged->python.own.code || logged->python.library.code)
        read_python_site(r, logged, call);
    if (logged->operands.from || logged->operands.to) {
        call->operands = (il_id)trace->operands.count;
        IL_PUSH(trace->operands, logged->operands);
    }
}

static void read_op(log_reader *r, il_log_kind kind, const il_log_op *logged) {
    il_trace *trace = r->trace;
    il_gpu_op op = {.start = time_of(r, logged->start),
                    .bytes = logged->bytes,
                    .shape = IL_NONE,
                    .call = logged->correlation};
    op.end = il_fmax(time_of(r, logged->end), op.start);
    if (kind == IL_LOG_MIGRATION) {
        IL_PUSH(trace->migrations, (il_migration){op.start, op.end, op.bytes, logged->device,
                                                  logged->direction == IL_LOG_TO_HOST});
        return;
    }
    op.stream = il_trace_stream_id(trace, r->process, logged->stream);
    if (kind == IL_LOG_KERNEL) {
        key_info *name = info_for(r, logged->name);
        if (name->demangled == IL_NONE) {
            name->demangled = il_demangled(trace, il_name(trace, name->name));
            IL_PUSH(trace->symbols, (il_kernel_symbol){name->demangled, logged->name});
        }
        op.name = name->demangled;
        op.shape = il_intern(&trace->shapes, &logged->shape, sizeof logged->shape);
    } else if (kind == IL_LOG_COPY) {
        op.kind = IL_GPU_DEVICE_COPY;
        op.name = il_copy_name(trace, logged->direction, logged->from, logged->to);
    } else {
        op.kind = IL_GPU_MEMSET;
        op.name = il_memset_name(trace, logged->to);
    }
    il_trace_add_op(trace, op, logged->device);
}

static void read_stream(const log_reader *r, const il_log_stream *logged) {
    const il_id id = il_trace_stream_id(r->trace, r->process, logged->stream);
    il_gpu_stream *stream = &r->trace->streams.items[id];
    if (logged->kind < IL_STREAM_KINDS && stream->kind != IL_STREAM_LEGACY)
        stream->kind = (il_stream_kind)logged->kind;
}

static void end_range(log_reader *r, open_range *open, uint64_t end) {
    const il_trace_range range = {time_of(r, open->start.time), time_of(r, end), IL_NONE,
                                  thread_of(r, open->start.thread), IL_RANGE_ANNOTATION};
    open->closed = true;
    if (range.end >= range.start)
        il_trace_add_range(r->trace, range, text_of(r, open->start.name));
}

static void read_range(log_reader *r, il_log_kind kind, const il_log_range *logged) {
    il_id *latest = &info_for(r, logged->key)->open_range;
    if (kind == IL_LOG_RANGE_START) {
        time_of(r, logged->time);
        IL_PUSH(r->ranges, (open_range){*logged, *latest, false});
        *latest = (il_id)r->ranges.count - 1;
    } else if (*latest != IL_NONE) {
        open_range *open = &r->ranges.items[*latest];
        *latest = open->outer;
        end_range(r, open, logged->time);
        r->ranges.count -= open == &r->ranges.items[r->ranges.count - 1];
    }
}

static void read_page_in(log_reader *r, const il_log_page_in *logged) {
    const il_trace_range range = {time_of(r, logged->start), time_of(r, logged->end), IL_NONE,
                                  thread_of(r, (uint32_t)logged->thread), IL_RANGE_PAGE_IN};
    il_trace_add_range(r->trace, range, "Major page faults");
}

static void read_entry(log_reader *r, il_log_kind kind, const body *as, size_t bytes) {
    if (kind == IL_LOG_NAME) {
        const il_id name = il_trace_intern_n(r->trace, as->name.text,
                                             strnlen(as->name.text, sizeof as->name.text));
        info_for(r, as->name.key)->name = name;
    } else if (kind == IL_LOG_STACK) {
        read_stack(r, &as->stack, bytes);
    } else if (kind == IL_LOG_CALL) {
        read_call(r, &as->call);
    } else if (kind <= IL_LOG_MIGRATION) {
        read_op(r, kind, &as->op);
    } else if (kind == IL_LOG_LINK) {
        il_trace_add_link(r->trace, r->process, as->link);
    } else if (kind == IL_LOG_STREAM) {
        read_stream(r, &as->stream);
    } else if (kind == IL_LOG_DEVICE) {
        const il_log_device *d = &as->device;
        const il_trace_gpu_info gpu = {.memory_bytes = d->memory_bytes,
                                       .processors = d->processors,
                                       .capability = {d->capability[0], d->capability[1]}};
        il_trace_list_gpu(r->trace, r->process, d->number, gpu, text_of(r, d->name));
    } else if (kind == IL_LOG_PAGE_IN) {
        read_page_in(r, &as->page_in);
    } else {
        read_range(r, kind, &as->range);
    }
}

static void read_window(log_reader *r, const char *window, size_t at) {
    body as = {0};
    for (il_log_entry entry; at + sizeof entry <= IL_LOG_WINDOW_BYTES;) {
        memcpy(&entry, window + at, sizeof entry);
        at += sizeof entry;
        if (entry.kind == 0 || entry.kind > IL_LOG_RANGE_END ||
            entry.bytes > il_min(sizeof as, IL_LOG_WINDOW_BYTES - at))
            return;
        as.call = (il_log_call){0}; /* A call may be stored without its last fields. */
        memcpy(&as, window + at, entry.bytes);
        read_entry(r, (il_log_kind)entry.kind, &as, entry.bytes);
        at += il_round_up(entry.bytes, sizeof(uint64_t));
    }
}

static void name_process(log_reader *r, int64_t key) {
    const il_log_header *h = &r->header;
    char name[96];
    snprintf(name, sizeof name, h->rank >= 0 ? "%.63s, rank %d" : "%.63s", h->program, h->rank);
    r->process = il_trace_process_id(r->trace, key);
    r->trace->processes.items[r->process] =
        (il_trace_process){il_trace_intern(r->trace, name), h->pid};
}

static void warn_about_state(const log_reader *r) {
    static const char *const messages[] = {
        [IL_LOG_RECORDING] =
            "did not exit normally, or was still running, so its last GPU work may "
            "be missing",
        [IL_LOG_NO_CUPTI] =
            "was not recorded, because CUPTI is missing; install it, as with pip install "
            "nvidia-cuda-cupti (nvidia-cuda-cupti-cu12 for CUDA 12), or set INTERLACE_CUPTI to the "
            "path of libcupti.so",
        [IL_LOG_OTHER_PROFILER] = "was not fully recorded, because another profiler in it uses "
                                  "CUPTI; switch that off, or advise on its trace",
        [IL_LOG_REFUSED] = "was not recorded, because CUPTI refused"};
    const il_log_header *h = &r->header;
    il_trace *trace = r->trace;
    trace->dropped += h->dropped;
    if (h->python.is_unknown)
        il_trace_warn(
            trace,
            "%s (process %d) runs Python %.23s, whose frames the recorder cannot read, so "
            "its call sites are native ones; it knows CPython 3.10 to 3.14",
            il_name(trace, trace->processes.items[r->process].name), h->pid, h->python.version);
    if (h->state >= IL_COUNT_OF(messages) || !messages[h->state])
        return;
    trace->incomplete = true;
    il_trace_warn(trace, "%s (process %d) %s%s%.255s%s",
                  il_name(trace, trace->processes.items[r->process].name), h->pid,
                  messages[h->state], *h->reason ? " (" : "", h->reason, *h->reason ? ")" : "");
}

static void read_log(il_trace *trace, il_symbols *symbols, FILE *file, int64_t key) {
    log_reader r = {.trace = trace, .symbols = symbols};
    char *window = IL_NEW(char, IL_LOG_WINDOW_BYTES);
    const bool has_header = fread(window, IL_LOG_WINDOW_BYTES, 1, file) == 1;
    memcpy(&r.header, window, sizeof r.header);
    if (has_header && r.header.magic == IL_LOG_MAGIC) {
        name_process(&r, key);
        read_window(&r, window, sizeof r.header);
        while (fread(window, IL_LOG_WINDOW_BYTES, 1, file) == 1)
            read_window(&r, window, 0);
        IL_EACH(open_range, open, r.ranges) {
            if (!open->closed)
                end_range(&r, open, r.latest);
        }
        warn_about_state(&r);
    } else {
        trace->incomplete = true;
        il_trace_warn(trace, "a process could not begin its log; is there room in TMPDIR?");
    }
    free(window);
    free(r.keys.items);
    free(r.ranges.items);
    free(r.python_sites.items);
    il_intern_table_free(&r.key_ids);
    il_intern_table_free(&r.python_keys);
}

static int is_log(const struct dirent *entry) {
    return entry->d_name[0] != '.';
}

void il_trace_read_logs(il_trace *trace, const char *directory, const char *program, uint64_t start,
                        uint64_t end, const il_host_samples *samples) {
    il_symbols symbols = {0};
    trace->is_recording = true;
    il_trace_range run = {.start = il_trace_time(trace, (int64_t)start), .kind = IL_RANGE_RUN};
    run.end = il_trace_time(trace, (int64_t)end);
    struct dirent **entries = NULL;
    const int count = scandir(directory, &entries, is_log, alphasort);
    for (int i = 0; i < count; i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%s", directory, entries[i]->d_name);
        FILE *file = fopen(path, "rbe");
        if (file) {
            read_log(trace, &symbols, file, i);
            fclose(file);
        }
        unlink(path);
        free(entries[i]);
    }
    free((void *)entries);
    il_find_kernel_sources(&symbols, trace);
    il_trace_add_host_samples(trace, &symbols, samples, end);
    il_symbols_free(&symbols);
    const il_id first = il_trace_process_id(trace, 0);
    run.thread = il_trace_thread_id(trace, first, trace->processes.items[first].pid, 0);
    il_trace_add_range(trace, run, program);
    il_trace_finalize(trace);
}
