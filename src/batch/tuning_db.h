/* The tuning database holds a profile of each kernel, and an autotuner for each pair of kernels. */
#ifndef IL_BATCH_TUNING_DB_H
#define IL_BATCH_TUNING_DB_H

#include "batch/cuda_step.h"
#include "plan/corun.h"

/* A profile describes a kernel at one block shape, for grid sizes within a factor of two. */
typedef struct il_batch_profile {
    uint64_t key; /* This must come first, for il_tuning_compare_keys. */
    struct il_batch_profile *next;
    char *name;
    /* This is the same in every process. If it is NULL, the profile is not saved. */
    char *identity;
    il_traits traits;
    size_t registers;
    size_t static_shared_bytes;
    /* This is the best time per block of a whole grid in a serial trial or a sampled burst. */
    double whole_block_seconds;
    double unpaired_block_seconds; /* This is the best time per block of an unpaired launch. */
    size_t outliers; /* So many unpaired launches in a row took far too long for a short kernel. */
    bool dirty;
} il_batch_profile;

typedef struct il_pair_tuning {
    uint64_t key;
    struct il_pair_tuning *next;
    il_batch_profile *profiles[IL_CORUN_ROLES];
    uint64_t basis[IL_CORUN_ROLES]; /* This is each profile's il_profile_basis when tuning began. */
    il_corun_configs configs;
    /* A pair's first co-run is not a trial, so that a single run uses the best predicted
     * configuration. */
    bool has_run;
    bool has_run_in_batch; /* Unlike `has_run`, this is not saved. */
    /* A partition was refused. Its score is that of streams, which would mislead other processes,
     * so the pair is not saved. */
    bool lacked_partition;
    size_t trials;
    double scores[IL_TUNER_HALVING_RUNS];
    il_tuner tuner;
    bool dirty;
} il_pair_tuning;

typedef struct il_tuning_db {
    il_device *device;
    il_policy policy;
    bool forgetful;
    void *profile_tree;
    void *pair_tree;
    il_batch_profile *profiles;
    il_pair_tuning *pairs;
    size_t runs_since_change; /* This counts the runs since a step was added or sampled. */
    bool has_postponed_trial; /* A run that postpones a trial is not added to that count. */
    bool save_due;
} il_tuning_db;

/* Saves what has changed, and then frees the database. */
void il_tuning_db_free(il_tuning_db *tuning);

/* These are callbacks for the search trees. */
int il_tuning_compare_keys(const void *a, const void *b);
void il_profile_free(void *profile);

/* Finds or creates the step's profile. A new GPU kernel is loaded, and a block that it cannot be
 * launched with is refused. `cuda` is NULL unless the step is a plain kernel or a graph. */
il_status il_tuning_find_profile(il_tuning_db *tuning, const il_step *step,
                                 const il_cuda_step *cuda, size_t blocks,
                                 il_batch_profile **profile);

void il_tuning_record_sample(il_tuning_db *tuning, il_batch_profile *profile,
                             const il_bound_sample *sample, size_t blocks, double seconds,
                             double launch_seconds);

/* Records the time of an unpaired launch. New arguments can make a short kernel long, so repeated
 * outliers reset the profile. */
void il_profile_record_unpaired(il_batch_profile *profile, size_t blocks, double seconds);

/* Records the time of a whole grid that had the device to itself. */
void il_profile_record_whole(il_batch_profile *profile, size_t blocks, double seconds);

void il_profile_reset(il_batch_profile *profile);

/* Estimates the time of so many blocks from the samples, as scores do. Returns 0 if it is
 * unknown. */
double il_profile_sampled_seconds(const il_batch_profile *profile, size_t blocks);

/* Returns the best estimate. It prefers a whole grid's time, because samples mislead if some blocks
 * take longer than others. */
double il_profile_best_seconds(const il_batch_profile *profile, size_t blocks);

/* Scores are relative to this figure, so they become invalid when it changes. */
uint64_t il_profile_basis(const il_batch_profile *profile);

/* Finds or creates the pair, and decides which kernel is primary. Returns NULL if out of memory. */
il_pair_tuning *il_tuning_find_pair(il_tuning_db *tuning, il_batch_profile *one,
                                    il_batch_profile *other);

il_corun_inputs il_tuning_corun_inputs(const il_tuning_db *tuning, const il_pair_tuning *pair);

/* Returns whether the pair's next co-run should try the autotuner's current candidate. */
bool il_tuning_wants_trial(const il_tuning_db *tuning, const il_pair_tuning *pair, bool in_run);

/* Passes over the next candidates for as long as a trial of them could take much longer than the
 * two kernels in turn, whose times are `alone_seconds`. This may settle the pair. */
void il_tuning_skip_costly_trials(il_tuning_db *tuning, il_pair_tuning *pair,
                                  const double alone_seconds[IL_CORUN_ROLES]);

/* Returns the best measured configuration, or else the best predicted one, and its expected
 * score. */
const il_corun_config *il_tuning_best_config(const il_pair_tuning *pair, double *score);

/* Returns the configuration for plain streams, and its expected score. */
const il_corun_config *il_tuning_streams_config(double *score);

/* Returns the best predicted configuration that limits the primary kernel, for when the secondary
 * is already launched in full. Falls back to plain streams. */
const il_corun_config *il_tuning_config_limiting_primary(const il_pair_tuning *pair, double *score);

/* Records a pair's measured score, from a tuning trial or from the chosen configuration. */
void il_tuning_record_score(il_tuning_db *tuning, il_pair_tuning *pair, double score);

void il_tuning_record_run(il_tuning_db *tuning);

#endif
