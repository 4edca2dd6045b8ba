#include "cli/run/preload.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/paths.h"
#include "core/cache.h"
#include "core/file.h"
#include "core/text.h"
#include "device/backend.h"
#include "device/no_cuda/message.h"
#include "run/tally.h"

static const char LIBRARY[] = "libinterlace_run.so";

/* The dynamic loader splits LD_PRELOAD at these characters, and has no way to quote them. */
#define SEPARATORS " :"

/* ---- The library's path ---- */

/* A dollar sign could start a word that the loader replaces, such as $LIB. */
static bool can_be_preloaded(const char *path) {
    return *path == '/' && !strpbrk(path, SEPARATORS "$");
}

/* Whoever can change the link can run code in the user's programs, so its directory must be the
 * user's alone. */
static bool make_private_directory(const char *path) {
    struct stat info;
    mkdir(path, S_IRWXU);
    return lstat(path, &info) == 0 && S_ISDIR(info.st_mode) && info.st_uid == geteuid() &&
           (info.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

/* The link is never removed, because processes that outlive the command still name it. */
static bool link_under(const char *parent, const char *library, char link[PATH_MAX]) {
    *link = '\0';
    il_append(link, PATH_MAX, "%s/interlace-preload-%u-%016" PRIx64, parent, (unsigned)geteuid(),
              il_hash(IL_HASH_START, library, strlen(library)));
    if (!can_be_preloaded(link) || !make_private_directory(link))
        return false;
    il_append(link, PATH_MAX, "/%s", LIBRARY);
    return symlink(library, link) == 0 || il_is_same_file(link, library);
}

il_status il_preload_find_library(char path[PATH_MAX]) {
    char library[PATH_MAX];
    if (!il_find_library(LIBRARY, library))
        return IL_FAIL(IL_ERR_SYSTEM, "%s is missing; %s", LIBRARY,
                       il_cuda_backend() ? "install Interlace again" : IL_NO_CUDA_MESSAGE);
    memcpy(path, library, PATH_MAX);
    if (can_be_preloaded(path))
        return IL_OK;
    char cache[PATH_MAX];
    if (il_cache_directory(cache, sizeof cache)) {
        mkdir(cache, ACCESSPERMS);
        if (link_under(cache, library, path))
            return IL_OK;
    }
    if (link_under(il_temporary_directory(), library, path) || link_under("/tmp", library, path))
        return IL_OK;
    return IL_FAIL(IL_ERR_SYSTEM,
                   "LD_PRELOAD cannot hold the path %s, and no link to it could be made in the "
                   "cache or in TMPDIR",
                   library);
}

/* ---- The variables ---- */

enum { PRELOAD, SANITIZER, TALLIES, VARIABLES };
static const char *const names[VARIABLES] = {"LD_PRELOAD", "ASAN_OPTIONS", IL_RUN_TALLIES_VARIABLE};
_Static_assert(IL_COUNT_OF(((il_preload_saved *)0)->values) == VARIABLES, "each variable is saved");

/* Unsets the variable if `value` is NULL. */
static bool assign(const char *name, const char *value) {
    return (value ? setenv(name, value, 1) : unsetenv(name)) == 0;
}

/* The launcher comes last, next to the driver, so that the user's libraries see the calls that they
 * would have seen. Any other copy of it is left out, because two would each stage the same copy,
 * and because one of another build may write another kind of tally. */
static bool set_preload(const char *old, const char *library) {
    char *words = strdup(old ? old : "");
    const size_t capacity = (old ? strlen(old) : 0) + 1 + PATH_MAX;
    char *list = calloc(capacity, 1);
    for (char *rest = list ? words : NULL; rest;) {
        const char *word = strsep(&rest, SEPARATORS);
        if (*word && strcmp(il_base_name(word), LIBRARY) != 0)
            il_append(list, capacity, "%s%s", *list ? ":" : "", word);
    }
    if (list && library)
        il_append(list, capacity, "%s%s", *list ? ":" : "", library);
    const bool is_set = words && list && assign(names[PRELOAD], *list ? list : NULL);
    free(words);
    free(list);
    return is_set;
}

/* The shared runtime of AddressSanitizer ends a program in which another library precedes it. */
static bool set_sanitizer_options(const char *old) {
    char *options;
    if (asprintf(&options, "%s%sverify_asan_link_order=0", old ? old : "", old ? ":" : "") < 0)
        return false;
    const bool is_set = assign(names[SANITIZER], options);
    free(options);
    return is_set;
}

il_status il_preload_set(const char *library, const char *directory, il_preload_saved *saved) {
    *saved = (il_preload_saved){.is_complete = true};
    for (size_t i = 0; i < VARIABLES; i++) {
        const char *value = getenv(names[i]);
        saved->values[i] = value ? strdup(value) : NULL;
        saved->is_complete &= !value || saved->values[i];
    }
    const bool is_set =
        saved->is_complete && (!library || set_sanitizer_options(saved->values[SANITIZER])) &&
        assign(names[TALLIES], directory) && set_preload(saved->values[PRELOAD], library);
    return is_set ? IL_OK : IL_OUT_OF_MEMORY("the environment");
}

void il_preload_restore(il_preload_saved *saved) {
    for (size_t i = 0; i < VARIABLES; i++) {
        if (saved->is_complete)
            assign(names[i], saved->values[i]);
        free(saved->values[i]);
    }
}

void il_preload_exempt_self(void) {
    char all[128] = "";
    for (size_t remedy = 0; remedy < IL_RUN_REMEDIES; remedy++)
        IL_APPEND(all, "%s%s", remedy > 0 ? "," : "", il_run_remedy_ids[remedy]);
    assign(IL_RUN_SKIP_VARIABLE, all);
    assign(IL_RUN_QUIET_VARIABLE, "1");
    assign(IL_RUN_TALLIES_VARIABLE, NULL);
}
