#include "support/scan_trial.h"

#include <math.h>

enum { GUARD_BYTES = 256, GUARD = 0xA5 };

il_scanner *shared_scanner;

int create_shared_scanner(void **state) {
    (void)state;
    return il_scanner_create(device, NULL, &shared_scanner) != IL_OK;
}

int destroy_shared_scanner(void **state) {
    (void)state;
    return il_scanner_destroy(shared_scanner) != IL_OK;
}

il_scan_plan scan_plan_of(const il_scanner *scanner) {
    il_scan_plan plan = IL_EMPTY(il_scan_plan);
    assert_ok(il_scanner_read_plan(scanner, &plan));
    return plan;
}

/* Results must keep changing to the end of the array, or a lost prefix would go unseen. */
static number draw_number(random_source *r, size_t count, il_type type, il_op op) {
    const uint64_t word = draw(r, SIZE_MAX);
    const double unit = (double)(int64_t)word * 0x1p-63;
    if (is_float_type(type))
        return (number){.real = op == IL_PROD ? copysign(exp2(unit / 32), (double)(word & 1) - 0.5)
                                              : unit * (double)(1 << word % 4)};
    const size_t bits = type == IL_BOOL ? 1 : 8 * il_type_bytes(type);
    const uint64_t rare_bit = draw(r, count) < bits ? (uint64_t)1 << word % bits : 0;
    if (type == IL_BOOL && op != IL_SUM && op != IL_XOR)
        return (number){.word = (op == IL_OR || op == IL_MAX ? rare_bit : !rare_bit) * (word | 1)};
    if (op == IL_AND || op == IL_OR)
        return (number){.word = op == IL_AND ? ~rare_bit : rare_bit};
    return (number){.word = type == IL_BOOL ? word % 3 : word | (op == IL_PROD)};
}

void *draw_values(uint64_t seed, size_t count, il_type type, il_op op) {
    random_source r = {seed};
    void *values = malloc(count * il_type_bytes(type) + 1);
    assert_non_null(values);
    for (size_t i = 0; i < count; i++)
        write_number(values, i, type, draw_number(&r, count, type, op));
    return values;
}

/* An array between guards. */
typedef struct placed {
    char *allocation;
    char *array;
    char *image; /* a host copy of the allocation */
    size_t bytes;
    size_t lead_bytes;
} placed;

static placed place_guarded(trial_memory memory, const void *contents, size_t bytes,
                            size_t shift_bytes) {
    static const il_memory kinds[] = {IL_MEMORY_DEVICE, IL_MEMORY_PAGEABLE, IL_MEMORY_PINNED,
                                      IL_MEMORY_MANAGED};
    placed p = {.bytes = bytes, .lead_bytes = GUARD_BYTES + shift_bytes};
    const size_t all_bytes = p.lead_bytes + bytes + GUARD_BYTES;
    p.image = malloc(all_bytes);
    assert_non_null(p.image);
    memset(p.image, GUARD, all_bytes);
    if (contents)
        memcpy(p.image + p.lead_bytes, contents, bytes);
    assert_ok(il_alloc(device, kinds[memory], all_bytes, (void **)&p.allocation));
    assert_ok(il_copy(device, p.allocation, p.image, all_bytes, NULL));
    p.array = p.allocation + p.lead_bytes;
    return p;
}

static void release(placed *p) {
    assert_ok(il_free(device, p->allocation));
    free(p->image);
}

static void fail_trial(const trial *t, const char *what, size_t index) {
    const il_scan_options *o = &t->options;
    fail_msg("%s is wrong at %zu of %zu: type %d to %d in %d, op %d, exclusive %d, reverse %d, "
             "initial %d, "
             "%zu pieces, shifts %zu and %zu, memory %d %d %d %d, in place %d, seed %llu",
             what, index, t->count, t->type, o->out_type, o->accumulator, o->op, o->exclusive,
             o->reverse, o->initial != NULL, t->pieces, t->in_shift, t->out_shift, t->in_memory,
             t->out_memory, t->total_memory, t->carry_memory, t->in_place,
             (unsigned long long)t->seed);
}

