#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include <interlace/base.h>

#include "cli/commands.h"
#include "core/numbers.h"
#include "core/text.h"

static const il_command *const commands[] = {
#ifdef WITH_ADVISOR
    &il_advise_command, &il_record_command, &il_compare_command,
#endif
    &il_info_command, &il_scan_command};

static void print_overview(FILE *file) {
    fputs("Interlace keeps the GPU, the bus and the CPU busy at the same time.\n\n", file);
    for (size_t i = 0; i < IL_COUNT_OF(commands); i++)
        il_print_usage(file, commands[i]);
    fputs("       interlace COMMAND --help\n       interlace --version\n", file);
}

static bool asks_for_help(const char *argument) {
    return strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;
}

static int run_command(const il_command *command, int count, char **arguments) {
    for (int i = 0; i < count && strcmp(arguments[i], "--") != 0; i++) {
        if (asks_for_help(arguments[i])) {
            il_print_usage(stdout, command);
            printf("\n%s", command->help);
            return 0;
        }
    }
    return command->run(count, arguments);
}

static int dispatch(const char *word, int count, char **arguments) {
    if (asks_for_help(word) || strcmp(word, "help") == 0) {
        print_overview(stdout);
        return 0;
    }
    if (strcmp(word, "--version") == 0) {
        printf("interlace %s\n", il_version());
        return 0;
    }
    for (size_t i = 0; i < IL_COUNT_OF(commands); i++) {
        if (strcmp(word, commands[i]->name) == 0)
            return run_command(commands[i], count, arguments);
    }
    if (strcmp(word, "advise") == 0 || strcmp(word, "record") == 0 ||
        strcmp(word, "compare") == 0) {
        fprintf(stderr,
                "interlace: this build has no \"%s\"; install the headers of zlib, SQLite, YAJL "
                "and libdw, and build again\n",
                word);
        return IL_EXIT_FAILURE;
    }
    fprintf(stderr, "interlace: unknown command \"%s\"; see interlace --help\n", word);
    return IL_EXIT_USAGE;
}

int main(int argc, char **argv) {
    if (argc < 2) {
        print_overview(stderr);
        return IL_EXIT_USAGE;
    }
    const int status = dispatch(argv[1], argc - 2, argv + 2);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    fprintf(stderr, "interlace: cannot write the output: %s\n", il_errno_text(errno).text);
    return IL_EXIT_FAILURE;
}
