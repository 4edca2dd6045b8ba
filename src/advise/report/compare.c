/* Compares the runs before and after a change. Only wall time says which is faster, because kernels
 * can get shorter while the run does not. */
#include <math.h>

#include "advise/report/report.h"

/* Runs of the same program can differ by this fraction. It stands in for the noise when there are
 * too few runs to measure it. */
static const double NOISE = 0.1;

/* Start-up and ending depend on the driver's state and on file caches, so they vary far more: by
 * this fraction of the longer. */
static const double START_UP_NOISE = 0.5;

/* The rate of pageable copies depends on the host's caches and page tables, and varies by up to
 * this factor. */
static const double PAGEABLE_NOISE = 2;

/* A finding counts as fixed once its gain has fallen to this fraction, both in seconds and as a
 * share of the steady state. */
static const double LEFT_WHEN_FIXED = 0.5;

/* The main loop stands for a run if it takes this fraction of the steady state. */
static const double LEAST_LOOP_SHARE = 0.5;

enum { LISTED_KERNELS = 5 };

typedef struct kernel_change {
    const char *name;
    double seconds[2];
    size_t launches[2];
} kernel_change;

typedef struct comparison {
    size_t run_count;
    il_advice *runs[2];   /* Each side is represented by its run with the median steady state. */
    const char *obstacle; /* This says why there is no verdict, and is NULL if there is one. */
    il_timing_verdict whole;
    il_timing_verdict steady;
    /* The whole run's times differ, but too few runs were given to tell that from start-up's noise.
     */
    bool is_start_up_in_doubt;
    bool is_pageable_in_doubt; /* The same holds for the steady state and pageable copies. */
    il_strategy_mask fixed;    /* These findings of the first run count as fixed in the second. */
    /* Both gains are for the steady state, because start-up varies from run to run. */
    double predicted_gain;
    double achieved_gain;
    IL_LIST_OF(kernel_change) kernels; /* The largest change comes first. */
} comparison;

static const char *const verdicts[] = {"unknown", "same", "faster", "slower"};

static il_timing_verdict judge(const comparison *c, const double *seconds) {
    il_timing_verdict verdict = il_judge_timings(seconds, seconds + c->run_count, c->run_count);
    const double noise = NOISE * verdict.seconds[0].middle;
    if (c->obstacle)
        verdict.speed = IL_SPEED_UNKNOWN;
    else if (verdict.speed == IL_SPEED_UNKNOWN && verdict.gain_seconds.least > noise)
        verdict.speed = IL_SPEED_FASTER;
    else if (verdict.speed == IL_SPEED_UNKNOWN)
        verdict.speed = verdict.gain_seconds.most < -noise ? IL_SPEED_SLOWER : IL_SPEED_SAME;
    return verdict;
}

/* Returns the part of the steady state's gain that may be noise in the rate of large pageable
 * copies. It concerns only as many bytes as both runs copy, so removing such copies is a real gain.
 */
static double pageable_noise_of(const comparison *c) {
    double seconds[2] = {0};
    double bytes[2] = {0};
    for (size_t side = 0; side < 2; side++) {
        IL_EACH(const il_gpu_op, op, c->runs[side]->trace->ops) {
            if (il_is_pcie_copy(op) && op->host_memory == IL_HOST_PAGEABLE &&
                op->bytes > IL_SMALL_COPY_BYTES && op->end > c->runs[side]->context.steady_start) {
                seconds[side] += op->end - op->start;
                bytes[side] += (double)op->bytes;
            }
        }
    }
    const double common = il_fmin(bytes[0], bytes[1]);
    if (common == 0)
        return 0;
    const double before = seconds[0] * common / bytes[0];
    const double after = seconds[1] * common / bytes[1];
    const double usual = (PAGEABLE_NOISE - 1) * il_fmin(before, after);
    return il_fclamp(before - after, -usual, usual);
}

