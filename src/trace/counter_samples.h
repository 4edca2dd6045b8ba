/* A recording stores each counter sample among the arguments of its kernel's event. */
#ifndef IL_TRACE_COUNTER_SAMPLES_H
#define IL_TRACE_COUNTER_SAMPLES_H

#include "core/json.h"
#include "trace/trace.h"

/* Returns metrics in which every counter is missing. */
il_launch_metrics il_empty_launch_metrics(void);

/* Writes the member "readout" into a JSON object that the caller has opened. */
void il_write_launch_metrics(il_json *json, const il_launch_metrics *metrics);

/* Reads one value of "readout", other than its buffers. Unknown keys are ignored. */
void il_read_launch_metric(il_launch_metrics *metrics, const char *key, const char *text);

/* Copies each list of lines that is not empty, and returns whether there was one. They need not be
 * terminated. */
bool il_copy_wasteful_lines(il_launch_metrics *to, const il_launch_metrics *from);

/* Adds a sample for the kernel launch `op`. Impossible values become missing counters, and a sample
 * with neither a duration nor host memory is ignored. */
void il_trace_add_counter_sample(il_trace *trace, il_id op, const il_launch_metrics *metrics);

#endif
