/* oneTBB's parallel_scan of floats. */
#ifndef BENCH_SCAN_TBB_H
#define BENCH_SCAN_TBB_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

void tbb_sum_floats(float *out, const float *in, size_t count, size_t grain, size_t threads);

#ifdef __cplusplus
}
#endif

#endif
