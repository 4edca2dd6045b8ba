/* These functions serve the strategies that change a kernel's code or its launch shape. */
#ifndef IL_ADVISE_KERNELS_REMEDY_H
#define IL_ADVISE_KERNELS_REMEDY_H

#include "advise/strategy.h"

#define IL_SECTOR_BYTES 32.0
#define IL_WAVEFRONT_BYTES 128.0

/* Applies the strategy's remedy to each kernel that the user can change, that is below its
 * roofline, and that has the counters which the strategy needs. */
void il_apply_remedy(il_graph_edit *edit);

/* Returns whether the kernel has a fault whose finding could name lines inside it. */
bool il_has_fault_on_lines(const il_kernel_profile *kernel);

/* Returns the lines that waste the most sectors, or "". A tile cures that waste too. */
const char *il_uncoalesced_lines(const il_kernel_profile *kernel);

/* Returns whether the strategy's gain for the kernel is less certain than the model's usual
 * error. */
bool il_is_guess(const il_kernel_profile *kernel, const il_strategy *strategy);

/* These return parts of a kernel's memory traffic. A missing counter counts as 0. */
double il_local_wavefronts(const il_kernel_profile *kernel);
double il_global_wavefronts(const il_kernel_profile *kernel);
/* This counts the bytes read from L2. */
double il_local_read_bytes(const il_kernel_profile *kernel);

/* Scales a task's duration by `factor`, except for the fixed cost of an empty kernel. */
void il_shorten_task(il_graph_edit *edit, il_host_step *step, il_gpu_task *task, double factor);

#endif
