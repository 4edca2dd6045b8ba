/* A run that is the first to use a library or a mapped file waits for the disk to page it in. The
 * next run finds it in the page cache, so no prediction includes those waits. */
#ifndef IL_ADVISE_PAGE_INS_H
#define IL_ADVISE_PAGE_INS_H

#include "advise/loop.h"

/* Returns whether the range is a wait that the next run will not have. Waits in the main loop's
 * steady iterations are a part of its work, as when it reads a data set through a memory map. */
bool il_is_one_time_page_in(const il_trace *trace, const il_loop *loop,
                            const il_trace_range *range);

/* Takes those waits out of the calls and the gaps that hold them. Returns whether there are any. */
bool il_remove_page_ins(il_task_graph *graph, const il_loop *loop);

#endif
