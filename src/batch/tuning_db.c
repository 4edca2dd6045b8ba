/* Autotunes the co-run configuration of each pair of kernels. */
#include "batch/tuning_db.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "batch/tuning_cache.h"
#include "core/numbers.h"

/* This many runs suffice to tune one pair. After them, each pair keeps its best configuration so
 * far, even if there were too many pairs to finish. */
enum { MAX_TUNING_RUNS = IL_TUNER_HALVING_RUNS + 3 };

/* An untried configuration is assumed to score this, except that serial and plain streams are
 * assumed to overlap nothing. */
static const double UNTRIED_OVERLAP_SCORE = 1.4;
static const double SERIAL_SCORE = 2;

/* A partition is not tried if it could take this many times as long as the two kernels in turn. */
static const double MAX_TRIAL_COST = 1.3;

static void save(il_tuning_db *tuning) {
    const char *device = il_device_identity(tuning->device);
    for (il_batch_profile *profile = tuning->profiles; profile; profile = profile->next) {
        if (profile->dirty)
            il_tuning_save_profile(device, profile);
        profile->dirty = false;
    }
    for (il_pair_tuning *pair = tuning->pairs; pair; pair = pair->next) {
        if (pair->dirty && !pair->lacked_partition)
            il_tuning_save_pair(device, tuning->policy, pair);
        pair->dirty = false;
    }
    tuning->save_due = false;
}

void il_tuning_db_free(il_tuning_db *tuning) {
    save(tuning);
    tdestroy(tuning->pair_tree, free);
    tdestroy(tuning->profile_tree, il_profile_free);
}

void il_tuning_record_run(il_tuning_db *tuning) {
    const bool counts = !tuning->has_postponed_trial;
    tuning->has_postponed_trial = false;
    if ((counts && ++tuning->runs_since_change == MAX_TUNING_RUNS) || tuning->save_due)
        save(tuning);
}

il_corun_inputs il_tuning_corun_inputs(const il_tuning_db *tuning, const il_pair_tuning *pair) {
    return (il_corun_inputs){
        &tuning->device->chip,
        {&pair->profiles[IL_PRIMARY]->traits, &pair->profiles[IL_SECONDARY]->traits}};
}

static void begin_tuning(il_tuning_db *tuning, il_pair_tuning *pair) {
    const il_corun_inputs inputs = il_tuning_corun_inputs(tuning, pair);
    for (il_corun_role role = IL_PRIMARY; role < IL_CORUN_ROLES; role++)
        pair->basis[role] = il_profile_basis(pair->profiles[role]);
    pair->configs = il_corun_candidates(&inputs, tuning->policy,
                                        tuning->device->backend->partition_create != NULL);
    pair->has_run = false;
    pair->trials = 0;
    il_tuning_load_pair(il_device_identity(tuning->device), tuning->policy, pair);
    pair->tuner = il_tuner_init_halving(pair->configs.count);
    pair->tuner.settled = pair->configs.count == 1;
    for (size_t i = 0; i < pair->trials && !pair->tuner.settled; i++)
        il_tuner_report(&pair->tuner, pair->scores[i]);
}

/* Identities break a tie between equal bounds, so that saved pairs keep their roles. */
static bool is_primary(const il_sm_limits *chip, const il_batch_profile *one,
                       const il_batch_profile *other) {
    const int order = il_traits_compare_bounds(chip, &one->traits, &other->traits);
    if (order != 0)
        return order < 0;
    return one->identity && other->identity ? strcmp(one->identity, other->identity) < 0
                                            : one->key < other->key;
}

il_pair_tuning *il_tuning_find_pair(il_tuning_db *tuning, il_batch_profile *one,
                                    il_batch_profile *other) {
    il_batch_profile *primary = is_primary(&tuning->device->chip, one, other) ? one : other;
    il_batch_profile *secondary = primary == one ? other : one;
    const uint64_t keys[] = {primary->key, secondary->key};
    const uint64_t key = il_hash(IL_HASH_START, keys, sizeof keys);
    il_pair_tuning *const *found = tfind(&key, &tuning->pair_tree, il_tuning_compare_keys);
    il_pair_tuning *pair = found ? *found : malloc(sizeof *pair);
    if (!pair)
        return NULL;
    if (!found) {
        *pair =
            (il_pair_tuning){.key = key, .next = tuning->pairs, .profiles = {primary, secondary}};
        if (!tsearch(pair, &tuning->pair_tree, il_tuning_compare_keys)) {
            free(pair);
            return NULL;
        }
        tuning->pairs = pair;
    }
    if (!found || pair->basis[IL_PRIMARY] != il_profile_basis(primary) ||
        pair->basis[IL_SECONDARY] != il_profile_basis(secondary))
        begin_tuning(tuning, pair);
    return pair;
}

