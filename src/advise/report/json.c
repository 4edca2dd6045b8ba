#include "advise/report/report.h"

void il_write_summary(il_json *json, const char *key, const il_advice *advice) {
    static const char *const limits[] = {"none", "gpu", "bus", "communication"};
    static const char *const sources[] = {"calibrated", "seen", "assumed"};
    const il_trace *trace = advice->trace;
    il_json_begin_object(json, key);
    il_json_microseconds(json, "gpu_span_us", advice->totals.span);
    il_json_microseconds(json, "gpu_busy_us", advice->totals.busy);
    il_json_microseconds(json, "kernel_sum_us", advice->totals.kernel_seconds);
    il_json_microseconds(json, "copy_sum_us", advice->totals.copy_seconds);
    il_json_count(json, "kernels", advice->totals.kernels);
    il_json_count(json, "copies", advice->totals.copies);
    il_json_count(json, "counted_kernels", advice->kernels.counted);
    il_json_count(json, "migrations", trace->migrations.count);
    il_json_microseconds(json, "recorded_us", trace->seconds);
    il_json_microseconds(json, "replayed_us", advice->replayed);
    il_json_microseconds(json, "unexplained_us", advice->graph.unexplained);
    il_json_microseconds(json, "overhead_us", advice->overhead);
    il_json_microseconds(json, "page_in_us", advice->page_ins);
    il_json_microseconds(json, "combined_gain_us", advice->gain.seconds);
    il_json_microseconds(json, "run_gain_us", advice->run_gain.seconds);
    il_json_microseconds(json, "startup_us", il_startup_seconds_of(&advice->context));
    il_json_microseconds(json, "cuda_startup_us", advice->context.cuda_startup);
    il_json_microseconds(json, "steady_us", il_steady_seconds(advice));
    il_json_count(json, "steps", il_steady_iterations(&advice->context.loop));
    il_json_microseconds(json, "step_us", advice->iteration_seconds);
    il_json_microseconds(json, "step_overhead_us", advice->iteration_overhead);
    il_json_microseconds(json, "combined_step_gain_us", advice->gain.iteration);
    il_json_number(json, "kernel_share", advice->usage.kernels);
    il_json_number(json, "busy_share", advice->usage.anything);
    il_json_number(json, "bus_share", advice->usage.pcie);
    il_json_microseconds(json, "exposed_communication_us",
                         advice->ranks.most_exposed ? advice->ranks.most_exposed->exposed : 0);
    il_json_string(json, "limit", limits[advice->limit]);
    il_json_string(json, "rates", sources[advice->context.rates_source]);
    il_json_string(json, "framework", il_frameworks[advice->context.framework].id);
    il_json_string(json, "gpu", trace->gpu.model);
    il_json_bool(json, "complete", !trace->incomplete);
    il_json_count(json, "dropped_records", trace->dropped);
    il_json_count(json, "cuda_errors", advice->failures.errors);
    il_json_end_object(json);
}

static void write_location(il_json *json, const il_trace *trace, const il_location *at) {
    il_json_begin_object(json, NULL);
    il_json_string(json, "text", at->text);
    il_json_string(json, "call", il_name(trace, at->call->name));
    if (at->call->site != IL_NONE)
        il_json_string(json, "site", il_name(trace, at->call->site));
    if (at->call->function != IL_NONE)
        il_json_string(json, "function", il_name(trace, at->call->function));
    if (at->call->library != IL_NONE)
        il_json_string(json, "library", il_name(trace, at->call->library));
    if (at->kernel_site != IL_NONE)
        il_json_string(json, "kernel_site", il_name(trace, at->kernel_site));
    if (at->host_work != IL_NONE)
        il_json_string(json, "host_work", il_name(trace, at->host_work));
    const int rank = il_rank_number(trace, trace->threads.items[at->call->thread].process);
    if (rank >= 0)
        il_json_count(json, "rank", (size_t)rank);
    il_json_count(json, "calls", at->calls);
    il_json_microseconds(json, "at_us", trace->offset + at->call->start);
    il_json_end_object(json);
}