/* Judges what is left of a gain without the seconds that may be due to chance. */
static il_speed_change speed_without(const il_timing_verdict *verdict, double chance) {
    const double gain = verdict->gain_seconds.middle - chance;
    const double noise = NOISE * verdict->seconds[0].middle;
    if (gain > noise && verdict->gain_seconds.least > 0)
        return IL_SPEED_FASTER;
    return gain < -noise && verdict->gain_seconds.most < 0 ? IL_SPEED_SLOWER : IL_SPEED_SAME;
}

/* With too few runs to show the noise, the verdicts take from pageable copies, and from start-up
 * and ending, only the change that exceeds their usual noise. */
static void allow_for_usual_noise(comparison *c) {
    const double pageable = pageable_noise_of(c);
    c->is_pageable_in_doubt =
        c->steady.speed != IL_SPEED_SAME && speed_without(&c->steady, pageable) == IL_SPEED_SAME;
    if (c->is_pageable_in_doubt)
        c->steady.speed = IL_SPEED_SAME;
    const double before = c->whole.seconds[0].middle - c->steady.seconds[0].middle;
    const double after = c->whole.seconds[1].middle - c->steady.seconds[1].middle;
    const double usual = START_UP_NOISE * il_fmax(before, after);
    const double start_up = il_fclamp(before - after, -usual, usual);
    il_speed_change speed = speed_without(&c->whole, start_up + pageable);
    /* The runs of one side may also differ too much from each other. */
    if (c->steady.speed == IL_SPEED_SAME && c->whole.speed == IL_SPEED_SAME)
        speed = IL_SPEED_SAME;
    c->is_start_up_in_doubt = speed == IL_SPEED_SAME && c->whole.speed != IL_SPEED_SAME &&
                              fabs(start_up) >= fabs(pageable);
    c->whole.speed = speed;
}

/* Returns what a finding's remedy would gain in another run, even if that is too little to report.
 */
static il_gain gain_in(const il_advice *other, const il_finding *finding) {
    const il_finding *reported = il_finding_with(other, finding->mark);
    return reported ? reported->gain : il_gain_of(other, finding->mark);
}

/* Returns whether the other run clearly lacks the finding. One that gains little in the steady
 * state, such as the upload of a model's weights, is judged by its gain in the whole run. */
static bool is_absent(const il_finding *finding, const il_advice *having, const il_advice *other) {
    if (!il_could_show(other, having, finding))
        return false;
    const il_gain *was = &finding->gain;
    const il_gain left = gain_in(other, finding);
    const double steady = il_steady_seconds(having);
    if (!il_is_worth_reporting(was->steady, steady))
        return left.seconds + left.setup <= LEFT_WHEN_FIXED * (was->seconds + was->setup);
    return left.steady <=
           LEFT_WHEN_FIXED * was->steady * il_fmin(il_steady_seconds(other) / steady, 1);
}

static int compare_changes(const void *one, const void *other) {
    const kernel_change *a = one;
    const kernel_change *b = other;
    const int order =
        IL_ORDER(fabs(b->seconds[1] - b->seconds[0]), fabs(a->seconds[1] - a->seconds[0]));
    return order ? order : strcmp(a->name, b->name);
}

static void find_kernel_changes(comparison *c) {
    il_intern_table names = {0};
    for (size_t run = 0; run < 2; run++) {
        const il_trace *trace = c->runs[run]->trace;
        IL_EACH(const il_gpu_op, op, trace->ops) {
            if (op->kind != IL_GPU_KERNEL)
                continue;
            const il_intern_key *name = &trace->names.keys.items[op->name];
            kernel_change *k = IL_AT(c->kernels, il_intern(&names, name->bytes, name->length));
            k->name = name->bytes;
            k->seconds[run] += op->end - op->start;
            k->launches[run]++;
        }
    }
    il_intern_table_free(&names);
    IL_SORT(c->kernels, compare_changes);
    c->kernels.count = il_min(c->kernels.count, LISTED_KERNELS);
}

static size_t nearest_to(double wanted, const double *seconds, size_t count) {
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        best = fabs(seconds[i] - wanted) < fabs(seconds[best] - wanted) ? i : best;
    return best;
}

