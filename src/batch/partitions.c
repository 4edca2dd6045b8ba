#include "batch/partitions.h"

/* Returns the entry that has or would get the partition, or IL_MOST_PARTITIONS if there is none. */
static size_t index_of(const il_partition_set *set, size_t sms) {
    if (sms == 0 || !set->device->backend->partition_create)
        return IL_MOST_PARTITIONS;
    size_t index = 0;
    while (index < set->requested && set->sms[index] != sms)
        index++;
    return index;
}

static size_t add_request(il_partition_set *set, size_t sms) {
    const size_t index = index_of(set, sms);
    if (index == set->requested && index < IL_MOST_PARTITIONS) {
        set->sms[index] = sms;
        set->requested++;
    }
    return index;
}

static bool has_requests(const void *owner) {
    const il_partition_set *set = owner;
    return set->created < set->requested && !set->has_failed;
}

static void create_next(il_partition_set *set) {
    const size_t index = set->created;
    il_error_keep(&set->error, set->device->backend->partition_create(set->device, set->sms[index],
                                                                      &set->items[index]));
    if (set->error.status == IL_OK)
        set->created++;
    else
        set->has_failed = true;
}

/* The thread leaves the remaining requests once it is asked to end. */
static void create_in_background(void *owner) {
    il_partition_set *set = owner;
    while (il_background_await(&set->thread, has_requests) &&
           !il_background_is_stopping(&set->thread))
        create_next(set);
    il_eventcount_notify(&set->thread_ended);
}

il_status il_partitions_stop(il_partition_set *set, double timeout_seconds) {
    il_background_request_stop(&set->thread);
    il_backoff backoff = il_backoff_begin(&set->thread_ended, 0, timeout_seconds);
    while (set->thread.started && set->thread_ended.notifications == 0) {
        if (!il_backoff_wait(&backoff))
            return IL_FAIL(IL_ERR_TIMEOUT,
                           "an SM partition has not been created in %g s, because the driver waits "
                           "for a running kernel; end that kernel first",
                           timeout_seconds);
    }
    il_background_stop(&set->thread);
    return IL_OK;
}

void il_partitions_free(il_partition_set *set) {
    il_background_stop(&set->thread);
    for (size_t i = 0; i < set->created; i++)
        set->device->backend->partition_destroy(set->device, &set->items[i]);
}

bool il_partitions_would_wait(const il_partition_set *set, size_t sms) {
    const size_t index = index_of(set, sms);
    return index < IL_MOST_PARTITIONS && index >= set->created && !set->has_failed;
}

/* If no thread can be started, the next request tries again. */
void il_partitions_request(il_partition_set *set, size_t sms) {
    if (!il_partitions_would_wait(set, sms))
        return;
    add_request(set, sms);
    if (!set->thread.started) {
        set->thread_ended.notifications = 0;
        (void)il_background_start(&set->thread, "il-partitions", set->device, create_in_background,
                                  set);
    }
    il_background_wake(&set->thread);
}

bool il_partitions_get(il_partition_set *set, size_t sms, size_t *index) {
    *index = add_request(set, sms);
    if (il_partitions_would_wait(set, sms))
        il_background_stop(&set->thread);
    while (il_partitions_would_wait(set, sms))
        create_next(set);
    return *index < set->created;
}
