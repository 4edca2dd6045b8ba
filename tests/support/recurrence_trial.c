#include "support/recurrence_trial.h"

#include <math.h>

char *element_at(const recurrence_trial *t, operand_role role, size_t line, size_t index) {
    const operand *o = &t->operands[role];
    const size_t first = (t->axis + 1) % TRIAL_AXES;
    const ptrdiff_t at =
        (ptrdiff_t)index * o->strides[t->axis] +
        (ptrdiff_t)(line % t->lengths[first]) * o->strides[first] +
        (ptrdiff_t)(line / t->lengths[first]) * o->strides[(t->axis + 2) % TRIAL_AXES];
    return o->contents + ((ptrdiff_t)o->origin + at) * (ptrdiff_t)il_type_bytes(o->type);
}

/* ---- Layouts ---- */

/* Most operands are in C order, since only those with aligned rows take the widest accesses. */
static void draw_operand(random_source *r, recurrence_trial *t, operand_role role, il_type type,
                         size_t length_along) {
    operand *o = &t->operands[role];
    *o = (operand){.type = type, .span = 1, .is_in_c_order = t->is_usual || draw(r, 4) > 0};
    const size_t innermost = o->is_in_c_order ? 0 : draw(r, TRIAL_AXES);
    for (size_t i = 0; i < TRIAL_AXES; i++) {
        const size_t axis = TRIAL_AXES - 1 - (innermost + i) % TRIAL_AXES;
        const size_t length = axis == t->axis ? length_along : t->lengths[axis];
        enum { REPEATED = 0, REVERSED = 2, PADDED = 3, PLAIN = 4 };
        const size_t kind = o->is_in_c_order ? PLAIN : draw(r, 6);
        if (kind < REVERSED && role < OUT)
            continue;
        const size_t step = kind == PADDED && i > 0 ? (o->span + 7) / 8 * 8 : o->span;
        o->strides[axis] = kind == REVERSED ? -(ptrdiff_t)step : (ptrdiff_t)step;
        o->origin += kind == REVERSED ? (length - 1) * step : 0;
        o->span += (length - 1) * step;
    }
    o->contents = untouched_bytes(o->span * il_type_bytes(type));
}

static void draw_operands(random_source *r, recurrence_trial *t) {
    static const il_type types[] = {IL_F16, IL_BF16, IL_BF16, IL_F32,
                                    IL_F32, IL_F64,  IL_C64,  IL_C128};
    const il_type type = types[draw(r, t->is_usual ? 2 : COUNT_OF(types))];
    const il_type state = il_type_bytes(type) == 2 ? IL_F32 : type;
    const il_type factor_type = t->is_usual || draw(r, 3) ? type : state;
    const size_t length = t->lengths[t->axis];
    const size_t runs = (length + IL_RUN_STEPS - 1) / IL_RUN_STEPS;
    draw_operand(r, t, OUT, type, length);
    if (t->in_place) {
        t->operands[IN] = t->operands[OUT];
        t->operands[IN].contents = untouched_bytes(t->operands[IN].span * il_type_bytes(type));
    } else {
        draw_operand(r, t, IN, type, length);
    }
    draw_operand(r, t, FACTORS, factor_type, length);
    if (!t->is_usual && draw(r, 3) == 0)
        draw_operand(r, t, FLAGS, IL_U8, length);
    if (!t->options.initial && draw(r, 2))
        draw_operand(r, t, INITIAL, state, 1);
    if (t->is_backward && draw(r, 4) > 0) {
        draw_operand(r, t, RESULTS, type, length);
        draw_operand(r, t, FACTOR_GRADIENTS, t->sums_factors ? state : factor_type,
                     t->sums_factors ? runs : length);
    }
    if (t->is_backward && draw(r, 2))
        draw_operand(r, t, INITIAL_GRADIENTS, state, t->operands[FLAGS].contents ? runs : 1);
}

/* ---- Values ---- */

static double draw_between(random_source *r, double least, double most) {
    return least + (most - least) * (double)draw(r, 1 << 30) * 0x1p-30;
}

static number draw_addend(random_source *r, bool is_exact) {
    return is_exact ? complex_number((double)draw(r, 7) - 3, (double)draw(r, 7) - 3)
                    : complex_number(draw_between(r, -1, 1), draw_between(r, -1, 1));
}

/* Magnitudes near 1 keep every earlier element in a result. */
static number draw_factor(random_source *r, bool is_exact, bool is_complex) {
    const double sign = (double)draw(r, 2) * 2 - 1;
    const double size = is_exact ? 1 : draw_between(r, 0.98, 1.02);
    const double other = is_exact || !is_complex ? 0 : draw_between(r, -0.1, 0.1);
    return is_complex && draw(r, 2) ? complex_number(other, sign * size)
                                    : complex_number(sign * size, other);
}

