/* Lists the GPU performance counters that the advisor reads. Recordings store them under CUPTI's
 * names. */
#ifndef IL_TRACE_COUNTERS_H
#define IL_TRACE_COUNTERS_H

#include <stdbool.h>
#include <stdint.h>

/* Counters with this suffix give a unit's utilisation in percent. All others are amounts. */
#define IL_BUSY ".avg.pct_of_peak_sustained_elapsed"

#define IL_COUNTERS(X)                                                                             \
    X(NANOSECONDS, "gpu__time_duration.sum")                                                       \
    X(CYCLES, "sm__cycles_elapsed.avg")                                                            \
    X(ACTIVE_CYCLES, "sm__cycles_active.avg")                                                      \
    X(WARP_CYCLES, "sm__warps_active.sum")                                                         \
    X(INSTRUCTIONS, "smsp__inst_executed.sum")                                                     \
    X(THREAD_INSTRUCTIONS, "smsp__thread_inst_executed.sum")                                       \
    X(ISSUE_BUSY, "smsp__issue_active" IL_BUSY)                                                    \
    X(FMA_BUSY, "sm__pipe_fma_cycles_active" IL_BUSY)                                              \
    X(FMA_HEAVY_BUSY, "sm__pipe_fmaheavy_cycles_active" IL_BUSY)                                   \
    X(ALU_BUSY, "sm__pipe_alu_cycles_active" IL_BUSY)                                              \
    X(FP64_BUSY, "sm__pipe_fp64_cycles_active" IL_BUSY)                                            \
    X(TENSOR_BUSY, "sm__pipe_tensor_cycles_active" IL_BUSY)                                        \
    X(SPECIAL_BUSY, "sm__inst_executed_pipe_xu" IL_BUSY)                                           \
    X(LSU_BUSY, "sm__inst_executed_pipe_lsu" IL_BUSY)                                              \
    X(L1_BUSY, "l1tex__throughput" IL_BUSY)                                                        \
    X(L2_BUSY, "lts__throughput" IL_BUSY)                                                          \
    X(L2_SECTORS_BUSY, "lts__t_sectors" IL_BUSY)                                                   \
    X(DRAM_BUSY, "dram__throughput" IL_BUSY)                                                       \
    X(DRAM_BYTES, "dram__bytes.sum")                                                               \
    X(L2_READ_BYTES, "l1tex__m_xbar2l1tex_read_bytes.sum")                                         \
    X(L2_WRITTEN_BYTES, "l1tex__m_l1tex2xbar_write_bytes.sum")                                     \
    X(L1_WAVEFRONTS, "l1tex__data_pipe_lsu_wavefronts.sum")                                        \
    X(LSU_INSTRUCTIONS, "sm__inst_executed_pipe_lsu.sum")                                          \
    X(LOADS, "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum")                                    \
    X(STORES, "l1tex__t_requests_pipe_lsu_mem_global_op_st.sum")                                   \
    X(LOADED_SECTORS, "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum")                            \
    X(STORED_SECTORS, "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum")                            \
    X(LOADED_BYTES, "smsp__sass_data_bytes_mem_global_op_ld.sum")                                  \
    X(STORED_BYTES, "smsp__sass_data_bytes_mem_global_op_st.sum")                                  \
    X(LOCAL_LOADS, "l1tex__t_requests_pipe_lsu_mem_local_op_ld.sum")                               \
    X(LOCAL_STORES, "l1tex__t_requests_pipe_lsu_mem_local_op_st.sum")                              \
    X(LOCAL_LOADED_SECTORS, "l1tex__t_sectors_pipe_lsu_mem_local_op_ld.sum")                       \
    X(LOCAL_MISSED_SECTORS, "l1tex__t_sectors_pipe_lsu_mem_local_op_ld_lookup_miss.sum")           \
    X(LOCAL_STORED_SECTORS, "l1tex__t_sectors_pipe_lsu_mem_local_op_st.sum")                       \
    X(SHARED_WAVEFRONTS, "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum")                         \
    X(LOAD_CONFLICTS, "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_ld.sum")                  \
    X(STORE_CONFLICTS, "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_st.sum")                 \
    X(AWAITING_GLOBAL, "smsp__warps_issue_stalled_long_scoreboard.sum")                            \
    X(AWAITING_SHARED, "smsp__warps_issue_stalled_short_scoreboard.sum")                           \
    X(AWAITING_BARRIER, "smsp__warps_issue_stalled_barrier.sum")                                   \
    X(QUEUED_FOR_SHARED, "smsp__warps_issue_stalled_mio_throttle.sum")                             \
    X(QUEUED_FOR_GLOBAL, "smsp__warps_issue_stalled_lg_throttle.sum")                              \
    X(QUEUED_FOR_ARITHMETIC, "smsp__warps_issue_stalled_math_pipe_throttle.sum")                   \
    X(QUEUED_FOR_ISSUE, "smsp__warps_issue_stalled_not_selected.sum")                              \
    X(AWAITING_STORES, "smsp__warps_issue_stalled_drain.sum")                                      \
    X(FP32_OPERATIONS, "smsp__sass_thread_inst_executed_ops_fadd_fmul_ffma_pred_on.sum")           \
    X(FP32_FUSED, "smsp__sass_thread_inst_executed_op_ffma_pred_on.sum")                           \
    X(FP32_PEAK, "sm__sass_thread_inst_executed_op_ffma_pred_on.sum.peak_sustained_elapsed")       \
    X(FP64_OPERATIONS, "smsp__sass_thread_inst_executed_ops_dadd_dmul_dfma_pred_on.sum")           \
    X(FP64_FUSED, "smsp__sass_thread_inst_executed_op_dfma_pred_on.sum")                           \
    X(FP64_PEAK, "sm__sass_thread_inst_executed_op_dfma_pred_on.sum.peak_sustained_elapsed")       \
    X(FP16_OPERATIONS, "smsp__sass_thread_inst_executed_ops_hadd_hmul_hfma_pred_on.sum")           \
    X(FP16_FUSED, "smsp__sass_thread_inst_executed_op_hfma_pred_on.sum")                           \
    X(FP16_PEAK, "sm__sass_thread_inst_executed_op_hfma_pred_on.sum.peak_sustained_elapsed")       \
    X(INTEGER_OPERATIONS, "smsp__sass_thread_inst_executed_op_integer_pred_on.sum")                \
    X(INTEGER_PEAK, "sm__sass_thread_inst_executed_op_integer_pred_on.sum.peak_sustained_elapsed") \
    IL_TENSOR_COUNTERS(X)

