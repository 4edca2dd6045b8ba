/* Defines the log that the recorder keeps in each process, and that `interlace record` turns into a
 * trace. A log lasts for one run, so its writer and its reader are of the same build.
 *
 * A log is a sequence of fixed-size windows, of which only a few are mapped. The first begins with
 * the header. An entry's kind is written last, and an entry of kind 0 ends its window. Times are
 * nanoseconds of CLOCK_MONOTONIC. A name is stored as the key of an earlier IL_LOG_NAME entry. */
#ifndef IL_TRACE_LOG_H
#define IL_TRACE_LOG_H

#include <stdint.h>
#include <string.h>
#include <time.h>

#include "core/numbers.h"

#define IL_LOG_DIRECTORY_VARIABLE "INTERLACE_RECORD_DIRECTORY"
#define IL_LOG_MAGIC UINT64_C(0x31474F4C4C49)

enum { IL_LOG_WINDOW_BYTES = 1 << 20, IL_LOG_NAME_BYTES = 4096, IL_LOG_FRAMES = 64 };
enum { IL_LOG_CALLERS = 16, IL_LOG_PYTHON_THREADS = 32 };

typedef enum il_log_state {
    IL_LOG_NO_CUDA, /* The process has only used NVTX so far. */
    IL_LOG_RECORDING,
    IL_LOG_FINISHED,
    IL_LOG_NO_CUPTI,
    IL_LOG_OTHER_PROFILER,
    IL_LOG_REFUSED
} il_log_state;

typedef struct il_python_thread {
    uint64_t state; /* This is the address of its PyThreadState. */
    uint64_t owner; /* This is its pthread_t. */
    uint64_t number;
} il_python_thread;

/* It is zeroed in a process without Python. */
typedef struct il_log_python {
    char version[24];
    uint64_t is_unknown; /* The recorder cannot read this interpreter's frames. */
    uint64_t layout;     /* This is for il_python_layout_at. */
    uint64_t code_type;
    /* These are the living threads that have called CUDA from Python. A free slot is zeroed. */
    il_python_thread threads[IL_LOG_PYTHON_THREADS];
} il_log_python;

typedef struct il_log_header {
    uint64_t magic;
    uint64_t dropped;
    int32_t pid;
    int32_t rank; /* It is -1 unless a launcher such as mpirun or torchrun set it. */
    uint64_t state;
    char program[64];
    char reason[256]; /* This explains the state, in the words of the dynamic loader or of CUPTI. */
    /* This ring holds the latest threads to have made their first call, whose stacks are sampled.
     */
    uint32_t callers[IL_LOG_CALLERS];
    uint64_t caller_count;
    il_log_python python;
} il_log_header;

typedef enum il_log_kind {
    IL_LOG_NAME = 1,
    IL_LOG_STACK,
    IL_LOG_CALL,
    IL_LOG_KERNEL,
    IL_LOG_COPY,
    IL_LOG_MEMSET,
    IL_LOG_MIGRATION,
    IL_LOG_LINK,
    IL_LOG_STREAM,
    IL_LOG_DEVICE,
    IL_LOG_PAGE_IN,
    IL_LOG_RANGE_START,
    IL_LOG_RANGE_END
} il_log_kind;

/* The entry's body follows, padded to a multiple of 8 bytes. */
typedef struct il_log_entry {
    uint32_t kind;
    uint32_t bytes;
} il_log_entry;

typedef struct il_log_name {
    uint64_t key;
    char text[IL_LOG_NAME_BYTES]; /* It is stored only up to its terminator. */
} il_log_name;

typedef struct il_log_frame {
    uint64_t module; /* This is the key of the module's path. */
    uint64_t offset; /* This is the return address, less the module's load bias. */
} il_log_frame;

typedef struct il_log_stack {
    uint64_t key;
    /* The innermost frame comes first, and unused frames are not stored. */
    il_log_frame frames[IL_LOG_FRAMES];
} il_log_stack;

typedef struct il_python_line {
    uint64_t code; /* This is the key of a text such as "step at train.py", or 0 for none. */
    uint64_t line;
} il_python_line;

typedef struct il_python_place {
    il_python_line own;     /* This is the innermost frame outside installed packages. */
    il_python_line library; /* This is a frame of the library that it called. */
} il_python_place;

/* An operand that is unknown is 0. */
typedef struct il_call_operands {
    uint64_t from;
    uint64_t to;
    uint64_t bytes;
    uint64_t fingerprint; /* This hashes samples of the host buffer, taken as the call returned. */
} il_call_operands;

typedef struct il_log_call {
    uint64_t start;
    uint64_t returned; /* The time from here to `end` is the recorder's own. */
    uint64_t end;
    uint64_t name;
    uint32_t thread;
    uint32_t correlation;
    uint64_t stack;  /* The fields from here on are stored only for calls that have a call site. */
    uint64_t result; /* This is the cudaError_t or CUresult. A call that fails has a call site. */
    il_python_place python;
    il_call_operands operands; /* They are stored only if there are any. */
} il_log_call;

typedef struct il_kernel_shape {
    uint32_t grid[3];
    uint32_t block[3];
    uint32_t registers;
    uint32_t shared_bytes;
} il_kernel_shape;

enum { IL_LOG_TO_HOST = 2 }; /* This is CUPTI_ACTIVITY_MEMCPY_KIND_DTOH. */

/* An operation is a kernel, a copy, a memset or a migration. */
typedef struct il_log_op {
    uint64_t start;
    uint64_t end;
    uint64_t name; /* Only a kernel has a name. */
    uint64_t bytes;
    uint32_t device;
    uint32_t stream;
    uint32_t correlation;
    uint8_t direction; /* This is a CUpti_ActivityMemcpyKind. */
    uint8_t from;      /* `from` and `to` are CUpti_ActivityMemoryKinds. */
    uint8_t to;
    il_kernel_shape shape;
} il_log_op;

/* A link gives the stream and the event that a call names, with UINT32_MAX for none. */
typedef struct il_log_link {
    uint32_t correlation;
    uint32_t stream;
    uint32_t event;
} il_log_link;

typedef struct il_log_stream {
    uint32_t stream;
    uint32_t kind; /* This is an il_stream_kind, whose values match CUpti_ActivityStreamFlag. */
} il_log_stream;

typedef struct il_log_device {
    uint64_t name;
    uint64_t memory_bytes;
    uint32_t number;
    uint32_t processors;
    uint32_t capability[2];
} il_log_device;

/* The thread waited this long for the disk, at some time since its previous call began or ended. */
typedef struct il_log_page_in {
    uint64_t start;
    uint64_t end;
    uint64_t thread;
} il_log_page_in;

/* An end closes the latest open start with the same key. */
typedef struct il_log_range {
    uint64_t time;
    uint64_t key;
    uint64_t name;
    uint32_t thread;
} il_log_range;

/* The text may be NULL. */
static inline uint64_t il_log_key_of(const char *text) {
    return il_hash(IL_HASH_START, text, text ? strnlen(text, IL_LOG_NAME_BYTES - 1) : 0);
}

/* Mixes a word's bits, for tables on the path of every call, where il_hash would be slow. */
static inline uint64_t il_hash_word(uint64_t word) {
    word *= UINT64_C(0x9E3779B97F4A7C15);
    return word ^ word >> 32;
}

static inline bool il_is_python_module(const char *path) {
    const char *name = strrchr(path, '/');
    return name && (strncmp(name, "/python", 7) == 0 || strncmp(name, "/libpython", 10) == 0);
}

static inline uint64_t il_log_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

#endif
