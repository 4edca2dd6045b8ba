#include "scan/cub.h"

#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>
#include <cuda_fp16.h>
#include <thrust/iterator/discard_iterator.h>
#include <thrust/iterator/reverse_iterator.h>

const int cub_version = CUB_VERSION;

namespace {

template <class T> cudaError_t sum(cub_call *c) {
    return cub::DeviceScan::InclusiveSum(c->scratch, c->scratch_bytes,
                                         static_cast<const T *>(c->in), static_cast<T *>(c->out),
                                         c->count, c->stream);
}

template <class In, class Out, class Op, class Accumulator>
cudaError_t scan_from(cub_call *c, Op op, Accumulator initial) {
    return cub::DeviceScan::InclusiveScanInit(
        c->scratch, c->scratch_bytes, static_cast<const In *>(c->in), static_cast<Out *>(c->out),
        op, initial, c->count, c->stream);
}

struct larger {
    __device__ float operator()(float a, float b) const {
        return fmaxf(a, b);
    }
};

} // namespace

cudaError_t cub_sum_i32(cub_call *call) {
    return sum<int32_t>(call);
}

cudaError_t cub_sum_i64(cub_call *call) {
    return sum<int64_t>(call);
}

cudaError_t cub_sum_f32(cub_call *call) {
    return sum<float>(call);
}

cudaError_t cub_sum_f64(cub_call *call) {
    return sum<double>(call);
}

cudaError_t cub_sum_f16(cub_call *call) {
    return sum<__half>(call);
}

cudaError_t cub_sum_f16_in_f32(cub_call *call) {
    return scan_from<__half, __half>(call, cuda::std::plus<float>{}, 0.0F);
}

cudaError_t cub_sum_u8_to_i64(cub_call *call) {
    return scan_from<uint8_t, int64_t>(call, cuda::std::plus<>{}, int64_t{0});
}

cudaError_t cub_max_f32(cub_call *call) {
    return scan_from<float, float>(call, larger{}, -INFINITY);
}

cudaError_t cub_prod_f32(cub_call *call) {
    return scan_from<float, float>(call, cuda::std::multiplies<>{}, 1.0F);
}

cudaError_t cub_reverse_sum_f32(cub_call *call) {
    return cub::DeviceScan::InclusiveSum(
        call->scratch, call->scratch_bytes,
        thrust::make_reverse_iterator(static_cast<const float *>(call->in) + call->count),
        thrust::make_reverse_iterator(static_cast<float *>(call->out) + call->count), call->count,
        call->stream);
}

cudaError_t cub_reduce_f32(cub_call *call) {
    return cub::DeviceReduce::Sum(call->scratch, call->scratch_bytes,
                                  static_cast<const float *>(call->in),
                                  static_cast<float *>(call->out), call->count, call->stream);
}

cudaError_t cub_sum_by_key_f32(cub_call *call) {
    return cub::DeviceScan::InclusiveSumByKey(
        call->scratch, call->scratch_bytes, call->keys, static_cast<const float *>(call->in),
        static_cast<float *>(call->out), call->count, cuda::std::equal_to<>{}, call->stream);
}

cudaError_t cub_reduce_by_key_f32(cub_call *call) {
    return cub::DeviceReduce::ReduceByKey(
        call->scratch, call->scratch_bytes, call->keys, thrust::make_discard_iterator(),
        static_cast<const float *>(call->in), static_cast<float *>(call->out), call->found,
        cuda::std::plus<>{}, call->count, call->stream);
}

cudaError_t cub_select_f32(cub_call *call) {
    return cub::DeviceSelect::Flagged(
        call->scratch, call->scratch_bytes, static_cast<const float *>(call->in), call->flags,
        static_cast<float *>(call->out), call->found, call->count, call->stream);
}
