#include <inttypes.h>
#include <unistd.h>

#include "core/text.h"
#include "trace/ranks.h"
#include "trace/readers.h"

/* Files of one folder that lie this far apart are of different runs, unless their ranks differ. */
static const double OTHER_RUN_SECONDS = 1;

static const char XPLANE_ENDING[] = ".xplane.pb";

/* The format has no magic number. It begins with a plane, whose name is its second field. */
static bool is_xplane(const il_trace_input *input) {
    const size_t head = il_min(input->length, 48);
    return il_trace_input_begins_with(input, "\n") && memchr(input->buffer, 0x12, head) &&
           (memmem(input->buffer, head, "/host:", 6) ||
            memmem(input->buffer, head, "/device:", 8) || strstr(input->path, XPLANE_ENDING));
}

static il_status refuse_xplane(const char *path) {
    const char *ending = strstr(path, XPLANE_ENDING);
    char beside[PATH_MAX];
    snprintf(beside, sizeof beside, "%.*s.trace.json.gz", ending ? (int)(ending - path) : 0, path);
    if (ending && access(beside, F_OK) == 0)
        return IL_FAIL(IL_ERR_ARGUMENT, "%s is in XProf's own format; use %s instead", path,
                       beside);
    return IL_FAIL(
        IL_ERR_ARGUMENT,
        "%s is in XProf's own format; use its .trace.json.gz, or pip install xprof and "
        "convert it:\n"
        "    python -c \"import sys, xprof.convert.raw_to_tool_data as x; print("
        "x.xspace_to_tool_data(sys.argv[1:], 'trace_viewer', {})[0])\" '%s' > trace.json",
        path, path);
}

static il_status read_by_content(il_trace *trace, il_found_file *file, il_json_faults *faults) {
    const il_trace_input *input = file->input;
    const char *path = input->path;
    if (il_trace_input_begins_with(input, "SQLite format 3"))
        return il_read_nsight(trace, file);
    if (il_trace_input_begins_with(input, "\xFF\xFE") ||
        il_trace_input_begins_with(input, "\xFE\xFF"))
        return IL_FAIL(IL_ERR_ARGUMENT, "%s, byte 0: it is UTF-16; convert it to UTF-8 first",
                       path);
    const bool is_report = il_trace_input_begins_with(input, "NVIDIA Tegra Profiler Report");
    if (!is_report && !is_xplane(input))
        return il_read_chrome(trace, file, faults);
    file->content = IL_CONTENT_UNCONVERTED;
    if (!is_report)
        return refuse_xplane(path);
    return IL_FAIL(IL_ERR_ARGUMENT,
                   "%s is a report that only Nsight Systems can read; export it first:\n"
                   "    nsys export --type sqlite --output report.sqlite '%s'",
                   path, path);
}

/* This is the time span of one file, or of all files read so far. */
typedef struct extent {
    bool known;
    uint64_t zero; /* Time 0 is this many nanoseconds after 1970. */
    double start;
    double end;
} extent;

static double seconds_between(const extent *from, const extent *to) {
    return (double)(int64_t)(to->zero - from->zero) / 1e9;
}

static void align_in_time(il_trace *trace, const il_trace_position *first, extent own, extent *all,
                          const char *path) {
    if (!all->known) {
        *all = own;
        return;
    }
    double shift = seconds_between(all, &own);
    if (own.known && (own.start + shift > all->end || own.end + shift < all->start)) {
        il_trace_warn(trace,
                      "%s does not overlap the traces before it, and is taken to start with them; "
                      "for two runs, use interlace compare",
                      path);
        shift = all->start - own.start;
    }
    il_trace_shift(trace, first, shift);
    all->start = il_fmin(all->start, own.start + shift);
    all->end = il_fmax(all->end, own.end + shift);
}

typedef struct left_out {
    size_t count;
    char example[200];
} left_out;

static void leave_out(left_out *files, const char *path) {
    if (files->count++ == 0)
        snprintf(files->example, sizeof files->example, "%s", path);
}

static void note_left_out(il_trace *trace, const left_out *files, const char *rule) {
    if (files->count > 0)
        il_trace_warn(trace, "%s; %zu %s%s", rule, files->count,
                      files->count == 1 ? "is left out: " : "are left out, such as ",
                      files->example);
}

typedef struct reading {
    il_trace *trace;
    extent all;
    il_json_faults faults;
    il_intern_table paths;  /* These are the real paths of the traces that have been read. */
    il_intern_table stated; /* These are the ranks that those traces state. */
    left_out named_again;
    left_out same_rank;
    /* These describe the first trace of the folder or archive that is being read. */
    extent first_in_container;
    size_t first_process;
    char first_path[200];
} reading;

/* Returns whether the latest file is of other ranks than the files before it in its container. Its
 * processes begin at `own`. Only if it states no rank does its name decide. */
static bool is_another_rank(const reading *r, size_t own, const char *path) {
    bool states_rank = false;
    for (size_t process = own; process < r->trace->processes.count; process++) {
        const int rank = il_rank_number(r->trace, (il_id)process);
        states_rank |= rank >= 0;
        for (size_t other = r->first_process; rank >= 0 && other < own; other++) {
            if (il_rank_number(r->trace, (il_id)other) == rank)
                return false;
        }
    }
    return states_rank || (strstr(il_base_name(path), "rank") &&
                           strcmp(il_base_name(path), il_base_name(r->first_path)) != 0);
}

