/* The kernel scheduler decides which jobs' kernels are on the device.
 *
 * A kernel that would fill the device takes one of two slots, and the two kernels in the slots run
 * together under a tuned configuration. A job keeps its slot for consecutive steps with the same
 * bound. Short kernels, small grids and jobs that outrank both slots are launched unpaired. A
 * kernel whose bound is unknown first has the device to itself for a few timed samples.
 *
 *   scheduler.c   collects completions, decides what is next, and launches unpaired kernels
 *   pairing.c     picks the pair and its configuration, and scores it
 *   dispatch.c    launches the kernels in the slots
 *   profiling.c   takes the samples
 *   bursts.c      groups consecutive short kernels, so that they share one event
 *   queues.c      sorts jobs into queues by bound */
#ifndef IL_BATCH_COSCHED_SCHEDULER_H
#define IL_BATCH_COSCHED_SCHEDULER_H

#include "batch/context.h"
#include "batch/cosched/bursts.h"
#include "batch/recorder.h"
#include "batch/stream_pool.h"

/* There is a queue for each il_bound, and one more for unpaired launches. */
enum { IL_COSCHED_UNPAIRED = IL_BOUND_MEMORY + 1, IL_COSCHED_QUEUES };

/* This says how the job in a slot is launched. */
typedef struct il_launch_policy {
    il_policy policy;
    size_t blocks; /* This means the same as in il_corun_config. */
    size_t streams;
    il_batch_stream_kind stream_kind;
    bool goes_first; /* The kernel is limited, and must claim its room before its partner starts. */
    size_t processors; /* This is the size of its SM partition, if it has one. */
    size_t padding_bytes;
    int carveout_percent;
} il_launch_policy;

typedef struct il_corun_slot {
    il_job *job;
    il_batch_profile *profile; /* This belongs to the first of the slot's steps. */
    size_t end_step;
    double unlaunched_seconds;
    il_corun_role role;
    il_launch_policy launch_policy; /* This applies only while the job has a partner. */
    double partner_deadline;        /* The first launch may wait for a partner until this time. */
    double earliest_end;            /* The launches so far should last at least until this time. */
    bool in_partition;              /* The latest launch was confined to an SM partition. */

    void *ticket;
    uint64_t ticket_ceiling; /* No launch so far can raise the ticket above this. */
    /* While a persistent launch runs, no later step is queued, because a backfill could not
     * overtake it. */
    bool looping;
    il_batch_launch loop;
    size_t backfill_blocks; /* So many blocks are still worth offering to backfills. */
} il_corun_slot;

/* A co-run lasts until both of its jobs have left their slots, or a third job takes one. */
typedef struct il_corun {
    il_pair_tuning *pair; /* This is NULL if the co-run will not be scored. */
    bool trial;           /* During a tuning trial, no third job may take a slot. */
    double alone_seconds[IL_CORUN_ROLES];
    double start;
    double end;
    double expected_end;
    size_t secondary_slices;
    size_t secondary_slices_due;
} il_corun;

typedef struct il_cosched_profiling {
    il_job *job; /* This is NULL between samples. */
    il_bound_sample sample;
    bool is_burst; /* The sample is a burst of short kernels on the whole device. */
    bool valid;    /* Enough blocks were left, and no other job overtook the sample. */
    double ready_since;
} il_cosched_profiling;

typedef struct il_kernel_scheduler {
    const il_batch_context *context;
    il_tuning_db *tuning;
    il_batch_recorder *recorder;
    il_stream_pool stream_pool;
    il_job_queue queues[IL_COSCHED_QUEUES];
    il_job_queue finished;
    il_corun_slot slots[2]; /* These are in the order in which they were assigned. */
    il_corun corun;
    il_cosched_profiling profiling;
    /* A whole launch on half of the SMs can take twice as long. Such samples may cost a run this
     * much, and 0 means any time. They have cost it up to `sample_cost_seconds` so far. */
    double sample_budget_seconds;
    double sample_cost_seconds;
    il_burst_overlap overlap;
    il_sm_probe probe;
    void *tickets;
    bool tickets_zeroed; /* Until then, the device may still write to them. */
} il_kernel_scheduler;

