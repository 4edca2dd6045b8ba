/* Creates and destroys a batch. */
#include "batch/batch.h"

#include "core/clock.h"
#include "core/options.h"

static il_status read_options(const il_batch_options *given, il_batch_options *options) {
    IL_TRY(IL_READ_OPTIONS(il_batch_options, options, given));
    IL_TRY(il_resolve_timeout(&options->timeout_seconds));
    if ((unsigned)options->policy > IL_POLICY_PARTITIONS)
        return IL_FAIL(IL_ERR_ARGUMENT, "policy is %d, which is no il_policy",
                       (int)options->policy);
    if (options->check)
        options->policy = IL_POLICY_SERIAL;
    return IL_OK;
}

static il_status create_resources(il_batch *batch) {
    batch->copy_scheduler =
        (il_copy_scheduler){.context = &batch->context, .recorder = &batch->recorder};
    IL_TRY(il_cosched_open(&batch->cosched, &batch->context, &batch->tuning, &batch->recorder));
    return il_background_start(&batch->progress_thread, "il-batch", batch->device,
                               il_batch_progress_main, batch);
}

static il_status free_batch(il_batch *batch) {
    il_device *device = batch->device;
    il_background_stop(&batch->progress_thread);
    void *previous = il_device_push_context(device);
    for (il_job *job = batch->first_job, *next; job; job = next) {
        next = job->next;
        il_job_free(job);
    }
    il_user_stream_marker_free(device, &batch->run_marker);
    il_copy_scheduler_close(&batch->copy_scheduler);
    il_cosched_close(&batch->cosched);
    il_device_pop_context(device, previous);
    il_tuning_db_free(&batch->tuning);
    il_timeline_free(&batch->recorder.timeline);
    pthread_mutex_destroy(&batch->lock);
    pthread_mutex_destroy(&batch->fairness_lock);
    free(batch);
    il_device_release(device);
    return IL_OK;
}

il_status il_batch_create(il_device *device, const il_batch_options *options, il_batch **batch) {
    IL_REQUIRE(batch);
    *batch = NULL;
    IL_REQUIRE(device);
    IL_TRY(il_device_refuse_inherited(device, "device"));
    il_batch_options chosen;
    IL_TRY(read_options(options, &chosen));
    IL_TRY(il_device_load_own_kernels(device));
    il_batch *created = calloc(1, sizeof *created);
    if (!created)
        return IL_OUT_OF_MEMORY("a batch");
    il_device_retain(device);
    created->device = device;
    created->context.device = device;
    created->context.options = chosen;
    created->tuning =
        (il_tuning_db){.device = device, .policy = chosen.policy, .forgetful = chosen.forgetful};
    created->recorder = (il_batch_recorder){
        .keeps_timeline = chosen.timeline, .origin = il_now(), .timeline.of_jobs = true};
    pthread_mutex_init(&created->fairness_lock, NULL);
    pthread_mutex_init(&created->lock, NULL);

    void *previous = il_batch_enter(created);
    const il_status status = create_resources(created);
    il_batch_leave(created, previous);
    if (status == IL_OK)
        *batch = created;
    else
        free_batch(created);
    return status;
}

il_status il_batch_destroy(il_batch *batch) {
    if (!batch || il_device_is_inherited(batch->device))
        return IL_OK;
    IL_TRY(il_batch_wait(batch));
    il_batch_lock(batch);
    const bool unused = !batch->running && atomic_load(&batch->active) == 0;
    il_batch_unlock(batch);
    if (!unused)
        return IL_FAIL(IL_ERR_BUSY, "the batch is in use on another thread");
    IL_TRY(il_partitions_stop(&batch->cosched.stream_pool.partitions,
                              batch->context.options.timeout_seconds));
    return free_batch(batch);
}

void il_batch_cancel(il_batch *batch) {
    if (batch)
        atomic_fetch_add(&batch->context.cancels, 1);
}
