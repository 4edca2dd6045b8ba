/* Lists the launches whose counters the second run is to read. The command writes the list to a
 * file, which the recorder in every process maps and fills in, so that a crash loses no result. */
#ifndef IL_TRACE_COUNTER_REQUESTS_H
#define IL_TRACE_COUNTER_REQUESTS_H

#include "trace/counters.h"

#define IL_COUNTER_REQUESTS_VARIABLE "INTERLACE_RECORD_SHEET"

enum { IL_MAX_COUNTER_REQUESTS = 72 };

typedef enum il_counter_request_state {
    IL_COUNTERS_PENDING,
    IL_COUNTERS_STARTED,
    IL_COUNTERS_READ,
    IL_COUNTERS_FAILED
} il_counter_request_state;

typedef struct il_launch_key {
    uint64_t name; /* This is il_log_key_of the mangled name. */
    uint32_t grid[3];
    uint32_t block[3];
} il_launch_key;

typedef struct il_counter_request {
    il_launch_key key;
    /* The process makes this many launches with the same key first, not counting those in CUDA
     * graphs. */
    uint32_t launches_before;
    uint32_t state;
    il_launch_metrics metrics;
} il_counter_request;

typedef enum il_profiler_error {
    IL_PROFILER_ERROR_NONE,
    IL_PROFILER_ERROR_DENIED,
    IL_PROFILER_ERROR_OTHER
} il_profiler_error;

typedef struct il_counter_requests {
    uint32_t reader;  /* This is the pid that holds the GPU's counters, or 0. */
    uint32_t error;   /* Once an il_profiler_error is set here, no more launches are profiled. */
    char reason[256]; /* This explains `error`, or a request that failed. */
    uint32_t has_line_tables; /* Some GPU code was built with -lineinfo. */
    uint32_t finds_lines;     /* This is the third run, which fills in `wasteful_lines` alone. */
    uint64_t count;
    il_counter_request items[IL_MAX_COUNTER_REQUESTS];
} il_counter_requests;

#endif
