/* How a block of each kind acts on the prefix before it, and merges with the block before it. */
#ifndef IL_SCAN_FORMS_HOST_ALGEBRAS_H
#define IL_SCAN_FORMS_HOST_ALGEBRAS_H

#include "scan/forms/host/tree.h"
#include "scan/forms/recurrence.h"

INLINE vector apply_plain(vector prefix, const node *block, operation *op) {
    return op(prefix, block->planes[IL_VALUES]);
}

INLINE vector apply_headed(vector prefix, const node *block, operation *op) {
    return choose(block->planes[IL_HEADS], block->planes[IL_VALUES],
                  apply_plain(prefix, block, op));
}

INLINE void merge_heads(const node *left, node *right) {
    right->planes[IL_HEADS] |= left->planes[IL_HEADS];
}

/* The compiler vectorises such a loop only if it has not unrolled it first. */
#define EACH_LANE(lane, bytes, real)                                                               \
    _Pragma("GCC unroll 1") for (size_t lane = 0; (lane) < (bytes) / sizeof(real); (lane)++)

#define DEFINE_RECURRENCE(bits, real)                                                              \
    typedef real lane_real##bits;                                                                  \
                                                                                                   \
    INLINE il_scaled##bits factor_of##bits(const node *block, size_t lane) {                       \
        return (il_scaled##bits){((const real *)&block->planes[IL_MANTISSAS])[lane],               \
                                 ((const int##bits##_t *)&block->planes[IL_EXPONENTS])[lane]};     \
    }                                                                                              \
                                                                                                   \
    INLINE vector apply_steps##bits(vector prefix, const node *block, operation *op) {             \
        (void)op;                                                                                  \
        lane_real##bits *y = (lane_real##bits *)&prefix;                                           \
        EACH_LANE(i, VECTOR_BYTES, real) {                                                         \
            y[i] = il_advance##bits(y[i], factor_of##bits(block, i),                               \
                                    ((const real *)&block->planes[IL_VALUES])[i]);                 \
        }                                                                                          \
        return prefix;                                                                             \
    }                                                                                              \
                                                                                                   \
    INLINE void merge_factors##bits(const node *left, node *right) {                               \
        EACH_LANE(i, VECTOR_BYTES, real) {                                                         \
            const il_scaled##bits product =                                                        \
                il_multiply##bits(factor_of##bits(left, i), factor_of##bits(right, i));            \
            ((lane_real##bits *)&right->planes[IL_MANTISSAS])[i] = product.mantissa;               \
            ((int##bits##_t *)&right->planes[IL_EXPONENTS])[i] = product.exponent;                 \
        }                                                                                          \
    }                                                                                              \
                                                                                                   \
    static void scale##bits(char *restrict mantissas, char *restrict exponents, size_t bytes) {    \
        EACH_LANE(i, bytes, real) {                                                                \
            const il_scaled##bits factor = il_scale##bits(((const real *)mantissas)[i]);           \
            ((lane_real##bits *)mantissas)[i] = factor.mantissa;                                   \
            ((int##bits##_t *)exponents)[i] = factor.exponent;                                     \
        }                                                                                          \
    }

DEFINE_RECURRENCE(32, float)
DEFINE_RECURRENCE(64, double)

#endif
