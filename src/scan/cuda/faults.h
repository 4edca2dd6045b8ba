/* How the scan kernel reports to the host, in mapped memory. */
#ifndef IL_SCAN_CUDA_FAULTS_H
#define IL_SCAN_CUDA_FAULTS_H

#include <stdbool.h>
#include <stddef.h>

/* Why a scanner's scratch can no longer be trusted. Graphs may hold on to it, so this is for good.
 */
typedef enum il_ruin { IL_INTACT, IL_RUIN_COLLISION, IL_RUIN_STALL } il_ruin;

typedef struct il_faults {
    il_ruin ruin;
    /* A scan that met one of these did nothing. */
    bool wrong_carry;
    size_t wrong_offset; /* its index + 1 */
    size_t wrong_length;
    size_t most_length;
} il_faults;

#endif
