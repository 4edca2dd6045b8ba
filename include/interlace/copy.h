/* Copies that are several times faster than cudaMemcpy for pageable memory: one at a time, or a
 * list of them between memory, files and the device. */
#ifndef INTERLACE_COPY_H
#define INTERLACE_COPY_H

#include <interlace/device.h>

typedef struct il_copy_options {
    size_t size;
    void *stream;           /* the copy waits for the work already queued on this stream */
    size_t pinned_budget;   /* most bytes of pinned memory to stage through; default 48 MiB */
    double timeout_seconds; /* longest time without progress */
} il_copy_options;

#define IL_COPY_OPTIONS(...) IL_OPTIONS(il_copy_options, __VA_ARGS__)

/* Copies between any two kinds of memory, and blocks until the data has arrived. Several CPU
 * threads stage pageable memory through a pinned ring buffer, which the device keeps for the next
 * call. Small copies and a program's first few go to CUDA's driver instead, where that is faster.
 * Ranges that partly overlap give IL_ERR_ARGUMENT. IL_ERR_TIMEOUT means that the copy made no
 * progress for timeout_seconds; if it had begun, memory that is not pageable stays in use until the
 * device is closed. For the driver's copies that deadline covers only the wait for options.stream.
 * The function is thread-safe. */
IL_API il_status il_copy(il_device *device, void *to, const void *from, size_t bytes,
                         const il_copy_options *options);

/* ---- Lists of copies ---- */

/* A piece is one copy in a list. It has `to` or `to_file`, and `from` or `from_file`, but not two
 * files. Memory may be of any kind. A file is given by a pointer to the descriptor of a regular
 * file, which is open without O_APPEND and O_DIRECT. Its position is neither used nor changed. */
typedef struct il_copy_piece {
    size_t size;
    void *to;
    const void *from;
    size_t bytes;
    const int *to_file;
    const int *from_file;
    size_t file_offset; /* where the piece begins in its file, in bytes */
    size_t row_bytes;   /* with from_file, reads `bytes` as rows of this size; default no gaps */
    size_t file_pitch;  /* bytes from the start of one such row to the next */
} il_copy_piece;

/* Makes a piece, as a value that can be stored in an array. */
#define IL_COPY_PIECE(...) (*IL_OPTIONS(il_copy_piece, __VA_ARGS__))

/* Is called before the first byte is copied, about every 50 ms from then on, and once all data has
 * arrived. A nonzero result ends the copies with IL_ERR_CANCELLED, as in a pipeline. */
typedef int (*il_copy_progress_function)(size_t copied_bytes, size_t total_bytes, void *user);

typedef struct il_copy_many_options {
    size_t size;
    void *stream;           /* the copies wait for the work already queued on this stream */
    size_t pinned_budget;   /* most bytes of pinned memory to stage through; default 48 MiB */
    double timeout_seconds; /* longest time without progress */
    il_copy_progress_function progress;
    void *user;     /* is passed to `progress` */
    int sync_files; /* written data is on the disk when the copies end, as after fdatasync */
    int reserved;
} il_copy_many_options;

#define IL_COPY_MANY_OPTIONS(...) IL_OPTIONS(il_copy_many_options, __VA_ARGS__)

/* Makes all the copies as one transfer, in no particular order, and blocks until the data has
 * arrived. Small pieces share slots of the pinned ring buffer. Files are read fastest if their
 * pieces are listed by rising offset.
 *
 * IL_ERR_ARGUMENT comes before anything is copied. Among its causes are a piece that reads past the
 * end of its file, and a destination that overlaps another piece's destination or any source.
 * Overlap is judged by addresses and file offsets, so no destination may be a second mapping of a
 * source. IL_ERR_SYSTEM means that a read or a write failed, or that a file shrank. The
 * destinations are then partly written. IL_ERR_TIMEOUT is as in il_copy, but no deadline can end a
 * read or a write that the operating system is holding up.
 *
 * The function is thread-safe. */
IL_API il_status il_copy_many(il_device *device, const il_copy_piece *pieces, size_t count,
                              const il_copy_many_options *options);

/* This is a list of copies that runs in the background. */
typedef struct il_copies il_copies;

/* Checks the pieces like il_copy_many, and leaves the copies to a thread of their own, which also
 * calls `progress`. The list and the options are copied. The memory and the descriptors must stay
 * valid until the copies have ended. The caller destroys the handle with il_copies_destroy. */
IL_API il_status il_copy_many_start(il_device *device, const il_copy_piece *pieces, size_t count,
                                    const il_copy_many_options *options, il_copies **copies);

/* Polls without blocking. Once it sets *done, it returns what il_copy_many would have. */
IL_API il_status il_copies_test(il_copies *copies, int *done);

/* Blocks until the copies have ended, and returns what il_copy_many would have. */
IL_API il_status il_copies_wait(il_copies *copies);

/* Asks the copies to stop, and returns at once. They end with IL_ERR_CANCELLED, unless all data had
 * arrived. Any thread and a signal handler may call this. NULL is ignored. */
IL_API void il_copies_cancel(il_copies *copies);

/* Cancels the copies, waits for them to end, and frees the handle. NULL is ignored. It does not
 * report how they ended; il_copies_wait does. */
IL_API il_status il_copies_destroy(il_copies *copies);

#endif
