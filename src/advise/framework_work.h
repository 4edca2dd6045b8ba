/* Tells a framework's own work on the host from the program's, which alone can be moved. */
#ifndef IL_ADVISE_FRAMEWORK_WORK_H
#define IL_ADVISE_FRAMEWORK_WORK_H

#include "advise/program.h"

/* This holds the times at which each thread did PyTorch's own work for a training step. */
typedef struct il_framework_work {
    struct il_thread_work *threads;
    size_t count;
} il_framework_work;

il_framework_work il_framework_work_of(const il_trace *trace, il_framework framework);
void il_framework_work_free(il_framework_work *work);

/* Returns how much of the gap before the call was such work. */
double il_framework_seconds(const il_framework_work *work, const il_trace_call *call, double gap);

#endif
