/* Arguments can change what a kernel does, so a reading speaks only for launches that took about as
 * long as the one that was read. Those are a cohort. The rest of a group of launches is one too. */
#ifndef IL_ADVISE_KERNELS_COHORTS_H
#define IL_ADVISE_KERNELS_COHORTS_H

#include "trace/kernels.h"

typedef struct il_cohort {
    il_id group;
    il_id next;          /* of the same group, or IL_NONE */
    double read_seconds; /* of the launch of its first reading */
} il_cohort;

/* A cohort may have no launches. */
typedef struct il_cohorts {
    IL_LIST_OF(il_cohort) all; /* first the rest of each group, by the group's id */
    size_t groups;
    il_id *of_op;      /* IL_NONE for what is no kernel */
    il_id *of_reading; /* the rest's if it has no counters; IL_NONE if the kernel is not launched */
} il_cohorts;

il_cohorts il_cohorts_of(const il_trace *trace);
void il_cohorts_free(il_cohorts *cohorts);

#endif
