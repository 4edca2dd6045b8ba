/* Tells a difference between two sets of timed runs from their noise. `interlace compare` and
 * `interlace run --compare` both use it. */
#ifndef IL_CORE_TIMINGS_H
#define IL_CORE_TIMINGS_H

#include <stddef.h>

enum { IL_MOST_TIMED_RUNS = 100 };

/* Fewer runs cannot give 95% confidence. With three a side, chance alone makes every run of one
 * side the faster one time in ten. */
enum { IL_LEAST_RUNS_FOR_VERDICT = 4 };

typedef enum il_speed_change {
    IL_SPEED_UNKNOWN, /* There were too few runs to show the noise. */
    IL_SPEED_SAME,
    IL_SPEED_FASTER,
    IL_SPEED_SLOWER
} il_speed_change;

typedef struct il_spread {
    double least;
    double middle;
    double most;
} il_spread;

typedef struct il_timing_verdict {
    il_spread seconds[2];   /* These have the range and the median, before and after. */
    il_spread gain_seconds; /* This is the gain, within its confidence interval. */
    double speedup;
    il_speed_change speed;
} il_timing_verdict;

/* Each side has `runs` times, which is from 1 to IL_MOST_TIMED_RUNS. */
il_timing_verdict il_judge_timings(const double *before, const double *after, size_t runs);

#endif
