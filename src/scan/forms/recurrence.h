/* The algebra of y -> factor * y + addend. The factor of a block of steps keeps its exponent apart,
 * as a product does. This header is both C and CUDA. */
#ifndef IL_SCAN_FORMS_RECURRENCE_H
#define IL_SCAN_FORMS_RECURRENCE_H

#include "scan/algebra.h"

/* Defines il_advanceN, which takes y through a block. The exponent is applied in four parts of one
 * sign, which reach from the least subnormal to infinity, so nothing overflows unless the product
 * does. The mantissa goes first, since it may be 0. */
#define IL_DEFINE_ADVANCE(bits, real, bias)                                                        \
    IL_ANYWHERE real il_advance##bits(real y, il_scaled##bits factor, real addend) {               \
        const int##bits##_t exponent = il_clamp##bits(factor.exponent, (int##bits##_t)3 * (bias)); \
        const int##bits##_t quarter = exponent / 4;                                                \
        const real power = il_power_of_two##bits(quarter);                                         \
        const real first = factor.mantissa * il_power_of_two##bits(exponent - 3 * quarter);        \
        return y * first * power * power * power + addend;                                         \
    }

IL_DEFINE_ADVANCE(32, float, 127)
IL_DEFINE_ADVANCE(64, double, 1023)

#endif
