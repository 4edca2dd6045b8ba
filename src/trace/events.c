#include "trace/events.h"

const char *const il_stream_kind_names[IL_STREAM_KINDS] = {"unknown", "blocking", "non_blocking",
                                                           "legacy"};

typedef struct event {
    il_trace *trace;
    const il_event_fields *fields;
    il_kernel_shape shape;
    const char *name;
    il_id process;
    double start;
    double end;
} event;

static uint64_t count(const event *e, il_field_id id) {
    return il_field_count(e->fields, id);
}

static int64_t integer(const event *e, il_field_id id) {
    return il_field_integer(e->fields, id);
}

/* An event without a "device" argument has the device as its pid. */
static uint32_t device_of(const event *e) {
    return (uint32_t)count(e, il_field_is_present(e->fields, IL_FIELD_DEVICE) ? IL_FIELD_DEVICE
                                                                              : IL_FIELD_PID);
}

static il_id stream_in(const event *e, il_field_id id) {
    const int64_t number = integer(e, id);
    if (number < 0 || number >= UINT32_MAX)
        return IL_NONE;
    return il_trace_stream_id(e->trace, e->process,
                              (uint64_t)device_of(e) << 32 | (uint64_t)number);
}

static il_id thread_of(const event *e) {
    return il_trace_thread_id(e->trace, e->process, integer(e, IL_FIELD_PID),
                              integer(e, IL_FIELD_TID));
}

static void add_op(event *e, int kind) {
    il_trace *trace = e->trace;
    const il_id stream = stream_in(
        e, il_field_is_present(e->fields, IL_FIELD_STREAM) ? IL_FIELD_STREAM : IL_FIELD_TID);
    e->shape.registers = (uint32_t)count(e, IL_FIELD_REGISTERS);
    e->shape.shared_bytes = (uint32_t)count(e, IL_FIELD_SHARED_BYTES);
    const bool shaped = kind == IL_GPU_KERNEL && e->shape.grid[0] > 0;
    const il_gpu_op op = {
        .start = e->start,
        .end = e->end,
        .bytes = count(e, IL_FIELD_BYTES),
        .name = il_trace_intern(trace, e->name),
        .stream = stream != IL_NONE ? stream : il_trace_stream_id(trace, e->process, UINT32_MAX),
        .shape = shaped ? il_intern(&trace->shapes, &e->shape, sizeof e->shape) : IL_NONE,
        .call = (uint32_t)count(e, IL_FIELD_CORRELATION),
        .kind = (uint8_t)kind};
    il_trace_add_op(trace, op, device_of(e));
    if (kind == IL_GPU_KERNEL && il_field_is_present(e->fields, IL_FIELD_SITE))
        IL_PUSH(trace->sources,
                (il_kernel_source){
                    op.name, il_trace_intern(trace, il_field_text(e->fields, IL_FIELD_SITE))});
}

static void add_migration(event *e, int unused) {
    (void)unused;
    IL_PUSH(e->trace->migrations, (il_migration){e->start, e->end, count(e, IL_FIELD_BYTES),
                                                 device_of(e), strstr(e->name, "DtoH") != NULL});
}

static void add_call(event *e, int unused) {
    (void)unused;
    il_trace *trace = e->trace;
    il_trace_call *call =
        il_trace_add_call(trace, e->name, thread_of(e), (uint32_t)count(e, IL_FIELD_CORRELATION));
    call->start = e->start;
    call->end = e->end;
    call->result = (uint16_t)il_min(count(e, IL_FIELD_RESULT), UINT16_MAX);
    /* AMD's calls have a "stream" too, but it is an address, so only calls with a "device" are
     * read. */
    if (il_field_is_present(e->fields, IL_FIELD_DEVICE))
        call->stream = stream_in(e, IL_FIELD_STREAM);
    if (il_field_is_present(e->fields, IL_FIELD_EVENT))
        call->event = il_trace_event_id(trace, e->process, count(e, IL_FIELD_EVENT));
    if (il_field_is_present(e->fields, IL_FIELD_SITE))
        call->site = il_trace_intern(trace, il_field_text(e->fields, IL_FIELD_SITE));
    if (il_field_is_present(e->fields, IL_FIELD_FUNCTION))
        call->function = il_trace_intern(trace, il_field_text(e->fields, IL_FIELD_FUNCTION));
    if (il_field_is_present(e->fields, IL_FIELD_LIBRARY))
        call->library = il_trace_intern(trace, il_field_text(e->fields, IL_FIELD_LIBRARY));
    int64_t overhead;
    if (il_field_nanoseconds(e->fields, IL_FIELD_OVERHEAD, &overhead))
        call->overhead = (float)il_fclamp((double)overhead / 1e9, 0, e->end - e->start);
    const il_call_operands operands = {count(e, IL_FIELD_FROM), count(e, IL_FIELD_TO),
                                       count(e, IL_FIELD_BYTES), count(e, IL_FIELD_FINGERPRINT)};
    if (operands.from || operands.to) {
        call->operands = (il_id)trace->operands.count;
        IL_PUSH(trace->operands, operands);
    }
}

/* A synchronisation event gives the correlation id of the call that recorded the awaited CUDA
 * event. That id serves as the CUDA event's number. */
