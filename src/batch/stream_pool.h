/* The stream pool owns the batch's streams, and tracks the launches in flight on them. */
#ifndef IL_BATCH_STREAM_POOL_H
#define IL_BATCH_STREAM_POOL_H

#include "batch/launch.h"
#include "batch/partitions.h"

typedef size_t il_batch_stream_kind;
enum {
    IL_POOL_HIGH_PRIORITY, /* These make sure that a kernel limited to a share gets it. */
    IL_POOL_NORMAL,
    IL_POOL_UNPAIRED, /* These take the launches that need no co-run slot. */
    IL_POOL_PARTITION /* From here on, each stream of each SM partition is a kind of its own. */
};

enum {
    IL_POOL_HIGH_PRIORITY_STREAMS = 4,
    IL_POOL_NORMAL_STREAMS = 6,
    IL_POOL_UNPAIRED_STREAMS = 16,
    IL_POOL_STREAMS = IL_POOL_HIGH_PRIORITY_STREAMS + IL_POOL_NORMAL_STREAMS +
                      IL_POOL_UNPAIRED_STREAMS + IL_PARTITION_STREAMS * IL_MOST_PARTITIONS,
    IL_POOL_STREAM_DEPTH = 8
};

/* A launch is pending from when it is queued until it is seen to complete. Times come from
 * il_now. */
typedef struct il_pending_launch {
    il_batch_launch launch;
    void *end_event;
    bool starts_idle; /* Its stream was idle, so it is timed from the stream's begin_event. */
    bool untimed; /* After a failure, only an idle stream shows that the launch has completed. */
    il_batch_residency residency;
    double alone_seconds;
    double launch_seconds; /* The CPU took this long to queue it. */
    double start;
    double end;
} il_pending_launch;

typedef struct il_batch_stream {
    void *handle;
    size_t number; /* Streams are numbered in the order of their first use. */
    void *begin_event;
    size_t launched;
    size_t completed;
    /* The ring has one extra entry, because a launch is timed from the end of the one before. */
    il_pending_launch ring[IL_POOL_STREAM_DEPTH + 1];
} il_batch_stream;

typedef struct il_stream_pool {
    il_device *device;
    size_t opened;
    size_t in_flight;
    size_t exclusive_in_flight;
    il_partition_set partitions;
    size_t usable_partitions; /* This counts the partitions whose streams are in the pool. */
    il_error partition_error; /* After one partition has failed, no further one is used. */
    il_batch_stream streams[IL_POOL_STREAMS];
} il_stream_pool;

/* Creates the streams that a first pair needs. The others are created at their first use. */
il_status il_stream_pool_open(il_stream_pool *pool, il_device *device);
void il_stream_pool_close(il_stream_pool *pool);

/* Finds or creates the SM partition, and sets *kind to that of its first stream. Returns false if
 * no such partition can be had. */
bool il_stream_pool_partition(il_stream_pool *pool, size_t processors, il_batch_stream_kind *kind);

/* Returns an idle stream while the job uses fewer than `streams`, and otherwise one that it already
 * uses. A job that uses none may queue behind another's launch. Returns NULL if no stream has
 * room. */
il_batch_stream *il_stream_pool_choose(il_stream_pool *pool, il_batch_stream_kind kind,
                                       const il_job *job, size_t streams);

/* Queues the launch after its job's earlier steps, and after all launches of `after` unless that is
 * NULL. If its blocks or those of an earlier launch may wait for each other, it also waits until
 * they are sure to fit. A failure is recorded in the job. */
void il_stream_pool_launch(il_stream_pool *pool, il_batch_stream *stream,
                           const il_batch_launch *launch, const il_job *after);

/* Removes and returns the stream's oldest launch if that has completed, and otherwise returns NULL.
 * The result is valid until the next such call. */
const il_pending_launch *il_stream_pool_pop_completed(il_stream_pool *pool,
                                                      il_batch_stream *stream);

#endif