static void find_fixed(comparison *c) {
    const il_advice *before = c->runs[0];
    const il_advice *after = c->runs[1];
    for (const il_finding *f = before->findings; f < before->findings + before->finding_count;
         f++) {
        if (is_absent(f, before, after))
            c->fixed |= f->mark;
    }
    c->predicted_gain = c->fixed ? il_gain_of(before, c->fixed).steady : 0;
}

static comparison compare(const il_trace *traces, size_t runs) {
    comparison c = {.run_count = runs};
    double whole[2 * IL_MOST_TIMED_RUNS] = {0};
    double steady[2 * IL_MOST_TIMED_RUNS] = {0};
    size_t with_kernels = 0;
    for (size_t i = 0; i < 2 * runs; i++) {
        il_advice_context context = il_advice_context_of(&traces[i]);
        whole[i] = traces[i].seconds;
        steady[i] = il_steady_seconds_of(&context);
        il_advice_context_free(&context);
        if (steady[i] <= 0 || traces[i].incomplete || il_failures_of(&traces[i]).lost_work)
            c.obstacle = "a trace is incomplete, or its GPU work failed or is missing";
        with_kernels += il_totals_of(&traces[i]).kernels > 0;
    }
    if (!c.obstacle && with_kernels > 0 && with_kernels < 2 * runs)
        c.obstacle = "one trace has kernels and another has none, so their work differs";
    c.steady = judge(&c, steady);
    c.achieved_gain = c.steady.gain_seconds.middle;
    for (size_t side = 0, first = 0; side < 2; side++, first += runs) {
        const size_t typical =
            first + nearest_to(c.steady.seconds[side].middle, steady + first, runs);
        c.runs[side] = il_advise(&traces[typical]);
        /* Among several runs, the median leaves out a first one that waited for the disk. */
        whole[typical] -= runs == 1 ? c.runs[side]->page_ins : 0;
    }
    c.whole = judge(&c, whole);
    if (!c.obstacle && runs < IL_LEAST_RUNS_FOR_VERDICT)
        allow_for_usual_noise(&c);
    if (!c.obstacle)
        find_fixed(&c);
    find_kernel_changes(&c);
    return c;
}

static void free_comparison(comparison *c) {
    il_advice_free(c->runs[0]);
    il_advice_free(c->runs[1]);
    free(c->kernels.items);
}

/* ---- Text ---- */

static void print_change(FILE *file, const char *label, double before, double after) {
    fprintf(file, "  %-44s %10s %10s", label, il_seconds_text(before).text,
            il_seconds_text(after).text);
    if (before > 0)
        fprintf(file, " %+7.1f%%", il_percent(after - before, before));
    fputc('\n', file);
}

static double loop_share_of(const il_advice *run) {
    const double seconds =
        (double)il_steady_iterations(&run->context.loop) * run->iteration_seconds;
    return seconds / il_fmax(il_steady_seconds(run), seconds);
}

/* A minor loop keeps its row, because a fix for it may matter in a longer run. */
static void print_step_change(FILE *file, const il_advice *before, const il_advice *after) {
    const double share = il_fmin(loop_share_of(before), loop_share_of(after));
    char label[48] = "one step";
    if (share < LEAST_LOOP_SHARE)
        IL_APPEND(label, " of a minor loop (%.0f%% of steady)", 100 * share);
    print_change(file, label, before->iteration_seconds, after->iteration_seconds);
}

static void print_verdict(FILE *file, const char *subject, const il_timing_verdict *verdict,
                          size_t runs) {
    const il_spread *seconds = verdict->seconds;
    const double before = seconds[0].middle;
    const double after = seconds[1].middle;
    if (verdict->speed == IL_SPEED_SAME)
        fprintf(file, "%s shows no clear difference", subject);
    else
        fprintf(file, "%s is %.2f times %s", subject,
                il_fmax(before, after) / il_fmax(il_fmin(before, after), 1e-9),
                verdicts[verdict->speed]);
    fprintf(file, ": %s before, %s after.\n", il_seconds_text(before).text,
            il_seconds_text(after).text);
    if (runs > 1)
        fprintf(file, "  These are medians of %zu runs, from %s to %s and from %s to %s.\n", runs,
                il_seconds_text(seconds[0].least).text, il_seconds_text(seconds[0].most).text,
                il_seconds_text(seconds[1].least).text, il_seconds_text(seconds[1].most).text);
}

