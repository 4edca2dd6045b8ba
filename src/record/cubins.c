/* Keeps the GPU code that was built with -lineinfo, to find the source line of an instruction. */
#include <stdio.h>
#include <stdlib.h>

#include "core/text.h"
#include "record/counters.h"

typedef struct cubin {
    struct cubin *next;
    uint32_t checksum;
    size_t bytes;
    char image[];
} cubin;

/* Modules may be loaded by several threads at once. The list only grows. */
static cubin *kept;

bool il_has_line_table(const CUpti_ModuleResourceData *module) {
    static const char section[] = ".debug_line";
    return module->pCubin && memmem(module->pCubin, module->cubinSize, section, sizeof section);
}

void il_keep_cubin(const CUpti_ModuleResourceData *module) {
    CUpti_GetCubinCrcParams query = {.size = CUpti_GetCubinCrcParamsSize,
                                     .cubinSize = module->cubinSize,
                                     .cubin = module->pCubin};
    if (il_profiling.GetCubinCrc(&query) != CUPTI_SUCCESS)
        return;
    cubin *copy = malloc(sizeof *copy + module->cubinSize);
    if (!copy)
        return;
    copy->checksum = (uint32_t)query.cubinCrc;
    copy->bytes = module->cubinSize;
    memcpy(copy->image, module->pCubin, copy->bytes);
    copy->next = __atomic_load_n(&kept, __ATOMIC_RELAXED);
    while (!__atomic_compare_exchange_n(&kept, &copy->next, copy, false, __ATOMIC_RELEASE,
                                        __ATOMIC_RELAXED)) {
    }
}

bool il_find_instruction(const CUpti_SassMetrics_Data *instruction, char *site, size_t capacity) {
    const cubin *code = __atomic_load_n(&kept, __ATOMIC_ACQUIRE);
    while (code && code->checksum != instruction->cubinCrc)
        code = code->next;
    if (!code)
        return false;
    CUpti_GetSassToSourceCorrelationParams query = {.size =
                                                        CUpti_GetSassToSourceCorrelationParamsSize,
                                                    .cubin = code->image,
                                                    .cubinSize = code->bytes,
                                                    .functionName = instruction->functionName,
                                                    .pcOffset = instruction->pcOffset};
    const bool found = il_profiling.GetSassToSourceCorrelation(&query) == CUPTI_SUCCESS &&
                       query.fileName && query.lineNumber > 0;
    if (found)
        snprintf(site, capacity, "%.48s:%u", il_base_name(query.fileName), query.lineNumber);
    free(query.fileName);
    free(query.dirName);
    return found;
}
