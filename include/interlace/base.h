/* Status codes, error messages, and the conventions that all of Interlace follows.
 *
 * The library never aborts, exits or prints. Every call leaves the thread's current CUDA device as
 * it found it. A stream is a `void *`: on a GPU it is a cudaStream_t. */
#ifndef INTERLACE_BASE_H
#define INTERLACE_BASE_H

#include <stddef.h>

#include <interlace/structs.h>

#define IL_VERSION_MAJOR 0
#define IL_VERSION_MINOR 2
#define IL_VERSION_PATCH 0

#ifdef __cplusplus
#define IL_API extern "C" __attribute__((visibility("default")))
#define IL_GROWS : int /* This lets an enum hold the values that later versions add. */
#else
#define IL_API __attribute__((visibility("default")))
#define IL_GROWS
#endif

typedef enum il_status IL_GROWS {
    IL_OK = 0,
    IL_ERR_ARGUMENT = 1,  /* refused before any work; the caller's data is untouched */
    IL_ERR_NO_DEVICE = 2, /* the device asked for is not there */
    IL_ERR_MEMORY = 3,    /* an allocation failed, or the work cannot fit its budget */
    IL_ERR_DEVICE = 4,    /* the driver or the device reported a failure */
    IL_ERR_CALLBACK = 5,  /* the caller's function returned nonzero */
    IL_ERR_CANCELLED = 6,
    IL_ERR_TIMEOUT = 7, /* a wait gave up; unlike after any other error, work may still be queued */
    IL_ERR_BUSY = 8,    /* the handle is in the middle of a run, or the device is reserved */
    IL_ERR_SYSTEM = 9,  /* the operating system refused a file or a thread */
    IL_ERR_MPI = 10,    /* an MPI call failed */
    IL_ERR_MISMATCH = 11 /* a check found that slicing changes a result */
} il_status;

/* A `timeout_seconds` of zero means this default. INFINITY turns a deadline off. */
#define IL_DEFAULT_TIMEOUT_SECONDS 600.0

/* Returns the message of this thread's latest failed call: what failed, with which values, and what
 * to do. It is never NULL. The library owns the text, which stays valid until this thread's next
 * call into the library. */
IL_API const char *il_last_error(void);

/* Returns the enumerator's name, such as "IL_ERR_MEMORY", as a static string. */
IL_API const char *il_status_name(il_status status);

/* Returns the version of the loaded library, "major.minor.patch", as a static string. */
IL_API const char *il_version(void);

#endif