bool il_tuning_wants_trial(const il_tuning_db *tuning, const il_pair_tuning *pair, bool in_run) {
    return pair->has_run && !pair->tuner.settled &&
           (!in_run || tuning->runs_since_change < MAX_TUNING_RUNS);
}

/* A skipped candidate gets its worst case as a score, so the autotuner drops it, also when it is
 * replayed from the cache. The first round has one score for each candidate, in their order. */
void il_tuning_skip_costly_trials(il_tuning_db *tuning, il_pair_tuning *pair,
                                  const double alone_seconds[IL_CORUN_ROLES]) {
    const il_corun_inputs inputs = il_tuning_corun_inputs(tuning, pair);
    const il_corun_config *configs = pair->configs.items;
    const double limit = MAX_TRIAL_COST * (alone_seconds[IL_PRIMARY] + alone_seconds[IL_SECONDARY]);
    while (tuning->policy == IL_POLICY_AUTO && !pair->tuner.settled && pair->tuner.round == 0 &&
           configs[pair->trials].policy == IL_POLICY_PARTITIONS) {
        double tried_seconds[IL_TUNER_CANDIDATES];
        for (size_t i = 0; i < pair->trials; i++)
            tried_seconds[i] = il_corun_seconds_at(alone_seconds, pair->scores[i]);
        const double worst = il_corun_worst_seconds(&inputs, &configs[pair->trials], alone_seconds,
                                                    configs, tried_seconds, pair->trials);
        if (worst <= limit)
            return;
        il_tuning_record_score(tuning, pair, il_corun_score(alone_seconds, worst));
    }
}

static const il_corun_config *with_assumed_score(const il_corun_config *config, double *score) {
    *score = config->policy == IL_POLICY_SERIAL || config->policy == IL_POLICY_STREAMS
                 ? SERIAL_SCORE
                 : UNTRIED_OVERLAP_SCORE;
    return config;
}

const il_corun_config *il_tuning_best_config(const il_pair_tuning *pair, double *score) {
    const il_corun_config *configs = pair->configs.items;
    if (pair->trials >= 2)
        return &configs[il_tuner_best(&pair->tuner, score)];
    return with_assumed_score(
        &configs[configs->policy == IL_POLICY_SERIAL && pair->configs.count > 1], score);
}

const il_corun_config *il_tuning_streams_config(double *score) {
    static const il_corun_config streams = {.policy = IL_POLICY_STREAMS};
    return with_assumed_score(&streams, score);
}

const il_corun_config *il_tuning_config_limiting_primary(const il_pair_tuning *pair,
                                                         double *score) {
    for (const il_corun_config *config = pair->configs.items;
         config < pair->configs.items + pair->configs.count; config++) {
        if (config->blocks[IL_PRIMARY] > 0 && config->policy != IL_POLICY_PARTITIONS)
            return with_assumed_score(config, score);
    }
    return il_tuning_streams_config(score);
}

void il_tuning_record_score(il_tuning_db *tuning, il_pair_tuning *pair, double score) {
    const bool is_trial = !pair->tuner.settled;
    if (!is_trial && pair->trials == 0)
        return; /* There was only one candidate. */
    score = il_tuning_round_score(score);
    il_tuner_report(&pair->tuner, score);
    if (is_trial) {
        pair->scores[pair->trials++] = score;
        pair->dirty = true;
        tuning->save_due |= pair->tuner.settled;
    } else if (il_tuner_is_outdated(&pair->tuner)) {
        for (il_corun_role role = IL_PRIMARY; role < IL_CORUN_ROLES; role++)
            il_profile_reset(pair->profiles[role]);
        pair->tuner.outliers = 0;
    }
}
