/* The algebra of y -> factor * y + addend. The factor of a block of steps keeps its exponent apart,
 * as a product does. This header is both C and CUDA. */
#ifndef IL_SCAN_FORMS_RECURRENCE_H
#define IL_SCAN_FORMS_RECURRENCE_H

#include "scan/algebra.h"

/* Defines il_advanceN, which takes y through a block. An exponent out of range is applied in three
 * parts of one sign, which reach from the least subnormal to infinity, so nothing overflows unless
 * the product does. The mantissa goes first, since it may be 0. */
#define IL_DEFINE_ADVANCE(bits, real, most)                                                        \
    IL_ANYWHERE real il_advance##bits(real y, il_scaled##bits factor, real addend) {               \
        const int##bits##_t first = il_clamp##bits(factor.exponent, most);                         \
        const int##bits##_t rest = il_clamp##bits(factor.exponent - first, (most) + (most));       \
        const int##bits##_t half = rest / 2;                                                       \
        return y * (factor.mantissa * il_power_of_two##bits(first)) *                              \
                   il_power_of_two##bits(half) * il_power_of_two##bits(rest - half) +              \
               addend;                                                                             \
    }

IL_DEFINE_ADVANCE(32, float, 126)
IL_DEFINE_ADVANCE(64, double, 1022)

#endif
