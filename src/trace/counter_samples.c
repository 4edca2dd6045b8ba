#include "trace/counter_samples.h"

#include <inttypes.h>
#include <math.h>

static const char *const waste_keys[IL_WASTE_KINDS] = {"uncoalesced_lines", "bank_conflict_lines"};

static bool is_count(double value) {
    return value >= 0 && value < 1e30;
}

il_launch_metrics il_empty_launch_metrics(void) {
    il_launch_metrics metrics = {.launcher = ""};
    for (il_counter counter = 0; counter < IL_COUNTER_IDS; counter++)
        metrics.counters[counter] = NAN;
    return metrics;
}

void il_write_launch_metrics(il_json *json, const il_launch_metrics *metrics) {
    il_json_begin_object(json, "readout");
    if (metrics->has_host_memory)
        il_json_bool(json, "host_memory", true);
    il_json_string(json, "launcher", metrics->launcher);
    for (il_waste_kind kind = 0; kind < IL_WASTE_KINDS; kind++) {
        if (*metrics->wasteful_lines[kind].text)
            il_json_string(json, waste_keys[kind], metrics->wasteful_lines[kind].text);
    }
    il_json_count(json, "buffer_bytes", metrics->buffer_bytes);
    il_json_begin_array(json, "buffers");
    for (size_t i = 0; i < IL_MAX_LAUNCH_BUFFERS && metrics->buffers[i] != 0; i++) {
        char text[24];
        snprintf(text, sizeof text, "0x%" PRIx64, metrics->buffers[i]);
        il_json_string(json, NULL, text);
    }
    il_json_end_array(json);
    for (il_counter counter = 0; counter < IL_COUNTER_IDS; counter++) {
        if (!isnan(metrics->counters[counter]))
            il_json_number(json, il_counter_name(counter), metrics->counters[counter]);
    }
    il_json_end_object(json);
}

void il_read_launch_metric(il_launch_metrics *metrics, const char *key, const char *text) {
    if (strcmp(key, "buffer_bytes") == 0)
        metrics->buffer_bytes = strtoull(text, NULL, 10);
    else if (strcmp(key, "host_memory") == 0)
        metrics->has_host_memory = *text == '1';
    else if (strcmp(key, "launcher") == 0)
        snprintf(metrics->launcher, sizeof metrics->launcher, "%s", text);
    for (il_waste_kind kind = 0; kind < IL_WASTE_KINDS; kind++) {
        if (strcmp(key, waste_keys[kind]) == 0)
            snprintf(metrics->wasteful_lines[kind].text, IL_WASTE_TEXT_BYTES, "%s", text);
    }
    for (il_counter counter = 0; counter < IL_COUNTER_IDS; counter++) {
        if (strcmp(key, il_counter_name(counter)) != 0)
            continue;
        char *end;
        const double value = strtod(text, &end);
        metrics->counters[counter] = end > text && !*end ? value : NAN;
    }
}

bool il_copy_wasteful_lines(il_launch_metrics *to, const il_launch_metrics *from) {
    bool has_any = false;
    for (il_waste_kind kind = 0; kind < IL_WASTE_KINDS; kind++) {
        if (!*from->wasteful_lines[kind].text)
            continue;
        snprintf(to->wasteful_lines[kind].text, IL_WASTE_TEXT_BYTES, "%.*s",
                 IL_WASTE_TEXT_BYTES - 1, from->wasteful_lines[kind].text);
        has_any = true;
    }
    return has_any;
}

void il_trace_add_counter_sample(il_trace *trace, il_id op, const il_launch_metrics *metrics) {
    const il_gpu_op *launch = &trace->ops.items[op];
    il_counter_sample sample = {op, launch->name, launch->shape, launch->end - launch->start,
                                *metrics};
    double *counters = sample.metrics.counters;
    for (il_counter counter = 0; counter < IL_COUNTER_IDS; counter++)
        counters[counter] = is_count(counters[counter]) ? counters[counter] : NAN;
    sample.metrics.launcher[sizeof metrics->launcher - 1] = '\0';
    il_copy_wasteful_lines(&sample.metrics, metrics);
    if (launch->shape != IL_NONE &&
        (metrics->has_host_memory || counters[IL_COUNTER_NANOSECONDS] >= 1))
        IL_PUSH(trace->samples, sample);
}