/* A folder often has the traces of several runs, which must not be added up. Different ranks are
 * left to align_in_time, since their machines' clocks may be far apart. */
static il_status check_same_run(reading *r, extent own, size_t first_process,
                                const il_found_file *file) {
    const char *path = file->input->path;
    extent *known = &r->first_in_container;
    if (file->traces_before == 0 || !known->known) {
        *known = own;
        r->first_process = first_process;
        snprintf(r->first_path, sizeof r->first_path, "%s", path);
        return IL_OK;
    }
    const double shift = seconds_between(known, &own);
    const double gap = il_fmax(own.start + shift - known->end, known->start - own.end - shift);
    if (!own.known || gap <= OTHER_RUN_SECONDS || is_another_rank(r, first_process, path))
        return IL_OK;
    return IL_FAIL(IL_ERR_ARGUMENT,
                   "%s and %s are %s apart, so they are of different runs; name the traces of one "
                   "run, or use interlace compare",
                   r->first_path, path, il_seconds_text(gap).text);
}

/* Returns whether an earlier file has GPU work of a rank that the latest file has some of too, as
 * the cycles of a profiler's schedule do. Otherwise it notes the file's ranks. */
static bool repeats_rank(reading *r, const il_trace_position *first) {
    const il_trace *trace = r->trace;
    il_intern_table processes = {0};
    IL_LIST_OF(int) ranks = {0};
    bool repeats = false;
    for (size_t i = first->ops; i < trace->ops.count; i++) {
        const il_id process = il_process_of_op(trace, &trace->ops.items[i]);
        if (!il_intern_insert(&processes, &process, sizeof process))
            continue;
        const int named = il_rank_number(trace, process);
        const int rank = named < 0 && trace->has_file_rank ? trace->file_rank : named;
        repeats |= il_intern_find(&r->stated, &rank, sizeof rank) != IL_NONE;
        if (rank >= 0)
            IL_PUSH(ranks, rank);
    }
    for (size_t i = 0; i < ranks.count && !repeats; i++)
        il_intern(&r->stated, &ranks.items[i], sizeof(int));
    il_intern_table_free(&processes);
    free(ranks.items);
    return repeats;
}

/* Takes back what was read since `before` was copied from the trace. The file's processes, threads
 * and streams remain, with nothing in them. */
static void take_back(il_trace *trace, const il_trace *before) {
    trace->ops.count = before->ops.count;
    trace->migrations.count = before->migrations.count;
    trace->calls.count = before->calls.count;
    trace->links.count = before->links.count;
    trace->ranges.count = before->ranges.count;
    trace->samples.count = before->samples.count;
    trace->warnings.count = before->warnings.count;
    trace->dropped = before->dropped;
    trace->incomplete = before->incomplete;
}

static il_status read_file(void *context, il_found_file *file) {
    reading *r = context;
    il_trace *trace = r->trace;
    const char *path = file->input->path;
    char real[PATH_MAX];
    const char *key = realpath(path, real) ? real : path;
    if (il_intern_find(&r->paths, key, strlen(key)) != IL_NONE) {
        file->content = IL_CONTENT_TRACE;
        leave_out(&r->named_again, path);
        return IL_OK;
    }
    const il_trace before = *trace;
    const il_trace_position first = il_trace_end_position(trace);
    trace->has_origin = false;
    trace->has_file_rank = false;
    trace->epoch = 0;
    IL_TRY(read_by_content(trace, file, &r->faults));
    il_intern(&r->paths, key, strlen(key));
    extent own = {.zero = (uint64_t)trace->origin + (uint64_t)trace->epoch};
    own.known = il_trace_extent(trace, &first, &own.start, &own.end);
    if (repeats_rank(r, &first)) {
        take_back(trace, &before);
        leave_out(&r->same_rank, path);
    } else {
        align_in_time(trace, &first, own, &r->all, path);
    }
    il_trace_add_ranks(trace, &first, path);
    trace->file++;
    return check_same_run(r, own, before.processes.count, file);
}

il_status il_trace_read(il_trace *trace, const char *const *paths, size_t count) {
    reading r = {.trace = trace};
    il_status status = IL_OK;
    for (size_t i = 0; i < count && status == IL_OK; i++)
        status = il_find_traces(trace, paths[i], read_file, &r);
    il_intern_table_free(&r.paths);
    il_intern_table_free(&r.stated);
    IL_TRY(status);
    note_left_out(trace, &r.named_again, "a trace that is named again is read only once");
    note_left_out(
        trace, &r.same_rank,
        "only the first trace of each rank is used (for two runs, use interlace compare)");
    if (r.faults.count > 0)
        il_trace_warn(trace,
                      "the JSON is invalid in %" PRIu64 " place%s, first in %s; what could be read "
                      "there is used",
                      r.faults.count, il_plural(r.faults.count), r.faults.first);
    il_trace_align_clocks(trace);
    il_trace_finalize(trace);
    return IL_OK;
}
