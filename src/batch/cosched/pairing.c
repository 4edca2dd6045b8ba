/* Picks the two kernels that run together and their co-run configuration, and scores the result. */
#include <math.h>

#include "batch/cosched/scheduler.h"
#include "core/clock.h"
#include "core/numbers.h"

/* A co-run is worth scoring only if this fraction of the first job's work is still unlaunched. */
static const double MIN_PART_UNLAUNCHED = 2.0 / 3;

/* A whole launch cannot be confined once it has started, so it may wait for a partner for this
 * fraction of its own time. That covers another job's small upload or short first kernel. */
static const double PARTNER_WAIT_PART = 0.02;

static const double FAILED_SCORE = 1000;

bool il_slot_has_work(const il_corun_slot *slot) {
    const il_job *job = slot->job;
    return !il_job_is_stopped(job) && il_job_next_step(job) && job->state.item < slot->end_step;
}

/* ---- Picking the pair ---- */

static double partner_deadline_of(const il_device *device, const il_job_step *step) {
    return device->backend->partition_create && !il_traits_is_sliceable(&step->profile->traits) &&
                   il_job_step_may_partition(&device->chip, step)
               ? il_now() + PARTNER_WAIT_PART * il_job_step_seconds(step)
               : 0;
}

static void assign_slot(il_kernel_scheduler *cosched, il_corun_slot *slot, size_t queue) {
    il_job *job = il_job_queue_pop(&cosched->queues[queue]);
    const il_job_step *first = il_job_next_step(job);
    slot->job = job;
    slot->profile = first->profile;
    slot->partner_deadline = partner_deadline_of(cosched->context->device, first);
    slot->earliest_end = 0;
    slot->in_partition = false;
    slot->unlaunched_seconds =
        il_profile_sampled_seconds(first->profile, first->blocks - job->state.offset);
    for (slot->end_step = job->state.item + 1; slot->end_step < job->steps.count;
         slot->end_step++) {
        const il_job_step *step = &job->steps.items[slot->end_step];
        if (step->blocks == 0)
            continue;
        const bool joins_slot =
            il_traits_is_short(&step->profile->traits) && !il_job_step_needs_all_sms(step);
        if (!joins_slot && il_cosched_queue_of(cosched, step) != queue)
            break;
        slot->unlaunched_seconds += il_profile_sampled_seconds(step->profile, step->blocks);
    }
    job->state.corun_until = 0;
    job->state.cost_factor = 1;
}

/* Returns the bound, other than `except`, whose queue has the most urgent job. Returns
 * IL_BOUND_UNKNOWN if those queues are empty. */
static il_bound best_queue(const il_kernel_scheduler *cosched, il_bound except) {
    il_bound best = IL_BOUND_UNKNOWN;
    for (il_bound bound = IL_BOUND_COMPUTE; bound <= IL_BOUND_MEMORY; bound++) {
        const il_job *job = cosched->queues[bound].first;
        if (job && bound != except &&
            (best == IL_BOUND_UNKNOWN || il_job_precedes(job, cosched->queues[best].first)))
            best = bound;
    }
    return best;
}

/* Two kernels with the same bound gain little from each other. They are paired only if priority
 * demands it, or if no job with another bound is queued and none is uploading. */
static il_bound pick_partner_queue(const il_kernel_scheduler *cosched) {
    const il_bound own =
        il_traits_bound(&cosched->context->device->chip, &cosched->slots[0].profile->traits);
    const il_bound unlike = best_queue(cosched, own);
    const il_job *like_job = own == IL_BOUND_UNKNOWN ? NULL : cosched->queues[own].first;
    const il_job *unlike_job = unlike == IL_BOUND_UNKNOWN ? NULL : cosched->queues[unlike].first;
    if (like_job && (unlike_job ? like_job->options.priority > unlike_job->options.priority
                                : cosched->context->in_stage[IL_STAGE_UPLOADING] == 0))
        return own;
    return unlike;
}

