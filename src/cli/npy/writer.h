/* Writes a flat .npy file in pieces. It appears whole or not at all, also if a signal ends the
 * program. One may be open at a time. */
#ifndef IL_CLI_NPY_WRITER_H
#define IL_CLI_NPY_WRITER_H

#include <interlace/scan.h>

#include "core/file.h"

typedef struct il_npy_writer {
    il_output output;
    size_t element_bytes;
    size_t next; /* the element at which the file's position is */
    bool replaces_input;
} il_npy_writer;

/* Claims the space at once, where the file system can. */
il_status il_npy_begin(il_npy_writer *writer, const char *path, il_type type, size_t count,
                       bool replaces_input);

/* A direct output takes its pieces only in order. */
il_status il_npy_write(il_npy_writer *writer, const void *elements, size_t first, size_t count);

/* Keeps the file if `status` is IL_OK, and otherwise removes it and returns that. */
il_status il_npy_end(il_npy_writer *writer, il_status status);

#endif
