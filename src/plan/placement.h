/* Whether work on host data is done sooner by the CPU, or by a device beyond the bus. */
#ifndef IL_PLAN_PLACEMENT_H
#define IL_PLAN_PLACEMENT_H

#include "plan/traffic.h"

/* For one pass over the data, by threads that would need `compute_seconds` in all from the cache.
 */
double il_predict_on_cpu(const il_rates *rates, const il_traffic *traffic, double compute_seconds,
                         size_t threads);

/* For a pipeline whose kernels take no time beside its copies. */
double il_predict_on_device(const il_rates *rates, const il_traffic *traffic);

#endif
