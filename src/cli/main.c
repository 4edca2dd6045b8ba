#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <interlace/base.h>

#include "cli/commands.h"
#include "core/numbers.h"
#include "core/text.h"

static const il_command *const commands[] = {&il_run_command,
#ifdef WITH_ADVISOR
                                             &il_advise_command,  &il_record_command,
                                             &il_compare_command,
#endif
                                             &il_info_command,    &il_scan_command};

static void print_overview(FILE *file) {
    fputs("Interlace keeps the GPU, the bus and the CPU busy at the same time.\n\n", file);
    for (size_t i = 0; i < IL_COUNT_OF(commands); i++)
        il_cli_print_usage(file, commands[i]);
    fputs("       interlace COMMAND --help\n       interlace --version\n", file);
}

static const il_command *find_command(const char *name) {
    for (size_t i = 0; i < IL_COUNT_OF(commands); i++) {
        if (strcmp(name, commands[i]->name) == 0)
            return commands[i];
    }
    return NULL;
}

static int run_command(const il_command *command, int argc, char **argv) {
    il_cli_arguments arguments;
    const int status = il_cli_parse(command, argc, argv, &arguments);
    if (status != 0)
        return status;
    if (!arguments.wants_help)
        return command->run(&arguments);
    il_cli_print_help(command);
    return 0;
}

/* The scripts in completions/ run `interlace __complete` for the first word of a command line, and
 * `interlace __complete COMMAND PREVIOUS WORD` for the others. */
static int complete(int argc, char **argv) {
    if (argc == 1) {
        for (size_t i = 0; i < IL_COUNT_OF(commands); i++)
            puts(commands[i]->name);
        puts("--help\n--version");
        return 0;
    }
    const il_command *command = argc == 4 ? find_command(argv[1]) : NULL;
    if (!command)
        return IL_EXIT_USAGE;
    il_cli_print_completions(command, argv[2], argv[3]);
    return 0;
}

/* argv starts at the word after the program's name. */
static int dispatch(int argc, char **argv) {
    const char *word = argv[0];
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0) {
        print_overview(stdout);
        return 0;
    }
    if (strcmp(word, "--version") == 0) {
        printf("interlace %s\n", il_version());
        return 0;
    }
    if (strcmp(word, "__complete") == 0)
        return complete(argc, argv);
    const il_command *command = find_command(word);
    if (command)
        return run_command(command, argc, argv);
    if (strcmp(word, "advise") == 0 || strcmp(word, "record") == 0 ||
        strcmp(word, "compare") == 0) {
        fprintf(stderr,
                "interlace: this build has no \"%s\"; install the headers of libarchive, SQLite, "
                "YAJL and libdw, and build again\n",
                word);
        return IL_EXIT_FAILURE;
    }
    fprintf(stderr, "interlace: unknown command \"%s\"; see interlace --help\n", word);
    return IL_EXIT_USAGE;
}

/* A file or pipe that took the number of a closed standard descriptor would be used in its place. A
 * placeholder can be neither read nor written, and is closed again for the user's command. */
static void reserve_standard_descriptors(void) {
    int descriptor;
    do
        descriptor = open("/", O_PATH | O_CLOEXEC);
    while (descriptor >= 0 && descriptor <= STDERR_FILENO);
    if (descriptor >= 0)
        close(descriptor);
}

int main(int argc, char **argv) {
    reserve_standard_descriptors();
    if (argc < 2) {
        print_overview(stderr);
        return IL_EXIT_USAGE;
    }
    const int status = dispatch(argc - 1, argv + 1);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    fprintf(stderr, "interlace: cannot write the output: %s\n", il_errno_text(errno).text);
    return IL_EXIT_FAILURE;
}
