#include <inttypes.h>
#include <math.h>
#include <stdarg.h>

#include "advise/report/report.h"

/* The report warns if the replay is off by more than this fraction of the recorded time. */
static const double TRUSTED_ERROR = 0.05;

static const double SLOW_CALL_SECONDS = 100e-6;

/* The host's own work is the limit if it takes more than this fraction of the steady state. */
static const double HOST_LIMIT_SHARE = 0.5;

IL_PRINTF(2, 3) static void add_warning(il_sentences *all, const char *format, ...) {
    il_sentence sentence;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sentence.text, sizeof sentence.text, format, arguments);
    va_end(arguments);
    IL_PUSH(*all, sentence);
}

static void warn_of_migrations(il_sentences *all, const il_trace *trace) {
    uint64_t bytes = 0;
    double seconds = 0;
    IL_EACH(const il_migration, moved, trace->migrations) {
        bytes += moved->bytes;
        seconds += moved->end - moved->start;
    }
    if (bytes > 0)
        add_warning(
            all,
            "%s of managed memory migrated in %zu pieces, which took %s and counts as the time of "
            "kernels or of the host; cudaMemPrefetchAsync moves it in larger ones",
            il_bytes_text(bytes).text, trace->migrations.count, il_seconds_text(seconds).text);
}

/* If there is no finding, slow setup calls may be what explains an idle GPU. */
static void warn_of_slow_calls(il_sentences *all, const il_advice *advice) {
    const il_trace_call *slowest = NULL;
    double seconds = 0;
    IL_EACH(const il_trace_call, call, advice->trace->calls) {
        if (!il_role_sets_up(call->role) || call->end - call->start < SLOW_CALL_SECONDS ||
            call->start < advice->context.steady_start || call->end > advice->context.steady_end)
            continue;
        seconds += call->end - call->start;
        if (!slowest || call->end - call->start > slowest->end - slowest->start)
            slowest = call;
    }
    /* Waiting for code to be loaded already counts as start-up. */
    seconds -= advice->context.late_loading;
    if (slowest && advice->finding_count == 0 && advice->limit == IL_LIMIT_NONE &&
        seconds > il_steady_seconds(advice) / 4)
        add_warning(
            all,
            "slow calls such as %s take %s of the steady state; if the program is still warming "
            "up, choose a later part with --window or --range",
            il_truncate_text(il_name(advice->trace, slowest->name), 60).text,
            il_seconds_text(seconds).text);
}

static bool all_lack(const il_kernels *kernels, uint64_t needs) {
    IL_EACH(const il_kernel_profile, kernel, kernels->all) {
        if (kernel->samples > 0 && il_has_counters(kernel, needs))
            return false;
    }
    return true;
}

/* Warns of missing counters that no strategy requires. The tensor counters are left out, because
 * every GPU lacks some of them. */
static void warn_of_lesser_counters(il_sentences *all, const il_kernels *kernels, uint64_t needed) {
    const char *first = NULL;
    size_t missing = 0;
    for (il_counter counter = 0; (int)counter < IL_COMMON_COUNTERS; counter++) {
        const uint64_t bit = UINT64_C(1) << counter;
        if (!(needed & bit) && all_lack(kernels, bit) && missing++ == 0)
            first = il_counter_name(counter);
    }
    if (missing == 1)
        add_warning(all, "this GPU lacks the counter %s, so gains inside kernels are rougher",
                    first);
    else if (missing > 1)
        add_warning(all,
                    "this GPU lacks %zu counters, such as %s, so gains inside kernels are rougher",
                    missing, first);
}

static void warn_of_counters(il_sentences *all, const il_advice *advice) {
    const il_trace *trace = advice->trace;
    if (advice->kernels.all.count == 0)
        return;
    if (advice->kernels.counted == 0) {
        add_warning(all, "%s, so kernels are judged only by their launch shape%s",
                    trace->is_recording ? "there are no counters" : "this trace has no counters",
                    trace->asked_for_counters ? "" : "; interlace record --counters reads them");
        return;
    }
    il_sentence off = {""};
    uint64_t needed = 0;
    for (const il_strategy *const *strategy = il_strategies; *strategy; strategy++) {
        needed |= (*strategy)->needs;
        if (all_lack(&advice->kernels, (*strategy)->needs))
            IL_APPEND(off.text, "%s%s", *off.text ? ", " : "", (*strategy)->id);
    }
    warn_of_lesser_counters(all, &advice->kernels, needed);
    if (*off.text)
        add_warning(all, "this GPU lacks the counters to look for %s", off.text);
}