static void print_doubt(FILE *file, const char *subject) {
    fprintf(file, "  %s can vary that much by chance. --runs %d would tell.\n", subject,
            IL_LEAST_RUNS_FOR_VERDICT);
}

static void print_page_ins(FILE *file, const comparison *c) {
    for (size_t side = 0; side < 2 && c->run_count == 1; side++) {
        const il_advice *run = c->runs[side];
        il_sentence note = {""};
        IL_APPEND(note.text,
                  "the verdicts leave out %s in which the disk paged in libraries or mapped "
                  "files; record that run again to compare warm ones",
                  il_seconds_text(run->page_ins).text);
        if (il_is_worth_reporting(run->page_ins, il_steady_seconds(run)))
            il_print_wrapped(file, side == 0 ? "note, before: " : "note, after: ", note.text);
    }
}

static void print_notes(FILE *file, const il_trace *traces, size_t runs) {
    for (size_t i = 0; i < 2 * runs; i++) {
        const il_trace *trace = &traces[i];
        char lead[48] = "";
        IL_APPEND(lead, "note, %s", i < runs ? "before" : "after");
        if (runs > 1)
            IL_APPEND(lead, " %zu", i < runs ? i + 1 : i + 1 - runs);
        IL_APPEND(lead, ": ");
        const il_failures failures = il_failures_of(trace);
        const il_failure_text failure = failures.first ? il_first_error_text(trace, &failures)
                                                       : il_unrecorded_launches_text(&failures);
        if (*failure.text)
            il_print_wrapped(file, lead, failure.text);
        IL_EACH(const il_id, warning, trace->warnings)
            il_print_wrapped(file, lead, il_name(trace, *warning));
    }
}

/* Returns a finding's gain in the other run, or `word` if that run does not have the problem. */
static il_text gain_text(const il_finding *finding, const il_advice *having, const il_advice *other,
                         const char *word) {
    const bool is_reported = other->marks & finding->mark;
    il_text text = {""};
    if (!is_reported && !il_could_show(other, having, finding))
        IL_APPEND(text.text, "unknown");
    else if (!is_reported && is_absent(finding, having, other))
        IL_APPEND(text.text, "%s", word);
    else
        text = il_seconds_text(gain_in(other, finding).steady);
    return text;
}

static void print_findings(FILE *file, const comparison *c) {
    const il_advice *before = c->runs[0];
    const il_advice *after = c->runs[1];
    if (before->marks | after->marks)
        fputs("\nWhat the advice would save in steady state:\n", file);
    for (const il_finding *f = before->findings; f < before->findings + before->finding_count; f++)
        fprintf(file, "  %-44s %10s %10s\n", f->strategy->id, il_seconds_text(f->gain.steady).text,
                gain_text(f, before, after, "gone").text);
    for (const il_finding *f = after->findings; f < after->findings + after->finding_count; f++) {
        if (!(before->marks & f->mark))
            fprintf(file, "  %-44s %10s %10s\n", f->strategy->id,
                    gain_text(f, after, before, "new").text, il_seconds_text(f->gain.steady).text);
    }
    il_sentence line = {""};
    for (const il_finding *f = before->findings; f < before->findings + before->finding_count;
         f++) {
        if (c->fixed & f->mark)
            IL_APPEND(line.text, "%s%s", *line.text ? ", " : "Fixing ", f->strategy->id);
    }
    IL_APPEND(line.text, " was predicted to save %s of the steady state. It %s %s.",
              il_seconds_text(c->predicted_gain).text, c->achieved_gain >= 0 ? "saved" : "lost",
              il_seconds_text(fabs(c->achieved_gain)).text);
    if (c->fixed)
        il_print_wrapped(file, "", line.text);
}

