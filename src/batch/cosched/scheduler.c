/* Collects completed launches, decides what to launch next, and launches the unpaired kernels. */
#include <math.h>

#include "batch/cosched/scheduler.h"
#include "core/numbers.h"
#include "device/memory.h"
#include "device/stream.h"

/* This keeps the slots' work counters on separate cache lines on any device. */
static const size_t TICKET_PITCH = 256;

/* Two full bursts keep a stream busy. Queuing more would delay the first launches of other jobs. */
enum { MAX_BURSTS_IN_FLIGHT = 2 };

/* So many kernels keep a stream busy while other jobs start. */
enum { FIRST_BURST_STEPS = 4 };

il_status il_cosched_open(il_kernel_scheduler *cosched, const il_batch_context *context,
                          il_tuning_db *tuning, il_batch_recorder *recorder) {
    il_device *device = context->device;
    cosched->context = context;
    cosched->tuning = tuning;
    cosched->recorder = recorder;
    cosched->probe.device = device;
    IL_TRY(il_stream_pool_open(&cosched->stream_pool, device));
    const size_t bytes = IL_COUNT_OF(cosched->slots) * TICKET_PITCH;
    void *stream = cosched->stream_pool.streams[0].handle;
    IL_TRY(il_memory_reuse(device, IL_MEMORY_DEVICE, bytes, &cosched->tickets));
    for (size_t i = 0; i < IL_COUNT_OF(cosched->slots); i++)
        cosched->slots[i].ticket = (char *)cosched->tickets + i * TICKET_PITCH;
    IL_TRY(device->backend->zero(device, stream, cosched->tickets, bytes));
    IL_TRY(il_stream_finish(device, stream, context->options.timeout_seconds));
    cosched->tickets_zeroed = true;
    return IL_OK;
}

/* The memory goes back to the device's cache, because freeing it would wait for every kernel. */
void il_cosched_close(il_kernel_scheduler *cosched) {
    il_sm_probe_close(&cosched->probe);
    if (cosched->tickets)
        (cosched->tickets_zeroed ? il_memory_keep : il_memory_retire)(cosched->context->device,
                                                                      cosched->tickets);
    il_stream_pool_close(&cosched->stream_pool);
}

void il_cosched_job_started(il_kernel_scheduler *cosched) {
    cosched->probe.occupied = false;
}

il_job *il_cosched_pop_finished(il_kernel_scheduler *cosched) {
    return il_job_queue_pop(&cosched->finished);
}
/* ---- Completion ---- */

static void record_launch(il_batch_recorder *recorder, const il_batch_stream *stream,
                          const il_burst_part *part) {
    const il_batch_launch *launch = &part->launch;
    il_job *job = launch->job;
    il_job_state *state = &job->state;
    il_job_step *step = &job->steps.items[launch->step];
    il_step_record *record = &step->record;
    record->start = record->launches++ > 0 ? il_fmin(record->start, part->start) : part->start;
    record->end = il_fmax(record->end, part->end);
    record->stream_mask |= UINT64_C(1) << stream->number;
    if (!launch->is_backfill)
        record->predicted_seconds +=
            il_profile_best_seconds(step->profile, launch->count) * state->cost_factor;
    if (part->start < state->corun_until)
        record->corun = state->corun;
    il_batch_record_span(recorder, job,
                         (il_span){.activity = IL_ACTIVITY_KERNEL,
                                   .lane = stream->number,
                                   .start_seconds = part->start,
                                   .end_seconds = part->end,
                                   .first_item = launch->first,
                                   .items = launch->count,
                                   .name = step->profile->name});
}

/* A burst that waited for room is one outlier of each of its kernels, however often they recur. */
static void record_unpaired_times(const il_job *job, const il_burst_part *parts, size_t count) {
    const il_job_step *steps = &job->steps.items[parts->launch.step];
    for (size_t i = 0; i < count; i++) {
        size_t first_use = 0;
        while (steps[first_use].profile != steps[i].profile)
            first_use++;
        if (first_use == i)
            il_profile_record_unpaired(steps[i].profile, parts[i].launch.count,
                                       parts[i].end - parts[i].start);
    }
}

