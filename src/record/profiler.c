/* Runs CUPTI's range profiler around one launch. The profiler replays the kernel for each pass that
 * the counters need, and restores the GPU's memory in between. It is enabled only for that launch,
 * so that other launches run at full speed and other processes can use the counters. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "record/counters.h"

/* A configuration is valid for one chip model. */
typedef struct configuration {
    char chip[32];
    CUpti_Profiler_Host_Object *host;
    size_t count;
    const char *names[IL_COUNTER_IDS];
    il_counter counters[IL_COUNTER_IDS];
    uint8_t *image;
    size_t image_bytes;
} configuration;

static configuration configured;
static CUpti_RangeProfiler_Object *profiler;
static uint8_t *data;
static size_t data_bytes;
static il_profiler_failure failure;

bool il_profiler_check(CUptiResult result, const char *function) {
    if (result != CUPTI_SUCCESS && failure.result == CUPTI_SUCCESS)
        failure = (il_profiler_failure){result, function};
    return result == CUPTI_SUCCESS;
}

il_profiler_failure il_profiler_take_failure(void) {
    const il_profiler_failure first = failure;
    failure = (il_profiler_failure){0};
    return first;
}

static bool allocate(uint8_t **memory, size_t bytes) {
    free(*memory);
    *memory = calloc(bytes + 1, 1);
    return il_profiler_check(*memory ? CUPTI_SUCCESS : CUPTI_ERROR_OUT_OF_MEMORY, "calloc");
}

static bool make_host(CUcontext context, const char *chip) {
    static uint8_t *available;
    IL_CUPTI_PARAMETERS(Profiler_GetCounterAvailability, query, .ctx = context);
    if (!IL_PROFILER_CALL(ProfilerGetCounterAvailability, &query) ||
        !allocate(&available, query.counterAvailabilityImageSize))
        return false;
    query.pCounterAvailabilityImage = available;
    IL_CUPTI_PARAMETERS(Profiler_Host_Initialize, host,
                        .profilerType = CUPTI_PROFILER_TYPE_RANGE_PROFILER, .pChipName = chip,
                        .pCounterAvailabilityImage = available);
    if (!IL_PROFILER_CALL(ProfilerGetCounterAvailability, &query) ||
        !IL_PROFILER_CALL(ProfilerHostInitialize, &host))
        return false;
    configured.host = host.pHostObject;
    return true;
}

/* Only the counters that the chip has are added, because one unknown counter fails the whole call.
 * They are added together, because adding them singly takes more passes. */
static bool add_counters(configuration *c) {
    c->count = 0;
    for (il_counter counter = 0; counter < IL_COUNTER_IDS; counter++) {
        c->names[c->count] = il_counter_name(counter);
        c->counters[c->count] = counter;
        IL_CUPTI_PARAMETERS(Profiler_Host_GetMetricProperties, query, .pHostObject = c->host,
                            .pMetricName = c->names[c->count]);
        c->count += il_profiling.ProfilerHostGetMetricProperties(&query) == CUPTI_SUCCESS;
    }
    IL_CUPTI_PARAMETERS(Profiler_Host_ConfigAddMetrics, add, .pHostObject = c->host,
                        .ppMetricNames = c->names, .numMetrics = c->count);
    return IL_PROFILER_CALL(ProfilerHostConfigAddMetrics, &add);
}

static bool make_image(configuration *c) {
    IL_CUPTI_PARAMETERS(Profiler_Host_GetConfigImageSize, size, .pHostObject = c->host);
    if (!IL_PROFILER_CALL(ProfilerHostGetConfigImageSize, &size) ||
        !allocate(&c->image, size.configImageSize))
        return false;
    c->image_bytes = size.configImageSize;
    IL_CUPTI_PARAMETERS(Profiler_Host_GetConfigImage, image, .pHostObject = c->host,
                        .configImageSize = c->image_bytes, .pConfigImage = c->image);
    return IL_PROFILER_CALL(ProfilerHostGetConfigImage, &image);
}

