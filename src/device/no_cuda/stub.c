/* This stub replaces the CUDA backend in a library built without nvcc. */
#include "core/status.h"
#include "device/backend.h"
#include "device/no_cuda/message.h"

const il_backend *il_cuda_backend(void) {
    return NULL;
}

il_status il_gpu_count(int *count) {
    IL_REQUIRE(count);
    *count = 0;
    return IL_FAIL(IL_ERR_NO_DEVICE, "no GPU: " IL_NO_CUDA_MESSAGE);
}
