/* Scans on a GPU. Call these with the device entered. */
#ifndef IL_SCAN_CUDA_SCAN_H
#define IL_SCAN_CUDA_SCAN_H

#include "device/device.h"
#include "scan/request.h"

/* A scanner's scratch, each time that it grew. Graphs may hold on to any of them. */
enum { IL_MOST_SCRATCHES = 48 };

typedef struct il_launcher {
    il_device *device;
    double timeout_seconds;
    int *fault; /* in mapped host memory: how a kernel reports, and 0 until one does */
    size_t scratch_count;
    struct il_scratch *scratches[IL_MOST_SCRATCHES];
    size_t words;      /* of the latest */
    size_t held_bytes; /* of them all */
    uint8_t launches;
    bool needs_clearing; /* the latest is new, or a collision has upset it */
} il_launcher;

/* Queues the request, all of whose memory kernels must be able to address. */
il_status il_launcher_scan(il_launcher *launcher, const il_request *request, void *stream);

/* Returns what a kernel has reported since the last call. */
il_status il_launcher_check(il_launcher *launcher);

/* Refuses a stream that is being captured, for a call that has to wait for it. */
il_status il_launcher_refuse_capture(const il_launcher *launcher, void *stream);

#endif