void il_print_comparison(FILE *file, const il_trace *traces, size_t runs) {
    comparison c = compare(traces, runs);
    const il_advice *before = c.runs[0];
    const il_advice *after = c.runs[1];
    const il_totals *a = &before->totals;
    const il_totals *b = &after->totals;
    print_notes(file, traces, runs);
    print_page_ins(file, &c);
    if (!c.obstacle) {
        print_verdict(file, "The run", &c.whole, runs);
        if (c.is_start_up_in_doubt)
            print_doubt(file, "Start-up and ending");
        print_verdict(file, "Its steady state", &c.steady, runs);
        if (c.is_pageable_in_doubt)
            print_doubt(file, "Pageable copies");
    } else {
        fprintf(file, "There is no verdict, because %s.\n", c.obstacle);
    }
    fprintf(file, "\n  %-44s %10s %10s\n", "", "before", "after");
    print_change(file, "wall time", before->trace->seconds, after->trace->seconds);
    print_change(file, "start-up", il_startup_seconds_of(&before->context),
                 il_startup_seconds_of(&after->context));
    print_change(file, "start-up in CUDA calls", before->context.cuda_startup,
                 after->context.cuda_startup);
    if (before->iteration_seconds > 0 && after->iteration_seconds > 0)
        print_step_change(file, before, after);
    print_change(file, "GPU busy", a->busy, b->busy);
    print_change(file, "kernels, summed (not wall time)", a->kernel_seconds, b->kernel_seconds);
    print_change(file, "copies, summed (not wall time)", a->copy_seconds, b->copy_seconds);
    fprintf(file, "  %-44s %10zu %10zu\n", "kernels", a->kernels, b->kernels);
    fprintf(file, "  %-44s %10zu %10zu\n", "copies", a->copies, b->copies);
    if (!c.obstacle)
        print_findings(file, &c);
    if (c.kernels.count > 0)
        fputs("\nKernels whose summed time changed most:\n", file);
    IL_EACH(const kernel_change, k, c.kernels)
        print_change(file, il_truncate_text(il_kernel_label(k->name).text, 44).text, k->seconds[0],
                     k->seconds[1]);
    free_comparison(&c);
}

/* ---- JSON ---- */

void il_write_comparison(il_json *json, const il_trace *traces, size_t runs) {
    comparison c = compare(traces, runs);
    const il_advice *before = c.runs[0];
    const il_advice *after = c.runs[1];
    il_json_string(json, "verdict", verdicts[c.whole.speed]);
    il_json_number(json, "speedup", c.whole.speedup);
    il_json_string(json, "steady_verdict", verdicts[c.steady.speed]);
    il_json_count(json, "runs", runs);
    il_json_microseconds(json, "least_gain_us", c.whole.gain_seconds.least);
    il_json_microseconds(json, "most_gain_us", c.whole.gain_seconds.most);
    il_write_summary(json, "before", before);
    il_write_summary(json, "after", after);
    il_json_begin_array(json, "fixed");
    for (const il_finding *f = before->findings; f < before->findings + before->finding_count;
         f++) {
        if (c.fixed & f->mark)
            il_json_string(json, NULL, f->strategy->id);
    }
    il_json_end_array(json);
    il_json_microseconds(json, "predicted_gain_us", c.predicted_gain);
    il_json_microseconds(json, "achieved_gain_us", c.achieved_gain);
    il_json_begin_array(json, "kernels");
    IL_EACH(const kernel_change, k, c.kernels) {
        il_json_begin_object(json, NULL);
        il_json_string(json, "name", k->name);
        il_json_microseconds(json, "before_us", k->seconds[0]);
        il_json_microseconds(json, "after_us", k->seconds[1]);
        il_json_count(json, "before_launches", k->launches[0]);
        il_json_count(json, "after_launches", k->launches[1]);
        il_json_end_object(json);
    }
    il_json_end_array(json);
    free_comparison(&c);
}
