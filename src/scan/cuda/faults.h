/* How the scan kernel reports to the host, in mapped memory. */
#ifndef IL_SCAN_CUDA_FAULTS_H
#define IL_SCAN_CUDA_FAULTS_H

#include <stdbool.h>

/* Why a scanner's scratch can no longer be trusted. Graphs may hold on to it, so this is for good.
 */
typedef enum il_ruin { IL_INTACT, IL_RUIN_COLLISION, IL_RUIN_STALL } il_ruin;

typedef struct il_faults {
    il_ruin ruin;
    bool wrong_carry; /* that scan did nothing */
} il_faults;

#endif
