/* Runs the user's command. A `command` is an argv array that ends with NULL. */
#ifndef IL_CLI_CHILD_H
#define IL_CLI_CHILD_H

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

/* Runs the command as if the user had started it directly, with these descriptors as its standard
 * output and error, and waits for it. Returns 0, or the errno of a failure to start it.
 * `*interruption` is set to any of il_termination_signals that arrived meanwhile, even if the
 * command handled it. */
int il_run_child(char *const *command, int output, int errors, int *wait_status, int *interruption);

/* Returns the exit status that a shell would report for these results of il_run_child. */
int il_shell_status(int error, int wait_status);

/* If a signal killed the command, this raises the same signal in this process. */
void il_die_like_command(int wait_status);

/* Returns the signals that ask this process to stop, except those that it ignores, as under
 * nohup. */
sigset_t il_termination_signals(void);

typedef struct il_child_options {
    sigset_t mask;
    int descriptors[3]; /* These become its standard input, output and error. */
    bool has_own_group;
} il_child_options;

/* Starts the command without waiting for it. It is killed if this process dies first. Returns 0 or
 * an errno. */
int il_spawn_command(char *const *command, const il_child_options *options, pid_t *pid);

#endif
