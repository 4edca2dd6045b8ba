/* A trace is a recorded timeline in memory: CUDA calls, GPU operations and named ranges. This
 * module reads traces from files or from the recorder's logs, and writes recordings.
 *
 *     read.c             chooses a reader by a file's content: chrome.c or nsight.c
 *     finder.c           finds the files in folders and archives, and input.c inflates them
 *     log_reader.c       reads the recorder's logs, and symbols.c names their call sites
 *     host_samples.c     samples the stacks of a program that is being recorded
 *     correlate.c        sorts what the readers added, and links each GPU operation to its call
 *     counter_samples.c  attaches hardware counters to kernel launches
 *     ranks.h            aligns the ranks of a job, and matches their collectives
 *     crop.c             keeps only a window of time
 *     totals.c           sums up the operations, and kernels.c groups them by kernel
 *     failures.c         finds the calls that failed
 *     write.c            saves a recording
 *     intern.c           gives ids to names and other keys
 *
 * Times are in seconds. After il_trace_finalize they count from the start of the trace. */
#ifndef IL_TRACE_TRACE_H
#define IL_TRACE_TRACE_H

#include <stdio.h>

#include <interlace/device.h>

#include "core/status.h"
#include "trace/communication.h"
#include "trace/counters.h"
#include "trace/intern.h"
#include "trace/log.h"
#include "trace/roles.h"

#define IL_RECORDING_VERSION 2

typedef enum il_gpu_op_kind {
    IL_GPU_KERNEL,
    IL_GPU_UPLOAD,
    IL_GPU_DOWNLOAD,
    IL_GPU_DEVICE_COPY, /* This covers every copy that is neither of those. */
    IL_GPU_MEMSET,
    IL_GPU_OP_KINDS
} il_gpu_op_kind;

typedef enum il_host_memory { IL_HOST_UNKNOWN, IL_HOST_PAGEABLE, IL_HOST_PINNED } il_host_memory;

/* An operation is a kernel, a copy or a memset on a GPU. */
typedef struct il_gpu_op {
    double start;
    double end;
    uint64_t bytes;
    il_id name;
    il_id stream;
    il_id shape; /* Only a kernel has a shape; otherwise it is IL_NONE. */
    /* It is IL_NONE if the call has no record. Until il_trace_finalize it holds the correlation
     * id. */
    il_id call;
    uint8_t kind;
    uint8_t host_memory;
    uint8_t communication; /* This is an il_communication, which il_trace_add_op sets. */
    uint32_t group;        /* This identifies a collective's process group, or is 0. */
} il_gpu_op;

/* This is a CUDA API call on the host. Every field after `thread` may be IL_NONE. */
typedef struct il_trace_call {
    double start;
    double end;
    float overhead; /* The recorder spent this much of the call's time on finding and logging it. */
    uint32_t correlation;
    uint8_t role;
    uint16_t result; /* This is CUDA's error code, which is 0 for success or if it is unknown. */
    il_id name;
    il_id thread;
    il_id site;     /* This is the id of the call site's name. */
    il_id function; /* This names the Python function that has the site. */
    il_id library;  /* This names the operator or the library's frame that it went through. */
    il_id operands;
    il_id stream;
    il_id event;
} il_trace_call;

/* A link supplies the stream and the event of the call that has this correlation id. */
typedef struct il_call_link {
    double time;
    il_id process;
    uint32_t correlation;
    il_id stream;
    il_id event;
} il_call_link;

typedef enum il_trace_range_kind {
    IL_RANGE_ANNOTATION,
    IL_RANGE_OPERATOR,
    IL_RANGE_PYTHON,
    IL_RANGE_SAMPLE,  /* It has no length, and names the function that its thread was in, if any. */
    IL_RANGE_PAGE_IN, /* Its thread waited this long for major page faults. */
    IL_RANGE_RUN      /* This range spans the whole recorded command. */
} il_trace_range_kind;

typedef struct il_trace_range {
    double start;
    double end;
    il_id name;
    il_id thread;
    il_trace_range_kind kind;
} il_trace_range;

typedef struct il_trace_thread {
    il_id process;
    int64_t pid;
    int64_t number;
} il_trace_thread;

typedef enum il_stream_kind {
    IL_STREAM_UNKNOWN,
    IL_STREAM_BLOCKING,
    IL_STREAM_NON_BLOCKING,
    IL_STREAM_LEGACY, /* The legacy default stream synchronises with all blocking streams. */
    IL_STREAM_KINDS
} il_stream_kind;

typedef struct il_gpu_stream {
    il_id process;
    uint32_t device;
    uint32_t number;
    il_stream_kind kind;
} il_gpu_stream;

typedef struct il_trace_process {
    il_id name; /* It is IL_NONE if the process has no name. */
    int64_t pid;
} il_trace_process;

