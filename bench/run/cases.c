/* These cases run unmodified programs with and without `interlace run`. Each turn is a process. */
#include "cases.h"

#include "advise/command.h"

enum { MOST_TURNS = 51 };
enum { LAUNCHED, PLAIN, BY_HAND, VARIANTS };

typedef struct run_case {
    command program;
    command by_hand; /* This is the program as a user would fix it, if there is one. */
    size_t turns;
    bool times_whole_process;
} run_case;

static void compare_launched(row *result, const void *parameters) {
    static const char *const names[VARIANTS] = {"interlace", "plain", "by_hand"};
    const run_case *c = parameters;
    if (!is_launcher_built()) {
        add_note(result, "this build has no libinterlace_run.so");
        return;
    }
    const size_t variants = c->by_hand.words[0] ? VARIANTS : BY_HAND;
    double seconds[VARIANTS][MOST_TURNS] = {0};
    unsigned long long expected = 0;
    result->verified = true;
    /* Each turn starts with another variant, since a process is affected by the one before it. */
    for (size_t i = 0; i < c->turns * variants; i++) {
        const size_t turn = i / variants;
        const size_t variant = (i + turn) % variants;
        const run_result run = variant == LAUNCHED
                                   ? run_launched(c->program)
                                   : run_unrecorded(variant == PLAIN ? c->program : c->by_hand);
        seconds[variant][turn] = c->times_whole_process ? run.process_seconds : run.seconds;
        expected = i == 0 ? run.checksum : expected;
        result->verified &= run.checksum == expected && expected != 0;
    }
    for (size_t variant = 0; variant < variants; variant++)
        add_figure(result, names[variant], il_median(seconds[variant], c->turns));
    add_note(result, "medians of %zu processes", c->turns);
}

#define PROGRAM(folder, name, ...)                                                                 \
    {                                                                                              \
        "run/" folder name, compare_launched, &(const run_case) {                                  \
            .program = {{"interlace-unmodified", name}}, __VA_ARGS__                               \
        }                                                                                          \
    }

#define TWINS(name)                                                                                \
    {"run/twin/" name, compare_launched,                                                           \
     &(const run_case){.program = {{"interlace-twins", name, "first"}},                            \
                       .by_hand = {{"interlace-twins", name, "twin"}},                             \
                       .turns = 3}}

const bench_case run_cases[] = {
    PROGRAM("", "pinned_alloc", .turns = 3),
    PROGRAM("", "managed_faults", .turns = 3),
    TWINS("pageable"),
    TWINS("alloc_in_loop"),
    PROGRAM("harmless/", "launches", .turns = 11),
    PROGRAM("harmless/", "small_copies", .turns = 5),
    PROGRAM("harmless/", "pinned_copies", .turns = 3),
    PROGRAM("harmless/", "cold_12_mib", .turns = MOST_TURNS, .times_whole_process = true),
    PROGRAM("harmless/", "sparse_managed", .turns = 5),
    {0}};