/* Every chip has only some of these, since each generation groups the types of tensor operations in
 * its own way. Some are totals of others, which roofline.c allows for. */
#define IL_TENSOR_OPS(types) "sm__ops_path_tensor_src_" types ".sum"
#define IL_TENSOR_COUNTERS(X)                                                                      \
    X(TENSOR_BUSY_V2, "sm__pipe_tensor_cycles_active_v2" IL_BUSY)                                  \
    X(TENSOR_FP64, IL_TENSOR_OPS("fp64"))                                                          \
    X(TENSOR_TF32_TO_FP32, IL_TENSOR_OPS("tf32_dst_fp32"))                                         \
    X(TENSOR_BF16_TO_FP32, IL_TENSOR_OPS("bf16_dst_fp32"))                                         \
    X(TENSOR_FP16, IL_TENSOR_OPS("fp16"))                                                          \
    X(TENSOR_FP16_TO_FP16, IL_TENSOR_OPS("fp16_dst_fp16"))                                         \
    X(TENSOR_FP16_TO_FP32, IL_TENSOR_OPS("fp16_dst_fp32"))                                         \
    X(TENSOR_FP16_BF16_TF32_TO_FP32, IL_TENSOR_OPS("fp16_bf16_tf32_dst_fp32"))                     \
    X(TENSOR_FP8, IL_TENSOR_OPS("fp8"))                                                            \
    X(TENSOR_FP8_TO_FP16, IL_TENSOR_OPS("fp8_dst_fp16"))                                           \
    X(TENSOR_FP8_TO_FP32, IL_TENSOR_OPS("fp8_dst_fp32"))                                           \
    X(TENSOR_FP4_FP6_TO_FP16, IL_TENSOR_OPS("fp4_fp6_dst_fp16"))                                   \
    X(TENSOR_FP4_FP6_TO_FP32, IL_TENSOR_OPS("fp4_fp6_dst_fp32"))                                   \
    X(TENSOR_FP4_FP6_FP8_TO_FP16, IL_TENSOR_OPS("fp4_fp6_fp8_dst_fp16"))                           \
    X(TENSOR_FP4_FP6_FP8_TO_FP32, IL_TENSOR_OPS("fp4_fp6_fp8_dst_fp32"))                           \
    X(TENSOR_FP4_TO_FP32, IL_TENSOR_OPS("fp4_dst_fp32"))                                           \
    X(TENSOR_INT8, IL_TENSOR_OPS("int8"))                                                          \
    X(TENSOR_INT4, IL_TENSOR_OPS("int4"))                                                          \
    X(TENSOR_INT1, IL_TENSOR_OPS("int1"))

