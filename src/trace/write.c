/* Writes a recording as Chrome Trace Event JSON, with PyTorch's categories and one event per
 * line. */
#include <inttypes.h>

#include "core/json.h"
#include "core/text.h"
#include "trace/counter_samples.h"
#include "trace/events.h"
#include "trace/rates.h"

typedef struct writer {
    const il_trace *trace;
    il_json json;
    bool wrote_event;
    il_intern_table written_kernels;
} writer;

static void begin_event(writer *w, const char *phase, const char *name, int64_t pid, int64_t tid) {
    fputs(w->wrote_event ? ",\n" : "\n", w->json.file);
    w->wrote_event = true;
    w->json.needs_comma = false;
    il_json_begin_object(&w->json, NULL);
    il_json_string(&w->json, "ph", phase);
    il_json_string(&w->json, "name", name);
    il_json_count(&w->json, "pid", (size_t)pid);
    il_json_count(&w->json, "tid", (size_t)tid);
}

static void begin_arguments(writer *w, const char *category, double start, double end) {
    il_json_string(&w->json, "cat", category);
    il_json_microseconds(&w->json, "ts", start);
    il_json_microseconds(&w->json, "dur", end - start);
    il_json_begin_object(&w->json, "args");
}

static void end_event(writer *w, il_id process) {
    if (process > 0)
        il_json_count(&w->json, "process", process);
    il_json_end_object(&w->json);
    il_json_end_object(&w->json);
}

static void write_stream_of(writer *w, il_id id) {
    il_json_count(&w->json, "device", w->trace->streams.items[id].device);
    il_json_count(&w->json, "stream", w->trace->streams.items[id].number);
}

/* The value is written as a string, since JSON readers keep only 53 bits of a number. */
static void write_hex(il_json *json, const char *key, uint64_t value) {
    char text[24];
    snprintf(text, sizeof text, "0x%" PRIx64, value);
    if (value != 0)
        il_json_string(json, key, text);
}

static void write_three(il_json *json, const char *key, const uint32_t values[3]) {
    il_json_begin_array(json, key);
    for (size_t axis = 0; axis < 3; axis++)
        il_json_count(json, NULL, values[axis]);
    il_json_end_array(json);
}

/* Trace viewers show a GPU as a process, and its streams as threads. Real processes appear too, so
 * GPUs get pids above Linux's maximum. */
static int64_t pid_of_gpu(uint32_t device) {
    return (INT64_C(1) << 23) + device;
}

static void write_op(writer *w, const il_gpu_op *op) {
    static const char *const categories[] = {"kernel", "gpu_memcpy", "gpu_memcpy", "gpu_memcpy",
                                             "gpu_memset"};
    const il_gpu_stream *stream = &w->trace->streams.items[op->stream];
    const il_kernel_shape *shape = il_shape_of(w->trace, op);
    begin_event(w, "X", il_name(w->trace, op->name), pid_of_gpu(stream->device), op->stream + 1);
    begin_arguments(w, categories[op->kind], op->start, op->end);
    write_stream_of(w, op->stream);
    if (op->call != IL_NONE)
        il_json_count(&w->json, "correlation", op->call + 1);
    if (op->kind != IL_GPU_KERNEL)
        il_json_count(&w->json, "bytes", op->bytes);
    if (shape) {
        write_three(&w->json, "grid", shape->grid);
        write_three(&w->json, "block", shape->block);
        il_json_count(&w->json, "registers per thread", shape->registers);
        il_json_count(&w->json, "shared memory", shape->shared_bytes);
    }
    if (op->kind == IL_GPU_KERNEL &&
        il_intern_insert(&w->written_kernels, &op->name, sizeof op->name)) {
        const il_id site = il_source_of_kernel(w->trace, op->name);
        if (site != IL_NONE)
            il_json_string(&w->json, "site", il_name(w->trace, site));
    }
    IL_EACH(const il_counter_sample, sample, w->trace->samples) {
        if (&w->trace->ops.items[sample->op] == op)
            il_write_launch_metrics(&w->json, &sample->metrics);
    }
    end_event(w, stream->process);
}

static void write_call(writer *w, const il_trace_call *call) {
    const il_trace *trace = w->trace;
    const il_trace_thread *thread = &trace->threads.items[call->thread];
    const char *name = il_name(trace, call->name);
    begin_event(w, "X", name, thread->pid, thread->number);
    begin_arguments(w, il_starts_with(name, "cuda") ? "cuda_runtime" : "cuda_driver", call->start,
                    call->end);
    il_json_count(&w->json, "correlation", (size_t)(call - trace->calls.items) + 1);
    if (call->stream != IL_NONE)
        write_stream_of(w, call->stream);
    if (call->event != IL_NONE)
        il_json_count(&w->json, "event", call->event);
    if (call->site != IL_NONE)
        il_json_string(&w->json, "site", il_name(trace, call->site));
    if (call->function != IL_NONE)
        il_json_string(&w->json, "function", il_name(trace, call->function));
    if (call->library != IL_NONE)
        il_json_string(&w->json, "library", il_name(trace, call->library));
    if (call->overhead > 0)
        il_json_microseconds(&w->json, "overhead", call->overhead);
    if (call->result != 0)
        il_json_count(&w->json, "result", call->result);
    if (call->operands != IL_NONE) {
        const il_call_operands *operands = &trace->operands.items[call->operands];
        write_hex(&w->json, "from", operands->from);
        write_hex(&w->json, "to", operands->to);
        write_hex(&w->json, "fingerprint", operands->fingerprint);
        if (operands->bytes > 0)
            il_json_count(&w->json, "bytes", operands->bytes);
    }
    end_event(w, thread->process);
}

