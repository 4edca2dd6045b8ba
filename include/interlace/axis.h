/* Scans along one axis of an array, and first-order linear recurrences.
 *
 *     const size_t lengths[] = {rows, columns};
 *     il_scan_axis(scanner, out, in, IL_SHAPE(.axes = 2, .lengths = lengths, .axis = 0), IL_F32,
 *                  NULL);
 *
 * On a GPU, a call whose memory is all the device's queues its work on the stream and returns, and
 * may be captured in a graph. Every other call returns with the results in place. None of these
 * takes a `carry` or a `total`. */
#ifndef INTERLACE_AXIS_H
#define INTERLACE_AXIS_H

#include <interlace/scan.h>

/* It is read during the call. Strides count elements, as in DLPack, and may be negative; NULL
 * stands for C order without gaps. An array's pointer is that of the element at index 0. */
typedef struct il_shape {
    size_t size;
    size_t axes;
    const size_t *lengths;
    ptrdiff_t axis;              /* the one to scan along; -1 is the last */
    const ptrdiff_t *in_strides; /* 0 repeats an element */
    const ptrdiff_t *out_strides;
    const ptrdiff_t *factor_strides; /* of a recurrence; 0 repeats a factor */
} il_shape;

#define IL_SHAPE(...) IL_OPTIONS(il_shape, __VA_ARGS__)

/* Gives each line along the axis the bits that il_scan would give it.
 *
 * `out` may be `in` if their strides and the sizes of their elements are the same. Otherwise their
 * ranges of addresses must be apart, and each axis of `out` must step over those of smaller stride.
 */
IL_API il_status il_scan_axis(il_scanner *scanner, void *out, const void *in, const il_shape *shape,
                              il_type type, const il_scan_options *options);

/* Sets out[i] to factors[i] * out[i - 1] + in[i], for IL_F32 or IL_F64. `initial` stands for
 * out[-1], and is 0 by default. `exclusive`, `reverse` and `length` are as for il_scan. */
IL_API il_status il_linear_recurrence(il_scanner *scanner, void *out, const void *in,
                                      const void *factors, size_t count, il_type type,
                                      const il_scan_options *options);

/* The same for each line along the axis. */
IL_API il_status il_linear_recurrence_axis(il_scanner *scanner, void *out, const void *in,
                                           const void *factors, const il_shape *shape, il_type type,
                                           const il_scan_options *options);

#endif