static void complete_launch(il_kernel_scheduler *cosched, const il_batch_stream *stream,
                            const il_pending_launch *pending) {
    const il_batch_launch *launch = &pending->launch;
    il_job *job = launch->job;
    il_burst_part parts[IL_MAX_BURST_STEPS];
    il_burst_split(pending, parts);
    for (size_t i = 0; launch->count > 0 && i <= launch->further_steps; i++)
        record_launch(cosched->recorder, stream, &parts[i]);
    if (launch->unpaired && job->error.status == IL_OK) {
        record_unpaired_times(job, parts, launch->further_steps + 1);
        il_burst_overlap_record(&cosched->overlap, parts, launch->further_steps + 1);
    }
    for (il_corun_slot *slot = cosched->slots; slot < cosched->slots + IL_COUNT_OF(cosched->slots);
         slot++) {
        if (slot->job == job && launch->workers > 0 && !launch->is_backfill)
            slot->backfill_blocks = 0;
    }
    if (cosched->profiling.job == job)
        il_cosched_complete_sample(cosched, pending, parts);
    else if (!job->state.in_scheduler && job->state.in_flight <= IL_POOL_STREAM_DEPTH / 2)
        il_cosched_enqueue(cosched, job);
}

bool il_cosched_poll_completions(il_kernel_scheduler *cosched) {
    il_stream_pool *pool = &cosched->stream_pool;
    bool progressed = false;
    for (il_batch_stream *stream = pool->streams;
         pool->in_flight > 0 && stream < pool->streams + IL_POOL_STREAMS; stream++) {
        for (const il_pending_launch *pending;
             (pending = il_stream_pool_pop_completed(pool, stream)); progressed = true)
            complete_launch(cosched, stream, pending);
    }
    return il_cosched_release_slots(cosched) || progressed;
}

/* ---- Launching ---- */

static void record_unpaired_start(const il_kernel_scheduler *cosched, il_job *job,
                                  const il_job_step *step) {
    const il_sm_limits *chip = &cosched->context->device->chip;
    const il_traits *traits = &step->profile->traits;
    const bool serial = cosched->context->options.policy == IL_POLICY_SERIAL;
    const size_t wave = chip->processors * traits->entries[IL_ENTRY_PLAIN].resident;
    job->state.corun = (il_corun_record){.policy = serial ? IL_POLICY_SERIAL : IL_POLICY_STREAMS};
    job->state.corun_until = INFINITY;
    job->state.cost_factor =
        serial || !il_traits_is_small_grid(chip, traits)
            ? 1
            : il_fmax((double)step->blocks / (double)wave, 1 / (double)IL_POOL_UNPAIRED_STREAMS);
    if (!serial && il_traits_is_short(traits))
        job->state.cost_factor = 1 - cosched->overlap.saved_part;
}

static void launch_steps(il_kernel_scheduler *cosched, il_batch_stream *stream, il_job *job,
                         size_t steps) {
    const bool overtakes =
        il_cosched_queue_of(cosched, il_job_next_step(job)) != IL_COSCHED_UNPAIRED;
    record_unpaired_start(cosched, job, il_job_next_step(job));
    il_batch_launch launch = il_burst_next(job, steps);
    launch.unpaired = true;
    il_stream_pool_launch(&cosched->stream_pool, stream, &launch, NULL);
    /* The co-run is not scored, because its time includes this kernel's. */
    if (overtakes || cosched->stream_pool.exclusive_in_flight > 0)
        cosched->corun.pair = NULL;
}

/* Queuing a job's full bursts would delay the next job by about 100 us, and both would then run
 * alone for so long. While streams are idle, jobs of equal priority first get a short burst each.
 */
