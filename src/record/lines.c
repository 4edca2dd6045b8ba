/* Finds the source lines on which one launch wastes memory accesses. CUPTI's SASS metrics patch the
 * kernel, so that each instruction counts its accesses and the fewest that would have served.
 * That works only once in a process: CUPTI refuses a second configuration, and counts nothing after
 * it has been enabled again. */
#include <stdio.h>
#include <stdlib.h>

#include "core/numbers.h"
#include "core/text.h"
#include "record/counters.h"

enum { ACTUAL, IDEAL, FORMS };
enum { MOST_LINES = 1024, NAMED_LINES = 3 };

/* A line is named if it has this share of the kernel's waste. */
static const double LEAST_SHARE = 0.1;

static const char *const metric_names[IL_WASTE_KINDS][FORMS] = {
    [IL_WASTE_SECTORS] = {"smsp__sass_sectors_mem_global", "smsp__sass_sectors_mem_global_ideal"},
    [IL_WASTE_WAVEFRONTS] = {"smsp__sass_l1tex_pipe_lsu_wavefronts_mem_shared",
                             "smsp__sass_l1tex_pipe_lsu_wavefronts_mem_shared_ideal"}};

typedef struct line {
    char site[IL_WASTE_TEXT_BYTES / NAMED_LINES - 2];
    double waste[IL_WASTE_KINDS];
} line;

static CUpti_SassMetrics_Config metrics[IL_WASTE_KINDS][FORMS];
static CUcontext patched_context;
static line lines[MOST_LINES];
static size_t line_count;

static bool set_config(const char *chip, uint32_t device) {
    for (size_t kind = 0; kind < IL_WASTE_KINDS; kind++) {
        for (size_t form = 0; form < FORMS; form++) {
            IL_CUPTI_PARAMETERS(SassMetrics_GetProperties, query, .pChipName = chip,
                                .pMetricName = metric_names[kind][form]);
            if (!IL_PROFILER_CALL(SassMetricsGetProperties, &query))
                return false;
            metrics[kind][form] = (CUpti_SassMetrics_Config){
                query.metric.metricId, CUPTI_SASS_METRICS_OUTPUT_GRANULARITY_GPU};
        }
    }
    IL_CUPTI_PARAMETERS(SassMetricsSetConfig, config, .pConfigs = metrics[0],
                        .numOfMetricConfig = (size_t)IL_WASTE_KINDS * FORMS, .deviceIndex = device);
    return IL_PROFILER_CALL(SassMetricsSetConfig, &config);
}

il_profiler_failure il_lines_begin(CUcontext context) {
    /* Patching has no effect while earlier kernels are still running. */
    il_record_driver.CtxSynchronize();
    patched_context = context;
    IL_CUPTI_PARAMETERS(SassMetricsEnable, on, .ctx = context, .enableLazyPatching = true);
    uint32_t device = 0;
    const char *chip = il_profiler_chip_of(context, &device);
    if (chip && set_config(chip, device))
        IL_PROFILER_CALL(SassMetricsEnable, &on);
    return il_profiler_take_failure();
}

static void add_instruction(const CUpti_SassMetrics_Data *instruction, size_t value_count) {
    line own = {0};
    bool has_waste = false;
    for (size_t kind = 0; kind < IL_WASTE_KINDS; kind++) {
        for (size_t i = 0; i < value_count; i++) {
            const CUpti_SassMetrics_InstanceValue *counted = &instruction->pInstanceValues[i];
            if (counted->metricId == metrics[kind][ACTUAL].metricId)
                own.waste[kind] += (double)counted->value;
            else if (counted->metricId == metrics[kind][IDEAL].metricId)
                own.waste[kind] -= (double)counted->value;
        }
        has_waste |= own.waste[kind] != 0;
    }
    if (!has_waste || !il_find_instruction(instruction, own.site, sizeof own.site))
        return;
    line *same = lines;
    while (same < lines + line_count && strcmp(same->site, own.site) != 0)
        same++;
    if (same < lines + line_count) {
        for (size_t kind = 0; kind < IL_WASTE_KINDS; kind++)
            same->waste[kind] += own.waste[kind];
    } else if (line_count < MOST_LINES) {
        lines[line_count++] = own;
    }
}

static void read_instructions(void) {
    IL_CUPTI_PARAMETERS(SassMetricsGetDataProperties, size, .ctx = patched_context);
    if (!IL_PROFILER_CALL(SassMetricsGetDataProperties, &size))
        return;
    const size_t count = size.numOfPatchedInstructionRecords;
    CUpti_SassMetrics_Data *instructions = calloc(count + 1, sizeof *instructions);
    CUpti_SassMetrics_InstanceValue *values =
        calloc(count * size.numOfInstances + 1, sizeof *values);
    if (!instructions || !values) {
        il_profiler_check(CUPTI_ERROR_OUT_OF_MEMORY, "calloc");
    } else {
        for (size_t i = 0; i < count; i++)
            instructions[i].pInstanceValues = values + i * size.numOfInstances;
        IL_CUPTI_PARAMETERS(SassMetricsFlushData, flush, .ctx = patched_context,
                            .numOfPatchedInstructionRecords = count,
                            .numOfInstances = size.numOfInstances, .pMetricsData = instructions);
        const bool has_flushed = count > 0 && IL_PROFILER_CALL(SassMetricsFlushData, &flush);
        for (size_t i = 0; has_flushed && i < count; i++)
            add_instruction(&instructions[i], size.numOfInstances);
    }
    free(values);
    free(instructions);
}

static void name_worst_lines(il_waste_kind kind, il_waste_text *named) {
    double all = 0;
    for (size_t i = 0; i < line_count; i++)
        all += il_fmax(lines[i].waste[kind], 0);
    for (size_t rank = 0; rank < NAMED_LINES && all > 0; rank++) {
        line *worst = lines;
        for (line *other = lines; other < lines + line_count; other++)
            worst = other->waste[kind] > worst->waste[kind] ? other : worst;
        if (rank > 0 && worst->waste[kind] < LEAST_SHARE * all)
            return;
        IL_APPEND(named->text, "%s%s", rank > 0 ? ", " : "", worst->site);
        worst->waste[kind] = 0;
    }
}

il_profiler_failure il_lines_end(il_waste_text wasteful_lines[IL_WASTE_KINDS]) {
    il_record_driver.CtxSynchronize();
    read_instructions();
    for (il_waste_kind kind = 0; kind < IL_WASTE_KINDS; kind++)
        name_worst_lines(kind, &wasteful_lines[kind]);
    IL_CUPTI_PARAMETERS(SassMetricsDisable, off, .ctx = patched_context);
    il_profiling.SassMetricsDisable(&off);
    return il_profiler_take_failure();
}
