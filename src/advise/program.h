/* Tells from a trace which framework a program uses and what it does, so that a fix can be written
 * for it. */
#ifndef IL_ADVISE_PROGRAM_H
#define IL_ADVISE_PROGRAM_H

#include "advise/loop.h"
#include "advise/term.h"

typedef enum il_framework {
    IL_PLAIN_CUDA,
    IL_PYTORCH,
    IL_CUPY,
    IL_JAX,
    IL_TENSORFLOW,
    IL_FRAMEWORKS
} il_framework;

extern const il_report_term il_frameworks[IL_FRAMEWORKS];

/* A situation is a set of these facts. They decide which of a strategy's fixes applies. */
typedef enum il_fact {
    /* These describe the program. */
    IL_FACT_TRAINS = 1 << 0,
    IL_FACT_GENERATES = 1 << 1, /* A language model makes one token in each step. */
    IL_FACT_HAS_LOADER = 1 << 2,
    /* These describe what a strategy found. */
    IL_FACT_WEIGHTS = 1 << 3,        /* The copies load a model. */
    IL_FACT_BATCHES = 1 << 4,        /* The copies or the host's work provide each step's input. */
    IL_FACT_STAGED = 1 << 5,         /* The memory is reused too seldom to be pinned. */
    IL_FACT_MAYBE_WRITTEN = 1 << 6,  /* A kernel may have written the data on the GPU. */
    IL_FACT_UNSPLIT = 1 << 7,        /* A round's kernels cannot work in chunks. */
    IL_FACT_SHARDED = 1 << 8,        /* The collectives gather or scatter shards. */
    IL_FACT_EXCHANGE = 1 << 9,       /* The ranks send and receive, as in an all-to-all. */
    IL_FACT_HOST_WORK = 1 << 10,     /* A rank is late because of its host's own work. */
    IL_FACT_SLOW_CALLS = 1 << 11,    /* A rank is late because of its CUDA calls. */
    IL_FACT_SENT_BACK = 1 << 12,     /* The uploads send data that was downloaded. */
    IL_FACT_DISPLACED = 1 << 13,     /* The GPU's copy of that data is elsewhere, or is gone. */
    IL_FACT_ALL_REDUCE = 1 << 14,    /* The collectives are all-reduces. */
    IL_FACT_AFTER_UPLOADS = 1 << 15, /* The host waits for uploads, and not for results. */
    /* These describe how the program wraps its model. */
    IL_FACT_DDP = 1 << 16,
    IL_FACT_FULLY_SHARD = 1 << 17,
    IL_FACT_FSDP_WRAPPER = 1 << 18 /* It uses the older FullyShardedDataParallel. */
} il_fact;

typedef unsigned il_situation;

/* If a program uses several frameworks, returns the one that launches most kernels. */
il_framework il_framework_of(const il_trace *trace);

il_situation il_situation_of(const il_trace *trace, il_framework framework, const il_loop *loop);

#endif
