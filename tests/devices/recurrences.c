/* Both passes of recurrences. The device must give the CPU's bits, and where nothing is rounded,
 * those must be the values of a plain loop. scan_axes.c checks the order of operations. */
#include <math.h>

#include "support/recurrence_trial.h"
#include "support/scan_trial.h"

static il_device *host;
static il_scanner *host_scanner;

/* ---- A plain loop ---- */

static number plus(number a, number b) {
    return complex_number(a.real + b.real, a.imaginary + b.imaginary);
}

/* Real numbers are multiplied as such, since 0 times infinity would make their other part NaN. */
static number times(const recurrence_trial *t, number a, number b) {
    if (!is_complex_type(t->operands[IN].type))
        return complex_number(a.real * b.real, 0);
    a.imaginary *= t->is_backward && t->conjugates ? -1 : 1;
    return complex_number(a.real * b.real - a.imaginary * b.imaginary,
                          a.real * b.imaginary + a.imaginary * b.real);
}

typedef struct line {
    const recurrence_trial *trial;
    size_t index;
    size_t length;
} line;

/* Steps count in the direction of the forward pass. */
static size_t index_of(line l, size_t step) {
    return l.trial->options.reverse ? l.length - 1 - step : step;
}

static number value_at(line l, operand_role role, size_t index) {
    return read_number(element_at(l.trial, role, l.index, index), 0, l.trial->operands[role].type);
}

static number initial_of(line l) {
    if (l.trial->operands[INITIAL].contents)
        return value_at(l, INITIAL, 0);
    return l.trial->options.initial ? read_number(&l.trial->initial, 0, l.trial->operands[IN].type)
                                    : (number){0};
}

static bool starts_segment(line l, size_t step) {
    return step == 0 || step == l.length ||
           (l.trial->operands[FLAGS].contents &&
            *element_at(l.trial, FLAGS, l.index,
                        index_of(l, step) + (l.trial->options.reverse != 0)));
}

static bool is_same(double a, double b) {
    return a == b || (isnan(a) && isnan(b));
}

static void expect(line l, operand_role role, size_t index, number value) {
    const operand *o = &l.trial->operands[role];
    if (!o->contents)
        return;
    any_element rounded;
    write_number(&rounded, 0, o->type, value);
    const number expected = read_number(&rounded, 0, o->type);
    const number found = value_at(l, role, index);
    if (!is_same(found.real, expected.real) || !is_same(found.imaginary, expected.imaginary)) {
        describe_recurrence_trial(l.trial);
        fail_msg("operand %d has %g%+gi at %zu of line %zu, but a loop gives %g%+gi", role,
                 found.real, found.imaginary, index, l.index, expected.real, expected.imaginary);
    }
}

static void check_forward_loop(line l) {
    number y = {0};
    for (size_t step = 0; step < l.length; step++) {
        const size_t i = index_of(l, step);
        const number before = starts_segment(l, step) ? initial_of(l) : y;
        y = plus(times(l.trial, value_at(l, FACTORS, i), before), value_at(l, IN, i));
        expect(l, OUT, i, l.trial->options.exclusive ? before : y);
    }
}

/* Returns the value to which the forward pass applied the step. */
static number applied_to(line l, size_t step) {
    if (!l.trial->operands[RESULTS].contents)
        return (number){0};
    if (l.trial->options.exclusive)
        return value_at(l, RESULTS, index_of(l, step));
    return starts_segment(l, step) ? initial_of(l) : value_at(l, RESULTS, index_of(l, step - 1));
}

static void check_backward_loop(line l) {
    const recurrence_trial *t = l.trial;
    number of_before = {0};
    number factor_sum = {0};
    number initial_sum = {0};
    for (size_t done = 0, step = l.length; step-- > 0; done++) {
        const size_t i = index_of(l, step);
        const bool is_last = starts_segment(l, step + 1);
        number of_addend = is_last ? (number){0} : of_before;
        of_addend = t->options.exclusive ? of_addend : plus(of_addend, value_at(l, IN, i));
        of_before = times(t, value_at(l, FACTORS, i), of_addend);
        if (t->options.exclusive)
            of_before = plus(is_last ? (number){0} : of_before, value_at(l, IN, i));
        const number of_factor = times(t, applied_to(l, step), of_addend);
        expect(l, OUT, i, of_addend);
        if (!t->sums_factors)
            expect(l, FACTOR_GRADIENTS, i, of_factor);
        factor_sum = plus(factor_sum, of_factor);
        initial_sum = plus(initial_sum, starts_segment(l, step) ? of_before : (number){0});
        if (step > 0 && (done + 1) % IL_RUN_STEPS != 0)
            continue;
        if (t->sums_factors)
            expect(l, FACTOR_GRADIENTS, done / IL_RUN_STEPS, factor_sum);
        if (t->operands[FLAGS].contents)
            expect(l, INITIAL_GRADIENTS, done / IL_RUN_STEPS, initial_sum);
        else if (step == 0)
            expect(l, INITIAL_GRADIENTS, 0, initial_sum);
        factor_sum = initial_sum = (number){0};
    }
}

/* ---- Trials ---- */