static void warn_of_overhead(il_sentences *all, const il_advice *advice) {
    const double notable = TRUSTED_ERROR * il_steady_seconds(advice);
    const double in_calls = advice->overhead - advice->page_ins;
    if (advice->trace->ops.count > 0 && in_calls > notable)
        add_warning(all, "the profiler added about %s to the calls, which no gain includes",
                    il_seconds_text(in_calls).text);
    if (advice->trace->ops.count > 0 && advice->page_ins > notable)
        add_warning(all,
                    "this run waited %s for libraries or mapped files to be read from the disk; "
                    "the predictions are for a later run, which finds them in the page cache",
                    il_seconds_text(advice->page_ins).text);
}

il_sentences il_warnings_of(const il_advice *advice) {
    const il_trace *trace = advice->trace;
    il_sentences all = {0};
    const il_failure_text unrecorded = il_unrecorded_launches_text(&advice->failures);
    if (advice->failures.first)
        add_warning(&all, "%s", il_first_error_text(trace, &advice->failures).text);
    if (*unrecorded.text)
        add_warning(&all, "%s", unrecorded.text);
    IL_EACH(const il_id, warning, trace->warnings)
        add_warning(&all, "%s", il_name(trace, *warning));
    if (trace->incomplete && trace->warnings.count == 0)
        add_warning(&all, "the trace is incomplete");
    if (trace->dropped > 0)
        add_warning(&all, "%" PRIu64 " record%s dropped, so the GPU may look idler than it was",
                    trace->dropped, trace->dropped == 1 ? " was" : "s were");
    size_t unlaunched = 0;
    IL_EACH(const il_gpu_op, op, trace->ops)
        unlaunched += op->call == IL_NONE;
    if (unlaunched > 0 && !trace->cropped)
        add_warning(&all, "%zu GPU operation%s no record of a launch, and no advice", unlaunched,
                    unlaunched == 1 ? " has" : "s have");
    if (fabs(advice->replayed - trace->seconds) > TRUSTED_ERROR * trace->seconds)
        add_warning(&all,
                    "the replay is %.0f%% off the recorded time, so trust the gains no further",
                    il_percent(fabs(advice->replayed - trace->seconds), trace->seconds));
    if (advice->graph.unexplained > TRUSTED_ERROR * il_steady_seconds(advice))
        add_warning(
            &all,
            "GPU work waited %s for causes that are not modelled, such as unrecorded kernels, "
            "another process or work that was queued later; the replay keeps those waits as they "
            "were",
            il_seconds_text(advice->graph.unexplained).text);
    warn_of_overhead(&all, advice);
    il_warn_of_ranks(&all, advice);
    warn_of_counters(&all, advice);
    warn_of_slow_calls(&all, advice);
    warn_of_migrations(&all, trace);
    return all;
}

static const char *without_findings(const il_advice *advice) {
    const il_trace *trace = advice->trace;
    if (advice->failures.first && (advice->failures.lost_work || trace->ops.count == 0))
        return "The program did not do all its work. Fix the CUDA error, and record it again.";
    if (trace->ops.count == 0 && advice->failures.lost_work)
        return "Kernels were launched, but none was recorded. Check the program for CUDA errors.";
    if (trace->ops.count == 0 && trace->cropped)
        return "That part of the trace has no kernels or copies.";
    if (trace->ops.count == 0)
        return trace->incomplete ? "No GPU work was recorded."
                                 : "No CUDA activity: the trace has no kernels or copies.";
    if (advice->limit == IL_LIMIT_GPU && advice->usage.sm_coverage < 0.5)
        return "Kernels are always running, but have too few blocks to fill the GPU. Larger grids "
               "would help, or several streams if some kernels are independent.";
    if (advice->limit == IL_LIMIT_GPU)
        return "The GPU is already the limit of the steady state, so there is nothing to overlap.";
    if (advice->limit == IL_LIMIT_COMMUNICATION)
        return "Communication is the limit of the steady state, and no remedy that Interlace knows "
               "would hide it. Send fewer bytes, or give each rank more work between collectives.";
    if (advice->limit == IL_LIMIT_PCIE)
        return "The bus is already the limit of the steady state, so there is nothing to overlap.";
    if (advice->recommends_run)
        return "No finding would save 3% of the steady state.";
    return "No remedy that Interlace knows would save 3% of the steady state.";
}

