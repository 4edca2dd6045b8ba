/* The subcommands. Each gets the arguments after its name, and returns the exit status. */
#ifndef IL_CLI_COMMANDS_H
#define IL_CLI_COMMANDS_H

#include "core/status.h"

enum { IL_EXIT_FAILURE = 1, IL_EXIT_USAGE = 2 };

typedef struct il_command {
    const char *name;
    const char *arguments;
    const char *help;
    int (*run)(int count, char **arguments);
} il_command;

extern const il_command il_info_command;
extern const il_command il_scan_command;

/* Says what is wrong and how the command is used, and returns IL_EXIT_USAGE. */
int il_refuse_usage(const il_command *command, const char *format, ...) IL_PRINTF(2, 3);

int il_refuse_argument(const il_command *command, const char *unknown);

#endif