static void check_same_bits(const recurrence_trial *t, operand_role role, guarded_array *placed) {
    const operand *o = &t->operands[role];
    const il_type part = part_type_of(o->type);
    const size_t wrong = first_mismatch(placed, o->contents, part);
    if (wrong != NO_MISMATCH) {
        describe_recurrence_trial(t);
        fail_msg("operand %d differs from the CPU's at number %zu of its memory: %a, not %a", role,
                 wrong, read_number(placed->image + placed->lead_bytes, wrong, part).real,
                 wrong * il_type_bytes(part) < placed->bytes
                     ? read_number(o->contents, wrong, part).real
                     : NAN);
    }
    release(placed);
}

static void check_recurrence_trial(recurrence_trial t) {
    draw_recurrence_trial(&t);
    random_source r = {t.seed};
    const bool mixes_sides = t.operands[OUT].is_in_c_order && draw(&r, 8) == 0;
    guarded_array placed[ROLE_COUNT] = {0};
    char *on_device[ROLE_COUNT];
    char *on_host[ROLE_COUNT];
    for (operand_role role = IN; role < ROLE_COUNT; role++) {
        const operand *o = &t.operands[role];
        const size_t alignment = il_type_bytes(part_type_of(o->type));
        if (o->contents)
            placed[role] =
                place_guarded(mixes_sides && draw(&r, 2) ? PAGEABLE : ON_DEVICE, o->contents,
                              o->span * il_type_bytes(o->type), draw(&r, 8) ? 0 : alignment);
        on_device[role] = placed[role].array;
        on_host[role] = o->contents;
    }
    run_recurrence_trial(&t, shared_scanner, on_device);
    run_recurrence_trial(&t, host_scanner, on_host);

    const size_t length = t.lengths[t.axis];
    for (size_t i = 0; t.is_exact && i * length < t.lengths[0] * t.lengths[1] * t.lengths[2]; i++)
        (t.is_backward ? check_backward_loop : check_forward_loop)((line){&t, i, length});
    for (operand_role role = IN; role < ROLE_COUNT; role++) {
        if (on_device[role])
            check_same_bits(&t, role, &placed[role]);
    }
    free_recurrence_trial(&t);
}

TEST(any_shape_layout_and_type) {
    for (uint64_t seed = 0; seed < 3 * seed_count(); seed++) {
        random_source r = {seed};
        recurrence_trial t = {.seed = seed, .axis = draw(&r, TRIAL_AXES), .is_exact = seed % 2};
        size_t capacity = (size_t)1 << 15;
        for (size_t i = 0; i < TRIAL_AXES; i++) {
            size_t length = 1 + draw(&r, capacity) % ((size_t)2 << draw(&r, i == 0 ? 16 : 7));
            length = length > 8 && draw(&r, 2) ? length / 8 * 8 : length;
            t.lengths[(t.axis + TRIAL_AXES - i) % TRIAL_AXES] = length;
            capacity /= length;
        }
        check_recurrence_trial(t);
    }
}

/* These use several threads on a CPU. On a GPU they have several levels of look-back, or enough
 * lines for blocks that loop. */
TEST(long_lines_and_many_lines) {
    static const size_t shapes[][TRIAL_AXES] = {{1, 300001, 1}, {2, 140008, 1}, {1, 40003, 3},
                                                {1, 3100, 40},  {3, 1500, 33},  {1, 140, 26000},
                                                {800, 4200, 1}};
    const size_t count = COUNT_OF(shapes) - (device_info.kind == IL_DEVICE_CUDA ? 0 : 2);
    for (uint64_t seed = 0; seed < 5 * count; seed++) {
        recurrence_trial t = {.seed = seed, .axis = 1, .is_exact = seed % 5 == 0};
        memcpy(t.lengths, shapes[seed / 5], sizeof t.lengths);
        check_recurrence_trial(t);
    }
}

/* A GPU has tuned kernels for these. Their last tiles lack some steps and some lines. */
TEST(usual_recurrences_of_16_bits) {
    static const size_t shapes[][TRIAL_AXES] = {{18, 520, 1}, {17, 3080, 1},   {1, 70, 40},
                                                {3, 650, 72}, {1, 260, 16384}, {3300, 1032, 1}};
    const size_t count = COUNT_OF(shapes) - (device_info.kind == IL_DEVICE_CUDA ? 0 : 2);
    for (uint64_t seed = 0; seed < 12 * count; seed++) {
        recurrence_trial t = {
            .seed = seed, .axis = 1, .is_exact = seed % 12 == 0, .is_usual = true};
        memcpy(t.lengths, shapes[seed / 12], sizeof t.lengths);
        check_recurrence_trial(t);
    }
}

/* ---- Single cases ---- */

