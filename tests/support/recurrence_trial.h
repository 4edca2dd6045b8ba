/* One pass of a recurrence over three axes, with random types, layouts, options and values. */
#ifndef TESTS_RECURRENCE_TRIAL_H
#define TESTS_RECURRENCE_TRIAL_H

#include "support/guarded.h"

enum { TRIAL_AXES = 3 };

/* The operands from OUT on are written. */
typedef enum operand_role {
    IN,
    FACTORS,
    INITIAL,
    FLAGS,
    RESULTS,
    OUT,
    FACTOR_GRADIENTS,
    INITIAL_GRADIENTS,
    ROLE_COUNT
} operand_role;

typedef struct operand {
    char *contents; /* This is NULL if the trial lacks the operand. */
    il_type type;
    size_t span;   /* The contents have this many elements. */
    size_t origin; /* Index 0 is at this element. */
    ptrdiff_t strides[TRIAL_AXES];
    bool is_in_c_order;
} operand;

typedef struct recurrence_trial {
    /* The caller sets these. An exact trial has numbers that no order of operations rounds. */
    uint64_t seed;
    size_t lengths[TRIAL_AXES];
    size_t axis;
    bool is_exact;
    bool is_usual; /* It has 16-bit arrays in C order, and the options that tuned kernels take. */

    bool is_backward;
    bool sums_factors;
    bool conjugates;
    bool in_place;
    il_scan_options options;
    any_element initial;
    operand operands[ROLE_COUNT];
} recurrence_trial;

static inline number complex_number(double real, double imaginary) {
    return (number){.real = real, .imaginary = imaginary};
}

/* Returns the address of an element within the operand's contents. */
char *element_at(const recurrence_trial *t, operand_role role, size_t line, size_t index);

/* Draws all that the caller has not set. Outputs are filled as by untouched_bytes. */
void draw_recurrence_trial(recurrence_trial *t);
void free_recurrence_trial(recurrence_trial *t);

/* Runs the trial on arrays that are laid out like the operands' contents, and waits for it. */
void run_recurrence_trial(const recurrence_trial *t, il_scanner *scanner,
                          char *const arrays[ROLE_COUNT]);

/* Prints what is needed to find the cause of a failure. */
void describe_recurrence_trial(const recurrence_trial *t);

#endif
