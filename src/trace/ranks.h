/* Treats the processes of a trace as the ranks of one job.
 *
 *     communication.c  recognises the kernels that communicate
 *     ranks.c          numbers the ranks, and bounds the memory that their host events take
 *     clocks.c         corrects the skew between the clocks of different files
 *     collectives.c    finds which kernels of different GPUs are one collective */
#ifndef IL_TRACE_RANKS_H
#define IL_TRACE_RANKS_H

#include "trace/trace.h"

/* Notes the ranks of the file that has just been read, whose items begin at `first`. If the trace
 * has grown too large to replay, it then reduces some ranks to their GPU operations, which makes
 * earlier positions invalid. */
void il_trace_add_ranks(il_trace *trace, const il_trace_position *first, const char *path);

/* Shifts each file so that its collectives end when those of the other files do. It must come
 * before il_trace_finalize. */
void il_trace_align_clocks(il_trace *trace);

/* Returns the rank that PyTorch or the launcher gave the process, or -1 if it is unknown. */
int il_rank_number(const il_trace *trace, il_id process);

/* Returns "rank 3", or else the name of the process's file or its pid. */
il_phrase il_rank_label(const il_trace *trace, il_id process);

typedef struct il_traced_span {
    double start;
    double end;
} il_traced_span;

/* Returns, for each process, the time that its file covers if it is a rank of a job, and otherwise
 * the whole trace. Nothing is known of a rank outside that time. The caller frees the array. */
il_traced_span *il_traced_spans(const il_trace *trace);

/* A trace that has just been recorded has no list of ranks. */
static inline bool il_is_gpu_only(const il_trace *trace, il_id process) {
    return process < trace->ranks.count && trace->ranks.items[process].is_gpu_only;
}

static inline double il_clock_shift_of(const il_trace *trace, il_id process) {
    return process < trace->ranks.count ? trace->ranks.items[process].clock_shift : 0;
}

static inline il_id il_process_of_op(const il_trace *trace, const il_gpu_op *op) {
    return trace->streams.items[op->stream].process;
}

#endif