/* This describes a process as one rank of a job. */
typedef struct il_trace_rank {
    int number;  /* It is -1 unless the file states it. */
    il_id file;  /* This is the id of the file's name. */
    il_id clock; /* This is the first process of the file, all of which share a clock. */
    double clock_shift;
    size_t migrations_end; /* The file's migrations end at this index. */
    size_t replay_bytes;
    double start; /* These three describe its GPU work as it was read. */
    double end;
    double communication;
    bool has_own_file;
    bool has_failed_call;
    bool is_gpu_only; /* Its calls and ranges were dropped to save memory. */
} il_trace_rank;

/* This describes the GPU with the most kernel time. Whatever the trace does not say is 0. */
typedef struct il_trace_gpu_info {
    char model[128];
    uint64_t memory_bytes;
    uint32_t processors;
    uint32_t capability[2];
} il_trace_gpu_info;

typedef struct il_listed_gpu {
    il_id process;
    uint32_t device;
    il_trace_gpu_info info;
} il_listed_gpu;

/* This is a migration of managed memory. It happens inside a kernel or in host code, whose time
 * includes it. */
typedef struct il_migration {
    double start;
    double end;
    uint64_t bytes;
    uint32_t device;
    bool to_host;
} il_migration;

/* A sample holds the hardware counters of one launch, read in a second run. The manual and the
 * reports call it a reading. */
typedef struct il_counter_sample {
    il_id op; /* It is valid only in a trace that has just been recorded. */
    il_id name;
    il_id shape;
    double seconds; /* The launch took this long in the first run. */
    il_launch_metrics metrics;
} il_counter_sample;

/* This maps a demangled kernel name to the key by which the recorder knows the kernel. */
typedef struct il_kernel_symbol {
    il_id name;
    uint64_t key;
} il_kernel_symbol;

/* This says where a kernel is defined, as in "app.cu:12". */
typedef struct il_kernel_source {
    il_id name;
    il_id site;
} il_kernel_source;

typedef struct il_host_samples il_host_samples;

typedef struct il_trace {
    IL_LIST_OF(il_gpu_op) ops;
    IL_LIST_OF(il_migration) migrations;
    IL_LIST_OF(il_trace_call) calls;
    IL_LIST_OF(il_call_operands) operands;
    IL_LIST_OF(il_call_link) links; /* il_trace_finalize applies and frees them. */
    IL_LIST_OF(il_trace_range) ranges;
    IL_LIST_OF(il_trace_process) processes;
    IL_LIST_OF(il_trace_rank) ranks; /* A trace from files has one for each process. */
    IL_LIST_OF(il_trace_thread) threads;
    IL_LIST_OF(il_gpu_stream) streams;
    IL_LIST_OF(il_counter_sample) samples;
    IL_LIST_OF(il_kernel_symbol) symbols; /* Only a trace that has just been recorded has these. */
    IL_LIST_OF(il_kernel_source) sources;
    IL_LIST_OF(il_listed_gpu) listed_gpus; /* il_trace_finalize chooses `gpu` from them. */
    IL_LIST_OF(il_id) warnings;            /* These are ids of names. */
    il_intern_table names;
    il_intern_table shapes;
    il_intern_table events;
    il_intern_table process_keys;
    il_intern_table thread_keys;
    il_intern_table stream_keys;

    il_trace_gpu_info gpu;
    il_rates rates; /* The rates are 0 without a calibration. */
    size_t cpus;    /* The program could use this many, or it is 0 if the trace does not say. */
    uint64_t dropped;
    double seconds;
    double offset; /* A cropped trace starts this long after the whole one. */
    bool cropped;
    bool incomplete;
    bool is_recording; /* `interlace record` made the trace. */
    bool asked_for_counters;

    /* These fields describe the file that is being read. The times are in nanoseconds. */
    bool has_origin;
    bool has_file_rank;
    int file_rank;
    uint64_t file;
    int64_t origin; /* This timestamp of the file becomes time 0 in the trace. */
    /* The file's timestamps count from this time since 1970, which is 0 if it is unknown. */
    int64_t epoch;
} il_trace;

/* ---- For users. A zeroed trace is empty. A trace must be freed even after a failure. ---- */

/* Reads the files as the processes of one run, and finalizes the trace. A path may also be a
 * folder, an archive, or "-". It fails if a file cannot be read or is no trace, but only warns if
 * one is cut off. */
il_status il_trace_read(il_trace *trace, const char *const *paths, size_t count);

/* Reads and deletes the logs in a directory, and finalizes the trace. `start` and `end` are the
 * command's times, from il_log_now. */
void il_trace_read_logs(il_trace *trace, const char *directory, const char *program, uint64_t start,
                        uint64_t end, const il_host_samples *samples);

/* The caller checks the FILE for write errors. */
void il_trace_write(const il_trace *trace, FILE *file);

/* Keeps the calls that begin between `from` and `to`, the work that they queued, and earlier work
 * that runs in that time. */
