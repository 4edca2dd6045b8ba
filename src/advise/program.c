#include "advise/program.h"

#include "trace/patterns.h"

const il_report_term il_frameworks[IL_FRAMEWORKS] = {{"cuda", "CUDA"},
                                                     {"pytorch", "PyTorch"},
                                                     {"cupy", "CuPy"},
                                                     {"jax", "JAX"},
                                                     {"tensorflow", "TensorFlow"}};

/* A step that uploads no more than this takes its input from the step before it. */
enum { MOST_SCALAR_BYTES = 64 };

/* These match the names of a framework's kernels, operators, functions and libraries. */
static const char *const *const signs[IL_FRAMEWORKS] = {
    [IL_PYTORCH] =
        (const char *const[]){"*aten::*", "*at::native::*", "*libtorch*", "*libc10*", NULL},
    [IL_CUPY] = (const char *const[]){"cupy_*", "cupyx_*", "*cupy_backends*", "*/cupy/*", NULL},
    [IL_JAX] =
        (const char *const[]){"*xla_cuda_plugin*", "*jaxlib*", "*jax/_src/*", "PjitFunction*",
                              "loop_*_fusion*", "input_*_fusion*", "gemm_fusion*", NULL},
    [IL_TENSORFLOW] = (const char *const[]){"*tensorflow::*", "*libtensorflow*", NULL}};

static bool mentions_any(const il_trace *trace, const char *const *parts) {
    while (*parts && !il_trace_mentions(trace, *parts))
        parts++;
    return *parts != NULL;
}

#define MENTIONS(trace, ...) mentions_any(trace, (const char *const[]){__VA_ARGS__, NULL})

il_framework il_framework_of(const il_trace *trace) {
    size_t *launches = IL_NEW(size_t, trace->names.keys.count);
    IL_EACH(const il_gpu_op, op, trace->ops)
        launches[op->name] += op->kind == IL_GPU_KERNEL;
    il_framework best = IL_PLAIN_CUDA;
    size_t scores[IL_FRAMEWORKS] = {0};
    for (il_framework framework = IL_PYTORCH; framework < IL_FRAMEWORKS; framework++) {
        bool is_used = false;
        for (il_id id = 0; id < trace->names.keys.count; id++) {
            const bool is_its = il_matches_any(il_name(trace, id), signs[framework]);
            is_used |= is_its;
            scores[framework] += is_its ? launches[id] : 0;
        }
        if (is_used && (best == IL_PLAIN_CUDA || scores[framework] > scores[best]))
            best = framework;
    }
    free(launches);
    /* TensorFlow compiles with XLA too. A JAX program that only reads its data with TensorFlow
     * launches none of TensorFlow's own kernels. */
    return best == IL_JAX && scores[IL_TENSORFLOW] > 0 ? IL_TENSORFLOW : best;
}

/* The first iteration is left out, because it may upload the prompt. */
static bool loop_feeds_itself(const il_trace *trace, const il_loop *loop) {
    uint64_t bytes = 0;
    IL_EACH(const il_gpu_op, op, trace->ops) {
        if (op->kind == IL_GPU_UPLOAD && il_is_in_loop(loop, op->call) &&
            op->call > loop->iterations.items[0].last_call)
            bytes += op->bytes;
    }
    return bytes < MOST_SCALAR_BYTES * loop->iterations.count;
}

/* Generation shows in its kernels: each step picks a token, appends to a cache, and takes no input
 * from the host. A trace that is too short to have a loop may name the Python file instead. */
static bool generates(const il_trace *trace, const il_loop *loop) {
    if (!MENTIONS(trace, "ArgMaxOps", "multinomial", "exponential_kernel"))
        return false;
    return loop->iterations.count > 0
               ? il_trace_mentions(trace, "CatArrayBatchedCopy") && loop_feeds_itself(trace, loop)
               : il_trace_mentions(trace, "transformers/generation/");
}

/* Only the names of kernels and operators are searched for a backward pass. Python functions that
 * inference calls have such names too, as for backward compatibility. */
static bool trains(const il_trace *trace) {
    static const char *const parts[] = {"*_backward*", "*Backward*", "*wgrad*",
                                        "*multi_tensor_apply*", NULL};
    bool *is_searched = IL_NEW(bool, trace->names.keys.count);
    IL_EACH(const il_gpu_op, op, trace->ops)
        is_searched[op->name] = true;
    IL_EACH(const il_trace_range, range, trace->ranges) {
        if (range->kind == IL_RANGE_OPERATOR)
            is_searched[range->name] = true;
    }
    bool is_found = MENTIONS(trace, "run_backward", "Optimizer.step");
    for (il_id id = 0; id < trace->names.keys.count && !is_found; id++)
        is_found = is_searched[id] && il_matches_any(il_name(trace, id), parts);
    free(is_searched);
    return is_found;
}

static il_situation wrappers_of(const il_trace *trace) {
    il_situation found = 0;
    if (MENTIONS(trace, "DistributedDataParallel", "nn/parallel/distributed.py", "c10d::Reducer"))
        found |= IL_FACT_DDP;
    if (MENTIONS(trace, "FSDP::", "fsdp/_fully_shard/", "_composable/fsdp/"))
        found |= IL_FACT_FULLY_SHARD;
    if (MENTIONS(trace, "FullyShardedDataParallel", "fsdp/_flat_param.py",
                 "fsdp/_runtime_utils.py"))
        found |= IL_FACT_FSDP_WRAPPER;
    return found;
}

il_situation il_situation_of(const il_trace *trace, il_framework framework, const il_loop *loop) {
    if (framework != IL_PYTORCH)
        return 0;
    const il_situation uses =
        wrappers_of(trace) |
        (MENTIONS(trace, "DataLoader", "utils/data/dataloader.py") ? IL_FACT_HAS_LOADER : 0);
    if (trains(trace))
        return uses | IL_FACT_TRAINS;
    return uses | (generates(trace, loop) ? IL_FACT_GENERATES : 0);
}
