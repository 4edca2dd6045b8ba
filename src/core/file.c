#include "core/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/text.h"

bool il_read_text(char *text, size_t capacity, const char *path_format, ...) {
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, path_format);
    vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);

    const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return false;
    ssize_t length = read(file, text, capacity - 1);
    close(file);
    if (length < 0)
        return false;
    while (length > 0 && text[length - 1] == '\n')
        length--;
    text[length] = '\0';
    return true;
}

bool il_is_same_file(const char *one, const char *other) {
    struct stat a;
    struct stat b;
    return stat(one, &a) == 0 && stat(other, &b) == 0 && S_ISREG(a.st_mode) &&
           a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static il_status cannot_write(const char *path, int error) {
    return IL_FAIL(IL_ERR_SYSTEM, "cannot write %s: %s", path, il_errno_text(error).text);
}

/* With its slash; 0 for a bare name. */
static int directory_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

/* Finds the name that a chain of links ends in, whether or not that exists. False if one of them
 * stands for an open descriptor, as /dev/stdout leads to, or if there is no end. */
static bool follow_links(const char *path, char end[PATH_MAX]) {
    enum { MOST_LINKS = 40 };
    bool fits = snprintf(end, PATH_MAX, "%s", path) < PATH_MAX;
    for (int links = 0; fits && links < MOST_LINKS; links++) {
        char target[PATH_MAX];
        const ssize_t length = readlink(end, target, sizeof target);
        if (length < 0)
            return true;
        char *name = end + directory_length(end);
        struct statfs system;
        *name = '\0';
        if (statfs(*end ? end : ".", &system) == 0 && system.f_type == PROC_SUPER_MAGIC)
            return false;
        name = target[0] == '/' ? end : name;
        const int room = PATH_MAX - (int)(name - end);
        fits = snprintf(name, (size_t)room, "%.*s", (int)length, target) < room;
    }
    return false;
}

static bool can_be_replaced(const char *path, char end[PATH_MAX]) {
    struct stat existing;
    return *path && follow_links(path, end) &&
           (stat(end, &existing) == 0 ? S_ISREG(existing.st_mode) : errno == ENOENT);
}

bool il_output_is_direct(const char *path) {
    char end[PATH_MAX];
    return !can_be_replaced(path, end);
}

static il_status open_draft(il_output *output, const char *path) {
    struct stat existing;
    const bool exists = stat(output->path, &existing) == 0;
    if (exists && access(output->path, W_OK) != 0)
        return cannot_write(path, errno);

    static atomic_uint drafts;
    snprintf(output->draft_path, sizeof output->draft_path, "%.*sinterlace-%d-%u-%llx.part",
             directory_length(output->path), output->path, (int)getpid(),
             atomic_fetch_add(&drafts, 1), (unsigned long long)(il_now() * 1e6));
    output->file = fopen(output->draft_path, "w+xe");
    if (!output->file)
        return IL_FAIL(IL_ERR_SYSTEM, "cannot write %s: %s, when making a file in its directory",
                       path, il_errno_text(errno).text);
    if (exists) {
        /* Only root may give a file away, so failing to is no error. */
        (void)!fchown(fileno(output->file), existing.st_uid, existing.st_gid);
        fchmod(fileno(output->file), existing.st_mode & ACCESSPERMS);
    }
    return IL_OK;
}

il_status il_output_open(il_output *output, const char *path) {
    output->draft_path[0] = '\0';
    if (can_be_replaced(path, output->path))
        return open_draft(output, path);
    snprintf(output->path, sizeof output->path, "%s", path);
    output->file = fopen(path, "ae");
    return output->file ? IL_OK : cannot_write(path, errno);
}

il_status il_output_failure(const il_output *output, int error) {
    return cannot_write(output->path, error);
}

void il_output_discard(il_output *output) {
    fclose(output->file);
    if (output->draft_path[0])
        unlink(output->draft_path);
}

il_status il_output_commit(il_output *output) {
    const bool drafted = output->draft_path[0] != '\0';
    const bool written = !ferror(output->file);
    if (fclose(output->file) == 0 && written &&
        (!drafted || rename(output->draft_path, output->path) == 0))
        return IL_OK;
    const int error = errno;
    if (drafted)
        unlink(output->draft_path);
    return cannot_write(output->path, error);
}
