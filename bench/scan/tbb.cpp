#include "scan/tbb.h"

#include <functional>

#include <oneapi/tbb/blocked_range.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_scan.h>

void tbb_sum_floats(float *out, const float *in, size_t count, size_t grain, size_t threads) {
    const tbb::global_control limit(tbb::global_control::max_allowed_parallelism, threads);
    using range = tbb::blocked_range<size_t>;
    const auto add = [=](const range &part, float sum, bool writes) {
        if (writes) {
            for (size_t i = part.begin(); i < part.end(); i++)
                out[i] = sum += in[i];
        } else {
#pragma omp simd reduction(+ : sum)
            for (size_t i = part.begin(); i < part.end(); i++)
                sum += in[i];
        }
        return sum;
    };
    tbb::parallel_scan(range(0, count, grain), 0.0F, add, std::plus<>());
}
