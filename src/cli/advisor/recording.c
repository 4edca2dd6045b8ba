#include "cli/advisor/recording.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/advisor/counter_run.h"
#include "cli/child.h"
#include "cli/claim.h"
#include "cli/cleanup.h"
#include "cli/output.h"
#include "cli/paths.h"
#include "cli/run/preload.h"
#include "cli/standard_input.h"
#include "core/cpus.h"
#include "core/rank.h"
#include "core/text.h"
#include "device/backend.h"
#include "device/no_cuda/message.h"
#include "trace/host_samples.h"

static const char CUDA_VARIABLE[] = "CUDA_INJECTION64_PATH";
static const char NVTX_VARIABLE[] = "NVTX_INJECTION64_PATH";

/* ---- Preparing ---- */

/* Returns the environment variable that shows another profiler to be active, or NULL. Nsight
 * Compute ends a program that has two profilers. */
static const char *other_profiler(void) {
    static const char *const variables[] = {CUDA_VARIABLE, "NV_NSIGHT_INJECTION_TRANSPORT_TYPE",
                                            "NV_SANITIZER_INJECTION_TRANSPORT_TYPE"};
    for (size_t i = 0; i < IL_COUNT_OF(variables); i++) {
        const char *value = getenv(variables[i]);
        if (value && *value)
            return variables[i];
    }
    return NULL;
}

/* Creates the directory for logs, and sets the variables that make CUDA load the recorder. If
 * nothing can be recorded, it warns and leaves `directory` empty. */
static void inject(il_trace *trace, char directory[PATH_MAX]) {
    const char *other = other_profiler();
    char recorder[PATH_MAX];
    *directory = '\0';
    if (other) {
        il_trace_warn(trace, "nothing was recorded, because another profiler has set %s", other);
    } else if (!il_find_library("libinterlace_record.so", recorder)) {
        il_trace_warn(trace, "nothing was recorded, because libinterlace_record.so is missing; %s",
                      il_cuda_backend()
                          ? "install Interlace's wheel, or build it with the CUPTI of CUDA 13"
                          : IL_NO_CUDA_MESSAGE);
    } else if (!il_make_temporary_directory(directory)) {
        il_trace_warn(trace,
                      "nothing was recorded, because no directory could be made in TMPDIR: %s",
                      il_errno_text(errno).text);
        *directory = '\0';
    } else {
        setenv(IL_LOG_DIRECTORY_VARIABLE, directory, 1);
        setenv(CUDA_VARIABLE, recorder, 1);
        setenv(NVTX_VARIABLE, recorder, 0);
    }
    trace->incomplete = !*directory;
}

/* ---- Afterwards ---- */

/* Adds the GPU's measured rates to the trace. Only rank 0 measures them, because ranks that
 * measured at once would disturb each other. */
static void add_calibration(il_trace *trace) {
    il_device *device;
    il_rates rates = IL_EMPTY(il_rates);
    if (trace->ops.count == 0 || il_launcher_rank() > 0 ||
        il_device_open("cuda", NULL, &device) != IL_OK)
        return;
    if (il_device_rates(device, &rates) == IL_OK)
        trace->rates = rates;
    il_device_close(device);
}

