/* Scans on a GPU. Call these with the device entered. */
#ifndef IL_SCAN_CUDA_SCAN_H
#define IL_SCAN_CUDA_SCAN_H

#include "device/device.h"
#include "scan/cuda/faults.h"
#include "scan/request.h"

/* A scanner's scratch, each time that it grew. Graphs may hold on to any of them. Each is at least
 * twice the last, and the largest launch needs under 2^30 words. */
enum { IL_MOST_SCRATCHES = 32 };

typedef struct il_launcher {
    il_device *device;
    double timeout_seconds;
    volatile il_faults *faults;
    size_t scratch_count;
    struct il_scratch *scratches[IL_MOST_SCRATCHES];
    size_t words;      /* of the latest */
    size_t held_bytes; /* of them all */
    uint8_t launches;
    bool needs_clearing; /* the latest is new */
} il_launcher;

/* Loads the kernel and reserves the scratch that the request needs. */
il_status il_launcher_prepare(il_launcher *launcher, const il_request *request);

/* Queues the request, all of whose memory kernels must be able to address. */
il_status il_launcher_scan(il_launcher *launcher, const il_request *request, void *stream);

/* Returns what a kernel has reported: a ruin always, and a refusal once. */
il_status il_launcher_check(il_launcher *launcher);

/* Refuses a stream that is being captured, for a call that has to wait for it. */
il_status il_launcher_refuse_capture(const il_launcher *launcher, void *stream);

#endif
