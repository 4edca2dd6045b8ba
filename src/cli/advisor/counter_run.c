#include "cli/advisor/counter_run.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "advise/kernels/remedy.h"
#include "cli/advisor/launch_selection.h"
#include "cli/advisor/rerun.h"
#include "core/text.h"
#include "trace/counter_samples.h"

static const char LIMIT_VARIABLE[] = "INTERLACE_COUNTERS_SECONDS";

/* These set the default time limit. Reading one launch's counters takes up to 19 replay passes,
 * some with the kernel instrumented, and the GPU's memory is restored before each. */
static const double SAMPLE_SECONDS = 60;
static const double SAMPLE_LAUNCHES = 500;
static const double RERUN_SLOWDOWN = 3;

/* A profiled launch whose duration differs from the recorded one by more than this factor did other
 * work. The extra seconds allow for the noise in short launches. */
static const double SAME_WORK_FACTOR = 3;
static const double SAME_WORK_SECONDS = 20e-6;

enum { NAMED_KERNELS = 3 };

typedef struct counter_run {
    il_trace *trace;
    il_launch_selection selection;
    il_counter_requests requests;
    size_t request_count;
    int file; /* This file shares the requests with the recorder. */
} counter_run;

static double recorded_seconds(const counter_run *c, size_t i) {
    const il_gpu_op *op = &c->trace->ops.items[c->selection.ops[i]];
    return op->end - op->start;
}

/* Returns how long the second run may go without finishing a request. */
static double time_limit(const counter_run *c) {
    const char *chosen = getenv(LIMIT_VARIABLE);
    if (chosen && strtod(chosen, NULL) > 0)
        return il_fmin(strtod(chosen, NULL), 1e9);
    double longest = 0;
    for (size_t i = 0; i < c->request_count; i++)
        longest = il_fmax(longest, recorded_seconds(c, i));
    return RERUN_SLOWDOWN * c->trace->seconds + SAMPLE_SECONDS + SAMPLE_LAUNCHES * longest;
}

/* Reloads the requests from their file, and returns how many have been read or have failed. */
static size_t read_requests(void *context) {
    counter_run *c = context;
    size_t done = 0;
    if (pread(c->file, &c->requests, sizeof c->requests, 0) == sizeof c->requests) {
        for (size_t i = 0; i < c->request_count; i++)
            done += c->requests.items[i].state > IL_COUNTERS_STARTED;
    }
    return done;
}

/* ---- Running ---- */

/* Returns whether the second run ended as the first did, and adds a warning to the trace if not. */
static bool check_exit(counter_run *c, const il_recording *first, const il_rerun *second) {
    char how[400] = "";
    const int status = second->wait_status;
    if (second->error != 0)
        IL_APPEND(how, "could not start: %s", il_errno_text(second->error).text);
    else if (second->interruption != 0)
        IL_APPEND(how, "was interrupted (%s)", strsignal(second->interruption));
    else if (second->timed_out)
        IL_APPEND(
            how,
            "seemed to hang, and was ended after %.3g s without a reading (%s sets another limit)",
            second->limit_seconds, LIMIT_VARIABLE);
    else if (WIFSIGNALED(status))
        IL_APPEND(how, "was ended by signal %d (%s)", WTERMSIG(status),
                  strsignal(WTERMSIG(status)));
    else if (status != first->wait_status)
        IL_APPEND(how, "exited with status %d", WEXITSTATUS(status));
    if (*how && *second->last_error_line && second->interruption == 0)
        IL_APPEND(how, "; it last said \"%s\"", second->last_error_line);
    if (*how)
        il_trace_warn(c->trace, "the %s, %s",
                      c->requests.finds_lines ? "third run, for the lines inside a kernel"
                                              : "second run, for counters",
                      how);
    return !*how;
}