/* ---- Picking the configuration ---- */

static il_launch_policy partition_policy(const il_sm_limits *chip, const il_corun_config *config,
                                         il_batch_stream_kind partition, il_corun_role role) {
    const size_t secondary_sms = il_min(config->blocks[IL_SECONDARY], chip->processors);
    il_launch_policy launch_policy = {
        .policy = IL_POLICY_PARTITIONS,
        .streams = 1,
        .stream_kind = partition + role,
        .processors =
            role == IL_SECONDARY ? secondary_sms : il_max(chip->processors - secondary_sms, 1)};
    if (!il_corun_confines_only_secondary(config))
        return launch_policy;
    if (role == IL_PRIMARY)
        return (il_launch_policy){
            .policy = IL_POLICY_PARTITIONS, .streams = 1, .stream_kind = IL_POOL_NORMAL};
    launch_policy.stream_kind = partition + IL_PARTITION_HIGH_PRIORITY;
    launch_policy.goes_first = true;
    return launch_policy;
}

/* Returns the size of the configuration's partition, or 0 if it has none. */
static size_t partition_sms_of(const il_kernel_scheduler *cosched, const il_corun_config *config) {
    return config->policy == IL_POLICY_PARTITIONS
               ? il_min(config->blocks[IL_SECONDARY], cosched->context->device->chip.processors)
               : 0;
}

static void set_launch_policies(il_kernel_scheduler *cosched, const il_corun_inputs *inputs,
                                il_corun_config config) {
    il_batch_stream_kind partition = IL_POOL_PARTITION;
    if (config.policy == IL_POLICY_PARTITIONS &&
        !il_stream_pool_partition(&cosched->stream_pool, partition_sms_of(cosched, &config),
                                  &partition)) {
        config = (il_corun_config){.policy = IL_POLICY_STREAMS};
        if (cosched->corun.pair)
            cosched->corun.pair->lacked_partition = true;
    }
    const il_corun_interleaving interleaving = il_corun_plan_interleaving(inputs, &config);
    const il_corun_smem_plan shared = il_corun_plan_smem(inputs, &config);
    const il_corun_role high_priority = config.blocks[IL_PRIMARY] > 0 ? IL_PRIMARY : IL_SECONDARY;
    cosched->corun.secondary_slices = interleaving.secondary_slices;
    for (il_corun_slot *slot = cosched->slots; slot < cosched->slots + IL_CORUN_ROLES; slot++) {
        const il_corun_role role = slot->role;
        if (config.policy == IL_POLICY_PARTITIONS) {
            slot->launch_policy = partition_policy(inputs->chip, &config, partition, role);
            continue;
        }
        const bool goes_first = role == high_priority && config.blocks[role] > 0;
        slot->launch_policy =
            (il_launch_policy){.policy = config.policy,
                               .blocks = config.blocks[role],
                               .streams = interleaving.streams[role],
                               .stream_kind = goes_first ? IL_POOL_HIGH_PRIORITY : IL_POOL_NORMAL,
                               .goes_first = goes_first,
                               .padding_bytes = shared.padding_bytes[role],
                               .carveout_percent = shared.carveout_percent};
    }
}

/* Asks the background thread for the partitions of the remaining trials. If this trial's partition
 * does not exist yet, it returns the best configuration so far instead. */
static const il_corun_config *hide_partition_creation(il_kernel_scheduler *cosched,
                                                      const il_pair_tuning *pair,
                                                      const il_corun_config *config,
                                                      double *score) {
    il_partition_set *partitions = &cosched->stream_pool.partitions;
    for (size_t i = pair->tuner.current; i < pair->configs.count; i++) {
        if (!pair->tuner.dropped[i])
            il_partitions_request(partitions, partition_sms_of(cosched, &pair->configs.items[i]));
    }
    if (!cosched->corun.trial ||
        !il_partitions_would_wait(partitions, partition_sms_of(cosched, config)))
        return config;
    cosched->tuning->has_postponed_trial = true;
    cosched->corun.trial = false;
    cosched->corun.pair = NULL;
    config = il_tuning_best_config(pair, score);
    return il_partitions_would_wait(partitions, partition_sms_of(cosched, config))
               ? il_tuning_streams_config(score)
               : config;
}

