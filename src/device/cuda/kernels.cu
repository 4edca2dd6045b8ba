#include "device/cuda/kernels.h"

static_assert(sizeof(uint4) == IL_GPU_COPY_ALIGNMENT);

/* One vector a thread, so that every read crosses the bus at the same time. */
static __global__ void il_copy_bytes(char *to, const char *from, size_t bytes) {
    const size_t at = (size_t{blockIdx.x} * blockDim.x + threadIdx.x) * sizeof(uint4);
    if (at + sizeof(uint4) <= bytes) {
        *reinterpret_cast<uint4 *>(to + at) = *reinterpret_cast<const uint4 *>(from + at);
    } else {
        for (size_t i = at; i < bytes; i++)
            to[i] = from[i];
    }
}

cudaError_t il_gpu_load_kernels(int *capability) {
    cudaFuncAttributes attributes{};
    const cudaError_t error = cudaFuncGetAttributes(&attributes, il_copy_bytes);
    *capability = attributes.ptxVersion;
    return error;
}

cudaError_t il_gpu_launch_copy(void *to, const void *from, size_t bytes, cudaStream_t stream) {
    constexpr unsigned threads = 256;
    const auto blocks = static_cast<unsigned>(bytes / (threads * sizeof(uint4)) + 1);
    void *arguments[] = {&to, &from, &bytes};
    return cudaLaunchKernel(il_copy_bytes, blocks, threads, arguments, 0, stream);
}