/* Puts a few values that take the kernels' rare paths among the others. */
static void scatter_extremes(random_source *r, const recurrence_trial *t, operand_role role) {
    static const double extremes[] = {0, INFINITY, -INFINITY, NAN, 3e-25, 3e-25, 1e-42, 4e22};
    const operand *o = &t->operands[role];
    const size_t exact_kinds = is_complex_type(o->type) ? 1 : 4;
    for (size_t count = draw(r, 2) * (1 + o->span / 2000); count > 0; count--) {
        const size_t at = draw(r, o->span);
        const double value = extremes[draw(r, t->is_exact ? exact_kinds : COUNT_OF(extremes))];
        const size_t repeats = t->is_exact ? 1 : 1 + draw(r, 3);
        for (size_t i = at; i < at + repeats && i < o->span; i++)
            write_number(o->contents, i, o->type, complex_number(value, 0));
    }
}

static void draw_contents(random_source *r, const recurrence_trial *t, operand_role role) {
    const operand *o = &t->operands[role];
    const size_t segment_length = (size_t)2 << draw(r, 12);
    for (size_t i = 0; i < o->span; i++) {
        if (role == FLAGS)
            o->contents[i] = (char)(draw(r, segment_length) ? 0 : 1 + draw(r, 255));
        else
            write_number(o->contents, i, o->type,
                         role == FACTORS ? draw_factor(r, t->is_exact, is_complex_type(o->type))
                                         : draw_addend(r, t->is_exact));
    }
    if (role == FACTORS || role == IN)
        scatter_extremes(r, t, role);
}

void draw_recurrence_trial(recurrence_trial *t) {
    random_source r = {~t->seed};
    t->is_backward = draw(&r, 2);
    t->sums_factors = !t->is_usual && draw(&r, 3) == 0;
    t->conjugates = draw(&r, 2);
    t->in_place = draw(&r, 4) == 0;
    t->options = IL_EMPTY(il_scan_options);
    t->options.reverse = !t->is_usual && draw(&r, 2);
    t->options.exclusive = !t->is_usual && draw(&r, 3) == 0;
    t->options.initial = draw(&r, 3) == 0 ? &t->initial : NULL;
    draw_operands(&r, t);
    write_number(&t->initial, 0, t->operands[IN].type, complex_number(-2, 1));
    for (operand_role role = IN; role < OUT; role++) {
        if (t->operands[role].contents)
            draw_contents(&r, t, role);
    }
    if (t->in_place)
        memcpy(t->operands[OUT].contents, t->operands[IN].contents,
               t->operands[IN].span * il_type_bytes(t->operands[IN].type));
}

void free_recurrence_trial(recurrence_trial *t) {
    for (operand_role role = IN; role < ROLE_COUNT; role++)
        free(t->operands[role].contents);
}

/* ---- Running ---- */

void run_recurrence_trial(const recurrence_trial *t, il_scanner *scanner,
                          char *const arrays[ROLE_COUNT]) {
    char *at[ROLE_COUNT];
    const ptrdiff_t *strides[ROLE_COUNT];
    for (operand_role role = IN; role < ROLE_COUNT; role++) {
        const operand *o = &t->operands[role];
        at[role] = o->contents ? arrays[role] + o->origin * il_type_bytes(o->type) : NULL;
        strides[role] = o->is_in_c_order ? NULL : o->strides;
    }
    const il_type type = t->operands[IN].type;
    const char *in = at[t->in_place ? OUT : IN];
    const il_shape *shape =
        IL_SHAPE(.axes = TRIAL_AXES, .lengths = t->lengths, .axis = (ptrdiff_t)t->axis,
                 .in_strides = strides[IN], .out_strides = strides[OUT],
                 .factor_strides = strides[FACTORS]);
    const il_recurrence *inputs =
        IL_RECURRENCE(.factors = at[FACTORS], .initial = at[INITIAL],
                      .initial_strides = strides[INITIAL], .flags = at[FLAGS],
                      .flag_strides = strides[FLAGS], .factor_type = t->operands[FACTORS].type);
    const il_recurrence_gradients *gradients =
        IL_RECURRENCE_GRADIENTS(.results = at[RESULTS], .result_strides = strides[RESULTS],
                                .factors = at[FACTOR_GRADIENTS],
                                .factor_strides = strides[FACTOR_GRADIENTS],
                                .initial = at[INITIAL_GRADIENTS],
                                .initial_strides = strides[INITIAL_GRADIENTS],
                                .sums_factors = t->sums_factors, .conjugates = t->conjugates);
    assert_ok(t->is_backward
                  ? il_recurrence_backward(scanner, at[OUT], in, inputs, gradients, shape, type,
                                           &t->options)
                  : il_recurrence_forward(scanner, at[OUT], in, inputs, shape, type, &t->options));
    assert_ok(il_scan_wait(scanner, NULL));
}

void describe_recurrence_trial(const recurrence_trial *t) {
    print_error("seed %llu: %zu x %zu x %zu along %zu, backward %d, reverse %d, exclusive %d, "
                "in place %d, sums %d, exact %d\n",
                (unsigned long long)t->seed, t->lengths[0], t->lengths[1], t->lengths[2], t->axis,
                t->is_backward, t->options.reverse, t->options.exclusive, t->in_place,
                t->sums_factors, t->is_exact);
    for (operand_role role = IN; role < ROLE_COUNT; role++) {
        const operand *o = &t->operands[role];
        if (o->contents)
            print_error("  operand %d: type %d, strides %td, %td, %td\n", role, o->type,
                        o->strides[0], o->strides[1], o->strides[2]);
    }
}