TEST(a_length_in_memory_ends_the_line) {
    enum { COUNT = 20000 };
    static float ones[COUNT];
    static float expected[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        ones[i] = 1;
    float *placed = place(device, IL_MEMORY_DEVICE, ones, sizeof ones);
    static const size_t lengths[] = {0, 1, 4096, 9001, COUNT};
    for (size_t k = 0; k < 2 * COUNT_OF(lengths); k++) {
        size_t *length = place(device, IL_MEMORY_DEVICE, &lengths[k / 2], sizeof *length);
        guarded_array out = place_guarded(ON_DEVICE, ones, sizeof ones, 0);
        assert_ok(il_linear_recurrence(shared_scanner, out.array, placed, placed, COUNT, IL_F32,
                                       IL_SCAN_OPTIONS(.reverse = (int)(k % 2), .length = length)));
        assert_ok(il_scan_wait(shared_scanner, NULL));
        for (size_t i = 0; i < COUNT; i++) {
            const size_t steps = k % 2 ? lengths[k / 2] - i : i + 1;
            expected[i] = i < lengths[k / 2] ? (float)steps : 1;
        }
        assert_guarded_holds(&out, expected, IL_F32, "out", k);
        assert_ok(il_free(device, length));
    }
    assert_ok(il_free(device, placed));
}

/* The product of the factors leaves the range of f32 in both directions, and no result does. */
TEST(complex_factors_keep_their_exponent_apart) {
    enum { COUNT = 4096 };
    static float factors[COUNT][2];
    static float values[COUNT][2];
    static float expected[COUNT][2];
    const float initial[] = {0x1p-100F, 0};
    for (size_t i = 0; i < COUNT; i++) {
        factors[i][1] = i / 32 % 2 ? 0x1p-6F : 0x1p6F;
        const float *before = i > 0 ? expected[i - 1] : initial;
        expected[i][0] = -factors[i][1] * before[1];
        expected[i][1] = factors[i][1] * before[0];
    }
    void *placed = place(device, IL_MEMORY_DEVICE, factors, sizeof factors);
    void *out = place(device, IL_MEMORY_DEVICE, values, sizeof values);
    assert_ok(il_linear_recurrence(shared_scanner, out, out, placed, COUNT, IL_C64,
                                   IL_SCAN_OPTIONS(.initial = initial)));
    fetch(device, values, out, sizeof values);
    for (size_t i = 0; i < COUNT; i++)
        assert_true(values[i][0] == expected[i][0] && values[i][1] == expected[i][1]);
    assert_ok(il_free(device, out));
    assert_ok(il_free(device, placed));
}

#define assert_refused(call, text) assert_fails(call, IL_ERR_ARGUMENT, text)

TEST(wrong_arguments_are_refused) {
    float in[4] = {0};
    float out[4];
    float other[4];
    il_scanner *s = shared_scanner;
    const il_shape *shape = IL_SHAPE(.axes = 2, .lengths = (size_t[]){2, 2}, .axis = 1);
    const il_recurrence *plain = IL_RECURRENCE(.factors = in);
    assert_refused(il_recurrence_forward(s, out, in, NULL, shape, IL_F32, NULL), "`recurrence`");
    const il_type invalid = (il_type)99; // NOLINT(clang-analyzer-optin.core.EnumCastOutOfRange)
    assert_refused(il_recurrence_forward(s, out, in, plain, shape, invalid, NULL), "type is 99");
    assert_refused(il_recurrence_forward(s, out, in,
                                         IL_RECURRENCE(.factors = in, .factor_type = IL_F16), shape,
                                         IL_F32, NULL),
                   "cannot have factors of f16");
    assert_refused(il_recurrence_forward(s, out, in, IL_RECURRENCE(.factors = in, .initial = in),
                                         shape, IL_F32, IL_SCAN_OPTIONS(.initial = in)),
                   "give one");
    assert_refused(il_recurrence_forward(s, out, in, IL_RECURRENCE(.factors = in, .flags = out),
                                         shape, IL_F32, NULL),
                   "`flags` (4 bytes");
    const struct {
        const il_recurrence_gradients *gradients;
        const char *cause;
    } cases[] = {{IL_RECURRENCE_GRADIENTS(.factors = other), "`results` is NULL"},
                 {IL_RECURRENCE_GRADIENTS(.results = in, .factors = out), "overlaps `out`"},
                 {IL_RECURRENCE_GRADIENTS(.initial = other, .initial_strides = (ptrdiff_t[]){0, 0}),
                  "initial_strides make the output overlap"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(
            il_recurrence_backward(s, out, in, plain, cases[i].gradients, shape, IL_F32, NULL),
            cases[i].cause);
}

static int create_scanners(void **state) {
    return il_device_open("host", IL_DEVICE_OPTIONS(.threads = 3), &host) != IL_OK ||
           il_scanner_create(host, NULL, &host_scanner) != IL_OK || create_shared_scanner(state);
}

static int destroy_scanners(void **state) {
    return il_scanner_destroy(host_scanner) != IL_OK || il_device_close(host) != IL_OK ||
           destroy_shared_scanner(state);
}

TEST_MAIN_WITH(create_scanners, destroy_scanners, cmocka_unit_test(any_shape_layout_and_type),
               cmocka_unit_test(long_lines_and_many_lines),
               cmocka_unit_test(usual_recurrences_of_16_bits),
               cmocka_unit_test(a_length_in_memory_ends_the_line),
               cmocka_unit_test(complex_factors_keep_their_exponent_apart),
               cmocka_unit_test(wrong_arguments_are_refused))