static void add_sync(event *e, int unused) {
    (void)unused;
    il_call_link link = {e->start, e->process, (uint32_t)count(e, IL_FIELD_CORRELATION),
                         stream_in(e, IL_FIELD_STREAM), IL_NONE};
    const uint32_t record = (uint32_t)count(e, IL_FIELD_AWAITED_RECORD);
    if (record > 0) {
        link.event = il_trace_event_id(e->trace, e->process, record);
        IL_PUSH(e->trace->links, (il_call_link){e->start, e->process, record,
                                                stream_in(e, IL_FIELD_AWAITED_STREAM), link.event});
    }
    IL_PUSH(e->trace->links, link);
}

static void add_range(event *e, int kind) {
    const il_trace_range range = {e->start, e->end, IL_NONE, thread_of(e),
                                  (il_trace_range_kind)kind};
    il_trace_add_range(e->trace, range, e->name);
}

static void add_metadata(const event *e) {
    const il_id stream = il_field_is_present(e->fields, IL_FIELD_STREAM_KIND)
                             ? stream_in(e, IL_FIELD_STREAM)
                             : IL_NONE;
    for (il_stream_kind kind = 0; stream != IL_NONE && kind < IL_STREAM_KINDS; kind++) {
        if (strcmp(il_field_text(e->fields, IL_FIELD_STREAM_KIND), il_stream_kind_names[kind]) ==
            0) {
            e->trace->streams.items[stream].kind = kind;
            e->trace->streams.items[stream].device = device_of(e);
        }
    }
    if (strcmp(e->name, "process_name") == 0 && il_field_is_present(e->fields, IL_FIELD_PROCESS))
        e->trace->processes.items[e->process] =
            (il_trace_process){il_trace_intern(e->trace, il_field_text(e->fields, IL_FIELD_LABEL)),
                               integer(e, IL_FIELD_PID)};
}

typedef struct category {
    const char *name;
    void (*add)(event *e, int kind); /* It is NULL for Python frames, which are held back. */
    int kind;
} category;

static const category *category_of(const char *name) {
    static const category categories[] = {{"cpu_op", add_range, IL_RANGE_OPERATOR},
                                          {"cuda_runtime", add_call, 0},
                                          {"kernel", add_op, IL_GPU_KERNEL},
                                          {"python_function", NULL, IL_RANGE_PYTHON},
                                          {"cuda_driver", add_call, 0},
                                          {"gpu_memcpy", add_op, IL_GPU_DEVICE_COPY},
                                          {"gpu_memset", add_op, IL_GPU_MEMSET},
                                          {"cuda_sync", add_sync, 0},
                                          {"user_annotation", add_range, IL_RANGE_ANNOTATION},
                                          {"gpu_migration", add_migration, 0},
                                          {"host_sample", add_range, IL_RANGE_SAMPLE},
                                          {"page_in", add_range, IL_RANGE_PAGE_IN},
                                          {"interlace_run", add_range, IL_RANGE_RUN},
                                          /* Older traces use these categories. */
                                          {"Operator", add_range, IL_RANGE_OPERATOR},
                                          {"Runtime", add_call, 0},
                                          {"Kernel", add_op, IL_GPU_KERNEL},
                                          {"Memcpy", add_op, IL_GPU_DEVICE_COPY},
                                          {"Memset", add_op, IL_GPU_MEMSET}};
    for (size_t i = 0; i < IL_COUNT_OF(categories); i++) {
        if (strcmp(name, categories[i].name) == 0)
            return &categories[i];
    }
    return NULL;
}

static void add_span(il_file_events *file, event *e, const category *known) {
    int64_t from;
    int64_t to;
    il_field_times(e->fields, &from, &to);
    if (known->add && il_file_times_convert(&file->times, from, to, &e->start, &e->end))
        known->add(e, known->kind);
    else if (!known->add && from < to)
        il_torch_frames_add(&file->frames,
                            (il_torch_frame){.from = from, .to = to, .thread = thread_of(e)},
                            e->name, il_field_text(e->fields, IL_FIELD_CALLER));
}

void il_file_events_add(il_file_events *file, const il_event_fields *fields,
                        il_kernel_shape shape) {
    il_trace *trace = file->times.trace;
    const char phase = *il_field_text(fields, IL_FIELD_PHASE);
    const char *category_name = il_field_text(fields, IL_FIELD_CATEGORY);
    const category *known = phase == 'X' ? category_of(category_name) : NULL;
    if (phase == 'X' && !*category_name)
        il_xla_add_span(&file->xla, trace, fields);
    if (!known && phase != 'M')
        return;
    event e = {.trace = trace,
               .fields = fields,
               .shape = shape,
               .name = il_field_text(fields, IL_FIELD_NAME),
               .process =
                   il_trace_process_id(trace, (int64_t)il_field_count(fields, IL_FIELD_PROCESS))};
    if (known) {
        add_span(file, &e, known);
    } else {
        add_metadata(&e);
        il_xla_add_metadata(&file->xla, fields);
    }
}

void il_file_events_finish(il_file_events *file, const char *path) {
    il_xla_apply(&file->xla, &file->times, path);
    il_xla_free(&file->xla);
    il_file_times_finish(&file->times);
    il_torch_frames_apply(&file->frames, &file->times);
    il_torch_frames_free(&file->frames);
}