static const il_corun_config *choose_config(il_kernel_scheduler *cosched, il_pair_tuning *pair,
                                            double *score) {
    const il_corun_slot *first = &cosched->slots[0];
    il_corun *corun = &cosched->corun;
    const bool measurable =
        first->unlaunched_seconds >= MIN_PART_UNLAUNCHED * (first->unlaunched_seconds +
                                                            first->job->state.in_flight_seconds) &&
        !first->looping && il_slot_has_work(first) && !il_sm_probe_is_gpu_occupied(&cosched->probe);
    const bool first_corun = !pair->has_run;
    const bool in_run = first->job->state.in_run && cosched->slots[1].job->state.in_run;
    if (measurable && il_tuning_wants_trial(cosched->tuning, pair, in_run))
        il_tuning_skip_costly_trials(cosched->tuning, pair, corun->alone_seconds);
    corun->trial = measurable && il_tuning_wants_trial(cosched->tuning, pair, in_run);
    corun->pair = measurable && (corun->trial || pair->tuner.settled) ? pair : NULL;
    pair->dirty |= first_corun;
    pair->has_run = true;
    if (corun->trial || (first_corun && il_tuning_wants_trial(cosched->tuning, pair, in_run)))
        cosched->recorder->stats.plan.settled &= !first->job->state.in_run;

    const il_corun_config *config = il_tuning_best_config(pair, score);
    if (corun->trial)
        config = &pair->configs.items[pair->tuner.current];
    /* A batch that runs only once would never use the partition. */
    const bool repeats =
        pair->has_run_in_batch || (first_corun && cosched->tuning->runs_since_change > 0);
    pair->has_run_in_batch = true;
    if (measurable && repeats && cosched->tuning->policy == IL_POLICY_AUTO &&
        il_tuning_wants_trial(cosched->tuning, pair, in_run))
        config = hide_partition_creation(cosched, pair, config, score);
    if (corun->trial)
        return config;
    /* A kernel that is already launched in full can no longer be limited to a share. */
    const bool too_late = config->blocks[first->role] > 0 && first->role == IL_SECONDARY &&
                          config->blocks[IL_PRIMARY] == 0 &&
                          config->policy != IL_POLICY_PARTITIONS && !first->looping &&
                          !il_slot_has_work(first);
    return too_late ? il_tuning_config_limiting_primary(pair, score) : config;
}

/* The first job has been launched in full on all SMs, so a confined partner could end up running
 * alone beside idle SMs. It is confined only if it is a secondary that the primary will outlast. */
static il_corun_config partition_late_partner(const il_kernel_scheduler *cosched,
                                              il_corun_config config, double *score) {
    const il_corun_slot *first = &cosched->slots[0];
    if (first->role == IL_SECONDARY ||
        first->earliest_end - il_now() < cosched->slots[1].unlaunched_seconds)
        return *il_tuning_streams_config(score);
    config.blocks[IL_PRIMARY] = cosched->context->device->chip.processors;
    return config;
}