static bool run_again(counter_run *c, const il_recording *recording, const char *directory) {
    char path[PATH_MAX + 8];
    snprintf(path, sizeof path, "%s/sheet", directory);
    c->file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    bool ran =
        c->file >= 0 && write(c->file, &c->requests, sizeof c->requests) == sizeof c->requests;
    if (ran) {
        il_rerun second = {.input_offset = recording->input_offset,
                           .limit_seconds = time_limit(c),
                           .progress = read_requests,
                           .context = c};
        unsetenv(IL_LOG_DIRECTORY_VARIABLE);
        setenv(IL_COUNTER_REQUESTS_VARIABLE, path, 1);
        il_run_again(recording->command, &second);
        unsetenv(IL_COUNTER_REQUESTS_VARIABLE);
        read_requests(c);
        ran = check_exit(c, recording, &second);
    } else {
        il_trace_warn(c->trace, "no counters were read; is there room in TMPDIR?");
    }
    if (c->file >= 0)
        close(c->file);
    unlink(path);
    return ran;
}

/* ---- Collecting the results. The program may have corrupted the requests. ---- */

static il_skip_reason collect_request(counter_run *c, size_t index) {
    const il_counter_request *request = &c->requests.items[index];
    if (request->state == IL_COUNTERS_PENDING)
        return IL_SKIP_NOT_LAUNCHED;
    if (request->metrics.has_host_memory) {
        il_launch_metrics metrics = il_empty_launch_metrics();
        metrics.has_host_memory = true;
        il_trace_add_counter_sample(c->trace, c->selection.ops[index], &metrics);
        return IL_SKIP_HOST_MEMORY;
    }
    const double read = 1e-9 * request->metrics.counters[IL_COUNTER_NANOSECONDS];
    if (request->state != IL_COUNTERS_READ || !(read > 0))
        return IL_SKIP_FAILED;
    const double recorded = recorded_seconds(c, index);
    if (il_fmax(read, recorded) > SAME_WORK_FACTOR * il_fmin(read, recorded) + SAME_WORK_SECONDS)
        return IL_SKIP_OTHER_WORK;
    il_trace_add_counter_sample(c->trace, c->selection.ops[index], &request->metrics);
    return IL_SKIP_NONE;
}

static void collect_samples(counter_run *c) {
    for (il_selected_kernel *k = c->selection.kernels;
         k < c->selection.kernels + c->selection.count; k++) {
        bool has_sample = false;
        for (size_t i = k->first_request; i < k->first_request + k->request_count; i++) {
            const il_skip_reason skip_reason = collect_request(c, i);
            has_sample |= skip_reason == IL_SKIP_NONE;
            k->skip_reason = skip_reason > k->skip_reason ? skip_reason : k->skip_reason;
        }
        if (has_sample)
            k->skip_reason = IL_SKIP_NONE;
    }
}

static void warn_of_skipped(const counter_run *c, il_skip_reason skip_reason) {
    static const char *const causes[IL_SKIP_REASON_COUNT] = {
        [IL_SKIP_WAITS] = "a kernel that waits on the CPU or on other GPUs cannot be replayed",
        [IL_SKIP_RESIDENT] = "a kernel that seems to be resident cannot be replayed",
        [IL_SKIP_BESIDE_RESIDENT] = "nothing can be replayed beside a kernel that waits",
        [IL_SKIP_GRAPH] = "the kernels of graphs are not read; launch them directly for that",
        [IL_SKIP_HOST_MEMORY] = "a kernel that is given host memory may be waiting on the CPU",
        [IL_SKIP_NOT_LAUNCHED] = "the second run launched different kernels",
        [IL_SKIP_OTHER_WORK] = "the second run gave it different work, or it did not run alone",
        [IL_SKIP_FAILED] = "reading them failed"};
    char names[300] = "";
    il_intern_table listed = {0};
    for (size_t i = 0; i < c->selection.count; i++) {
        const il_phrase name = il_kernel_label(il_name(c->trace, c->selection.kernels[i].name));
        if (c->selection.kernels[i].skip_reason == skip_reason &&
            il_intern_insert(&listed, name.text, strlen(name.text)) &&
            listed.keys.count <= NAMED_KERNELS)
            IL_APPEND(names, "%s%s", *names ? ", " : "", name.text);
    }
    if (listed.keys.count > NAMED_KERNELS)
        IL_APPEND(names, " and %zu more", listed.keys.count - NAMED_KERNELS);
    il_intern_table_free(&listed);
    const bool has_reason = skip_reason == IL_SKIP_FAILED && *c->requests.reason;
    if (*names)
        il_trace_warn(c->trace, "no counters for %s: %s%s%.255s", names, causes[skip_reason],
                      has_reason ? " in " : "", has_reason ? c->requests.reason : "");
}