static bool launch_first_bursts(il_kernel_scheduler *cosched) {
    il_job_queue *queue = &cosched->queues[IL_COSCHED_UNPAIRED];
    il_stream_pool *pool = &cosched->stream_pool;
    il_job *started[IL_POOL_UNPAIRED_STREAMS];
    size_t count = 0;
    bool progressed = false;
    while (count < IL_COUNT_OF(started) && pool->in_flight < IL_POOL_UNPAIRED_STREAMS) {
        progressed |= il_cosched_refresh_queue(cosched, IL_COSCHED_UNPAIRED);
        il_job *job = queue->first;
        if (!job || job->state.in_flight > 0 || job->state.latest_end > 0 ||
            (count > 0 && job->options.priority != started[0]->options.priority) ||
            il_burst_length(job) <= FIRST_BURST_STEPS)
            break;
        started[count++] = il_job_queue_pop(queue);
        launch_steps(cosched, il_stream_pool_choose(pool, IL_POOL_UNPAIRED, job, 1), job,
                     FIRST_BURST_STEPS);
    }
    for (size_t i = 0; i < count; i++)
        il_cosched_requeue_job(cosched, started[i]);
    return progressed || count > 0;
}

/* A job whose own stream is full leaves the queue, and is queued again as its launches complete. */
static bool launch_unpaired(il_kernel_scheduler *cosched) {
    il_job_queue *queue = &cosched->queues[IL_COSCHED_UNPAIRED];
    for (bool progressed = launch_first_bursts(cosched);; progressed = true) {
        progressed |= il_cosched_refresh_queue(cosched, IL_COSCHED_UNPAIRED);
        il_job *job = queue->first;
        if (!job)
            return progressed;
        const size_t steps = il_burst_length(job);
        il_batch_stream *stream =
            steps < IL_MAX_BURST_STEPS || job->state.in_flight < MAX_BURSTS_IN_FLIGHT
                ? il_stream_pool_choose(&cosched->stream_pool, IL_POOL_UNPAIRED, job, 1)
                : NULL;
        if (!stream && job->state.in_flight == 0)
            return progressed;
        il_job_queue_pop(queue);
        job->state.in_scheduler = false;
        if (stream) {
            launch_steps(cosched, stream, job, steps);
            il_cosched_enqueue(cosched, job);
        }
    }
}

/* A sample pauses all other kernels, so it waits for jobs of higher priority. */
static bool wants_sample(const il_kernel_scheduler *cosched) {
    const il_job *job = cosched->queues[IL_BOUND_UNKNOWN].first;
    bool wanted = job && !cosched->corun.trial;
    for (size_t i = 0; wanted && i < IL_COSCHED_QUEUES; i++)
        wanted = !cosched->queues[i].first ||
                 cosched->queues[i].first->options.priority <= job->options.priority;
    return wanted && job->options.priority >= il_cosched_slot_priority(cosched);
}

/* An unpaired job of higher priority does not wait for a sample. The sample is then repeated. */
static bool overtake_sample(il_kernel_scheduler *cosched) {
    il_cosched_profiling *profiling = &cosched->profiling;
    const il_job *job = cosched->queues[IL_COSCHED_UNPAIRED].first;
    if (!job || job->options.priority <= profiling->job->options.priority)
        return false;
    profiling->valid = false;
    return launch_unpaired(cosched);
}

bool il_cosched_launch(il_kernel_scheduler *cosched) {
    if (cosched->profiling.job)
        return overtake_sample(cosched);
    bool progressed = false;
    for (size_t i = 0; i < IL_COSCHED_QUEUES; i++)
        progressed |= il_cosched_refresh_queue(cosched, i);
    if (progressed)
        return true; /* Some queues have a new first job, which the next pass must check too. */
    if (wants_sample(cosched))
        return il_cosched_try_sample(cosched) || il_cosched_dispatch(cosched, true);
    progressed |= launch_unpaired(cosched);
    progressed |= il_cosched_pick_pair(cosched);
    return il_cosched_dispatch(cosched, false) || progressed;
}