static void start_corun(il_kernel_scheduler *cosched) {
    il_corun_slot *slots = cosched->slots;
    il_corun *corun = &cosched->corun;
    il_pair_tuning *pair = il_tuning_find_pair(cosched->tuning, slots[0].profile, slots[1].profile);
    *corun = (il_corun){0};
    if (!pair) {
        il_job_fail(slots[1].job, IL_OUT_OF_MEMORY("a pair of kernels"));
        return;
    }
    slots[0].role = pair->profiles[IL_PRIMARY] == slots[0].profile ? IL_PRIMARY : IL_SECONDARY;
    slots[1].role = slots[0].role == IL_PRIMARY ? IL_SECONDARY : IL_PRIMARY;
    double *alone = corun->alone_seconds;
    double serial = 0;
    for (const il_corun_slot *slot = slots; slot < slots + IL_CORUN_ROLES; slot++) {
        alone[slot->role] =
            il_fmax(slot->unlaunched_seconds + slot->job->state.in_flight_seconds / 2, 1e-9);
        const double sampled = il_profile_sampled_seconds(slot->profile, 1);
        serial += alone[slot->role] *
                  (sampled > 0 ? il_profile_best_seconds(slot->profile, 1) / sampled : 1);
    }

    double score;
    const il_corun_inputs inputs = il_tuning_corun_inputs(cosched->tuning, pair);
    il_corun_config config = *choose_config(cosched, pair, &score);
    if (config.policy == IL_POLICY_PARTITIONS && cosched->tuning->policy == IL_POLICY_AUTO &&
        !il_slot_has_work(&slots[0]) && !slots[0].in_partition)
        config = partition_late_partner(cosched, config, &score);
    set_launch_policies(cosched, &inputs, config);
    for (size_t i = 0; i < IL_CORUN_ROLES; i++) {
        const il_corun_slot *other = &slots[1 - i];
        il_job_state *state = &slots[i].job->state;
        state->corun = (il_corun_record){slots[i].launch_policy.policy, other->profile->name,
                                         other->job->number, slots[i].launch_policy.blocks,
                                         slots[i].launch_policy.processors};
        state->corun_until = INFINITY;
        state->cost_factor = il_corun_seconds_at(alone, score) / serial;
    }
    cosched->recorder->stats.plan.pairs += slots[1].job->state.in_run;
    corun->start = il_now();
    corun->expected_end = corun->start + il_corun_seconds_at(alone, score);
}

/* Returns the tuning of the two plain kernels that would be paired next, and their times alone. It
 * returns NULL if there are no such two, or if the running job still has work to launch. */
static const il_pair_tuning *find_next_plain_pair(il_kernel_scheduler *cosched, double alone[2]) {
    const il_job *const jobs[] = {cosched->queues[IL_BOUND_COMPUTE].first,
                                  cosched->queues[IL_BOUND_MEMORY].first};
    if (!jobs[0] || !jobs[1] || cosched->corun.expected_end == 0 ||
        il_slot_has_work(&cosched->slots[0]))
        return NULL;
    const il_job_step *const steps[] = {il_job_next_step(jobs[0]), il_job_next_step(jobs[1])};
    if (il_traits_is_sliceable(&steps[0]->profile->traits) ||
        il_traits_is_sliceable(&steps[1]->profile->traits))
        return NULL;
    alone[0] = il_job_step_seconds(steps[0]);
    alone[1] = il_job_step_seconds(steps[1]);
    return il_tuning_find_pair(cosched->tuning, steps[0]->profile, steps[1]->profile);
}

/* A job that joins a running whole launch misses the partition of its own pair. So two queued jobs
 * wait for both slots, if their tuned partition saves more than the SMs that idle meanwhile. */
static bool is_worth_waiting_for_both_slots(const il_kernel_scheduler *cosched,
                                            const il_pair_tuning *pair, const double alone[2]) {
    double score;
    if (il_tuning_best_config(pair, &score)->policy != IL_POLICY_PARTITIONS)
        return false;
    const double saved = alone[0] + alone[1] - il_corun_seconds_at(alone, score);
    const il_corun_slot *running = &cosched->slots[0];
    const double left = cosched->corun.expected_end - il_now();
    const double idle_part = running->in_partition
                                 ? 1 - (double)running->launch_policy.processors /
                                           (double)cosched->context->device->chip.processors
                                 : 0;
    /* A launch that has overrun by as much as the partition saves is not waited for any longer. */
    return left * idle_part < saved && -left < saved;
}

