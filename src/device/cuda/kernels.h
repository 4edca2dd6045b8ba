/* Launch stubs of the backend's own kernels. */
#ifndef IL_DEVICE_CUDA_KERNELS_H
#define IL_DEVICE_CUDA_KERNELS_H

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

#define IL_GPU_COPY_ALIGNMENT 16

/* Also tells which compute capability the loaded code was written for, such as 90. */
cudaError_t il_gpu_load_kernels(int *capability);

/* Both addresses must be aligned. Zero bytes still launch. */
cudaError_t il_gpu_launch_copy(void *to, const void *from, size_t bytes, cudaStream_t stream);

#ifdef __cplusplus
}
#endif

#endif