static int64_t nanoseconds_since_1970(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

/* There is no second run if the user interrupted the first, even if the command then exited
 * normally. Nor is there one if the first run's input cannot be read again, because the command
 * would overwrite its right results with wrong ones. */
static void run_again(const il_recording *recording, const char *directory, int interruption,
                      bool used_input, il_trace *trace) {
    trace->asked_for_counters = true;
    if (interruption != 0)
        il_trace_warn(trace, "there was no second run, since the first was interrupted (%s)",
                      strsignal(interruption));
    else if (used_input)
        il_trace_warn(trace, "there was no second run, since the first read its input from a pipe "
                             "or a terminal; redirect the input from a file, or from /dev/null");
    else
        il_read_counters(recording, directory, trace);
}

il_status il_record(il_recording *recording, il_trace *trace) {
    char directory[PATH_MAX];
    inject(trace, directory);
    il_cleaner cleaner = *directory ? il_cleaner_start(directory) : (il_cleaner){0};
    recording->input_offset = il_input_offset();
    const int input_watch = recording->reads_counters ? il_watch_input() : -1;
    if (recording->reads_counters && *directory)
        fprintf(
            stderr,
            "interlace: %s will run twice: as it is, and then with its output hidden, to read "
            "the GPU's counters (and once more if kernels built with -lineinfo waste accesses)\n",
            recording->command[0]);
    il_host_sampler *sampler =
        *directory && !recording->takes_no_samples ? il_host_sampler_start(directory) : NULL;
    trace->epoch = nanoseconds_since_1970();
    const uint64_t start_time = il_log_now();
    int interruption = 0;
    const int error = il_run_child(recording->command,
                                   recording->output_to_stderr ? STDERR_FILENO : STDOUT_FILENO,
                                   STDERR_FILENO, &recording->wait_status, &interruption);
    const uint64_t end_time = il_log_now();
    il_host_samples samples = il_host_sampler_finish(sampler);
    const bool used_input = il_end_input_watch(input_watch);
    il_trace_read_logs(trace, directory, il_base_name(recording->command[0]), start_time, end_time,
                       &samples);
    il_host_samples_free(&samples);
    if (*directory) {
        if (recording->reads_counters && error == 0 && !WIFSIGNALED(recording->wait_status))
            run_again(recording, directory, interruption, used_input, trace);
        rmdir(directory);
        il_cleaner_finish(&cleaner);
        unsetenv(CUDA_VARIABLE);
    }
    const int status = recording->wait_status;
    recording->exit_status = il_shell_status(error, status);
    if (error != 0)
        return IL_FAIL(IL_ERR_SYSTEM, "cannot run %s: %s", recording->command[0],
                       il_errno_text(error).text);
    if (WIFSIGNALED(status)) {
        trace->incomplete = true;
        il_trace_warn(trace, "the command was ended by signal %d (%s)", WTERMSIG(status),
                      strsignal(WTERMSIG(status)));
    }
    il_preload_exempt_self();
    trace->cpus = il_cpu_count();
    add_calibration(trace);
    return IL_OK;
}

/* ---- The file ---- */

static const il_file_kind RECORDING = {"a recording of Interlace",
                                       "{\"interlace\": {\"version\":", NULL};

il_status il_claim_recording(il_recording *recording) {
    if (!recording->pattern)
        return IL_OK;
    il_expand_rank(recording->path, recording->pattern);
    if (strcmp(recording->path, "-") == 0)
        return IL_FAIL(IL_ERR_ARGUMENT, "standard output is the command's; give -o a file");
    return il_claim_flag_output(
        &recording->output,
        &(il_output_request){"-o", recording->path, &RECORDING, recording->command});
}

bool il_recording_failed_empty(const il_recording *recording, const il_trace *trace) {
    return trace->ops.count == 0 && (recording->wait_status != 0 || trace->incomplete);
}

/* An unreadable file counts as having GPU work, because it may be in a newer format. */
static bool may_have_gpu_work(const char *path) {
    il_trace trace = {0};
    const bool may_have = il_trace_read(&trace, &path, 1) != IL_OK || trace.ops.count > 0;
    il_trace_free(&trace);
    return may_have;
}

static bool write_trace(il_output *output, const il_trace *trace) {
    if (!il_output_open(output))
        return false;
    il_trace_write(trace, output->file);
    return il_output_commit(output);
}

/* Saves the trace in TMPDIR. The logs have just been removed from there, so it may have room even
 * if the output's disk is full. */
static bool write_elsewhere(il_output *output, const il_trace *trace) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/interlace-trace-%d-%llx.json", il_temporary_directory(),
             (int)getpid(), (unsigned long long)trace->epoch);
    return il_claim_program_output(output, path, &RECORDING) && write_trace(output, trace);
}

il_status il_save_recording(il_recording *recording, const il_trace *trace) {
    il_output *output = &recording->output;
    if (!recording->pattern)
        return IL_OK;
    if (il_recording_failed_empty(recording, trace) && output->claimed.st_size > 0 &&
        may_have_gpu_work(output->path))
        return IL_FAIL(IL_ERR_SYSTEM, "no GPU work was recorded, so the earlier %s was kept",
                       recording->path);
    if (write_trace(output, trace))
        return IL_OK;
    il_output other;
    if (!output->is_saved_beside && trace->ops.count > 0 && write_elsewhere(&other, trace))
        return IL_FAIL(output->error.status, "%s; the recording is in %s", output->error.message,
                       other.path);
    return il_error_raise(&output->error);
}
