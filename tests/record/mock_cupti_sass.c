/* Mocks CUPTI's SASS metrics. MOCK_COUNTERS may be "unpatchable". An instruction's offset is 16
 * times its line, and a metric's id is its place in `metric_names`. */
#include <string.h>

#include <cupti.h>

#include <cupti_pcsampling.h>
#include <cupti_sass_metrics.h>

#include "mock_cupti.h"

enum { METRICS = 4, INSTRUCTION_BYTES = 16 };

static const char *const metric_names[METRICS] = {
    "smsp__sass_sectors_mem_global", "smsp__sass_sectors_mem_global_ideal",
    "smsp__sass_l1tex_pipe_lsu_wavefronts_mem_shared",
    "smsp__sass_l1tex_pipe_lsu_wavefronts_mem_shared_ideal"};

/* Line 7 is the busiest but wastes nothing, line 12 is worst only in sum, and line 30 is minor. */
static const struct {
    uint32_t line;
    uint64_t values[METRICS];
} instructions[] = {{5, {320, 40, 0, 0}},  {7, {900, 900, 900, 900}}, {9, {0, 0, 310, 10}},
                    {12, {0, 0, 210, 10}}, {12, {0, 0, 210, 10}},     {30, {0, 0, 20, 10}}};

static bool is_configured;
static bool is_enabled;
static size_t patched_launches;

void patch_launch(void) {
    if (is_enabled)
        patched_launches++;
}

static CUptiResult change(bool *state, bool to, bool is_allowed) {
    if (*state == to || !is_allowed)
        return CUPTI_ERROR_INVALID_OPERATION;
    *state = to;
    return CUPTI_SUCCESS;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

CUptiResult cuptiSassMetricsGetProperties(CUpti_SassMetrics_GetProperties_Params *parameters) {
    for (size_t id = 0; id < METRICS; id++) {
        parameters->metric.metricId = id;
        if (strcmp(parameters->pMetricName, metric_names[id]) == 0)
            return CUPTI_SUCCESS;
    }
    return CUPTI_ERROR_INVALID_METRIC_NAME;
}

CUptiResult cuptiSassMetricsSetConfig(CUpti_SassMetricsSetConfig_Params *parameters) {
    return change(&is_configured, true, parameters->numOfMetricConfig == METRICS);
}

CUptiResult cuptiSassMetricsEnable(CUpti_SassMetricsEnable_Params *parameters) {
    patched_launches = 0;
    return (void)parameters,
           change(&is_enabled, true, is_configured && !is_mocked_as("unpatchable"));
}

CUptiResult cuptiSassMetricsDisable(CUpti_SassMetricsDisable_Params *parameters) {
    return (void)parameters, change(&is_enabled, false, true);
}

CUptiResult
cuptiSassMetricsGetDataProperties(CUpti_SassMetricsGetDataProperties_Params *parameters) {
    parameters->numOfPatchedInstructionRecords = sizeof instructions / sizeof *instructions;
    parameters->numOfInstances = METRICS;
    return is_enabled && patched_launches == 1 ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_OPERATION;
}

CUptiResult cuptiSassMetricsFlushData(CUpti_SassMetricsFlushData_Params *parameters) {
    for (size_t i = 0; i < parameters->numOfPatchedInstructionRecords; i++) {
        CUpti_SassMetrics_Data *data = &parameters->pMetricsData[i];
        data->cubinCrc = sizeof IMAGE_WITH_LINES;
        data->functionName = "work";
        data->pcOffset = INSTRUCTION_BYTES * instructions[i].line;
        for (size_t id = 0; id < METRICS; id++)
            data->pInstanceValues[id] =
                (CUpti_SassMetrics_InstanceValue){id, instructions[i].values[id]};
    }
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCubinCrc(CUpti_GetCubinCrcParams *parameters) {
    parameters->cubinCrc = parameters->cubinSize;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetSassToSourceCorrelation(CUpti_GetSassToSourceCorrelationParams *parameters) {
    if (strcmp(parameters->cubin, IMAGE_WITH_LINES) != 0)
        return CUPTI_ERROR_UNKNOWN;
    parameters->lineNumber = (uint32_t)(parameters->pcOffset / INSTRUCTION_BYTES);
    parameters->fileName = strdup("src/work.cu");
    parameters->dirName = strdup("/project");
    return CUPTI_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
