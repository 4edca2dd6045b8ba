#include "cli/npy/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/numbers.h"
#include "core/text.h"

static const int fatal_signals[] = {SIGINT,  SIGTERM, SIGHUP,  SIGQUIT, SIGPIPE,
                                    SIGXCPU, SIGUSR1, SIGUSR2, SIGALRM};

static const char *_Atomic draft_path;

static void remove_draft_and_die(int number) {
    const char *path = draft_path;
    if (path)
        unlink(path);
    signal(number, SIG_DFL);
    raise(number);
}

/* This thread takes no signal until the handler knows the draft's name. Ignored signals stay so. */
static il_status open_guarded(il_output *output, const char *path) {
    sigset_t fatal;
    sigset_t previous;
    sigemptyset(&fatal);
    for (size_t i = 0; i < IL_COUNT_OF(fatal_signals); i++) {
        struct sigaction current;
        sigaction(fatal_signals[i], NULL, &current);
        if (current.sa_handler != SIG_IGN)
            sigaction(fatal_signals[i], &(struct sigaction){.sa_handler = remove_draft_and_die},
                      NULL);
        sigaddset(&fatal, fatal_signals[i]);
    }
    signal(SIGXFSZ, SIG_IGN); /* a limit on file sizes is then an error like a full disk */

    /* Opening a named pipe can wait for ever, and makes no draft. */
    if (il_output_is_direct(path))
        sigemptyset(&fatal);
    pthread_sigmask(SIG_BLOCK, &fatal, &previous);
    const il_status status = il_output_open(output, path);
    draft_path = status == IL_OK ? output->draft_path : NULL;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return status;
}

static il_status write_bytes(il_npy_writer *writer, const void *bytes, size_t count) {
    return fwrite(bytes, 1, count, writer->output.file) == count
               ? IL_OK
               : il_output_failure(&writer->output, errno);
}

static il_status start_file(il_npy_writer *writer, const il_npy_header *header) {
    const int file = fileno(writer->output.file);
    char text[IL_NPY_MOST_WRITTEN_HEADER_BYTES];
    writer->header_bytes = il_npy_format_header(text, header);
    const size_t bytes = writer->header_bytes + header->count * writer->element_bytes;
    writer->file_bytes = bytes;
    if (writer->output.draft_path[0] && fallocate(file, 0, 0, (off_t)bytes) != 0 &&
        (errno == ENOSPC || errno == EDQUOT || errno == EFBIG)) {
        const il_status status = il_output_failure(&writer->output, errno);
        return IL_FAIL(status, "%s; it needs %s", il_last_error(), il_bytes_text(bytes).text);
    }
    return write_bytes(writer, text, writer->header_bytes);
}

il_status il_npy_begin(il_npy_writer *writer, const char *path, const il_npy_header *header,
                       bool replaces_input) {
    writer->replaces_input = replaces_input;
    writer->element_bytes = il_type_bytes(header->type);
    writer->next = 0;
    writer->mapping = NULL;
    IL_TRY(open_guarded(&writer->output, path));
    const il_status status = start_file(writer, header);
    return status == IL_OK ? IL_OK : il_npy_end(writer, status);
}

il_status il_npy_write(il_npy_writer *writer, const void *elements, size_t first, size_t count) {
    const size_t offset = writer->header_bytes + first * writer->element_bytes;
    if (first != writer->next && fseeko(writer->output.file, (off_t)offset, SEEK_SET) != 0)
        return il_output_failure(&writer->output, errno);
    writer->next = first + count;
    return write_bytes(writer, elements, count * writer->element_bytes);
}

il_status il_npy_map(il_npy_writer *writer, void **elements) {
    FILE *file = writer->output.file;
    void *mapping = fflush(file) != 0 ? MAP_FAILED
                                      : mmap(NULL, writer->file_bytes, PROT_READ | PROT_WRITE,
                                             MAP_SHARED, fileno(file), 0);
    if (mapping == MAP_FAILED)
        return il_output_failure(&writer->output, errno);
    writer->mapping = mapping;
    *elements = writer->mapping + writer->header_bytes;
    return IL_OK;
}

il_status il_npy_end(il_npy_writer *writer, il_status status) {
    FILE *file = writer->output.file;
    if (writer->mapping)
        munmap(writer->mapping, writer->file_bytes);
    /* After a power cut there must be either the input or the output. */
    if (status == IL_OK && writer->replaces_input &&
        (fflush(file) != 0 || fsync(fileno(file)) != 0))
        status = il_output_failure(&writer->output, errno);
    if (status == IL_OK)
        status = il_output_commit(&writer->output);
    else
        il_output_discard(&writer->output);
    draft_path = NULL;
    return status;
}
