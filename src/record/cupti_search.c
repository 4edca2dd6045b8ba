/* Lists the copies of CUPTI that a process could be recorded with, the best first. A program that
 * brings CUDA 12 often runs on a driver that CUPTI 13 does not support, and a process that has
 * loaded one copy should not get a second. */
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/text.h"
#include "record/record.h"

enum { OLDER_CUDA = 12, FIRST_DRIVER_OF_CUDA_13 = 580 };

/* This is what the loaded modules show. */
typedef struct survey {
    il_path_list loaded;
    il_path_list directories;
    bool has_older_runtime;
    bool has_older_driver;
} survey;

static void add(il_path_list *list, const char *start, size_t start_length, const char *end) {
    char *path;
    if (asprintf(&path, "%.*s%s", (int)start_length, start, end) < 0)
        return;
    bool is_new = true;
    for (size_t i = 0; i < list->count; i++)
        is_new &= strcmp(list->items[i], path) != 0;
    if (is_new && IL_MAKE_ROOM(*list))
        list->items[list->count++] = path;
    else
        free(path);
}

static void add_toolkit(il_path_list *directories, const char *root, size_t length) {
    static const char *const inner[] = {"/lib64", "/lib", "/extras/CUPTI/lib64"};
    for (size_t i = 0; i < IL_COUNT_OF(inner); i++)
        add(directories, root, length, inner[i]);
}

/* The module may lie in a bundle of libraries, in a toolkit, or in a conda environment. */
static void add_neighbours(il_path_list *directories, const char *module) {
    char path[PATH_MAX];
    if (!realpath(module, path))
        return;
    const size_t length = (size_t)(il_base_name(path) - path) - 1;
    const char *parent_end = memrchr(path, '/', length);
    add(directories, path, length, "");
    add_toolkit(directories, path, parent_end ? (size_t)(parent_end - path) : 0);
}

/* pip installs the CUPTI of CUDA 12 and that of CUDA 13 under different names. */
static void add_python_packages(il_path_list *directories, const char *module) {
    static const char marker[] = "-packages/";
    const char *found = strstr(module, marker);
    if (!found)
        return;
    const size_t length = (size_t)(found - module) + strlen(marker);
    add(directories, module, length, "nvidia/cuda_cupti/lib");
    add(directories, module, length, "nvidia/cu13/lib");
}

/* The driver's file is named after its version, as in libcuda.so.570.86.15. Asking the driver would
 * mean calling it from inside its own start. */
static bool is_older_driver(const char *module) {
    static const char start[] = "libcuda.so.";
    char path[PATH_MAX];
    if (!il_starts_with(il_base_name(module), start) || !realpath(module, path) ||
        !il_starts_with(il_base_name(path), start))
        return false;
    const long version = strtol(il_base_name(path) + strlen(start), NULL, 10);
    return version >= 100 && version < FIRST_DRIVER_OF_CUDA_13;
}

static int survey_module(struct dl_phdr_info *module, size_t info_bytes, void *argument) {
    (void)info_bytes;
    survey *s = argument;
    const char *path = module->dlpi_name;
    const char *name = il_base_name(path);
    /* A wheel may add a hash to a library's name, as in libcupti-ae79a72e.so.12. */
    if (il_starts_with(name, "libcupti.") || il_starts_with(name, "libcupti-"))
        add(&s->loaded, path, strlen(path), "");
    if (il_starts_with(name, "libcudart")) {
        s->has_older_runtime |= strstr(name, ".so.12") != NULL;
        add_neighbours(&s->directories, path);
    }
    s->has_older_driver |= is_older_driver(path);
    add_python_packages(&s->directories, path);
    return 0;
}

static survey survey_process(void) {
    survey s = {0};
    dl_iterate_phdr(survey_module, &s);
    add_neighbours(&s.directories, "/proc/self/exe");
#ifdef IL_CUPTI_DIRECTORY
    add(&s.directories, "", 0, IL_CUPTI_DIRECTORY);
#endif
    const char *const toolkits[] = {getenv("CUDA_HOME"), getenv("CUDA_PATH"), "/usr/local/cuda"};
    for (size_t i = 0; i < IL_COUNT_OF(toolkits); i++) {
        if (toolkits[i] && *toolkits[i] == '/')
            add_toolkit(&s.directories, toolkits[i], strlen(toolkits[i]));
    }
    return s;
}

/* The bare name comes first. It finds a loaded copy, or one in the loader's path. */
static void add_version(il_path_list *copies, const survey *s, int cuda) {
    char name[32];
    snprintf(name, sizeof name, "/libcupti.so.%d", cuda);
    add(copies, "", 0, name + 1);
    for (size_t i = 0; i < s->directories.count; i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s%s", s->directories.items[i], name);
        if (access(path, R_OK) == 0)
            add(copies, "", 0, path);
    }
}

il_path_list il_cupti_copies(bool prefers_programs_own) {
    il_path_list copies = {0};
    const char *chosen = getenv("INTERLACE_CUPTI");
    if (chosen && *chosen) {
        add(&copies, "", 0, chosen);
        return copies;
    }
    survey s = survey_process();
    for (size_t i = 0; prefers_programs_own && i < s.loaded.count; i++)
        add(&copies, "", 0, s.loaded.items[i]);
    if (s.has_older_driver || (prefers_programs_own && s.has_older_runtime))
        add_version(&copies, &s, OLDER_CUDA);
    add_version(&copies, &s, CUDA_VERSION / 1000);
    add_version(&copies, &s, OLDER_CUDA);
    il_path_list_free(&s.loaded);
    il_path_list_free(&s.directories);
    return copies;
}

void il_path_list_free(il_path_list *list) {
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free((void *)list->items);
}
