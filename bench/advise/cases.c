/* These cases run the advisor on the programs in twins/, as a user would. */
#include "cases.h"

#include <string.h>

#include "batch/reference.h"
#include "command.h"

static command twins(const char *program, const char *form) {
    return (command){{"interlace-twins", program, form}};
}

/* Returns the finding with this id and sets its rank, or returns NULL if there is none. */
static yajl_val finding_of(const run_result *recorded, const char *id, size_t *rank) {
    yajl_val finding;
    for (*rank = 0; (finding = finding_at(recorded, *rank)) && strcmp(id_of(finding), id) != 0;)
        ++*rank;
    return finding;
}

static size_t counted_kernels(const run_result *recorded) {
    yajl_val count = yajl_tree_get(
        recorded->advice, (const char *[]){"summary", "counted_kernels", NULL}, yajl_t_number);
    return count ? (size_t)YAJL_GET_INTEGER(count) : 0;
}

/* The fixed program is timed without the recorder, because that is how the user will run it. */
static void compare_twins(row *result, const char *id, bool with_counters) {
    const run_result recorded = run_recorded(twins(id, "first"), with_counters);
    const run_result twin = run_unrecorded(twins(id, "twin"));
    const run_result faulty = run_unrecorded(twins(id, "first"));
    const run_result twin_recorded = run_recorded(twins(id, "twin"), with_counters);
    size_t rank;
    const bool is_fixed = !finding_of(&twin_recorded, id, &rank) &&
                          (!with_counters || counted_kernels(&twin_recorded) > 0);
    yajl_val finding = finding_of(&recorded, id, &rank);
    add_figure(result, "interlace", twin.seconds);
    add_figure(result, "predicted", predicted_seconds(&recorded, finding));
    add_figure(result, "faulty", faulty.seconds);
    add_figure(result, "recorded", seconds_in(recorded.advice, "summary", "recorded_us"));
    add_figure(result, "replayed", seconds_in(recorded.advice, "summary", "replayed_us"));
    result->verified = finding && rank == 0 && is_fixed && twin.checksum == faulty.checksum &&
                       recorded.checksum == faulty.checksum;
    add_note(result, "the fault %s first; the twin %s",
             finding && rank == 0 ? "ranks" : "does not rank",
             is_fixed ? "has no such finding" : "has it too");
    yajl_tree_free(recorded.advice);
    yajl_tree_free(twin_recorded.advice);
}

static void run_timeline_twins(row *result, const void *id) {
    compare_twins(result, id, false);
}

static void run_kernel_twins(row *result, const void *id) {
    compare_twins(result, id, true);
}

/* These kernels are tuned, so the only valid advice is to run complementary ones together. */
static void run_sound_kernels(row *result, const void *unused) {
    (void)unused;
    const run_result recorded = run_recorded(twins("sound_kernels", "first"), true);
    yajl_val kernels =
        yajl_tree_get(recorded.advice, (const char *[]){"kernels", NULL}, yajl_t_array);
    size_t faulted = 0;
    for (size_t i = 0; kernels && i < kernels->u.array.len; i++) {
        yajl_val kernel = kernels->u.array.values[i];
        yajl_val remedy = yajl_tree_get(kernel, (const char *[]){"remedy", NULL}, yajl_t_string);
        yajl_val label = yajl_tree_get(kernel, (const char *[]){"label", NULL}, yajl_t_string);
        if (remedy)
            add_note(result, "%s has %s", YAJL_GET_STRING(label), YAJL_GET_STRING(remedy));
        faulted += remedy != NULL;
    }
    add_figure(result, "interlace", recorded.seconds);
    result->verified =
        recorded.checksum == KERNELS && counted_kernels(&recorded) == KERNELS && faulted == 0;
    add_note(result, "%zu kernels have counters, and %zu a fault", counted_kernels(&recorded),
             faulted);
    yajl_tree_free(recorded.advice);
}

static void run_overhead(row *result, const void *form) {
    const run_result plain = run_unrecorded(twins("steady_loop", form));
    const run_result recorded = run_recorded(twins("steady_loop", form), false);
    add_figure(result, "interlace", recorded.seconds);
    add_figure(result, "unprofiled", plain.seconds);
    /* The kernels fill most of the time, so none can be missing from the trace. */
    const double kernel_seconds = seconds_in(recorded.advice, "summary", "kernel_sum_us");
    result->verified = recorded.checksum == plain.checksum && kernel_seconds > 0.8 * plain.seconds;
    add_note(result, "1000 kernels of %.0f us", 1e3 * kernel_seconds);
    yajl_tree_free(recorded.advice);
}

/* Each turn is a new process that moves its data once, so the launcher's set-up counts. */
static void run_cold(row *result, const void *name) {
    enum { TURNS = 5 };
    if (!is_launcher_built()) {
        add_note(result, "this build has no libinterlace_run.so");
        return;
    }
    const command program = {{"interlace-unmodified", name}};
    double launched[TURNS];
    double predicted[TURNS];
    double plain[TURNS];
    result->verified = true;
    for (size_t turn = 0; turn < TURNS; turn++) {
        const run_result recorded = run_recorded(program, false);
        const run_result with = run_launched(program);
        const run_result without = run_unrecorded(program);
        predicted[turn] = predicted_seconds(&recorded, NULL) -
                          seconds_in(recorded.advice, "summary", "run_gain_us");
        launched[turn] = with.seconds;
        plain[turn] = without.seconds;
        result->verified &= without.checksum != 0 && with.checksum == without.checksum &&
                            recorded.checksum == without.checksum;
        yajl_tree_free(recorded.advice);
    }
    add_figure(result, "interlace", il_median(launched, TURNS));
    add_figure(result, "predicted", il_median(predicted, TURNS));
    add_figure(result, "plain", il_median(plain, TURNS));
    add_note(result, "medians of %d processes", TURNS);
}

#define COLD(mib) {"advise/cold/" #mib, run_cold, "move_" #mib "_mib"}
#define TWINS(id) {"advise/timeline/" id, run_timeline_twins, id}
#define KERNEL_TWINS(id) {"advise/kernel/" id, run_kernel_twins, id}

const bench_case advise_cases[] = {{"advise/overhead", run_overhead, "first"},
                                   {"advise/overhead_waited", run_overhead, "twin"},
                                   COLD(12),
                                   COLD(128),
                                   COLD(1024),
                                   TWINS("pageable"),
                                   TWINS("serial_copies"),
                                   TWINS("small_copies"),
                                   TWINS("default_stream"),
                                   TWINS("blocking_sync"),
                                   TWINS("alloc_in_loop"),
                                   TWINS("repeated_upload"),
                                   TWINS("launch_bound"),
                                   KERNEL_TWINS("uncoalesced"),
                                   KERNEL_TWINS("bank_conflicts"),
                                   KERNEL_TWINS("spills"),
                                   KERNEL_TWINS("no_reuse"),
                                   KERNEL_TWINS("occupancy"),
                                   KERNEL_TWINS("small_grid"),
                                   KERNEL_TWINS("divergence"),
                                   KERNEL_TWINS("complementary"),
                                   {"advise/sound_kernels", run_sound_kernels, NULL},
                                   {0}};
