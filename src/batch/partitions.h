/* A batch's SM partitions. Creating one takes the driver milliseconds, so a thread does it ahead of
 * the need. Only one other thread at a time may call these functions. */
#ifndef IL_BATCH_PARTITIONS_H
#define IL_BATCH_PARTITIONS_H

#include "device/background.h"

enum { IL_MOST_PARTITIONS = 6 };

/* All zeros but `device` is an empty set. Partitions are created in the order of their requests. */
typedef struct il_partition_set {
    il_device *device;
    size_t sms[IL_MOST_PARTITIONS];
    il_sm_partition items[IL_MOST_PARTITIONS];
    atomic_size_t requested;
    atomic_size_t created;
    atomic_bool has_failed; /* After one failure, no other partition is created. */
    il_error error;         /* This is valid once `has_failed` is set. */
    il_background_thread thread;
    il_eventcount thread_ended;
} il_partition_set;

/* Ends the thread. The driver creates a partition only while the GPU is idle, so a kernel of the
 * program can hold the thread up. The call then gives IL_ERR_TIMEOUT, and may be repeated. */
il_status il_partitions_stop(il_partition_set *set, double timeout_seconds);

void il_partitions_free(il_partition_set *set);

/* Starts to create the partition in the background, unless it exists or cannot. */
void il_partitions_request(il_partition_set *set, size_t sms);

/* Returns whether il_partitions_get would have to wait for the partition's creation. */
bool il_partitions_would_wait(const il_partition_set *set, size_t sms);

/* Finds or creates the partition, and sets its index. Returns false if it cannot be had. */
bool il_partitions_get(il_partition_set *set, size_t sms, size_t *index);

#endif