static void check_placed(const trial *t, const char *what, const placed *p, const void *expected,
                         il_type type) {
    const size_t count = p->bytes / il_type_bytes(type);
    assert_ok(
        il_copy(device, p->image, p->allocation, p->lead_bytes + p->bytes + GUARD_BYTES, NULL));
    const size_t wrong = first_difference(p->image + p->lead_bytes, expected, count, type);
    if (wrong < count)
        fail_trial(t, what, wrong);
    for (size_t i = 0; i < p->lead_bytes + GUARD_BYTES; i++) {
        if (p->image[i < p->lead_bytes ? i : i + p->bytes] != (char)GUARD)
            fail_trial(t, "a guard", i);
    }
}

/* Pieces are as often very short, or end near a power of two, as of any length. */
static size_t draw_length(random_source *r, size_t done, size_t left) {
    const size_t boundary = (size_t)1 << draw(r, 18);
    const size_t lengths[] = {draw(r, 3), draw(r, left + 1),
                              boundary - done % boundary + draw(r, 3) - 1};
    const size_t length = lengths[draw(r, COUNT_OF(lengths))];
    return length < left ? length : left;
}

/* A reduction, if `out` is NULL. */
static void run_pieces(il_scanner *scanner, const trial *t, char *out, const char *in,
                       const void *expected_total) {
    static const il_carry start;
    il_scan_options options = t->options;
    const size_t out_bytes = il_type_bytes(options.out_type);
    placed total = place_guarded(t->total_memory, NULL, out_bytes, 0);
    placed carry =
        t->pieces ? place_guarded(t->carry_memory, &start, sizeof start, 0) : (placed){0};
    options.carry = (il_carry *)carry.array;
    options.total = out && !t->without_total ? total.array : NULL;
    random_source r = {t->seed + (out != NULL)};
    for (size_t done = 0, piece = 1; piece == 1 || piece <= t->pieces; piece++) {
        const size_t left = t->count - done;
        const size_t count = piece < t->pieces ? draw_length(&r, done, left) : left;
        const size_t first = options.reverse ? left - count : done;
        const char *from = in + first * il_type_bytes(t->type);
        assert_ok(out ? il_scan(scanner, out + first * out_bytes, from, count, t->type, &options)
                      : il_reduce(scanner, total.array, from, count, t->type, &options));
        done += count;
    }
    assert_ok(il_scan_wait(scanner, NULL));
    if (!out || options.total)
        check_placed(t, out ? "the total" : "the reduction", &total, expected_total,
                     options.out_type);
    if (t->pieces)
        assert_holds(device, carry.array, &(uint64_t){t->count}, sizeof(uint64_t));
    release(&carry);
    release(&total);
}

void check_trial(il_scanner *scanner, trial t) {
    il_scan_options *options = &t.options;
    options->size = sizeof *options;
    options->out_type = options->out_type ? options->out_type : t.type;
    const size_t in_bytes = il_type_bytes(t.type);
    const size_t out_bytes = il_type_bytes(options->out_type);
    void *drawn = t.values ? NULL : draw_values(t.seed, t.count, t.type, options->op);
    const void *values = t.values ? t.values : drawn;
    void *expected = random_bytes(0, t.count * out_bytes);
    uint64_t total;
    reference_scan(&(reference){0}, expected, &total, values, t.count, t.type, options);
    if (t.expected)
        assert_int_equal(first_difference(expected, t.expected, t.count, options->out_type),
                         t.count);

    placed in = place_guarded(t.in_memory, values, t.count * in_bytes, t.in_shift * in_bytes);
    placed out = t.in_place ? in
                            : place_guarded(t.out_memory, NULL, t.count * out_bytes,
                                            t.out_shift * out_bytes);
    run_pieces(scanner, &t, NULL, in.array, &total);
    run_pieces(scanner, &t, out.array, in.array, &total);
    check_placed(&t, "the output", &out, expected, options->out_type);
    if (!t.in_place) {
        check_placed(&t, "the input", &in, values, t.type);
        release(&out);
    }
    release(&in);
    free(expected);
    free(drawn);
}