static void warn_of_profiler_error(const counter_run *c) {
    if (c->requests.error == IL_PROFILER_ERROR_DENIED)
        il_trace_warn(c->trace,
                      "the driver denied access to the GPU's counters. Run as root, or give a "
                      "container --cap-add SYS_ADMIN, or have the nvidia module loaded with "
                      "NVreg_RestrictProfilingToAdminUsers=0");
    else if (c->requests.error != IL_PROFILER_ERROR_NONE)
        il_trace_warn(
            c->trace,
            "the GPU's counters could not be read (%.255s). Another profiler or a monitor "
            "such as DCGM may have them, and some sandboxes and virtual GPUs give none",
            c->requests.reason);
}

/* ---- The third run, which finds the lines inside a kernel ---- */

/* CUPTI can patch only one launch of a process. Returns a sample of the longest kernel that has a
 * fault on some lines, or NULL. */
static il_counter_sample *sample_for_lines(il_trace *trace) {
    il_kernels kernels = il_kernels_of(trace);
    il_counter_sample *chosen = NULL;
    il_id longest = (il_id)kernels.all.count;
    IL_EACH(il_counter_sample, sample, trace->samples) {
        const il_id kernel = kernels.of_op[sample->op];
        if (kernel < longest && il_has_fault_on_lines(&kernels.all.items[kernel])) {
            chosen = sample;
            longest = kernel;
        }
    }
    il_kernels_free(&kernels);
    return chosen;
}

/* Returns the one request that is then pending. */
static const il_counter_request *request_only(counter_run *c, il_id op) {
    size_t chosen = 0;
    for (size_t i = 0; i < c->request_count; i++) {
        c->requests.items[i].state = IL_COUNTERS_FAILED;
        chosen = c->selection.ops[i] == op ? i : chosen;
    }
    c->requests.items[chosen].state = IL_COUNTERS_PENDING;
    return &c->requests.items[chosen];
}

static void find_lines(counter_run *c, const il_recording *recording, const char *directory) {
    il_counter_sample *sample = c->requests.has_line_tables ? sample_for_lines(c->trace) : NULL;
    if (!sample)
        return;
    const il_phrase label = il_kernel_label(il_name(c->trace, sample->name));
    fprintf(stderr, "interlace: running %s a third time, for the lines inside a kernel\n",
            recording->command[0]);
    const il_counter_request *request = request_only(c, sample->op);
    c->requests.finds_lines = true;
    *c->requests.reason = '\0';
    const bool has_ended_well = run_again(c, recording, directory);
    const bool found = il_copy_wasteful_lines(&sample->metrics, &request->metrics);
    if (has_ended_well && !found)
        il_trace_warn(c->trace, "no lines inside %s were found%s%.255s", label.text,
                      *c->requests.reason ? ", because of " : "; was it built with -lineinfo?",
                      c->requests.reason);
}

void il_read_counters(const il_recording *recording, const char *directory, il_trace *trace) {
    counter_run *c = IL_NEW(counter_run, 1);
    c->trace = trace;
    double from;
    double to;
    if (!recording->window || il_find_window(recording->window, trace, &from, &to) != IL_OK) {
        from = 0;
        to = trace->seconds;
    }
    c->selection = il_select_launches(trace, from, to, &c->requests);
    c->request_count = c->requests.count;
    bool is_explained = false;
    if (c->request_count > 0) {
        fprintf(stderr, "interlace: running %s again, for the counters of %zu launch%s\n",
                recording->command[0], c->request_count, c->request_count == 1 ? "" : "es");
        is_explained =
            !run_again(c, recording, directory) || c->requests.error != IL_PROFILER_ERROR_NONE;
        collect_samples(c);
        warn_of_profiler_error(c);
    } else if (c->selection.count == 0) {
        il_trace_warn(trace, "there was no second run, since no kernel takes enough time");
    }
    for (il_skip_reason skip_reason = IL_SKIP_NONE + 1; skip_reason < IL_SKIP_REASON_COUNT;
         skip_reason++) {
        if (!is_explained || (skip_reason != IL_SKIP_NOT_LAUNCHED && skip_reason != IL_SKIP_FAILED))
            warn_of_skipped(c, skip_reason);
    }
    if (!is_explained)
        find_lines(c, recording, directory);
    free(c);
}
