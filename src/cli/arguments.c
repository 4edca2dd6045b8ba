/* Parses a subcommand's arguments with getopt_long, and reports errors in them. */
#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "core/text.h"

/* With a leading "-" in its short options, getopt_long returns OPERAND for each operand and keeps
 * the order of argv. The ":" makes it silent, and makes it tell a missing value from a bad flag. */
static const char SHORT_OPTIONS_START[] = "-:h";
enum { OPERAND = 1, MISSING_VALUE = ':', UNKNOWN_FLAG = '?', HELP = 'h', FIRST_LONG_CODE = 256 };

typedef struct getopt_tables {
    char short_options[sizeof SHORT_OPTIONS_START + (size_t)2 * IL_CLI_MAX_FLAGS];
    struct option long_options[IL_CLI_MAX_FLAGS + 2];
} getopt_tables;

static void fill_tables(const il_command *command, getopt_tables *tables) {
    *tables = (getopt_tables){.long_options = {{"help", no_argument, NULL, HELP}}};
    IL_APPEND(tables->short_options, "%s", SHORT_OPTIONS_START);
    struct option *next = tables->long_options + 1;
    for (size_t i = 0; i < il_cli_flag_count(command); i++) {
        const il_cli_flag *flag = &command->flags[i];
        const int need = flag->is_value_optional ? optional_argument : required_argument;
        if (flag->name[1] == '-')
            *next++ = (struct option){flag->name + 2, flag->value_name ? need : no_argument, NULL,
                                      FIRST_LONG_CODE + (int)i};
        else
            IL_APPEND(tables->short_options, "%c%s", flag->name[1], flag->value_name ? ":" : "");
    }
}

/* Returns the flag that `word` names in full, or NULL. getopt_long also accepts abbreviations, but
 * a script that used one would break when a later release adds a flag with the same beginning. */
static const il_cli_flag *find_flag(const il_command *command, const char *word) {
    for (size_t i = 0; i < il_cli_flag_count(command); i++) {
        const il_cli_flag *flag = &command->flags[i];
        const size_t length = strlen(flag->name);
        if (strncmp(word, flag->name, length) == 0 &&
            (!word[length] || (word[length] == '=' && flag->value_name)))
            return flag;
    }
    return NULL;
}

static int unknown_argument(const il_command *command, const char *word) {
    return il_cli_usage_error(command, "unknown argument \"%s\"", word);
}

/* Stores the flag in `word`, for which getopt_long has just returned `code`. */
static int store_flag(const il_command *command, int code, const char *word,
                      il_cli_arguments *arguments) {
    if (code == HELP && (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0)) {
        arguments->wants_help = true;
        return 0;
    }
    const il_cli_flag *flag = code == UNKNOWN_FLAG ? NULL : find_flag(command, word);
    if (!flag)
        return unknown_argument(command, word);
    const char *equals = strchr(word, '=');
    const char *value = "";
    if (equals) /* getopt_long would leave the "=" of -o=FILE in the value. */
        value = equals + 1;
    else if (code == MISSING_VALUE || (il_cli_needs_value(flag) && strcmp(optarg, "--") == 0))
        return il_cli_value_error(command, flag, NULL);
    else if (il_cli_needs_value(flag))
        value = optarg;
    if (flag->is_list && arguments->values[flag - command->flags])
        return il_cli_usage_error(command, "%s is given twice; write one list, with commas",
                                  flag->name);
    arguments->values[flag - command->flags] = value;
    return 0;
}

int il_cli_parse(const il_command *command, int argc, char **argv, il_cli_arguments *arguments) {
    const il_cli_operand_kind kind = command->operand_kind;
    getopt_tables tables;
    fill_tables(command, &tables);
    *arguments = (il_cli_arguments){.files = argv + 1};
    while (optind < argc && !arguments->wants_help) {
        char **word = argv + optind;
        const int code = getopt_long(argc, argv, tables.short_options, tables.long_options, NULL);
        if (code == -1) { /* The word is "--". */
            if (kind == IL_CLI_PROGRAM || kind == IL_CLI_FILES_OR_PROGRAM)
                arguments->program = word + 1;
            while (!arguments->program && *++word)
                arguments->files[arguments->file_count++] = *word;
            break;
        }
        if (code == OPERAND && kind == IL_CLI_PROGRAM) {
            arguments->program = word;
            break;
        }
        if (code == OPERAND)
            arguments->files[arguments->file_count++] = *word;
        else if (store_flag(command, code, *word, arguments) != 0)
            return IL_EXIT_USAGE;
    }
    if (kind == IL_CLI_NO_OPERANDS && arguments->file_count > 0 && !arguments->wants_help)
        return unknown_argument(command, arguments->files[0]);
    return 0;
}

int il_cli_usage_error(const il_command *command, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "interlace %s: ", command->name);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    il_cli_print_usage(stderr, command);
    return IL_EXIT_USAGE;
}

int il_cli_value_error(const il_command *command, const il_cli_flag *flag, const char *value) {
    char valid[256];
    il_cli_describe_values(flag, valid, sizeof valid);
    return value ? il_cli_usage_error(command, "%s takes %s, not \"%s\"", flag->name, valid, value)
                 : il_cli_usage_error(command, "%s needs %s", flag->name, valid);
}

int il_cli_report_failure(const il_command *command) {
    fprintf(stderr, "interlace %s: %s\n", command->name, il_last_error());
    return IL_EXIT_FAILURE;
}