static void write_range(writer *w, const il_trace_range *range) {
    static const char *const categories[] = {"user_annotation", "cpu_op",  "python_function",
                                             "host_sample",     "page_in", "interlace_run"};
    const il_trace_thread *thread = &w->trace->threads.items[range->thread];
    begin_event(w, "X", il_name(w->trace, range->name), thread->pid, thread->number);
    begin_arguments(w, categories[range->kind], range->start, range->end);
    end_event(w, thread->process);
}

static void write_migration(writer *w, const il_migration *moved) {
    begin_event(w, "X", moved->to_host ? "Migration DtoH" : "Migration HtoD",
                pid_of_gpu(moved->device), 0);
    begin_arguments(w, "gpu_migration", moved->start, moved->end);
    il_json_count(&w->json, "device", moved->device);
    il_json_count(&w->json, "bytes", moved->bytes);
    end_event(w, 0);
}

static void begin_label(writer *w, const char *kind, int64_t pid, int64_t tid, const char *label) {
    begin_event(w, "M", kind, pid, tid);
    il_json_begin_object(&w->json, "args");
    il_json_string(&w->json, "name", label);
}

static void write_labels(writer *w) {
    const il_trace *trace = w->trace;
    for (il_id id = 0; id < trace->processes.count; id++) {
        const il_trace_process *process = &trace->processes.items[id];
        begin_label(w, "process_name", process->pid, 0, il_name(trace, process->name));
        il_json_count(&w->json, "process", id);
        end_event(w, 0);
    }
    il_intern_table devices = {0};
    for (il_id id = 0; id < trace->streams.count; id++) {
        const il_gpu_stream *stream = &trace->streams.items[id];
        char label[32];
        snprintf(label, sizeof label, "stream %" PRIu32, stream->number);
        begin_label(w, "thread_name", pid_of_gpu(stream->device), id + 1, label);
        write_stream_of(w, id);
        il_json_string(&w->json, "stream_kind", il_stream_kind_names[stream->kind]);
        end_event(w, stream->process);
        if (!il_intern_insert(&devices, &stream->device, sizeof stream->device))
            continue;
        snprintf(label, sizeof label, "GPU %" PRIu32, stream->device);
        begin_label(w, "process_name", pid_of_gpu(stream->device), 0, label);
        end_event(w, 0);
    }
    il_intern_table_free(&devices);
}

static void write_header(il_json *json, const il_trace *trace) {
    il_json_begin_object(json, "interlace");
    il_json_count(json, "version", IL_RECORDING_VERSION);
    il_json_bool(json, "complete", !trace->incomplete);
    il_json_bool(json, "second_run", trace->asked_for_counters);
    il_json_count(json, "dropped_records", trace->dropped);
    il_json_count(json, "cpus", trace->cpus);
    il_json_begin_array(json, "warnings");
    IL_EACH(const il_id, warning, trace->warnings)
        il_json_string(json, NULL, il_name(trace, *warning));
    il_json_end_array(json);
    if (trace->rates.upload_bytes_per_second > 0) {
#define WRITE_RATE(name, member) il_json_number(json, name, trace->rates.member);
        il_json_begin_object(json, "rates");
        IL_RECORDED_RATES(WRITE_RATE)
        il_json_end_object(json);
    }
    il_json_end_object(json);
    il_json_count(json, "baseTimeNanoseconds", (size_t)trace->epoch);
    il_json_begin_array(json, "deviceProperties");
    if (*trace->gpu.model) {
        il_json_begin_object(json, NULL);
        il_json_string(json, "name", trace->gpu.model);
        il_json_count(json, "totalGlobalMem", trace->gpu.memory_bytes);
        il_json_count(json, "numSms", trace->gpu.processors);
        il_json_count(json, "computeMajor", trace->gpu.capability[0]);
        il_json_count(json, "computeMinor", trace->gpu.capability[1]);
        il_json_end_object(json);
    }
    il_json_end_array(json);
}

/* Events are written in order of time, so that a truncated file holds the start of the run. */
static void write_in_order(writer *w) {
    const il_trace *trace = w->trace;
    size_t op = 0;
    size_t range = 0;
    for (size_t call = 0; call <= trace->calls.count; call++) {
        const double until =
            call < trace->calls.count ? trace->calls.items[call].start : trace->seconds;
        while (range < trace->ranges.count && trace->ranges.items[range].start <= until)
            write_range(w, &trace->ranges.items[range++]);
        while (op < trace->ops.count && trace->ops.items[op].start <= until)
            write_op(w, &trace->ops.items[op++]);
        if (call < trace->calls.count)
            write_call(w, &trace->calls.items[call]);
    }
}

void il_trace_write(const il_trace *trace, FILE *file) {
    writer w = {.trace = trace, .json.file = file};
    il_json_begin_object(&w.json, NULL);
    write_header(&w.json, trace);
    il_json_begin_array(&w.json, "traceEvents");
    write_labels(&w);
    write_in_order(&w);
    IL_EACH(const il_migration, moved, trace->migrations)
        write_migration(&w, moved);
    fputs("\n]}\n", file);
    il_intern_table_free(&w.written_kernels);
}