bool il_cosched_pick_pair(il_kernel_scheduler *cosched) {
    if (cosched->slots[1].job || cosched->corun.trial)
        return false;
    double alone[2];
    const il_pair_tuning *next = find_next_plain_pair(cosched, alone);
    if (next && is_worth_waiting_for_both_slots(cosched, next, alone))
        return false;
    bool progressed = false;
    if (!cosched->slots[0].job) {
        const il_bound queue = best_queue(cosched, IL_BOUND_UNKNOWN);
        if (queue == IL_BOUND_UNKNOWN)
            return false;
        assign_slot(cosched, &cosched->slots[0], queue);
        il_cosched_refresh_queue(cosched, queue);
        progressed = true;
    }
    const il_bound queue = pick_partner_queue(cosched);
    if (queue == IL_BOUND_UNKNOWN)
        return progressed;
    assign_slot(cosched, &cosched->slots[1], queue);
    start_corun(cosched);
    return true;
}

/* ---- Releasing slots ---- */

/* A serial trial shows a kernel's true time, once its wait for the other kernel is subtracted. */
static void record_whole_time(const il_kernel_scheduler *cosched, const il_corun_slot *slot) {
    const il_corun *corun = &cosched->corun;
    const il_job_step *last = &slot->job->steps.items[slot->end_step - 1];
    if (!corun->pair || !corun->trial || slot->launch_policy.policy != IL_POLICY_SERIAL ||
        !last->profile || il_job_is_stopped(slot->job))
        return;
    const il_job *partner = cosched->slots[slot == cosched->slots].job;
    const double others_end = partner ? partner->state.latest_end : corun->end;
    const double start =
        il_fmax(last->record.start, others_end < last->record.end ? others_end : 0);
    il_profile_record_whole(last->profile, last->blocks, last->record.end - start);
}

static void release_slot(il_kernel_scheduler *cosched, size_t index) {
    il_corun *corun = &cosched->corun;
    record_whole_time(cosched, &cosched->slots[index]);
    il_corun_slot released = cosched->slots[index];
    il_job *job = released.job;
    released.job = NULL;
    released.looping = false;
    cosched->slots[0] = cosched->slots[1 - index];
    cosched->slots[1] = released;

    corun->end = il_fmax(corun->end, job->state.latest_end);
    if (il_job_is_stopped(job)) {
        /* A library may need more resident blocks than a partition holds, so the failure counts
         * against the configuration. */
        if (corun->pair && corun->trial && released.launch_policy.policy == IL_POLICY_PARTITIONS &&
            job->error.status != IL_OK && job->error.status != IL_ERR_CANCELLED)
            il_tuning_record_score(cosched->tuning, corun->pair, FAILED_SCORE);
        corun->pair = NULL;
    }
    il_job *partner = cosched->slots[0].job;
    if (partner) {
        /* Under the serial policy, the partner's launches begin only now. */
        if (partner->state.corun.policy != IL_POLICY_SERIAL)
            partner->state.corun_until = il_now();
    } else {
        if (corun->pair)
            il_tuning_record_score(cosched->tuning, corun->pair,
                                   il_corun_score(corun->alone_seconds, corun->end - corun->start));
        *corun = (il_corun){0};
    }
    il_cosched_requeue_job(cosched, job);
}

bool il_cosched_release_slots(il_kernel_scheduler *cosched) {
    bool progressed = false;
    for (size_t index = IL_CORUN_ROLES; index-- > 0;) {
        const il_corun_slot *slot = &cosched->slots[index];
        if (slot->job && slot->job->state.in_flight == 0 && !il_slot_has_work(slot)) {
            release_slot(cosched, index);
            progressed = true;
        }
    }
    return progressed;
}