const char *il_profiler_chip_of(CUcontext context, uint32_t *device) {
    static bool is_initialised;
    IL_CUPTI_PARAMETERS(Profiler_Initialize, start, .pPriv = NULL);
    is_initialised = is_initialised || IL_PROFILER_CALL(ProfilerInitialize, &start);
    if (!is_initialised ||
        !il_profiler_check(il_profiling.GetDeviceId(context, device), "cuptiGetDeviceId"))
        return NULL;
    IL_CUPTI_PARAMETERS(Device_GetChipName, chip, .deviceIndex = *device);
    return IL_PROFILER_CALL(DeviceGetChipName, &chip) ? chip.pChipName : NULL;
}

static bool configure(CUcontext context) {
    const char *chip = il_profiler_chip_of(context, &(uint32_t){0});
    if (!chip || strcmp(chip, configured.chip) == 0)
        return chip != NULL;
    snprintf(configured.chip, sizeof configured.chip, "%s", chip);
    return make_host(context, chip) && add_counters(&configured) && make_image(&configured);
}

static bool start(void) {
    IL_CUPTI_PARAMETERS(RangeProfiler_GetCounterDataSize, size, .pRangeProfilerObject = profiler,
                        .pMetricNames = configured.names, .numMetrics = configured.count,
                        .maxNumOfRanges = 1, .maxNumRangeTreeNodes = 1);
    if (!IL_PROFILER_CALL(RangeProfilerGetCounterDataSize, &size) ||
        !allocate(&data, size.counterDataSize))
        return false;
    data_bytes = size.counterDataSize;
    IL_CUPTI_PARAMETERS(RangeProfiler_CounterDataImage_Initialize, empty,
                        .pRangeProfilerObject = profiler, .counterDataSize = data_bytes,
                        .pCounterData = data);
    IL_CUPTI_PARAMETERS(RangeProfiler_SetConfig, setting, .pRangeProfilerObject = profiler,
                        .configSize = configured.image_bytes, .pConfig = configured.image,
                        .counterDataImageSize = data_bytes, .pCounterDataImage = data,
                        .range = CUPTI_AutoRange, .replayMode = CUPTI_KernelReplay,
                        .maxRangesPerPass = 1, .numNestingLevels = 1, .minNestingLevel = 1,
                        .targetNestingLevel = 1);
    IL_CUPTI_PARAMETERS(RangeProfiler_Start, go, .pRangeProfilerObject = profiler);
    return IL_PROFILER_CALL(RangeProfilerCounterDataImageInitialize, &empty) &&
           IL_PROFILER_CALL(RangeProfilerSetConfig, &setting) &&
           IL_PROFILER_CALL(RangeProfilerStart, &go);
}

static void disable(void) {
    IL_CUPTI_PARAMETERS(RangeProfiler_Disable, off, .pRangeProfilerObject = profiler);
    il_profiling.RangeProfilerDisable(&off);
}

il_profiler_failure il_profiler_begin(CUcontext context) {
    IL_CUPTI_PARAMETERS(RangeProfiler_Enable, on, .ctx = context);
    if (configure(context) && IL_PROFILER_CALL(RangeProfilerEnable, &on)) {
        profiler = on.pRangeProfilerObject;
        if (!start())
            disable();
    }
    return il_profiler_take_failure();
}

static void evaluate(double counters[IL_COUNTER_IDS]) {
    double values[IL_COUNTER_IDS];
    IL_CUPTI_PARAMETERS(Profiler_Host_EvaluateToGpuValues, results, .pHostObject = configured.host,
                        .pCounterDataImage = data, .counterDataImageSize = data_bytes,
                        .ppMetricNames = configured.names, .numMetrics = configured.count,
                        .pMetricValues = values);
    if (!IL_PROFILER_CALL(ProfilerHostEvaluateToGpuValues, &results))
        return;
    for (il_counter counter = 0; counter < IL_COUNTER_IDS; counter++)
        counters[counter] = NAN;
    for (size_t i = 0; i < configured.count; i++)
        counters[configured.counters[i]] = values[i];
}

il_profiler_failure il_profiler_end(double counters[IL_COUNTER_IDS]) {
    IL_CUPTI_PARAMETERS(RangeProfiler_Stop, stop, .pRangeProfilerObject = profiler);
    IL_CUPTI_PARAMETERS(RangeProfiler_DecodeData, decode, .pRangeProfilerObject = profiler);
    if (IL_PROFILER_CALL(RangeProfilerStop, &stop) &&
        IL_PROFILER_CALL(RangeProfilerDecodeData, &decode))
        evaluate(counters);
    disable();
    return il_profiler_take_failure();
}