/* The scheduler must start out zeroed, and must be closed even if this fails. */
il_status il_cosched_open(il_kernel_scheduler *cosched, const il_batch_context *context,
                          il_tuning_db *tuning, il_batch_recorder *recorder);
void il_cosched_close(il_kernel_scheduler *cosched);

/* Each start of a job lets profiling check again whether the GPU has empty SMs. */
void il_cosched_job_started(il_kernel_scheduler *cosched);

/* Limits what profiling may add to a run whose jobs take `serial_seconds` in turn. 0 lifts the
 * limit. */
void il_cosched_limit_samples(il_kernel_scheduler *cosched, double serial_seconds);

/* Queues the job's next step. The scheduler keeps the job until il_cosched_pop_finished returns it.
 */
void il_cosched_enqueue(il_kernel_scheduler *cosched, il_job *job);

/* Neither waits for the device, and both return whether there was any progress. */
bool il_cosched_poll_completions(il_kernel_scheduler *cosched);
bool il_cosched_launch(il_kernel_scheduler *cosched);

/* Returns a job that has nothing more to launch and nothing in flight, or NULL. */
il_job *il_cosched_pop_finished(il_kernel_scheduler *cosched);

/* ---- Internal to cosched/ ---- */

/* Returns whether an SM partition or a hold could break this opaque step. It then runs unpaired. */
static inline bool il_job_step_needs_all_sms(const il_job_step *step) {
    return step->given.cooperative || step->given.clustered;
}

/* Returns whether the step is sure to finish on a subset of the SMs. Steps can differ in this even
 * if they share a profile or a slot. */
static inline bool il_job_step_may_partition(const il_sm_limits *chip, const il_job_step *step) {
    return il_traits_may_partition(chip, &step->profile->traits, step->blocks);
}

/* Returns the queue that a step belongs in. */
size_t il_cosched_queue_of(const il_kernel_scheduler *cosched, const il_job_step *step);

/* Returns the highest priority in the slots, or less than any job's if they are empty. */
int64_t il_cosched_slot_priority(const il_kernel_scheduler *cosched);

/* A kernel can be reclassified while its job waits. This requeues jobs until the queue's first job
 * belongs there, and returns whether any moved. */
bool il_cosched_refresh_queue(il_kernel_scheduler *cosched, size_t number);

/* Queues a job again after it has been removed from a queue or a slot. */
void il_cosched_requeue_job(il_kernel_scheduler *cosched, il_job *job);

/* Describes the step's next sample, or returns false if it needs none. A kernel is screened first
 * if its sample on half of the SMs could exceed a run's whole budget. */
bool il_cosched_next_sample(const il_kernel_scheduler *cosched, const il_job_step *step,
                            il_bound_sample *sample);

/* Returns whether the sample must wait for a later run. A run can always afford one. */
bool il_cosched_is_over_budget(const il_kernel_scheduler *cosched, const il_job_step *step,
                               const il_bound_sample *sample);

/* Launches a sample, or returns false if the device is not yet idle. */
bool il_cosched_try_sample(il_kernel_scheduler *cosched);
void il_cosched_complete_sample(il_kernel_scheduler *cosched, const il_pending_launch *pending,
                                const il_burst_part *parts);

bool il_cosched_pick_pair(il_kernel_scheduler *cosched);
bool il_cosched_release_slots(il_kernel_scheduler *cosched);

/* While `pausing` for a sample, this launches only backfills, which end the work in flight
 * sooner. */
bool il_cosched_dispatch(il_kernel_scheduler *cosched, bool pausing);

/* Returns whether the job has more to launch before it leaves the slot. */
bool il_slot_has_work(const il_corun_slot *slot);

/* Turns the launch into one of persistent blocks, which draw work from the slot's ticket. */
void il_slot_init_loop(il_corun_slot *slot, il_batch_launch *launch, size_t workers,
                       size_t run_blocks);

#endif
