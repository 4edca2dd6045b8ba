/* Models a copy of pageable memory as the driver makes it, from pinned memory, and staged by
 * several threads. The strategies and the prediction of `interlace run` share this model. */
#ifndef IL_ADVISE_STAGING_H
#define IL_ADVISE_STAGING_H

#include "advise/strategy.h"

/* The driver pins a whole block even for a few bytes. So a process's first cudaMallocHost and its
 * cudaFreeHost take at least this long. On an H200 they took 1.4 to 2.2 ms for up to 1.2 MiB. */
#define IL_LEAST_PINNING_SECONDS 1.8e-3

/* This is the work of one call, which may be a batch of copies. */
typedef struct il_pageable_copy {
    il_gpu_op_kind direction;
    uint64_t bytes;
    double seconds; /* The driver took this long, apart from waiting for earlier work. */
} il_pageable_copy;

/* The result has no bytes unless all of the step's work goes one way and uses pageable memory. */
il_pageable_copy il_pageable_copy_of(const il_task_graph *graph, const il_host_step *step);

/* Returns the address of the copy's host buffer, or 0 if the trace does not have it. */
uint64_t il_host_address_of(const il_task_graph *graph, const il_host_step *step,
                            const il_pageable_copy *copy);

/* Returns the index of the copy's host buffer among `buffers`, to which it adds a new one. Copies
 * whose `address` is 0 are taken to share a buffer if they have the same size and direction. */
il_id il_host_buffer_index(il_intern_table *buffers, uint64_t address,
                           const il_pageable_copy *copy);

double il_staged_seconds(const il_graph_edit *edit, const il_pageable_copy *copy);

typedef struct il_modelled_ring {
    size_t bytes;
    size_t outgrown_bytes; /* This much has passed through it while it was too small. */
} il_modelled_ring;

/* These are the staging rings of one GPU in one process. Zeroed ones do not exist yet. */
typedef struct il_staging_rings {
    il_modelled_ring upload;
    il_modelled_ring download;
} il_staging_rings;

/* Creates and grows a ring as staging this copy would, and returns the time of that set-up. That
 * includes the further pieces of a ring that has not yet reached its full size. */
double il_grow_rings(il_staging_rings *rings, const il_pageable_copy *copy);

/* These edit the step that makes the copy. Neither adds any set-up. */
void il_stage_copy(const il_graph_edit *edit, il_host_step *step, const il_pageable_copy *copy);
void il_pin_copy(const il_graph_edit *edit, il_host_step *step);

/* Returns the operator in which PyTorch converts a download's type on the CPU, after the data has
 * arrived in a pageable temporary. Returns NULL for any other step. */
const il_trace_range *il_conversion_after(const il_task_graph *graph, const il_host_step *step);

#endif
