/* The linker puts this function in place of the CPU's kernels for recurrences. On the test's own
 * device it plans a GPU's tiles, and runs the emulated kernels of block.h. */
#include "device/device.h"
#include "scan/recurrence/cuda/params.h"
#include "scan/recurrence/host/solve.h"
#include "support/support.h"

typedef void emulated_kernel(const il_recurrence_params *params, size_t blocks);

#define ALL_RECURRENCES(X)                                                                         \
    IL_F32_RECURRENCES(X) IL_F64_RECURRENCES(X) IL_C64_RECURRENCES(X) IL_C128_RECURRENCES(X)
#define DECLARE(name, ...) emulated_kernel emulate_##name;
#define ROW(name, factor, value, threads) {emulate_##name, IL_##factor, IL_##value, threads},
#define DECLARE_TUNED(name, type) DECLARE(tuned_##name, type)
#define TUNED_ROW(name, type) [IL_##type] = emulate_tuned_##name,

ALL_RECURRENCES(DECLARE)
IL_TUNED_RECURRENCES(DECLARE_TUNED)

static emulated_kernel *const tuned_kernels[IL_TYPE_COUNT] = {IL_TUNED_RECURRENCES(TUNED_ROW)};

static const struct row {
    emulated_kernel *kernel;
    il_type factor_type;
    il_type type;
    unsigned threads;
} rows[] = {ALL_RECURRENCES(ROW)};

/* Turing has the least shared memory of all GPUs, and Hopper the most. */
static const size_t SHARED_BYTES[] = {64 * KIB, 227 * KIB};

static void emulate(const il_scan_problem *problem) {
    static random_source source;
    const struct row *row = rows;
    while (row->type != problem->request.type ||
           row->factor_type != problem->recurrence.factor_type)
        row++;
    il_recurrence_params params = {.length = problem->length};
    il_walk_init(&params.walk, problem);
    /* With no SMs every problem has enough lines for blocks that loop. */
    const size_t sms = draw(&source, 2) * 132;
    const size_t shared_bytes = SHARED_BYTES[draw(&source, 2)];
    const il_tile_choice choice =
        il_choose_tiles(problem, &params.walk, row->threads, sms, shared_bytes);
    const size_t blocks = il_plan_tiles(&params.plan, problem, &params.walk, choice);
    assert_true(params.plan.shared_bytes <= shared_bytes);
    (choice.is_tuned ? tuned_kernels[row->type] : row->kernel)(&params, blocks);
}

// NOLINTBEGIN(bugprone-reserved-identifier,misc-use-internal-linkage): the linker gives these names
void __real_il_solve_recurrence(const il_scan_team *team);
void __wrap_il_solve_recurrence(const il_scan_team *team);

void __wrap_il_solve_recurrence(const il_scan_team *team) {
    if (team->pool == device->pool)
        emulate(team->problem);
    else
        __real_il_solve_recurrence(team);
}
// NOLINTEND(bugprone-reserved-identifier,misc-use-internal-linkage)
