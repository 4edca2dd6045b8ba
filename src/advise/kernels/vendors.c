/* Kernels of libraries and frameworks. A second run sees which shared library launched a kernel.
 * Otherwise, and for libraries that are linked in or made of headers, only its name tells. */
#include "advise/kernels/kernel.h"
#include "core/text.h"

static const char *const libraries[] = {
    "libcublas",   "libcudnn",    "libcudss", "libcufft",      "libcurand",    "libcusolver",
    "libcusparse", "libcutensor", "libnccl",  "libnpp",        "libnvinfer",   "libnvjpeg",
    "libtorch",    "libxla",      "xla_cuda", "libtensorflow", "libinterlace."};

/* Of a name without its result, template arguments and parameters. */
static const char *const starts[] = {
    /* Namespaces */
    "at::", "at_cuda_detail::", "c10::", "caffe2::", "cub::", "thrust::", "cutlass", "cudnn",
    "cublas", "cusparse", "cusolver", "Eigen::", "tensorflow::", "fbgemm_gpu::", "flash::",
    "pytorch_flash::", "transformer_engine::", "internal::", "fft2d_", "il_", "nccl",
    /* cuBLAS, cuDNN and cuFFT */
    "nvjet_", "sm50_", "sm70_", "sm75_", "sm80_", "sm86_", "sm89_", "sm90_", "sm100_", "sm120_",
    "maxwell_", "volta_", "turing_", "ampere_", "xmma_", "_5x_cudnn", "magma_", "gemv2", "gemvN",
    "gemvx", "gemmSN_", "gemmk1_", "splitKreduce", "implicit_convolve", "explicit_convolve",
    "precomputed_convolve", "winograd", "wgrad", "dgrad", "nchwToNhwc", "nhwcToNchw",
    "nhwcAddPadding", "convolve_common", "DSE::", "regular_fft", "vector_fft", "composite_2way_fft",
    "prime_fft",
    /* Made by frameworks */
    "cupy_", "multi_tensor_apply_kernel", "triton__", "triton_poi_", "triton_red_", "triton_per_",
    "triton_tem_", "triton_for_", "fmha_", "softmax_warp_", "cunn_", "indexing_backward_kernel",
    "elementwise_kernel_with_index", "input_reduce_fusion"};

static bool starts_with_any(const char *text, const char *const *list, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (il_starts_with(text, list[i]))
            return true;
    }
    return false;
}

bool il_is_vendors(const char *name, const char *launcher) {
    /* A batch launches its user's kernels. */
    if (strstr(name, "il::detail::"))
        return false;
    return starts_with_any(launcher, libraries, IL_COUNT_OF(libraries)) ||
           starts_with_any(il_short_name(name).text, starts, IL_COUNT_OF(starts)) ||
           strstr(name, "at::native::") || strstr(name, "at::Tensor") || strstr(name, "cublas") ||
           strstr(name, "cudnn");
}
