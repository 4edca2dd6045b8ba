/* A benchmark case times a few ways of doing one job, in turn, and makes one row of results. */
#ifndef BENCH_HARNESS_H
#define BENCH_HARNESS_H

#include <stdbool.h>

#include "core/clock.h"
#include "core/numbers.h"
#include "example.h" /* DIE, check and allocate */

enum { MAX_FIGURES = 16 };

typedef struct row {
    il_device *device;
    bool verified;
    size_t count;
    const char *names[MAX_FIGURES];
    double seconds[MAX_FIGURES];
    char note[256]; /* the plans that were used, or why there are no figures */
} row;

typedef struct bench_case {
    const char *name; /* cases under host/ run on the CPU, all others on a GPU */
    void (*run)(row *result, const void *parameters);
    const void *parameters;
} bench_case;

typedef struct contestant {
    const char *name;
    void (*run)(void *context);
    void *context;
    bool has_no_result; /* a physical limit, not a way to do the job */
} contestant;

typedef struct referee {
    void (*spoil)(void *job); /* overwrites the output */
    bool (*is_right)(void *job);
    void *job;
} referee;

/* After a warm-up, adds the medians of so many turns, then checks each contestant's result.
 */
void run_contest(row *result, const contestant *contestants, size_t count, const referee *judge,
                 size_t turns);

double median_seconds(void (*run)(void *), void *context, size_t repeats);
/* Reorders the values. */
double percentile(double *values, size_t count, size_t percent);

void add_figure(row *result, const char *name, double seconds);

/* For contestants that do the job so many times in a turn. */
void divide_figures(row *result, size_t calls);

__attribute__((format(printf, 2, 3))) void add_note(row *result, const char *format, ...);

typedef struct pipeline_run {
    il_pipeline *pipeline;
    size_t count;
} pipeline_run;

void run_pipeline(void *run);

/* Adds `first_run`, then runs until the plan has settled, and adds `predicted`. */
void train_pipeline(row *result, pipeline_run *run);

/* Gives each of so many new threads an equal part of the items, as a program without a pool would.
 */
void split_among_threads(size_t threads, size_t count,
                         void (*work)(void *context, size_t first, size_t count), void *context);

void fill_with_random_words(uint32_t *words, size_t count);

#endif
