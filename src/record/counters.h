/* In the second run of --counters, the recorder logs no timeline and reads the hardware counters of
 * a few launches. In the third run it finds the lines on which one of them wastes accesses. */
#ifndef IL_RECORD_COUNTERS_H
#define IL_RECORD_COUNTERS_H

#include "record/record.h"
#include "trace/counter_requests.h"

#include <cupti_pcsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_range_profiler.h>
#include <cupti_sass_metrics.h>
#include <cupti_target.h>

/* ---- counters.c ---- */

void il_record_counters_start(const char *requests_path);

/* ---- cupti.c ---- */

#define IL_PROFILING_FUNCTIONS(X)                                                                  \
    X(DeviceGetChipName)                                                                           \
    X(GetCubinCrc)                                                                                 \
    X(GetDeviceId)                                                                                 \
    X(GetSassToSourceCorrelation)                                                                  \
    X(ProfilerGetCounterAvailability)                                                              \
    X(ProfilerHostConfigAddMetrics)                                                                \
    X(ProfilerHostEvaluateToGpuValues)                                                             \
    X(ProfilerHostGetConfigImage)                                                                  \
    X(ProfilerHostGetConfigImageSize)                                                              \
    X(ProfilerHostGetMetricProperties)                                                             \
    X(ProfilerHostInitialize)                                                                      \
    X(ProfilerInitialize)                                                                          \
    X(RangeProfilerCounterDataImageInitialize)                                                     \
    X(RangeProfilerDecodeData)                                                                     \
    X(RangeProfilerDisable)                                                                        \
    X(RangeProfilerEnable)                                                                         \
    X(RangeProfilerGetCounterDataSize)                                                             \
    X(RangeProfilerSetConfig)                                                                      \
    X(RangeProfilerStart)                                                                          \
    X(RangeProfilerStop)                                                                           \
    X(SassMetricsDisable)                                                                          \
    X(SassMetricsEnable)                                                                           \
    X(SassMetricsFlushData)                                                                        \
    X(SassMetricsGetDataProperties)                                                                \
    X(SassMetricsGetProperties)                                                                    \
    X(SassMetricsSetConfig)

typedef struct il_profiling_functions {
    IL_PROFILING_FUNCTIONS(IL_DECLARE_CUPTI)
} il_profiling_functions;

#define IL_RECORD_DRIVER_FUNCTIONS(X)                                                              \
    X(CtxSynchronize) X(FuncGetParamInfo) X(KernelGetParamInfo) X(PointerGetAttributes)

// NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator
#define IL_RECORD_DECLARE_DRIVER(name) __typeof__(cu##name) *name;

typedef struct il_record_driver_functions {
    IL_RECORD_DRIVER_FUNCTIONS(IL_RECORD_DECLARE_DRIVER)
} il_record_driver_functions;

extern il_profiling_functions il_profiling;
extern il_record_driver_functions il_record_driver;

/* Loads il_profiling, il_record_driver and il_cupti. Returns NULL, or the reason for a failure. */
const char *il_profiling_load(void);

/* ---- launch.c ---- */

typedef struct il_recorded_launch {
    il_launch_key key;
    CUfunction function;
    void *const *arguments;
    void *const *extra;
} il_recorded_launch;

/* The call must be one of the driver API's kernel launches. */
il_recorded_launch il_recorded_launch_of(const CUpti_CallbackData *call);

/* Records the device allocations that the arguments point into. Also records whether any points to
 * host memory, through which the kernel may communicate with the CPU. */
void il_find_buffers(const il_recorded_launch *launch, il_launch_metrics *metrics);

void il_find_launcher(il_launch_metrics *metrics);

/* ---- profiler.c: not thread-safe ---- */

typedef struct il_profiler_failure {
    CUptiResult result; /* It is CUPTI_SUCCESS if nothing failed. */
    const char *function;
} il_profiler_failure;

il_profiler_failure il_profiler_begin(CUcontext context);
il_profiler_failure il_profiler_end(double counters[IL_COUNTER_IDS]);

/* Starts CUPTI's profiler if need be. Returns the name of the context's chip, or NULL. */
const char *il_profiler_chip_of(CUcontext context, uint32_t *device);

/* Returns whether a call succeeded, and keeps the first failure until that is taken. */
bool il_profiler_check(CUptiResult result, const char *function);
il_profiler_failure il_profiler_take_failure(void);

#define IL_PROFILER_CALL(function, parameters)                                                     \
    il_profiler_check(il_profiling.function(parameters), "cupti" #function)
#define IL_CUPTI_PARAMETERS(type, name, ...)                                                       \
    CUpti_##type##_Params name = {.structSize = CUpti_##type##_Params_STRUCT_SIZE, __VA_ARGS__}

/* ---- lines.c: not thread-safe ---- */

il_profiler_failure il_lines_begin(CUcontext context);
il_profiler_failure il_lines_end(il_waste_text wasteful_lines[IL_WASTE_KINDS]);

/* ---- cubins.c ---- */

bool il_has_line_table(const CUpti_ModuleResourceData *module);
void il_keep_cubin(const CUpti_ModuleResourceData *module);

/* Writes a site such as "app.cu:12". Returns false if no kept cubin gives the line. */
bool il_find_instruction(const CUpti_SassMetrics_Data *instruction, char *site, size_t capacity);

#endif
