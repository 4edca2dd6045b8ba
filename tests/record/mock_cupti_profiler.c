/* Mocks the range profiler and the driver's queries. MOCK_COUNTERS may be "denied", "busy",
 * "failing", or a substring of the counters that the chip lacks. A counter's value is the length of
 * its name, except that the time counter gives the duration and the cycle counter gives the
 * launch's number. With MOCK_WASTE set, the counters instead show bank conflicts. */
#include <stdlib.h>
#include <string.h>

#include <cupti.h>

#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>

#include "mock_cupti.h"

static bool is_started;
static size_t launches;
static size_t profiled;
static size_t profiled_number;
static uint64_t profiled_nanoseconds;

void profile_launch(uint64_t nanoseconds) {
    const size_t number = __atomic_fetch_add(&launches, 1, __ATOMIC_RELAXED);
    patch_launch();
    if (is_started) {
        profiled++;
        profiled_number = number;
        profiled_nanoseconds = nanoseconds;
    }
}

bool is_mocked_as(const char *text) {
    const char *chosen = getenv("MOCK_COUNTERS");
    return chosen && strstr(text, chosen);
}

/* These are the counters of a kernel that L1 limits, because nine passes in ten are conflicts. */
static uint64_t wasteful_value(const char *name) {
    if (strstr(name, "bank_conflicts"))
        return 450000;
    if (strstr(name, "lsu_wavefronts") || strstr(name, "sm__cycles_") ||
        strstr(name, "warps_active") || strstr(name, ".sum.peak"))
        return 1000000;
    return strstr(name, "l1tex__throughput") ? 95 : 1;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

#define SUCCEEDS(function, type)                                                                   \
    CUptiResult cupti##function(CUpti_##type##_Params *parameters) {                               \
        return (void)parameters, CUPTI_SUCCESS;                                                    \
    }

SUCCEEDS(ProfilerInitialize, Profiler_Initialize)
SUCCEEDS(ProfilerHostInitialize, Profiler_Host_Initialize)
SUCCEEDS(ProfilerHostGetConfigImageSize, Profiler_Host_GetConfigImageSize)
SUCCEEDS(ProfilerHostGetConfigImage, Profiler_Host_GetConfigImage)
SUCCEEDS(RangeProfilerDisable, RangeProfiler_Disable)
SUCCEEDS(RangeProfilerGetCounterDataSize, RangeProfiler_GetCounterDataSize)
SUCCEEDS(RangeProfilerCounterDataImageInitialize, RangeProfiler_CounterDataImage_Initialize)
SUCCEEDS(RangeProfilerSetConfig, RangeProfiler_SetConfig)

CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t *device) {
    *device = 0;
    return (void)context, CUPTI_SUCCESS;
}

CUptiResult cuptiDeviceGetChipName(CUpti_Device_GetChipName_Params *parameters) {
    parameters->pChipName = "mock";
    return CUPTI_SUCCESS;
}

CUptiResult
cuptiProfilerGetCounterAvailability(CUpti_Profiler_GetCounterAvailability_Params *parameters) {
    return (void)parameters,
           is_mocked_as("denied") ? CUPTI_ERROR_INSUFFICIENT_PRIVILEGES : CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerEnable(CUpti_RangeProfiler_Enable_Params *parameters) {
    return (void)parameters, is_mocked_as("busy") ? CUPTI_ERROR_HARDWARE_BUSY : CUPTI_SUCCESS;
}

CUptiResult
cuptiProfilerHostGetMetricProperties(CUpti_Profiler_Host_GetMetricProperties_Params *parameters) {
    return is_mocked_as(parameters->pMetricName) ? CUPTI_ERROR_INVALID_METRIC_NAME : CUPTI_SUCCESS;
}

CUptiResult
cuptiProfilerHostConfigAddMetrics(CUpti_Profiler_Host_ConfigAddMetrics_Params *parameters) {
    for (size_t i = 0; i < parameters->numMetrics; i++) {
        if (is_mocked_as(parameters->ppMetricNames[i]))
            return CUPTI_ERROR_INVALID_PARAMETER;
    }
    return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerStart(CUpti_RangeProfiler_Start_Params *parameters) {
    is_started = true;
    profiled = 0;
    return (void)parameters, CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerStop(CUpti_RangeProfiler_Stop_Params *parameters) {
    is_started = false;
    return (void)parameters, CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerDecodeData(CUpti_RangeProfiler_DecodeData_Params *parameters) {
    return (void)parameters,
           profiled == 1 && !is_mocked_as("failing") ? CUPTI_SUCCESS : CUPTI_ERROR_UNKNOWN;
}

CUptiResult
cuptiProfilerHostEvaluateToGpuValues(CUpti_Profiler_Host_EvaluateToGpuValues_Params *parameters) {
    for (size_t i = 0; i < parameters->numMetrics; i++) {
        const char *name = parameters->ppMetricNames[i];
        uint64_t value = strlen(name);
        if (strstr(name, "time_duration"))
            value = profiled_nanoseconds;
        else if (getenv("MOCK_WASTE"))
            value = wasteful_value(name);
        else if (strstr(name, "cycles_elapsed"))
            value = profiled_number;
        parameters->pMetricValues[i] = (double)value;
    }
    return CUPTI_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
    return CUDA_SUCCESS;
}

/* Every kernel takes one pointer. */
CUresult cuKernelGetParamInfo(CUkernel kernel, size_t index, size_t *offset, size_t *bytes) {
    *offset = 0;
    *bytes = sizeof(void *);
    return (void)kernel, index == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the driver's
CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t *offset, size_t *bytes) {
    return (void)function, (void)index, (void)offset, (void)bytes, CUDA_ERROR_INVALID_HANDLE;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the driver's
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *wanted, void **values,
                                CUdeviceptr pointer) {
    for (unsigned i = 0; i < count; i++) {
        if (wanted[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
            *(unsigned *)values[i] =
                pointer == HOST_POINTER ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
        else
            *(uint64_t *)values[i] = wanted[i] == CU_POINTER_ATTRIBUTE_RANGE_SIZE
                                         ? ALLOCATION_BYTES
                                         : pointer - pointer % ALLOCATION_BYTES;
    }
    return CUDA_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
