/* Scans and reductions that start again at the head of each segment.
 *
 *     il_reduce_segments(scanner, row_sums, values, count,
 *                        IL_SEGMENTS(.offsets = row_starts, .count = rows, .type = IL_I32), IL_F64,
 *                        NULL);
 *
 * On a GPU, a call whose memory is all the device's queues its work on the stream and returns, and
 * may be captured in a graph. Every other call returns with the results in place. Neither takes a
 * `carry` or a `total`. */
#ifndef INTERLACE_SEGMENTS_H
#define INTERLACE_SEGMENTS_H

#include <interlace/scan.h>

/* Give one of the three arrays. The results' bits do not depend on which. */
typedef struct il_segments {
    size_t size;
    const void *flags; /* one for each element; not 0 at a head. The first is a head anyway. */
    const void *keys;  /* one for each element; a segment is a run of keys with the same bits */
    /* count + 1 of them, from 0 to the number of elements; segments may be empty. If they are
     * wrong, nothing is written. A queued call has that error from il_scan_wait. */
    const void *offsets;
    /* Of segments. With flags or keys only a reduction needs it, as the room in its outputs. */
    size_t count;
    /* For a reduction by flags or keys, and optional. */
    size_t *found;    /* receives the number of segments, also if there was room for fewer */
    void *found_keys; /* receives the key of each */
    il_type type;     /* of the array; default: IL_BOOL for flags, and IL_I64 for offsets */
    int reserved;
} il_segments;

#define IL_SEGMENTS(...) IL_OPTIONS(il_segments, __VA_ARGS__)

/* As il_scan, within each segment. `initial` applies to each. A reverse scan has the same segments,
 * and starts at the end of each. `out` may be `in`, but must not overlap the segments' array. */
IL_API il_status il_scan_segments(il_scanner *scanner, void *out, const void *in, size_t count,
                                  const il_segments *segments, il_type type,
                                  const il_scan_options *options);

/* Sets totals[s] to the last inclusive result that il_scan_segments would find in segment s. An
 * empty segment gets the initial value, or else the result for no elements. */
IL_API il_status il_reduce_segments(il_scanner *scanner, void *totals, const void *in, size_t count,
                                    const il_segments *segments, il_type type,
                                    const il_scan_options *options);

#endif