/* A long start-up can leave the two lengths of the run equal once they are rounded. */
static il_sentence gain_of_all(const il_advice *advice) {
    const double unprofiled = advice->trace->seconds - advice->overhead;
    const il_text before = il_seconds_text(unprofiled);
    const il_text after = il_seconds_text(unprofiled - advice->gain.seconds);
    il_sentence all = {""};
    IL_APPEND(all.text, "%s would save %s",
              advice->finding_count + advice->alternative_count > 1
                  ? "Gains do not add. Together these"
                  : "This",
              il_seconds_text(advice->gain.seconds).text);
    if (strcmp(before.text, after.text) == 0)
        IL_APPEND(all.text, " of %s.", before.text);
    else
        IL_APPEND(all.text, ": the %s would take %s instead of %s.", il_run_or_part(advice->trace),
                  after.text, before.text);
    return all;
}

/* Returns the fraction of the steady state in which neither the GPU nor any CUDA call was at work.
 * It is 0 if the trace may lack some of either. */
static double host_share_of(const il_advice *advice) {
    const il_trace *trace = advice->trace;
    const double start = advice->context.steady_start;
    const double end = advice->context.steady_end;
    if (trace->calls.count == 0 || trace->incomplete || trace->dropped > 0)
        return 0;
    il_interval_union busy = {.until = start};
    const il_trace_call *call = trace->calls.items;
    IL_EACH(const il_gpu_op, op, trace->ops) {
        for (; call < trace->calls.items + trace->calls.count && call->start <= op->start; call++)
            il_interval_union_add(&busy, call->start, il_fmin(call->end, end));
        il_interval_union_add(&busy, op->start, il_fmin(op->end, end));
    }
    /* Waits for the disk count as start-up, although they may lie between calls. */
    return il_fmin((end - start - busy.seconds) / il_fmax(il_steady_seconds(advice), 1e-9),
                   1 - advice->usage.anything);
}

il_sentence il_verdict_of(const il_advice *advice) {
    const il_trace *trace = advice->trace;
    const double outside = il_percent(trace->seconds - il_steady_seconds(advice), trace->seconds);
    il_sentence verdict = {""};
    if (advice->finding_count > 0)
        verdict = gain_of_all(advice);
    else
        IL_APPEND(verdict.text, "%s", without_findings(advice));
    if (il_shortens_step(advice, &advice->gain))
        IL_APPEND(verdict.text, " A step would take %s instead of %s.",
                  il_seconds_text(il_unprofiled_step_seconds(advice) - advice->gain.iteration).text,
                  il_seconds_text(il_unprofiled_step_seconds(advice)).text);
    if (advice->finding_count > 0 || trace->ops.count == 0 || advice->failures.lost_work)
        return verdict;
    const double host_share = host_share_of(advice);
    if (host_share > HOST_LIMIT_SHARE)
        IL_APPEND(verdict.text,
                  " The host's own work is the limit: for %.0f%% of the steady state, the GPU is "
                  "idle and the program is outside CUDA calls.",
                  100 * host_share);
    if (outside > 50)
        IL_APPEND(verdict.text, " But %.0f%% of the %s is start-up and ending, on the host.",
                  outside, il_run_or_part(trace));
    return verdict;
}

il_sentence il_run_offer_of(const il_advice *advice) {
    il_sentence offer = {""};
    if (advice->recommends_run)
        IL_APPEND(offer.text,
                  "With no change to the program, this command would save %s, %.1f%% of the %s:",
                  il_seconds_text(advice->run_gain.seconds).text,
                  il_percent(advice->run_gain.seconds, advice->trace->seconds),
                  il_run_or_part(advice->trace));
    return offer;
}

void il_print_wrapped(FILE *file, const char *lead, const char *text) {
    const size_t indent = strlen(lead);
    fputs(lead, file);
    for (size_t column = indent; *text; text += strspn(text, " ")) {
        size_t length = strcspn(text, " ");
        /* This keeps a number on the same line as its unit. */
        if (*text >= '0' && *text <= '9' && text[length] == ' ')
            length += 1 + strcspn(text + length + 1, " ");
        if (column > indent && column + 1 + length > IL_REPORT_COLUMNS) {
            fprintf(file, "\n%*s", (int)indent, "");
            column = indent;
        }
        column += (size_t)fprintf(file, "%s%.*s", column > indent ? " " : "", (int)length, text);
        text += length;
    }
    fputc('\n', file);
}