typedef enum il_counter {
#define IL_ENUMERATE(id, name) IL_COUNTER_##id,
    IL_COUNTERS(IL_ENUMERATE)
#undef IL_ENUMERATE
        IL_COUNTER_IDS
} il_counter;

/* Most chips have the counters that come before IL_TENSOR_COUNTERS. */
enum { IL_COMMON_COUNTERS = IL_COUNTER_TENSOR_BUSY_V2 };

static inline const char *il_counter_name(il_counter counter) {
#define IL_NAME(id, name) name,
    // NOLINTNEXTLINE(bugprone-suspicious-missing-comma): names are joined from parts
    static const char *const names[] = {IL_COUNTERS(IL_NAME)};
#undef IL_NAME
    return names[counter];
}

enum { IL_MAX_LAUNCH_BUFFERS = 16 };

/* Uncoalesced accesses waste sectors of global memory, and bank conflicts waste wavefronts. */
typedef enum il_waste_kind { IL_WASTE_SECTORS, IL_WASTE_WAVEFRONTS, IL_WASTE_KINDS } il_waste_kind;

enum { IL_WASTE_TEXT_BYTES = 192 };

/* This lists the lines with the most waste, worst first, as in "app.cu:12, app.cu:15". */
typedef struct il_waste_text {
    char text[IL_WASTE_TEXT_BYTES];
} il_waste_text;

/* The second run finds these facts about one launch. */
typedef struct il_launch_metrics {
    double counters[IL_COUNTER_IDS]; /* A counter that the GPU lacks is NaN. */
    uint64_t
        /* These are the allocations that the arguments point into, padded with zeros. */
        buffers[IL_MAX_LAUNCH_BUFFERS];
    uint64_t buffer_bytes;
    char launcher[64]; /* This is the file name of the program or library that made the launch. */
    uint64_t has_host_memory; /* An argument points to host memory, so no counters were read. */
    il_waste_text
        wasteful_lines[IL_WASTE_KINDS]; /* They are empty unless a third run found them. */
} il_launch_metrics;

/* Adds an allocation if there is room. Returns false if it was already listed. */
static inline bool il_add_buffer(il_launch_metrics *metrics, uint64_t address) {
    for (uint64_t *slot = metrics->buffers; slot < metrics->buffers + IL_MAX_LAUNCH_BUFFERS;
         slot++) {
        if (*slot == address)
            return false;
        if (*slot == 0) {
            *slot = address;
            break;
        }
    }
    return true;
}

#endif