static void write_alternatives(il_json *json, const il_advice *advice, const il_finding *finding) {
    il_json_begin_array(json, "alternatives");
    for (size_t i = 0; i < advice->alternative_count; i++) {
        const il_finding *other = &advice->alternatives[i];
        if (!(finding->alternatives & other->mark))
            continue;
        il_json_begin_object(json, NULL);
        il_json_string(json, "id", other->strategy->id);
        il_json_microseconds(json, "gain_us", other->gain.seconds);
        il_json_string(json, "assumption", other->assumption);
        il_json_string(json, "fix", other->fix.text);
        il_json_end_object(json);
    }
    il_json_end_array(json);
}

static void write_finding(il_json *json, const il_advice *advice, const il_finding *finding) {
    const il_trace *trace = advice->trace;
    const il_strategy *strategy = finding->strategy;
    il_json_begin_object(json, NULL);
    il_json_string(json, "id", strategy->id);
    il_json_string(json, "level", strategy->level);
    il_json_string(json, "title", strategy->title);
    il_json_microseconds(json, "gain_us", finding->gain.seconds);
    il_json_microseconds(json, "steady_gain_us", finding->gain.steady);
    il_json_microseconds(json, "step_gain_us", finding->gain.iteration);
    il_json_microseconds(json, "setup_us", finding->gain.setup);
    il_json_bool(json, "automatic", il_is_automatic(finding));
    il_json_microseconds(json, "run_gain_us", finding->run_gain_seconds);
    il_json_bool(json, "less_certain", finding->is_guess);
    il_json_string(json, "evidence", finding->evidence);
    il_json_begin_array(json, "places");
    for (size_t i = 0; i < finding->location_count; i++)
        write_location(json, trace, &finding->locations[i]);
    il_json_end_array(json);
    il_json_string(json, "assumption", finding->assumption);
    il_json_string(json, "fix", finding->fix.text);
    il_json_string(json, "framework", il_frameworks[finding->fix.framework].id);
    il_json_begin_object(json, "code");
    for (il_framework each = 0; each < IL_FRAMEWORKS; each++)
        il_json_string(json, il_frameworks[each].id, finding->fix.code[each]);
    il_json_string(json, "interlace", finding->fix.with_interlace);
    il_json_end_object(json);
    write_alternatives(json, advice, finding);
    il_json_end_object(json);
}

static void write_obstacles(il_json *json, const il_gpu_usage *usage) {
    il_json_begin_array(json, "exposed_copies");
    for (il_obstacle obstacle = 0; obstacle < IL_OBSTACLES; obstacle++) {
        if (usage->exposed_copies[obstacle] == 0)
            continue;
        il_json_begin_object(json, NULL);
        il_json_string(json, "cause", il_obstacles[obstacle].id);
        il_json_string(json, "text", il_obstacles[obstacle].text);
        il_json_count(json, "copies", usage->exposed_copies[obstacle]);
        il_json_microseconds(json, "exposed_us", usage->exposed_seconds[obstacle]);
        il_json_end_object(json);
    }
    il_json_end_array(json);
}

static void write_first_error(il_json *json, const il_advice *advice) {
    const il_trace *trace = advice->trace;
    const il_trace_call *call = advice->failures.first;
    if (!call)
        return;
    il_json_begin_object(json, "first_error");
    il_json_string(json, "text", il_first_error_text(trace, &advice->failures).text);
    il_json_count(json, "code", call->result);
    il_json_string(json, "call", il_name(trace, call->name));
    if (call->site != IL_NONE)
        il_json_string(json, "site", il_name(trace, call->site));
    il_json_microseconds(json, "at_us", trace->offset + call->start);
    il_json_end_object(json);
}

void il_write_advice(il_json *json, const il_advice *advice) {
    write_first_error(json, advice);
    il_write_summary(json, "summary", advice);
    il_json_begin_array(json, "findings");
    for (size_t i = 0; i < advice->finding_count; i++)
        write_finding(json, advice, &advice->findings[i]);
    il_json_end_array(json);
    il_write_kernels(json, advice);
    il_write_ranks(json, advice);
    write_obstacles(json, &advice->usage);
    il_json_string(json, "verdict", il_verdict_of(advice).text);
    const il_sentences warnings = il_warnings_of(advice);
    il_json_begin_array(json, "warnings");
    IL_EACH(const il_sentence, warning, warnings)
        il_json_string(json, NULL, warning->text);
    il_json_end_array(json);
    free(warnings.items);
}
