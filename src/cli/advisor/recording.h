/* Running a command with the recorder in it. */
#ifndef IL_CLI_ADVISOR_RECORDING_H
#define IL_CLI_ADVISOR_RECORDING_H

#include <limits.h>
#include <sys/types.h>

#include "cli/advisor/window.h"

typedef struct il_recording {
    char *const *command; /* ends with NULL */
    const char *pattern;  /* of the file to save it in, or NULL */
    bool output_to_stderr;
    bool reads_counters;     /* in a second run */
    const il_window *window; /* for whose kernels it does; NULL for all */

    off_t input_offset; /* of standard input at the start; -1 if it is no file */
    char path[PATH_MAX];
    int wait_status;
    int exit_status; /* the command's, as a shell would give it */
} il_recording;

/* Fails if the command could not be started, or the file not written. If it only could not be
 * recorded, it runs all the same, and the trace says why. */
il_status il_record(il_recording *recording, il_trace *trace);

/* Returns the command's exit status, or dies of the signal that it died of. */
int il_end_like(const il_recording *recording);

#endif
