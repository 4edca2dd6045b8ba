/* This file has the flags and messages of `interlace record`. recording.c does the work. */
#include "cli/advisor/recording.h"
#include "cli/child.h"
#include "cli/commands.h"
#include "core/rank.h"
#include "core/text.h"
#include "trace/failures.h"
#include "trace/totals.h"

static void print_warnings(const il_trace *trace) {
    const il_failures failures = il_failures_of(trace);
    const il_failure_text lines[] = {il_first_error_text(trace, &failures),
                                     il_unrecorded_launches_text(&failures)};
    for (size_t i = 0; i < IL_COUNT_OF(lines); i++) {
        if (*lines[i].text)
            fprintf(stderr, "interlace record: %s\n", lines[i].text);
    }
    IL_EACH(const il_id, warning, trace->warnings)
        fprintf(stderr, "interlace record: %s\n", il_name(trace, *warning));
    if (trace->dropped > 0)
        fprintf(stderr, "interlace record: records dropped: %llu\n",
                (unsigned long long)trace->dropped);
    if (trace->ops.count == 0 && !trace->incomplete && !failures.first && !failures.lost_work)
        fputs("interlace record: no CUDA activity: the command ran no kernel and made no copy\n",
              stderr);
}

static void print_totals(const il_trace *trace, const char *path) {
    const il_totals totals = il_totals_of(trace);
    fprintf(stderr, "interlace record: wrote %s%s, with %zu kernel%s and %zu %s in %s\n", path,
            trace->incomplete ? " (incomplete)" : "", totals.kernels, il_plural(totals.kernels),
            totals.copies, il_copies_word(totals.copies), il_seconds_text(trace->seconds).text);
}

static il_status record(il_recording *recording, il_trace *trace) {
    IL_TRY(il_claim_recording(recording));
    IL_TRY(il_record(recording, trace));
    /* The trace is saved first, because printing raises SIGPIPE if the reader of a pipe has
     * exited. */
    const il_status status = il_save_recording(recording, trace);
    print_warnings(trace);
    if (status == IL_OK)
        print_totals(trace, recording->path);
    return status;
}

enum { FLAG_OUTPUT, FLAG_COUNTERS, FLAG_NO_SAMPLES };

static int run_record(const il_cli_arguments *arguments) {
    if (!arguments->program || !arguments->program[0])
        return il_cli_usage_error(&il_record_command, "it needs a command to run");
    il_recording recording = {.command = arguments->program,
                              .pattern = arguments->values[FLAG_OUTPUT],
                              .reads_counters = arguments->values[FLAG_COUNTERS] != NULL,
                              .takes_no_samples = arguments->values[FLAG_NO_SAMPLES] != NULL};
    if (!recording.pattern)
        recording.pattern =
            il_launcher_rank() >= 0 ? "interlace-trace-%r.json" : "interlace-trace.json";
    il_trace trace = {0};
    const bool saved = record(&recording, &trace) == IL_OK;
    if (!saved)
        il_cli_report_failure(&il_record_command);
    il_output_discard(&recording.output);
    il_trace_free(&trace);
    il_die_like_command(recording.wait_status);
    return saved || recording.exit_status != 0 ? recording.exit_status : IL_EXIT_FAILURE;
}

const il_command il_record_command = {
    .name = "record",
    .description =
        "Runs a command as it is, and records what it and its children ask of CUDA. Its input,\n"
        "output, signals and exit status pass through. The trace is for interlace advise, and\n"
        "opens in ui.perfetto.dev.",
    .flags =
        {
            [FLAG_OUTPUT] = {"-o", "TRACE",
                             .help =
                                 "the file; %r stands for the rank. Default: interlace-trace.json\n"
                                 "It replaces only an earlier recording or an empty file."},
            [FLAG_COUNTERS] =
                {"--counters",
                 .help =
                     "run the command twice, the second time to read the GPU's counters for its\n"
                     "longest kernels. Advice on the inside of kernels needs them. Code built "
                     "with\n"
                     "-lineinfo may be run a third time, to find the lines that waste accesses."},
            [FLAG_NO_SAMPLES] = IL_NO_SAMPLES_FLAG,
        },
    .operand_kind = IL_CLI_PROGRAM,
    .operands = "-- COMMAND...",
    .run = run_record};
