#include "core/timings.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/numbers.h"

/* A change of less than this fraction is no clear difference, however well the runs agree. */
static const double LEAST_CHANGE = 0.01;

/* This many standard deviations either side of the mean hold 95% of a normal distribution. */
static const double CONFIDENT_DEVIATIONS = 1.96;

static int compare_seconds(const void *one, const void *other) {
    const double a = *(const double *)one;
    const double b = *(const double *)other;
    return (a > b) - (a < b);
}

/* Sorts the values, and leaves `trimmed` of them out of the range at either end. */
static il_spread spread_of(double *values, size_t count, size_t trimmed) {
    qsort(values, count, sizeof *values, compare_seconds);
    return (il_spread){values[trimmed], (values[(count - 1) / 2] + values[count / 2]) / 2,
                       values[count - 1 - trimmed]};
}

static il_spread range_of(const double *seconds, size_t runs) {
    double sorted[IL_MOST_TIMED_RUNS];
    memcpy(sorted, seconds, runs * sizeof *seconds);
    return spread_of(sorted, runs, 0);
}

/* This is the confidence interval of the Mann-Whitney test: the differences between every run
 * before and every run after, less the most extreme. The gain is their median. It rests on the
 * order of the times alone, so a first run with cold caches cannot pass for a gain, as it would in
 * a mean. */
static il_spread gain_of(const double *before, const double *after, size_t runs) {
    double differences[IL_MOST_TIMED_RUNS * IL_MOST_TIMED_RUNS];
    for (size_t i = 0; i < runs * runs; i++)
        differences[i] = before[i / runs] - after[i % runs];
    const double pairs = (double)(runs * runs);
    const double deviation = sqrt(pairs * (double)(2 * runs + 1) / 12);
    const double trimmed = il_fmax(pairs / 2 - CONFIDENT_DEVIATIONS * deviation - 0.5, 0);
    return spread_of(differences, runs * runs, (size_t)trimmed);
}

il_timing_verdict il_judge_timings(const double *before, const double *after, size_t runs) {
    il_timing_verdict verdict = {.seconds = {range_of(before, runs), range_of(after, runs)},
                                 .gain_seconds = gain_of(before, after, runs)};
    verdict.speedup = verdict.seconds[0].middle / verdict.seconds[1].middle;
    if (runs < IL_LEAST_RUNS_FOR_VERDICT)
        verdict.speed = IL_SPEED_UNKNOWN;
    else if (fabs(verdict.seconds[0].middle - verdict.seconds[1].middle) <
             LEAST_CHANGE * verdict.seconds[0].middle)
        verdict.speed = IL_SPEED_SAME;
    else if (verdict.gain_seconds.least > 0)
        verdict.speed = IL_SPEED_FASTER;
    else
        verdict.speed = verdict.gain_seconds.most < 0 ? IL_SPEED_SLOWER : IL_SPEED_SAME;
    return verdict;
}
