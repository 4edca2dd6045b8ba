/* Planners: each returns the shape of its kind that the model says is fastest. */
#ifndef IL_PLAN_SPLIT_H
#define IL_PLAN_SPLIT_H

#include "plan/model.h"

il_chunking il_plan_serial(const il_model *model);
il_chunking il_plan_equal(const il_model *model);

/* After Zhang et al. 2011: each chunk is as much larger than the one before as can be uploaded
 * while that one computes, and the reverse toward the end, for downloads. */
il_chunking il_plan_proportional(const il_model *model);

/* The best of the three; a near tie goes to fewer chunks. */
il_chunking il_plan_best(const il_model *model);

/* For work that may take any time at all: chunks that grow from `first`, to be timed. */
il_chunking il_plan_probe(const il_model *model, double first, size_t lanes);

#endif
