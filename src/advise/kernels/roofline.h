/* A kernel's place under the roofline of Williams, Waterman and Patterson (2009). */
#ifndef IL_ADVISE_KERNELS_ROOFLINE_H
#define IL_ADVISE_KERNELS_ROOFLINE_H

#include "advise/kernels/load.h"

/* Rates are by the second, at the clocks of the reading. A fused multiply-add is two operations. */
typedef struct il_roofline {
    const char *arithmetic; /* the kind that is nearest to its peak; NULL if the place is unknown */
    double operation_rate;
    double byte_rate; /* of the DRAM */
    double peak_operation_rate;
    double peak_byte_rate;
    double attained; /* the part of the lower roof at its intensity */
    bool is_under_memory_roof;
    bool is_at_roof; /* with work that it needs */
} il_roofline;

il_roofline il_roofline_of(const il_kernel_profile *kernel);

#endif
