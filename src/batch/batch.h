/* A batch runs independent jobs so that their kernels share the SMs and their copies share PCIe.
 *
 * One thread at a time makes progress, under the batch's lock: the thread in il_batch_run, or else
 * the batch's progress thread. A progress pass never waits for the device, except under the `check`
 * option.
 *
 * Each file calls only files that are listed below it. The first group shares struct il_batch:
 *
 *   batch.c            creates and destroys a batch
 *   job.c              adds and removes jobs, and describes their copies
 *   dependencies.c     orders jobs, and refuses cycles
 *   run.c              starts jobs, runs the progress loop, and waits
 *   stages.c           moves each job through its stages: waiting, upload, compute, download
 *   check.c            implements the `check` option
 *   report.c           totals what ran, and reports it
 *   step.c             describes a job's steps
 *   lock.c             has the batch's lock
 *
 * The rest do not include this header, and read the batch only through context.h. Each scheduler
 * owns its queues, and returns finished jobs to stages.c:
 *
 *   copy_scheduler.c   cuts the copies of all jobs into chunks, and orders them
 *   cosched/           schedules kernels; cosched/pairing.c picks the two that run together
 *   stream_pool.c      owns the streams, and tracks the launches in flight
 *   partitions.c       creates SM partitions in the background
 *   launch.c           launches a range of blocks, on a GPU or on threads
 *   cuda_step.c        checks, copies and launches a plain kernel or a graph
 *   sm_probe.c         counts the GPU's empty SMs, with the kernel in cuda/
 *   tuning_db.c        autotunes each pair of kernels
 *   profile.c          keeps each kernel's resources and timings
 *   tuning_cache.c     saves and loads what was tuned
 *   recorder.c         collects the timeline
 *   job_errors.c       records a job's failure or cancellation
 *   job_queue.c        is the priority queue of jobs
 *
 * The models are in plan/: bound.h classifies a kernel, and corun.h lists a pair's candidates. */
#ifndef IL_BATCH_BATCH_H
#define IL_BATCH_BATCH_H

#include "batch/copy_scheduler.h"
#include "batch/cosched/scheduler.h"
#include "device/background.h"

struct il_batch {
    il_device *device;
    il_batch_context context;
    atomic_size_t active;         /* This counts the active jobs. */
    atomic_size_t progress_count; /* This counts the passes that made progress. */
    /* A thread is making progress in il_batch_run. This changes only under `lock`. */
    atomic_bool running;
    il_background_thread progress_thread;
    /* Every thread takes this before `lock`, so that the progress loop cannot starve the others. */
    pthread_mutex_t fairness_lock;

    pthread_mutex_t lock;      /* This guards all fields below. */
    unsigned cancels_recorded; /* The jobs' errors reflect this value of `cancels`. */
    il_job *first_job;
    il_job *last_job;
    size_t jobs_added;
    uint64_t starts; /* This counts job starts, and gives each its sequence number. */
    uint64_t searches;
    il_user_stream_marker run_marker; /* The jobs of a run wait for this. */
    il_job_queue awaiting_stream;
    il_job_queue stage_done; /* These jobs are ready for their next stage. */
    il_job_queue serial_queue;
    il_job *serial_job;

    il_tuning_db tuning;

    il_kernel_scheduler cosched;
    il_copy_scheduler copy_scheduler;

    il_batch_recorder recorder;
    il_batch_plan plan;
    char explanation[12288];
};

void il_batch_lock(il_batch *batch);
void il_batch_unlock(il_batch *batch);

/* Entering takes the lock and pushes the device's context. */
void *il_batch_enter(il_batch *batch);
void il_batch_leave(il_batch *batch, void *previous);

/* ---- Functions that need the batch entered ---- */

/* Marks a job as active. Activate all jobs of a run before starting any, because a start counts the
 * dependencies that are active. */
void il_job_activate(il_job *job, bool in_run);

/* The job first waits for the caller's stream to pass the marker. */
void il_job_start(il_job *job, const il_user_stream_marker *marker);

/* Does all that can be done without waiting, and returns whether there was any progress. */
bool il_batch_progress(il_batch *batch);

/* Runs each step whole, and the sliceable ones also in slices and in a loop. It blocks. */
void il_job_check_slicing(il_job *job);

void il_batch_record_job_end(const il_job *job);
void il_batch_record_run(il_batch *batch);

/* ---- The progress thread, which takes the lock itself ---- */

void il_batch_progress_main(void *batch);

#endif
