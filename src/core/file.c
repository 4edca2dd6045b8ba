#include "core/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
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

static il_status cannot_write(const char *path, int error) {
    return IL_FAIL(IL_ERR_SYSTEM, "cannot write %s: %s", path, il_errno_text(error).text);
}

il_status il_output_open(il_output *output, const char *path) {
    /* A link keeps pointing at its file. */
    if (!realpath(path, output->path) &&
        snprintf(output->path, sizeof output->path, "%s", path) >= (int)sizeof output->path)
        return cannot_write(path, ENAMETOOLONG);

    struct stat existing;
    const bool exists = stat(path, &existing) == 0;
    output->draft_path[0] = '\0';
    if (exists && !S_ISREG(existing.st_mode)) {
        output->file = fopen(path, "we");
        return output->file ? IL_OK : cannot_write(path, errno);
    }
    if (exists ? access(path, W_OK) != 0 : errno != ENOENT || !*path)
        return cannot_write(path, errno);

    static atomic_uint drafts;
    const char *slash = strrchr(output->path, '/');
    snprintf(output->draft_path, sizeof output->draft_path, "%.*sinterlace-%d-%u-%llx.part",
             slash ? (int)(slash + 1 - output->path) : 0, output->path, (int)getpid(),
             atomic_fetch_add(&drafts, 1), (unsigned long long)(il_now() * 1e6));
    output->file = fopen(output->draft_path, "wxe");
    if (!output->file)
        return cannot_write(path, errno);
    if (exists)
        fchmod(fileno(output->file), existing.st_mode & ACCESSPERMS);
    return IL_OK;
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
