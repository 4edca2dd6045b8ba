/* Linear recurrences for models, with a state for each line, packed sequences and a backward pass.
 *
 *     const il_recurrence gated = *IL_RECURRENCE(.factors = gates, .initial = states);
 *     il_recurrence_forward(scanner, y, x, &gated, shape, IL_BF16, NULL);
 *     il_recurrence_backward(scanner, dx, dy, &gated,
 *                            IL_RECURRENCE_GRADIENTS(.results = y, .factors = dgates), shape,
 *                            IL_BF16, NULL);
 *
 * The arrays are of any float or complex type. The state is of the same type, except that it is f32
 * for 16-bit floats. Each call is one kernel on a GPU. It is queued, blocks and fails as the calls
 * of axis.h do. Strides are as in il_shape, and NULL strides mean C order for the array's own
 * lengths. */
#ifndef INTERLACE_RECURRENCE_H
#define INTERLACE_RECURRENCE_H

#include <interlace/axis.h>

/* Some gradients are given as partial sums, one for each run of this many steps along the axis. An
 * axis of length n has (n + IL_RUN_STEPS - 1) / IL_RUN_STEPS runs. */
#define IL_RUN_STEPS 32

/* Holds the inputs that both passes read. The shape has the strides of the factors. */
typedef struct il_recurrence {
    size_t size;
    const void *factors;
    /* This optional array has the state before each line, in the state's type. Its length along the
     * axis is 1. It cannot be combined with the option `initial`. */
    const void *initial;
    const ptrdiff_t *initial_strides;
    /* This optional array has a byte for each element, which is not 0 at the lowest index of a
     * segment. Each segment starts from its line's initial state, and nothing passes from one to
     * another, not even NaN. Strides of 0 let lines share their flags. */
    const void *flags;
    const ptrdiff_t *flag_strides;
    /* This may be IL_F32 for 16-bit arrays. The default is the type of the other arrays. */
    il_type factor_type;
    int reserved;
} il_recurrence;

#define IL_RECURRENCE(...) IL_OPTIONS(il_recurrence, __VA_ARGS__)

/* Computes il_linear_recurrence_axis with the inputs of `recurrence`. */
IL_API il_status il_recurrence_forward(il_scanner *scanner, void *out, const void *in,
                                       const il_recurrence *recurrence, const il_shape *shape,
                                       il_type type, const il_scan_options *options);

/* Names the gradients that are wanted besides those of the addends. They are not summed over the
 * lines that share a factor or an initial state, and must not overlap any other array. */
typedef struct il_recurrence_gradients {
    size_t size;
    /* These are the results of the forward pass, which only the factors' gradients need. */
    const void *results;
    const ptrdiff_t *result_strides;
    /* This optional array receives a gradient for each element, in the factors' type. */
    void *factors;
    const ptrdiff_t *factor_strides;
    /* This optional array receives the gradient of each line's initial state, in the state's type.
     * Its length along the axis is 1. With flags it has a partial sum for each run instead. */
    void *initial;
    const ptrdiff_t *initial_strides;
    /* `factors` receives only a partial sum for each run, in the state's type. That suits factors
     * which are the same all along the axis. */
    int sums_factors;
    /* Complex gradients are multiplied by the conjugates of the derivatives, as in PyTorch. By
     * default they are multiplied by the derivatives themselves, as in JAX. */
    int conjugates;
} il_recurrence_gradients;

#define IL_RECURRENCE_GRADIENTS(...) IL_OPTIONS(il_recurrence_gradients, __VA_ARGS__)

/* Takes the gradients of the results from `in`, and writes those of the addends to `out`, which may
 * be `in`. `recurrence` and `options` are those of the forward pass, and `gradients` may be NULL.
 * A shape without elements writes nothing. */
IL_API il_status il_recurrence_backward(il_scanner *scanner, void *out, const void *in,
                                        const il_recurrence *recurrence,
                                        const il_recurrence_gradients *gradients,
                                        const il_shape *shape, il_type type,
                                        const il_scan_options *options);

#endif