void il_trace_crop(il_trace *trace, double from, double to);

/* Finds the span from the first to the last range of that name. If none has it, ranges whose names
 * begin with it are used, and if there are none of those either, it fails. */
il_status il_trace_find_range(const il_trace *trace, const char *name, double *from, double *to);

void il_trace_free(il_trace *trace);

static inline const char *il_name(const il_trace *trace, il_id name) {
    return name == IL_NONE ? "" : trace->names.keys.items[name].bytes;
}

static inline const il_kernel_shape *il_shape_at(const il_trace *trace, il_id shape) {
    return shape == IL_NONE ? NULL : (const void *)trace->shapes.keys.items[shape].bytes;
}

static inline const il_kernel_shape *il_shape_of(const il_trace *trace, const il_gpu_op *op) {
    return il_shape_at(trace, op->shape);
}

/* Returns whether any name in the trace contains the text. */
bool il_trace_mentions(const il_trace *trace, const char *text);

/* Returns the id of the name of the kernel's file and line, or IL_NONE. */
il_id il_source_of_kernel(const il_trace *trace, il_id name);

static inline double il_blocks_of(const il_kernel_shape *shape) {
    return (double)shape->grid[0] * shape->grid[1] * shape->grid[2];
}

static inline double il_queued_at(const il_trace *trace, const il_gpu_op *op) {
    return op->call == IL_NONE ? op->start : trace->calls.items[op->call].start;
}

static inline bool il_is_pcie_copy(const il_gpu_op *op) {
    return op->kind == IL_GPU_UPLOAD || op->kind == IL_GPU_DOWNLOAD;
}

typedef struct il_phrase {
    char text[160];
} il_phrase;

static inline const char *il_copies_word(size_t count) {
    return count == 1 ? "copy" : "copies";
}

/* Returns at most `most_bytes` of the text, ending in "..." if it was cut. */
il_phrase il_truncate_text(const char *text, size_t most_bytes);

/* Returns a function's name without its return type, template arguments and parameters. */
il_phrase il_short_name(const char *name);

/* Works like il_short_name, but if the first template argument is a function, as in Interlace's
 * kernel wrappers, it returns that function's name. */
il_phrase il_kernel_label(const char *name);

/* ---- For readers ---- */

/* Returns the id of a name, after cutting it to IL_LOG_NAME_BYTES and replacing terminal control
 * characters. */
il_id il_trace_intern_n(il_trace *trace, const char *text, size_t length);
il_id il_trace_intern(il_trace *trace, const char *text);

void il_trace_warn(il_trace *trace, const char *format, ...) IL_PRINTF(2, 3);

double il_trace_time(il_trace *trace, int64_t nanoseconds);

/* Each returns the id of an item, which it adds if it is new. A stream's key is unique in its
 * process, and its low 32 bits are the stream's number. */
il_id il_trace_process_id(il_trace *trace, int64_t key);
il_id il_trace_thread_id(il_trace *trace, il_id process, int64_t pid, int64_t number);
il_id il_trace_stream_id(il_trace *trace, il_id process, uint64_t key);
il_id il_trace_event_id(il_trace *trace, il_id process, uint64_t key);

/* A copy is passed as IL_GPU_DEVICE_COPY, and gets its true kind from its name. */
void il_trace_add_op(il_trace *trace, il_gpu_op op, uint32_t device);

/* Adds a call with the role that its name implies. Its optional ids are IL_NONE, and the caller
 * sets its times. */
il_trace_call *il_trace_add_call(il_trace *trace, const char *name, il_id thread,
                                 uint32_t correlation);

/* The numbers are CUPTI's, which are unique within the process. */
void il_trace_add_link(il_trace *trace, il_id process, il_log_link numbers);

void il_trace_list_gpu(il_trace *trace, il_id process, uint32_t device, il_trace_gpu_info gpu,
                       const char *model);
void il_trace_choose_gpu(il_trace *trace);

void il_trace_add_range(il_trace *trace, il_trace_range range, const char *name);

/* These name an operation as PyTorch's profiler does, from CUPTI's enumerations. */
il_id il_copy_name(il_trace *trace, uint64_t direction, uint64_t from, uint64_t to);
il_id il_memset_name(il_trace *trace, uint64_t memory);

/* ---- correlate.c ---- */

/* A position holds the lengths of the lists, to mark where one file's items begin. */
typedef struct il_trace_position {
    size_t ops;
    size_t migrations;
    size_t calls;
    size_t links;
    size_t ranges;
} il_trace_position;

il_trace_position il_trace_end_position(const il_trace *trace);

/* Finds the time span of the items from `first` on. Returns false if there are none. */
bool il_trace_extent(const il_trace *trace, const il_trace_position *first, double *start,
                     double *end);
void il_trace_shift(il_trace *trace, const il_trace_position *first, double seconds);

void il_trace_finalize(il_trace *trace);

#endif
